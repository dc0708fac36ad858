"""Columns of Polars, Arrow and Stata, index levels and Unicode forms give the fit of the equivalent pandas data."""

import io
import pickle
import subprocess
import sys
import tracemalloc
import unicodedata

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._data.tables import Table

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


def encode_in_chunks(values):
    return pa.chunked_array([pa.array(chunk).dictionary_encode() for chunk in (values[:2], values[2:])])


def build_pandas_frame(data, values):
    return data.assign(label=pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode()))


UNDECLARED_ORDER = {
    "arrow": lambda data, values: pa.table(data).append_column("label", pa.array(values).dictionary_encode()),
    "arrow chunks": lambda data, values: pa.table(data).append_column("label", encode_in_chunks(values)),
    "arrow encoded nulls": lambda data, values: pa.table(data).append_column(
        "label", pa.array(values).dictionary_encode(null_encoding="encode")
    ),
    "arrow batch": lambda data, values: pa.record_batch(data).append_column(
        "label", pa.array(values).dictionary_encode()
    ),
    "polars": lambda data, values: pl.from_pandas(data).with_columns(label=pl.Series(values, dtype=pl.Categorical)),
    "polars to arrow": lambda data, values: UNDECLARED_ORDER["polars"](data, values).to_arrow(),
    "arrow in a dict": lambda data, values: {**data, "label": pa.array(values).dictionary_encode()},
    "polars in a dict": lambda data, values: {**data, "label": pl.Series(values, dtype=pl.Categorical)},
    "pandas ArrowDtype": build_pandas_frame,
    "dask ArrowDtype": lambda data, values: dd.from_pandas(build_pandas_frame(data, values), 2),
}


@pytest.mark.parametrize("container", UNDECLARED_ORDER)
def test_dictionary_without_declared_order_is_text(assert_same_fit, sample, container):
    values = ["Yes", None, *np.where(sample.hit[2:], "Yes", "no").tolist()]
    data = UNDECLARED_ORDER[container](sample, values)
    for formula, family in [("label ~ x", "binomial"), ("y ~ label", "gaussian"), ("y ~ C(label)", "gaussian")]:
        fit, expected = gk.glm(formula, data, family), gk.glm(formula, sample.assign(label=values), family)
        assert_same_fit(fit, expected)
        assert fit.params.index.equals(expected.params.index)


@pytest.mark.parametrize("container", ["arrow", "pandas ArrowDtype"])
def test_integer_dictionary_is_factor_with_sorted_levels(sample, container):
    fit = gk.glm("y ~ label", UNDECLARED_ORDER[container](sample, [10, 2, 1] * 30))
    assert list(fit.params.index) == ["Intercept", "label[T.2]", "label[T.10]"]


@pytest.mark.parametrize("container", ["enum in a dict", "enum", "arrow in a dict", "pandas ArrowDtype"])
def test_declared_order_defines_ordinal_response(assert_same_fit, sample, container):
    levels = ["c", "a", "b"]
    expected = sample.assign(g=pd.Categorical(sample.g.mask(sample.index == 3), levels, ordered=True))
    enum = pl.from_pandas(expected.g.astype("str")).cast(pl.Enum(levels))
    data = {
        "enum in a dict": {"x": sample.x, "g": enum},
        "enum": pl.DataFrame({"x": sample.x.to_numpy(), "g": enum}),
        "arrow in a dict": {"x": sample.x, "g": pa.array(expected.g)},
        "pandas ArrowDtype": sample.assign(g=pd.arrays.ArrowExtensionArray(pa.array(expected.g))),
    }[container]
    assert_same_fit(gk.glm("g ~ x", data, "ordinal"), gk.glm("g ~ x", expected, "ordinal"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ n", {}), ("n ~ x", {}), ("y ~ C(n)", {}), ("y ~ x", {"weights": "n"}), ("y ~ x", {"cluster": "n"})],
)
def test_stata_missing_codes_are_missing(assert_same_fit, sample, formula, options):
    expected = sample[["y", "x"]].assign(n=sample.n.mask(sample.index.isin([0, 7])))
    buffer = io.BytesIO()
    expected.to_stata(buffer, write_index=False)
    data = pd.read_stata(io.BytesIO(buffer.getvalue()), convert_missing=True)
    fit = gk.glm(formula, data, **options)
    assert fit.nobs == len(sample) - 2
    assert_same_fit(fit, gk.glm(formula, expected, **options))


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers_are_numbers(assert_same_fit, sample, dtype):
    values = [None, *sample.n[1:].tolist()]
    data = pl.from_pandas(sample).with_columns(
        n=pl.Series(values, dtype=dtype),
        large=pl.Series([value and value * 2**70 for value in values], dtype=dtype),
        identifier=pl.Series([value and value + 2**100 for value in values], dtype=dtype),
    )
    expected = gk.glm("y ~ n", sample[1:])
    assert_same_fit(gk.glm("y ~ n", data), expected)
    assert_allclose(gk.glm("y ~ large", data).params * [1, 2.0**70], expected.params)
    assert_same_fit(gk.glm("y ~ x", data, cluster="identifier"), gk.glm("y ~ x", sample[1:], cluster="n"))


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow, pl.DataFrame.to_dict])
def test_unused_nested_columns_reach_augment(sample, convert):
    nested = {"struct": pl.struct("x", "g"), "list": pl.list("x", "z"), "array": pl.concat_arr("x", "z")}
    data = convert(pl.from_pandas(sample).with_columns(**nested))
    first_row = pickle.loads(pickle.dumps(gk.glm("y ~ x", data))).augment().iloc[0]
    assert first_row["struct"] == {"x": sample.x[0], "g": sample.g[0]}
    assert first_row["list"] == first_row["array"] == [sample.x[0], sample.z[0]]
    with pytest.raises(gk.DataError, match="'struct' holds lists or other containers"):
        gk.glm("y ~ struct", data)


