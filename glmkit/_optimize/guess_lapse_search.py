"""Global search of a binomial likelihood with a guess or lapse rate.

With few trials this likelihood has several local maxima, because a steep curve can attribute any response to a guess
or a lapse. Its supremum can also be the limit of a step function. The search is basin hopping: batches of random
starts are optimised together, as dense arrays, and each batch is drawn around the best point so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import TINY
from glmkit._families.binomial import Binomial
from glmkit._families.links import Link
from glmkit._linalg.cone import find_distinct_rows
from glmkit._linalg.matrices import get_random_projection, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.line_search import MAX_ETA_CHANGE
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

# Larger problems are not searched.
_MAX_ROWS = 20_000
_MAX_DISTINCT_ROWS = 1_000
_MAX_RANK = 40

_FIRST_BATCH_SIZE = 32
_BATCH_SIZE = 96
_MAX_BATCHES = 20
_BATCH_ITERATIONS = 20
_FINAL_ITERATIONS = 60
_FINALIST_COUNT = 6
# Differences in deviance: a smaller one is no improvement, and a local maximum within the larger is a competitor.
_LOSS_TOLERANCE = 1e-6
_SAME_MAXIMUM_TOLERANCE = 1e-3
_COMPETITOR_MARGIN = 6.0
# The range of a start's slope, for each standard deviation of its predictor.
_MIN_SLOPE, _MAX_SLOPE = 1.0, 60.0
# The lapse rates of starts, as fractions of 1 - guess: the range of their square roots, and the values for steps.
_ROOT_LAPSE_RANGE = (0.1, 0.7)
_STEP_LAPSE_FRACTIONS = (0.08, 0.3)
_STEP_ETA = 8.0  # the magnitude of η in the rows next to a step
_SCORE_DECIMALS = 9
_MIN_VARIANCE = 1e-100
_RELATIVE_RIDGE = 1e-10  # keeps the information matrix invertible after rounding


@dataclass(frozen=True)
class _DenseLikelihood:
    """The likelihood of distinct rows, for a batch of points. A point is coefficients and then the lapse rate."""

    base_link: Link
    guess: float
    columns: Array  # rows × coefficients, orthogonal and of unit mean square
    offset: Array
    successes: Array
    failures: Array
    partitions: list[Array]  # for the intercept and each factor term, the cell of each row
    is_lapse_free: bool

    def compute_eta(self, points: Array) -> Array:
        return points[:, :-1] @ self.columns.T + self.offset

    def compute_loss(self, curve: Array, lapse: Array) -> Array:
        """Minus twice the log-likelihood, where `curve` is the inverse base link of η, as points × rows."""
        mean = self.guess + (1 - self.guess - lapse[:, None]) * curve
        log_p, log_q = np.log(np.maximum(mean, TINY)), np.log(np.maximum(1 - mean, TINY))
        return -2 * (log_p @ self.successes + log_q @ self.failures)

    def compute_step(self, points: Array, eta: Array, curve: Array, damping: Array) -> Array:
        """A Fisher scoring step for each point, with `damping` added to the diagonal of its information."""
        span = 1 - self.guess - points[:, -1:]
        mean, trials = self.guess + span * curve, self.successes + self.failures
        variance = np.maximum(mean * (1 - mean), _MIN_VARIANCE)
        residuals = (self.successes - trials * mean) / variance
        # The lapse rate is held if it is fixed, or if it is 0 and its score is negative.
        is_held = (points[:, -1] == 0) & ((residuals * curve).sum(axis=1) > 0) | (not self.is_lapse_free)
        jacobian = np.empty((len(points), points.shape[1], len(trials)))
        jacobian[:, :-1] = (span * self.base_link.compute_derivative(eta, curve))[:, None] * self.columns.T
        jacobian[:, -1] = np.where(is_held[:, None], 0, -curve)
        information = (jacobian * (trials / variance)[:, None]) @ jacobian.mT
        diagonal = np.arange(points.shape[1])
        information[:, diagonal, diagonal] *= 1 + _RELATIVE_RIDGE
        information[:, diagonal, diagonal] += damping[:, None]
        return np.linalg.solve(information, jacobian @ residuals[..., None])[..., 0]

    def minimize_loss(self, points: Array, iteration_count: int) -> tuple[Array, Array]:
        """Levenberg–Marquardt iterations from each point. Returns the points and their losses, lowest first."""
        link, max_lapse = self.base_link, 0.99 * (1 - self.guess)
        points, eta = points.copy(), self.compute_eta(points)
        curve = link.compute_mean(eta)
        loss, damping = self.compute_loss(curve, points[:, -1]), np.full(len(points), 0.1)
        for _ in range(iteration_count):
            steps = self.compute_step(points, eta, curve, damping)
            # A long step toward a step function would end where the derivatives underflow, stalling Newton's method.
            max_norms = MAX_ETA_CHANGE + np.abs(points).max(axis=1, keepdims=True) / 2
            trial = points + steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True) / max_norms, 1)
            if self.is_lapse_free:
                trial[:, -1] = trial[:, -1].clip(0, max_lapse)
            trial_eta = self.compute_eta(trial)
            trial_curve = link.compute_mean(trial_eta)
            trial_loss = self.compute_loss(trial_curve, trial[:, -1])
            is_better = trial_loss < loss - _LOSS_TOLERANCE / 100
            for current, new in ((points, trial), (eta, trial_eta), (curve, trial_curve), (loss, trial_loss)):
                current[is_better] = new[is_better]
            damping *= np.where(is_better, 0.2, 10)
        order = np.argsort(loss)
        return points[order], loss[order]

    def draw_starts(self, center: Array, count: int, rng: np.random.Generator) -> Array:
        """`count` curves of random steepness and threshold, in one cell or in all, and then the best steps."""
        center_eta = self.compute_eta(center[None])[0]
        targets = np.empty((count, len(center_eta)))
        choices = rng.integers(len(self.partitions), size=count)
        for index, cells in enumerate(self.partitions):
            is_chosen = choices == index
            targets[is_chosen] = self._draw_curves(center_eta, cells, int(is_chosen.sum()), rng)
        lapses, step_lapses = np.full(count, center[-1]), [center[-1]]
        if self.is_lapse_free:
            lapses = (1 - self.guess) * rng.uniform(*_ROOT_LAPSE_RANGE, count) ** 2
            step_lapses += [(1 - self.guess) * fraction for fraction in _STEP_LAPSE_FRACTIONS]
        steps = [np.append(eta, lapse) for lapse in step_lapses for eta in self._build_best_steps(center_eta, lapse)]
        starts = np.vstack([np.column_stack([targets, lapses]), *steps])
        coefficients = (starts[:, :-1] - self.offset) @ self.columns / len(self.columns)
        return np.column_stack([coefficients, starts[:, -1]])

    def _build_best_steps(self, center_eta: Array, lapse: float) -> Iterator[Array]:
        """For each cell and each direction, `center_eta` with that cell's curve replaced by its most likely step."""
        floor, ceiling = max(self.guess, TINY), 1 - lapse
        # The gain in log-likelihood from moving each row from the floor to the ceiling.
        gains = self.successes * np.log(ceiling / floor) + self.failures * np.log(max(lapse, TINY) / (1 - floor))
        cell_masks = (cells == cell for cells in self.partitions for cell in range(cells.max() + 1))
        for is_in_cell, sign in product(cell_masks, (1, -1)):
            scores = sign * (center_eta - self.offset)
            values, inverse = np.unique(scores[is_in_cell].round(_SCORE_DECIMALS), return_inverse=True)
            if len(values) > 1:
                last = np.cumsum(np.bincount(inverse, gains[is_in_cell]))[:-1].argmin()  # the last value at the floor
                below, above = values[last : last + 2]
                step = _STEP_ETA * (2 * scores - below - above) / (above - below)
                yield np.where(is_in_cell, step + self.offset, center_eta)

    def _draw_curves(self, center_eta: Array, cells: Array, count: int, rng: np.random.Generator) -> Array:
        """Values of η, as count × rows."""
        row_count, rank = self.columns.shape
        sizes = np.bincount(cells)
        membership = np.eye(len(sizes))[cells]

        def standardize_within_cells(values: Array) -> Array:
            centered = values - (values @ membership / sizes)[:, cells]
            return centered / (centered.std(axis=1, keepdims=True) + 1e-12)

        # A curve follows the current η, more or less perturbed in a random direction.
        noise = standardize_within_cells(rng.normal(size=(count, rank)) @ self.columns.T)
        noise *= rng.choice([1e-3, 0.3, 1, 10], (count, 1))
        scores = standardize_within_cells(standardize_within_cells(center_eta[None]) + noise)
        slopes = np.exp(rng.uniform(np.log(_MIN_SLOPE), np.log(_MAX_SLOPE), (count, 1)))
        ranks = np.cumsum(sizes) - sizes + rng.integers(sizes, size=(count, len(sizes)))
        thresholds = np.take_along_axis(scores, np.argsort(cells)[ranks], axis=1)[:, cells]
        curves = slopes * (scores - thresholds) + rng.normal(0, 1.5, (count, len(sizes)))[:, cells]
        changes_all_cells = rng.random((count, 1)) < 0.4
        return np.where(changes_all_cells | (cells == rng.integers(len(sizes), size=(count, 1))), curves, center_eta)


