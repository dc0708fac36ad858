"""Computes the sandwich covariance that the options of a fit request."""

from glmkit._formula.design import Design
from glmkit._model.options import FitOptions
from glmkit._model.robust.clustered import estimate_clustered_covariance
from glmkit._model.robust.heteroskedastic import estimate_heteroskedastic_covariance
from glmkit._model.robust.leverage_adjusted import (
    MAX_CLUSTER_SUM_ENTRIES,
    ClusterSizeError,
    estimate_bias_reduced_covariance,
)
from glmkit._model.robust.newey_west import estimate_newey_west_covariance
from glmkit._model.robust.sandwich import SandwichCovariance, SandwichInputs
from glmkit._model.robust.selection import select_cluster_estimator, select_lag_count
from glmkit.exceptions import DataError, emit_warning


def estimate_sandwich_covariance(inputs: SandwichInputs, options: FitOptions, design: Design) -> SandwichCovariance:
    if options.vcov == "HAC":
        return estimate_newey_west_covariance(inputs, select_lag_count(options.lags, inputs.observation_count))
    if not design.cluster_levels:
        return estimate_heteroskedastic_covariance(inputs, options.vcov or "HC0")
    cluster_counts = tuple(map(len, design.cluster_levels))
    for name, count in zip(design.specification.clusters, cluster_counts):
        if count < 2:
            raise DataError(
                f"The cluster column {name!r} has only one value, and clustered errors require at least two. "
                "Use another column."
            )
    estimator = select_cluster_estimator(options.vcov, inputs.problem, cluster_counts)
    if estimator in ("HC0", "HC1"):
        return estimate_clustered_covariance(inputs, estimator, cluster_counts)
    try:
        return estimate_bias_reduced_covariance(inputs, estimator, cluster_counts[0])
    except ClusterSizeError as error:
        cause = (
            f"{estimator} errors for {cluster_counts[0]:,} clusters and {inputs.coefficient_count:,} coefficients "
            f"would hold {error.args[0]:,} numbers, and the limit is {MAX_CLUSTER_SUM_ENTRIES:,}."
        )
        if options.vcov is not None:
            raise DataError(f'{cause} Use vcov="HC0", or fewer coefficients.') from None
    emit_warning(f'{cause} The fit uses HC0, which has no small-sample correction. Pass vcov="HC0" to select it.')
    return estimate_clustered_covariance(inputs, "HC0", cluster_counts)
