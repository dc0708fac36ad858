"""The result of `glm`. Its members are in `glmkit._methods`, by topic."""

from glmkit._data.tables import TableLike
from glmkit._formula.scope import get_caller_scope
from glmkit._methods.diagnostics import DiagnosticMethods
from glmkit._methods.effects import EffectMethods
from glmkit._methods.estimates import EstimateMethods
from glmkit._methods.export import ExportMethods
from glmkit._methods.hypothesis_tests import HypothesisTestMethods
from glmkit._methods.plots import PlotMethods
from glmkit._methods.prediction import PredictionMethods
from glmkit._methods.resampling import ResamplingMethods
from glmkit._methods.smooths import SmoothMethods
from glmkit._model.updating import update_model


class Fit(
    PlotMethods,
    EstimateMethods,
    PredictionMethods,
    HypothesisTestMethods,
    EffectMethods,
    DiagnosticMethods,
    ResamplingMethods,
    SmoothMethods,
    ExportMethods,
):
    """A fitted model, as `glm` returns it.

    Examples
    --------
    The examples of the methods use this fit.

    >>> fit = gk.glm("low ~ age + lwt + factor(race) + smoke", gk.dataset("birthwt"), family="binomial")
    >>> fit.nobs, round(fit.aic, 2)
    (189, 226.58)
    """

    def update(self, formula: str | None = None, data: TableLike | None = None, **options: object) -> Fit:
        """Refit with a changed formula, data or options.

        Parameters
        ----------
        formula : str, optional
            A formula in which `.` stands for that side of the current one. The terms that `.` keeps use the values
            that your variables had in the earlier fit, and newly written terms use their current values.
        data : table, optional
            New data. Any of `weights`, `freq`, `cluster`, `offset` and `subset` that was an array must be passed
            again.
        **options
            Arguments of `glm` to change. The others are kept. In `zero_inflation`, `hurdle` and `dispersion`, `.`
            stands for the current formula of that part, and None removes it.

        Returns
        -------
        Fit
            A new fit.

        Examples
        --------
        >>> fit.update(". ~ . - age", link="probit").formula
        'low ~ lwt + factor(race) + smoke'
        """
        change = ". ~ ." if formula is None else formula
        return Fit(update_model(self._get_model_with_data("update"), change, data, options, get_caller_scope()))
