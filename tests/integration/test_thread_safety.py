"""A fit neither changes the process's warning filters nor lets a warning from statsmodels through."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from statsmodels.genmod.generalized_linear_model import GLM

import glmkit as gk

DATA = {
    "x": np.arange(8.0),
    "g": list("aabbccdd"),
    "event": [0, 0, 1, 0, 1, 0, 1, 1],
    "step": [0, 0, 0, 0, 1, 1, 1, 1],
    "count": [1, 4, 2, 9, 3, 14, 6, 30],
}
MODELS = [
    ("event ~ x", "binomial", {}),
    ("event ~ g", "binomial", {}),
    ("step ~ x", "binomial", {}),
    ("event ~ x", "binomial", {"guess": 0.25}),
    ("event ~ x", "binomial", {"method": "firth"}),
    ("I(2 * x) ~ x", "gaussian", {}),
    ("count ~ C(x)", "poisson", {}),
    ("count ~ x", "gamma", {}),
    ("count ~ x", "poisson", {"link": "identity"}),
    ("count ~ poly(x, 2)", "negbin", {}),
    ("count ~ bs(x, df=4)", "gaussian", {"vcov": "HC3"}),
    ("count ~ x", "gaussian", {"cluster": "g"}),
    ("count ~ event", "ordinal", {}),
    ("g ~ x", "multinomial", {}),
]


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_concurrent_fits_keep_warning_filters():
    expected = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: gk.glm(model[0], DATA, model[1], **model[2]), MODELS * 4))
    assert warnings.filters == expected


@pytest.mark.parametrize(("formula", "family", "options"), MODELS)
def test_fit_issues_no_foreign_warning_and_suppresses_none(formula, family, options, monkeypatch, recwarn):
    gk.glm(formula, DATA, family, **options)  # imports can enter catch_warnings, once
    callers, enter = [], warnings.catch_warnings.__enter__

    def record_caller(context):
        callers.append(sys._getframe(1).f_code.co_qualname)
        return enter(context)

    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", record_caller)
        gk.glm(formula, DATA, family, **options).params  # noqa: B018
    assert callers == []
    assert {warning.category for warning in recwarn} <= {gk.GlmkitWarning}


@pytest.mark.parametrize(("formula", "family"), [("event ~ x", "binomial"), ("I(2 * x) ~ x", "gaussian")])
def test_small_fit_uses_statsmodels_glm(formula, family, monkeypatch):
    models, fit_glm = [], GLM.fit

    def record_model(model, **options):
        models.append(model)
        return fit_glm(model, **options)

    monkeypatch.setattr(GLM, "fit", record_model)
    assert gk.glm(formula, DATA, family)._model.solution.engine == "statsmodels"
    assert models


def test_first_fit_adds_no_warning_filter():
    script = (
        "import sys, warnings, glmkit; fit = glmkit.glm; expected = list(warnings.filters);"
        "fit('y ~ x', {'x': [1, 2, 3, 4], 'y': [0, 1, 0, 1]}, 'binomial');"
        "assert 'statsmodels' in sys.modules; assert warnings.filters == expected, warnings.filters"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
