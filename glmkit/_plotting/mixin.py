"""The plots that `Fit` and `Comparison` share. Importing this module loads no plotting library."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

lazy from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._inference.grid import merge_grid_values
from glmkit._messages import validate_name
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import require_rows
from glmkit._model.options import Seed
from glmkit._plotting.options import AxisLimits, ColorLike, ForestOptions, Jitter, Palette, PlotOptions, Style
from glmkit._reporting.labels import LabelMapping
lazy from glmkit._plotting.classification import plot_calibration, plot_roc
lazy from glmkit._plotting.coefficients import plot_coefs
lazy from glmkit._plotting.curves import plot_predictions


class PredictionPlotMixin(ABC):
    @abstractmethod
    def _get_named_models(self) -> Mapping[str, FittedModel]:
        """Return the models to draw, by their legend labels."""

    def _get_plotted_models(self, operation: str, needs_rows: bool) -> Mapping[str, FittedModel]:
        models = self._get_named_models()
        return {name: require_rows(model, operation) for name, model in models.items()} if needs_rows else models

    def plot(
        self,
        x: str | None = None,
        *,
        hue: str | None = None,
        col: str | None = None,
        row: str | None = None,
        at: Mapping[str, object] | None = None,
        scale: str | None = None,
        interval: str = "confidence",
        weights: float | None = None,
        part: str | None = None,
        random_effects: str | None = None,
        bins: int | None = None,
        jitter: Jitter = None,
        residuals: bool = False,
        data: bool = True,
        logx: bool | None = None,
        logy: bool = False,
        ylim: AxisLimits = None,
        labels: LabelMapping | None = None,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        note: bool = True,
        level: float = 0.95,
        seed: Seed = 0,
        ax: Axes | None = None,
    ) -> Axes | Array:
        """Draw the data with each model's curve and confidence band, or with points and intervals for a factor.

        Predictors that are not shown are fixed as in `grid`. Nested factors are averaged within their parent
        level, as in `means`.

        Parameters
        ----------
        x : str, optional
            The predictor on the horizontal axis. The default is the first that has no other role.
        hue, col, row : str, optional
            Columns that split the plot by color, by column of panels and by row of panels. Each group's curve
            spans the range of `x` in that group's rows, unless `at` gives values of `x`.
        at : dict, optional
            Values of any predictor. A predictor with several values takes the first unused role.
        scale : {"response", "link", "original"}, optional
            The default is "original" for a log or square-root response, and otherwise "response".
        interval : {"confidence", "prediction"}, default "confidence"
            Whether the bands are for the mean or for a new observation.
        weights : float, optional
            The weight or the number of trials of that new observation. The default is their mean in the data.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a model that has several. The default is the overall mean.
        random_effects : {"average", "zero", "conditional"}, optional
            The mean of the population, the curve of a typical group, or each group's own curve. The default is
            "conditional" if a grouping column is shown or is in `at`, and otherwise "average".
        bins : int, optional
            Draw the observed means in this number of bins of `x`, in place of the rows.
        jitter : bool, float or pair of float, optional
            The half-width of uniform noise added to the points: in units of y (of x, for a factor), or a pair
            for x and y. True chooses the width.
        residuals : bool, default False
            Join each point to its fitted value.
        data : bool, default True
            Draw the observations.
        logx : bool, optional
            Use a logarithmic x axis. The default is True if the model has only the logarithm of `x`.
        logy : bool, default False
            Use a logarithmic y axis.
        ylim : "data" or pair of float, optional
            The limits of the y axis. By default, a long tail of points is left off the axis, and is marked at its
            edge. "data" includes every point.
        labels : dict, optional
            Text for names and levels, as in `make_table`: `{"lwt": "Weight (lb)", ("smoke", 1): "Smoker"}`.
        color : color, optional
            The matplotlib color of a plot with one series.
        palette : str, list or dict, optional
            The colors of several series: a seaborn palette, a list, or a dict by level or model name.
        note : bool, default True
            Draw the caption, which lists the fixed predictors and explains the marks.
        level : float, default 0.95
            The confidence level.
        seed : int, default 0
            The seed of the jitter.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw in, for a plot with one panel.

        Returns
        -------
        matplotlib.axes.Axes or numpy.ndarray
            The Axes, or an array of them if there are several panels.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> linear = gk.glm("dist ~ speed", cars)
        >>> ax = linear.plot("speed", residuals=True)
        >>> ax = gk.compare([linear, gk.glm("dist ~ ns(speed, 3)", cars)]).plot("speed")
        """
        validate_name(x=x, hue=hue, col=col, row=row)
        options = PlotOptions(
            column_names={"x": x, "hue": hue, "col": col, "row": row},
            at=merge_grid_values(at, {}),
            scale=scale,
            bin_count=bins,
            jitter=jitter,
            show_residuals=residuals,
            show_data=data,
            part=part,
            random_effects=random_effects,
            interval=interval,
            weight=weights,
            log_x=logx,
            log_y=logy,
            y_limits=ylim,
            style=Style(labels, color, palette, note),
            level=level,
            seed=seed,
        )
        models = self._get_plotted_models("plot with bins= or residuals=", needs_rows=residuals or bins is not None)
        return plot_predictions(models, options, ax)

    def plot_coefs(
        self,
        exp: bool = False,
        ci: str = "wald",
        *,
        level: float = 0.95,
        intercept: bool = False,
        per_sd: bool = False,
        part: str | None = None,
        labels: LabelMapping | None = None,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        note: bool = True,
        seed: Seed = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a forest plot, with the labels and reference rows of `make_table`. Models stand side by side.

        The basis coefficients of splines, polynomials and smooths are left out; `plot_terms` draws those terms.

        Parameters
        ----------
        exp : bool, default False
            Whether to draw ratios, such as odds or rate ratios, on a logarithmic axis.
        ci : {"wald", "profile", "bootstrap"}, default "wald"
            The method of the limits, as in `coefs`.
        level : float, default 0.95
            The confidence level of the limits.
        intercept : bool, default False
            Whether to include the intercept, or an ordinal model's cut points.
        per_sd : bool, default False
            Whether to draw the effect of one standard deviation of each number that has more than two values.
        part : {"mean", "zero", "dispersion"}, optional
            The only part to draw. By default, each part has a section.
        labels : dict, optional
            Text for names and levels, as in `make_table`: `{"lwt": "Weight (lb)", ("smoke", 1): "Smoker"}`.
        color : color, optional
            The matplotlib color of a plot with one series.
        palette : str, list or dict, optional
            The colors of several series: a seaborn palette, a list, or a dict by level or model name.
        note : bool, default True
            Draw the caption.
        seed : int or numpy.random.Generator, optional
            The seed of the bootstrap.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes of the plot.

        Examples
        --------
        >>> ax = fit.plot_coefs(exp=True, per_sd=True, labels={"lwt": "Weight (lb)"})
        """
        validate_name(ci=ci)
        models = self._get_plotted_models("plot_coefs with per_sd= or ci=", needs_rows=per_sd or ci != "wald")
        options = ForestOptions(exp, ci, level, intercept, per_sd, part, seed)
        return plot_coefs(models, options, Style(labels, color, palette, note), ax)

    def plot_roc(
        self,
        new: object = None,
        *,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the ROC curve of a binary response, with the area under it.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the predictors and the response. The default is the fitted rows.
        color : color, optional
            The matplotlib color of a plot with one series.
        palette : str, list or dict, optional
            The colors of several series: a seaborn palette, a list, or a dict by level or model name.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes of the plot.

        Examples
        --------
        >>> ax = fit.plot_roc()
        """
        models = self._get_plotted_models("plot_roc without new=", needs_rows=new is None)
        return plot_roc(models, new, Style(color=color, palette=palette), ax)

    def plot_calibration(
        self,
        new: object = None,
        *,
        bins: int | None = None,
        level: float = 0.95,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        note: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the observed proportions of a binary response against its predicted probabilities, in bins.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the predictors and the response. The default is the fitted rows.
        bins : int, optional
            The number of bins: by default 10, or fewer if there are few events. They have equal numbers of
            observations or, for a rare outcome, similar numbers of expected events.
        level : float, default 0.95
            The confidence level of the Wilson intervals, which treat the observations as independent.
        color : color, optional
            The matplotlib color of a plot with one series.
        palette : str, list or dict, optional
            The colors of several series: a seaborn palette, a list, or a dict by level or model name.
        note : bool, default True
            Draw the caption.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes of the plot.

        Examples
        --------
        >>> ax = fit.plot_calibration(bins=5)
        """
        models = self._get_plotted_models("plot_calibration without new=", needs_rows=new is None)
        return plot_calibration(models, new, bins, level, Style(None, color, palette, note), ax)
