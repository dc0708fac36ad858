"""Common formulas for which patsy alone gives a wrong result."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.mark.parametrize(
    ("term", "compute_expected"),
    [
        ("I(n^2)", lambda n: n**2),
        ("I(2^n)", lambda n: 2**n),
        ("sqrt(n^2 + 1)", lambda n: np.sqrt(n**2 + 1)),
        ("I(-n^2)", lambda n: -(n**2)),
        ("I(3*n^2/4)", lambda n: 3 * n**2 / 4),
        ("I(n^-1)", lambda n: 1 / n),
        ("I(n^2^0.5)", lambda n: n ** np.sqrt(2)),
    ],
)
def test_caret_inside_call_is_exponentiation(glm, sample, term, compute_expected):
    assert_allclose(glm(f"y ~ {term}", sample).design_matrix().iloc[:, 1], compute_expected(sample.n.astype(float)))


@pytest.mark.parametrize("terms", ["x + x**2", "x^2", "x + x^2", "g + (x)^2"])
def test_bare_power_raises_formula_error(glm, sample, terms):
    with pytest.raises(gk.FormulaError, match=r"I\(\(?x\)?\^2\)"):
        glm(f"y ~ {terms}", sample)


@pytest.mark.parametrize(
    ("term", "dtype", "a", "b", "expected"),
    [
        ("I(a**5)", "int32", [1990, 2000, 2020], 0, [1990.0**5, 2000.0**5, 2020.0**5]),
        ("I(a**7)", "int64", [1990, 2000, 2020], 0, [1990.0**7, 2000.0**7, 2020.0**7]),
        ("I(a*b)", "int8", [100, 50, 2], [100, 9, 3], [10_000, 450, 6]),
        ("a:b", "int8", [100, 50, 2], [100, 9, 3], [10_000, 450, 6]),
        ("I(a - b)", "uint8", [1, 5, 2], [3, 1, 9], [-2, 4, -7]),
        ("I(a + b)", "bool", [1, 1, 0], [1, 0, 0], [2, 1, 0]),
        ("I(a - b)", "bool", [1, 1, 0], [1, 0, 1], [0, 1, -1]),
        ("log(a)", "int8", [100, 50, 2], 0, np.log([100, 50, 2])),
    ],
)
def test_arithmetic_uses_floating_point(glm, term, dtype, a, b, expected):
    data = pd.DataFrame({"a": a, "b": b}).astype(dtype).assign(y=[1.0, 4.0, 2.0])
    assert_allclose(glm(f"y ~ {term}", data).design_matrix().iloc[:, 1], expected, rtol=1e-12)


@pytest.mark.parametrize("left", ["y - z", "y/w", "y + z", "y * 100", "-y", "y^2", "log(y) - log(w)"])
def test_left_side_is_arithmetic(glm, sample, left):
    expected = np.polyfit(sample.x, sample.eval(left.replace("^", "**")), 1)[::-1]
    assert_allclose(glm(f"{left} ~ x", sample).params, expected)


@pytest.mark.parametrize(
    ("formula", "weights"), [("s + (n - s) ~ x", None), ("cbind(s, n - s) ~ x", None), ("s/n ~ x", "n")]
)
def test_binomial_response_spellings_match_r(glm, formula, weights):
    data = {"x": [1, 2, 3, 4, 5, 6], "s": [2, 3, 7, 6, 11, 10], "n": [12, 20, 15, 10, 25, 14]}
    fit = glm(formula, data, "binomial", weights=weights)
    expected = [-2.092530, 0.459457, 0.584259, 0.140279, 26.466613, -11.233306]
    assert_allclose([*fit.params, *fit.bse, fit.aic, fit.llf], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("left", "family", "terms"),
    [
        ("log(y)", "gaussian", ["x", "s", "n"]),
        ("y/n", "gaussian", ["x", "s"]),
        ("cbind(s, n - s)", "binomial", ["y", "x"]),
    ],
)
def test_dot_excludes_response_columns(glm, sample, left, family, terms):
    fit = glm(f"{left} ~ .", sample[["y", "x", "s", "n"]], family)
    assert list(fit.params.index) == ["Intercept", *terms]


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / max(x))",
        "I(x / np.std(x))",
        "I(x > np.median(x))",
        "log(x - min(x) + 1)",
    ],
)
@pytest.mark.parametrize("rows", [[3], [5, 2, 40]])
def test_column_summary_is_not_recomputed_from_new_rows(glm, sample, term, rows):
    fit = glm(f"y ~ {term}", sample)
    assert_allclose(fit.predict(sample.iloc[rows]).estimate, fit.fittedvalues.iloc[rows])


@pytest.mark.parametrize("rows", [[3], [5, 2, 40]])
def test_row_dependent_term_rejects_new_rows(glm, sample, rows):
    with pytest.raises(gk.GlmkitError, match=r"np\.cumsum\(x\)"):
        glm("y ~ np.cumsum(x)", sample).predict(sample.iloc[rows])


@pytest.mark.parametrize(
    "term", ["I(x > 4)", "C(x > 4)", "np.where(x > 4, 1, 0)", "I((x > 2) & (z > 0))", "I(g == 'a')"]
)
def test_comparison_with_missing_value_drops_row(glm, assert_same_fit, sample, term):
    fit = glm(f"y ~ {term}", sample.assign(x=sample.x.drop(7), g=sample.g.drop(7)))
    assert_same_fit(fit, glm(f"y ~ {term}", sample.drop(7)))
    assert fit.stats["dropped"] == 1


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=5)", "ns(x, df=3)"])
def test_basis_is_fitted_to_all_nonmissing_values(glm, sample, term):
    expected = glm(f"y ~ {term} + z", sample.drop(7)).design_matrix().drop([20, 21])
    fit = glm(f"y ~ {term} + z", sample.assign(x=sample.x.drop(7), z=sample.z.drop(20), y=sample.y.drop(21)))
    assert fit.stats["dropped"] == 3
    assert_allclose(fit.design_matrix(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "term", "value"),
    [
        ("y ~ log(x)", "log(x)", 0),
        ("y ~ log(x)", "log(x)", -1),
        ("y ~ sqrt(x)", "sqrt(x)", -1),
        ("y ~ I(1 / x)", "I(1 / x)", 0),
        ("y ~ exp(x)", "exp(x)", 1000),
        ("y ~ poly(log(x), 2)", "log(x)", 0),
        ("y ~ z + offset(log(x))", "log(x)", 0),
        ("log(x) ~ z", "log(x)", 0),
    ],
)
def test_non_finite_term_error_reports_name_and_row_count(glm, sample, formula, term, value):
    sample.loc[10:22, "x"] = value
    with pytest.raises(gk.DataError, match=r"\b13\b") as error:
        glm(formula, sample)
    assert term in str(error.value)


@pytest.mark.parametrize("constant", [3, 0.1])
def test_scaled_constant_raises_data_error(glm, sample, constant):
    with pytest.raises(gk.DataError, match=r"scale\(x\)"):
        glm("y ~ scale(x)", sample.assign(x=constant))


@pytest.mark.parametrize(
    "name", ["C", "I", "Q", "log", "pi", "class", "lambda", "scale", "level", "np", "offset", "estimate"]
)
def test_column_can_share_name_with_function_or_keyword(glm, assert_same_fit, sample, name):
    template = "y ~ {0} + log({0}) + I({0}^2) + C(g) + scale(Q('z'))"
    expected = glm(template.format("x"), sample)
    data = sample.rename(columns={"x": name})
    fit = glm(template.format(name), data)
    assert_same_fit(fit, expected)
    assert fit.params.index[1] == name
    predicted = fit.predict(data.head())
    assert_allclose(predicted["estimate"], expected.fittedvalues.head())
    assert_allclose(predicted["estimate_" if name == "estimate" else name], sample.x.head())


def halve_values(values):
    return values / 2


def test_caller_functions_and_constants_are_resolved(glm, sample):
    threshold = 2.5
    fit = glm("y ~ halve_values(x) + np.maximum(x - threshold, 0)", sample)
    assert_allclose(fit.design_matrix().iloc[:, 1:].T, [sample.x / 2, np.maximum(sample.x - threshold, 0)])


@pytest.mark.parametrize("name", ["data", "formula", "family", "self", "level", "design"])
def test_internal_variables_are_not_in_scope(glm, sample, name):
    with pytest.raises(gk.FormulaError, match=name):
        glm(f"y ~ I(x * {name})", sample)


def test_reassigned_constant_does_not_change_predictions(glm, sample, monkeypatch):
    monkeypatch.setitem(globals(), "POWER", 2)
    shifts = np.array([1.0, 2.0])
    fit = glm("y ~ I(x^POWER) + log(x + shifts[0])", sample)
    monkeypatch.setitem(globals(), "POWER", 3)
    shifts[0] = 50
    assert_allclose(fit.predict(sample).estimate, fit.fittedvalues)


def test_caller_variables_do_not_shadow_functions_or_columns(glm, assert_same_fit, sample):
    formula = "y ~ log(x) + C(g) + z"
    expected = glm(formula, sample)
    caller = {"C": 1.0, "log": math.log, "z": np.arange(len(sample)), "glm": glm, "sample": sample}
    assert_same_fit(eval(f"glm({formula!r}, sample)", caller), expected)


@pytest.mark.parametrize(
    ("formula", "expected_column"),
    [
        ("dist ~ sped", "speed"),
        ("dist ~ Speed", "speed"),
        ("dsit ~ speed", "dist"),
        ("dist ~ log(SPEED)", "speed"),
        ("dist ~ . - sped", "speed"),
    ],
)
def test_misspelled_name_suggests_nearest_column(glm, formula, expected_column):
    with pytest.raises(gk.FormulaError, match=f"Did you mean '{expected_column}'") as error:
        glm(formula, gk.dataset("cars"))
    assert error.value.__cause__ is None
    assert error.value.__suppress_context__ or error.value.__context__ is None


@pytest.mark.parametrize("term", ["pd.qcut(x, 3)", "x.rank()"])
def test_row_dependent_term_rejects_freq(sample, term):
    with pytest.raises(gk.FormulaError, match="freq"):
        gk.glm(f"y ~ {term}", sample, freq="n")
