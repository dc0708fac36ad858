"""The functions that fit, compare and load models."""

from collections.abc import Callable, Hashable, Iterable, Mapping

lazy from statsmodels.genmod.families import Family
lazy from statsmodels.genmod.families.links import Link

from glmkit._data.partitions import to_table
from glmkit._data.tables import TableLike
from glmkit._equivalents import explain_foreign_keywords
from glmkit._formula.scope import get_caller_scope
from glmkit._inference.folds import CrossValidation
from glmkit._inference.model_comparison import compare_models
from glmkit._model.fitting import fit_model
from glmkit._model.options import ClusterValues, FitOptions, RowValues, Seed
from glmkit._model.specification import CallScopes
from glmkit._pca.model import PCAModel
from glmkit._pca.rotation import Rotation
from glmkit.comparison import Comparison
from glmkit.decomposition import PCAFit
from glmkit.exceptions import DataError
from glmkit.results import Fit
from glmkit.rotated_pca import RotatedPCA
lazy from glmkit._storage.files import FilePath, read_model


@explain_foreign_keywords
def glm(
    formula: str,
    data: TableLike,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: RowValues | None = None,
    freq: RowValues | None = None,
    offset: RowValues | None = None,
    subset: RowValues | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    guess: float | str | None = None,
    lapse: float | str | None = None,
    method: str | None = None,
    quadrature_points: int | None = None,
    vcov: str | None = None,
    cluster: ClusterValues | None = None,
    lags: int | None = None,
    missing: str = "drop",
    engine: str = "auto",
) -> Fit:
    """Fit a generalized linear model.

    A Series given as `weights`, `freq`, `offset`, `subset` or `cluster` is matched to the rows by index, and an
    array by position.

    Parameters
    ----------
    formula : str
        An R-style formula, such as "y ~ x * group", which may have random terms such as `(x | subject)` and smooths
        such as `s(x)`. It is run as Python code, so it must be trusted.
    data : table
        A pandas, Polars or Dask DataFrame, an Arrow table, or a dict of columns.
    family : str or statsmodels family, default "gaussian"
        A name from `families()`, "inverse_gaussian", "quasibinomial" or "quasipoisson".
    link : str or statsmodels link, optional
        A name such as "log" or "probit". The default is that of R.
    weights : str or array-like, optional
        Prior weights, or the number of trials of a proportion. In an ordinal or multinomial model, integer weights
        are equivalent to `freq`.
    freq : str or array-like, optional
        The number of observations that each row represents.
    offset : str or array-like, optional
        A term with coefficient 1, added to any `offset()` in the formula: a column name, an expression such as
        "log(exposure)", or an array.
    subset : str or array-like of bool, optional
        The rows to fit: a condition such as "age > 30", or a mask. As in R, terms such as `scale(x)` and `ns(x, 3)`
        are computed from all rows, and a row whose condition is missing is a missing row.
    zero_inflation : str, optional
        A one-sided formula, such as "~ x" or "~ 1", for the log odds of an extra zero in Poisson, negative binomial
        or binomial counts. In this and the next two formulas, `.` stands for the fixed terms of `formula`.
    hurdle : str, optional
        A one-sided formula for the log odds of a zero. The positive values are truncated Poisson, truncated negative
        binomial, or gamma.
    dispersion : str, optional
        A one-sided formula for the logarithm of the gaussian variance, the gamma dispersion, the negative binomial
        theta or the beta precision.
    guess : float or "estimate", optional
        The lower asymptote of a forced-choice task or a bioassay.
    lapse : float or "estimate", optional
        One minus the upper asymptote of a forced-choice task.
    method : {"ml", "reml", "firth"}, optional
        Maximum likelihood, restricted maximum likelihood, or bias reduction for binomial and Poisson fits. The
        default is "reml" for a linear mixed model and for choosing smoothness, and otherwise "ml".
    quadrature_points : int, optional
        The number of adaptive Gauss-Hermite points, for a model that is not linear and has one scalar random term.
        The default is the Laplace approximation, which equals one point.
    vcov : {"HC0", "HC1", "HC2", "HC3", "CR2", "HAC"}, optional
        A robust covariance. "CR2" needs `cluster`, and "HAC" gives Newey-West errors in row order.
    cluster : str, list of str, array-like or table, optional
        The groups within which rows may be correlated. Several columns give multiway clustered errors.
    lags : int, optional
        The maximum lag of `vcov="HAC"`, by default floor(4 (n / 100) ** (2 / 9)).
    missing : {"drop", "raise"}, default "drop"
        Whether incomplete rows are dropped and counted, or raise DataError.
    engine : {"auto", "statsmodels", "blocks"}, default "auto"
        The solver. All give the same estimates.

    Returns
    -------
    Fit
        The fitted model.

    Examples
    --------
    >>> gk.glm("low ~ age + smoke", gk.dataset("birthwt"), family="binomial").params.round(3)
    Intercept    0.061
    age         -0.050
    smoke        0.692
    dtype: float64
    """
    options = FitOptions(
        family=family,
        link=link,
        weights=weights,
        freq=freq,
        offset=offset,
        subset=subset,
        guess=guess,
        lapse=lapse,
        method=method,
        vcov=vcov,
        cluster=cluster,
        lags=lags,
        missing=missing,
        engine=engine,
        zero_inflation=zero_inflation,
        hurdle=hurdle,
        dispersion=dispersion,
        quadrature_points=quadrature_points,
    )
    scope = get_caller_scope()
    return Fit(fit_model(formula, to_table(data), options, CallScopes(formula=scope, offset=scope, subset=scope)))


