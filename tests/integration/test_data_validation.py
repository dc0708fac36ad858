"""Dtypes, missing values and weights: the expected fit, or an error that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glmkit as gk


def get_error_message(call, *args, **options):
    with pytest.raises(gk.DataError) as error:
        call(*args, **options)
    return str(error.value)


@pytest.mark.parametrize(
    ("no", "yes", "dtype"),
    [
        (False, True, bool),
        (False, True, "boolean"),
        (False, True, object),
        ("no", "yes", "str"),
        ("no", "Yes", object),
        ("well", "ill", pd.CategoricalDtype(["well", "ill"])),
        ("well", "ill", pd.CategoricalDtype(["unasked", "well", "ill"])),
    ],
)
def test_binomial_response_models_second_level(glm, assert_same_fit, sample, no, yes, dtype):
    fit = glm("hit ~ x", sample.assign(hit=sample.hit.map({0: no, 1: yes}).astype(dtype)), "binomial")
    assert_same_fit(fit, glm("hit ~ x", sample, "binomial"))
    assert str(yes) in str(fit.summary())


@pytest.mark.parametrize(
    ("values", "family", "keywords"),
    [
        ([1, 2, 1, 2, 2, 1], "binomial", ["1", "2"]),
        ([-1, 1, 1, -1, 1, -1], "binomial", ["-1"]),
        (list("abcabc"), "binomial", ["multinomial"]),
        ([3, -1, 4, 2, 5, 1], "poisson", ["-1", "gaussian"]),
        ([3, 0, 4, 2, 5, 1], "gamma", ["0"]),
        ([3, 0, 4, 2, 5, 1], "inverse_gaussian", ["0"]),
        (list("ababab"), "gaussian", ["binomial"]),
        (list("abcabc"), "poisson", ["multinomial"]),
        ([0.1, 0.5, 0.3, 0.7, 0.6, 0.9], "binomial", ["weights", "quasibinomial"]),
        ([0.5, 1.5, 3, 2.25, 5, 4], "poisson", ["offset", "quasipoisson"]),
    ],
)
def test_response_outside_family_support_raises_data_error(glm, values, family, keywords):
    message = get_error_message(glm, "outcome ~ x", {"outcome": values, "x": np.arange(6)}, family)
    assert [keyword for keyword in ["outcome", *keywords] if keyword not in message] == []


@pytest.mark.parametrize("response", ["cbind(outcome, n)", "cbind(n, outcome)", "n + outcome"])
def test_negative_successes_or_failures_raises_data_error(glm, sample, response):
    assert "outcome" in get_error_message(glm, f"{response} ~ x", sample.assign(outcome=sample.s - 3), "binomial")


def test_poisson_rate_requires_integer_weighted_count(glm, sample):
    rate, count = (glm("s/n ~ x", sample, "poisson", weights="n"), glm("s ~ x + offset(log(n))", sample, "poisson"))
    assert_allclose([*rate.params, *rate.bse, rate.deviance], [*count.params, *count.bse, count.deviance])
    assert "quasipoisson" in get_error_message(glm, "s/n ~ x", sample, "poisson", weights="w")


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *[("x", dtype) for dtype in ["Float64", "Float32", "float32", "double[pyarrow]", object]],
        *[("n", dtype) for dtype in ["Int64", "UInt8", "int16[pyarrow]", object]],
        *[("count", dtype) for dtype in ["Int32", "float32", "int64[pyarrow]", object]],
        *[("g", dtype) for dtype in ["string", "string[python]", "large_string[pyarrow]", "category", object]],
    ],
)
def test_fit_is_independent_of_dtype(glm, assert_same_fit, sample, column, dtype):
    formula = "count ~ log(x) + I(n^2) + g"
    float_data = sample.assign(x=sample.x.astype("float32").astype(float))
    fit = glm(formula, float_data.assign(**{column: float_data[column].drop(4).astype(dtype)}), "poisson")
    assert_same_fit(fit, glm(formula, float_data.drop(4), "poisson"), rtol=1e-10)


@pytest.mark.parametrize("missing_marker", [None, pd.NA, np.nan])
@pytest.mark.parametrize(("column", "convert"), [("x", Decimal), ("x", float), ("n", int), ("g", str)])
def test_object_column_accepts_every_missing_marker(glm, assert_same_fit, sample, column, convert, missing_marker):
    values = pd.Series([missing_marker, *map(convert, sample[column][1:])], dtype=object)
    assert_same_fit(glm("y ~ x + n + g", sample.assign(**{column: values})), glm("y ~ x + n + g", sample[1:]))


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        (["3.5", "4.5", "1"], "3.5"),
        (["3,5", "4,5", "1,0"], "3,5"),
        (["1 200", "2 400", "3 100"], "1 200"),
        (["3.5", "4.5", "1", "2", "n/a"], "n/a"),
        ([3.5, 4.5, 1, 2, "<0.1"], "<0.1"),
        (["male", "female", "Male"], "Male"),
        (["male", "female", "male "], "male "),
    ],
)
def test_ambiguous_text_is_rejected_unless_declared_as_factor(glm, sample, values, expected_text):
    data = sample.assign(entry=values * (len(sample) // len(values)))
    message = get_error_message(glm, "y ~ entry", data)
    assert expected_text in message and "C(entry)" in message
    labels = data.astype({"entry": str})
    assert len(glm("y ~ C(entry)", labels).params) == len(values)
    assert len(glm("y ~ entry", labels.astype({"entry": "category"})).params) == len(values)


@pytest.mark.parametrize(
    "convert",
    [
        *[lambda t, unit=unit: t.dt.as_unit(unit) for unit in ["s", "ms", "us", "ns"]],
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda t: t.dt.date,
        lambda t: t.astype(object),
        lambda t: t.astype("date32[pyarrow]"),
        lambda t: t - pd.Timestamp(0),
        lambda t: (t - pd.Timestamp(0)).dt.as_unit("s"),
    ],
)
def test_dates_and_durations_are_days(glm, assert_same_fit, sample, convert):
    days = 19_000 + 3 * sample.n
    data = sample.assign(when=convert(pd.to_datetime(days.drop(4), unit="D")))
    fit = glm("y ~ when", data)
    assert_same_fit(fit, glm("y ~ when", sample.assign(when=days).drop(4)))
    assert_allclose(fit.predict(data[:3]).estimate, fit.fittedvalues[:3])


def test_hours_convert_to_fractional_days(glm, sample):
    fit = glm("y ~ wait", sample.assign(wait=pd.to_timedelta(sample.n, unit="h")))
    assert_allclose(fit.design_matrix()["wait"], sample.n / 24)


def test_empty_rows_are_counted_and_unused_columns_ignored(glm, assert_same_fit, sample):
    data = sample.assign(z=np.nan, w=np.inf).reindex(range(-2, len(sample) + 1))
    fit = glm("y ~ x + g", data)
    assert_same_fit(fit, glm("y ~ x + g", sample))
    assert fit.stats["dropped"] == 3
    assert fit.fittedvalues.index.equals(sample.index)


def test_missing_raise_rejects_incomplete_rows(glm, sample):
    data = sample.assign(dose=sample.x.drop(3))
    assert "dose" in get_error_message(glm, "y ~ dose", data, missing="raise")
    assert glm("y ~ x", data, missing="raise").nobs == len(sample)


@pytest.mark.parametrize("argument", ["weights", "freq", "cluster"])
@pytest.mark.parametrize("form", ["shuffled series", "array", "series on a repeated index"])
def test_row_options_stay_aligned_with_data(glm, assert_same_fit, sample, argument, form):
    data = sample.assign(x=sample.x.drop([3, 50])).sample(frac=1, random_state=0)
    if form == "series on a repeated index":
        data.index = data.index % 7
    values = {"shuffled series": data.n.sort_index(), "array": data.n.to_numpy()}.get(form, data.n)
    expected = glm("y ~ x", sample.drop([3, 50]), **{argument: "n"})
    assert_same_fit(glm("y ~ x", data, **{argument: values}), expected)


def test_unalignable_weights_raise_data_error(glm, sample):
    assert "weights" in get_error_message(glm, "y ~ x", sample, weights=sample.w.to_numpy()[1:])
    repeated = sample.set_axis(sample.index % 7)
    assert "weights" in get_error_message(glm, "y ~ x", repeated, weights=repeated.w[::-1])


@pytest.mark.parametrize("argument", ["weights", "freq"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("y", "gamma"), ("count", "poisson")])
def test_zero_weight_row_equals_omitted_row(glm, assert_same_fit, sample, argument, response, family):
    data = sample.assign(n=sample.n % 4)
    fit = glm(f"{response} ~ x + g", data, family, **{argument: "n"})
    assert_same_fit(fit, glm(f"{response} ~ x + g", data[data.n > 0], family, **{argument: "n"}))
    assert fit.stats["dropped"] == 0


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
@pytest.mark.parametrize(("response", "weights"), [("cbind(s, n - s)", None), ("s/n", "n")])
def test_zero_trial_row_equals_omitted_row(glm, assert_same_fit, sample, family, response, weights):
    sample.loc[:2, ["s", "n"]] = 0
    fit = glm(f"{response} ~ x", sample, family, weights=weights)
    assert_same_fit(fit, glm(f"{response} ~ x", sample[3:], family, weights=weights))
    assert fit.stats["dropped"] == 0


@pytest.mark.parametrize(
    ("argument", "value", "keyword"),
    [("weights", -1, "negative"), ("weights", np.inf, "infinit"), ("freq", -1, "freq"), ("freq", 1.5, "weights")],
)
def test_invalid_weight_raises_data_error(glm, sample, argument, value, keyword):
    assert keyword in get_error_message(glm, "y ~ x", sample.assign(k=[value] + [1] * 89), **{argument: "k"})


@pytest.mark.parametrize("argument", ["weights", "freq"])
def test_missing_weight_drops_row(glm, assert_same_fit, sample, argument):
    fit = glm("y ~ x", sample.assign(n=sample.n[1:]), **{argument: "n"})
    assert_same_fit(fit, glm("y ~ x", sample[1:], **{argument: "n"}))


@pytest.mark.parametrize("term", ["g", "C(g)"])
@pytest.mark.parametrize("cause", ["unused", "dropped", "zero weight"])
def test_empty_level_is_not_reference_level(glm, assert_same_fit, sample, term, cause):
    extra = sample[:2].assign(g="A0")
    data = {
        "unused": sample.astype({"g": pd.CategoricalDtype(["A0", "a", "b", "bb", "c"])}),
        "dropped": pd.concat([extra.assign(y=np.nan), sample]),
        "zero weight": pd.concat([extra.assign(w=0), sample]),
    }[cause]
    fit = glm(f"y ~ {term}", data, weights="w")
    assert list(fit.params.index) == ["Intercept", f"{term}[T.b]", f"{term}[T.c]"]
    assert_same_fit(fit, glm(f"y ~ {term}", sample, weights="w"))


@pytest.mark.parametrize("values", ["a", pd.Categorical(["a"] * 90, ["a", "b"]), np.nan, [np.inf, *range(89)]])
def test_unusable_predictor_raises_data_error(glm, sample, values):
    assert "dose" in get_error_message(glm, "y ~ x + dose", sample.assign(dose=values))


def test_infinite_response_raises_data_error(glm, sample):
    assert "gain" in get_error_message(glm, "gain ~ x", sample.assign(gain=[-np.inf, *range(89)]))


def test_no_usable_rows_raises_data_error(glm, sample):
    assert "row" in get_error_message(glm, "y ~ x", sample[:0])
    assert "row" in get_error_message(glm, "y ~ x + z", sample.assign(x=sample.x[:40], z=sample.z[40:]))
    assert "weight" in get_error_message(glm, "y ~ x", sample.assign(w=0), weights="w")


def test_unknown_keyword_is_named_in_error(glm, sample):
    with pytest.raises(TypeError, match="wieghts"):
        glm("y ~ x", sample, wieghts="w")
    fit = glm("y ~ x", sample)
    assert "dose" in get_error_message(fit.predict, dose=1)
    assert "dose" in get_error_message(fit.grid, dose=1)
    assert "dose" in get_error_message(fit.grid, "dose")


@pytest.mark.parametrize(
    ("argument", "value", "nearest"),
    [
        ("family", "poison", "poisson"),
        ("link", "logg", "log"),
        ("weights", "coutn", "count"),
        ("missing", "drops", "drop"),
        ("engine", "block", "blocks"),
        ("vcov", "HC33", "HC3"),
    ],
)
def test_unknown_option_error_suggests_nearest_choice(sample, argument, value, nearest):
    with pytest.raises(gk.GlmkitError, match=f"Did you mean '{nearest}'"):
        gk.glm("y ~ x", sample, **{argument: value})


def test_fit_does_not_mutate_arguments(glm, sample):
    data = sample.assign(x=sample.x[1:], g=pd.Categorical(sample.g, list("abcd")))
    before, family = data.copy(), sm.families.Binomial()
    attributes = dict(vars(family))
    glm("cbind(s, n - s) ~ center(x) + g", data, family).predict(data)
    pd.testing.assert_frame_equal(data, before)
    assert vars(family) == attributes


def test_missing_values_in_an_expression_are_named_by_their_columns():
    data = pd.DataFrame(
        {"y": np.arange(8.0) ** 2, "a": [np.nan, 2, 3, 4, 5, 6, 7, 9], "b": [1, 2, np.nan, *range(3, 8)]}
    )
    message = get_error_message(gk.glm, "y ~ log(a + b) + a", data, missing="raise")
    assert "Values are missing: 'a' in 1 row, 'b' in 1 row." in message
