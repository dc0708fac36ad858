"""Average slopes under a robust covariance that lacks some directions, as with cluster fixed effects."""

import numpy as np

from glmkit._inference.effect_estimates import Estimates
from glmkit._linalg.matrices import to_dense
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit.exceptions import emit_warning

_MAX_OMITTED_SHARE = 0.01  # of the model-based variance, which understates a standard error by 0.5%


def omit_negligible_directions(model: ModelWithData, slopes: Estimates) -> Estimates:
    """Remove each gradient's inestimable component if it is negligible, and warn otherwise.

    Under a non-linear link an average slope depends slightly on every coefficient, so it would always be NaN.
    """
    covariance = model.covariance
    if not isinstance(covariance, SandwichCovariance) or covariance.is_estimable(slopes.gradients).all():
        return slopes
    gradients, directions = to_dense(slopes.gradients).copy(), covariance.inestimable_directions
    bread, components = model.statistics.unscaled_covariance, gradients @ directions
    is_negligible = (components**2).sum(axis=1) <= _MAX_OMITTED_SHARE * (gradients @ bread * gradients).sum(axis=1)
    free = np.flatnonzero(bread.diagonal() > 0)
    duals = np.linalg.solve(bread[np.ix_(free, free)], directions[free])  # each has no robust variance
    # Those of two cluster dimensions can overlap, so the directions are not always orthonormal.
    coordinates = np.linalg.lstsq(directions[free].T @ duals, components[is_negligible].T, rcond=1e-8)[0]
    gradients[np.ix_(is_negligible, free)] -= (duals @ coordinates).T
    if (~is_negligible & np.isfinite(slopes.values)).any():
        emit_warning(
            "Some slopes have NaN standard errors, because over 1% of their variance comes from parameters that a "
            "single cluster or row determines. Merge rare levels, or cluster at a lower level."
        )
    return Estimates(slopes.values, gradients)
