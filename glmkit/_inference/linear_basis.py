"""The linear basis: for each cell of a reference grid, the weighted average of its rows of the model matrix."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from math import ceil, prod
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit._arrays import Array, Matrix, validate_dense_size
from glmkit._data.rows import OMITTED_GROUP, EncodedRows
from glmkit._data.tables import Table
from glmkit._inference.grid import validate_grid_size
from glmkit._inference.reference_grid import (
    ReferenceGrid,
    TermKey,
    find_named_groupings,
    get_term_variables,
    index_combinations,
)
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.fitted_model import FittedModel

# Cells and pairs of cells are processed in chunks whose temporary arrays have about this many entries.
CHUNK_ENTRY_COUNT = 2_000_000
_WEIGHT_SUM_TOLERANCE = 1e-9

# Keys of an expansion's own columns. They are integers so that no variable's name can equal them.
_CELL, _WEIGHT = 0, 1


class LinearBasis(NamedTuple):
    columns: Array  # cells × the centred columns of the model matrix
    offset: Array  # cells × linear predictors
    is_defined: Array  # false for a cell that averages over a combination of levels that does not occur
    # Cells × modes in the grid's "conditional" mode, and cells × the random terms' working columns in "average".
    random_columns: Matrix
    random_mode: str

    def select_cells(self, cell_slice: slice) -> LinearBasis:
        columns, offset, is_defined, random_columns = (values[cell_slice] for values in self[:-1])
        return LinearBasis(columns, offset, is_defined, random_columns, self.random_mode)


class _TermGroup(NamedTuple):
    """Terms that are averaged over the same rows."""

    axes: frozenset[Hashable]
    column_indices: Mapping[TermKey, list[int]]  # the offset has no columns


def compute_linear_basis(model: FittedModel, grid: ReferenceGrid, strict: bool = True) -> LinearBasis:
    """Unless `strict`, a cell for which a term cannot be computed is undefined, not an error."""
    cell_count, column_count = len(grid.cells), len(model.matrix_layout.column_names)
    validate_dense_size("The marginal means", cell_count, column_count)
    basis, random_chunks = _allocate_basis(model, grid), []
    for cell_slice, chunk in iterate_linear_basis(model, grid, strict):
        basis.columns[cell_slice] = chunk.columns
        basis.offset[cell_slice] = chunk.offset
        basis.is_defined[cell_slice] = chunk.is_defined
        random_chunks.append(sparse.csr_array(chunk.random_columns))
    return basis._replace(random_columns=sparse.vstack(random_chunks, format="csr"))


def _allocate_basis(model: FittedModel, grid: ReferenceGrid) -> LinearBasis:
    cell_count, random_count = len(grid.cells), 0
    if (effects := model.random_effects) is not None and grid.random_mode != "zero":
        random_count = len(effects.modes) if grid.random_mode == "conditional" else sum(map(len, effects.term_roots))
    return LinearBasis(
        np.zeros((cell_count, len(model.matrix_layout.column_names))),
        np.zeros((cell_count, model.family.predictor_count)),
        np.ones(cell_count, dtype=bool),
        sparse.csr_array((cell_count, random_count)) if random_count else np.zeros((cell_count, 0)),
        grid.random_mode,
    )


def iterate_linear_basis(
    model: FittedModel, grid: ReferenceGrid, strict: bool = True
) -> Iterator[tuple[slice, LinearBasis]]:
    """The basis in chunks of cells. Each term is averaged over its own variables alone."""
    term_variables = get_term_variables(model, grid)
    axis_of = _assign_axes(grid, term_variables.values())
    groups = _group_terms(model, term_variables, axis_of)
    rows_per_cell = max(_count_rows_per_cell(grid, names) for names in term_variables.values())
    entries_per_cell = rows_per_cell * len(model.design.formula.variables) + len(model.matrix_layout.column_names)
    chunk_size = max(CHUNK_ENTRY_COUNT // max(entries_per_cell, 1), 1)
    for start in range(0, len(grid.cells), chunk_size):
        cell_slice = slice(start, start + chunk_size)
        yield cell_slice, _average_groups(model, grid.select_cells(cell_slice), groups, axis_of, strict)


def _assign_axes(grid: ReferenceGrid, term_variables: Iterable[list[str]]) -> dict[str, Hashable]:
    """The axis along which each averaged variable varies.

    Variables that share no term can share an axis, by greedy graph colouring. Any number of 0/1 main effects then
    need two rows a cell, and one evaluation of the formula. A nested factor or a parent is its own axis.
    """
    neighbours: defaultdict[str, set[str]] = defaultdict(set)
    for names in term_variables:
        for name in names:
            neighbours[name].update(names)
    axis_of: dict[str, Hashable] = {}
    for name, others in neighbours.items():
        used_axes = {axis_of.get(other) for other in others}
        candidates = ((len(grid.averaged_values[name]), colour) for colour in count())
        axis_of[name] = name if name in grid.nesting.levels else next(c for c in candidates if c not in used_axes)
    return axis_of


def _group_terms(
    model: FittedModel, term_variables: Mapping[TermKey, list[str]], axis_of: Mapping[str, Hashable]
) -> list[_TermGroup]:
    column_indices: dict[TermKey, list[int]] = {term: [] for term in term_variables}
    column_terms = (subterm.term for subterm in model.matrix_layout.subterms for _ in subterm.column_names)
    for column_index, column_term in enumerate(column_terms):
        column_indices[column_term].append(column_index)
    groups: defaultdict[frozenset[Hashable], dict[TermKey, list[int]]] = defaultdict(dict)
    for term, names in term_variables.items():
        groups[frozenset(axis_of[name] for name in names)][term] = column_indices[term]
    return [_TermGroup(axes, own_indices) for axes, own_indices in groups.items()]


def _count_rows_per_cell(grid: ReferenceGrid, names: list[str]) -> int:
    """The number of combinations of `names`, with the mean count for a nested factor, or a DataError if too many."""
    sizes = {name: len(grid.averaged_values[name]) for name in names}
    for child in sizes.keys() & grid.nesting.combinations.keys():
        combinations = grid.nesting.combinations[child]
        sizes[child] = ceil(len(combinations) / len(combinations.iloc[:, :-1].drop_duplicates()))
    return validate_grid_size(sizes)


def _average_groups(
    model: FittedModel, grid: ReferenceGrid, groups: list[_TermGroup], axis_of: Mapping[str, Hashable], strict: bool
) -> LinearBasis:
    layout, cell_count = model.matrix_layout, len(grid.cells)
    basis = _allocate_basis(model, grid)
    cell_expansion = _locate_nested_cells(grid)
    for group in groups:
        expansion, axis_indices = _expand_axes(grid, cell_expansion, group.axes)
        cell_indices = expansion[_CELL].to_numpy()
        table = _build_table(model, grid, cell_indices, axis_indices, axis_of)
        rows = model.design.encode_new_rows(table, strict)
        valid = rows.get_indices()
        if not len(valid):
            basis.is_defined[:] = False
            continue
        block = MatrixBlock(layout, rows, slice(0, len(valid)))
        matrix = block.to_sparse()
        for terms, weights in _iterate_weights(grid, group, expansion, axis_indices, axis_of):
            entries = (weights[valid], (cell_indices[valid], np.arange(len(valid))))
            averaging = sparse.csr_array(entries, shape=(cell_count, len(valid)))
            basis.is_defined[averaging.sum(axis=1) < 1 - _WEIGHT_SUM_TOLERANCE] = False
            column_indices = np.array([index for term in terms for index in group.column_indices[term]], dtype=np.intp)
            basis.columns[:, column_indices] = to_dense(averaging @ matrix @ layout.coding[:, column_indices])
            if None in terms:
                for predictor, part in enumerate(model.family.predictor_parts):
                    if (offset := rows.get_offset(part)) is not None:
                        basis.offset[:, predictor] = averaging @ offset[valid]
                if grid.random_mode != "zero":
                    basis = basis._replace(random_columns=averaging @ _build_random_columns(model, grid, rows))
    return basis


def _build_random_columns(model: FittedModel, grid: ReferenceGrid, rows: EncodedRows) -> Matrix:
    effects, row_slice = model.random_effects, slice(0, rows.row_count)
    assert effects is not None
    if grid.random_mode == "average":
        return np.vstack([term.compute_values(rows, row_slice) for term in effects.columns.terms]).T
    groups = tuple(
        codes if is_named else np.full_like(codes, OMITTED_GROUP)
        for codes, is_named in zip(rows.groups, find_named_groupings(model, grid))
    )
    return effects.build_matrix(MatrixBlock(model.matrix_layout, replace(rows, groups=groups), row_slice))


def _iterate_weights(
    grid: ReferenceGrid,
    group: _TermGroup,
    expansion: pd.DataFrame,
    axis_indices: Mapping[Hashable, Array],
    axis_of: Mapping[str, Hashable],
) -> Iterator[tuple[list[TermKey], Array]]:
    """The weights of the expansion's rows, with the terms that they apply to."""
    if grid.shares is None or not group.axes:
        yield list(group.column_indices), expansion[_WEIGHT].to_numpy()
        return
    for term in group.column_indices:
        weights, equal_axes = np.ones(len(expansion)), set(group.axes)
        for shares in grid.shares[term]:
            names = list(shares.index.names)
            codes = [expansion[name] if name in expansion else axis_indices[axis_of[name]] for name in names]
            index = pd.MultiIndex.from_arrays(codes) if len(names) > 1 else pd.Index(codes[0])
            weights *= shares.reindex(index, fill_value=0).to_numpy()
            equal_axes -= {axis_of.get(name) for name in names}
        yield [term], weights / prod(axis[0] for axis in equal_axes if isinstance(axis, tuple))


