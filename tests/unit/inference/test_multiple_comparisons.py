"""Adjustments for several comparisons, with one df or a df for each."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from glmkit._inference.multiple_comparisons import ADJUSTMENTS, adjust_comparisons, compute_range_tail


def test_range_tail_with_a_df_for_each_value_equals_scipy():
    q, df = np.array([0.3, 2.0, 4.5, 30.0, 3.0]), np.array([40, 2.7, 9.1, 1.2, np.inf])
    assert_allclose(compute_range_tail(q, 4, df), stats.studentized_range.sf(q, 4, df), rtol=1e-6)


@pytest.mark.parametrize("df", [1.5, 30, np.inf])
def test_interpolated_range_tail_equals_direct_evaluation(df):
    q = np.append(np.random.default_rng(0).uniform(0, 8, 3000), [np.nan, 1e9])
    direct = compute_range_tail(q, 5, np.full(len(q), df))
    assert_allclose(compute_range_tail(q, 5, df), direct, rtol=1e-4, atol=1e-10)


@pytest.mark.parametrize("method", ADJUSTMENTS)
def test_families_are_adjusted_independently(method):
    rng = np.random.default_rng(0)
    statistic, df = rng.normal(0, 2, (3, 6)), rng.uniform(2, 20, (3, 6))
    p_values, critical_values = adjust_comparisons(method, statistic, df, 0.9)
    expected_p_values, expected_critical_values = adjust_comparisons(method, statistic[1:2], df[1:2], 0.9)
    assert_allclose(p_values[1:2], expected_p_values)
    assert_allclose(critical_values[1:2], expected_critical_values)


@pytest.mark.parametrize("method", ["tukey", "dunnett", "sidak", "bonferroni", "none"])
def test_critical_value_has_p_value_of_one_minus_level(method):
    df = np.array([[1.3, 4, 25, np.inf, np.nan, 7]])
    critical_values = adjust_comparisons(method, np.ones_like(df), df, 0.9)[1]
    assert_allclose(adjust_comparisons(method, critical_values, df, 0.9)[0], np.where(np.isnan(df), np.nan, 0.1))
