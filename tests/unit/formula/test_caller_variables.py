"""The caller's variables: how they are found, copied, pickled and read again by `update`."""

import functools
import pickle
import threading

import dask.dataframe as dd
import numpy as np
import patsy
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

MODULE_SOURCE = """
import functools
exponent = 2
def raise_to_power(x: UndefinedName) -> UndefinedName:
    return x ** exponent
def call_helper(x):
    with lock:
        return raise_to_power(x)
def recurse(x, depth=2):
    return recurse(x, depth - 1) if depth else raise_to_power(x)
@functools.cache
def get_exponent():
    return exponent
def call_cached(x):
    return x ** get_exponent()
class Power:
    def __call__(self, x: UndefinedName):
        return x ** exponent
instance = Power()
wrapped = functools.partial(raise_to_power)
"""


class MinMaxTransform:
    def memorize_chunk(self, x):
        self.minimum, self.maximum = x.min(), x.max()

    def memorize_finish(self):
        self.width = self.maximum - self.minimum

    def transform(self, x):
        return (x - self.minimum) / self.width


min_max = patsy.stateful_transform(MinMaxTransform)


def assert_same_means(fit, formula, data):
    expected = gk.glm(formula, data)
    assert len(fit.params) == len(expected.params)
    assert_allclose(fit.fittedvalues, expected.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize("function", ["raise_to_power", "call_helper", "recurse", "call_cached", "instance", "wrapped"])
def test_function_keeps_globals_from_time_of_fit(sample, function):
    namespace = {"__name__": "analysis", "glm": gk.glm, "sample": sample, "lock": threading.Lock()}
    exec(MODULE_SOURCE, namespace)
    fit = eval(f"glm('y ~ {function}(x)', sample)", namespace)
    namespace["exponent"] = 3
    expected = gk.glm("y ~ I(x^2)", sample).fittedvalues
    assert_allclose(fit.predict(sample)["estimate"], expected)
    if function not in ("call_helper", "instance"):  # pickle refuses a lock, and a class with undefined annotations
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict(sample)["estimate"], expected)


@pytest.mark.parametrize("convert", [np.asarray, list])
def test_array_does_not_shadow_called_function(sample, convert):
    offset, scale, C = convert(sample.z), convert(sample.x), convert(sample.g)  # noqa: F841
    fit = gk.glm("y ~ scale(scale) + C(C) + offset(offset)", sample[["y"]])
    assert_same_means(fit, "y ~ x + g + offset(z)", sample)
    assert_same_means(fit.update(". ~ . - C(C)"), "y ~ x + offset(z)", sample)


def test_function_of_caller_overrides_interaction(sample):
    def interaction(first, second):
        return first * second

    fit = gk.glm("y ~ interaction(x, z)", sample)
    assert_same_means(fit, "y ~ x:z", sample)
    assert len(fit.grid("x")) > len(sample)


@pytest.mark.parametrize("term", ["te(cr(x, df=3), cc(z, df=3), constraints='center')", "min_max(x)"])
def test_patsy_transform_survives_pickle(sample, term):
    restored = pickle.loads(pickle.dumps(gk.glm(f"y ~ {term}", sample)))
    matrix = patsy.dmatrix(term, sample)
    expected = matrix @ np.linalg.lstsq(matrix, sample.y)[0]
    assert_allclose(restored.predict(sample[:5])["estimate"], expected[:5])


def test_patsy_spline_predicts_partitions_and_no_rows(sample):
    fit = gk.glm("y ~ 0 + cr(x, df=4)", sample)
    assert_allclose(fit.predict(dd.from_pandas(sample, 3)).compute()["estimate"], fit.fittedvalues)
    assert fit.predict(sample[:0]).shape == (0, fit.predict(sample[:1]).shape[1])
    assert fit.predict({"x": [np.nan]})["estimate"].isna().all()


def test_update_reads_current_value_only_in_new_terms(sample):
    degree = 1
    fit = gk.glm("y ~ poly(x, degree)", sample)
    degree = 3
    assert_same_means(fit.update("y ~ poly(x, degree)"), "y ~ poly(x, 3)", sample)
    assert_same_means(fit.update(". ~ . - poly(x, degree) + poly(x, degree)"), "y ~ poly(x, 3)", sample)
    both = fit.update(". ~ . + poly(z, degree)")
    assert both.formula == "y ~ poly(x, degree) + poly(z, degree)"
    degree = 5  # noqa: F841
    assert_same_means(both, "y ~ x + poly(z, 3)", sample)
    assert_same_means(both.update(". ~ . + g"), "y ~ x + poly(z, 3) + g", sample)
    assert_same_means(both.update(". ~ . - poly(x, degree)"), "y ~ poly(z, 3)", sample)


def test_update_aliases_variable_of_term_with_same_text(sample):
    fit = gk.glm("y ~ 1", sample)
    for power in (1, 2, 2, 3, 1):  # noqa: B007
        fit = fit.update(". ~ . + I(x^power)")
    assert fit.formula == "y ~ I(x ** power) + I(x ** power_2) + I(x ** power_3)"
    assert_same_means(fit, "y ~ poly(x, 3)", sample)


def test_update_keeps_array_and_function_of_kept_terms(sample):
    values, convert = sample.x.to_numpy(), np.sqrt
    fit = gk.glm("y ~ values + convert(w)", sample)
    assert len(fit.update(". ~ . + values + convert(w)").params) == 3
    values, convert = sample.z.to_numpy(), functools.partial(np.log)  # noqa: F841
    updated = fit.update(". ~ . + exp(values) + convert(n)")
    assert_same_means(updated, "y ~ x + sqrt(w) + exp(z) + log(n)", sample)
    assert_same_means(fit.update("y ~ values"), "y ~ z", sample)


def test_update_keeps_variable_of_wrapped_response(sample):
    shift = 1
    fit = gk.glm("y + shift ~ x", sample)
    shift = 10  # noqa: F841
    assert_same_means(fit.update("log(. + shift) ~ ."), "log(y + 11) ~ x", sample)


def test_cross_validation_keeps_value_of_each_term(sample):
    df = 2
    fit = gk.glm("y ~ ns(x, df)", sample)
    df = 4  # noqa: F841
    fits = {"updated": fit.update(". ~ . + ns(z, df)"), "direct": gk.glm("y ~ ns(x, 2) + ns(z, 4)", sample)}
    scores = gk.compare(fits, cv=3, seed=1).table.filter(like="cv_")
    assert np.isfinite(scores.to_numpy()).all() and scores.size
    assert_allclose(scores.iloc[0], scores.iloc[1])


def test_update_reads_current_element_of_dict(sample):
    options = {"power": 2}
    fit = gk.glm("y ~ I(x^options$power)", sample)
    options["power"] = 3
    assert_same_means(fit.update("y ~ I(x^options$power)"), "y ~ I(x^3)", sample)
    assert_same_means(fit.update(". ~ . + I(x^options$power)").update(". ~ . + g"), "y ~ I(x^2) + I(x^3) + g", sample)
