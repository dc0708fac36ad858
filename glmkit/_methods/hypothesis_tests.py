"""Tests of terms and of linear hypotheses."""

import pandas as pd

from glmkit._methods.base import FitBase
lazy from glmkit._inference.anova import compute_anova
lazy from glmkit._inference.wald import compute_hypothesis_test


class HypothesisTestMethods(FitBase):
    def anova(self, type: int | str = 2) -> pd.DataFrame:
        """Test each term.

        The test is a likelihood ratio, F if the dispersion is estimated, and Wald for robust or Firth fits and
        fits with smooths. A linear mixed model has F tests on Satterthwaite's degrees of freedom.

        Parameters
        ----------
        type : {1, 2, 3}, default 2
            Whether each term is adjusted for the earlier terms (1), the terms that do not contain it (2), or all
            other terms (3).

        Returns
        -------
        pandas.DataFrame
            A row for each term, with `df`, `statistic` and `p_value`. An F test has `df_resid`, and a least-squares
            fit has `sum_squares` and `partial_eta_squared`.

        Examples
        --------
        >>> fit.anova()["df"].tolist()
        [1, 1, 2, 1]
        """
        return compute_anova(self._model, type)

    def test(self, hypotheses: str | list[str]) -> pd.DataFrame:
        """Test linear hypotheses jointly, by a Wald test.

        Parameters
        ----------
        hypotheses : str or list of str
            Equations in the coefficients, separated by commas. A multinomial coefficient is written `outcome:term`,
            and one outside the mean part `zero:term` or `dispersion:term`.

        Returns
        -------
        pandas.DataFrame
            One row, with `df`, `statistic` and `p_value`.

        Examples
        --------
        >>> fit.test("age = 0, lwt = 0")["df"].item()
        2
        """
        return compute_hypothesis_test(self._model, hypotheses)
