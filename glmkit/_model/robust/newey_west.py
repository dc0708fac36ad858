"""Newey-West covariance, for rows in time order.

With Bartlett weights, the meat is the sum of the outer products of all moving sums of `lag_count + 1` scores,
divided by `lag_count + 1`. Cumulative sums give those at a cost that does not grow with the number of lags.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, validate_dense_size
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.robust.sandwich import SandwichCovariance, SandwichInputs, compute_row_scores
from glmkit._optimize.linear_predictor import LinearPredictor

_MAX_SEGMENT_ENTRIES = 4_000_000


class _SegmentEnds(NamedTuple):
    """The first and last `lag_count` scores of consecutive rows, which are correlated with other segments."""

    position: tuple[int, int, int]  # partition, block and segment
    head: Array
    tail: Array


def estimate_newey_west_covariance(inputs: SandwichInputs, lag_count: int) -> SandwichCovariance:
    solution, parameter_count = inputs.solution, len(inputs.bread)
    validate_dense_size(f"The moving sums for lags={lag_count}", 3 * lag_count, parameter_count)
    meat, segments = inputs.problem.reduce_blocks(
        partial(_sum_block_meat, solution.predictor, lag_count), solution.reparameterization.residual_columns
    )
    preceding = np.zeros((0, len(meat)))
    for _, head, tail in sorted(segments, key=lambda segment: segment.position):
        if len(preceding):
            meat += _compute_bartlett_meat(np.vstack([preceding, head]), lag_count)
            meat -= _compute_bartlett_meat(preceding, lag_count) + _compute_bartlett_meat(head, lag_count)
        preceding = _get_tail(np.vstack([preceding, tail]), lag_count)
    return SandwichCovariance(
        inputs.compute_covariance_from_meat(meat),
        inputs.df,
        estimator="HAC",
        inestimable_directions=np.zeros((parameter_count, 0)),
        unscaled_variances=inputs.bread.diagonal(),
        lag_count=lag_count,
    )


def _sum_block_meat(predictor: LinearPredictor, lag_count: int, block: MatrixBlock) -> tuple[Array, list[_SegmentEnds]]:
    scores = compute_row_scores(predictor, block, block.prior_weights)
    window_length, column_count = lag_count + 1, scores.shape[1]
    frequencies = block.fill_ones(block.freq)
    repeats = np.minimum(frequencies, window_length).astype(np.intp)
    # Each repetition of a row beyond `window_length` adds one window that holds that row alone.
    surplus = np.flatnonzero(frequencies > repeats)
    surplus_scores = scores[surplus] * np.sqrt(window_length * (frequencies - repeats)[surplus, None])
    meat = to_dense(surplus_scores.T @ surplus_scores)
    segment_codes = (np.cumsum(repeats) - 1) // max(_MAX_SEGMENT_ENTRIES // column_count, window_length)
    segments = []
    for index, rows in enumerate(np.split(np.arange(block.row_count), np.flatnonzero(np.diff(segment_codes)) + 1)):
        series = to_dense(scores[np.repeat(rows, repeats[rows])])
        meat += _compute_bartlett_meat(series, lag_count)
        position = (block.rows.partition_index or 0, block.row_slice.start, index)
        segments.append(_SegmentEnds(position, series[:lag_count].copy(), _get_tail(series, lag_count).copy()))
    return meat, segments


def _compute_bartlett_meat(series: Array, lag_count: int) -> Array:
    totals = np.pad(series, ((lag_count + 1, lag_count), (0, 0))).cumsum(axis=0)
    moving_sums = totals[lag_count + 1 :] - totals[: -lag_count - 1]
    return moving_sums.T @ moving_sums / (lag_count + 1)


def _get_tail(series: Array, length: int) -> Array:
    return series[max(len(series) - length, 0) :]
