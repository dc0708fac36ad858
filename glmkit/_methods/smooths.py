"""The smooth terms of a fit."""

import pandas as pd

from glmkit._methods.base import FitBase
lazy from glmkit._inference.smooth_terms import build_smooth_table


class SmoothMethods(FitBase):
    def get_smooth_terms(self) -> pd.DataFrame:
        """Return the effective degrees of freedom of each `s()` term, and an approximate test that it is zero.

        Returns
        -------
        pandas.DataFrame
            A row for each smooth and level of `by`, with `term`, `edf`, `statistic`, `df` and `p_value`. The
            statistic is F if the dispersion is estimated, and otherwise chi-square. Without smooths it has no rows.

        Examples
        --------
        >>> smooth = gk.glm("accel ~ s(times)", gk.dataset("mcycle"))
        >>> smooth.get_smooth_terms()["edf"].round(1).tolist()
        [8.6]
        """
        return build_smooth_table(self._model)