def find_better_starts(problem: Problem, solution: Solution) -> list[Array]:
    """Parameter vectors whose likelihood is higher than that of `solution`, highest first."""
    family, reparameterization = problem.family, solution.reparameterization
    assert isinstance(family, Binomial)
    if problem.rows.row_count > _MAX_ROWS or not 0 < reparameterization.rank <= _MAX_RANK:
        return []
    rows = problem.rows.sample_rows(_MAX_ROWS)
    block = MatrixBlock(problem.layout, rows, slice(0, rows.row_count), reparameterization.residual_columns)
    offset = np.zeros(block.row_count) if block.offset is None else block.offset
    projection = get_random_projection(reparameterization.rank) / reparameterization.column_scales[:, None]
    first, inverse = find_distinct_rows((block.multiply(reparameterization.coding @ projection) + offset).T)
    if not reparameterization.rank <= len(first) <= _MAX_DISTINCT_ROWS:
        return []
    columns, triangle = np.linalg.qr(block.multiply(to_dense(reparameterization.coding)).T[first])
    columns, triangle = columns * np.sqrt(len(first)), triangle / np.sqrt(len(first))
    weights = block.fill_ones(block.weights)
    partitions = [
        np.zeros(block.row_count),
        *(indicators.codes for indicators in block.indicators if indicators.values is None),
    ]
    auxiliary = solution.predictor.auxiliary
    guess, lapse_rate = family.get_rates(auxiliary)  # an estimated guess rate is held during the search
    likelihood = _DenseLikelihood(
        family.base_link,
        guess,
        columns,
        offset[first],
        successes=np.bincount(inverse, weights * block.y),
        failures=np.bincount(inverse, weights * (1 - block.y)),
        partitions=[np.unique(codes[first], return_inverse=True)[1] for codes in partitions],
        is_lapse_free=family.lapse is None and problem.fixed_shape is None,
    )
    lapse = np.array([lapse_rate])
    curve = family.base_link.compute_mean(solution.predictor.compute_state(block)[first])
    center = np.append(triangle @ solution.parameters[: reparameterization.rank], lapse)
    center_loss = np.inf if solution.loss == np.inf else likelihood.compute_loss(curve[None], lapse)[0]
    points = _run_basin_hopping(likelihood, center, center_loss)
    guess_parameter = auxiliary[: family.guess is None]
    return [
        np.concatenate([np.linalg.solve(triangle, point[:-1]), guess_parameter, point[-1:][: family.lapse is None]])
        for point in points
    ]


