"""Signatures, keyword collisions, invalid names and hints, across the public interface."""

import inspect
import pickle
import pydoc
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import glmkit as gk
from glmkit._equivalents import EQUIVALENTS


def list_public_callables():
    for name in gk.__all__:
        value = getattr(gk, name)
        if inspect.isfunction(value):
            yield value
        elif not issubclass(value, Exception):
            yield value
            for member_name, member in inspect.getmembers(value):
                is_from_scikit_learn = str(getattr(member, "__module__", "")).startswith("sklearn")
                is_method = callable(member) or inspect.isdatadescriptor(member) or hasattr(member, "func")
                if is_method and not member_name.startswith("_") and not is_from_scikit_learn:
                    yield getattr(member, "fget", getattr(member, "func", member))


@pytest.fixture(scope="module")
def owners():
    births = gk.dataset("birthwt")
    fit = gk.glm("low ~ age + lwt + factor(race)", births, "binomial")
    pca = gk.pca(births, "~ age + lwt + bwt")
    yield {"glmkit": gk, "Fit": fit, "Comparison": gk.compare([fit]), "PCAFit": pca}
    plt.close("all")


@pytest.mark.parametrize("function", list(list_public_callables()), ids=lambda function: function.__qualname__)
def test_annotations_resolve(function):
    parameters = set(inspect.signature(function).parameters) - {"self"}
    hints = typing.get_type_hints(function.__init__ if inspect.isclass(function) else function)
    assert set(hints) == parameters | {"return"}


def test_version_matches_project_metadata():
    metadata = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    assert gk.__version__ == metadata["project"]["version"]


@pytest.mark.parametrize("owner", ["Fit", "Comparison"])
def test_help_lists_plot_arguments(owners, owner):
    assert "jitter: " in pydoc.plain(pydoc.render_doc(owners[owner].plot))


