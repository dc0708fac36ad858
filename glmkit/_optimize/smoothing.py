"""The smooths of a Solution: which parameters they penalize, by how much, and their effective degrees of freedom."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.contrasts import Subterm
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._optimize.problem import Reparameterization
from glmkit.exceptions import FitError


@dataclass(frozen=True)
class Smoothing:
    """Each array has an entry, or a row and a column, for each working parameter."""

    penalty: Array  # the fit minimises the loss plus `penalty @ parameters**2`
    information: Array  # without the penalty and at unit dispersion, with any random effects integrated out
    edf: Array  # 1 for a parameter with no penalty, and less for the others
    dispersion_divisor: float = 1.0  # Fletcher's correction of the Pearson estimate

    def compute_bias_covariance(self, unscaled_covariance: Array) -> Array:
        """The expected square of the smoothing bias: the Bayesian minus the sampling covariance, at unit dispersion."""
        return unscaled_covariance * self.penalty @ unscaled_covariance

    @property
    def removed_df(self) -> float:
        """The number of parameters minus their effective degrees of freedom."""
        return float(np.sum(1 - self.edf))


def invert_penalized_information(information: Array, penalty: Array, free: Array) -> Array:
    """The inverse for the parameters in the mask `free`, with zeros for the others."""
    inverse, indices = np.zeros_like(information), np.ix_(free, free)
    cholesky = Cholesky((information + np.diag(penalty))[indices])
    if not cholesky.min_relative_pivot:
        raise FitError(
            "The penalized Hessian of the smooths is singular. Check for extreme values or weights, or lower k."
        )
    inverse[indices] = cholesky.compute_inverse()
    return inverse


class SmoothColumns(NamedTuple):
    """One smooth and its working parameters. A penalized working parameter is its column's coefficient."""

    subterm: Subterm
    columns: slice  # of the model matrix, including any aliased ones
    parameters: Array
    penalties: Array  # penalties × those parameters

    @property
    def is_complete(self) -> bool:
        return len(self.parameters) == len(self.subterm.column_names)


def locate_smooths(layout: MatrixLayout, reparameterization: Reparameterization) -> list[SmoothColumns]:
    """Smooths are in the first linear predictor, whose parameters have the indices of its working columns."""
    is_kept = ~reparameterization.aliased
    working_indices = np.cumsum(is_kept) - 1
    smooths, start = [], 0
    for subterm in layout.subterms:
        columns = slice(start, start := start + len(subterm.column_names))
        if subterm.smooth_name is not None:
            penalties = np.reshape(subterm.penalties, (-1, len(subterm.column_names)))[:, is_kept[columns]]
            smooths.append(SmoothColumns(subterm, columns, working_indices[columns][is_kept[columns]], penalties))
    return smooths
