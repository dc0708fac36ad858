"""`fit.plot` and `cmp.plot`: the artists against `predict` and against the data."""

import dask.dataframe as dd
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from artists import (  # noqa: F401
    close_figures,
    find_overlaps,
    get_band_edges,
    get_figure_text,
    get_legend,
    get_legend_labels,
    get_scatter_points,
    get_segments,
)
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal

import glmkit as gk


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("y", "gaussian", {}),
        ("y", "gamma", {"link": "log"}),
        ("hit", "binomial", {"guess": 0.1}),
        ("cbind(s, n - s)", "quasibinomial", {}),
        ("I(count * n)", "negbin", {}),
    ],
)
def test_curves_and_bands_match_predictions(sample, response, family, options):
    fit = gk.glm(f"{response} ~ x + z + g", sample, family, **options)
    ax = fit.plot("x", hue="g", level=0.8)
    assert get_legend_labels(ax) == ["a", "b", "c"]
    for level, line, band in zip("abc", ax.lines, get_band_edges(ax), strict=True):
        expected = fit.predict(x=line.get_xdata(), g=level, level=0.8)
        assert_allclose(line.get_ydata(), expected.estimate)
        assert_allclose(band, expected[["conf_low", "conf_high"]].T)
        assert_allclose(line.get_xdata()[[0, -1]], sample.x[sample.g == level].agg(["min", "max"]))
    assert f"z = {sample.z.mean():.4g}" in get_figure_text(ax) and "80%" in get_figure_text(ax)


def test_panels_contain_their_rows_and_curves(sample):
    fit = gk.glm("y ~ x * g + h", sample)
    axes = fit.plot("x", col="g", row="h", at={"x": range(-20, 21)})
    assert axes.shape == (2, 3)
    for (h, g), rows in sample.groupby(["h", "g"]):
        ax = axes["uv".index(h), "abc".index(g)]
        assert_allclose(get_scatter_points(ax)[0], rows[["x", "y"]])
        assert_allclose(ax.lines[0].get_xydata(), fit.predict(x=range(-20, 21), g=g, h=h)[["x", "estimate"]])
        assert ax.get_ylim() == axes[0, 0].get_ylim()
        assert ax.get_ylim()[0] < ax.lines[0].get_ydata().min()


def test_non_predictor_hue_splits_only_observations(sample):
    ax = gk.glm("y ~ x", sample).plot(hue="h")
    assert len(ax.lines) == 1
    assert [len(points) for points in get_scatter_points(ax)] == sample.groupby("h").size().tolist()


def test_multiple_at_values_get_separate_curves(sample):
    fit = gk.glm("y ~ x * z", sample)
    ax = fit.plot("x", at={"z": [1, -1]})
    for z, line, points in zip([1, -1], ax.lines, get_scatter_points(ax), strict=True):
        assert_allclose(line.get_ydata(), fit.predict(x=line.get_xdata(), z=z).estimate)
        assert_allclose(points[:, 0], sample.x[sample.z * z > 0])


def test_factor_plot_has_intervals_and_group_means(sample):
    fit = gk.glm("y ~ g + x", sample, weights="w")
    ax, expected = fit.plot("g"), fit.predict(fit.grid("g"))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"]
    assert_allclose(ax.lines[0].get_ydata(), expected.estimate)
    assert_allclose(get_segments(ax)[0][:, :, 1], expected[["conf_low", "conf_high"]])
    assert_allclose(get_scatter_points(ax)[0][:, 1], sample.y)
    observed, fitted = get_scatter_points(fit.plot("g", bins=1))
    for drawn, values in [(observed, sample.y), (fitted, fit.fittedvalues)]:
        assert_allclose(drawn[:, 1], (values * sample.w).groupby(sample.g).sum() / sample.groupby("g").w.sum())


def test_bins_have_equal_counts_and_mean_fitted_values(sample):
    fit = gk.glm("hit ~ x + z", sample, "binomial")
    observed, fitted = get_scatter_points(fit.plot("x", bins=6))
    means = sample.assign(fitted=fit.fittedvalues).groupby(pd.qcut(sample.x, 6))[["x", "hit", "fitted"]].mean()
    assert_allclose(observed, means[["x", "hit"]])
    assert_allclose(fitted, means[["x", "fitted"]])


def test_freq_bins_match_repeated_rows(sample):
    counted = gk.glm("y ~ x + z", sample, freq="n")
    repeated = gk.glm("y ~ x + z", sample.loc[sample.index.repeat(sample.n)])
    assert_allclose(get_scatter_points(counted.plot(bins=5)), get_scatter_points(repeated.plot(bins=5)))


