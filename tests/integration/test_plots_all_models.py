"""Every plot, on every kind of model, draws that model's own numbers or raises an error with the reason."""

from dataclasses import fields
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from artists import close_figures, get_band_edges, get_figure_text, get_scatter_points, get_segments  # noqa: F401
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D
from numpy.testing import assert_allclose
from scipy import special

import glmkit as gk
from glmkit._model.fitted_model import FittedModel

INTERVAL_COLUMNS = ["estimate", "conf_low", "conf_high"]
MODELS = {
    "gaussian": ("y ~ x + z + g", "gaussian", {"weights": "w"}),
    "clustered": ("hit ~ ns(x, 3) + z + g", "binomial", {"cluster": "subject"}),
    "ordinal": ("grade ~ x + z + g", "ordinal", {"freq": "n"}),
    "multinomial": ("grade ~ x + z + g", "multinomial", {}),
    "mixed-linear": ("y ~ x + z + g + (x | subject)", "gaussian", {}),
    "mixed-crossed": ("hit ~ x + z + g + (1 | subject) + (1 | item)", "binomial", {}),
    "mixed-ordinal": ("grade ~ x + z + g + (1 | subject)", "ordinal", {}),
    "zero-inflated": ("count ~ x + z + g", "negbin", {"zero_inflation": "~ z"}),
    "hurdle": ("cost ~ x + z + g", "gamma", {"link": "log", "hurdle": "~ z"}),
    "dispersion": ("y ~ x + z + g", "gaussian", {"dispersion": "~ z"}),
    "beta": ("share ~ x + z + g", "beta", {}),
    "smooth": ("hit ~ s(x) + z + g", "binomial", {}),
    "smooth-by": ("y ~ s(x, by=g, k=5) + z + g", "gaussian", {}),
    "mixed-smooth": ("y ~ s(x, k=5) + z + g + (1 | subject)", "gaussian", {}),
    "mixed-zero-inflated": ("count ~ x + z + g + (1 | subject)", "poisson", {"zero_inflation": "~ 1"}),
}


@cache
def simulate_data():
    rng, row_count = np.random.default_rng(1), 360
    subject, item = np.arange(row_count) % 12, np.arange(row_count) // 12 % 10
    x, z, g = rng.uniform(0, 3, row_count), rng.normal(size=row_count), rng.choice(["a", "b"], row_count)
    effects = rng.normal(size=12)[subject] * (0.6 + 0.1 * x) + 0.6 * rng.normal(size=10)[item]
    eta = np.sin(x) + 0.4 * z + 0.3 * (g == "b") + effects - 0.5
    y, is_positive = eta + rng.normal(size=row_count), rng.random(row_count) > special.expit(z - 1)
    return pd.DataFrame({"x": x, "z": z, "g": g, "subject": subject, "item": item, "y": y}).assign(
        arm=np.where(subject % 2, "drug", "placebo"),
        w=rng.uniform(0.5, 2, row_count),
        n=rng.integers(1, 3, row_count),
        hit=rng.binomial(1, special.expit(eta)),
        count=rng.poisson(np.exp(eta + 1)) * is_positive,
        cost=np.exp(y / 2) * is_positive,
        share=special.expit(y / 2),
        grade=pd.qcut(y, 3, labels=["low", "mid", "high"]),
    )


@cache
def fit_model(name):
    formula, family, options = MODELS[name]
    return gk.glm(formula, simulate_data(), family, **options)


def remove_rows(fit):
    """Return a fit with the same estimates and summaries, and no training data."""
    source = fit._model

    class ModelWithoutRows(FittedModel):
        loglik, null_deviance, nesting = source.loglik, source.null_deviance, source.nesting

        def get_column_summary(self, name):
            assert name in source.design.formula.variables
            return source.get_column_summary(name)

    return gk.Fit(ModelWithoutRows(**{field.name: getattr(source, field.name) for field in fields(FittedModel)}))


def check_curves(fit, name, has_rows):
    ax = remove_rows(fit).plot("x") if not has_rows else fit.plot("x")
    expected = fit.predict(x=ax.lines[0].get_xdata(), random_effects="average").to_dict("series")
    estimate, lower, upper = (expected[key].to_numpy().reshape(-1, len(ax.lines)).T for key in INTERVAL_COLUMNS)
    assert_allclose([line.get_ydata() for line in ax.lines], estimate)
    assert_allclose(get_band_edges(ax), np.stack([lower, upper], axis=1))
    assert bool(get_scatter_points(ax)) == has_rows
    assert ("population means" in get_figure_text(ax)) == name.startswith("mixed")


