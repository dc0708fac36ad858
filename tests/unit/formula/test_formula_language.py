"""The formula language, against patsy and against R's model.matrix (reference/formulas.R)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "formulas.json").read_text())
TRAIN, NEW = pd.DataFrame(REFERENCE["train"]), pd.DataFrame(REFERENCE["new"])
RAW_CUBIC = "y ~ poly(x, 3, raw=TRUE)"


@pytest.mark.parametrize(
    ("formula", "r_formula"),
    [
        *zip(REFERENCE["cases"], REFERENCE["cases"]),
        ("y ~ poly(x, 3, raw=True)", RAW_CUBIC),
        ("y ~ x + I(x**2) + I(x^3)", RAW_CUBIC),
        ("y ~ poly(x, 0)", "y ~ 1"),
        ("y ~ center(x) * g", "y ~ scale(x, scale=FALSE) * g"),
        ("y ~ relevel(f, ref='b')", 'y ~ relevel(factor(f), ref="b")'),
        ("y ~ C(k)", "y ~ factor(k)"),
        ("y ~ ns(x, knots=[2, 3])", "y ~ ns(x, knots=c(2, 3))"),
        ("y ~ (x + z + f)**2", "y ~ (x + z + f)^2"),
        ("y~x+\n    I(x^2)", "y ~ x + I(x^2)"),
    ],
)
def test_formula_matches_r(glm, formula, r_formula):
    expected = REFERENCE["cases"][r_formula]
    fit = glm(formula, TRAIN)
    assert_allclose(fit.design_matrix(), expected["matrix"], rtol=1e-10, atol=1e-10)
    assert_allclose(fit.params, expected["coefficients"], rtol=1e-8, atol=1e-10)
    predicted = fit.predict(NEW.drop(columns="y"))
    assert_allclose(predicted.estimate, expected["estimate"], rtol=1e-8)
    assert_allclose(predicted.std_error, expected["std_error"], rtol=1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "x * g",
        "g * h * x",
        "g:h",
        "g + g:h",
        "x:g",
        "g / x",
        "0 + g",
        "0 + g:h",
        "x + g - 1",
        "(x + z + g) ** 2 - x:z",
        "C(dose)",
        "C(n // 7)",
        "flag * x",
        "ordered",
        "I(x > 3)",
        "I(x**2) + I(x*z)",
        "np.log(x) + np.maximum(z, 0)",
        "center(x):g",
        "Q('x') + z",
        "C(g, Treatment(reference='b'))",
        "C(g, Treatment(2)) * x",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, Sum) * C(h, Sum)",
        "C(g, Helmert)",
        "C(g, Diff)",
        "C(g, Poly)",
    ],
)
def test_formula_matches_patsy(glm, sample, terms):
    data = sample.assign(
        dose=2.0 ** (sample.n % 3), flag=sample.z > 0, ordered=pd.Categorical(sample.g, ["c", "a", "b"], ordered=True)
    )
    train, new = data[:70], data[70:]
    expected = patsy.dmatrix(terms, train, return_type="dataframe")
    (new_rows,) = patsy.build_design_matrices([expected.design_info], new)
    fit = glm(f"y ~ {terms}", train)
    pd.testing.assert_frame_equal(fit.design_matrix(), expected, check_like=True, check_index_type=False)
    assert_allclose(fit.predict(new).estimate, new_rows @ np.linalg.lstsq(expected, train.y)[0], rtol=1e-8)


def test_caret_is_printed_as_python_power(sample):
    assert list(gk.glm("y ~ I(x^2)", sample).params.index) == ["Intercept", "I(x ** 2)"]


@pytest.mark.parametrize("argument", ["weights", "freq", "cluster"])
def test_dot_excludes_option_columns(sample, argument):
    fit = gk.glm("y ~ .", sample[["y", "x", "n", "z"]], **{argument: "n"})
    assert list(fit.params.index) == ["Intercept", "x", "z"]


@pytest.mark.parametrize("term", ["C(k)", "factor(k)", "as.factor(k)"])
def test_numeric_column_inside_factor_is_categorical(term):
    fit = gk.glm(f"y ~ x + {term}", TRAIN)
    assert fit.grid("k").k.tolist() == [1, 2, 10]
    with pytest.raises(gk.DataError, match=r"\bk\b"):
        fit.predict(x=2, k=3)


def test_sum_of_binomial_columns_prints_as_cbind(sample):
    fit = gk.glm("s + f ~ x", sample.assign(f=sample.n - sample.s), "binomial")
    assert "cbind(s, f)" in str(fit.summary())


@pytest.mark.parametrize(
    "formula", ["", "y", "~ x", "y ~", "y ~ x +", "y ~ (x", "y ~ x z", "y ~ x ~ z", "y ~ `x", "y ~ x | g"]
)
def test_malformed_formula_raises_formula_error(sample, formula):
    with pytest.raises(gk.FormulaError):
        gk.glm(formula, sample)
