"""Models in which random terms, smooths and second formulas meet."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glmkit as gk

MODELS = {
    "mixed zero-inflated": ("count ~ x + z + (1 | g)", "poisson", {"zero_inflation": "~ z"}),
    "smooth mixed": ("y ~ s(x) + z + (1 | g)", "gaussian", {}),
    "smooth clustered": ("count ~ s(x) + z", "poisson", {"cluster": "g"}),
    "smooth mixed hurdle": ("count ~ s(x, k=5) + z + (1 | g)", "poisson", {"hurdle": "~ z"}),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(0, 3, 180), rng.normal(size=180), np.arange(180) % 9
    eta = np.sin(2 * x) + z / 3 + rng.normal(0, 0.6, 9)[g]
    count = rng.poisson(np.exp(eta + 1)) * (rng.logistic(size=180) > z - 1)
    y = rng.normal(eta, 0.5)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "count": count, "grade": np.digitize(y, [-0.5, 0.5])})


def assert_same_predictions(actual, expected):
    assert_allclose(actual[["estimate", "std_error"]], expected[["estimate", "std_error"]], rtol=2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_freq_equals_repeated_rows(table, name):
    formula, family, options = MODELS[name]
    freq = np.arange(len(table)) % 4
    expected = gk.glm(formula, table.loc[table.index.repeat(freq)], family, **options).predict(table.head())
    assert_same_predictions(gk.glm(formula, table, family, freq=freq, **options).predict(table.head()), expected)


@pytest.mark.parametrize("name", MODELS)
def test_units_labels_and_row_order_change_nothing(table, name):
    formula, family, options = MODELS[name]
    recoded = table.assign(x=1e4 * table["x"] + 1e6, g=(table["g"] * 5 % 9).astype(str))
    actual = gk.glm(formula, recoded[::-1], family, **options).predict(recoded.head())
    assert_same_predictions(actual, gk.glm(formula, table, family, **options).predict(table.head()))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ C(g) + z + (1 | g)", "gaussian"),
        ("y ~ C(g) * z + (z | g)", "gaussian"),
        ("y ~ C(g) + s(x) + (1 | g)", "gaussian"),
        ("count ~ C(g) + (1 | g)", "poisson"),
        ("grade ~ C(g) + (1 | g)", "ordinal"),
    ],
)
def test_random_term_in_the_span_of_the_fixed_effects_is_refused(table, formula, family):
    with pytest.raises(gk.DataError, match=r"\| g\) is not identified: the fixed effects"):
        gk.glm(formula, table, family)


def test_confounded_term_is_refused_on_dask(table):
    with pytest.raises(gk.DataError, match="not identified: the fixed effects"):
        gk.glm("y ~ C(g) + (1 | g)", dd.from_pandas(table, npartitions=2))


@pytest.mark.parametrize(
    "terms", ["C(g % 3) + (1 | g)", "C(g) + (0 + z | g)", "C(g) + (z | g)", "s(g) + (1 | g)", "poly(x, 10) + (1 | g)"]
)
def test_random_term_outside_the_span_is_fitted(table, terms):
    assert np.isfinite(gk.glm(f"y ~ {terms}", table).llf)


def test_smooth_with_a_guess_rate_avoids_a_singular_laplace_integral():
    rng = np.random.default_rng(3)
    x, g = rng.uniform(-3, 3, 1500), rng.integers(0, 15, 1500)
    y = rng.random(1500) < 0.2 + 0.8 * special.expit(1.5 * x + np.sin(x) + rng.normal(0, 0.7, 15)[g])
    stats = gk.glm("y ~ s(x)", pd.DataFrame({"x": x, "y": y}), "binomial", guess="estimate").stats
    assert stats["guess"] == pytest.approx(0.2, abs=2 * stats["guess_std_error"])


def test_comparison_names_dispersion_formulas_and_how_to_test_them(table):
    plain = gk.glm("y ~ x", table)
    varying = plain.update(dispersion="~ z")
    comparison = gk.compare([plain, varying])
    assert comparison.table.index[1] == "2: y ~ x (gaussian, identity, dispersion ~ z)"
    assert 'dispersion="~ 1"' in comparison.notes[0]
    statistic = gk.compare([plain.update(dispersion="~ 1"), varying]).table["statistic"].iloc[1]
    assert statistic == pytest.approx(2 * (varying.llf - plain.llf))


def test_weights_beside_cbind_repeat_the_rows_of_a_zero_inflated_binomial(table):
    table = table.assign(successes=table["count"].clip(0, 8), repeats=1 + table["g"] % 3)
    weighted, repeated = (
        gk.glm("cbind(successes, 8 - successes) ~ x", table, "binomial", zero_inflation="~ z", **{option: "repeats"})
        for option in ("weights", "freq")
    )
    assert_allclose(
        [*weighted.params, *weighted.bse, weighted.llf], [*repeated.params, *repeated.bse, repeated.llf], 1e-5
    )