def check_surface(fit, name, has_rows):
    surfaces = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Axes3D, "plot_surface", lambda _, *mesh, **style: surfaces.append(mesh))
        (fit if has_rows else remove_rows(fit)).plot_surface("x", "z", at={"g": "a"})
    x, z, _ = surfaces[0]
    expected = fit.predict({"x": x.ravel(), "z": z.ravel(), "g": "a"}, random_effects="average")
    assert_allclose(np.stack([mesh[2] for mesh in surfaces], axis=-1).ravel(), expected.estimate)


def check_terms(fit, name, has_rows):
    ax = np.ravel((fit if has_rows else remove_rows(fit)).plot_terms("x"))[0]
    line = ax.lines[0]
    link = fit.predict(x=line.get_xdata(), g="a", scale="link").estimate.to_numpy()
    link = link.reshape(len(line.get_xdata()), -1)[:, 0]
    if MODELS[name][1] == "ordinal":  # the cumulative log odds are a cut point minus the linear predictor
        link = -link
    assert_allclose(line.get_ydata() - line.get_ydata()[0], link - link[0], atol=1e-8)
    assert any(map(len, get_scatter_points(ax))) == has_rows


def check_coefs(fit, name, has_rows):
    ax, table = (fit if has_rows else remove_rows(fit)).plot_coefs(), fit.coefs()
    table = table[table.term.isin(["x", "z", "g[T.b]"])]
    assert_allclose(ax.lines[1].get_xdata(), table.estimate)
    assert_allclose(get_segments(ax)[0][:, :, 0], table[["conf_low", "conf_high"]])


def check_random_effects(fit, name, has_rows):
    plot = (fit if has_rows else remove_rows(fit)).plot_random_effects
    if not name.startswith("mixed"):
        with pytest.raises(gk.FitError, match="random"):
            plot()
        return
    panels = fit.get_random_effects().groupby(["group", "term"], sort=False)
    for ax, (_, rows) in zip(np.ravel(plot()), panels, strict=True):
        rows = rows.sort_values("estimate", kind="stable")
        assert_allclose(ax.lines[0].get_xdata(), rows.estimate)
        assert_allclose(get_segments(ax)[0][:, :, 0], rows[["conf_low", "conf_high"]])
        assert [label.get_text() for label in ax.get_yticklabels()] == rows.level.astype(str).tolist()


def check_classification(fit, name, has_rows):
    plotted, new = (fit, None) if has_rows else (remove_rows(fit), simulate_data())
    if MODELS[name][1] != "binomial":
        for plot in (plotted.plot_roc, plotted.plot_calibration):
            with pytest.raises(gk.FitError, match="binary response"):
                plot(new)
        return
    line = plotted.plot_roc(new).lines[0]
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(fit.compute_metrics()["auc"])
    assert plotted.plot_calibration(new, bins=1).lines[0].get_xdata() == pytest.approx([fit.fittedvalues.mean()])


def check_diagnostics(fit, name, has_rows):
    if not has_rows:
        with pytest.raises(gk.FitError, match="rows"):
            remove_rows(fit).plot_checks()
        return
    fitted, residuals = get_scatter_points(fit.plot_checks()[0, 0])[0].T
    assert len(fitted) == fit.nobs and 0.7 < residuals.std() < 2
    if "grade" not in fit.formula:
        assert_allclose(fitted, fit.fittedvalues)


CHECKS = [
    check_curves,
    check_surface,
    check_terms,
    check_coefs,
    check_random_effects,
    check_classification,
    check_diagnostics,
]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("check", CHECKS)
def test_plot_draws_model_or_raises(check, name):
    for has_rows in (True, False):
        check(fit_model(name), name, has_rows)


