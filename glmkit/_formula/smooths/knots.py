"""Chooses knots from the distinct values of a smooth's variables."""

from functools import lru_cache

import numpy as np

from glmkit._arrays import Array

MAX_KNOT_COUNT = 2000  # of a thin-plate spline
_STATE_SIZE, _SEED_MULTIPLIER, _DISCARDED_SEED_COUNT = 624, 69069, 51


def thin_points(points: Array, max_count: int) -> Array:
    """Up to `max_count` of the sorted `points` at evenly spaced ranks, with the first and the last."""
    if len(points) <= max_count:
        return points
    return points[np.rint(np.linspace(0, len(points) - 1, max_count)).astype(np.intp)]


def compute_quantile_knots(distinct_values: Array, count: int) -> Array:
    """`count` knots evenly spaced in the ranks of the sorted `distinct_values`, or all of those if they are fewer."""
    last_rank = len(distinct_values) - 1
    return np.interp(np.linspace(0, last_rank, min(count, last_rank + 1)), np.arange(last_rank + 1), distinct_values)


def select_thin_plate_knots(points: Array) -> Array:
    return points if len(points) <= MAX_KNOT_COUNT else points[_sample_ranks(len(points))]


@lru_cache(maxsize=8)
def _sample_ranks(point_count: int) -> Array:
    """The sorted ranks that R's `sample` draws after `set.seed(1)`, so that a curve has the same knots as mgcv's."""
    generator = _create_r_generator()
    moved: dict[int, int] = {}  # a Fisher-Yates shuffle that stores only the entries that have changed
    ranks = []
    for remaining in range(point_count, point_count - MAX_KNOT_COUNT, -1):
        bit_count, index = (remaining - 1).bit_length(), remaining
        while index >= remaining:  # rejection sampling, from the high 16 bits of each output
            index = 0
            for _ in range(bit_count // 16 + 1):
                index = index << 16 | generator.random_raw() >> 16
            index %= 1 << bit_count
        ranks.append(moved.get(index, index))
        moved[index] = moved.get(remaining - 1, remaining - 1)
    return np.sort(ranks)


def _create_r_generator() -> np.random.MT19937:
    """R fills the Mersenne Twister's state from a congruential sequence that starts at the seed."""
    words = [1]
    for _ in range(_DISCARDED_SEED_COUNT + _STATE_SIZE):
        words.append((_SEED_MULTIPLIER * words[-1] + 1) % 2**32)
    generator = np.random.MT19937(0)
    key = np.array(words[-_STATE_SIZE:], dtype=np.uint32)
    generator.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": _STATE_SIZE}}
    return generator
