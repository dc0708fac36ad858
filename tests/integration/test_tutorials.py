"""The values of four teaching texts, on their own data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk


def approx_printed(values, decimals=6):
    return pytest.approx(values, abs=10.0**-decimals)


def test_blackouts(glm, blackouts):
    fit = glm("signs ~ age", blackouts, "binomial")
    assert fit.params.tolist() == approx_printed([-2.920865, 0.105692])
    assert fit.predict(age=[28, 65]).estimate.tolist() == approx_printed([0.509626, 0.981093])
    assert fit.predict({"age": 65}).estimate.item() == approx_printed(0.981093)


def test_gaussian_blackout_prediction_exceeds_one(glm, blackouts):
    assert glm("signs ~ age", blackouts).predict({"age": 65}).estimate.item() == approx_printed(1.285853)


def test_centring_moves_the_intercept_to_the_mean_age(glm, blackouts):
    intercept, slope = glm("signs ~ center(age)", blackouts, "binomial").params
    assert slope == approx_printed(0.105692)
    assert intercept - slope * blackouts.age.mean() == approx_printed(-2.920865)


def test_psychophysics(glm, psychophysics):
    fit = glm("correct ~ patchsize + C(eccent)", psychophysics, "binomial")
    assert fit.params.to_dict() == approx_printed(
        {"Intercept": 1.285683, "patchsize": 2.022803, "C(eccent)[T.4.0]": -0.511553, "C(eccent)[T.8.0]": -1.208366}
    )
    assert fit.deviance == approx_printed(66783.529, 3)
    assert fit.nobs == 51_050


def test_full_interaction_is_a_curve_for_each_observer_and_eccentricity(glm, psychophysics):
    fit = glm("correct ~ patchsize * C(eccent) * observer", psychophysics, "binomial")
    cell = psychophysics.query("observer == 'TW' and eccent == 4")
    alone = glm("correct ~ patchsize", cell, "binomial").predict(patchsize=[-0.5, 0])
    together = fit.predict(patchsize=[-0.5, 0], eccent=4, observer="TW")
    assert_allclose(together[["estimate", "std_error"]], alone[["estimate", "std_error"]], rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "params", "deviance"),
    [
        ("spikes ~ contrast * orientation", [1.551451, -0.016516, -0.001752, 0.001875], 194.8324),
        ("spikes ~ contrast + orientation", [0.833229, 0.097579, 0.010952], 320.3062),
    ],
)
def test_neuron(glm, neuron, formula, params, deviance):
    fit = glm(formula, neuron, "poisson")
    assert fit.params.tolist() == approx_printed(params)
    assert fit.deviance == approx_printed(deviance, 4)


def test_sunshine_is_a_parabola_in_the_month(glm, oxford):
    assert glm("sun ~ month + I(month^2)", oxford).params.tolist() == approx_printed([-16.654573, 63.584391, -4.968276])


def test_log_frost_back_transforms_to_original_scale(glm, oxford):
    frosty = oxford[oxford.frost > 0]
    line = np.polyfit(frosty.minTemp, np.log(frosty.frost), 1)
    predicted = glm("log(frost) ~ minTemp", frosty).predict(minTemp=[-2, 4], scale="original")
    assert_allclose(predicted.estimate, np.exp(np.polyval(line, [-2, 4])), rtol=1e-8)


def test_log_link_keeps_the_months_without_frost(glm, oxford):
    fit = glm("frost ~ minTemp", oxford, link="log")
    mu = fit.fittedvalues
    assert fit.nobs == len(oxford) and (oxford.frost == 0).any()
    assert_allclose(fit.design_matrix().T @ (mu * mu), fit.design_matrix().T @ (mu * oxford.frost), rtol=1e-8)


def test_yearly_cycle(glm, oxford):
    fit = glm("meanTemp ~ cos(2*pi*t/12) + sin(2*pi*t/12)", oxford)
    cycle = fit.harmonics().set_index("quantity").estimate
    assert fit.params["Intercept"] == approx_printed(10.3107, 4)
    assert cycle["amplitude"] == approx_printed(6.6440, 4)
    assert cycle["phase"] == approx_printed(3.00066, 5)
    assert cycle["peak"] == approx_printed(6.27, 2)
    assert cycle["period"] == pytest.approx(12)


def test_cycle_without_intercept_is_biased_by_mean(glm, oxford):
    fit = glm("meanTemp ~ 0 + cos(2*pi*t/12) + sin(2*pi*t/12)", oxford)
    assert fit.residuals("response").mean() == approx_printed(10.31, 1)


def test_two_predictors(glm):
    rng = np.random.RandomState(1234)
    x1, x2 = rng.uniform(-2, 2, 40), rng.uniform(-2, 2, 40)
    fit = glm("y ~ x1 + x2", {"x1": x1, "x2": x2, "y": -2 * x1 - 3 * x2 + rng.randn(40)})
    assert fit.params.tolist() == approx_printed([0.13861386, -2.09395731, -3.16370742], 8)
    assert fit.stats["mse"] == approx_printed(0.911182)


@pytest.mark.parametrize(
    ("order", "mse"), list(enumerate([2.368385, 2.196512, 0.991187, 0.986884, 0.889819, 0.889595]))
)
def test_polynomials(glm, order, mse):
    rng = np.random.RandomState(121)
    x = rng.uniform(-2, 2.5, 30)
    y = x**2 - x - 2 + rng.randn(30) / 8
    data = pd.DataFrame({"x": x + rng.randn(30) / 2, "y": y})
    raw = glm(f"y ~ poly(x, {order}, raw=True)", data)
    assert raw.stats["mse"] == approx_printed(mse)
    assert glm("y ~ poly(x, order)", data).stats["mse"] == approx_printed(mse)
    assert_allclose(raw.design_matrix(), np.vander(data.x, order + 1, increasing=True))


def test_heptathlon_scaled():
    pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
    assert pca.summary.loc["Standard deviation"].tolist() == approx_printed(
        [2.111936, 1.092850, 0.721813, 0.676141, 0.495244, 0.270103, 0.221362]
    )
    assert pca.summary.loc["Proportion of Variance", ["PC1", "PC2"]].tolist() == approx_printed([0.637182, 0.170617])
    assert pca.loadings.loc["hurdles", "PC1"] == approx_printed(0.452871)
    assert pca.loadings.loc["javelin", "PC2"] == approx_printed(0.841692)


@pytest.mark.parametrize(("ddof", "deviation"), [(1, 8.364643), (0, 8.195643)])
def test_heptathlon_unscaled(ddof, deviation):
    pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", ddof=ddof)
    assert pca.summary["PC1"].tolist() == approx_printed([deviation, 0.820700, 0.820700])
    assert pca.loadings.loc["run800m", "PC1"] == approx_printed(0.990994)
