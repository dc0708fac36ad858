"""A loaded model gives the results of the fit that was saved, or says that it has no rows."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from saved_models import FUNCTIONS, MODELS, compute_predictions, create_new_rows, get_fit, save_fit, simulate_data

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")

LOADING_SCRIPT = """
import pickle, sys
from pathlib import Path
sys.path.insert(0, sys.argv[2])
import glmkit as gk
from saved_models import FUNCTIONS, compute_predictions, create_new_rows
directory = Path(sys.argv[1])
models = {path.stem: gk.load_model(path, FUNCTIONS) for path in directory.glob("*.json")}
results = {name: compute_predictions(model, create_new_rows()) for name, model in models.items()}
(directory / "results.pickle").write_bytes(pickle.dumps(results))
"""
ARGUMENTS = {
    "compute_metrics": (),
    "contrasts": ("g",),
    "derive": (lambda params: params.to_numpy().sum(),),
    "grid": ("x",),
    "means": ("g",),
    "plot_surface": ("x", "z"),
    "test": ("x = 0",),
    "threshold": ("x", 0.6),
}
NEEDS_ROWS = {
    *(
        "augment",
        "bootstrap",
        "check",
        "compute_metrics",
        "design_matrix",
        "fittedvalues",
        "passes",
        "plot_calibration",
    ),
    *("plot_checks", "plot_roc", "predict", "residuals", "simulate", "slopes", "to_statsmodels", "update", "vif"),
}
PUBLIC_MEMBERS = [name for name in dir(gk.Fit) if not name.startswith("_") and name != "save_model"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name in MODELS:
        save_fit(name, directory)
    return directory


@pytest.fixture(scope="module")
def loaded_predictions(directory):
    subprocess.run([sys.executable, "-c", LOADING_SCRIPT, directory, Path(__file__).parents[1]], check=True)
    return pickle.loads((directory / "results.pickle").read_bytes())


def assert_same_result(actual, expected, exact=True):
    tolerances = {"check_exact": True} if exact else {"rtol": 1e-10, "atol": 1e-12}
    if isinstance(expected, pd.DataFrame):
        assert_frame_equal(actual, expected, **tolerances)
    elif isinstance(expected, pd.Series):
        assert_series_equal(actual, expected, **tolerances)
    else:
        assert str(actual) == str(expected)


def call_member(fit, name):
    """The result, or the error."""
    try:
        member = getattr(fit, name)
        return member(*ARGUMENTS.get(name, ())) if callable(member) else member
    except gk.GlmkitError as error:
        return error


def reload_model(model, tmp_path):
    model.save_model(tmp_path / "model.json")
    return gk.load_model(tmp_path / "model.json")


@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_identical_in_a_new_process(name, loaded_predictions):
    expected = compute_predictions(get_fit(name), create_new_rows())
    assert loaded_predictions[name].keys() == expected.keys()
    assert expected["response"]["estimate"].notna().any()
    for variant, frame in expected.items():
        assert_same_result(loaded_predictions[name][variant], frame, exact=name != "cr2_small_clusters")


@pytest.mark.parametrize("name", MODELS)
def test_every_member_matches_or_reports_missing_rows(name, directory):
    fit, loaded = get_fit(name), gk.load_model(directory / f"{name}.json", FUNCTIONS)
    for member in PUBLIC_MEMBERS:
        if member.startswith("plot") and member not in NEEDS_ROWS:
            continue
        actual = call_member(loaded, member)
        if member in NEEDS_ROWS or (member == "anova" and isinstance(actual, gk.FitError)):
            assert isinstance(actual, gk.FitError) and "loaded model has no rows" in str(actual), member
        else:
            exact = member != "anova" and name != "cr2_small_clusters"
            assert_same_result(actual, call_member(fit, member), exact)
    assert str(gk.make_table([loaded])) == str(gk.make_table([fit]))


@pytest.mark.parametrize("name", ["gaussian", "firth", "hc3", "cr2", "random_slope", "smooths"])
@pytest.mark.parametrize("anova_type", [1, 2])
def test_wald_and_least_squares_anova_need_no_rows(name, anova_type, directory):
    loaded = gk.load_model(directory / f"{name}.json")
    assert_same_result(loaded.anova(anova_type), get_fit(name).anova(anova_type), exact=False)


@pytest.mark.parametrize("name", ["separated", "ordinal", "zero_inflated", "random_slope", "smooths", "surface"])
def test_plots_draw_or_fail_as_for_the_fit(name, directory):
    loaded = gk.load_model(directory / f"{name}.json")
    for member in (member for member in PUBLIC_MEMBERS if member.startswith("plot") and member not in NEEDS_ROWS):
        result = call_member(loaded, member)
        if isinstance(result, Exception):
            assert str(result) == str(call_member(get_fit(name), member))
        else:
            assert np.ravel(result)[0].has_data()
        plt.close("all")


def test_curve_has_the_fitted_values_and_no_points(directory):
    ax = gk.load_model(directory / "gamma.json").plot("x")
    x, y = ax.lines[-1].get_data()
    plt.close(ax.figure)
    assert np.allclose(y, get_fit("gamma").predict(x=x)["estimate"])
    assert not any(type(collection).__name__ == "PathCollection" for collection in ax.collections)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.coefs(ci="profile"),
        lambda fit: fit.means("g", weights="proportional"),
        lambda fit: fit.get_variance_components(level=0.8),
        lambda fit: fit.plot("x", residuals=True),
        lambda fit: fit.plot_coefs(per_sd=True),
        lambda fit: gk.compare([fit, fit]),
    ],
)
def test_options_that_need_rows_say_so(call, directory):
    with pytest.raises(gk.FitError, match="loaded model has no rows"):
        call(gk.load_model(directory / "random_slope.json"))


def test_components_of_a_large_model_have_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("glmkit._storage.regression._MAX_GENERAL_PROFILE_SIZE", 100)
    loaded = reload_model(get_fit("glmm"), tmp_path)
    with pytest.warns(gk.GlmkitWarning, match="too large to profile"):
        table = loaded.get_variance_components()
    assert table["conf_low"].isna().all() and table["estimate"].gt(0).all()


def test_new_and_omitted_groups_and_metrics_match(directory):
    fit, loaded, rows = get_fit("crossed"), gk.load_model(directory / "crossed.json"), create_new_rows()
    for new in (rows.assign(subject=99), rows.drop(columns="item")):
        assert_same_result(loaded.predict(new), fit.predict(new))
    assert_same_result(loaded.compute_metrics(rows), fit.compute_metrics(rows))


def test_loaded_model_can_be_saved_again_and_pickled(directory, tmp_path):
    loaded, rows = gk.load_model(directory / "numpy.json"), create_new_rows()
    for copy in (reload_model(loaded, tmp_path), pickle.loads(pickle.dumps(loaded))):
        assert_same_result(copy.predict(rows), get_fit("numpy").predict(rows))


def test_dask_fit_saves_and_loaded_model_predicts_dask_rows(tmp_path):
    data = dd.from_pandas(simulate_data()[["count", "x", "z", "g", "subject"]], npartitions=2)
    fit = gk.glm("count ~ ns(x, 2) + np.abs(z) + g", data, "poisson", cluster="subject")
    loaded = reload_model(fit, tmp_path)
    assert_same_result(loaded.predict(data).compute(), fit.predict(data).compute())
    assert_same_result(loaded.means("g"), fit.means("g"))


def test_arrays_of_the_call_are_not_saved(tmp_path):
    data = simulate_data()
    extra, new = data["z"].to_numpy(), create_new_rows().assign(extra=0.5)
    fit = gk.glm("y ~ x + exp(extra)", data, weights=data["w"].to_numpy(), offset=data["n"].to_numpy() / 9)
    assert_same_result(reload_model(fit, tmp_path).predict(new, offset=1.0), fit.predict(new, offset=1.0))
    assert repr(float(extra[5])) not in (tmp_path / "model.json").read_text()


def test_estimator_result_saves(tmp_path):
    data = simulate_data()
    estimator = gk.FormulaRegressor("~ ns(x, 3) + g").fit(data[["x", "g"]], data["y"], sample_weight=data["w"])
    assert np.allclose(
        reload_model(estimator.result_, tmp_path).predict(data)["estimate"], estimator.predict(data[["x", "g"]])
    )


def test_large_design_uses_sparse_and_triangular_storage(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"g": np.arange(60_000) % 300, "a": rng.integers(0, 2, 60_000) > 0, "x": rng.normal(size=60_000)}
    )
    data = data.assign(b=rng.choice(["p", "q", "r"], 60_000), y=rng.normal(size=60_000))
    fit = gk.glm("y ~ factor(g) + a + b + x", data)
    assert_same_result(reload_model(fit, tmp_path).predict(data.head(50)), fit.predict(data.head(50)))
    assert (tmp_path / "model.json").stat().st_size < 7 * 304**2


@pytest.mark.parametrize("name", MODELS)
def test_file_is_strict_json_without_row_values(name, directory):
    numbers = set()
    document = json.loads(
        (directory / f"{name}.json").read_text(),
        parse_constant=pytest.fail,
        parse_float=lambda text: numbers.add(float(text)),
    )
    assert document["format_version"] == 1 and numbers
    for column in ("x", "z", "w", "y", "share"):
        interior_values = np.sort(simulate_data()[column])[1:-1]
        # A column's range in the fitted rows is saved, and a spline's knots can be values of its variable.
        assert len(numbers.intersection(interior_values)) <= 2, column


def test_file_size_does_not_depend_on_the_row_count(tmp_path):
    sizes = []
    for row_count in (200, 4000):
        data = simulate_data(2, row_count).assign(patient=lambda frame: "patient " + frame["subject"].astype(str))
        gk.glm("y ~ poly(x, 2) + bs(z, 4) + g", data, cluster="patient").save_model(tmp_path / "model.json")
        sizes.append(len(text := (tmp_path / "model.json").read_text()))
        assert "patient 3" not in text
    assert sizes[1] < 1.05 * sizes[0]


def test_labels_that_identify_rows_are_omitted(tmp_path):
    data = simulate_data().assign(text=lambda frame: frame["z"].map("{:.6f}".format))
    fit = gk.glm("y ~ as.numeric(text) + g", data)
    loaded = reload_model(fit, tmp_path)
    content = (tmp_path / "model.json").read_text()
    assert not any(f'"{text}"' in content for text in data["text"])
    assert_same_result(loaded.predict(data), fit.predict(data))
    with pytest.raises(gk.FitError, match="loaded model has no rows"):
        loaded.means("g")


def test_small_clusters_are_pooled_unless_coordinates_are_included(directory, tmp_path):
    fit = get_fit("cr2_small_clusters")
    assert "factors" not in json.loads((directory / "cr2_small_clusters.json").read_text())["covariance"]["cr2"]
    loaded = gk.load_model(directory / "cr2_small_clusters.json")
    assert_same_result(loaded.test("x = 0, g[T.b] = 0"), fit.test("x = 0, g[T.b] = 0"), exact=False)
    fit.save_model(tmp_path / "model.json", include_coordinates=True)
    assert_same_result(gk.load_model(tmp_path / "model.json").coefs(), fit.coefs())


def test_surface_needs_include_coordinates(directory, tmp_path):
    for model in (get_fit("surface"), gk.load_model(directory / "surface.json")):
        with pytest.raises(gk.DataError, match=r"s\(x, z, k=6\).*include_coordinates=True"):
            model.save_model(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


PCA_MEMBERS = ["summary", "loadings", "correlations", "contributions", "squared_cosines", "nobs"]


@pytest.mark.parametrize("supplementary", [None, ["y", "g", "band"]])
def test_pca_round_trip(supplementary, tmp_path):
    data, rows = simulate_data(), create_new_rows()
    pca = gk.pca(data, "~ x + gappy + log(w) + scale(n)", scale=True, n_components=3, supplementary=supplementary)
    loaded = reload_model(pca, tmp_path)
    for member in (*PCA_MEMBERS, "supplementary_correlations", "supplementary_centroids"):
        assert_same_result(call_member(loaded, member), call_member(pca, member))
    assert_same_result(loaded.transform(rows), pca.transform(rows))
    assert repr(loaded) == repr(pca)
    with pytest.raises(gk.FitError, match="needs the rows"):
        _ = loaded.scores


@pytest.mark.parametrize("method", ["varimax", "promax", "oblimin"])
def test_rotated_pca_round_trip(method, tmp_path):
    values = simulate_data()[["x", "z", "y", "count", "share"]].to_numpy()
    rotated = gk.pca(values, scale=True).rotate_components(2, method)
    loaded = reload_model(rotated, tmp_path)
    for member in ("loadings", "summary", "component_correlations"):
        assert_same_result(getattr(loaded, member), getattr(rotated, member))
    assert_same_result(reload_model(loaded, tmp_path).transform(values), rotated.transform(values))
