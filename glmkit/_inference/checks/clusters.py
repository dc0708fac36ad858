"""The check that there are enough clusters for clustered standard errors."""

import numpy as np

from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._messages import format_count, format_values
from glmkit._model.fitted_model import FittedModel

_MIN_CLUSTERS_WITH_SATTERTHWAITE_DF = 15
_MIN_CLUSTERS = 30
_MIN_SATTERTHWAITE_DF = 4  # below this the t approximation is unreliable


def check_cluster_count(model: FittedModel) -> CheckResults:
    design = model.design
    if not design.cluster_levels:
        return {}
    cluster_count, column = min(zip(map(len, design.cluster_levels), design.specification.clusters))
    has_satterthwaite_df = np.ndim(model.coefficient_df) > 0
    opening = f"The standard errors are estimated from {format_count(cluster_count, 'cluster')} of {column}"
    advice = "Interpret p-values near the significance level with caution, or collect more clusters."
    if cluster_count < (_MIN_CLUSTERS_WITH_SATTERTHWAITE_DF if has_satterthwaite_df else _MIN_CLUSTERS):
        consequence = "they are imprecise and tests have little power"
        if not has_satterthwaite_df:
            consequence = "they tend to be too small"
            advice += " The default covariance of a one-way clustered GLM, CR2, corrects for this."
        return {"few clusters": [Finding(column, cluster_count, f"{opening}, so {consequence}.", advice)]}
    has_low_df = np.isfinite(model.standard_errors) & (model.coefficient_df < _MIN_SATTERTHWAITE_DF)
    if not has_satterthwaite_df or not (names := [name for name in model.labels[has_low_df] if name != "Intercept"]):
        return {"few clusters": []}
    description = (
        f"{opening}, but so few of them determine {format_values(names)} that the tests have fewer than "
        f"{_MIN_SATTERTHWAITE_DF} degrees of freedom."
    )
    return {"few clusters": [Finding(column, cluster_count, description, advice)]}