def _locate_nested_cells(grid: ReferenceGrid) -> pd.DataFrame:
    """An expansion with a row for each cell, and the parents that the cell's nested levels imply.

    An expansion has a cell index, a weight, level codes of the cells' factors and value indices of averaged ones.
    """
    nesting, cells = grid.nesting, grid.cells
    codes = {name: nesting.encode_levels(name, cells[name]) for name in nesting.levels if name in cells}
    expansion = pd.DataFrame({_CELL: np.arange(len(cells)), _WEIGHT: 1.0} | codes)
    for child in reversed(list(nesting.combinations)):
        if child in cells:
            expansion = _join_uniformly(expansion, index_combinations(nesting, child, grid.averaged_values))
    return expansion


def _join_uniformly(expansion: pd.DataFrame, combinations: pd.DataFrame) -> pd.DataFrame:
    """Divide each row's weight equally among the combinations that match it. A row with no match is dropped."""
    shared_names = [name for name in combinations.columns if name in expansion]
    if not shared_names:
        joined = expansion.merge(combinations, how="cross")
        joined[_WEIGHT] /= len(combinations)
        return joined
    match_counts = combinations.groupby(shared_names)[shared_names[0]].transform("size")
    share_key = _WEIGHT + 1
    joined = expansion.merge(pd.concat([combinations, match_counts.rename(share_key)], axis=1), on=shared_names)
    joined[_WEIGHT] /= joined.pop(share_key)
    return joined


