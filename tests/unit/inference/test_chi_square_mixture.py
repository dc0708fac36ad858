"""Tail probabilities of weighted sums of chi-square variables, against their closed forms."""

import numpy as np
import pytest
from scipy import stats

from glmkit._inference.chi_square_mixture import compute_mixture_tail


@pytest.mark.parametrize("df", [1, 2, 9, 400])
@pytest.mark.parametrize("df_resid", [1, 30.5, 1e7, np.inf])
def test_equal_weights_give_chi_square_or_f(df, df_resid):
    distribution = stats.chi2(df, scale=1 / df) if np.isinf(df_resid) else stats.f(df, df_resid)
    for statistic in distribution.isf([0.999, 0.5, 0.05, 1e-12]):
        actual = compute_mixture_tail(3 * df * statistic, np.full(df, 3.0), df_resid)
        assert actual == pytest.approx(distribution.sf(statistic), rel=1e-5, abs=0)


@pytest.mark.parametrize("statistic", [0.01, 3, 200])
def test_paired_weights_give_a_sum_of_exponentials(statistic):
    expected = (np.exp(-statistic / 2) - 0.1 * np.exp(-statistic / 0.2)) / 0.9
    assert compute_mixture_tail(statistic, np.array([1, 1, 0.1, 0.1]), np.inf) == pytest.approx(
        expected, rel=1e-6, abs=0
    )
