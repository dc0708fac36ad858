"""Validates `vcov=`, `cluster=` and `lags=`, and selects the estimator that they imply."""

from numbers import Integral

from glmkit._families.base import Family
from glmkit._messages import validate_choice
from glmkit._model.options import FitOptions
from glmkit._optimize.problem import Problem
from glmkit.exceptions import DataError

ESTIMATORS = ("HC0", "HC1", "HC2", "HC3", "CR2", "HAC")
MAX_DEFAULT_CR2_CLUSTERS = 1000
_LEVERAGE_ESTIMATORS = ("HC2", "HC3", "CR2")


def validate_covariance_options(options: FitOptions, family: Family) -> None:
    vcov, lags, is_clustered = options.vcov, options.lags, options.cluster is not None
    validate_choice("vcov", vcov, (None, *ESTIMATORS))
    if lags is not None and vcov != "HAC":
        raise DataError(f'lags={lags!r} applies only to Newey-West errors. Use vcov="HAC", or lags=None.')
    if lags is not None and (not isinstance(lags, Integral) or isinstance(lags, bool) or lags < 0):
        raise DataError(f"lags={lags!r} must be an integer, 0 or more.")
    if vcov == "HAC" and is_clustered:
        raise DataError('vcov="HAC" treats the rows as one series, so it excludes cluster=. Remove one of the two.')
    if vcov in _LEVERAGE_ESTIMATORS and (family.is_categorical or family.is_full_likelihood):
        raise DataError(
            f'vcov="{vcov}" uses the leverage of each row, which this {family.name} model does not define. '
            'Use "HC0" or "HC1".'
        )
    if vcov == "CR2" and not is_clustered:
        raise DataError('vcov="CR2" requires cluster=. For independent rows, use vcov="HC2".')


def select_cluster_estimator(vcov: str | None, problem: Problem, cluster_counts: tuple[int, ...]) -> str:
    family, is_multiway = problem.family, len(cluster_counts) > 1
    has_smooths = any(subterm.smooth_name for subterm in problem.layout.subterms)
    if vcov is None:
        is_penalized = problem.uses_firth or has_smooths
        is_eligible = family.is_single_index and not (is_multiway or is_penalized or family.is_full_likelihood)
        return "CR2" if is_eligible and cluster_counts[0] <= MAX_DEFAULT_CR2_CLUSTERS else "HC0"
    if vcov in _LEVERAGE_ESTIMATORS and (is_multiway or has_smooths or not family.is_single_index):
        feature = "a smooth" if has_smooths else "an estimated guess or lapse rate"
        cause = "multiway cluster=" if is_multiway else f"cluster= with {feature}"
        raise DataError(f'vcov="{vcov}" is not defined for {cause}. Use "HC0" or "HC1".')
    return "CR2" if vcov == "HC2" else vcov


def select_lag_count(lags: int | None, observation_count: int) -> int:
    """`lags`, or by default Newey and West's (1994) rule."""
    if lags is None:
        return min(int(4 * (observation_count / 100) ** (2 / 9) + 1e-12), observation_count - 1)
    if lags >= observation_count:
        raise DataError(f"lags={lags} must be less than the number of observations, {observation_count:,}.")
    return int(lags)
