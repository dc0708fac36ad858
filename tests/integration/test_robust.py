"""Robust and clustered errors against R's sandwich."""

import numpy as np
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk

COVARIANCE_OPTIONS = [{"vcov": f"HC{kind}"} for kind in range(4)] + [{"cluster": "block", "vcov": "HC0"}]


@pytest.mark.parametrize("case", r.list_cases("robust"))
def test_robust_coefficients_equal_r(case):
    name, errors = case.split("/")
    table = r.get_cached_fit(name, errors).coefs()
    if name.startswith("multinomial"):
        outcomes = list(r.get_cached_fit(name).params.columns)
        table = table.sort_values("outcome", key=lambda s: s.astype(str).map(outcomes.index), kind="stable")
    r.assert_table(table, r.get_record("robust", case), rtol=r.get_tolerance(name))


@pytest.mark.parametrize("options", COVARIANCE_OPTIONS, ids=str)
def test_block_engine_equals_r(options):
    expected = r.get_record("robust", "poisson_offset", "cluster" if "cluster" in options else options["vcov"])
    r.assert_table(r.fit_model("poisson_offset", engine="blocks", **options).coefs(), expected)


@pytest.mark.parametrize("name", r.list_cases("robust_predict"))
def test_predictions_use_robust_covariance(name):
    data = r.load_model_data(name)
    rows = np.linspace(1, len(data), 5).round().astype(int) - 1
    r.assert_table(r.get_cached_fit(name, "cluster").predict(data.iloc[rows]), r.get_record("robust_predict", name))


@pytest.mark.parametrize("options", COVARIANCE_OPTIONS, ids=str)
@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_frequencies_equal_repeated_rows(name, options):
    expanded = r.fit_model(name, data=r.repeat_rows(r.load_model_data(name), "w"), **options)
    r.assert_same(r.fit_model(name, freq="w", **options).coefs(), expanded.coefs())


@pytest.mark.parametrize("options", COVARIANCE_OPTIONS, ids=str)
def test_zero_weight_rows_count_as_neither_observations_nor_clusters(options):
    data = r.load_table("birthwt")
    data["w"] = data.w.where(data.block % 5 > 0, 0)
    expected = r.fit_model("gaussian_weights", data=data[data.w > 0], **options)
    r.assert_same(r.fit_model("gaussian_weights", data=data, **options).coefs(), expected.coefs())


@pytest.mark.parametrize("name", ["binomial", "firth", "lapse", "ordinal_numbers"])
def test_singleton_clusters_equal_scaled_hc0(name):
    row_count = len(r.load_model_data(name))
    assert_allclose(
        r.fit_model(name, cluster=np.arange(row_count), vcov="HC0").bse,
        r.get_cached_fit(name, "HC0").bse * np.sqrt(row_count / (row_count - 1)),
    )


def test_cluster_series_is_aligned_by_index():
    labels = ("clinic " + r.load_table("birthwt").block.astype(str)).sample(frac=1, random_state=0)
    r.assert_table(
        r.fit_model("binomial", cluster=labels, vcov="HC0").coefs(), r.get_record("robust", "binomial", "cluster")
    )


def test_hc1_excludes_aliased_columns():
    fit = r.fit_model("binomial", formula="low ~ age + lwt + race + smoke + I(age + lwt)", vcov="HC1")
    assert_allclose(fit.bse, [*r.get_record("robust", "binomial", "HC1")["std_error"], np.nan], rtol=1e-6)


def test_summary_names_estimator():
    assert "HC3" in repr(r.get_cached_fit("binomial", "HC3"))
    assert "cluster" in repr(r.get_cached_fit("binomial", "cluster")).lower()


def test_single_cluster_raises_error():
    with pytest.raises(gk.GlmkitError, match="cluster"):
        r.fit_model("gaussian_line", cluster=np.ones(50))


def test_unknown_estimator_raises_error():
    with pytest.raises(gk.GlmkitError, match="HC3"):
        r.fit_model("gaussian_line", vcov="HC9")