def test_residual_lines_end_at_fitted_values(sample):
    sample.loc[3, "z"] = np.nan
    fit = gk.glm("y ~ x + z", sample)
    (lines,) = get_segments(fit.plot("x", residuals=True))
    assert_allclose(lines[:, :, 1], np.column_stack([sample.y.drop(3), fit.fittedvalues]))


@pytest.mark.parametrize("exposure", [1, 1000])
def test_counts_with_exposure_are_drawn_as_rates(sample, exposure):
    fit = gk.glm("count ~ x + offset(log(n / 10))", sample, "poisson")
    ax = fit.plot(at={"n": exposure})
    assert_allclose(get_scatter_points(ax)[0][:, 1], exposure * sample["count"] / sample.n)
    assert_allclose(ax.lines[0].get_ydata(), fit.predict(x=ax.lines[0].get_xdata(), n=exposure).estimate)
    assert ax.get_ylabel().startswith("count per")
    pooled = get_scatter_points(fit.plot(bins=1, at={"n": exposure}))[0][0, 1]
    assert pooled == pytest.approx(exposure * sample["count"].sum() / sample.n.sum())


def test_log_response_is_back_transformed(sample):
    fit = gk.glm("log(y) ~ x", sample)
    for scale, back_transform, label in [(None, np.exp, "y"), ("response", np.array, "log(y)")]:
        ax = fit.plot(scale=scale)
        assert ax.get_ylabel() == label
        assert_allclose(get_scatter_points(ax)[0][:, 1], back_transform(np.log(sample.y)))
        assert_allclose(ax.lines[0].get_ydata(), back_transform(fit.predict(x=ax.lines[0].get_xdata()).estimate))


def test_link_scale_omits_boundary_proportions():
    data = {"x": [1, 2, 3, 4], "s": [0, 2, 5, 10], "f": [10, 8, 5, 0]}
    ax = gk.glm("cbind(s, f) ~ x", data, "binomial").plot(scale="link")
    drawn = np.ma.masked_invalid(ax.collections[0].get_offsets())[:, 1].compressed()
    assert_allclose(drawn, [np.log(2 / 8), 0], atol=1e-12)
    assert "left out" in get_figure_text(ax)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_each_outcome_has_curve_and_observed_proportions(sample, family):
    sample["grade"] = pd.qcut(sample.y, 3, labels=["low", "mid", "high"])
    fit = gk.glm("grade ~ x", sample, family)
    ax = fit.plot(bins=3)
    proportions = pd.crosstab(pd.qcut(sample.x, 3), sample.grade, normalize="index")
    assert get_legend_labels(ax) == ["low", "mid", "high"]
    for outcome, line, means in zip(proportions, ax.lines, get_scatter_points(ax), strict=True):
        expected = fit.predict(x=line.get_xdata())
        assert_allclose(line.get_ydata(), expected.estimate[expected.outcome == outcome])
        assert_allclose(means[:, 1], proportions[outcome])


@pytest.mark.parametrize("months", [996, 199 * 12 + 1])  # the second aliases a uniform grid with the cycle
def test_adaptive_grid_resolves_every_cycle(months):
    t = np.arange(months)
    fit = gk.glm("y ~ cos(2*pi*t/12) + sin(2*pi*t/12)", {"t": t, "y": np.cos(np.pi * t / 6 + 1) + t % 5 / 50})
    test_times = np.linspace(0, months - 1, 5_003)
    drawn = np.interp(test_times, *fit.plot().lines[0].get_xydata().T)
    assert_allclose(drawn, fit.predict(t=test_times).estimate, atol=0.05)


def test_unbounded_band_exceeds_upper_limit():
    ax = gk.glm("y ~ x", {"x": range(1, 7), "y": [2, 3, 7, 6, 11, 10]}, "gamma").plot(at={"x": [1, 7]})
    assert 32.14 < ax.get_ylim()[1] < min(100, get_band_edges(ax)[0][1, -1])


