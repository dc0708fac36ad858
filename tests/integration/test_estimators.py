"""The scikit-learn estimators, against scikit-learn's own checks and models, and against `glm`."""

import inspect
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import glmkit as gk

ESTIMATORS = [gk.FormulaRegressor(), gk.FormulaClassifier(), gk.FormulaTransformer()]
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def births():
    return gk.dataset("birthwt")


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_check_passes(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_validated(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_output_check_passes(check):
    check("FormulaTransformer", gk.FormulaTransformer())


def test_models_take_every_option_of_glm():
    expected = {*inspect.signature(gk.glm).parameters, "variables"} - {"data"}
    assert set(gk.FormulaRegressor().get_params()) == set(gk.FormulaClassifier().get_params()) == expected


def test_weighted_scores_equal_linear_regression(births):
    X, y, params = births[["age", "lwt"]], births["bwt"], {"sample_weight": np.linspace(0.5, 2, len(births))}
    actual, expected = (
        cross_val_score(model, X, y, cv=FOLDS, params=params) for model in (gk.FormulaRegressor(), LinearRegression())
    )
    assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize("column", ["smoke", "race"])
def test_probabilities_equal_logistic_regression(births, column):
    X, labels = births[["age", "lwt"]], births[column].map({0: "z", 1: "b", 2: "c", 3: "a"})
    y = labels.astype(pd.CategoricalDtype(["z", "unused", "c", "b", "a"]))
    model = gk.FormulaClassifier().fit(X, y)
    expected = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, labels)
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_ordinal_classifier_uses_declared_order():
    housing = gk.dataset("housing")
    model = gk.FormulaClassifier("~ Infl + Type", "ordinal").fit(housing, housing["Sat"], housing["Freq"])
    expected = gk.glm("Sat ~ Infl + Type", housing, "ordinal", freq="Freq")
    pd.testing.assert_series_equal(model.result_.params, expected.params)
    assert_allclose(model.predict_proba(housing), expected.fittedvalues[["High", "Low", "Medium"]])


def test_class_of_zero_weight_has_zero_probability(births):
    model = gk.FormulaClassifier("~ age").fit(births, births["race"], births["race"] != 2)
    expected = gk.glm("I(race == 3) ~ age", births, "binomial", subset="race != 2").predict(births)["estimate"]
    assert_allclose(model.predict_proba(births), np.column_stack([1 - expected, 0 * expected, expected]), atol=1e-8)


def test_offset_is_computed_from_columns():
    insurance = gk.dataset("insurance")
    model = gk.FormulaRegressor("~ Group + Age", "poisson", offset="log(Holders)").fit(insurance, insurance["Claims"])
    expected = gk.glm("Claims ~ Group + Age + offset(log(Holders))", insurance, "poisson")
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(insurance), expected.fittedvalues)


def test_response_name_does_not_hide_column(births):
    X = births[["age", "lwt"]].rename(columns={"age": "y"})
    model = gk.FormulaRegressor().fit(X, births["bwt"].to_numpy())
    assert_allclose(model.result_.params, gk.glm("bwt ~ age + lwt", births).params)


def test_missing_predictor_gives_nan(births):
    X = births[["age"]].astype(float).mask(births.index.to_series() == 1, axis=0)
    for model in (gk.FormulaRegressor().fit(X, births["bwt"]), gk.FormulaClassifier().fit(X, births["low"])):
        assert model.result_.nobs == 188
        with pytest.warns(gk.GlmkitWarning, match="'age' in 1 row"):
            assert np.flatnonzero(np.isnan(model.predict(X))).tolist() == [1]
    assert gk.FormulaTransformer().fit_transform(X)["age"].isna().equals(X["age"].isna())


def test_transformer_keeps_the_columns_that_a_missing_value_does_not_affect(births):
    transformer = gk.FormulaTransformer("~ ns(age, 2) + factor(race) * lwt + I(ptl > 0)").fit(births)
    incomplete = births.head(5).astype(float)
    expected = transformer.transform(incomplete)
    for row, name in enumerate(["age", "race", "lwt", "ptl"]):
        incomplete.loc[row, name] = np.nan
        expected.loc[row, expected.columns.str.contains(name)] = np.nan
    pd.testing.assert_frame_equal(transformer.transform(incomplete), expected)


