"""Detects separation by the penalized columns of a smooth, which only the penalty keeps finite."""

from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.smoothing import locate_smooths

_SAMPLE_SIZE = 2000
_SATURATED_GAP = 1e-9  # the probability of any other response, in a row that is fitted perfectly
_UNSATURATED_GAP = 1e-4
_MIN_ROW_FRACTION = 0.02  # fewer rows are outliers, at which the curve is extrapolated


class SmoothSeparation(NamedTuple):
    name: str
    row_fraction: float

    @property
    def description(self) -> str:
        return (
            f"{self.name} fits about {self.row_fraction:.0%} of the rows perfectly, so only its penalty keeps it "
            "finite. Its values and errors on the link scale, its test and the intercept are unreliable."
        )


SMOOTH_SEPARATION_ADVICE = "Interpret only the response scale, or exclude the range in which the response is constant."


def find_separating_smooths(model: ModelWithData) -> list[SmoothSeparation]:
    """The smooths that fit rows perfectly, where another of their values would not. Uses a sample of the rows."""
    solution, family = model.solution, model.family
    if solution.smoothing is None or not family.can_separate:
        return []
    predictor, reparameterization = solution.predictor, solution.reparameterization
    sample = model.problem.rows.cached_sample.sample_rows(_SAMPLE_SIZE)
    block = MatrixBlock(solution.layout, sample, slice(0, sample.row_count), reparameterization.residual_columns)
    eta, divergence = predictor.compute_eta(block), predictor.compute_divergence(block)

    def compute_gaps(shift: Array | float) -> Array:
        state = family.compute_state(np.vstack([eta[0] + shift, eta[1:]]), predictor.auxiliary, divergence)
        with np.errstate(all="ignore"):
            margins = family.compute_margins(state, predictor.auxiliary, family.get_response(block))
        return np.array([margin.gap for margin in margins])

    is_saturated, separations = compute_gaps(0.0) < _SATURATED_GAP, []
    if not is_saturated.any():
        return []
    for smooth in locate_smooths(solution.layout, reparameterization):
        penalized = smooth.parameters[smooth.penalties.any(axis=0)]
        coefficients = to_dense(reparameterization.coding[:, penalized]) @ solution.parameters[penalized]
        curve = block.multiply(coefficients[:, None])[0]
        gaps = np.fmax(compute_gaps(curve.min() - curve), compute_gaps(curve.max() - curve))
        is_separated = (is_saturated & (gaps > _UNSATURATED_GAP)).any(axis=0)
        if (fraction := float(np.average(is_separated, weights=block.freq))) >= _MIN_ROW_FRACTION:
            separations.append(SmoothSeparation(str(smooth.subterm.smooth_name), fraction))
    return separations