def test_dates_use_date_axis(sample):
    sample["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(sample.x * 100, "D")
    ax = gk.glm("y ~ day", sample).plot()
    assert_allclose(get_scatter_points(ax)[0][:, 0], mpl.dates.date2num(sample.day))
    assert isinstance(ax.xaxis.get_major_locator(), mpl.dates.DateLocator)


def test_jitter_is_seeded_and_bounded(sample):
    fit = gk.glm("hit ~ x", sample, "binomial")
    first, repeated, other = (get_scatter_points(fit.plot(jitter=0.05, seed=seed))[0] for seed in (1, 1, 2))
    assert_array_equal(first, repeated)
    assert_array_equal(first[:, 0], sample.x)
    assert 0.04 < abs(first[:, 1] - sample.hit).max() <= 0.05 and (first != other).any()


def test_jitter_intervals_are_disjoint_by_hue(sample):
    data = sample.assign(x=np.resize([1, 5, 10], len(sample)))
    groups = get_scatter_points(gk.glm("hit ~ x + g", data, "binomial").plot("x", hue="g", jitter=True))
    displacements = [drawn - rows[["x", "hit"]].to_numpy() for drawn, (_, rows) in zip(groups, data.groupby("g"))]
    assert len(displacements) == 3 and (abs(np.vstack(displacements)) <= [0.02 * 9, 0.05]).all()
    for upper, lower in zip(displacements, displacements[1:]):
        assert upper[:, 1].min() >= lower[:, 1].max()


@pytest.mark.parametrize(("count", "expected"), [(4, 4), (6, 0)])
def test_many_models_omit_bands_with_note(sample, count, expected):
    ax = gk.compare([gk.glm(f"y ~ poly(x, {k})", sample) for k in range(count)]).plot("x")
    assert (len(ax.lines), len(get_band_edges(ax))) == (count, expected)
    assert ("bands are left out" in get_figure_text(ax)) == (not expected)


def test_proportion_label_names_success_column(sample):
    assert gk.glm("cbind(s, n - s) ~ x", sample, "binomial").plot().get_ylabel() == "Proportion: s"


def test_long_label_wraps_at_underscore(sample):
    name = "systolic_blood_pressure_at_the_second_follow_up_visit_of_the_year"
    first, second = gk.glm(f"{name} ~ x", sample.rename(columns={"y": name})).plot().get_ylabel().split("\n")
    assert first + second == name and first.endswith("_")


def test_figure_widens_to_label_every_level(sample):
    data = sample.assign(site=[f"Regional hospital {i % 40:02}" for i in range(len(sample))])
    labels = gk.glm("y ~ site", data).plot().get_xticklabels()
    assert [label.get_text() for label in labels] == sorted(set(data.site))
    assert not find_overlaps(labels)


def test_large_data_are_drawn_as_binned_means():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(0, 8, 200_000), "y": rng.normal(size=200_000)})
    background_points, means = get_scatter_points(gk.glm("y ~ x", data).plot())
    assert len(background_points) == 2_000
    assert_allclose(means, data.groupby("x", as_index=False).mean(), atol=1e-12)


@pytest.mark.parametrize("options", [{"x": "x", "bins": 4, "hue": "h"}, {"x": "g", "bins": 1, "hue": "h"}])
def test_dask_means_match_in_memory_means(sample, options):
    lazy = dd.from_pandas(sample, npartitions=5)
    fits = [
        gk.glm("count ~ x + g + offset(log(n))", data, "poisson", weights="w")
        for data in (lazy.query("index >= 20"), sample[20:])
    ]
    actual, expected = (fit.plot(**options) for fit in fits)
    assert_allclose(get_scatter_points(actual)[-4:], get_scatter_points(expected)[-4:], rtol=1e-7)
    assert_allclose(actual.lines[0].get_xydata(), expected.lines[0].get_xydata(), rtol=1e-7)


def test_compared_models_share_observations(sample):
    fits = {
        "flat": gk.glm("y ~ 1", sample),
        "logged": gk.glm("log(y) ~ x", sample),
        "gamma": gk.glm("y ~ x + g", sample, "gamma"),
    }
    ax = gk.compare(fits).plot("x")
    (points,) = get_scatter_points(ax)
    assert_allclose(points, sample[["x", "y"]])
    assert get_legend_labels(ax) == list(fits)
    flat, logged, gamma = ax.lines
    assert_allclose(flat.get_ydata(), sample.y.mean())
    assert_allclose(logged.get_ydata(), fits["logged"].predict(x=logged.get_xdata(), scale="original").estimate)
    assert_allclose(gamma.get_ydata(), fits["gamma"].predict(x=gamma.get_xdata()).estimate)


def test_comparison_accepts_different_responses_rows_and_levels(sample):
    fits = [
        gk.glm("y ~ g", sample[sample.g != "a"]),
        gk.glm("h ~ g + x", sample, "multinomial"),
        gk.glm("count ~ z", sample[["count", "z"]], "poisson"),
    ]
    ax = gk.compare(fits).plot("g")
    assert [len(line.get_xdata()) for line in ax.lines] == [2, 3, 3, 3]
    assert_allclose(ax.lines[0].get_ydata(), sample.groupby("g").y.mean()[["b", "c"]])
    assert "differ in what they predict" in get_figure_text(ax)


def test_comparison_accepts_numeric_and_factor_coding(sample):
    sample["dose"] = sample.x.round()
    ax = gk.compare([gk.glm("y ~ dose", sample), gk.glm("y ~ C(dose)", sample)]).plot()
    assert_allclose(ax.lines[1].get_xydata(), sample.groupby("dose", as_index=False).y.mean())