@pytest.mark.parametrize("convert", [pa.array, lambda values: pa.chunked_array([values[:9], values[9:]]), pl.Series])
@pytest.mark.parametrize(("option", "name"), [("cluster", "n"), ("cluster", "g"), ("weights", "w"), ("freq", "n")])
def test_null_in_option_array_drops_row(assert_same_fit, sample, convert, option, name):
    values = convert([None, *sample[name][1:].tolist()])
    assert_same_fit(gk.glm("y ~ x", sample, **{option: values}), gk.glm("y ~ x", sample[1:], **{option: name}))


def test_null_in_dictionary_cluster_drops_row(assert_same_fit, sample):
    cluster = pa.array([None, *sample.g[1:]]).dictionary_encode()
    assert_same_fit(gk.glm("y ~ x", sample, cluster=cluster), gk.glm("y ~ x", sample[1:], cluster="g"))


@pytest.mark.parametrize("construct", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("dtype", [float, int])
def test_numeric_column_is_not_copied(construct, dtype):
    data = construct({"x": np.arange(100, dtype=dtype)})
    assert np.shares_memory(Table(data).get_column("x").to_numpy(), data["x"].to_numpy())


def test_repeated_arrow_name_is_refused_only_when_used(sample):
    data = pa.table(sample).append_column("z", pa.array(sample.z))
    assert gk.glm("y ~ x", data).nobs == len(sample)
    with pytest.raises(gk.DataError, match="more than one column named 'z'"):
        gk.glm("y ~ z", data)


def test_polars_input_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, glmkit as gk
data = pl.DataFrame({"y": [1.0, 2, 4, 3, 7, 6, 9], "n": [1, 2, None, 4, 6, 5, 3], "g": list("ababbab")})
data = data.with_columns(c=pl.col("g").cast(pl.Categorical), e=pl.col("g").cast(pl.Enum(["b", "a"])), s=pl.struct("n"))
print([gk.glm(f"y ~ n + {name}", data).params.index[-1] for name in "gce"], len(gk.glm("y ~ n", data).augment()))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.strip() == "['g[T.b]', 'c[T.b]', 'e[T.a]'] 6"


@pytest.mark.parametrize(
    "set_index",
    [lambda data: data.set_index(["g", "n"]), lambda data: dd.from_pandas(data.set_index("n"), 3)],
    ids=["pandas", "dask"],
)
def test_index_level_is_predictor(assert_same_fit, sample, set_index):
    sample = sample.sort_values("n")[["y", "x", "g", "n"]]
    data = set_index(sample)
    fit, expected = (gk.glm("y ~ log(n) + g", table, cluster="n") for table in (data, sample))
    assert_same_fit(fit, expected)
    for result in (fit.predict(), fit.predict(data)):
        assert_allclose(result["estimate"], expected.fittedvalues)
    assert_allclose(fit.means("g")["estimate"], expected.means("g")["estimate"])
    assert_allclose(fit.augment()["fitted"], expected.fittedvalues)
    assert "n" not in gk.glm("y ~ .", data).params


def test_column_takes_precedence_over_index_level(assert_same_fit, sample):
    assert_same_fit(gk.glm("y ~ x", sample.rename_axis("x")), gk.glm("y ~ x", sample))


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("convert", [pd.DataFrame.copy, lambda data: dd.from_pandas(data, 2)], ids=["pandas", "dask"])
def test_unicode_forms_are_one_level(assert_same_fit, sample, dtype, convert):
    composed = sample.assign(g=sample.g.replace("b", COMPOSED))
    mixed = composed.assign(g=composed.g.mask((sample.g == "b") & (sample.index >= 30), DECOMPOSED).astype(dtype))
    fit, expected = gk.glm("y ~ x + g", convert(mixed)), gk.glm("y ~ x + g", composed)
    assert_same_fit(fit, expected)
    for model in (fit, expected):
        estimates = model.predict({"x": 1, "g": [COMPOSED, DECOMPOSED]})["estimate"]
        assert_allclose(estimates, expected.params[["Intercept", "x", f"g[T.{COMPOSED}]"]].sum())
    assert_same_fit(gk.glm("y ~ x", convert(mixed), cluster="g"), gk.glm("y ~ x", composed, cluster="g"))
    assert list(fit.slopes("x", by="g")["g"]) == ["a", "c", COMPOSED]


@pytest.mark.parametrize("variant", ["New york", "NewYork", "New\u00a0York", "New York\u200b"])
def test_suggested_cleanup_merges_levels(sample, variant):
    data = sample.assign(city=["New York", variant, "Rome"] * 30)
    with pytest.raises(gk.DataError) as error:
        gk.glm("y ~ city", data)
    suggestion = str(error.value).partition("for instance with ")[2].partition(". If the")[0]
    assert len(gk.glm("y ~ city", data.assign(city=eval(suggestion))).params) == 2


@pytest.mark.parametrize("length", [10**9, 10**30])
def test_huge_range_is_refused_before_allocation(sample, length):
    fit = gk.glm("y ~ x + z", sample)
    tracemalloc.start()
    try:
        for new in ({"x": range(length), "z": range(length)}, {"x": range(length), "z": 0}):
            with pytest.raises(gk.DataError, match="'x' is a range of .* 10,000,000"):
                fit.predict(new)
        with pytest.raises(gk.DataError, match="weights has"):
            gk.glm("y ~ x", sample, weights=range(length))
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
