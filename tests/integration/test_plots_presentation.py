"""The defaults and options that make a figure legible: limits, bins, log axes, labels, colors and forest plots."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from artists import (  # noqa: F401
    close_figures,
    get_band_edges,
    get_figure_text,
    get_legend,
    get_legend_labels,
    get_scatter_points,
    get_segments,
)
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import special

import glmkit as gk


@pytest.fixture(scope="module")
def costs():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1000)
    return pd.DataFrame({"x": x, "cost": rng.lognormal(3 + x, 1.6)})


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    return pd.DataFrame({"x": x, "y": rng.binomial(1, special.expit(-6 + 2.7 * x))})


def get_tick_labels(ax):
    return [label.get_text().strip() for label in ax.get_yticklabels()]


def test_skewed_tail_is_off_axis_and_reported(costs):
    fit = gk.glm("cost ~ x", costs, "gamma", link="log")
    ax = fit.plot()
    upper = ax.get_ylim()[1]
    assert np.ptp(ax.lines[0].get_ydata()) > upper / 6 and get_band_edges(ax)[0].max() < upper
    assert_allclose(get_scatter_points(ax)[1][:, 0], costs.x[costs.cost > upper])
    assert f"{(costs.cost > upper).sum()} points" in get_figure_text(ax)
    assert f"{costs.cost.max():.0f}" in get_figure_text(ax)
    assert fit.plot(ylim="data").get_ylim()[1] > costs.cost.max()
    assert fit.plot(ylim=(0, 50)).get_ylim() == (0, 50)
    logged = fit.plot(logy=True)
    assert logged.get_yscale() == "log" and logged.get_ylim()[1] > costs.cost.max()


def test_symmetric_data_are_not_clipped(sample):
    ax = gk.glm("z ~ x", sample).plot()
    assert ax.get_ylim()[0] < sample.z.min() < sample.z.max() < ax.get_ylim()[1]


@pytest.mark.parametrize(("term", "expected"), [("log(x)", "log"), ("log10(x) * g", "log"), ("x + log(x)", "linear")])
def test_logged_predictor_gets_log_axis(sample, term, expected):
    fit = gk.glm(f"y ~ {term}", sample)
    assert [fit.plot("x", logx=logx).get_xscale() for logx in (None, False, True)] == [expected, "linear", "log"]


def test_bins_on_log_axis_are_at_geometric_means(sample):
    (means,) = get_scatter_points(gk.glm("y ~ log(x)", sample).plot(bins=3))
    assert_allclose(means[:, 0], np.exp(np.log(sample.x).groupby(pd.qcut(sample.x, 3)).mean()))


def test_interaction_plot_has_connected_estimates_and_one_kind_of_data(sample):
    fit = gk.glm("y ~ g * h", sample)
    ax = fit.plot("g", hue="h")
    assert [line.get_linestyle() for line in ax.lines] == ["-", "-"]
    assert_allclose([line.get_ydata() for line in ax.lines], sample.groupby(["h", "g"]).y.mean().unstack())
    assert [len(points) for points in get_scatter_points(ax)] == sample.groupby("h").size().tolist()
    assert "\n" not in ax.figure.get_supxlabel()


@pytest.mark.parametrize("response", ["y", "I(1 - y)"])
def test_bins_of_rare_outcome_follow_events(rare, response):
    fit = gk.glm(f"{response} ~ x", rare, "binomial")
    proportions = get_scatter_points(fit.plot())[0][:, 1], fit.plot_calibration().lines[0].get_ydata()
    assert all(np.mean(np.minimum(values, 1 - values) > 0.02) >= 0.6 for values in proportions)


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [("y ~ x", "gamma", 1), ("count ~ x", "poisson", 1), ("cbind(s, n - s) ~ x", "binomial", 30)],
)
def test_prediction_band_matches_predict(sample, formula, family, weights):
    fit = gk.glm(formula, sample, family)
    ax = fit.plot(interval="prediction", weights=None if weights == 1 else weights, level=0.8)
    expected = fit.predict(x=ax.lines[0].get_xdata(), interval="prediction", weights=weights, level=0.8)
    assert_allclose(get_band_edges(ax)[0], expected[["conf_low", "conf_high"]].T)
    assert "80% prediction intervals" in get_figure_text(ax)


def test_labels_name_axes_legend_panels_and_caption(sample):
    labels = {"y": "Yield", "x": "Dose ($)", "z": "Rain", "g": "Farm", "a": "North", "h": "Soil", ("h", "u"): "Clay"}
    axes = gk.glm("y ~ x + z + g", sample).plot("x", hue="g", col="h", labels=labels)
    assert (axes[0].get_xlabel(), axes[0].get_ylabel(), axes[0].get_title()) == ("Dose ($)", "Yield", "Soil = Clay")
    assert get_legend(axes).get_title().get_text() == "Farm" and get_legend_labels(axes) == ["North", "b", "c"]
    assert "Held at Rain" in get_figure_text(axes)


@pytest.mark.parametrize("palette", [["red", "blue"], {"v": "blue", "u": "red"}, "blend:red,blue"])
def test_palette_colors_series(sample, palette):
    fit = gk.glm("y ~ x + h", sample)
    assert_allclose([line.get_color() for line in fit.plot(hue="h", palette=palette).lines], [(1, 0, 0), (0, 0, 1)])
    assert fit.plot(color="red").lines[0].get_color() == (1, 0, 0)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("plot", {"labels": {"zz": "Z"}}, "'zz'"),
        ("plot", {"labels": {"x": 1}}, "must be a string"),
        ("plot", {"color": "reddish"}, "not a matplotlib color"),
        ("plot", {"hue": "g", "color": "red"}, "palette="),
        ("plot", {"hue": "g", "palette": ["red"]}, "at least 3"),
        ("plot", {"hue": "g", "palette": {"a": "red"}}, "no color for 'b', 'c'"),
        ("plot", {"hue": "g", "palette": "rainbows"}, "not a seaborn palette"),
        ("plot", {"x": "z", "logx": True}, "positive"),
        ("plot", {"ylim": (2, 1)}, "ylim"),
        ("plot", {"interval": "tolerance"}, "interval"),
        ("plot", {"weights": 2}, "prediction"),
        ("plot", {"part": "zero"}, "part"),
        ("plot", {"random_effects": "all"}, "random_effects"),
        ("plot_coefs", {"labels": {"zz": "Z"}}, "'zz'"),
        ("plot_coefs", {"part": "zero"}, "part"),
        ("plot_terms", {"terms": "w"}, "not a predictor"),
        ("plot_terms", {"level": 95}, "level"),
        ("plot_calibration", {"bins": 0}, "bins"),
        ("plot_roc", {"new": {"x": [1], "z": [1], "g": ["a"], "hit": [1]}}, "both outcomes"),
    ],
)
def test_invalid_option_raises_before_figure_creation(sample, method, options, message):
    with pytest.raises(gk.DataError, match=message):
        getattr(gk.glm("hit ~ x + z + g", sample, "binomial"), method)(**options)
    assert not plt.get_fignums()


def test_forest_plot_has_labels_and_no_basis(sample):
    fit = gk.glm("hit ~ ns(x, 3) + z + h", sample, "binomial")
    ax = fit.plot_coefs(exp=True, labels={"z": "Rain", "h": "Soil", "u": "Clay"})
    assert get_tick_labels(ax) == ["Rain", "Soil", "Clay", "v"]
    assert_allclose(ax.lines[1].get_xdata(), np.exp(fit.params[["z", "h[T.v]"]]))
    row = fit.coefs(exp=True).set_index("term").loc["h[T.v]"]
    assert [text.get_text() for text in ax.texts[1:]] == [
        "Reference",
        f"{row.estimate:.2f} ({row.conf_low:.2f}, {row.conf_high:.2f})",
    ]
    assert "x (spline, 3 df)" in get_figure_text(ax)
    assert "u (reference)" in get_tick_labels(fit.plot_coefs(ax=plt.figure().gca()))
    with pytest.raises(gk.FitError, match="plot_terms"):
        gk.glm("y ~ ns(x, 3)", sample).plot_coefs()


@pytest.mark.parametrize("lazy", [False, True])
def test_per_sd_equals_fit_to_standardized_predictors(sample, lazy):
    sample["flag"] = (sample.h == "u") * 1
    fit = gk.glm("count ~ log(x) * z + flag", dd.from_pandas(sample, 3) if lazy else sample, "poisson", freq="n")
    rows = sample.loc[sample.index.repeat(sample.n)]
    rows = rows.assign(a=np.log(rows.x) / np.log(rows.x).std(), b=rows.z / rows.z.std())
    expected = gk.glm("count ~ a * b + flag", rows, "poisson").coefs(exp=True)[1:]
    ax = fit.plot_coefs(exp=True, per_sd=True)
    assert_allclose(ax.lines[1].get_xdata(), expected.estimate, rtol=1e-6)
    assert_allclose(get_segments(ax)[0][:, :, 0], expected[["conf_low", "conf_high"]], rtol=1e-6)
    assert get_tick_labels(ax)[1:3] == [f"z, per SD ({rows.z.std():.3g})", "flag"]


def test_compared_models_share_forest_rows(sample):
    fits = {"Crude": gk.glm("count ~ h", sample, "poisson"), "Adjusted": gk.glm("count ~ x + h", sample, "poisson")}
    ax = gk.compare(fits).plot_coefs(exp=True)
    assert get_legend_labels(ax) == list(fits) and get_tick_labels(ax) == ["h", "u", "v", "x"]
    assert ax.get_xlabel() == "Rate ratio (95% CI)"
    _, crude, adjusted = ax.lines
    assert_allclose(crude.get_xydata(), [[np.exp(fits["Crude"].params["h[T.v]"]), 1.8]])
    assert_allclose(adjusted.get_xydata().T, [np.exp(fits["Adjusted"].params[["h[T.v]", "x"]]), [2.2, 3.2]])


def test_roc_area_is_concordance_of_new_rows(sample):
    fit, new = gk.glm("hit ~ x + z", sample[:50], "binomial"), sample[50:]
    probability = fit.predict(new).estimate.to_numpy()
    expected = np.mean(probability[new.hit == 1, None] > probability[new.hit == 0])
    ax = fit.plot_roc(new)
    assert np.trapezoid(ax.lines[0].get_ydata(), ax.lines[0].get_xdata()) == pytest.approx(expected)
    assert get_legend_labels(ax) == [f"AUC = {expected:.3f}"]


def test_calibration_matches_grouped_means_and_wilson_limits(sample):
    fit = gk.glm("hit ~ x + z", sample, "binomial")
    ax = fit.plot_calibration(bins=3)
    means = sample.assign(p=fit.fittedvalues).groupby(pd.qcut(fit.fittedvalues, 3))[["p", "hit"]].mean()
    assert_allclose(ax.lines[0].get_xydata(), means)
    limits = get_segments(ax)[0][:, :, 1]  # the proportions at which the score test is borderline
    assert_allclose(abs(limits - means[["hit"]].to_numpy()) / np.sqrt(limits * (1 - limits) / 30), 1.959964, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_terms_match_centered_columns_and_partial_residuals(sample, family):
    fit = gk.glm("count ~ x + I(x**2) + z + g", sample, family)
    x_ax, z_ax, g_ax = fit.plot_terms()
    z = z_ax.lines[0].get_xdata() - sample.z.mean()
    assert_allclose(z_ax.lines[0].get_ydata(), fit.params["z"] * z, atol=1e-12)
    critical_value = (fit.coefs().conf_high - fit.coefs().estimate).iloc[0] / fit.bse.iloc[0]
    assert_allclose(np.ptp(get_band_edges(z_ax)[0], axis=0), 2 * critical_value * fit.bse["z"] * abs(z), atol=1e-9)
    quadratic = fit.params.iloc[1] * sample.x + fit.params.iloc[2] * sample.x**2
    assert_allclose(get_scatter_points(x_ax)[0][:, 1], quadratic - quadratic.mean() + fit.residuals("working"))
    effects = pd.Series([0, *fit.params[["g[T.b]", "g[T.c]"]]], list("abc"))
    assert_allclose(g_ax.lines[0].get_ydata(), effects - sample.g.map(effects).mean())


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_terms_omit_diverging_and_aliased_effects(sample):
    sample.loc[sample.g == "a", "count"] = 0
    g_ax, x_ax, _ = gk.glm("count ~ g + x + twice", sample.assign(twice=2 * sample.x), "poisson").plot_terms()
    assert np.isnan(g_ax.lines[0].get_ydata()).tolist() == [True, False, False]
    assert np.isnan(x_ax.lines[0].get_ydata()).all()
    assert "g is not drawn where" in get_figure_text(g_ax)
