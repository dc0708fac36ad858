"""The statistics of a whole fit."""

import numpy as np

from glmkit._inference.model_terms import get_coefficient_indices, has_smooths, list_terms
from glmkit._inference.result_tables import build_joint_test_row
from glmkit._inference.wald import compute_wald_test
from glmkit._linalg.matrices import to_dense
from glmkit._model.fitted_model import FittedModel
from glmkit._model.loaded_model import LoadedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.null_model import compute_null_loss
from glmkit.exceptions import FitError

_MAX_ROBUST_TEST_SIZE = 200  # coefficients


def compute_least_squares_statistics(model: FittedModel) -> dict[str, float]:
    """The adjusted R², and the F test of all terms, which is a Wald test if the errors are robust."""
    null_df, null_deviance = model.nobs - (() in model.design.terms), model.null_deviance
    with np.errstate(all="ignore"):
        adjusted = 1 - np.divide(model.dispersion * null_df, null_deviance or np.nan)
        chi_square = np.divide(null_deviance - model.statistics.deviance, model.dispersion)
    if has_smooths(model):  # with penalized estimates, the ratio of mean squares has no F distribution
        return {"adj_r_squared": adjusted}
    df = null_df - model.df_resid
    test = build_joint_test_row(np.nan if model.is_perfect_fit or model.has_robust_errors else chi_square, df, model.df)
    if model.has_robust_errors and df <= _MAX_ROBUST_TEST_SIZE and not model.is_perfect_fit:
        constraints = model.working_to_coefficients[get_coefficient_indices(model, list_terms(model))]
        test = compute_wald_test(model, to_dense(constraints), warn=False)
    return {"adj_r_squared": adjusted, "f_statistic": test["statistic"], "f_p_value": test["p_value"]}


def compute_pseudo_r_squared(model: FittedModel) -> float:
    """McFadden's R². The null model has the offset and any intercepts, and its own estimate of a shape parameter."""
    if isinstance(model, LoadedModel):
        return model.explained_variation.get("pseudo_r_squared", np.nan)
    assert isinstance(model, ModelWithData)
    statistics = model.statistics
    if not model.family.estimates_shape:
        loss_difference = model.null_deviance - statistics.deviance
    else:
        try:
            null_loss = compute_null_loss(model.problem, model.auxiliary, statistics.loss - statistics.deviance)
        except FitError:
            return np.nan
        loss_difference = null_loss - statistics.loss
    null_loglik = model.loglik - loss_difference / 2
    return 1 - model.loglik / null_loglik if null_loglik < 0 else np.nan
