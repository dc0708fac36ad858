"""The per-row options: case weights, and the forms of cluster=."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import glmkit as gk


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
@pytest.mark.parametrize(
    "compute_result",
    [
        lambda fit: fit.update(vcov="HC0").coefs(),
        lambda fit: fit.bootstrap(3, seed=1),
        lambda fit: gk.compare([fit], cv=3, seed=1).table,
        lambda fit: fit.update(". ~ ns(position, 2)").coefs(),
        lambda fit: fit.slopes("Infl"),
    ],
    ids=["robust", "bootstrap", "folds", "knots", "slopes"],
)
def test_integer_weights_of_categories_equal_repeated_rows(family, compute_result):
    homes = gk.dataset("housing").assign(position=lambda frame: frame.index)
    repeated = homes.loc[homes.index.repeat(homes["Freq"])]
    actual = compute_result(gk.glm("Sat ~ Infl", homes, family, weights="Freq"))
    assert_frame_equal(actual, compute_result(gk.glm("Sat ~ Infl", repeated, family)), rtol=1e-6)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_integer_weights_multiply_freq(assert_same_fit, is_lazy):
    homes = gk.dataset("housing").assign(copies=lambda frame: frame.index % 4)
    homes["Freq"] = homes["Freq"].mask(homes.index == 5)
    data = dd.from_pandas(homes, 2) if is_lazy else homes
    fit = gk.glm("Sat ~ Infl", data, "ordinal", weights="Freq", freq="copies", vcov="HC0")
    assert_same_fit(fit, gk.glm("Sat ~ Infl", homes, "ordinal", freq=homes["Freq"] * homes["copies"], vcov="HC0"))


def test_one_fractional_weight_applies_to_all_partitions(assert_same_fit):
    homes = gk.dataset("housing").assign(Freq=lambda frame: frame["Freq"] + 0.25 * (frame.index == 70))
    fit, expected = (
        gk.glm("Sat ~ Infl", data, "ordinal", weights="Freq", vcov="HC0") for data in (dd.from_pandas(homes, 3), homes)
    )
    assert_same_fit(fit, expected)
    assert (fit.bse > 3 * fit.update(vcov=None).bse).all()  # each row is one independent unit


@pytest.mark.parametrize("labels", [int, str, float])
@pytest.mark.parametrize("form", ["column", "array", "dictionary", "polars", "pandas"])
def test_null_cluster_labels_drop_rows(sample, assert_same_fit, labels, form):
    clusters = pa.array([None if index % 10 == 0 else labels(index % 7) for index in range(len(sample))])
    table = pa.table({"y": sample["y"], "x": sample["x"], "site": clusters})
    data, cluster = {
        "column": (table, "site"),
        "array": (sample, clusters),
        "dictionary": (sample, clusters.dictionary_encode()),
        "polars": (pl.from_arrow(table), "site"),
        "pandas": (table.to_pandas(types_mapper=pd.ArrowDtype), "site"),
    }[form]
    fit, complete = gk.glm("y ~ x", data, cluster=cluster), sample[sample.index % 10 > 0]
    assert fit.stats["dropped"] == 9
    assert_same_fit(fit, gk.glm("y ~ x", complete, cluster=complete.index % 7))


@pytest.mark.parametrize(
    "build_cluster",
    [
        lambda data: ["n", "count"],
        lambda data: ("n", "count"),
        lambda data: data[["n", "count"]],
        lambda data: data[["n", "count"]].to_numpy(),
        lambda data: [data["n"], data["count"]],
        lambda data: {"a": data["n"], "b": data["count"]},
        lambda data: pl.from_pandas(data[["n", "count"]]),
    ],
)
def test_two_way_cluster_forms_match_inclusion_exclusion(sample, build_cluster):
    def compute_covariance(cluster):
        return gk.glm("y ~ x", sample, cluster=cluster, vcov="HC0").cov_params()

    intersection = sample["n"] * 100 + sample["count"]
    expected = compute_covariance("n") + compute_covariance("count") - compute_covariance(intersection)
    assert_allclose(gk.glm("y ~ x", sample, cluster=build_cluster(sample)).cov_params(), expected)


@pytest.mark.parametrize("cluster", [["g", "hh"], [], np.zeros((90, 9))], ids=["unknown name", "empty", "nine"])
def test_invalid_cluster_raises_data_error(sample, cluster):
    with pytest.raises(gk.DataError, match="cluster"):
        gk.glm("y ~ x", sample, cluster=cluster)


def test_zero_lags_equal_hc0(sample):
    fit = gk.glm("y ~ x", sample, vcov="HAC", lags=3)
    assert_allclose(fit.update(lags=0).bse, gk.glm("y ~ x", sample, vcov="HC0").bse)
    assert not np.allclose(fit.bse, fit.update(lags=0).bse)


@pytest.mark.parametrize("options", [{"vcov": "HAC", "lags": 2}, {"cluster": ["n", "count"]}], ids=["HAC", "multiway"])
def test_resampling_rejects_fit_without_independent_units(sample, options):
    fit = gk.glm("y ~ x", sample, **options)
    with pytest.raises(gk.DataError, match=r"fit\.update"):
        fit.bootstrap(2)
    with pytest.raises(gk.DataError, match=r"fit\.update"):
        gk.compare([fit], cv=2)


def test_default_method_is_maximum_likelihood(sample, assert_same_fit):
    firth = gk.glm("hit ~ x", sample, "binomial", method="firth")
    assert_same_fit(firth.update(method=None), gk.glm("hit ~ x", sample, "binomial", method="ML"))
