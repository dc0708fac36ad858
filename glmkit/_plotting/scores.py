"""One score of each model in a comparison: bars, or points with standard errors if it is cross-validated."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._messages import validate_choice
from glmkit._plotting.axis_labels import set_axis_labels, set_level_ticks
from glmkit._plotting.figures import create_axes, get_size_inches
from glmkit._plotting.notes import draw_note
from glmkit._plotting.theme import estimate_character_count, get_palette
from glmkit.exceptions import DataError

_CROSS_VALIDATED_SCORES = ("cv_mse", "cv_deviance")
_MISSING_LABEL = "n/a"
_AXIS_LABELS = {
    "n_params": "Coefficients",
    "deviance": "Deviance",
    "aic": "AIC",
    "delta_aic": "AIC above the lowest (delta_aic)",
    "bic": "BIC",
    "mse": "Mean squared error (MSE)",
    "cv_mse": "Cross-validated MSE",
    "cv_deviance": "Cross-validated deviance per observation",
}


def plot_scores(
    table: pd.DataFrame, score: str | None, std_errors: pd.DataFrame | None = None, *, ax: Axes | None = None
) -> Axes:
    """`std_errors` has the index of `table`, and a column for each cross-validated score."""
    if score is None:
        score = _choose_default_score(table)
    elif isinstance(score, str) and score in _CROSS_VALIDATED_SCORES and score not in table:
        raise DataError(f'{score} needs cross-validation. Pass cv=10 or cv="loo" to compare.')
    validate_choice("score", score, table.columns)
    values = table[score].to_numpy(dtype=float)
    if not np.isfinite(values).any():
        raise DataError(f"These models have no {score} that can be compared. The comparison's notes say why.")
    owns_figure = ax is None
    ax = create_axes(ax, (float(np.clip(len(values) / 9, 0.8, 2.5)), 0.9))
    sentences = []
    if std_errors is not None and score in std_errors:
        _draw_points(ax, values, std_errors[score].to_numpy(dtype=float))
        sentences.append("Error bars are ±1 standard error across the folds.")
    else:
        _draw_bars(ax, values)
    set_level_ticks(ax.xaxis, [str(name) for name in table.index], resize_figure=owns_figure)
    set_axis_labels(ax, "Model", _AXIS_LABELS.get(score, score))
    draw_note(ax, sentences, owns_figure=owns_figure)
    return ax


def _choose_default_score(table: pd.DataFrame) -> str:
    """Never fall back to the training error after cross-validation."""
    available = [score for score in _CROSS_VALIDATED_SCORES if score in table]
    if not available:
        return "mse"
    return next((score for score in available if np.isfinite(table[score]).any()), available[0])


def _draw_points(ax: Axes, values: Array, std_errors: Array) -> None:
    positions, is_finite, color = np.arange(len(values)), np.isfinite(values), get_palette(1)[0]
    ax.errorbar(positions[is_finite], values[is_finite], std_errors[is_finite], color=color, linestyle="", marker="o")
    for position in positions[~is_finite]:
        label = _MISSING_LABEL if np.isnan(values[position]) else "∞"
        ax.text(position, 0.5, label, transform=ax.get_xaxis_transform(), ha="center", fontsize="small")
    ax.set_xlim(-0.5, len(values) - 0.5)


def _draw_bars(ax: Axes, values: Array) -> None:
    is_finite = np.isfinite(values)
    bars = ax.bar(np.arange(len(values)), np.where(is_finite, values, 0), color=get_palette(1)[0], width=0.7)
    precision = _choose_precision(values[is_finite])
    labels = [f"{value:.{precision}g}" if np.isfinite(value) else _MISSING_LABEL for value in values]
    is_rotated = max(map(len, labels)) >= estimate_character_count(get_size_inches(ax)[0] / len(values), "small")
    ax.bar_label(bars, labels, padding=3, fontsize="small", rotation=90 if is_rotated else 0)
    ax.margins(y=0.2 if is_rotated else 0.08)


def _choose_precision(values: Array) -> int:
    """Return enough significant digits to avoid an exponent and to distinguish the values."""
    magnitude = np.abs(values).max() or 1
    integer_digits = np.log10(magnitude) + 1
    distinguishing_digits = np.log10(magnitude / (np.ptp(values) or magnitude)) + 3
    return int(np.clip(max(integer_digits, distinguishing_digits), 4, 8))