def _run_basin_hopping(likelihood: _DenseLikelihood, center: Array, center_loss: float) -> Array:
    """Points whose loss is below `center_loss`, lowest first."""
    rng = np.random.default_rng(0)
    points, losses = likelihood.minimize_loss(likelihood.draw_starts(center, _FIRST_BATCH_SIZE, rng), _BATCH_ITERATIONS)
    is_other_maximum = np.abs(losses - center_loss) > _SAME_MAXIMUM_TOLERANCE
    if not (is_other_maximum & (losses < center_loss + _COMPETITOR_MARGIN)).any():
        return points[losses < center_loss - _LOSS_TOLERANCE][:1]
    # More coefficients have more local maxima, so more batches must fail before the search stops.
    max_failure_count, failure_count = min(likelihood.columns.shape[1], 6), 0
    for _ in range(_MAX_BATCHES):
        best_loss = min(losses[0], center_loss)
        starts = likelihood.draw_starts(points[0] if losses[0] < center_loss else center, _BATCH_SIZE, rng)
        new_points, new_losses = likelihood.minimize_loss(starts, _BATCH_ITERATIONS)
        order = np.argsort(np.append(losses, new_losses))
        points, losses = np.vstack([points, new_points])[order], np.append(losses, new_losses)[order]
        failure_count = 0 if losses[0] < best_loss - _SAME_MAXIMUM_TOLERANCE else failure_count + 1
        if failure_count == max_failure_count:
            break
    finalists = np.unique((losses / _SAME_MAXIMUM_TOLERANCE).round(), return_index=True)[1][:_FINALIST_COUNT]
    points, losses = likelihood.minimize_loss(points[finalists], _FINAL_ITERATIONS)
    return points[losses < center_loss - _LOSS_TOLERANCE]
