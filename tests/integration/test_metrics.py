"""Predicted classes, metrics of predictions, and the warning for an undetermined prediction."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import glmkit as gk
from glmkit._inference import metrics as metrics_module


def test_binary_metrics_on_new_rows_match_scikit_learn(sample):
    train, test = sample.iloc[:60], sample.iloc[60:]
    fit = gk.glm("hit ~ x + z", train, "binomial")
    probability = fit.predict(test)["estimate"]
    expected = {
        "deviance": 2 * metrics.log_loss(test.hit, probability),
        "mse": metrics.mean_squared_error(test.hit, probability),
        "auc": metrics.roc_auc_score(test.hit, probability),
        "brier": metrics.brier_score_loss(test.hit, probability),
        "accuracy": metrics.accuracy_score(test.hit, fit.predict(test, scale="class")["estimate"]),
    }
    assert fit.compute_metrics(test).to_dict() == pytest.approx(expected)


def test_trials_and_frequencies_count_as_repeated_rows(sample):
    counts = pd.concat([sample.assign(hit=1, k=sample.s), sample.assign(hit=0, k=sample.n - sample.s)])
    repeated = counts.iloc[np.repeat(np.arange(len(counts)), counts.k)]
    expected = gk.glm("hit ~ x + g", repeated, "binomial").compute_metrics()
    assert_allclose(gk.glm("hit ~ x + g", counts, "binomial", freq="k").compute_metrics(counts), expected)
    grouped = gk.glm("cbind(s, n - s) ~ x + g", sample, "binomial").compute_metrics()
    assert_allclose(grouped[["auc", "brier", "accuracy"]], expected[["auc", "brier", "accuracy"]])


def test_weighted_count_metrics_skip_incomplete_rows(sample):
    sample.loc[[3, 7], "x"], sample.loc[9, "count"] = np.nan, np.nan
    fit = gk.glm("count ~ x + offset(log(n))", sample, "poisson", weights="w")
    expected = {"deviance": fit.deviance / 87, "mse": fit.stats["mse"]}
    assert fit.compute_metrics().to_dict() == pytest.approx(expected)
    assert fit.compute_metrics(sample).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_categorical_classes_and_metrics(sample, family):
    sample["g"] = pd.Categorical(sample.g, ordered=family == "ordinal")
    fit = gk.glm("g ~ x + y", sample, family)
    probabilities, classes = fit.fittedvalues, fit.predict(scale="class")
    assert classes["estimate"].tolist() == probabilities.idxmax(axis=1).tolist()
    assert_allclose(classes["probability"], probabilities.max(axis=1))
    result = fit.compute_metrics(sample)
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(sample.g, probabilities, multi_class="ovr"))
    assert result["accuracy"] == pytest.approx((classes["estimate"] == sample.g).mean())
    assert result["brier"] == pytest.approx(fit.stats["mse"])


def test_dask_classes_and_metrics_equal_those_in_memory(sample, monkeypatch):
    fit, partitioned = gk.glm("h ~ x + z", sample, "binomial"), dd.from_pandas(sample, npartitions=3)
    assert_allclose(fit.compute_metrics(partitioned), fit.compute_metrics())
    monkeypatch.setattr(metrics_module, "_MAX_EXACT_VALUE_COUNT", 10)
    assert_allclose(fit.compute_metrics(partitioned), fit.compute_metrics(), atol=1e-3)
    classes = fit.predict(partitioned, scale="class").compute()["estimate"]
    assert classes.tolist() == np.where(fit.fittedvalues > 0.5, "v", "u").tolist()


def test_invalid_input_is_rejected(sample):
    fit = gk.glm("h ~ x", sample, "binomial")
    with pytest.raises(gk.DataError, match="no column 'h'"):
        fit.compute_metrics(sample[["x"]])
    with pytest.raises(gk.DataError, match="h must be one of 'u', 'v'"):
        fit.compute_metrics(sample.assign(h=sample.h.replace("u", "other")))
    with pytest.raises(gk.DataError, match="no complete row"):
        fit.compute_metrics(sample.iloc[:0])
    with pytest.raises(gk.FitError, match="binary or categorical"):
        gk.glm("y ~ x", sample).predict(scale="class")
    assert np.isnan(fit.compute_metrics(sample[sample.h == "u"])["auc"])
    assert fit.predict(x=[1, np.nan], scale="class")["estimate"].isna().tolist() == [False, True]


def test_undetermined_grid_prediction_warns_with_its_cause(sample):
    fit = gk.glm("y ~ g * h", sample[(sample.g != "c") | (sample.h != "v")])
    with pytest.warns(gk.GlmkitWarning, match=r"1 prediction .* g='c', h='v'.*g\[T.c\]:h\[T.v\]"):
        predictions = fit.predict(g=["a", "c"], h="v")
    assert predictions["estimate"].isna().tolist() == [False, True]
    with pytest.raises(gk.FitError, match="no prediction for"):
        fit.compute_metrics(sample)
