"""Which cells are compared, and with what weights: all pairs, each against a reference, or custom contrasts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.factors import FactorCodes
from glmkit._inference.grid import MAX_GRID_ROWS
from glmkit._messages import format_count, format_suggestion, format_values, validate_choice
from glmkit._optimize.separation import Separation
from glmkit.exceptions import DataError

type CustomContrasts = Mapping[str, ArrayLike] | Literal["poly", "consecutive"]

_POLYNOMIAL_NAMES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")
_ALL_ROWS = slice(None)


@dataclass(frozen=True)
class Pairs:
    """The differences within one by-group, which are adjusted as one family."""

    cell_slice: slice
    first: Array  # indices into the group's cells
    second: Array

    def __len__(self) -> int:
        return len(self.first)

    def combine(self, values: Matrix, rows: slice = _ALL_ROWS) -> Matrix:
        """The contrasts `rows` of `values`, which has a row for each of the group's cells."""
        first, second = self.first[rows], self.second[rows]
        minuends, subtrahends = values[first], values[second]
        with np.errstate(invalid="ignore"):  # both values may be infinite
            return minuends - subtrahends

    def find_affected(self, cell_mask: Array) -> Array:
        """A mask of the contrasts that use any of the masked cells."""
        return cell_mask[self.first] | cell_mask[self.second]

    def compute_signs(self, separation: Separation, movements: Array) -> Array:
        return separation.compute_difference_signs(movements, self.first, self.second)

    def build_labels(self, cell_labels: Array, is_ratio: bool) -> Array:
        return cell_labels[self.first] + (" / " if is_ratio else " - ") + cell_labels[self.second]


@dataclass(frozen=True)
class WeightedSums:
    """As `Pairs`, for any weights."""

    cell_slice: slice
    weights: sparse.csr_array  # contrasts × the group's cells; sparse, so that a weight of 0 ignores a NaN
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    def combine(self, values: Matrix, rows: slice = _ALL_ROWS) -> Matrix:
        return self.weights[rows] @ values

    def find_affected(self, cell_mask: Array) -> Array:
        return abs(self.weights) @ cell_mask > 0

    def compute_signs(self, separation: Separation, movements: Array) -> Array:
        return separation.compute_signs(self.combine(movements) / abs(self.weights).sum(axis=1)[:, None])

    def build_labels(self, cell_labels: Array, is_ratio: bool) -> Array:
        return np.array(self.names, dtype=object)


type ContrastFamily = Pairs | WeightedSums


def format_cell_labels(cells: pd.DataFrame) -> Array:
    return np.array([" ".join(map(str, row)) for row in cells.astype(object).to_numpy()], dtype=object)


def build_all_pairs(group_slices: list[slice]) -> list[Pairs]:
    """The pairs of each group that has any. With nested factors, the groups' levels may differ."""
    level_counts = [group.stop - group.start for group in group_slices]
    if sum(math.comb(count, 2) for count in level_counts) > MAX_GRID_ROWS:
        raise DataError(
            f"{max(level_counts):,} levels make more than {MAX_GRID_ROWS:,} pairs. Compare fewer levels, or choose a "
            "control with contrasts(ref=)."
        )
    return [Pairs(group, *np.triu_indices(count, 1)) for group, count in zip(group_slices, level_counts) if count > 1]


def build_reference_pairs(
    cells: pd.DataFrame, term_names: list[str], group_slices: list[slice], ref: object
) -> list[Pairs]:
    is_reference = _match_reference(cells, term_names, ref)
    families = []
    for group in group_slices:
        reference_indices, count = np.flatnonzero(is_reference[group]), group.stop - group.start
        if len(reference_indices) != 1:
            raise DataError(
                f"ref={ref!r} must match one level in each by= group, but matches {len(reference_indices)} in one, "
                f"because {format_values(term_names)} is nested. Use by= and at= to select parent levels that have "
                "it once, or leave out ref=."
            )
        if count > 1:
            others = np.delete(np.arange(count), reference_indices)
            families.append(Pairs(group, others, np.repeat(reference_indices, count - 1)))
    return families