def _expand_axes(
    grid: ReferenceGrid, expansion: pd.DataFrame, axes: frozenset[Hashable]
) -> tuple[pd.DataFrame, dict[Hashable, Array]]:
    """The rows that each cell averages, and their value indices along each axis."""
    nesting = grid.nesting
    for name in nesting.levels:
        if name not in axes or name in expansion:
            continue
        if name in nesting.combinations:
            combinations = index_combinations(nesting, name, grid.averaged_values)
        else:
            combinations = pd.DataFrame({name: np.arange(len(grid.averaged_values[name]))})
        expansion = _join_uniformly(expansion, combinations)
    crossed_axes = sorted(axis for axis in axes if isinstance(axis, tuple))
    shape = (len(expansion), *(size for size, _ in crossed_axes))
    row_indices, *crossed_indices = np.indices(shape).reshape(len(shape), -1)
    expansion = expansion.iloc[row_indices]
    expansion[_WEIGHT] /= np.prod(shape[1:])
    nested_indices = {name: expansion[name].to_numpy() for name in axes if name in nesting.levels}
    return expansion, nested_indices | dict(zip(crossed_axes, crossed_indices))


def _build_table(
    model: FittedModel,
    grid: ReferenceGrid,
    cell_indices: Array,
    axis_indices: Mapping[Hashable, Array],
    axis_of: Mapping[str, Hashable],
) -> Table:
    """Predictor values for the rows of an expansion. A variable on none of its axes takes its first value."""
    first_value = np.zeros(len(cell_indices), dtype=np.intp)
    columns = {}
    formula = model.design.formula
    for name in (*formula.variables, *filter(grid.has_variable, formula.group_variables)):
        if name in grid.averaged_values:
            values, indices = grid.averaged_values[name], axis_indices.get(axis_of.get(name), first_value)
        else:
            values, indices = grid.cells[name], cell_indices
        columns[name] = values.iloc[indices].reset_index(drop=True)
    return Table(pd.DataFrame(columns, index=pd.RangeIndex(len(cell_indices)), copy=False))
