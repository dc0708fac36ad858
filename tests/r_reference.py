"""R's recorded results (reference/families.R and reference/analysis.R), and the same models in glmkit."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import glmkit as gk

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"
RECORDS = {
    key: value
    for file in ("families.json", "analysis.json")
    for key, value in json.loads((REFERENCE_DIRECTORY / file).read_text()).items()
}
LIMIT_COLUMNS = ("conf_low", "conf_high")


def list_cases(topic, prefix=""):
    """The keys recorded under a topic, without the topic. The model's name comes first in each."""
    keys = [key.removeprefix(f"{topic}/") for key in RECORDS if key.startswith(f"{topic}/{prefix}")]
    assert keys, f"nothing is recorded under {topic}/{prefix}"
    return keys


def get_record(*key):
    return RECORDS["/".join(map(str, key))]


def load_table(name):
    """A bundled table as the R scripts prepare it: with weights `w`, clusters `block` and named races."""
    data = gk.dataset(name)
    if name == "birthwt":
        data["race"] = pd.Categorical.from_codes(data["race"].astype(int) - 1, ["white", "black", "other"])
    position = np.arange(len(data))
    return data.assign(w=1.0 + position % 3, block=position // 4)


def load_model_data(name):
    return load_table(get_record("model", name)["data"])


def repeat_rows(data, freq):
    return data.loc[data.index.repeat(data[freq].astype(int))].reset_index(drop=True)


def fit_model(name, **changes):
    """A recorded model, with any of gk.glm's arguments replaced."""
    arguments = dict(get_record("model", name))
    if arguments["family"] == "tweedie":
        arguments["family"] = sm.families.Tweedie(var_power=arguments.pop("var_power"))
    if "data" not in changes:
        arguments["data"] = load_model_data(name)
    return gk.glm(**arguments | changes)


@cache
def get_cached_fit(name, errors="model"):
    """A recorded model, with errors of one kind: "model", "cluster" (clustered HC0) or "HC0" to "HC3"."""
    return fit_model(
        name, **{"model": {}, "cluster": {"cluster": "block", "vcov": "HC0"}}.get(errors, {"vcov": errors})
    )


def get_tolerance(name):
    # multinom's quasi-Newton search cannot get as close to the maximum as the other fitters do.
    return 1e-5 if name.startswith("multinomial") else 1e-6


def normalize_label(value):
    """A name in R's spelling, which writes 83.0 as 83 and x ** 2 as x^2."""
    return re.sub(r"\.0\b", "", str(value)).replace(" ** ", "^")


def assert_table(actual, expected, *, keys=(), rtol=1e-6, atol=0.0, p_atol=1e-14, limits_tol=None):
    """Compare every expected column. Rows are matched on `keys`, or else by position."""
    expected = pd.DataFrame(expected)
    assert len(actual) == len(expected)
    if keys := list(keys):
        actual, expected = (
            frame.assign(**{key: list(map(normalize_label, frame[key])) for key in keys}).sort_values(keys)
            for frame in (actual, expected)
        )
    for column, values in expected.items():
        if column in keys or any(isinstance(value, str) for value in values):
            assert list(map(normalize_label, actual[column])) == list(map(normalize_label, values)), column
            continue
        actual_values, expected_values = actual[column].to_numpy(float), values.to_numpy(float)
        relative, absolute = rtol, atol
        if column == "p_value":
            # A tail probability magnifies the error in its statistic.
            relative, absolute = 100 * rtol, p_atol
        elif column in ("estimate", *LIMIT_COLUMNS) and "std_error" in expected:
            # A figure near zero is known only to a fraction of its standard error.
            if column in LIMIT_COLUMNS and limits_tol:
                relative = limits_tol
            absolute += relative * expected["std_error"].astype(float).min()
        np.testing.assert_allclose(actual_values, expected_values, rtol=relative, atol=absolute, err_msg=column)


def assert_rows(actual, expected, **tolerances):
    """Compare a table that has a row for each observation with the few rows that were recorded."""
    expected = dict(expected)
    assert_table(actual.iloc[expected.pop("row")], expected, **tolerances)


def assert_same(actual, expected, rtol=1e-6):
    """Two of glmkit's own tables hold the same numbers."""
    actual, expected = (pd.DataFrame(frame).select_dtypes("number") for frame in (actual, expected))
    assert list(actual.columns) == list(expected.columns)
    assert expected.notna().to_numpy().any()
    np.testing.assert_allclose(actual.to_numpy(float), expected.to_numpy(float), rtol=rtol, atol=1e-9)


def assert_coefs(model, name):
    expected = get_record("coefs", name)
    keys = ["outcome", "term"] if "outcome" in expected else []
    assert_table(model.coefs(), expected, keys=keys, rtol=get_tolerance(name))


def assert_stats(model, name):
    for statistic, value in get_record("stats", name).items():
        # glm.nb takes theta's error from the step before its last.
        rtol = 2e-4 if statistic == "theta_std_error" else 1e-6
        np.testing.assert_allclose(model.stats[statistic], np.float64(value), rtol=rtol, err_msg=statistic)


def assert_predictions(model, name, data=None):
    expected = pd.DataFrame(get_record("predict", name))
    data = load_model_data(name) if data is None else data
    predicted = model.predict(data.iloc[expected["row"].unique()]).reset_index(names="row")
    keys = ["row", "outcome"] if "outcome" in expected else ["row"]
    assert_table(predicted, expected, keys=keys, rtol=get_tolerance(name))


def assert_equals_r(model, name, data=None):
    assert_coefs(model, name)
    assert_stats(model, name)
    assert_predictions(model, name, data)
