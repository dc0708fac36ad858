"""The functions that a smooth combines. Each basis holds only arrays and numbers.

`coordinates` has one array for each variable of the smooth, and values are returned as columns × rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from glmkit._arrays import Array

type Coordinates = Sequence[Array]
type Basis = PiecewiseCubic | RadialBasis | TensorBasis

_CELLS_PER_BREAK = 16
_MIN_TABULATED_ROWS = 2000


@dataclass(frozen=True)
class PiecewiseCubic:
    """Cubic splines in (x - origin) / width, which are periodic or else linear beyond the first and last break."""

    origin: float
    width: float
    breaks: Array  # increasing, from 0 to 1
    coefficients: Array  # pieces × 4 powers × columns. Piece j starts at break j - 1; piece 0 ends at break 0.
    is_cyclic: bool = False

    @property
    def column_count(self) -> int:
        return self.coefficients.shape[2]

    @property
    def temporary_count(self) -> int:
        """About how many numbers an evaluation holds for each row."""
        return self.column_count + 8

    def transform_columns(self, matrix: Array) -> PiecewiseCubic:
        return replace(self, coefficients=self.coefficients @ matrix)

    def evaluate(self, coordinates: Coordinates) -> Array:
        return (self._build_power_matrix(coordinates[0]) @ self.coefficients.reshape(-1, self.column_count)).T

    def sum_columns(self, coordinates: Coordinates, weights: Array) -> Array:
        return weights @ self._build_power_matrix(coordinates[0]) @ self.coefficients.reshape(-1, self.column_count)

    def _build_power_matrix(self, x: Array) -> sparse.csr_array:
        """Rows × (pieces × 4 powers), with the powers of each row's distance from the start of its piece."""
        pieces, distances = self._locate_pieces(x)
        powers, indices = np.ones((len(x), 4)), np.empty((len(x), 4), dtype=np.int32)
        powers[:, 1], powers[:, 2], powers[:, 3] = distances, (squares := distances**2), squares * distances
        pieces *= 4
        for power in range(4):
            indices[:, power] = pieces + power
        row_starts = np.arange(0, powers.size + 1, 4, dtype=np.int32)
        return sparse.csr_array((powers.ravel(), indices.ravel(), row_starts), (len(x), 4 * len(self.coefficients)))

    def _locate_pieces(self, x: Array) -> tuple[Array, Array]:
        """The piece of each value, and its distance from the start of that piece."""
        x = (x - self.origin) / self.width
        if self.is_cyclic:
            x %= 1
        if len(x) < _MIN_TABULATED_ROWS:
            pieces = np.searchsorted(self.breaks, x, side="right")
        else:  # a table lookup is several times faster than a binary search, which only the cells with a break need
            table = self._piece_table
            cell_count = len(table) - 2
            pieces = table.take(np.clip(x * cell_count + 1, 0, cell_count + 1).astype(np.intp), mode="clip")
            unresolved = np.flatnonzero(pieces < 0)
            pieces[unresolved] = np.searchsorted(self.breaks, x[unresolved], side="right")
        return pieces, x - self.breaks.take(pieces - 1, mode="clip")

    @cached_property
    def _piece_table(self) -> Array:
        """The piece of each cell of a uniform grid, or -1 if the cell has a break or is outside the grid."""
        edges = np.searchsorted(self.breaks, np.linspace(0, 1, _CELLS_PER_BREAK * len(self.breaks) + 1), side="right")
        return np.concatenate([[-1], np.where(edges[:-1] == edges[1:], edges[:-1], -1), [-1]])


@dataclass(frozen=True)
class _CombinedFunctions:
    """Columns that are linear combinations of fixed functions."""

    coefficients: Array  # functions × columns

    @property
    def column_count(self) -> int:
        return self.coefficients.shape[1]

    @property
    def temporary_count(self) -> int:
        return 2 * len(self.coefficients)

    def transform_columns(self, matrix: Array) -> Self:
        return replace(self, coefficients=self.coefficients @ matrix)


@dataclass(frozen=True)
class RadialBasis(_CombinedFunctions):
    """Thin-plate functions of two variables: combinations of r² log r at each knot, and of 1, x and z."""

    origin: Array
    knots: Array  # 2 × knots, relative to `origin`

    def evaluate(self, coordinates: Coordinates) -> Array:
        points = np.array(coordinates, dtype=float) - self.origin[:, None]
        radial = self.coefficients[:-3].T @ compute_radial_kernel(self.knots, points)
        return radial + self.coefficients[-3][:, None] + self.coefficients[-2:].T @ points

    def sum_columns(self, coordinates: Coordinates, weights: Array) -> Array:
        points = np.array(coordinates, dtype=float) - self.origin[:, None]
        sums = np.concatenate([compute_radial_kernel(self.knots, points) @ weights, [weights.sum()], points @ weights])
        return sums @ self.coefficients


def compute_radial_kernel(knots: Array, points: Array) -> Array:
    """r² log r², as knots × points."""
    squares = np.subtract.outer(knots[0], points[0]) ** 2
    squares += np.subtract.outer(knots[1], points[1]) ** 2
    squares *= np.log(squares + np.finfo(float).tiny)
    return squares


@dataclass(frozen=True)
class TensorBasis(_CombinedFunctions):
    """Combinations of the products of one column from each margin, the second margin varying fastest."""

    margins: tuple[PiecewiseCubic, PiecewiseCubic]

    def evaluate(self, coordinates: Coordinates) -> Array:
        first, second = (margin.evaluate([x]) for margin, x in zip(self.margins, coordinates))
        return self.coefficients.T @ (first[:, None] * second).reshape(len(self.coefficients), -1)

    def sum_columns(self, coordinates: Coordinates, weights: Array) -> Array:
        first, second = (margin.evaluate([x]) for margin, x in zip(self.margins, coordinates))
        return ((first * weights) @ second.T).ravel() @ self.coefficients
