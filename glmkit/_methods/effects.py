"""Marginal means, contrasts, slopes and other functions of the coefficients."""

from collections.abc import Hashable

import pandas as pd
from numpy.typing import ArrayLike

from glmkit._messages import validate_choice, validate_name
from glmkit._methods.base import FitBase
from glmkit._model.fitted_model import FittedModel
lazy from glmkit._inference.contrast_families import CustomContrasts
lazy from glmkit._inference.contrasts import ContrastOptions, compute_contrasts
lazy from glmkit._inference.delta_method import CoefficientFunction, apply_delta_method
lazy from glmkit._inference.grid import GridValues, Names, to_name_list
lazy from glmkit._inference.harmonics import compute_harmonics
lazy from glmkit._inference.marginal_means import MeansRequest, compute_marginal_means
lazy from glmkit._inference.slopes import SlopesRequest, compute_slopes
lazy from glmkit._inference.threshold import compute_threshold


class EffectMethods(FitBase):
    def means(
        self,
        term: Names = None,
        by: Names = None,
        at: GridValues | None = None,
        scale: str = "response",
        *,
        weights: str = "equal",
        part: str | None = None,
        random_effects: str = "conditional",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Compute estimated marginal means.

        They are averaged on the link scale over the other factors, with numeric predictors at their means.
        A nested factor is averaged within the level of its parent.

        Parameters
        ----------
        term : str or list of str, optional
            The predictors for whose levels means are computed. By default, the overall mean.
        by : str or list of str, optional
            Predictors for each of whose levels the result is computed separately.
        at : dict, optional
            Values for predictors, by name.
        scale : {"response", "link", "original"}, default "response"
            The scale of the result, as in `predict`.
        weights : {"equal", "proportional"}, default "equal"
            The weights of the other factors' levels: equal, or proportional to their frequencies in the data.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a two-part or distributional model. By default, the overall mean.
        random_effects : {"conditional", "zero", "average"}, default "conditional"
            For a mixed model: use the effects of the groups that are named, set all effects to zero, or average over
            their distribution.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each combination of levels, with its estimate, standard error and limits.

        Examples
        --------
        >>> fit.means("race")["estimate"].round(2).tolist()
        [0.22, 0.49, 0.41]
        """
        request = MeansRequest(
            term_names=to_name_list(term, "term"),
            by_names=to_name_list(by, "by"),
            at=at,
            scale=scale,
            weights=weights,
            part=part,
            random_effects=random_effects,
            level=level,
        )
        return compute_marginal_means(self._get_model_for_means("means", weights), request)

    def contrasts(
        self,
        term: Names,
        by: Names = None,
        at: GridValues | None = None,
        ref: Hashable = None,
        adjust: str | None = "auto",
        exp: bool = False,
        *,
        scale: str | None = None,
        ratio: bool = False,
        custom: CustomContrasts | None = None,
        weights: str = "equal",
        part: str | None = None,
        random_effects: str = "conditional",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Compute differences or ratios of marginal means.

        Parameters
        ----------
        term : str or list of str
            The predictors whose levels are compared.
        by : str or list of str, optional
            Predictors for each of whose levels the result is computed separately.
        at : dict, optional
            Values for predictors, by name.
        ref : level, optional
            The level with which each other level is compared. By default, all pairs are compared.
        adjust : {"auto", "tukey", "dunnett", "sidak", "bonferroni", "holm", "fdr", "none"}, default "auto"
            The adjustment for multiple comparisons. "auto" is Tukey's for all pairs, Dunnett's with `ref`, Šidák's
            for consecutive levels, and none for other custom contrasts. "tukey" means "dunnett" with `ref`, and
            "sidak" with `custom`.
        exp : bool, default False
            Whether to exponentiate differences on the link scale. It needs a log, logit or cloglog link, or a
            logarithm as the response.
        scale : {"link", "response", "original"}, optional
            The scale of the means that are compared. By default "link", or "response" with `ratio`.
        ratio : bool, default False
            Whether to report ratios of the means, under any link. The standard error stays on the log scale.
        custom : dict or {"poly", "consecutive"}, optional
            A list of weights over the levels for each contrast's name, orthogonal polynomials over equally spaced
            levels, or each level against the previous one.
        weights : {"equal", "proportional"}, default "equal"
            The weights of the other factors' levels: equal, or proportional to their frequencies in the data.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a two-part or distributional model. By default, the overall mean.
        random_effects : {"conditional", "zero", "average"}, default "conditional"
            For a mixed model: use the effects of the groups that are named, set all effects to zero, or average over
            their distribution.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each contrast, with its estimate, standard error, test and limits.

        Examples
        --------
        >>> fit.contrasts("race", exp=True)["contrast"].tolist()
        ['1 / 2', '1 / 3', '2 / 3']
        """
        options = ContrastOptions(ref=ref, custom=custom, adjust=adjust, exp=exp, ratio=ratio)
        request = MeansRequest(
            term_names=to_name_list(term, "term"),
            by_names=to_name_list(by, "by"),
            at=at,
            scale=options.resolve_scale(scale),
            weights=weights,
            part=part,
            random_effects=random_effects,
            level=level,
        )
        return compute_contrasts(self._get_model_for_means("contrasts", weights), request, options)

    def slopes(
        self,
        term: Names = None,
        by: Names = None,
        *,
        pairwise: bool = False,
        ratio: bool = False,
        adjust: str | None = "auto",
        part: str | None = None,
        random_effects: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Compute average marginal effects on the response scale.

        Parameters
        ----------
        term : str or list of str, optional
            Predictors; by default all. The effect is for one unit of a numeric one, or for each level of a factor
            against the first.
        by : str or list of str, optional
            Columns within whose levels the effect is averaged.
        pairwise : bool, default False
            Whether to compare the effects of each pair of `by` groups.
        ratio : bool, default False
            Whether to report the ratio of each level's average prediction to the first level's, for factors and
            two-valued predictors. The standard error stays on the log scale.
        adjust : str, default "auto"
            The adjustment for multiple comparisons, as in `contrasts`. "auto" is Tukey's with `pairwise`, and
            otherwise none.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a two-part or distributional model. By default, the overall mean.
        random_effects : {"conditional", "zero", "average"}, optional
            For a mixed model: use the effects of each row's own groups, set all effects to zero, or average over
            their distribution. By default "average", or "conditional" if `by` names a grouping column.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each effect, with its estimate, standard error, test and limits.

        Examples
        --------
        >>> round(fit.slopes("lwt")["estimate"].item(), 4)
        -0.0024
        """
        request = SlopesRequest(
            term_names=None if term is None else to_name_list(term, "term"),
            by_names=to_name_list(by, "by"),
            pairwise=pairwise,
            ratio=ratio,
            adjust="none" if adjust is None else adjust,
            part=part,
            random_effects=random_effects,
            level=level,
        )
        return compute_slopes(self._get_model_with_data("slopes"), request)

    def threshold(
        self,
        term: str,
        p: ArrayLike | None = None,
        by: Names = None,
        at: GridValues | None = None,
        *,
        part: str | None = None,
        random_effects: str = "conditional",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Compute the value of a predictor at which the mean equals `p`.

        Parameters
        ----------
        term : str
            A numeric predictor.
        p : float or array-like, optional
            The target means. By default, the midpoint of the link's lower and upper asymptotes.
        by : str or list of str, optional
            Predictors for each of whose levels the result is computed separately.
        at : dict, optional
            Values for predictors, by name.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a two-part or distributional model. By default, the overall mean.
        random_effects : {"conditional", "zero", "average"}, default "conditional"
            For a mixed model: use the effects of the groups that are named, set all effects to zero, or average over
            their distribution.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each target and group, with its estimate, standard error and limits.

        Examples
        --------
        >>> ages = gk.glm("cbind(Menarche, Total - Menarche) ~ Age", gk.dataset("menarche"), "binomial")
        >>> round(ages.threshold("Age")["estimate"].item(), 2)
        13.01
        """
        validate_name(term=term)
        return compute_threshold(self._model, term, p, by, at, part, random_effects, level)

    def harmonics(self, *, level: float = 0.95) -> pd.DataFrame:
        """Compute the amplitude, phase, period and peak of each pair of terms `cos(u) + sin(u)`.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each pair and quantity, with its estimate, standard error and limits.

        Examples
        --------
        >>> waves = gk.glm("temp ~ cos(2*pi*t/12) + sin(2*pi*t/12)", gk.dataset("nottingham"))
        >>> waves.harmonics()["quantity"].tolist()
        ['amplitude', 'phase', 'period', 'peak']
        """
        return compute_harmonics(self._model, level)

    def derive(self, function: CoefficientFunction, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate a function of the coefficients, with a delta-method standard error.

        Parameters
        ----------
        function : callable
            Takes `params`, and returns a number or a dict of numbers.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each number, with its estimate, standard error and limits.

        Examples
        --------
        >>> round(fit.derive(lambda b: np.exp(10 * b["lwt"]))["estimate"].item(), 2)
        0.88
        """
        return apply_delta_method(self._model, function, level)

    def _get_model_for_means(self, method: str, weights: str) -> FittedModel:
        """Only proportional weights need the training rows."""
        validate_choice("weights", weights, ("equal", "proportional"))
        return self._model if weights == "equal" else self._get_model_with_data(f'{method}(weights="proportional")')