def test_saved_fit_is_a_frozen_pipeline_step(births, tmp_path):
    fit = gk.glm("bwt ~ s(age) + factor(race) + offset(lwt) + (1 | ftv)", births, weights="lwt")
    fit.save_model(tmp_path / "model.json")
    step = gk.FormulaRegressor.from_fit(gk.load_model(tmp_path / "model.json"))
    pipeline = clone(make_pipeline(SimpleImputer().set_output(transform="pandas"), step))
    pipeline.fit(births.head(20), np.zeros(20))
    assert_allclose(pipeline.predict(births), fit.predict(births)["estimate"])
    assert_allclose(step.predict(births.iloc[:, ::-1]), fit.predict(births)["estimate"])


@pytest.mark.parametrize(
    ("response", "family"), [("low", "binomial"), ("size", "binomial"), ("grade", "ordinal"), ("race", "multinomial")]
)
def test_wrapped_fit_classifies_as_a_fitted_classifier(births, response, family):
    births["size"] = pd.Categorical.from_codes(births["low"], ["normal", "low"])
    births["grade"] = pd.qcut(births["bwt"], 3, ["small", "medium", "large"])
    step = gk.FormulaClassifier.from_fit(gk.glm(f"{response} ~ lwt + smoke", births, family))
    expected = gk.FormulaClassifier("~ lwt + smoke", family).fit(births, births[response])
    assert_array_equal(step.classes_, expected.classes_)
    assert_allclose(step.predict_proba(births), expected.predict_proba(births), atol=1e-9)
    assert step.score(births, births[response]) == expected.score(births, births[response])


def test_from_fit_rejects_incompatible_argument(births):
    with pytest.raises(gk.DataError, match="FormulaRegressor.from_fit"):
        gk.FormulaClassifier.from_fit(gk.glm("bwt ~ age", births))
    with pytest.raises(gk.DataError, match="FormulaClassifier.from_fit"):
        gk.FormulaRegressor.from_fit(gk.glm("race ~ age", births, "multinomial"))
    with pytest.raises(gk.DataError, match="gk.load_model"):
        gk.FormulaRegressor.from_fit("model.json")


def test_inestimable_prediction_warns_and_is_finite(births):
    X = births[["age"]].assign(twice=2 * births["age"])
    model = gk.FormulaRegressor().fit(X, births["bwt"])
    with pytest.warns(gk.GlmkitWarning, match="do not determine the predictions for 189 rows"):
        actual = model.predict(X.assign(twice=0))
    assert_allclose(actual, gk.glm("bwt ~ age", births).fittedvalues)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_separated_classes_are_scored():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(gk.FormulaClassifier(), X, y, cv=FOLDS, error_score="raise").min() > 0.9


def test_transformer_applies_training_state(births):
    training, test = births.iloc[::2], births.iloc[1::2]
    transformer = gk.FormulaTransformer("~ ns(age, 3) + scale(lwt) * factor(race)").fit(training)
    fit = gk.glm("bwt ~ ns(age, 3) + scale(lwt) * factor(race)", training)
    pd.testing.assert_frame_equal(transformer.transform(training), fit.design_matrix().drop(columns="Intercept"))
    expected = (test["lwt"] - training["lwt"].mean()) / training["lwt"].std()
    assert_allclose(transformer.transform(test)["scale(lwt)"], expected)


def test_pickled_transformer_does_not_grow_with_rows(births):
    sizes = [
        len(pickle.dumps(gk.FormulaTransformer("~ ns(age, 3) + factor(race)").fit(pd.concat([births] * count))))
        for count in (1, 50)
    ]
    assert sizes[1] < sizes[0] + 100


