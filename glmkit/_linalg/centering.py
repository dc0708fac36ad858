"""Decides whether a subterm's numeric columns can be centred without changing the model."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.contrasts import Subterm
from glmkit._linalg.contrast_entries import SparseEntries, build_contrast_entries, get_level_counts

_MAX_CELLS = 2000  # of a dense solve for the absorbing columns


def find_absorbing_columns(subterm: Subterm, factor_subterms: Sequence[tuple[int, Subterm]]) -> SparseEntries | None:
    """The combinations of earlier columns that equal the subterm with all its numbers set to 1, if they exist.

    `factor_subterms` are the earlier subterms with no numeric predictor, each with its first column. The result maps
    model matrix columns to the subterm's columns, in the order of `get_contrast_columns`.
    """
    codings = [(index, id(coding)) for index, coding in zip(subterm.predictors, subterm.codings) if coding is not None]
    for start, other in factor_subterms:
        if list(zip(other.predictors, map(id, other.codings))) == codings:
            columns = np.arange(len(other.column_names))
            return SparseEntries(start + columns, columns, np.ones(len(columns)))

    level_counts = get_level_counts(subterm) or (get_level_counts(factor_subterms[0][1]) if factor_subterms else {})
    margins = [
        (start, other) for start, other in factor_subterms if get_level_counts(other).keys() <= level_counts.keys()
    ]
    cell_count = prod(level_counts.values())
    if not margins or sum(len(other.column_names) for _, other in margins) != cell_count or cell_count > _MAX_CELLS:
        return None
    margin_matrix = np.hstack([_build_cell_matrix(other, level_counts) for _, other in margins])
    try:
        combinations = np.linalg.solve(margin_matrix, _build_cell_matrix(subterm, level_counts))
    except np.linalg.LinAlgError:
        return None
    margin_columns = np.concatenate([start + np.arange(len(other.column_names)) for start, other in margins])
    rows, columns = np.nonzero(combinations)
    return SparseEntries(margin_columns[rows], columns, combinations[rows, columns])


def _build_cell_matrix(subterm: Subterm, level_counts: Mapping[int, int]) -> Array:
    column_counts = [1 if coding is None else count for coding, count in zip(subterm.codings, subterm.column_counts)]
    rows, columns, values = build_contrast_entries(subterm, level_counts, np.cumprod([1, *column_counts]))
    matrix = np.zeros((prod(level_counts.values()), prod(column_counts)))
    matrix[rows, columns] = values
    return matrix
