"""scikit-learn estimators that take a formula."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
lazy from statsmodels.genmod.families import Family
lazy from statsmodels.genmod.families.links import Link

from glmkit._arrays import Array
from glmkit._data.columns import to_float_array
from glmkit._data.tables import Table, TableLike
from glmkit._estimators.features import fit_feature_encoder
from glmkit._estimators.inputs import attach_response, open_scope, read_features, read_sample_weight, read_target
from glmkit._estimators.prediction import predict_means
from glmkit._families.registry import create_family
from glmkit._model.fitting import fit_model
from glmkit._model.options import ClusterValues, FitOptions, RowValues
from glmkit._model.specification import CallScopes
from glmkit.exceptions import DataError
from glmkit.results import Fit

_BINARY_OUTCOMES = (0, 1)  # of a numeric binomial response


class _FormulaEstimator(BaseEstimator):
    _column_names: list[str] | None  # None for a wrapped Fit, which selects its columns by name

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read_training_features(self, X: TableLike) -> Table:
        table = read_features(self, X)
        self._column_names = table.column_names
        return table

    def _read_new_features(self, X: TableLike) -> Table:
        check_is_fitted(self)
        return Table(X) if self._column_names is None else read_features(self, X, self._column_names)


@dataclass(eq=False, repr=False)
class _FormulaModel(_FormulaEstimator):
    formula: str = "~ ."
    family: str | Family | None = None
    _: KW_ONLY
    link: str | Link | None = None
    weights: RowValues | None = None
    freq: RowValues | None = None
    offset: RowValues | None = None
    subset: RowValues | None = None
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None
    guess: float | str | None = None
    lapse: float | str | None = None
    method: str | None = None
    quadrature_points: int | None = None
    vcov: str | None = None
    cluster: ClusterValues | None = None
    lags: int | None = None
    missing: str = "drop"
    engine: str = "auto"
    variables: Mapping[str, object] | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    @classmethod
    def from_fit(cls, fit: Fit) -> FrozenEstimator:
        """Wrap a fitted or loaded model as a scikit-learn step that is never refitted.

        Parameters
        ----------
        fit : Fit
            A result of `glm` or `load_model`. A classifier needs a binomial, ordinal or multinomial one.

        Returns
        -------
        sklearn.frozen.FrozenEstimator
            It predicts from any table that has the formula's columns, and its `fit` does nothing.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> gk.FormulaRegressor.from_fit(gk.glm("dist ~ speed", cars)).predict(cars.head(1)).round(2).tolist()
        [-1.85]
        """
        if not isinstance(fit, Fit):
            raise DataError(f"from_fit takes a result of gk.glm or gk.load_model, not {type(fit).__name__}.")
        estimator, family = cls(fit.formula, fit.family), fit._model.family
        if isinstance(estimator, FormulaClassifier):
            if not (family.is_categorical or (family.is_probability and family.is_discrete)):
                raise DataError(f"A {fit.family} fit predicts a number. Use FormulaRegressor.from_fit.")
            estimator.classes_ = pd.Index(fit._model.design.outcomes or _BINARY_OUTCOMES).sort_values().to_numpy()
        elif family.is_categorical:
            raise DataError(f"A {fit.family} fit predicts classes, not a number. Use FormulaClassifier.from_fit.")
        estimator.result_, estimator._column_names = fit, None
        return FrozenEstimator(estimator)

    def _build_options(self, default_family: str) -> tuple[FitOptions, str]:
        """Return the options of `glm`, and the kind of response that their family takes."""
        options = FitOptions(**{option.name: getattr(self, option.name) for option in fields(FitOptions)})
        options = replace(options, family=default_family) if self.family is None else options
        return options, create_family(options.family, options.link, options.family_options).response_kind

    def _fit_response(
        self, table: Table, response: object, name: object, options: FitOptions, sample_weight: ArrayLike | None
    ) -> None:
        if (weights := read_sample_weight(sample_weight, len(table))) is not None:
            if options.weights is not None:
                raise DataError("sample_weight and weights are both the prior weights. Pass only one of them.")
            options = replace(options, weights=weights)
        table, formula = attach_response(table, self.formula, response, name)
        with open_scope(self.variables) as scope:
            self.result_ = Fit(fit_model(formula, table, options, CallScopes(scope, scope, scope)))

    def _predict_means(self, X: TableLike) -> Array:
        table = self._read_new_features(X)
        return predict_means(self.result_._model, table)


@dataclass(eq=False, repr=False)
class FormulaRegressor(RegressorMixin, _FormulaModel):
    """A scikit-learn regressor that fits `glm` to a one-sided formula.

    It also takes every keyword argument of `glm`. Give `weights`, `freq`, `offset`, `subset` and `cluster` as
    columns of `X` or expressions, so that they are split with the rows.

    Parameters
    ----------
    formula : str, default "~ ."
        The right side of a formula, in the columns of `X`. Those of an array are `x0`, `x1` and so on.
    family : str or statsmodels family, default "gaussian"
        Any family for a numeric response.
    variables : dict, optional
        Your functions and values that the formula uses, by name. With `n_jobs`, it sees no others.

    Attributes
    ----------
    result_ : Fit
        The fitted model.

    Examples
    --------
    >>> cars = gk.dataset("cars")
    >>> model = gk.FormulaRegressor("~ speed").fit(cars[["speed"]], cars["dist"])
    >>> model.result_.params.round(2).tolist()
    [-17.58, 3.93]
    """

    family: str | Family | None = "gaussian"

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table or array-like
            The predictors.
        y : array-like
            The response, matched to `X` by position.
        sample_weight : array-like, optional
            The prior weights, as in `glm(weights=)`.

        Returns
        -------
        FormulaRegressor
            This estimator.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> gk.FormulaRegressor("~ log(speed)", "gamma").fit(cars[["speed"]], cars["dist"]).result_.formula
        'dist ~ log(speed)'
        """
        options, response_kind = self._build_options("gaussian")
        if response_kind in ("ordinal", "nominal"):
            raise DataError(f"family={self.family!r} predicts classes, not a number. Use FormulaClassifier.")
        table = self._read_training_features(X)
        response = to_float_array(pd.Series(read_target(self, y)), "y")
        self._fit_response(table, response, getattr(y, "name", None), options, sample_weight)
        return self

    def predict(self, X: TableLike) -> Array:
        """Predict the mean of the response.

        Parameters
        ----------
        X : table or array-like
            Rows with the columns that `fit` had.

        Returns
        -------
        numpy.ndarray
            The mean for each row, which is NaN if a predictor is missing.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> model = gk.FormulaRegressor("~ speed").fit(cars[["speed"]], cars["dist"])
        >>> model.predict(pd.DataFrame({"speed": [10, 20]})).round(2).tolist()
        [21.74, 61.07]
        """
        return np.asarray(self._predict_means(X)[0])


