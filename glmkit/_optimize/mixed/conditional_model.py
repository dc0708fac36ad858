"""The likelihood of the rows given the random effects, and the conditional modes of those effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Curvature, Derivatives, Family, Information
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.block_matrix import BlockMatrix
from glmkit._linalg.random_matrix import RandomMatrix

_MAX_ITERATIONS, _MAX_BACKTRACKS = 100, 40
_MAX_ETA_CHANGE = 8.0
_LOSS_ROUNDING = 1e-12
_DIFFERENCE_STEP = 1e-4
_STALLED_DECREMENT = 1e-10


@dataclass(frozen=True)
class ConditionalLikelihood:
    """A family on fixed rows, as a function of a shift in its first linear predictor."""

    family: Family
    y: Array
    weights: Array | None  # divided by the dispersion
    fixed_eta: Array  # linear predictors × rows
    auxiliary: Array
    divergence: Array | None
    input_scales: Array  # a typical change in each input

    def compute_state(self, shift: Array, input_index: int = 0, step: float = 0.0) -> tuple[Array, Array]:
        """The state and the auxiliary parameters, with `step` added to one input."""
        eta, auxiliary = self.fixed_eta.copy(), self.auxiliary.copy()
        eta[0] += shift
        if step and input_index < len(eta):
            eta[input_index] += step
        elif step:
            auxiliary[input_index - len(eta)] += step
        return self.family.compute_state(eta, auxiliary, self.divergence), auxiliary

    def compute_derivatives(self, shift: Array, information: Information | None = "observed") -> Derivatives:
        return self.family.compute_derivatives(*self.compute_state(shift), self.y, self.weights, information)

    def differentiate_weights(self, shift: Array, working_weights: Array) -> Array:
        """The derivative of each row's working weight in each input, as inputs × rows."""
        family = self.family
        if family.is_canonical and family.variance_power <= 1 and len(self.input_scales) == 1:
            # The working weight is proportional to the derivative of the mean.
            return (working_weights * family.link.compute_derivative_ratio(self.compute_state(shift)[0]))[None]
        derivatives = np.empty((len(self.input_scales), len(shift)))
        for index, step in enumerate(_DIFFERENCE_STEP * self.input_scales):
            above, below = (self._compute_weights(shift, index, sign * step) for sign in (1, -1))
            if above is not None and below is not None:
                derivatives[index] = (above - below) / (2 * step)
                continue
            step = step if below is None else -step  # the input is at a bound, so the difference is one-sided
            near, far = above if below is None else below, self._compute_weights(shift, index, 2 * step)
            derivatives[index] = (
                np.nan if near is None or far is None else (4 * near - far - 3 * working_weights) / (2 * step)
            )
        return derivatives

    def _compute_weights(self, shift: Array, input_index: int, step: float) -> Array | None:
        state, auxiliary = self.compute_state(shift, input_index, step)
        loss, _, curvature = self.family.compute_derivatives(state, auxiliary, self.y, self.weights, "observed")
        return curvature.linear[0, 0] if curvature is not None and np.isfinite(loss) else None


def get_first_curvatures(curvature: Curvature, predictor_count: int) -> list[Array]:
    """The curvature between the first linear predictor and each input."""
    linear = [curvature.linear[0, k] for k in range(predictor_count)]
    return linear if curvature.cross is None else [*linear, *curvature.cross[: len(curvature.cross) // predictor_count]]


class ConditionalMode(NamedTuple):
    spherical: Array  # u, where the effects are Λu
    shift: Array  # ZΛu
    loss: float  # of the rows, without the penalty u′u
    row_scores: Array
    curvature: Curvature
    scores: Array  # Z′ @ row_scores[0]
    gram: BlockMatrix
    cholesky: BlockCholesky
    step: Array  # the remaining Newton step in u


def find_conditional_mode(
    likelihood: ConditionalLikelihood, matrix: RandomMatrix, roots: list[Array], spherical: Array, tolerance: float
) -> ConditionalMode | None:
    """Penalised iteratively reweighted least squares, from `spherical`. None if it finds no regular maximum."""
    pattern, transposed_roots = matrix.pattern, [root.T for root in roots]
    shift = matrix.multiply(pattern.transform_vector(roots, spherical))
    loss, row_scores, curvature = likelihood.compute_derivatives(shift)
    previous_decrement = np.inf
    for _ in range(_MAX_ITERATIONS):
        if curvature is None or not np.isfinite(loss):
            return None
        weights, scores = curvature.linear[0, 0], matrix.multiply_transposed(row_scores[0])
        gram = matrix.compute_gram(weights)
        cholesky = BlockCholesky(gram, roots)
        if not (is_definite := np.isfinite(cholesky.log_determinant)):
            cholesky = BlockCholesky(matrix.compute_gram(np.maximum(weights, 0)), roots)
        gradient = pattern.transform_vector(transposed_roots, scores) - spherical
        step = cholesky.solve(gradient)
        decrement = float(gradient @ step)
        if not decrement >= tolerance or _STALLED_DECREMENT > decrement > previous_decrement / 2:
            is_maximum = is_definite and np.isfinite(decrement)
            return (
                ConditionalMode(spherical, shift, loss, row_scores, curvature, scores, gram, cholesky, step)
                if is_maximum
                else None
            )

        shift_step, penalized_loss = (
            matrix.multiply(pattern.transform_vector(roots, step)),
            loss + spherical @ spherical,
        )
        step_length, previous_decrement = 1.0, decrement
        if likelihood.family.link.is_logarithmic:
            step_length = min(1.0, _MAX_ETA_CHANGE / max(shift_step.max(), -shift_step.min(), 1e-300))
        for _ in range(_MAX_BACKTRACKS):
            trial, trial_shift = spherical + step_length * step, shift + step_length * shift_step
            loss, row_scores, curvature = likelihood.compute_derivatives(trial_shift)
            if loss + trial @ trial <= penalized_loss + _LOSS_ROUNDING * (abs(penalized_loss) + len(shift)):
                break
            step_length /= 2
        else:
            return None
        spherical, shift = trial, trial_shift
    return None
