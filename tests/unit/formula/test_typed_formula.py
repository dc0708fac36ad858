"""The structure that the parser reports for terms and responses."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from glmkit._data.tables import Table
from glmkit._formula.parser import parse_expression, parse_formula
from glmkit._formula.response import (
    CbindResponse,
    ColumnResponse,
    ComputedResponse,
    FactorResponse,
    TransformedResponse,
)
from glmkit._formula.terms import FixedTerm, OffsetTerm

TABLE = Table({"y": [2.0, 3.0, 7.0], "n": [9, 8, 9], "x": [1.0, 2.0, 4.0], "cbind_y": [0, 1, 0]})


def parse_text(text):
    return parse_formula(text, TABLE, {"shift": 0.5})[0]


@pytest.mark.parametrize(
    ("left", "expected", "log_base"),
    [
        ("cbind_y", ColumnResponse("cbind_y"), None),
        ("cbind(y, n - y)", CbindResponse("y"), None),
        ("cbind(n - y, y)", CbindResponse(None), None),
        ("as.factor(n)", FactorResponse("n"), None),
        ("log10(y)", TransformedResponse("y", "log", 10), 10),
        ("I(np.log2(1 + y))", TransformedResponse("y", "log", 2, 1), 2),
        ("log(y + shift, base=3)", TransformedResponse("y", "log", 3, 0.5), 3),
        ("log1p(y)", TransformedResponse("y", "log", math.e, 1), math.e),
        ("sqrt(y - 3/8)", TransformedResponse("y", "sqrt", shift=-0.375), None),
        ("log(y / n)", ComputedResponse(), math.e),
        ("log(10 - y)", ComputedResponse(), math.e),
        ("log(y) + 1", ComputedResponse(), None),
    ],
)
def test_response_is_classified(left, expected, log_base):
    formula = parse_text(f"{left} ~ x")
    assert (formula.typed_response, formula.response_log_base) == (expected, log_base)
    if isinstance(expected, TransformedResponse):
        values, step = np.asarray(formula.response.evaluate(TABLE)), 1e-6
        assert_allclose(expected.compute_inverse(values), TABLE.get_column("y"))
        difference = expected.compute_inverse(values + step) - expected.compute_inverse(values - step)
        assert_allclose(expected.compute_inverse_derivative(values), difference / (2 * step), rtol=1e-7)


def test_terms_have_types():
    formula = parse_text("y ~ x:n + offset(log(n)) + x")
    assert list(map(type, formula.all_terms)) == [OffsetTerm, FixedTerm, FixedTerm]
    assert [formula.get_term_name(term) for term in formula.terms] == ["x", "x:n"]
    assert formula.offsets[0].logged_columns == {"n"}


def test_outermost_call_exposes_function_and_argument():
    cosine, sine, product = parse_text("y ~ cos(pi*x/n) + I(np.sin(pi * x / n)) + I(cos(x) * cos(n))").predictors
    assert [term.function_name for term in (cosine, sine, product)] == ["cos", "sin", None]
    assert (cosine.argument.source, cosine.argument.columns) == (sine.argument.source, ("x", "n"))
    assert_allclose(cosine.argument.evaluate(TABLE), [np.pi / 9, np.pi / 4, 4 * np.pi / 9])


def test_single_expression_is_parsed():
    expression, table = parse_expression("x > shift + 1 & n %in% 9:10", TABLE, {"shift": 0.5})
    assert expression.evaluate(table).tolist() == [False, False, True]