class FormulaClassifier(ClassifierMixin, _FormulaModel):
    """A scikit-learn classifier that fits `glm` to a one-sided formula.

    It also takes every keyword argument of `glm`, as `FormulaRegressor` does.

    Parameters
    ----------
    formula : str, default "~ ."
        The right side of a formula, in the columns of `X`. Those of an array are `x0`, `x1` and so on.
    family : {"binomial", "multinomial", "ordinal"}, optional
        The default is "binomial" for two classes, and "multinomial" for more. For "ordinal", `y` holds integers or
        is an ordered categorical.
    variables : dict, optional
        Your functions and values that the formula uses, by name. With `n_jobs`, it sees no others.

    Attributes
    ----------
    result_ : Fit
        The fitted model.
    classes_ : numpy.ndarray
        The sorted labels, as scikit-learn's metrics expect, whatever the order of a categorical `y`.

    Examples
    --------
    >>> births = gk.dataset("birthwt")
    >>> gk.FormulaClassifier("~ age + smoke").fit(births, births["low"]).result_.params.round(3).tolist()
    [0.061, -0.05, 0.692]
    """

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table or array-like
            The predictors.
        y : array-like
            The class of each row, matched to `X` by position.
        sample_weight : array-like, optional
            The prior weights, as in `glm(weights=)`.

        Returns
        -------
        FormulaClassifier
            This estimator.

        Examples
        --------
        >>> women = gk.dataset("womenlf")
        >>> gk.FormulaClassifier("~ hincome + children").fit(women, women["partic"]).classes_.tolist()
        ['fulltime', 'not.work', 'parttime']
        """
        table, labels = self._read_training_features(X), read_target(self, y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"y has only one class, {classes.tolist()[0]!r}. A classifier needs two or more.")
        options, response_kind = self._build_options("binomial" if len(classes) == 2 else "multinomial")
        if response_kind == "number":
            raise DataError(
                f'family={self.family!r} predicts a number. Use FormulaRegressor, or family="binomial", '
                '"multinomial" or "ordinal".'
            )
        response = pd.Categorical.from_codes(codes, classes, ordered=classes.dtype.kind in "biuf")
        if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
            # The declared order chooses the baseline and the order of the cuts, as it does in `glm`.
            declared_order = dtype.categories[dtype.categories.isin(classes)]
            response = response.reorder_categories(declared_order.tolist(), ordered=dtype.ordered)
        self._fit_response(table, response, getattr(y, "name", None), options, sample_weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: TableLike) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table or array-like
            Rows with the columns that `fit` had.

        Returns
        -------
        numpy.ndarray
            A column for each of `classes_`. A row is NaN if a predictor is missing.

        Examples
        --------
        >>> births = gk.dataset("birthwt")
        >>> model = gk.FormulaClassifier("~ smoke").fit(births[["smoke"]], births["low"])
        >>> model.predict_proba(pd.DataFrame({"smoke": [0, 1]})).round(2).tolist()
        [[0.75, 0.25], [0.59, 0.41]]
        """
        means, model = self._predict_means(X), self.result_._model
        means = means if model.family.is_categorical else np.vstack([1 - means, means])
        # A class whose rows all had zero weight or a missing value is no outcome of the model.
        probabilities = np.repeat(0 * means[0][:, None], len(self.classes_), axis=1)
        probabilities[:, pd.Index(self.classes_).get_indexer(model.design.outcomes or _BINARY_OUTCOMES)] = means.T
        return probabilities

    def predict(self, X: TableLike) -> Array:
        """Predict the likeliest class.

        Parameters
        ----------
        X : table or array-like
            Rows with the columns that `fit` had.

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each row, or NaN if a predictor is missing.

        Examples
        --------
        >>> women = gk.dataset("womenlf")
        >>> model = gk.FormulaClassifier("~ children").fit(women[["children"]], women["partic"])
        >>> model.predict(pd.DataFrame({"children": ["absent", "present"]})).tolist()
        ['fulltime', 'not.work']
        """
        probabilities = self.predict_proba(X)
        labels: Array = self.classes_[probabilities.argmax(axis=1)]
        if (is_missing := np.isnan(probabilities[:, 0])).any():
            labels = labels.astype(float if labels.dtype.kind in "biuf" else object)
            labels[is_missing] = np.nan
        return labels


