"""The forms of new data that `predict` accepts, and prediction grids."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

SMALL_DATA = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 10]}
RESULT_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


@pytest.mark.parametrize("term", ["tension", "C(tension, Sum)", "wool:tension"])
def test_unknown_level_error_lists_fitted_levels(glm, term):
    fit = glm(f"breaks ~ {term}", gk.dataset("warpbreaks"), "poisson")
    with pytest.raises(gk.DataError, match="'L', 'M', 'H'") as error:
        fit.predict({"wool": "A", "tension": "XL"})
    assert "tension" in str(error.value) and "XL" in str(error.value)


@pytest.mark.parametrize("absent", ["Age", "Holders"])
def test_missing_column_error_names_column(glm, absent):
    data = gk.dataset("insurance")
    fit = glm("Claims ~ Age + Group + offset(log(Holders))", data, "poisson")
    with pytest.raises(gk.DataError, match=absent):
        fit.predict(data.drop(columns=absent))


def test_text_for_numeric_predictor_raises_data_error(glm):
    with pytest.raises(gk.DataError, match="speed"):
        glm("dist ~ speed", gk.dataset("cars")).predict(speed="fast")


@pytest.mark.parametrize(("training_dtype", "requested"), [(float, 4), (int, 4.0), (float, np.int8(4)), ("Int64", 4.0)])
def test_level_is_matched_by_value(glm, sample, training_dtype, requested):
    data = sample.assign(eccent=sample.g.map({"a": 2, "b": 4, "c": 8}).astype(training_dtype))
    predicted = glm("y ~ C(eccent)", data).predict(eccent=requested)
    assert_allclose(predicted.estimate, [sample.y[sample.g == "b"].mean()])


@pytest.mark.parametrize("categories", [["c", "a"], ["other", "c", "b", "a"]])
def test_category_order_of_new_data_is_ignored(glm, sample, categories):
    predicted = glm("y ~ g", sample).predict(pd.DataFrame({"g": pd.Categorical(["a", "c"], categories)}))
    assert_allclose(predicted.estimate, sample.groupby("g").y.mean()[["a", "c"]])


@pytest.mark.parametrize("index", [[0, 1, 2], [7, 7, 7], ["r", "q", "p"]])
@pytest.mark.parametrize("column", ["x", "z", "g", "n"])
def test_missing_value_gives_nan_only_in_its_row(glm, sample, index, column):
    fit = glm("s ~ ns(x, 2) + I(z > 0) + g + offset(log(n))", sample, "poisson")
    new = sample[:3].assign(**{column: sample[column].drop(1)}).set_axis(index)
    predicted = fit.predict(new)
    assert list(predicted.index) == index
    assert_allclose(predicted.estimate, fit.fittedvalues[:3] * [1, np.nan, 1])
    assert predicted[RESULT_COLUMNS].iloc[1].isna().all()


@pytest.mark.parametrize(
    ("term", "expected"), [("bs(x, df=4)", [-2.086957, -8.347826]), ("ns(x, df=2)", [-0.494106, 13.528663])]
)
def test_spline_extrapolation_equals_r(glm, term, expected):
    assert_allclose(glm(f"y ~ {term}", SMALL_DATA).predict(x=[0, 8]).estimate, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_decreasing_link_gives_ordered_limits(glm, family):
    predicted = glm("y ~ x", SMALL_DATA, family).predict(x=range(7))
    assert (predicted.conf_low > 0).all()
    assert (predicted.conf_low < predicted.estimate).all() and (predicted.estimate < predicted.conf_high).all()


def test_inverse_link_interval_containing_zero_has_infinite_upper_limit(glm):
    predicted = glm("y ~ x", SMALL_DATA, "gamma").predict(x=7)
    assert_allclose(predicted[["estimate", "conf_high"]], [[32.14092, np.inf]], atol=1e-5)


@pytest.mark.parametrize("container", ["frame", "arrays"])
def test_mutating_data_does_not_change_fit(glm, assert_same_fit, sample, container):
    formula, weights = "y ~ x + g", sample.w.to_numpy(copy=True)
    expected = glm(formula, sample, weights="w")
    if container == "frame":
        data = sample.copy()
        fit = glm(formula, data, weights=weights)
        data.loc[:40, ["x", "y", "z", "g"]] = [0.0, 9.0, 1.0, "a"]
    else:
        data = {name: values.to_numpy(copy=True) for name, values in sample.items()}
        fit = glm(formula, data, weights=weights)
        data["x"][:40], data["y"][:40], data["g"][:40] = 0.0, 9.0, "a"
    weights[:40] = 100
    assert_same_fit(fit, expected)
    assert_same_fit(fit.update(". ~ . - g"), expected.update(". ~ . - g"))
    pd.testing.assert_frame_equal(fit.predict(), expected.predict())
    pd.testing.assert_frame_equal(fit.grid("x"), expected.grid("x"))
    assert_allclose(fit.residuals(), expected.residuals())


def test_pickled_fit_gives_equal_predictions_in_subprocess(sample):
    breakpoint_value = 2.5
    formula = "s ~ poly(z, 2) + ns(w, 3) * h + C(g, Sum) + np.maximum(x, breakpoint_value) + offset(log(n))"
    fits = [gk.glm(formula, sample, "poisson", engine="auto"), gk.glm(formula, sample, "poisson", engine="blocks")]
    new = sample[:5].assign(x=breakpoint_value + np.arange(-2, 3))
    script = (
        "import pickle, sys; fits, new = pickle.load(sys.stdin.buffer);"
        "pickle.dump([fit.predict(new) for fit in fits], sys.stdout.buffer)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((fits, new)), stdout=subprocess.PIPE, check=True
    )
    for fit, predicted in zip(fits, pickle.loads(process.stdout), strict=True):
        pd.testing.assert_frame_equal(predicted, fit.predict(new))


def test_grid_varies_named_predictors_and_fixes_others(sample):
    data = sample.assign(flag=(sample.z > -0.5).astype(int))
    fit = gk.glm("s ~ x + z + g + h + flag + offset(log(n))", data, "poisson")
    grid = fit.grid("x", h=["v"])
    assert (grid.x.min(), grid.x.max()) == pytest.approx((data.x.min(), data.x.max()))
    fixed_values = grid.drop(columns="x").drop_duplicates().to_dict("records")
    assert fixed_values == [{"z": pytest.approx(data.z.mean()), "g": data.g.mode()[0], "h": "v", "flag": 1, "n": 1}]
    pd.testing.assert_frame_equal(fit.grid("x", at={"h": ["v"]}), grid)
    assert fit.grid("g").g.tolist() == ["a", "b", "c"]


def test_keywords_form_product_and_dict_forms_rows(sample):
    fit, values = gk.glm("y ~ x + g", sample), {"x": [1, 2], "g": ["a", "b"]}
    crossed = fit.predict(**values)
    assert list(crossed.columns) == ["x", "g", *RESULT_COLUMNS]
    assert crossed[["x", "g"]].to_numpy().tolist() == [[1, "a"], [1, "b"], [2, "a"], [2, "b"]]
    assert_allclose(fit.predict(values)[RESULT_COLUMNS], crossed[RESULT_COLUMNS].iloc[[0, 3]])


@pytest.mark.parametrize(
    ("formula", "family", "source_scale", "target_scale", "inverse"),
    [
        ("count ~ x", "poisson", "link", "response", np.exp),
        ("log(y) ~ x", "gaussian", "response", "original", np.exp),
        ("sqrt(y) ~ x", "gaussian", "response", "original", np.square),
    ],
)
def test_limits_transform_between_scales(sample, formula, family, source_scale, target_scale, inverse):
    fit, limits = gk.glm(formula, sample, family), ["estimate", "conf_low", "conf_high"]
    assert_allclose(
        fit.predict(x=[2, 4], scale=target_scale)[limits], inverse(fit.predict(x=[2, 4], scale=source_scale)[limits])
    )


@pytest.mark.parametrize(
    ("left", "inverse"),
    [
        ("I(log(y))", np.exp),
        ("log(1 + y)", np.expm1),
        ("np.log10(y + 0.5)", lambda v: 10**v - 0.5),
        ("log(y, base=3)", lambda v: 3**v),
        ("sqrt(2 + y)", lambda v: v**2 - 2),
    ],
)
def test_original_scale_inverts_each_response_spelling(sample, left, inverse):
    fit, columns = gk.glm(f"{left} ~ x", sample), ["estimate", "conf_low", "conf_high"]
    assert_allclose(fit.predict(x=2, scale="original")[columns], inverse(fit.predict(x=2)[columns]))


@pytest.mark.parametrize(
    "coding", ['Treatment("b")', 'Sum("b")', "Helmert()", "Poly(scores=[1, 2, 5])", "custom_coding"]
)
def test_fit_pickles_with_each_contrast_coding(sample, coding):
    custom_coding = patsy.Treatment("c")  # noqa: F841
    fit = gk.glm(f"y ~ C(g, {coding})", sample)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict("g")["estimate"], sample.groupby("g")["y"].mean())


def test_float32_level_matches_decimal_literal(sample):
    sample["dose"] = np.where(sample.h == "u", 0.1, 0.2).astype("float32")
    assert_allclose(gk.glm("y ~ C(dose)", sample).predict(dose=[0.1, 0.2])["estimate"], sample.groupby("h")["y"].mean())


@pytest.mark.parametrize("offset", ["log(n) + z / 10", "z / 10 + np.log(n)", "log(n)) + offset(z / 10"])
def test_grid_fixes_exposure_at_one_for_each_offset_spelling(sample, offset):
    grid = gk.glm(f"count ~ x + offset({offset})", sample, "poisson").grid()
    assert_allclose(grid[["n", "z"]], [[1, sample.z.mean()]])
