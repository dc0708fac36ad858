"""Surfaces, forest plots, diagnostic panels and bars of scores, against the tables that they draw."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from artists import close_figures, get_figure_text, get_legend_labels, get_scatter_points, get_segments  # noqa: F401
from mpl_toolkits.mplot3d import Axes3D
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk


def test_surface_matches_predictions_and_fitted_values(sample, monkeypatch):
    surfaces = []
    monkeypatch.setattr(Axes3D, "plot_surface", lambda _, *mesh, **style: surfaces.append(mesh))
    fit = gk.glm("count ~ x * z + g", sample, "poisson")
    ax = fit.plot_surface("x", "z", at={"g": "c"})
    ((x, z, height),) = surfaces
    assert_allclose(height.ravel(), fit.predict({"x": x.ravel(), "z": z.ravel(), "g": "c"}).estimate)
    stems = np.asarray(ax.collections[0]._segments3d)
    assert_allclose(stems[:, 0], sample[["x", "z", "count"]])
    assert_allclose(stems[:, 1, 2], fit.fittedvalues)
    assert "g = c" in get_figure_text(ax)


def test_each_outcome_has_surface(sample):
    ax = gk.glm("g ~ x + z", sample, "multinomial").plot_surface("x", "z")
    assert len(ax.collections) == 3 and get_legend_labels(ax) == ["a", "b", "c"]


def test_surface_rejects_factor(sample):
    with pytest.raises(gk.DataError, match="'g' is a factor"):
        gk.glm("y ~ x + g", sample).plot_surface("x", "g")


@pytest.mark.parametrize("exp", [False, True])
def test_forest_plot_matches_coefficient_table(sample, exp):
    fit = gk.glm("hit ~ x + g", sample, "binomial")
    ax, table = fit.plot_coefs(exp=exp, level=0.9), fit.coefs(exp=exp, level=0.9)[1:]
    reference, estimates = ax.lines
    assert [label.get_text().strip() for label in ax.get_yticklabels()] == ["x", "g", "a", "b", "c"]
    assert estimates.get_ydata().tolist() == [0, 3, 4]
    assert ax.get_xlabel() == ("Odds ratio (90% CI)" if exp else "Log odds ratio (90% CI)")
    assert_allclose(estimates.get_xdata(), table.estimate)
    assert_allclose(get_segments(ax)[0][:, :, 0], table[["conf_low", "conf_high"]])
    assert (reference.get_xdata()[0], ax.get_xscale()) == ((1, "log") if exp else (0, "linear"))


def test_forest_plot_omits_cut_points_by_default():
    fit = gk.glm("Sat ~ Cont", gk.dataset("housing"), "ordinal", freq="Freq")
    assert [len(fit.plot_coefs(intercept=intercept).lines[1].get_xdata()) for intercept in (False, True)] == [1, 3]


def test_nonfinite_coefficients_are_annotated():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ g + h", {"g": list("aabbcc"), "h": list("uuuuvv"), "y": [2, 4, 0, 0, 5, 7]}, "poisson")
    assert [text.get_text() for text in fit.plot_coefs(exp=True).texts[:2]] == ["← diverges", "not estimable"]


def test_diagnostic_panels_match_augmented_table(sample):
    fit = gk.glm("y ~ x + z", sample, "gamma", link="log")
    (pattern, normal), (spread, leverage) = fit.plot_checks()
    table = fit.augment()
    assert_allclose(get_scatter_points(pattern)[0], table[["fitted", "std_residual"]])
    assert_allclose(get_scatter_points(spread)[0][:, 1], np.sqrt(table.std_residual.abs()))
    assert_allclose(get_scatter_points(leverage)[0], table[["leverage", "std_residual"]])
    assert_allclose(get_scatter_points(normal)[0][:, 0], stats.norm.ppf((table.std_residual.rank() - 0.5) / len(table)))
    row_labels = [text.get_text() for text in leverage.texts if text.get_text()]
    assert row_labels == [str(row) for row in table.cooks_distance.nlargest(3).index]


@pytest.mark.parametrize(("response", "family"), [("hit", "binomial"), ("count", "poisson"), ("g", "multinomial")])
def test_discrete_response_uses_quantile_residuals(sample, response, family):
    fit = gk.glm(f"{response} ~ x", sample, family)
    assert_allclose(get_scatter_points(fit.plot_checks(seed=3)[0, 0])[0][:, 1], fit.residuals("quantile", seed=3))


def test_quasi_family_uses_deviance_residuals(sample):
    fit = gk.glm("count ~ x", sample, "quasipoisson")
    assert_allclose(get_scatter_points(fit.plot_checks()[0, 0])[0][:, 1], fit.augment().std_residual)


@pytest.mark.parametrize("lazy", [False, True])
def test_influential_row_is_labeled_in_large_data(lazy):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2)), columns=["x", "y"])
    data.loc[31_234] = [6, 40]
    leverage = gk.glm("y ~ x", dd.from_pandas(data, npartitions=3) if lazy else data).plot_checks()[1, 1]
    assert len(get_scatter_points(leverage)[0]) == 5_000
    assert leverage.texts[0].get_text() == "31234"


def test_score_bars_match_comparison_table(sample):
    comparison = gk.compare({"line": gk.glm("y ~ x", sample), "plane": gk.glm("y ~ x + z", sample)})
    ax = comparison.plot_scores("mse")
    assert_allclose([bar.get_height() for bar in ax.patches], comparison.table.mse)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["line", "plane"]
    with pytest.raises(gk.DataError, match="cv=10"):
        comparison.plot_scores("cv_mse")


def test_cross_validated_scores_are_points_with_standard_errors(sample):
    formulas = ["y ~ x", "y ~ x + z"]
    comparison = gk.compare([gk.glm(formula, sample) for formula in formulas], cv="loo")
    ax = comparison.plot_scores()
    assert not ax.patches and ax.get_ylabel() == "Cross-validated MSE"
    for index, columns in enumerate([["x"], ["x", "z"]]):
        design = np.column_stack([np.ones(len(sample)), sample[columns]])
        hat_matrix = design @ np.linalg.pinv(design)
        squared_errors = ((sample.y - hat_matrix @ sample.y) / (1 - np.diag(hat_matrix))) ** 2
        mean, std_error = squared_errors.mean(), stats.sem(squared_errors)
        assert_allclose(ax.lines[0].get_ydata()[index], mean)
        assert_allclose(get_segments(ax)[0][index, :, 1], [mean - std_error, mean + std_error])
    assert_allclose([bar.get_height() for bar in comparison.plot_scores("mse").patches], comparison.table.mse)


def test_collection_in_place_of_name_raises_data_error(sample):
    fit = gk.glm("y ~ x + z", sample)
    with pytest.raises(gk.DataError, match="list"):
        fit.plot_surface(["x"], "z")
    with pytest.raises(gk.DataError, match="list"):
        gk.compare([fit, gk.glm("y ~ x", sample)]).plot_scores(["aic"])
