"""Solves a Problem for the columns that have no penalty, and extends that Solution to all columns.

Only those columns can be aliased or diverge under separation, because a penalty determines the others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.contrasts import Subterm
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._optimize.aliasing import build_working_columns, validate_magnitudes
from glmkit._optimize.parameter_layout import ParameterLayout
from glmkit._optimize.problem import Problem, Reparameterization
from glmkit._optimize.solution import Solution


def solve_unpenalized(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """A Solution of `problem` whose penalized parameters are 0. It ignores any random terms."""
    subterms = problem.layout.subterms
    is_penalized = np.concatenate([_find_penalized_columns(subterm) for subterm in subterms])
    reduced = solve(replace(problem, layout=_drop_penalized_columns(problem.layout, is_penalized), random_designs=()))
    reparameterization = _extend_reparameterization(problem, reduced.reparameterization, is_penalized)
    is_added = reparameterization.parameter_layout.expand_columns(is_penalized[~reparameterization.aliased], 0) > 0
    separation = reduced.separation and replace(
        reduced.separation,
        direction=_insert_rows(reduced.separation.direction, is_added, 0),
        undetermined_space=_insert_rows(reduced.separation.undetermined_space, is_added, 0),
        frozen=_insert_rows(reduced.separation.frozen, is_added, False),
    )
    return replace(
        reduced,
        layout=problem.layout,
        reparameterization=reparameterization,
        parameters=_insert_rows(reduced.parameters, is_added, 0),
        free=_insert_rows(reduced.free, is_added, True),
        separation=separation,
    )


def _find_penalized_columns(subterm: Subterm) -> Array:
    return np.reshape(subterm.penalties, (len(subterm.penalties), len(subterm.column_names))).any(axis=0)


def _insert_rows(values: Array, is_added: Array, fill_value: float) -> Array:
    extended = np.full((len(is_added), *values.shape[1:]), fill_value, dtype=values.dtype)
    extended[~is_added] = values
    return extended


def _drop_penalized_columns(layout: MatrixLayout, is_penalized: Array) -> MatrixLayout:
    """Unlike a new layout for the remaining columns, this keeps their centres and scales."""
    subterms = []
    for subterm in layout.subterms:
        if subterm.smooth_name is None:
            subterms.append(subterm)
        elif count := int(np.sum(~_find_penalized_columns(subterm))):
            counts, names = (count, *subterm.column_counts[1:]), subterm.column_names[:count]
            subterms.append(replace(subterm, column_counts=counts, column_names=names, smooth_name=None, penalties=()))
    kept = np.flatnonzero(~is_penalized)
    coding = layout.coding[:, kept]
    is_used = np.asarray(abs(coding).sum(axis=1)).ravel() > 0
    groups, expanded_columns = [], list[int]()
    for group in layout.groups:
        cells = group.start + np.arange(len(group.numeric_columns) * group.cell_count).reshape(-1, group.cell_count)
        positions = [k for k, own_cells in enumerate(cells) if not k or is_used[own_cells].any()]
        numeric_columns = tuple(group.numeric_columns[k] for k in positions)
        groups.append(replace(group, numeric_columns=numeric_columns, start=len(expanded_columns)))
        expanded_columns += cells[positions].ravel().tolist()
    return MatrixLayout(
        tuple(subterms),
        tuple(groups),
        coding[np.array(expanded_columns)],
        layout.uncentering[kept][:, kept],
        layout.column_scales[kept],
        layout.column_centers[kept],
    )


def _extend_reparameterization(
    problem: Problem, reduced: Reparameterization, is_penalized: Array
) -> Reparameterization:
    layout, aliased = problem.layout, _insert_rows(reduced.aliased, is_penalized, False)
    kept, is_added = np.flatnonzero(~aliased), is_penalized[~aliased]
    residuals = {}
    if reduced.residual_columns is not None:
        combinations = _insert_rows(to_dense(reduced.centered_to_working), is_penalized, 0).T
        residuals = {index: own for index, own in zip(kept[~is_added], combinations) if np.count_nonzero(own) > 1}
    centered_to_working, coding, residual_columns = build_working_columns(layout, kept, residuals)
    squares = problem.rows.row_count * layout.column_scales**2
    validate_magnitudes(layout, squares)
    scales, squares = layout.column_scales[kept], squares[kept]
    scales[~is_added], squares[~is_added] = reduced.column_scales, reduced.sums_of_squares
    return Reparameterization(
        centered_to_working=centered_to_working,
        coding=coding,
        residual_columns=residual_columns,
        aliased=aliased,
        null_space=_insert_rows(reduced.null_space, is_penalized, 0),
        sums_of_squares=squares,
        column_scales=scales,
        parameter_layout=ParameterLayout.from_column_parts(layout.column_parts[kept].tolist(), problem.family),
    )
