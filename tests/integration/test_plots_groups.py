"""`plot` with groups: the range of each curve, nested factors, and explanations of what is not drawn."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from artists import close_figures, get_band_edges, get_figure_text, get_scatter_points, get_segments  # noqa: F401
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.fixture
def shifted(sample):
    """The levels of g have disjoint ranges of x."""
    return sample.assign(x=sample.x + sample.g.map({"a": 0, "b": 5, "c": 10}))


@pytest.fixture
def nested(sample):
    """Each site belongs to one level of g, and the levels have 2, 3 and 4 sites."""
    site_counts = sample.g.map({"a": 2, "b": 3, "c": 4})
    return sample.assign(site=sample.g + (sample.groupby("g").cumcount() % site_counts).astype(str))


def get_line_ranges(axes):
    return [line.get_xdata()[[0, -1]] for ax in np.ravel(axes) for line in ax.lines]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("formula", "role"), [("y ~ x + g", "hue"), ("y ~ x * g", "col"), ("y ~ x", "row"), ("y ~ log(x) + g", "row")]
)
def test_curves_span_group_ranges(shifted, formula, role, lazy):
    fit = gk.glm(formula, dd.from_pandas(shifted, npartitions=4) if lazy else shifted)
    assert_allclose(get_line_ranges(fit.plot("x", **{role: "g"})), shifted.groupby("g").x.agg(["min", "max"]))


def test_at_overrides_group_ranges(shifted):
    ax = gk.glm("y ~ x + g", shifted).plot("x", hue="g", at={"x": [0, 20]})
    assert_allclose(get_line_ranges(ax), [[0, 20]] * 3)


def test_group_ranges_exclude_unfitted_rows(shifted):
    shifted.loc[shifted.groupby("g").x.idxmax(), "w"] = 0
    shifted.loc[shifted.groupby("g").x.idxmin(), "y"] = np.nan
    ax = gk.glm("y ~ x + g", shifted, weights="w", subset="z < 1").plot("x", hue="g")
    fitted_rows = shifted.dropna().query("w > 0 and z < 1")
    assert_allclose(get_line_ranges(ax), fitted_rows.groupby("g").x.agg(["min", "max"]))
    for points, (_, rows) in zip(get_scatter_points(ax), fitted_rows.groupby("g"), strict=True):
        assert_allclose(points, rows[["x", "y"]])


def test_empty_group_has_no_curve_and_is_reported(sample):
    fit = gk.glm("y ~ x + g + h", sample.query("g != 'b' or h != 'v'"))
    axes = fit.plot("x", hue="g", col="h")
    assert [len(ax.lines) for ax in axes] == [3, 2]
    assert "no curve, for g = b, h = v" in get_figure_text(axes)
    with pytest.warns(gk.GlmkitWarning, match="g = b, h = v"):
        fit.plot("x", hue="g", col="h", note=False)


def test_group_with_one_x_value_is_drawn_as_point(sample):
    sample.loc[sample.g == "c", "x"] = 2.5
    fit = gk.glm("y ~ x + g", sample)
    ax, expected = fit.plot("x", hue="g"), fit.predict(x=2.5, g="c")
    assert ax.lines[2].get_marker() == "o"
    assert_allclose(ax.lines[2].get_xydata(), expected[["x", "estimate"]])
    assert_allclose(get_segments(ax)[0][:, :, 1], expected[["conf_low", "conf_high"]])


@pytest.mark.parametrize("terms", ["g / site", "site + g"])
@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_nested_factor_is_averaged_within_parent(nested, terms):
    ax = gk.glm(f"count ~ x + {terms}", nested, "poisson").plot("x", hue="g")
    reference = gk.glm("count ~ x + site", nested, "poisson")
    for line, (_, sites) in zip(ax.lines, nested.groupby("g").site, strict=True):
        eta = [reference.predict(x=line.get_xdata(), site=site, scale="link").estimate for site in sites.unique()]
        assert_allclose(line.get_ydata(), np.exp(np.mean(eta, axis=0)), rtol=1e-6)
    assert "Averaged over site" in get_figure_text(ax)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_nested_factor_determines_its_parent(nested):
    fit, site_means = gk.glm("y ~ g / site", nested), nested.groupby(["g", "site"]).y.mean()
    assert_allclose(fit.plot("site").lines[0].get_ydata(), site_means)
    assert_allclose(fit.plot("g").lines[0].get_ydata(), site_means.groupby("g").mean())
    ax = fit.plot("site", hue="g")
    assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), site_means)
    assert "No estimate" not in get_figure_text(ax)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_inestimable_curve_is_explained(sample):
    fit = gk.glm("y ~ x + g * h", sample.query("g != 'b' or h != 'v'"))
    ax = fit.plot("x", hue="g", at={"h": "v"})
    assert [np.isnan(line.get_ydata()).all() for line in ax.lines] == [False, True, False]
    assert "No estimate for g = b, because the data do not determine it" in get_figure_text(ax)


def test_curve_is_omitted_where_separation_leaves_it_undetermined():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ x", {"x": [1, 2, 3, 6, 7, 8], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    ax = fit.plot()
    x, estimates = ax.lines[0].get_xydata().T
    assert (estimates[x < 2.99] == 0).all() and (estimates[x > 6.01] == 1).all()
    assert np.isnan(estimates[(x > 3.01) & (x < 5.99)]).all()
    assert "No estimate at some values of x" in get_figure_text(ax) and "separation" in get_figure_text(ax)


@pytest.mark.parametrize("breaks", [[0, 5, 10, 15], [0, 5, 5.5, 10, 15]])  # no row is in (5, 5.5]
def test_binned_term_is_drawn_as_steps(shifted, breaks):
    ax = gk.glm(f"y ~ cut(x, {breaks})", shifted).plot()
    x, estimates = ax.lines[0].get_xydata().T
    bin_means = shifted.y.groupby(pd.cut(shifted.x, breaks), observed=False).mean()
    assert_allclose(estimates, bin_means.to_numpy()[pd.cut(x, breaks).codes])


def test_bands_use_cluster_degrees_of_freedom(nested):
    fit = gk.glm("y ~ x", nested, cluster="site")
    ax = fit.plot()
    expected = fit.predict(x=ax.lines[0].get_xdata())
    assert_allclose(get_band_edges(ax)[0], expected[["conf_low", "conf_high"]].T)
    # Nine clusters give at most 8 degrees of freedom, whose t quantile is 2.306.
    assert ((expected.conf_high - expected.estimate) / expected.std_error > 2.3).all()


@pytest.mark.parametrize("as_array", [False, True])
def test_offset_argument_is_drawn_as_rates(sample, as_array):
    sample["log_n"] = np.log(sample.n)
    ax = gk.glm("count ~ x", sample, "poisson", offset=sample.log_n.to_numpy() if as_array else "log_n").plot()
    expected = gk.glm("count ~ x + offset(log(n))", sample, "poisson").plot()
    assert_allclose(get_scatter_points(ax)[0][:, 1], sample["count"] / sample.n)
    assert_allclose(ax.lines[0].get_xydata(), expected.lines[0].get_xydata())


def test_band_with_inestimable_standard_error_is_explained(sample):
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ x + g", sample, cluster="g")
    assert "No interval, because its standard error is not estimable" in get_figure_text(fit.plot("x", hue="g"))
