"""Diagnostic tests of a fit. Each is calibrated to report nothing on a correctly specified model."""

import numpy as np

from glmkit._inference.checks.clusters import check_cluster_count
from glmkit._inference.checks.counts import check_counts
from glmkit._inference.checks.curvature import check_curvature
from glmkit._inference.checks.findings import Findings
from glmkit._inference.checks.identification import check_aliasing, check_collinearity, check_limits, check_separation
from glmkit._inference.checks.influential_rows import check_influential_rows
from glmkit._inference.checks.proportional_odds import check_proportional_odds
from glmkit._inference.checks.random_effects import check_random_effects
from glmkit._inference.checks.smooths import check_basis_size, check_concurvity
from glmkit._inference.checks.unequal_variance import check_unequal_variance
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._model.model_with_data import ModelWithData


def run_checks(model: ModelWithData) -> Findings:
    evaluator = MeanEvaluator.from_model(model, model.statistics.unscaled_covariance)
    with np.errstate(all="ignore"):
        variance_results = check_unequal_variance(model, evaluator)
        return Findings.from_results(
            check_separation(model)
            | check_limits(model)
            | check_aliasing(model)
            | check_random_effects(model)
            | check_counts(model, evaluator)
            | check_proportional_odds(model)
            | check_curvature(model, has_unequal_variance=any(variance_results.values()))
            | check_basis_size(model)
            | variance_results
            | check_cluster_count(model)
            | check_collinearity(model)
            | check_concurvity(model)
            | check_influential_rows(model, evaluator)
        )
