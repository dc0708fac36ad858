"""Each error names its cause and a remedy that applies, and size limits are enforced before allocation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import glmkit as gk


@pytest.mark.parametrize(
    ("term", "expected", "unexpected"),
    [
        ("arcsin(x)", "np.arcsin()", "Did you mean"),
        ("logit(x)", "qlogis", "Did you mean"),
        ("sqtr(x)", "Did you mean 'sqrt'", "np."),
        ("as.facter(g)", "Did you mean 'as.factor'", "as_"),
        ("lo(x)", "ns(x, df=4)", "Did you mean"),
        ("te(x, z)", 's(x, z, bs="te")', "Did you mean"),
        ("ti(x, z)", 's(x, z, bs="te")', "Did you mean"),
        ("x z", "Put + or another operator between x and z", "backticks"),
        ("x, z", "Join terms with +", "backticks"),
        ("I(x +)", "Add an operand after +", "backticks"),
        ("poly(x 2)", "a comma between x and 2", "backticks"),
        ("I(2x)", "between 2 and x", "backticks"),
        ("body mass", "backticks around a name with spaces or symbols: `body mass`", "operator"),
        ("log(body mass)", "`body mass`", "operator"),
        ("cut(x, c(2, 3, 4))", "outside the breaks", "logarithm"),
        ("pd.cut(x, [2, 3, 4])", "outside the breaks", "logarithm"),
        ("cut(x, c(0, 3, 9), labels=c('a', 'b', 'c'))", "3 values, but the breaks make 2", "logarithm"),
        ("cut(x, c(0, 3, 3, 9))", "distinct", "logarithm"),
        ("cut(x, brakes=3)", "brakes", "cut_into_bins"),
        ("asin(x)", "between 0 and 1", "logarithm"),
        ("factor(g, labels=c('a', 'b'))", "2 values, but there are 3 levels", "logarithm"),
        ("factor(g, c('a', 'b'), c('A', 'B'))", "not one of the factor's levels", "logarithm"),
        ("as.integer(g)", "inside factor()", "logarithm"),
        ("as.Date(g)", "not a date", "logarithm"),
        ("I(x:z)", "a * b", "backticks"),
        ("poly(x, 2)[, 0]", "from 1 to 2", "backticks"),
        ("ns(x, knots=quantile(x)[2:4])", "counts from 0 in Python and from 1 in R", "backticks"),
        ("I(x > quantile(x, 25))", "Divide percentages by 100", "backticks"),
        ("ns(x, knots=seq(4, 2, by=1))", "by=1", "backticks"),
        ("I(n %in% 1:1e12)", "50,000,000", "backticks"),
        ("unknown$x", "write x alone", "backticks"),
        ("data$xx", "Did you mean 'x'", "backticks"),
    ],
)
def test_error_gives_applicable_remedy(sample, term, expected, unexpected):
    data = sample.assign(**{"body mass": sample.w})
    with pytest.raises(gk.GlmkitError) as error:
        gk.glm(f"y ~ {term}", data)
    assert expected in str(error.value)
    assert unexpected not in str(error.value)


def test_new_value_outside_breaks_raises_data_error(sample):
    with pytest.raises(gk.DataError, match="outside the breaks"):
        gk.glm("y ~ cut(x, 3)", sample).predict(x=50)


@pytest.fixture(scope="module")
def large_data():
    index = np.arange(1_000_000)
    return pd.DataFrame({"y": np.sin(index), "i": index * 1.0, "b": index % 1000})


@pytest.mark.parametrize(
    ("term", "row_count"),
    [
        ("cr(i, df=12000)", 100),
        ("cc(i, 12000)", 100_000),
        ("cr(i, df=1000)", 1_000_000),
        ("te(cr(i, df=150), cr(b, df=150))", 1000),
        ("poly(i, 100):C(b)", 1_000_000),
        ("ns(i, df=50) * factor(b)", 1_000_000),
    ],
)
def test_oversized_term_is_refused_before_allocation(large_data, term, row_count):
    tracemalloc.start()
    try:
        with pytest.raises(gk.GlmkitError, match=r"10,000|500,000,000"):
            gk.glm(f"y ~ {term}", large_data[:row_count])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 150e6


def test_size_check_counts_only_levels_in_subset(large_data):
    fit = gk.glm("y ~ poly(i, 20, raw=False)[, 1:20]:C(b)", large_data[:500_000], subset="b < 2")
    assert len(fit.params) == 41
