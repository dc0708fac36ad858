"""Cross-validation with scikit-learn's splitters."""

import numpy as np
import pytest
from r_reference import repeat_rows
from sklearn import model_selection
from sklearn.linear_model import LinearRegression

import glmkit as gk


def compute_cv_mse(fit, **options):
    return gk.compare([fit], **options).table["cv_mse"].item()


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (model_selection.KFold(4, shuffle=True, random_state=0), None),
        (model_selection.TimeSeriesSplit(3, gap=2), None),
        (model_selection.ShuffleSplit(3, train_size=0.5, random_state=0), None),
        (model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), None),
        (model_selection.GroupKFold(3), "n"),
        (model_selection.LeaveOneGroupOut(), "g"),
    ],
)
def test_scores_equal_scikit_learn_on_complete_rows(sample, splitter, groups):
    sample.loc[[3, 40], "x"] = np.nan
    complete = sample.dropna()
    x, y, labels = complete[["x", "z"]].to_numpy(), complete["y"].to_numpy(), groups and complete[groups]
    errors = [
        LinearRegression().fit(x[training], y[training]).predict(x[test]) - y[test]
        for training, test in splitter.split(x, y, labels)
    ]
    fit, expected = gk.glm("y ~ x + z", sample), np.mean(np.concatenate(errors) ** 2)
    assert compute_cv_mse(fit, cv=splitter, groups=groups) == pytest.approx(expected)
    if groups:
        assert compute_cv_mse(fit, cv=splitter, groups=sample[groups].to_numpy()) == pytest.approx(expected)
    if groups == "g":
        assert compute_cv_mse(fit.update(cluster=groups, vcov="HC0"), cv=splitter) == pytest.approx(expected)


def test_stratified_splitter_treats_freq_as_repeated_rows(sample):
    splitter, formula = model_selection.StratifiedKFold(3), "hit ~ ns(x, 2) + z"
    expected = compute_cv_mse(gk.glm(formula, repeat_rows(sample, "n"), "binomial"), cv=splitter)
    assert compute_cv_mse(gk.glm(formula, sample, "binomial", freq="n"), cv=splitter) == pytest.approx(expected)


def test_groups_stay_whole_without_a_splitter(sample):
    fit = gk.glm("y ~ x", sample)
    expected = compute_cv_mse(fit, cv=model_selection.LeaveOneGroupOut(), groups="g")
    assert compute_cv_mse(fit, cv=3, groups="g") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": model_selection.GroupKFold(3)}, "needs groups="),
        ({"cv": model_selection.GroupKFold(5), "groups": "g"}, "cannot split"),
        ({"cv": model_selection.KFold}, "instance"),
        ({"cv": 3, "groups": [1, 2]}, "one label for each"),
        ({"cv": 3, "groups": [1, 2, None] * 30}, "missing in 30"),
        ({"cv": 3, "groups": "gg"}, "gg"),
        ({"groups": "g"}, "needs cv="),
    ],
)
def test_invalid_folds_raise_data_error(sample, options, message):
    with pytest.raises(gk.DataError, match=message):
        gk.compare([gk.glm("y ~ x", sample)], **options)