@pytest.mark.parametrize(("role", "lazy"), [("hue", False), ("col", False), ("hue", True)])
def test_group_curve_uses_own_effects_and_own_covariates(role, lazy):
    data = simulate_data()
    fit = gk.glm("y ~ x + arm + (x | subject)", dd.from_pandas(data, 3) if lazy else data)
    lines = [line for ax in np.ravel(fit.plot("x", **{role: "subject"})) for line in ax.lines]
    for line, ((subject, arm), rows) in zip(lines, data.groupby(["subject", "arm"]), strict=True):
        expected = fit.predict({"x": line.get_xdata(), "arm": arm, "subject": subject})
        assert_allclose(line.get_ydata(), expected.estimate)
        assert_allclose(line.get_xdata()[[0, -1]], [rows.x.min(), rows.x.max()])


def test_group_curves_need_no_rows():
    fit = fit_model("mixed-crossed")
    ax = remove_rows(fit).plot("x", hue="subject", at={"z": 0, "g": "a"})
    for subject, line in enumerate(ax.lines):
        assert_allclose(
            line.get_ydata(), fit.predict({"x": line.get_xdata(), "z": 0, "g": "a", "subject": subject}).estimate
        )
    assert len(ax.lines) == 12 and ax.get_ylabel().endswith("typical item")


def test_typical_curve_is_named_on_axis():
    fit = fit_model("mixed-crossed")
    ax = fit.plot("x", random_effects="zero", note=False)
    assert_allclose(ax.lines[0].get_ydata(), fit.predict(x=ax.lines[0].get_xdata(), random_effects="zero").estimate)
    assert " ".join(ax.get_ylabel().split()).endswith("typical subject and item")


def test_inverse_link_defaults_to_named_typical_curve():
    data = simulate_data()
    fit = gk.glm("amount ~ x + (1 | subject)", data.assign(amount=10 + data.y), "gamma")
    assert fit.plot("x").get_ylabel().endswith("typical subject")
    with pytest.raises(gk.GlmkitError, match='link="log"'):
        fit.plot("x", random_effects="average")


@pytest.mark.parametrize(
    ("name", "part", "label"),
    [
        ("zero-inflated", "zero", "P(extra zero in count)"),
        ("zero-inflated", "mean", "count, mean part"),
        ("hurdle", "zero", "P(cost = 0)"),
        ("dispersion", "dispersion", "y, variance"),
    ],
)
def test_part_is_drawn_alone(name, part, label):
    fit = fit_model(name)
    ax = fit.plot("z", part=part)
    assert_allclose(ax.lines[0].get_ydata(), fit.predict(z=ax.lines[0].get_xdata(), part=part).estimate)
    assert ax.get_ylabel() == label and not get_scatter_points(ax)
    table = fit.coefs().query("part == @part and term != 'Intercept'")
    assert_allclose(fit.plot_coefs(part=part).lines[1].get_xdata(), table.estimate)


def test_count_diagnostics_show_observed_and_expected_frequencies():
    data = simulate_data().query("count < 30")
    fit = gk.glm("count ~ x", data, "poisson")
    ax = fit.plot_checks()[1, 0]
    assert [bar.get_height() for bar in ax.patches[:3]] == [(data["count"] == count).sum() for count in range(3)]
    assert ax.lines[0].get_ydata()[0] == pytest.approx(np.exp(-fit.fittedvalues).sum())


def test_random_effect_panel_is_selected_and_labeled():
    ax = remove_rows(fit_model("mixed-crossed")).plot_random_effects(
        "item", labels={"item": "Word", ("item", 3): "cat"}
    )
    assert ax.get_ylabel() == "Word" and "cat" in [label.get_text() for label in ax.get_yticklabels()]
    with pytest.raises(gk.DataError, match="'subject', 'item'"):
        fit_model("mixed-crossed").plot_random_effects("items")


def test_smooth_of_two_variables_is_drawn_as_contours(monkeypatch):
    meshes, draw_contours = [], Axes.contourf
    monkeypatch.setattr(
        Axes, "contourf", lambda ax, *mesh, **style: meshes.append(mesh) or draw_contours(ax, *mesh, **style)
    )
    fit = gk.glm("y ~ s(x, z, k=10)", simulate_data())
    fit.plot_terms()
    ((x, z, effects),) = meshes
    expected = fit.predict(gk.expand_grid(z=z, x=x)).estimate - fit.params["Intercept"]
    assert_allclose(effects.to_numpy().ravel(), expected, atol=1e-8)
