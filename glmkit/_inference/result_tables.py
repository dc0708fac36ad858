"""The columns that all result tables share: estimates, tests and confidence limits."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import overload

import numpy as np
import pandas as pd
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import Outcomes
from glmkit.exceptions import DataError

type JointTest = dict[str, float]  # a row of a table

RESULT_COLUMNS = {"term", "estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high", "outcome"}
_INTERPOLATION_MIN_SIZE = 10_000
_INTERPOLATION_DEGREE = 32


@overload
def compute_critical_value(level: float, df: float) -> float: ...
@overload
def compute_critical_value(level: float, df: Array) -> Array: ...
def compute_critical_value(level: float, df: float | Array) -> float | Array:
    """The half-width of a two-sided interval, in standard errors."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise DataError(f"level={level!r} must be between 0 and 1, such as 0.95.")
    probability = (1 + level) / 2
    if np.size(df) > _INTERPOLATION_MIN_SIZE:
        return _interpolate_t_quantiles(probability, np.asarray(df))
    quantiles = _compute_t_quantiles(probability, df)
    return quantiles if np.ndim(df) else float(quantiles)


def _compute_t_quantiles(probability: float, df: float | Array) -> Array:
    return np.where(np.isinf(df), special.ndtri(probability), special.stdtrit(df, probability))


def _interpolate_t_quantiles(probability: float, df: Array) -> Array:
    """The log quantile is smooth in 1 / df, so a polynomial gives it to about 1e-12, far faster than root finding."""
    series = np.polynomial.Chebyshev.interpolate(
        lambda inverse_df: np.log(_compute_t_quantiles(probability, 1 / inverse_df)), _INTERPOLATION_DEGREE, (0, 1)
    )
    quantiles = np.exp(series(1 / np.maximum(df, 1)))
    quantiles[df < 1] = _compute_t_quantiles(probability, df[df < 1])
    return quantiles


def validate_count(argument: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise DataError(f"{argument}={value!r} must be a whole number, 1 or more.")


def compute_two_sided_p(statistic: Array, df: float | Array) -> Array:
    lower = -np.abs(statistic)
    return 2 * (special.ndtr(lower) if np.isinf(df).all() else special.stdtr(df, lower))


def build_wald_columns(estimate: Array, error: Array, df: float | Array, level: float) -> dict[str, Array]:
    """The columns of a Wald test. They include `df` if it is an array."""
    half_width = compute_critical_value(level, df) * error
    with np.errstate(all="ignore"):
        statistic = np.where(error > 0, estimate / error, np.nan)  # otherwise a rounding error would be significant
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        **({"df": np.where(np.isnan(error), np.nan, df)} if np.ndim(df) else {}),
        "p_value": compute_two_sided_p(statistic, df),
        "conf_low": estimate - half_width,
        "conf_high": estimate + half_width,
    }


def exponentiate_columns(columns: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(over="ignore"):
        return columns | {name: np.exp(columns[name]) for name in ("estimate", "conf_low", "conf_high")}


def build_joint_test_row(chi_square: float, df: float, df_resid: float) -> JointTest:
    """A chi-square test if `df_resid` is infinite, and otherwise an F test, which has a `df_resid` column."""
    chi_square = float(np.maximum(chi_square, 0)) if df else np.nan
    if np.isinf(df_resid):
        return {"df": df, "statistic": chi_square, "p_value": special.chdtrc(df, chi_square)}
    statistic = chi_square / df if df else np.nan
    return {"df": df, "df_resid": df_resid, "statistic": statistic, "p_value": special.fdtrc(df, df_resid, statistic)}


def append_result_columns(data: pd.DataFrame, results: Mapping[str, Array | pd.Categorical]) -> pd.DataFrame:
    """The columns of `data`, then `results`. A column of `data` with the name of a result gains an underscore."""
    new_names = _rename_reserved_columns(data.columns.tolist(), results)
    result_frame = pd.DataFrame(dict(results), index=data.index, copy=False)
    if not data.shape[1]:
        return result_frame
    return pd.concat([data.rename(columns=new_names) if new_names else data, result_frame], axis=1)


def build_result_frame(columns: Mapping[str, pd.Series], index: pd.Index, results: Mapping[str, Array]) -> pd.DataFrame:
    """As `append_result_columns`, in half the time for columns that are not yet in a frame."""
    new_names = _rename_reserved_columns(columns, results)
    renamed = {new_names.get(name, name): column for name, column in columns.items()}
    return pd.DataFrame({**renamed, **results}, index=index, copy=False)


def _rename_reserved_columns(names: Collection[str], result_names: Collection[str]) -> dict[str, str]:
    new_names = {name: f"{name}_" for name in names if name in result_names or name in RESULT_COLUMNS}
    for name in new_names:
        while new_names[name] in names:
            new_names[name] += "_"
    return new_names


def expand_by_outcome(data: pd.DataFrame, outcomes: Outcomes | None, results: Mapping[str, Array]) -> pd.DataFrame:
    """A row for each row of `data` and each outcome. Each of `results` is outcomes × rows."""
    columns = {name: values.T.ravel() for name, values in results.items()}
    if outcomes is None:
        return append_result_columns(data, columns)
    labels = pd.Categorical.from_codes(np.tile(np.arange(len(outcomes)), len(data)), list(outcomes))
    repeated = data.iloc[np.repeat(np.arange(len(data)), len(outcomes))]
    return append_result_columns(repeated, {"outcome": labels, **columns})
