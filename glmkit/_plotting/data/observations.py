"""The observations drawn with a model's curves: a sample of rows, and binned means of all rows."""

from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.dimensions import Dimensions, get_column_names, has_continuous_x
from glmkit._plotting.data.groups import GROUP_ROLES, compute_group_indices, count_groups, unravel_group_indices
from glmkit._plotting.data.sampling import sample_training_rows
from glmkit._plotting.data.view import ModelView

MIN_EVENTS_PER_BIN = 8
_BIN_EDGE_SAMPLE_SIZE = 100_000
_EVENT_WEIGHT_RATIO = 4  # of the expected events to the rows, in the bins of a rare outcome


def sample_points(model: ModelWithData, view: ModelView, dimensions: Dimensions, max_points: int) -> pd.DataFrame:
    """Return at most `max_points` rows: a coordinate for each role, `observed`, `fitted` and `weight`."""
    table, rows = sample_training_rows(model, get_column_names(dimensions), max_points)
    coordinates = {role: dimension.encode_rows(table, rows.get_indices()) for role, dimension in dimensions.items()}
    observed, fitted, weights = view.compute_row_responses(table, rows)
    points = pd.DataFrame(
        {
            "x": 0.0,
            **coordinates,
            "observed": view.to_axis_scale(observed[0]),
            "fitted": view.to_axis_scale(fitted[0]),
            "weight": weights,
        }
    )
    return points.dropna(subset=list(coordinates)).astype({role: int for role in coordinates if role in GROUP_ROLES})


def compute_binned_means(
    model: ModelWithData, view: ModelView, dimensions: Dimensions, bin_starts: Array
) -> pd.DataFrame:
    """Return weighted means of `x`, `observed` and `fitted`, for each `outcome` in each bin of each group."""
    sums = reduce_training_rows(model, partial(_sum_bins, view, dimensions, bin_starts), get_column_names(dimensions))
    is_occupied = sums[0] > 0
    means = sums[1:, is_occupied] / sums[0, is_occupied]
    observed, fitted = np.split(view.to_axis_scale(means[1:]), 2)
    coordinates = unravel_group_indices(dimensions, bin_starts.real[is_occupied].astype(int))
    coordinates["x"] = (
        dimensions["x"].from_axis_positions(means[0]) if has_continuous_x(dimensions) else np.rint(means[0])
    )
    frames = [
        pd.DataFrame({**coordinates, "outcome": index, "observed": observed[index], "fitted": fitted[index]})
        for index in range(len(observed))
    ]
    return pd.concat(frames, ignore_index=True)


def compute_bin_edges(values: Array, weights: Array, bin_count: int) -> Array:
    """Return the lower edges of all bins but the first, such that weights are about equal and ties share a bin."""
    distinct_values, codes = np.unique(values, return_inverse=True)
    if len(distinct_values) <= bin_count:
        return distinct_values[1:]
    value_weights, bin_indices = np.bincount(codes, weights), np.arange(1, bin_count)
    midpoint_weights = value_weights.cumsum() - value_weights / 2
    quantile_indices = np.searchsorted(midpoint_weights, value_weights.sum() * bin_indices / bin_count)
    # Nondecreasing shifts make the edges strictly increasing, so no bin is empty.
    shifts = np.maximum.accumulate(np.clip(quantile_indices - bin_indices, 0, len(distinct_values) - bin_count))
    return distinct_values[bin_indices + shifts]


def _compute_sort_keys(dimensions: Dimensions, table: Table, rows: EncodedRows) -> Array:
    """Encode (group index, x) as a complex number, because NumPy orders those lexicographically."""
    keys = compute_group_indices(dimensions, table, rows).astype(complex)
    if "x" in dimensions:
        keys.imag = dimensions["x"].to_axis_positions(dimensions["x"].encode_rows(table, rows.get_indices()))
    return keys


def compute_bin_starts(model: ModelWithData, view: ModelView, dimensions: Dimensions, bin_count: int) -> Array:
    """Return the sort key at which each bin of each group starts. A factor has one bin for each level.

    The bins of a group have about equal frequency or, for a rare outcome, similar numbers of expected events.
    """
    groups = range(count_groups(dimensions))
    if has_continuous_x(dimensions):
        names = get_column_names(dimensions)
        table, rows = sample_training_rows(model, names, _BIN_EDGE_SAMPLE_SIZE, allow_cached=True)
        keys, frequencies = _compute_sort_keys(dimensions, table, rows), rows.get_frequencies()
        if view.rare_event_count is not None:
            _, (fitted,), weights = view.compute_row_responses(table, rows)
            frequencies = compute_event_weights(fitted, weights, frequencies, view.is_probability)
        group_indices = pd.Series(keys.real).where(np.isfinite(keys))
        edges = {
            group: compute_bin_edges(keys.imag[indices], frequencies[indices], bin_count)
            for group, indices in group_indices.groupby(group_indices).indices.items()
        }
    else:
        level_count = len(dimensions["x"].values) if "x" in dimensions else 1
        edges = dict.fromkeys(groups, np.arange(1, level_count))
    return np.array([complex(group, edge) for group in groups for edge in (-np.inf, *edges.get(group, ()))])


def compute_event_weights(fitted: Array, weights: Array, frequencies: Array, is_probability: bool) -> Array:
    """Return weights for `compute_bin_edges` that put most bins where the rarer outcome is expected."""
    is_failure_rare = is_probability and np.average(fitted, weights=weights) > 0.5
    events = weights * (1 - fitted if is_failure_rare else fitted)
    return frequencies / frequencies.sum() + _EVENT_WEIGHT_RATIO * events / (events.sum() or 1)


def _sum_bins(view: ModelView, dimensions: Dimensions, bin_starts: Array, table: Table, rows: EncodedRows) -> Array:
    """Return the weighted sums of 1, x, each observed output and each fitted output (quantities × bins)."""
    keys = _compute_sort_keys(dimensions, table, rows)
    observed, fitted, weights = view.compute_row_responses(table, rows)
    overflow_bin = len(bin_starts)  # collects the rows that are in no group
    bin_indices = np.where(np.isfinite(keys), np.searchsorted(bin_starts, keys, side="right") - 1, overflow_bin)
    quantities = (1, keys.imag, *observed, *fitted)
    return np.array([np.bincount(bin_indices, weights * values, overflow_bin + 1)[:-1] for values in quantities])
