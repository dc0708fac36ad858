"""Merges partial results from blocks and partitions."""

from typing import Any

import numpy as np


def merge_results(left: Any, right: Any) -> Any:
    """Merge two partial results: dicts by key, tuples by position, and anything else with +. None is the identity."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return left | {key: merge_results(left.get(key), value) for key, value in right.items()}
    if isinstance(left, tuple):
        merged = [merge_results(*pair) for pair in zip(left, right, strict=True)]
        return getattr(left, "_make", tuple)(merged)  # a NamedTuple keeps its type
    with np.errstate(all="ignore"):
        return left + right
