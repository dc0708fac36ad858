"""Accepted input (other libraries' tables, CSV files, grids, family names) and size limits."""

import io
import re
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

CONTAINERS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "chunked arrow": lambda data: pa.Table.from_batches(pa.Table.from_pandas(data).to_batches(25)),
    "lists": lambda data: data.to_dict("list"),
    "arrays": lambda data: {name: values.to_numpy() for name, values in data.items()},
    "series": lambda data: dict(data.items()),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_fit_is_independent_of_container(glm, assert_same_fit, sample, container):
    data = sample.assign(
        x=sample.x.drop(3), g=sample.g.drop(8), flag=sample.z > 0, day=pd.to_datetime(sample.s, unit="D")
    )
    formula, converted = "count ~ log(x) + g + flag + day + offset(log(n))", CONTAINERS[container](data)
    fit, expected = (glm(formula, converted, "poisson", weights="w"), glm(formula, data, "poisson", weights="w"))
    assert_same_fit(fit, expected)
    assert list(fit.params.index) == list(expected.params.index)
    assert_allclose(fit.predict(converted).estimate, expected.predict(data).estimate)


@pytest.mark.parametrize("container", CONTAINERS)
def test_pca_is_independent_of_container(sample, container):
    pca = gk.pca(CONTAINERS[container](sample), "~ x + z + n", scale=True)
    pd.testing.assert_frame_equal(pca.scores, gk.pca(sample[["x", "z", "n"]], scale=True).scores)


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        lambda data: pl.from_pandas(data).cast({"tension": pl.String}).cast({"tension": pl.Enum(["L", "M", "H"])}),
    ],
)
def test_declared_level_order_is_preserved(convert):
    fit = gk.glm("breaks ~ tension", convert(gk.dataset("warpbreaks")))
    assert list(fit.params.index) == ["Intercept", "tension[T.M]", "tension[T.H]"]


def test_unused_columns_are_not_converted(assert_same_fit, sample):
    rows = len(sample)
    union = pa.UnionArray.from_sparse(pa.array([0] * rows, pa.int8()), [pa.array(range(rows))])
    arrow = pa.Table.from_pandas(sample).append_column("unconvertible", union)
    polars = pl.from_pandas(sample).with_columns(unconvertible=pl.lit(2**100, pl.Int128))
    for table in [arrow, polars]:
        with pytest.raises(pa.ArrowException):
            table.to_pandas()
        fit = gk.glm("y ~ x + g", table)
        assert_same_fit(fit, gk.glm("y ~ x + g", sample))
        assert_allclose(fit.predict(table).estimate, fit.fittedvalues)
        assert gk.pca(table, ["x", "z"]).scores.shape == (rows, 2)


@pytest.mark.parametrize(
    "data",
    [None, "cars.csv", {"y": [1, 2, 3], "x": [1, 2]}, pd.DataFrame(np.eye(3), columns=["y", "x", "x"])],
    ids=["nothing", "a path", "ragged", "a repeated name"],
)
def test_invalid_table_raises_data_error(data):
    with pytest.raises(gk.DataError):
        gk.glm("y ~ x", data)


