"""statsmodels' GLM, stopped before any statement that would issue a warning.

`warnings.catch_warnings` changes process-wide state, so it cannot suppress the warnings of a fit that runs on a thread.
"""

from typing import Protocol

import numpy as np
from statsmodels.genmod.families import Family
from statsmodels.genmod.generalized_linear_model import GLM

from glmkit._arrays import Array

_MAX_ITERATIONS = 25
_ABSOLUTE_TOLERANCE = 1e-7
_RELATIVE_TOLERANCE = 1e-4  # of the largest coefficient; the caller's Newton steps supply the remaining digits
_EXACT_FIT_RESIDUAL = 1e-8  # at which GLM warns


class _LeastSquaresResult(Protocol):
    params: Array


class _StopFit(Exception):
    """Ends the iterations of `GLM.fit`. Its argument is the coefficients of the last iteration."""


class _WarningFreeGLM(GLM):
    def initialize(self) -> None:
        """As GLM's, without its SVD: the columns are independent."""
        self.wnobs, column_count = self.exog.shape
        self.df_model, self.df_resid = column_count - 1, self.wnobs - column_count

    def _update_history(
        self, result: _LeastSquaresResult, mean: Array, history: dict[str, list[Array]]
    ) -> dict[str, list[Array]]:
        """Called after each iteration. GLM next warns of an exact fit and, after the last, of a singular matrix."""
        history["params"].append(result.params)  # GLM's own method adds the deviance, which is not needed
        _, *iterates = history["params"]  # the start, and then one for each iteration
        tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(iterates[-1]).max()
        is_converged = np.abs(iterates[-1] - iterates[-2]).max() <= tolerance
        if is_converged or len(iterates) > _MAX_ITERATIONS or np.abs(mean - self.endog).max() <= _EXACT_FIT_RESIDUAL:
            raise _StopFit(result.params)
        return history


def run_irls(y: Array, columns: Array, family: Family, offset: Array | None, weights: Array | None) -> Array:
    """The coefficients at which statsmodels' iteratively reweighted least squares stops, converged or not."""
    family.safe_links = [type(family.link)]  # GLM warns of any link that is not listed
    model = _WarningFreeGLM(y, columns, family, offset=offset, var_weights=weights, hasconst=False)
    try:
        return model.fit(maxiter=_MAX_ITERATIONS, tol_criterion="params", tol=0.0, scale=1.0).params
    except _StopFit as stop:
        return stop.args[0]
