"""Totals of the means at every level of a factor that adds the same amount to each row's linear predictors.

The rows are encoded once, at an anchor level. A total is a smooth function of the shift from there, so for many
levels it is computed at a few Chebyshev nodes and interpolated.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._formula.design import Design
from glmkit._inference.effect_estimates import scale_rows
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.mean_totals import MeanSummation, MeanTotals, find_irregular_rows
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock

_NODE_COUNT = 24
_MAX_EXACT_LEVELS = 2 * _NODE_COUNT
_TAIL_LENGTH = 3  # the last Chebyshev coefficients, which estimate the interpolation error
_RELATIVE_TOLERANCE = 1e-11

type LevelTotals = tuple[Array, MeanTotals]  # level indices, and their totals


class LevelShifts(NamedTuple):
    anchor: int  # the index of a level, at which one row is finite and determined if it is at any
    working_rows: sparse.csr_array  # levels × working columns, less those of the anchor
    eta: Array  # linear predictors × levels, likewise
    divergence: Array | None  # inputs × levels
    is_undetermined: Array  # outputs × levels


def is_additive(design: Design, name: str) -> bool:
    """Whether the variable is in no offset or random term, and shares no term with another variable."""
    formula = design.formula
    expressions = [*formula.all_offsets, *formula.group_expressions]
    for random_design in design.random_designs:
        expressions += [formula.predictors[index] for subterm in random_design.subterms for index in subterm.term]
    term_columns = (
        {column for index in subterm.term for column in formula.predictors[index].columns}
        for subterm in design.subterms
    )
    return not any(name in expression.columns for expression in expressions) and all(
        columns == {name} for columns in term_columns if name in columns
    )


def find_level_shifts(evaluator: MeanEvaluator, probe_rows: EncodedRows) -> LevelShifts:
    """`probe_rows` has a row for each level, and its rows are otherwise equal."""
    solution, level_count = evaluator.solution, probe_rows.row_count
    reparameterization = solution.reparameterization
    block = MatrixBlock(solution.layout, probe_rows, slice(0, level_count), reparameterization.residual_columns)
    anchor = int(np.argmin(find_irregular_rows(evaluator, block)))
    matrix = block.to_sparse()
    working_rows = sparse.csr_array((matrix - matrix[np.full(level_count, anchor)]) @ reparameterization.coding)
    coefficients = reparameterization.parameter_layout.build_coefficient_matrix(
        solution.parameters, reparameterization.rank
    )
    divergence, is_undetermined = (
        solution.predictor.compute_divergence(block),
        evaluator.find_undetermined_outputs(block),
    )
    return LevelShifts(anchor, working_rows, (working_rows @ coefficients).T, divergence, is_undetermined)


def sum_shifted_levels(summation: MeanSummation, anchor_rows: EncodedRows, shifts: LevelShifts) -> MeanTotals:
    """The totals at each level, from the rows at the anchor level."""
    output_count, level_count = shifts.is_undetermined.shape
    sum_shifts = partial(summation.sum_shifted_rows, anchor_rows)
    is_divergent = np.zeros(level_count, dtype=bool) if shifts.divergence is None else shifts.divergence.any(axis=0)
    pieces = list(_sum_finite_levels(sum_shifts, shifts.eta, np.flatnonzero(~is_divergent)))
    if shifts.divergence is not None and len(divergent := np.flatnonzero(is_divergent)):
        # With one linear predictor, all levels that diverge in one direction have the same limit.
        keys = np.sign(shifts.divergence[0, divergent]) if len(shifts.eta) == 1 else divergent
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        limits = sum_shifts(shifts.eta[:, divergent[first]], shifts.divergence[:, divergent[first]])
        pieces.append((divergent, _select_settings(limits, inverse, output_count)))
    levels, totals = zip(*pieces)
    means, gradients, derivatives = _select_settings(
        MeanTotals.concatenate(totals), np.argsort(np.concatenate(levels)), output_count
    )
    means[shifts.is_undetermined.T.ravel()] = np.nan

    layout = summation.evaluator.solution.reparameterization.parameter_layout
    working_rows = shifts.working_rows[np.repeat(np.arange(level_count), output_count)]
    blocks = [scale_rows(working_rows[:, own], derivatives[:, k]) for k, own in enumerate(layout.column_slices)]
    blocks.append(sparse.csr_array((len(means), gradients.shape[1] - layout.coefficient_count)))
    return MeanTotals(means, gradients + sparse.hstack(blocks, format="csr"), derivatives)


def _select_settings(totals: MeanTotals, settings: Array, output_count: int) -> MeanTotals:
    rows = (settings[:, None] * output_count + np.arange(output_count)).ravel()
    return MeanTotals(totals.means[rows], sparse.csr_array(totals.gradients)[rows], totals.derivatives[rows])


def _sum_finite_levels(sum_shifts: Callable[[Array], MeanTotals], eta: Array, levels: Array) -> Iterator[LevelTotals]:
    """Interpolate if only one linear predictor shifts, and bisect the range of shifts until that is accurate."""
    shifted_predictors = np.flatnonzero(np.ptp(eta[:, levels], axis=1))
    if len(levels) <= _MAX_EXACT_LEVELS or len(shifted_predictors) != 1:
        yield levels, sum_shifts(eta[:, levels])
        return
    (predictor,) = shifted_predictors
    shifts = eta[predictor, levels]
    center, radius = (shifts.max() + shifts.min()) / 2, np.ptp(shifts) / 2
    nodes = chebyshev.chebpts1(_NODE_COUNT)
    node_eta = np.repeat(eta[:, levels[:1]], _NODE_COUNT, axis=1)
    node_eta[predictor] = center + radius * nodes
    totals = sum_shifts(node_eta)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, _NODE_COUNT - 1))
    checked = np.column_stack([totals.means, totals.derivatives[:, predictor]]).reshape(_NODE_COUNT, -1)
    with np.errstate(invalid="ignore"):
        errors = np.abs(to_coefficients[-_TAIL_LENGTH:] @ checked).max(axis=0)
    if (errors <= _RELATIVE_TOLERANCE * np.abs(checked).min(axis=0)).all():
        interpolation = chebyshev.chebvander((shifts - center) / radius, _NODE_COUNT - 1) @ to_coefficients
        yield levels, _interpolate_totals(totals, interpolation)
        return
    for half in np.array_split(levels[np.argsort(shifts)], 2):
        yield from _sum_finite_levels(sum_shifts, eta, half)


def _interpolate_totals(totals: MeanTotals, interpolation: Array) -> MeanTotals:
    """`interpolation` is levels × nodes."""

    def interpolate_rows(values: Array) -> Array:
        return (interpolation @ values.reshape(_NODE_COUNT, -1)).reshape(-1, *values.shape[1:])

    gradients = to_dense(totals.gradients)
    used_columns = np.flatnonzero(gradients.any(axis=0))
    means = interpolate_rows(totals.means)
    interpolated = np.zeros((len(means), 0)) if not len(used_columns) else interpolate_rows(gradients[:, used_columns])
    selection = sparse.eye_array(gradients.shape[1], format="csr")[used_columns]
    return MeanTotals(means, sparse.csr_array(interpolated) @ selection, interpolate_rows(totals.derivatives))
