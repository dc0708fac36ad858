"""`check()` on misspecified models, and its false positives on correct ones."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import r_reference as r
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import glmkit as gk


def simulate_predictors(seed, row_count=400):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "g": rng.choice(list("abc"), row_count)})
    return rng, data, (0.5 * data.x + 0.4 * (data.g == "b")).to_numpy()


def get_findings(fit, check):
    table = fit.check()
    assert list(table.columns) == ["check", "term", "figure", "finding", "advice"]
    findings = table[table["check"] == check]
    assert len(findings)
    assert all(len(text) > 10 for text in [*findings["finding"], *findings["advice"]])
    return findings


def draw_categories(rng, probabilities):
    return (rng.uniform(size=(len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


RESPONSE_SAMPLERS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "quasipoisson": lambda rng, eta: 3 * rng.poisson(np.exp(1 + eta)),
    "negbin": lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
    "gamma": lambda rng, eta: rng.gamma(5, 1 / (3 + eta)),
    "ordinal": lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0, 1]),
    "multinomial": lambda rng, eta: draw_categories(rng, softmax(np.outer(eta, [0, 1, -1]), axis=1)),
}


@pytest.mark.parametrize("family", RESPONSE_SAMPLERS)
def test_check_reports_nothing_for_correct_models(family):
    false_positive_count = 0
    for seed in range(10):
        rng, data, eta = simulate_predictors(seed)
        false_positive_count += (
            not gk.glm("y ~ x + g", data.assign(y=RESPONSE_SAMPLERS[family](rng, eta)), family=family).check().empty
        )
    assert false_positive_count <= 1


def test_check_finds_separation():
    with pytest.warns(gk.GlmkitWarning):
        findings = get_findings(
            gk.glm("low ~ age + factor(ptl)", r.load_table("birthwt"), family="binomial"), "separation"
        )
    assert "ptl" in findings["term"].iloc[0]
    assert "firth" in findings["advice"].iloc[0]


def test_check_finds_aliasing():
    assert "Lrn" in get_findings(r.get_cached_fit("poisson_empty_cell"), "aliasing")["term"].iloc[0]


@pytest.mark.parametrize(("name", "family"), [("quasipoisson", "poisson"), ("quasibinomial_probit", "binomial")])
def test_check_finds_overdispersion_with_pearson_dispersion(name, family):
    findings = get_findings(r.fit_model(name, family=family), "overdispersion")
    assert findings["figure"].item() == pytest.approx(r.get_record("stats", name)["dispersion"])
    assert f"quasi{family}" in findings["advice"].item()


def test_check_finds_excess_zeros():
    rng, data, eta = simulate_predictors(0)
    data["y"] = rng.poisson(np.exp(1.5 + eta)) * rng.binomial(1, 0.7, len(data))
    assert "zero" in get_findings(gk.glm("y ~ x + g", data, family="poisson"), "excess zeros")["finding"].item()


def test_check_finds_unequal_odds():
    rng, data, _ = simulate_predictors(0)
    data["y"] = draw_categories(rng, softmax(np.outer(data.x, [0, 2, 0]), axis=1))
    assert len(get_findings(gk.glm("y ~ x + g", data, family="ordinal"), "unequal odds")) <= 2


def test_check_finds_collinearity():
    rng, data, eta = simulate_predictors(0)
    data = data.assign(y=rng.normal(eta), z=rng.normal(data.x, 0.05))
    findings = get_findings(gk.glm("y ~ x + z", data), "collinearity")
    assert set(findings["term"]) == {"x", "z"}
    assert_allclose(findings["figure"], 1 / (1 - data.x.corr(data.z) ** 2))


def test_check_finds_influential_row_by_label():
    rng, data, eta = simulate_predictors(0, row_count=60)
    data = data.assign(y=rng.normal(eta)).rename(index={7: "typo"})
    data.loc["typo", ["x", "y"]] = [8, -20]
    assert "typo" in get_findings(gk.glm("y ~ x", data), "influential rows")["finding"].iloc[0]


def test_curvature_p_value_equals_f_test_of_square():
    trees = gk.dataset("trees")
    findings = get_findings(gk.glm("Volume ~ Girth + Height", trees), "curvature")
    assert findings["term"].tolist() == ["Girth"]
    expected = smf.ols("Volume ~ Girth + Height + I(Girth ** 2)", trees).fit().pvalues.iloc[-1]
    assert findings["figure"].item() == pytest.approx(expected, rel=1e-6)
    assert "curvature" not in gk.glm("Volume ~ poly(Girth, 2) + Height", trees).check()["check"].tolist()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "quasipoisson", "negbin", "gamma"])
def test_check_finds_curvature(family):
    rng, data, eta = simulate_predictors(0, row_count=800)
    data["y"] = RESPONSE_SAMPLERS[family](rng, eta + 1.5 * np.minimum(data.x**2, 2) - 1)
    assert get_findings(gk.glm("y ~ x + g", data, family), "curvature")["term"].tolist() == ["x"]


def test_check_finds_curvature_in_fitted_values():
    rng, data, _ = simulate_predictors(0)
    data["h"] = rng.choice(list("uv"), len(data))
    data["y"] = rng.normal(data.g.map({"a": 1, "b": 2, "c": 4}) * data.h.map({"u": 1, "v": 3}))
    assert "interaction" in get_findings(gk.glm("y ~ g + h", data), "curvature")["advice"].item()


@pytest.mark.parametrize("term", ["x", "g"])
def test_check_finds_unequal_variance_unless_modelled(term):
    rng, data, eta = simulate_predictors(0)
    scale = np.exp(data.x / 2) if term == "x" else 1 + 2 * (data.g == "c")
    fit = gk.glm("y ~ x + g", data.assign(y=rng.normal(eta, scale), w=1 / scale**2))
    assert fit.check()[["check", "term"]].to_numpy().tolist() == [["unequal variance", term]]
    assert fit.update(weights="w").check().empty
    assert fit.update(vcov="HC3").check().empty


@pytest.mark.parametrize(("cluster_count", "is_reported"), [(6, True), (50, False)])
def test_check_finds_few_clusters(cluster_count, is_reported):
    rng, data, eta = simulate_predictors(0)
    site = np.arange(len(data)) % cluster_count
    data = data.assign(y=rng.normal(eta + rng.normal(size=cluster_count)[site]), site=site)
    findings = gk.glm("y ~ x + g", data, cluster="site").check()
    expected = [["few clusters", "site", cluster_count]] if is_reported else []
    assert findings[["check", "term", "figure"]].to_numpy().tolist() == expected


def test_cluster_effects_are_not_reported_as_curvature():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(50), 40)
    for _ in range(5):
        x = rng.normal(size=50)[site]
        data = {"x": x, "y": rng.normal(x + 2 * rng.normal(size=50)[site]), "site": site}
        assert "curvature" not in gk.glm("y ~ x", data, cluster="site").check()["check"].tolist()


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=str)
def test_findings_are_equal_for_frequencies_and_partitions(options):
    rng, data, eta = simulate_predictors(0)
    data = data.assign(y=rng.normal(eta + 2 * data.x**2, 1 + 6 * (data.g == "c")), w=rng.integers(0, 3, len(data)))
    data = data.assign(site=np.arange(len(data)) % 100, x=data.x.mask(data.index == 5))
    expected = gk.glm("y ~ x + g", r.repeat_rows(data, "w"), **options).check().query("check != 'influential rows'")
    assert len(expected) == 2 - len(options)
    for table in (data, dd.from_pandas(data, 3)):
        findings = gk.glm("y ~ x + g", table, freq="w", **options).check().query("check != 'influential rows'")
        pd.testing.assert_frame_equal(findings, expected, rtol=1e-6, atol=0)


def test_footer_lists_tests_that_ran():
    rng, data, eta = simulate_predictors(0)
    findings = gk.glm("y ~ x + g", data.assign(y=rng.normal(eta))).check()
    footer = "Tests run: aliasing, curvature, unequal variance, collinearity, influential rows."
    assert findings.empty and repr(findings) == f"No problems found.\n{footer}"
    assert footer in findings._repr_html_()
    counts = repr(gk.glm("y ~ x", data.assign(y=rng.poisson(np.exp(eta))), "poisson").check())
    assert "overdispersion" in counts and "unequal variance" not in counts
