"""ROC curves and calibration plots of binary responses."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from glmkit._inference.metrics import collect_binary_predictions
from glmkit._inference.result_tables import validate_count
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.data.classification import compute_calibration, compute_roc_curve
from glmkit._plotting.figures import create_axes
from glmkit._plotting.legends import LegendEntry, draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import Style
from glmkit._plotting.text import format_confidence_level
from glmkit._plotting.theme import build_reference_line_style, resolve_colors

_SQUARE_SIZE = (0.72, 0.94)
_MARGIN = 0.02


def plot_roc(models: Mapping[str, FittedModel], new: object, style: Style, ax: Axes | None) -> Axes:
    colors = resolve_colors(style, list(models))
    predictions = [collect_binary_predictions(model, new, "plot_roc") for model in models.values()]
    curves = [compute_roc_curve(model_predictions) for model_predictions in predictions]
    ax = create_axes(ax, _SQUARE_SIZE)
    entries: list[LegendEntry] = []
    for name, model_predictions, curve, color in zip(models, predictions, curves, colors):
        (line,) = ax.plot(*curve, color=color)
        label = f"AUC = {model_predictions.compute_auc():.3f}"
        entries.append((line, f"{name} ({label})" if len(models) > 1 else label))
    _format_square(ax, 0, 1)
    set_axis_labels(ax, "False positive rate (1 − specificity)", "True positive rate (sensitivity)")
    draw_legend(ax, entries, owns_figure=False, location="lower right")
    return ax


def plot_calibration(
    models: Mapping[str, FittedModel], new: object, bin_count: int | None, level: float, style: Style, ax: Axes | None
) -> Axes:
    if bin_count is not None:
        validate_count("bins", bin_count)
    colors = resolve_colors(style, list(models))
    tables = [
        compute_calibration(collect_binary_predictions(model, new, "plot_calibration"), bin_count, level)
        for model in models.values()
    ]
    owns_figure = ax is None
    ax = create_axes(ax, _SQUARE_SIZE)
    entries: list[LegendEntry] = []
    for name, table, color in zip(models, tables, colors):
        ax.vlines(table["predicted"], table["conf_low"], table["conf_high"], color=color, linewidth=1)
        (line,) = ax.plot(table["predicted"], table["observed"], color=color, marker="o", markersize=5, linewidth=1)
        entries.append((line, name))
    _format_square(ax, 0, max(table[["predicted", "conf_high"]].max(axis=None) for table in tables))
    set_axis_labels(ax, "Predicted probability", "Observed proportion")
    if len(models) > 1:
        draw_legend(ax, entries, owns_figure=False, location="upper left")
    if style.show_note and owns_figure:
        rows = "the fitted rows" if new is None else "new rows"
        sentence = f"Bins of {rows}, with {format_confidence_level(level)} Wilson intervals."
        draw_note(ax, [sentence], owns_figure=True)
    return ax


def _format_square(ax: Axes, lower: float, upper: float) -> None:
    """Give both axes the same limits, and draw the diagonal."""
    margin = _MARGIN * (upper - lower)
    ax.plot([lower, upper], [lower, upper], **build_reference_line_style())
    ax.set(xlim=(lower - margin, upper + margin), ylim=(lower - margin, upper + margin), aspect="equal")