def test_user_text_is_literal_and_visible(sample):
    data = sample.rename(columns={"x": r"$\nonsense$"}).replace({"g": {"a": "_a", "b": "$b^$"}, "h": {"u": "$^$"}})
    fit = gk.glm(r"y ~ `$\nonsense$` + g + h", data)
    axes = fit.plot(hue="g", col="h")
    assert get_legend_labels(axes) == ["$b^$", "_a", "c"]
    for ax in (axes[0], fit.plot("g"), fit.plot_coefs()):
        ax.figure.canvas.draw()  # raises if any of them is parsed


@pytest.mark.parametrize("levels", [4, 30])
def test_long_labels_do_not_overlap(levels):
    names = np.repeat([f"The department of rather long names, {i}" for i in range(levels)], 4)
    rng = np.random.default_rng(0)
    fit = gk.glm("y ~ x + g", {"g": names, "x": rng.normal(size=len(names)), "y": rng.normal(size=len(names))})
    assert not find_overlaps(fit.plot("g").get_xticklabels())
    assert not find_overlaps(fit.plot_coefs().get_yticklabels())
    ax = fit.plot("x", hue="g")
    ax.figure.canvas.draw()
    box = get_legend(ax).get_window_extent()
    assert ax.bbox.x1 <= box.x0 and box.x1 <= ax.figure.bbox.x1


def test_theme_is_applied_and_unmodified(sample):
    fit = gk.glm("y ~ x + h", sample)
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["red", "blue"])}):
        _, ax = plt.subplots()
        before, size = dict(mpl.rcParams), ax.figure.get_size_inches()
        assert fit.plot(hue="h", ax=ax) is ax
        assert dict(mpl.rcParams) == before
    assert [line.get_color() for line in ax.lines] == [(1, 0, 0), (0, 0, 1)]
    assert_array_equal(ax.figure.get_size_inches(), size)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "X"}, "Did you mean 'x'"),
        ({"hue": "counts"}, "Did you mean 'count'"),
        ({"at": {"q": 1}}, "'q' is not a predictor"),
        ({"hue": "g", "at": {"g": ["d"]}}, "known levels"),
        ({"x": "x", "hue": "x"}, "along the x axis"),
        ({"x": ["x", "g"]}, "x "),
        ({"hue": {"g": "a"}}, "hue "),
        ({"col": ["g"]}, "col "),
        ({"bins": 0}, "bins"),
        ({"jitter": "yes"}, "jitter"),
        ({"scale": "log"}, "scale"),
    ],
)
def test_invalid_argument_raises_before_figure_creation(sample, options, message):
    with pytest.raises(gk.DataError, match=message):
        gk.glm("y ~ x + g", sample).plot(**options)
    assert not plt.get_fignums()


def test_comparison_fixes_numeric_predictor_at_factor_level(sample):
    fits = [gk.glm(f"y ~ x + {term}", sample) for term in ("n", "C(n)")]
    line = gk.compare(fits).plot("x").lines[0]
    assert_allclose(line.get_ydata(), fits[0].predict(x=line.get_xdata(), n=sample.n.mode()[0]).estimate)


def test_precomputed_log_offset_is_drawn_as_rates(sample):
    sample["log_n"] = np.log(sample.n)
    ax = gk.glm("count ~ x + offset(log_n)", sample, "poisson").plot("x")
    assert_allclose(get_scatter_points(ax)[0][:, 1], sample["count"] / sample.n)
    reference = gk.glm("count ~ x + offset(log(n))", sample, "poisson")
    assert_allclose(ax.lines[0].get_ydata(), reference.predict(x=ax.lines[0].get_xdata(), n=1).estimate)
    assert ax.get_ylabel() == "count per exp(log_n)"


def test_data_and_note_can_be_disabled(sample):
    ax = gk.glm("y ~ x + z", sample).plot("x", data=False, note=False)
    assert len(ax.lines) == 1 and not get_scatter_points(ax) and "Held" not in get_figure_text(ax)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_sampled_diagnostics_include_outlier(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100_000), "y": rng.poisson(20, 100_000)})
    data.loc[12_345, "y"] = 90
    pattern, normal = gk.glm("y ~ x", data, family).plot_checks()[0]
    assert all(np.vstack(get_scatter_points(ax))[:, 1].max() > 10 for ax in (pattern, normal))


def test_inverse_link_curve_is_masked_beyond_pole():
    fit = gk.glm("y ~ x", {"x": range(1, 7), "y": [2, 3, 7, 6, 11, 10]}, "gamma")
    link = fit.predict(x=8, scale="link")
    assert_allclose(fit.predict(x=8)[["conf_low", "conf_high"]], [[1 / link["conf_high"].item(), np.inf]])
    ax = fit.plot("x", at={"x": range(1, 11)})
    assert (ax.lines[0].get_ydata() > 0).all() and -5 < ax.get_ylim()[0] < ax.get_ylim()[1] < 50