@contextmanager
def assert_rejected_before_allocation(match):
    tracemalloc.start()
    try:
        with pytest.raises(gk.DataError, match=match):
            yield
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("term", ["C(id)", "label", "C(a):C(b)"])
def test_coefficient_limit_is_checked_before_allocation(glm, term):
    ids = np.arange(1_000_000)
    data = pd.DataFrame({"y": ids % 7, "id": ids, "label": pd.Categorical(ids), "a": ids % 1000, "b": ids // 1000})
    with assert_rejected_before_allocation("10,000"):
        glm(f"y ~ {term}", data)


def test_grid_limit_is_checked_before_allocation(sample):
    fit, values = gk.glm("y ~ x + z + w", sample), dict.fromkeys(["x", "z", "w"], np.arange(1000))
    for call in [gk.expand_grid, fit.grid, fit.predict]:
        with assert_rejected_before_allocation("10,000,000"):
            call(**values)


def test_expand_grid_varies_last_name_fastest():
    expected = pd.DataFrame({"age": [20, 20, 30, 30], "sex": ["f", "m", "f", "m"], "site": "north", "dose": 1.5})
    values = {"age": range(20, 31, 10), "sex": ["f", "m"], "site": "north", "dose": 1.5}
    pd.testing.assert_frame_equal(gk.expand_grid(**values), expected)
    pd.testing.assert_frame_equal(gk.expand_grid(values), expected)


@pytest.mark.parametrize(
    "values",
    [
        np.array([2, 1], dtype="int8"),
        np.array([True, False]),
        pd.array([1, None], dtype="Int64"),
        pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True),
        pd.date_range("2020", periods=2, tz="UTC"),
        pd.Series([0.5, 0.5], index=[9, 4]),
    ],
)
def test_expand_grid_keeps_dtypes(values):
    expected = pd.Series(values, name="a").repeat(3).reset_index(drop=True)
    pd.testing.assert_series_equal(gk.expand_grid(a=values, b=[1, 2, 3])["a"], expected)


def test_family_table_lists_scales_and_families():
    table = gk.families()
    assert list(table.columns) == ["distribution", "link", "family", "example"]
    assert list(table.index[:5]) == ["metric", "dichotomous", "nominal", "ordinal", "count"]
    assert list(table.family[:5]) == ["gaussian", "binomial", "multinomial", "ordinal", "poisson"]
    assert {"proportion", "overdispersed count", "positive skewed"} <= set(table.index)


@pytest.mark.parametrize(
    ("response", "name", "family"),
    [
        ("y", "metric", "gaussian"),
        ("y", "Normal", "gaussian"),
        ("y", "Gamma", "gamma"),
        ("y", "positive skewed", "gamma"),
        ("hit", "dichotomous", "binomial"),
        ("hit", "Bernoulli", "binomial"),
        ("count", "COUNT", "poisson"),
    ],
)
def test_family_accepts_scale_or_distribution_name(assert_same_fit, sample, response, name, family):
    link = "log" if family == "gamma" else None
    assert_same_fit(
        gk.glm(f"{response} ~ x", sample, name, link=link), gk.glm(f"{response} ~ x", sample, family, link=link)
    )


def read_edited_csv(edit):
    """The insurance table, with its holders in thousands, after an edit to its CSV text."""
    table = gk.dataset("insurance")[["Claims", "Age", "Holders"]].assign(Holders=lambda d: d.Holders / 1000)
    return pd.read_csv(io.BytesIO(edit(table.to_csv(index=False, lineterminator="\n")).encode()))


def fit_claims(table):
    return gk.glm("Claims ~ Age + Holders", table)


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="saved on Windows"),
        pytest.param(lambda text: text + ",,\n,,\n\n", id="empty rows"),
        pytest.param(lambda text: text.replace("\n", ",\n"), id="an empty column"),
        pytest.param(lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text), id="everything quoted"),
        pytest.param(lambda text: re.sub(r"(?m)^\d+", r"\g<0>.0", text), id="whole numbers with a point"),
        pytest.param(lambda text: text + "NA,<25,0.5\n7,#N/A,0.5\n", id="marked as missing"),
    ],
)
def test_harmless_csv_edit_preserves_fit(assert_same_fit, edit):
    assert_same_fit(fit_claims(read_edited_csv(edit)), fit_claims(read_edited_csv(str)))


@pytest.mark.parametrize(
    ("edit", "expected_text"),
    [
        pytest.param(lambda text: text.replace(",", ";"), "Claims;Age;Holders", id="semicolons"),
        pytest.param(lambda text: text.replace(",", "\t"), r"Claims\tAge", id="tabs"),
        pytest.param(lambda text: text.replace(",", ", "), " Age", id="spaces after commas"),
        pytest.param(lambda text: text.replace("Holders", "HOLDERS"), "HOLDERS", id="header case"),
        pytest.param(lambda text: "Motor insurance,,\n" + text, "Motor insurance", id="a title"),
        pytest.param(lambda text: text.replace("\n", "\ncount,years,thousand\n", 1), "count", id="a row of units"),
        pytest.param(lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text), "0,197", id="decimal commas"),
        pytest.param(lambda text: text.replace("0.264", "#DIV/0!"), "#DIV/0!", id="an error cell"),
        pytest.param(lambda text: text.replace("0.264", "inf"), "Holders", id="an infinity"),
        pytest.param(lambda text: text.replace(">35", ">35 ", 1), ">35 ", id="a trailing space"),
        pytest.param(lambda text: text.partition("\n")[0], "row", id="only a header"),
    ],
)
def test_malformed_csv_error_shows_cause(edit, expected_text):
    with pytest.raises(gk.GlmkitError, match=re.escape(expected_text)):
        fit_claims(read_edited_csv(edit))


@pytest.mark.parametrize("convert", [lambda data: data, pl.from_pandas, pa.Table.from_pandas])
def test_large_identifiers_stay_distinct_with_missing_value(assert_same_fit, sample, convert):
    sample["small"] = pd.array([None, *np.arange(1, len(sample)) % 7], dtype="Int64")
    sample["large"] = sample["small"] + 2**60
    assert_same_fit(gk.glm("y ~ C(large)", convert(sample)), gk.glm("y ~ C(small)", sample.dropna()))
    assert_same_fit(gk.glm("y ~ x", convert(sample), cluster="large"), gk.glm("y ~ x", sample, cluster="small"))