def compare(
    fits: Mapping[Hashable, Fit] | Iterable[Fit],
    cv: CrossValidation | None = None,
    seed: Seed = None,
    groups: RowValues | None = None,
) -> Comparison:
    """Compare fits by AIC, by tests between adjacent nested models and, optionally, by cross-validation.

    Parameters
    ----------
    fits : list or dict of Fit
        The fits. The keys of a dict name them.
    cv : int, "loo" or scikit-learn splitter, optional
        The number of folds, "loo" for leave-one-out, or a splitter, which receives the fitted observations in order.
        All models share the folds.
    seed : int or numpy.random.Generator, optional
        The seed of the assignment to folds.
    groups : str or array-like, optional
        Labels whose rows stay in one fold. The default is the clusters, or the groups of the random terms.

    Returns
    -------
    Comparison
        The table of scores and tests, with its plots.

    Examples
    --------
    >>> cars = gk.dataset("cars")
    >>> fits = {k: gk.glm("dist ~ poly(speed, k)", cars) for k in (1, 2, 3)}
    >>> gk.compare(fits, cv="loo").table["cv_mse"].round(2).tolist()
    [246.41, 243.03, 246.83]
    """
    models = {name: fit._get_model_with_data("compare") for name, fit in _name_fits(fits).items()}
    return Comparison(models, compare_models(models, cv, seed, groups))


def load_model(
    path: FilePath, functions: Mapping[str, Callable[..., object]] | None = None
) -> Fit | PCAFit | RotatedPCA:
    """Read a model that `save_model` wrote. Neither loading nor predicting runs code from the file.

    Parameters
    ----------
    path : str or pathlib.Path
        The file to read.
    functions : dict, optional
        Your own functions that the formula calls, by name. The file holds only their names.

    Returns
    -------
    Fit, PCAFit or RotatedPCA
        The saved model. It has no rows of data, so a member that needs them raises `FitError`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     gk.glm("dist ~ log(speed)", gk.dataset("cars")).save_model(f"{directory}/model.json")
    ...     loaded = gk.load_model(f"{directory}/model.json")
    >>> loaded.predict(speed=[10, 20])["estimate"].round(1).tolist()
    [26.3, 58.5]
    """
    match model := read_model(path, functions):
        case PCAModel():
            return PCAFit(model)
        case Rotation():
            return RotatedPCA(model, None)
    return Fit(model)


def _name_fits(fits: Mapping[Hashable, Fit] | Iterable[Fit]) -> dict[Hashable, Fit]:
    """Name the fits by their keys, or else by their formulas, which are numbered if any is repeated."""
    values = fits.values() if isinstance(fits, Mapping) else fits
    fit_list = list(values) if isinstance(values, Iterable) else []
    if not fit_list or not all(isinstance(fit, Fit) for fit in fit_list):
        raise DataError("compare takes a list or a dict of fits from gk.glm, as in gk.compare([a, b]).")
    if isinstance(fits, Mapping):
        return dict(fits)
    if len({fit.formula.replace(" ", "") for fit in fit_list}) == len(fit_list):
        return {fit.formula: fit for fit in fit_list}
    return {f"{number}: {fit.formula} ({_describe_family(fit)})": fit for number, fit in enumerate(fit_list, 1)}


def _describe_family(fit: Fit) -> str:
    part_texts = fit._get_model_with_data("compare").options.part_texts
    return ", ".join([fit.family, fit.link, *(f"{option} {text}" for option, text in part_texts.items())])