def _match_reference(cells: pd.DataFrame, term_names: list[str], ref: object) -> Array:
    """A mask of the cells at the level `ref`, which is a tuple if several variables are compared."""
    if isinstance(ref, list) and len(ref) > 1 and cells.shape[1] > 1:
        ref = tuple(ref)
    try:
        hash(ref)
    except TypeError:
        raise DataError(f"ref takes one level, or a tuple of one for each term, not {ref!r}.") from None
    includes_parents = isinstance(ref, tuple) and len(ref) == cells.shape[1]
    compared = cells if includes_parents else cells[term_names]
    values = compared.iloc[:, 0] if compared.shape[1] == 1 else pd.MultiIndex.from_frame(compared)
    codes, distinct_values = values.factorize()
    levels = distinct_values.tolist()
    (index,) = FactorCodes(np.zeros(1), pd.Index([ref], dtype=object, tupleize_cols=False)).find_level_indices(levels)
    if index < 0:
        raise DataError(f"ref={ref!r} is not a level. {format_suggestion(ref, levels, 'levels')}")
    return codes == index


def build_custom_contrasts(
    custom: CustomContrasts, cell_labels: Array, group_slices: list[slice]
) -> list[ContrastFamily]:
    if isinstance(custom, str):
        validate_choice("custom", custom, ("poly", "consecutive"))
    elif not isinstance(custom, Mapping) or not custom:
        raise DataError(
            'custom takes "poly", "consecutive" or a dict with a list of weights for each contrast, as in '
            f"custom={{'high - low': [-1, 0, 1]}}, not {custom!r}."
        )
    families: list[ContrastFamily] = []
    for group in group_slices:
        count = group.stop - group.start
        if isinstance(custom, Mapping):
            weights = [_validate_weights(name, given, cell_labels[group]) for name, given in custom.items()]
            families.append(WeightedSums(group, sparse.csr_array(np.array(weights)), tuple(map(str, custom))))
        elif count > 1 and custom == "poly":
            polynomials = _build_polynomial_weights(count)
            families.append(WeightedSums(group, sparse.csr_array(polynomials), _POLYNOMIAL_NAMES[: len(polynomials)]))
        elif count > 1:
            families.append(Pairs(group, np.arange(1, count), np.arange(count - 1)))
    return families


def _validate_weights(name: object, given: ArrayLike, level_labels: Array) -> Array:
    remedy = f"Give one for each level, in this order: {format_values(level_labels)}."
    try:
        weights = np.asarray(given, dtype=float)
    except TypeError, ValueError:
        weights = np.array(np.nan)
    if weights.ndim != 1 or not np.isfinite(weights).all():
        raise DataError(f"custom[{name!r}] must be a flat list of finite weights, not {given!r}. {remedy}")
    if len(weights) != len(level_labels):
        raise DataError(
            f"custom[{name!r}] has {format_count(len(weights), 'weight')} for "
            f"{format_count(len(level_labels), 'level')}. {remedy}"
        )
    if not weights.any():
        raise DataError(f"Every weight in custom[{name!r}] is 0. Give at least one level a nonzero weight.")
    return weights


def _build_polynomial_weights(level_count: int) -> Array:
    """Orthogonal polynomials on equally spaced levels, as the smallest integers: degrees × levels."""
    x = np.arange(1 - level_count, level_count, 2).astype(object)  # Python's integers do not overflow
    polynomials = [np.ones(level_count, dtype=object), x]
    for n in range(1, min(len(_POLYNOMIAL_NAMES), level_count - 1)):  # the discrete Chebyshev recurrence
        previous, current = polynomials[-2:]
        polynomials.append(((2 * n + 1) * x * current - n * (level_count**2 - n**2) * previous) // (n + 1))
    return np.array([polynomial // math.gcd(*polynomial) for polynomial in polynomials[1:]], dtype=float)
