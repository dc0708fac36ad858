"""The amplitude, phase, period and peak of each pair of terms cos(u) + sin(u)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._data.columns import convert_from_days
from glmkit._data.tables import Table
from glmkit._formula.expressions import Expression
from glmkit._inference.delta_method import compute_delta_errors
from glmkit._inference.result_tables import build_wald_columns
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import FitError

_QUANTITIES = ["amplitude", "phase", "period", "peak"]
_PROBE_FRACTION = 0.37  # of the variable's range: an asymmetric point at which an angle is tested for linearity


class _Harmonic(NamedTuple):
    part: str
    cosine: str  # the names of the two coefficients
    sine: str
    angle: Expression


def compute_harmonics(model: FittedModel, level: float) -> pd.DataFrame:
    if model.family.coefficient_outcomes is not None:
        raise FitError(
            f"A {model.family.name} fit has a harmonic for each outcome. Use derive() on that outcome's coefficients."
        )
    harmonics = [harmonic for part in model.family.parts for harmonic in _find_harmonics(model, part)]
    if not harmonics:
        raise FitError("The formula has no pair of terms cos(u) + sin(u) with the same u. Add both.")
    return pd.concat([_build_harmonic_table(model, harmonic, level) for harmonic in harmonics], ignore_index=True)


def _find_harmonics(model: FittedModel, part: str) -> list[_Harmonic]:
    names_by_angle: dict[tuple[str, tuple[str, ...]], dict[str, str]] = {}
    angles = {}
    for expression in model.design.formula.predictors:
        function = expression.function_name
        is_coefficient = _get_label(model, part, expression.name) in model.labels
        if function in ("cos", "sin") and is_coefficient and (angle := expression.argument):
            key = (angle.source, angle.columns)
            names_by_angle.setdefault(key, {})[function] = expression.name
            angles[key] = angle
    return [
        _Harmonic(part, names["cos"], names["sin"], angles[key])
        for key, names in names_by_angle.items()
        if len(names) == 2
    ]


def _get_label(model: FittedModel, part: str, name: str) -> str | tuple[str, str]:
    return (part, name) if len(model.family.parts) > 1 else name


def _fit_angle_line(model: FittedModel, angle: Expression) -> tuple[float, float]:
    """The angular frequency and the angle at zero, or NaN if the angle is not linear in one variable."""
    if len(angle.columns) != 1:
        return np.nan, np.nan
    (name,) = angle.columns
    summary, dtype = model.get_column_summary(name), model.design.dtypes[name]
    x = summary.minimum + np.array([0, _PROBE_FRACTION, 1]) * (summary.maximum - summary.minimum)
    table = Table({name: convert_from_days(x, dtype) if dtype.kind in "Mm" else x})
    start, middle, end = np.asarray(angle.evaluate(table), dtype=float)
    if not np.isclose(middle - start, _PROBE_FRACTION * (end - start)):
        return np.nan, np.nan
    frequency = (end - start) / (x[2] - x[0])
    return frequency, start - frequency * x[0]


def _build_harmonic_table(model: FittedModel, harmonic: _Harmonic, level: float) -> pd.DataFrame:
    """For a cos(u) + b sin(u) = amplitude × cos(u + phase)."""
    frequency, angle_at_zero = _fit_angle_line(model, harmonic.angle)
    indices = [
        model.labels.get_loc(_get_label(model, harmonic.part, name)) for name in (harmonic.cosine, harmonic.sine)
    ]
    a, b = model.solution.estimates[indices]
    amplitude, phase, period = np.hypot(a, b), np.arctan2(-b, a), 2 * np.pi / abs(frequency)
    peak = (-phase - angle_at_zero) / frequency % period

    gradients = np.zeros((2, len(model.labels)))
    gradients[:, indices] = [[a / amplitude, b / amplitude], [b / amplitude**2, -a / amplitude**2]]
    (amplitude_error, phase_error), df = compute_delta_errors(model, gradients)
    period_error = np.nan if np.isnan(period) else 0.0
    if isinstance(df, np.ndarray):
        df = np.array([df[0], df[1], np.inf, df[1]])  # the period is a known constant
    columns = build_wald_columns(
        np.array([amplitude, phase, period, peak]),
        np.array([amplitude_error, phase_error, period_error, phase_error / abs(frequency)]),
        df,
        level,
    )
    del columns["statistic"], columns["p_value"]
    part_column = {"part": harmonic.part} if len(model.family.parts) > 1 else {}
    return pd.DataFrame(
        part_column | {"term": f"{harmonic.cosine} + {harmonic.sine}", "quantity": _QUANTITIES, **columns}
    )