class FormulaTransformer(TransformerMixin, _FormulaEstimator):
    """A scikit-learn transformer that gives the model matrix of a one-sided formula, without its intercept.

    Levels, centres and knots are learned in `fit`, so in cross-validation they come from the training fold.

    Parameters
    ----------
    formula : str, default "~ ."
        The right side of a formula, in the columns of `X`. With `0 +`, the first factor has a column for every level.
    variables : dict, optional
        Your functions and values that the formula uses, by name. With `n_jobs`, it sees no others.

    Examples
    --------
    >>> gk.FormulaTransformer("~ wool + tension").fit_transform(gk.dataset("warpbreaks")).tail(1)
        wool[T.B]  tension[T.M]  tension[T.H]
    53        1.0           0.0           1.0
    """

    def __init__(self, formula: str = "~ .", *, variables: Mapping[str, object] | None = None) -> None:
        self.formula = formula
        self.variables = variables

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the levels, centres and knots.

        Parameters
        ----------
        X : table or array-like
            The variables of the formula.
        y : object, optional
            It is ignored.
        sample_weight : array-like, optional
            As with `glm(weights=)`, nothing is learned from a row of zero weight, and the other rows count equally.

        Returns
        -------
        FormulaTransformer
            This transformer.

        Examples
        --------
        >>> gk.FormulaTransformer("~ scale(speed)").fit(gk.dataset("cars")).n_features_in_
        2
        """
        table = self._read_training_features(X)
        weights = read_sample_weight(sample_weight, len(table))
        with open_scope(self.variables) as scope:
            self._encoder = fit_feature_encoder(self.formula, table, weights, scope)
        return self

    def transform(self, X: TableLike) -> pd.DataFrame | Array:
        """Build the model matrix.

        Parameters
        ----------
        X : table or array-like
            Rows with the columns that `fit` had.

        Returns
        -------
        pandas.DataFrame or numpy.ndarray
            A labelled frame for a frame, and an array for an array, unless `set_output` chose a library. A term's
            columns are NaN where one of its variables is missing.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> gk.FormulaTransformer("~ center(speed)").fit(cars).transform(cars.head(1))
           center(speed)
        0          -11.4
        """
        table = self._read_new_features(X)
        frame = self._encoder.build_frame(table)
        return frame if hasattr(X, "columns") else frame.to_numpy(copy=True)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Get the names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input columns. They are only compared with those that `fit` had.

        Returns
        -------
        numpy.ndarray
            The names that `glm` gives the coefficients.

        Examples
        --------
        >>> gk.FormulaTransformer("~ poly(speed, 2)").fit(gk.dataset("cars")).get_feature_names_out().tolist()
        ['poly(speed, 2)[0]', 'poly(speed, 2)[1]']
        """
        check_is_fitted(self)
        if input_features is not None and self._column_names is not None:
            names = np.asarray(input_features).tolist()
            if hasattr(self, "feature_names_in_") and names != self._column_names:
                raise DataError("input_features is not equal to feature_names_in_. Omit it.")
            if len(names) != len(self._column_names):
                raise DataError(f"input_features should have length equal to {len(self._column_names)}. Omit it.")
        return np.array(self._encoder.layout.column_names, dtype=object)
