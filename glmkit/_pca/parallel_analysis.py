"""Horn's parallel analysis, which needs only the variances and the number of rows."""

from numbers import Real

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.result_tables import validate_count
from glmkit._model.options import Seed
from glmkit._pca.components import Components
from glmkit._pca.model import build_component_names
from glmkit.exceptions import DataError

_MAX_OPERATION_COUNT = 3e11  # draws × variables × min(rows, variables)²


def run_parallel_analysis(components: Components, draw_count: int, quantile: float, seed: Seed) -> pd.DataFrame:
    validate_count("n", draw_count)
    if not isinstance(quantile, Real) or not 0 < quantile < 1:
        raise DataError(f"quantile={quantile!r} must be between 0 and 1, such as 0.95.")
    variable_std, df = np.nan_to_num(components.scaled_std), components.row_count - 1
    max_draw_count = int(_MAX_OPERATION_COUNT / (len(variable_std) * min(df, len(variable_std)) ** 2))
    if draw_count > max_draw_count:
        raise DataError(
            f"n={draw_count} exceeds the limit of {max_draw_count:,} draws for {len(variable_std):,} variables. "
            "Lower n, or use fewer variables."
        )
    rng = np.random.default_rng(seed)
    draws = [_draw_null_variances(variable_std, df, rng) for _ in range(draw_count)]
    variances = components.component_std**2
    thresholds = np.pad(np.quantile(draws, quantile, axis=0), (0, len(variances) - len(draws[0])))
    is_retained = np.logical_and.accumulate(variances > thresholds * (1 + 1e-12))
    index = pd.Index(build_component_names(len(variances)))
    return pd.DataFrame({"variance": variances, "threshold": thresholds, "retained": is_retained}, index)


def _draw_null_variances(variable_std: Array, df: int, rng: np.random.Generator) -> Array:
    """The component variances of independent normal variables whose sample standard deviations are `variable_std`."""
    # Bartlett's decomposition gives the triangular factor of the centred rows without drawing them.
    diagonal = np.arange(min(df, len(variable_std)))
    factor = np.triu(rng.standard_normal((len(diagonal), len(variable_std))), 1)
    factor[diagonal, diagonal] = np.sqrt(rng.chisquare(df - diagonal))
    factor *= variable_std / np.linalg.norm(factor, axis=0)
    return np.linalg.eigvalsh(factor @ factor.T)[::-1].clip(0)
