"""The plots of a fit. Importing this module does not import matplotlib."""

from typing import cast

import numpy as np
lazy from matplotlib.axes import Axes

from glmkit._inference.grid import GridValues, Names, to_name_list
from glmkit._messages import validate_name
from glmkit._methods.estimates import EstimateMethods
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.mixin import PredictionPlotMixin
from glmkit._plotting.options import AxisLimits, ColorLike, Palette, Style
from glmkit._reporting.labels import LabelMapping
lazy from glmkit._plotting.checks import plot_checks
lazy from glmkit._plotting.random_effects import plot_random_effects
lazy from glmkit._plotting.surface import plot_surface
lazy from glmkit._plotting.terms import plot_terms


class PlotMethods(EstimateMethods, PredictionPlotMixin):
    def _get_named_models(self) -> dict[str, FittedModel]:
        return {self.formula: self._model}

    def plot_surface(
        self,
        x: str,
        y: str,
        *,
        at: GridValues | None = None,
        part: str | None = None,
        random_effects: str | None = None,
        labels: LabelMapping | None = None,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        note: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the fitted surface over two predictors, with the data and their residuals.

        Parameters
        ----------
        x, y : str
            The predictors on the horizontal axes.
        at : dict, optional
            Values for the other predictors.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a model that has several. The default is the overall mean.
        random_effects : {"average", "zero", "conditional"}, optional
            The mean of the population, the curve of a typical group, or each group's own curve. The default is
            "conditional" if a grouping column is shown or is in `at`, and otherwise "average".
        labels : dict, optional
            Text for names and levels, as in `make_table`: `{"lwt": "Weight (lb)", ("smoke", 1): "Smoker"}`.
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
        >>> ax = fit.plot_surface("age", "lwt")
        """
        validate_name(x=x, y=y)
        style = Style(labels, color, palette, note)
        return plot_surface(self._model, x, y, at=at, part=part, random_effects=random_effects, style=style, ax=ax)

    def plot_terms(
        self,
        terms: Names = None,
        *,
        part: str | None = None,
        residuals: bool = True,
        level: float = 0.95,
        ylim: AxisLimits = None,
        labels: LabelMapping | None = None,
        color: ColorLike | None = None,
        palette: Palette | None = None,
        note: bool = True,
        ax: Axes | None = None,
    ) -> Axes | np.ndarray:
        """Draw each term's centred contribution to the linear predictor, with partial residuals.

        Terms of the same variables, such as `x + I(x**2)`, share a panel, and an interaction's panel includes its
        main effects. A term of two numbers is drawn as contours.

        Parameters
        ----------
        terms : str or list of str, optional
            The predictors whose terms to draw. The default is all of them.
        part : {"mean", "zero", "dispersion"}, optional
            The only part whose terms to draw.
        residuals : bool, default True
            Draw the partial residuals: the contribution plus the working residual.
        level : float, default 0.95
            The confidence level.
        ylim : "data" or pair of float, optional
            The limits of the y axes, as in `plot`.
        labels : dict, optional
            Text for names and levels, as in `make_table`: `{"lwt": "Weight (lb)", ("smoke", 1): "Smoker"}`.
        color : color, optional
            The matplotlib color of a plot with one series.
        palette : str, list or dict, optional
            The colors of several series: a seaborn palette, a list, or a dict by level or model name.
        note : bool, default True
            Draw the caption.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw in, for a plot with one panel.

        Returns
        -------
        matplotlib.axes.Axes or numpy.ndarray
            The Axes, or a flat array of them if there are several panels.

        Examples
        --------
        >>> axes = fit.plot_terms()
        """
        names, style = to_name_list(terms, "terms"), Style(labels, color, palette, note)
        return plot_terms(
            self._model, names, part=part, show_residuals=residuals, level=level, y_limits=ylim, style=style, ax=ax
        )

    def plot_random_effects(
        self,
        group: str | None = None,
        term: str | None = None,
        *,
        level: float = 0.95,
        labels: LabelMapping | None = None,
        color: ColorLike | None = None,
        note: bool = True,
        ax: Axes | None = None,
    ) -> Axes | np.ndarray:
        """Draw the sorted random effects with their intervals, in a panel for each grouping factor and term.

        Parameters
        ----------
        group, term : str, optional
            The only grouping factor, and the only term, to draw, as `get_random_effects` names them.
        level : float, default 0.95
            The level of the intervals.
        labels : dict, optional
            Text for names and levels, as in `make_table`.
        color : color, optional
            A matplotlib color.
        note : bool, default True
            Draw the caption.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw in, for a plot with one panel.

        Returns
        -------
        matplotlib.axes.Axes or numpy.ndarray
            The Axes, or a flat array of them if there are several panels.

        Examples
        --------
        >>> axes = gk.glm("Reaction ~ Days + (Days | Subject)", gk.dataset("sleepstudy")).plot_random_effects()
        """
        style = Style(labels, color, show_note=note)
        return plot_random_effects(self._model, group=group, term=term, level=level, style=style, ax=ax)

    def plot_checks(self, *, seed: int | None = 0) -> np.ndarray:
        """Draw four diagnostic panels.

        For counts, observed and expected frequencies replace the panel of spread.

        Parameters
        ----------
        seed : int, default 0
            The seed of randomized quantile residuals.

        Returns
        -------
        numpy.ndarray
            The Axes of the panels.

        Examples
        --------
        >>> axes = fit.plot_checks()
        """
        (model,) = self._get_plotted_models("plot_checks", needs_rows=True).values()
        return plot_checks(cast(ModelWithData, model), seed=seed)