def test_polars_and_mixed_lists_equal_pandas():
    X = pd.DataFrame({"x0": [1.0, 2, 4, 8], "x1": list("abab")})
    expected = gk.FormulaTransformer().fit_transform(X)
    for other in (pl.DataFrame(X.to_dict("list")), X.to_numpy(), X.to_numpy().tolist()):
        assert_array_equal(gk.FormulaTransformer().fit_transform(other), expected)


def test_pipeline_sees_local_function(births):
    def halve(x):
        return x / 2

    pipeline = make_pipeline(gk.FormulaTransformer("~ halve(age)"), StandardScaler(), gk.FormulaRegressor())
    fitted = clone(pipeline).set_output(transform="pandas").fit(births, births["bwt"])
    assert_allclose(fitted.predict(births), gk.glm("bwt ~ age", births).fittedvalues)


def test_formula_search_runs_in_processes():
    cars = gk.dataset("cars")
    model = gk.FormulaRegressor(variables={"square": lambda x: x**2})
    grid = {"formula": ["~ 1", "~ square(speed)"]}
    search = GridSearchCV(model, grid, cv=FOLDS, n_jobs=2, error_score="raise").fit(cars[["speed"]], cars["dist"])
    assert_allclose(search.best_estimator_.result_.params, gk.glm("dist ~ I(speed^2)", cars).params)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (gk.FormulaRegressor("low ~ age"), "takes its response from y. Write '~ age'"),
        (gk.FormulaRegressor("age"), "one-sided formula"),
        (gk.FormulaRegressor("~ age", "ordinal"), "Use FormulaClassifier"),
        (gk.FormulaClassifier("~ age", "poisson"), "Use FormulaRegressor"),
        (gk.FormulaRegressor("~ age", weights="lwt"), "Pass only one"),
        (gk.FormulaRegressor("~ age", variables=[1]), "variables must be a dict"),
        (gk.FormulaTransformer("~ age + offset(lwt)"), r"offset\(lwt\) needs a model"),
        (gk.FormulaTransformer("~ age + (1 | race)"), r"\(1 \| race\) needs a model"),
        (gk.FormulaTransformer("~ 1"), "no column other than the intercept"),
    ],
)
def test_invalid_parameter_is_named(births, estimator, message):
    with pytest.raises(gk.GlmkitError, match=message):
        estimator.fit(births, births["low"], np.ones(len(births)))


def test_invalid_data_are_named():
    hitters = gk.dataset("hitters")
    with pytest.raises(gk.DataError, match="y is missing .* in 59 rows"):
        gk.FormulaRegressor("~ Hits").fit(hitters, hitters["Salary"])
    with pytest.raises(gk.DataError, match="Dask"):
        gk.FormulaTransformer("~ Hits").fit(dd.from_pandas(hitters, npartitions=2))


def test_mixed_model_predicts_new_groups_at_zero_effect():
    sleep = gk.dataset("sleepstudy")
    model = gk.FormulaRegressor("~ Days + (Days | Subject)").fit(sleep, sleep["Reaction"])
    # fixef() and fitted() of lme4
    assert_allclose(model.predict(sleep.assign(Subject=1))[:2], [251.4051, 251.4051 + 10.46729], rtol=1e-6)
    assert_allclose(model.predict(sleep)[:2], [253.6637, 273.3299], rtol=1e-5)


def test_two_part_model_predicts_overall_mean():
    students = gk.dataset("biochemists")
    model = gk.FormulaRegressor("~ fem", "poisson", hurdle="~ .").fit(students, students["art"])
    # Both parts are saturated, so the fitted mean is that of the group.
    assert_allclose(model.predict(students), students.groupby("fem")["art"].transform("mean"), rtol=1e-6)


def test_smooth_equals_glm():
    crash = gk.dataset("mcycle")
    model = gk.FormulaRegressor("~ s(times)").fit(crash, crash["accel"])
    assert_allclose(model.predict(crash), gk.glm("accel ~ s(times)", crash).fittedvalues)
    with pytest.raises(gk.FormulaError, match=r"s\(times\) needs a model"):
        gk.FormulaTransformer("~ s(times)").fit(crash)
