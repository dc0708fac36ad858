"""The fit by statsmodels' GLM, which is handed orthonormal columns in place of the raw ones."""

import numpy as np
from scipy.linalg import lapack

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._families.exponential import ExponentialFamily
from glmkit._families.statsmodels_import import import_statsmodels
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.problem import Problem, Reparameterization

# statsmodels is slow to import, and large fits do not use it.
lazy from glmkit._families.statsmodels_adapter import to_statsmodels_family
lazy from glmkit._optimize.statsmodels_glm import run_irls

# Rows times coefficients. Up to here statsmodels costs only a few milliseconds more: see benchmarks.engines.
_MAX_SMALL_PROBLEM_SIZE = 50_000


def get_unsupported_reason(problem: Problem) -> str | None:
    """Why statsmodels' GLM cannot fit this problem, or None if it can."""
    if problem.rows.is_lazy:
        return "Dask data"
    if problem.uses_firth:
        return 'method="firth"'
    if "dispersion" in problem.family.parts:
        return "a dispersion formula"
    if problem.family.statsmodels_name is None:
        return f"the {problem.family.name} family"
    return "an estimated theta or lapse rate, or an estimated guess rate" if problem.family.auxiliary_count else None


def is_small_problem(problem: Problem) -> bool:
    return problem.rows.row_count * len(problem.layout.column_scales) <= _MAX_SMALL_PROBLEM_SIZE


def fit_with_statsmodels(problem: Problem, reparameterization: Reparameterization, gram: Matrix) -> Array | None:
    """The parameters that statsmodels returns, whose convergence the caller must check, or None if it fails."""
    assert isinstance(problem.rows, EncodedRows) and isinstance(problem.family, ExponentialFamily)
    if not reparameterization.rank:
        return None
    import_statsmodels()
    block = MatrixBlock(
        problem.layout, problem.rows, slice(0, problem.rows.row_count), reparameterization.residual_columns
    )
    cholesky_factor = lapack.dpotrf(to_dense(gram))[0]
    whitening = lapack.dtrtri(cholesky_factor)[0] * np.sqrt(block.row_count)
    with np.errstate(all="ignore"):
        try:
            columns = block.multiply(reparameterization.coding @ whitening).T
            family = to_statsmodels_family(problem.family, np.zeros(0))
            return whitening @ run_irls(block.y, columns, family, block.offset, block.weights)
        except ValueError, np.linalg.LinAlgError:
            return None