def test_import_loads_no_plotting_or_optional_library():
    code = (
        "import sys, glmkit; print([m for m in ('matplotlib', 'statsmodels', 'sklearn', 'dask') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


# For each call: its required arguments, and the parameters that take a name.
CALLS = {
    "glmkit.glm": (
        {"formula": "dist ~ speed", "data": gk.dataset("cars")},
        "family link weights freq offset subset method vcov cluster missing engine",
    ),
    "glmkit.dataset": ({}, "name"),
    "Fit.coefs": ({}, "ci"),
    "Fit.residuals": ({}, "kind"),
    "Fit.predict": ({}, "scale interval"),
    "Fit.anova": ({}, "type"),
    "Fit.means": ({"term": "race"}, "term by scale"),
    "Fit.contrasts": ({"term": "race"}, "term by ref adjust"),
    "Fit.slopes": ({"term": "age"}, "term by"),
    "Fit.threshold": ({"term": "age"}, "term by"),
    "Fit.bootstrap": ({"n": 2}, "kind"),
    "Fit.plot": ({"x": "age"}, "x hue col row scale"),
    "Fit.plot_surface": ({"x": "age", "y": "lwt"}, "x y"),
    "Fit.plot_coefs": ({}, "ci"),
    "Comparison.plot": ({"x": "age"}, "x hue col row scale"),
    "Comparison.plot_scores": ({}, "score"),
    "PCAFit.plot_biplot": ({}, "hue"),
    "PCAFit.plot_axes": ({"x": "age", "y": "lwt"}, "x y"),
}


@pytest.mark.parametrize(("call", "parameter"), [(call, name) for call in CALLS for name in CALLS[call][1].split()])
def test_collection_in_place_of_name_raises_data_error(owners, call, parameter):
    owner, method = call.split(".")
    for value in ([["age"], ["lwt"]], {"age": ["lwt"]}, [{"age": 1}]):
        with pytest.raises(gk.DataError):
            getattr(owners[owner], method)(**CALLS[call][0] | {parameter: value})


@pytest.mark.parametrize("value", [["age", "lwt"], {"age": 1}])
def test_grid_rejects_collection_as_name(owners, value):
    with pytest.raises(gk.DataError, match="grid"):
        owners["Fit"].grid(value)


def test_predict_rejects_list_as_new_data(owners):
    with pytest.raises(gk.DataError, match="list"):
        owners["Fit"].predict(["age", "lwt"])


@pytest.mark.parametrize("owner", EQUIVALENTS)
def test_foreign_name_raises_attribute_error_with_equivalent(owners, owner):
    for names, equivalent in EQUIVALENTS[owner].items():
        for name in names.split():
            assert not hasattr(owners[owner], name)
            with pytest.raises(AttributeError) as error:
                getattr(owners[owner], name)
            assert equivalent in str(error.value)


def test_unknown_attribute_has_standard_message(owners):
    with pytest.raises(AttributeError, match="^'Fit' object has no attribute 'parameters'$"):
        _ = pickle.loads(pickle.dumps(owners["Fit"])).parameters


def test_compare_with_positional_fits_shows_list_form(owners):
    with pytest.raises(gk.DataError, match=r"gk\.compare\(\[a, b\]\)"):
        gk.compare(owners["Fit"], owners["Fit"])


@pytest.mark.parametrize("name", ["level", "scale", "interval", "new", "at", "weights", "offset", "self", "values"])
def test_predictor_may_have_parameter_name(sample, name):
    fit = gk.glm(f"y ~ z + {name}", sample.rename(columns={"x": name}))
    expected = gk.glm("y ~ z + x", sample).predict(z=[0, 1], x=[2, 3])["estimate"]
    values = {"z": [0, 1], name: [2, 3]}
    for table in (fit.predict(**values), fit.predict(at=values), fit.predict(fit.grid(**values))):
        assert_allclose(table["estimate"], expected)


def test_ambiguous_level_shows_both_spellings(sample):
    data = sample.assign(level=sample["x"] / 5)
    fit, renamed = gk.glm("y ~ level", data), gk.glm("y ~ u", data.rename(columns={"level": "u"}))
    for level in (0.8, 0.95):
        with pytest.raises(gk.DataError, match=rf"at=\{{'level': {level}\}}.*predict\(new, level={level}\)"):
            fit.predict(level=level)
    expected = renamed.predict(u=0.5, level=0.8)["conf_low"]
    assert_allclose(fit.predict(at={"level": 0.5}, level=0.8)["conf_low"], expected)
    assert_allclose(fit.predict({"level": [0.5]}, level=0.8)["conf_low"], expected)
    assert_allclose(fit.predict(pd.Series({"level": 0.5}), level=0.8)["conf_low"], expected)
    assert_allclose(fit.predict("level", level=0.8)["conf_low"], renamed.predict("u", level=0.8)["conf_low"])


def test_factor_named_scale_is_ambiguous_only_for_shared_value(sample):
    data = sample.assign(scale=np.where(sample["h"] == "u", "link", "other"))
    fit = gk.glm("count ~ scale", data, "poisson")
    with pytest.raises(gk.DataError, match="ambiguous"):
        fit.predict(scale="link")
    assert_allclose(fit.predict(scale="other")["estimate"], data.query("scale == 'other'")["count"].mean())
    assert_frame_equal(fit.predict(scale="response"), fit.predict())


def test_predict_passes_weights_to_prediction_interval(sample):
    fit = gk.glm("y ~ x", sample, weights="w")
    expected = fit.predict({"x": [2], "w": [4]}, interval="prediction")
    assert_allclose(fit.predict(x=2, interval="prediction", weights=4)["conf_high"], expected["conf_high"])


@pytest.mark.parametrize(("keyword", "expected"), [("ziformula", "zero_inflation="), ("nAGQ", "quadrature_points=")])
def test_foreign_keyword_names_its_equivalent(keyword, expected):
    with pytest.raises(TypeError, match=expected):
        gk.glm("dist ~ speed", gk.dataset("cars"), **{keyword: 1})
