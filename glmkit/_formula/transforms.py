"""The stateful transforms, whose parameters are fitted to the training data: scaling, polynomials and splines.

Each is a class whose constructor takes the arguments that follow `x` in the formula.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import eigh_tridiagonal
lazy from scipy.interpolate import BSpline

from glmkit._arrays import Array
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit.exceptions import DataError, FormulaError

# Knots on partitioned data are exact up to this many distinct values in a partition.
SKETCH_POINTS = 20_000
_MAX_POLYNOMIAL_DEGREE = 100
_MAX_SPLINE_DEGREE = 20
_DISTINCT_SAMPLE_SIZE = 1000  # the leading values, which usually show that there are enough distinct ones

type BoundaryKnots = tuple[float | None, float | None]


class StatefulTransform:
    def compress_points(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """A few weighted points that fit the same state as all the points of one partition."""
        return _compute_gauss_quadrature(x, weights, 2)

    def fit_state(self, x: Array, weights: Array) -> None:
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        raise NotImplementedError


class ScaleTransform(StatefulTransform):
    def __init__(self, center: bool | float = True, scale: bool | float = True, ddof: int = 1) -> None:
        self.center, self.scale, self.ddof = center, scale, ddof

    def fit_state(self, x: Array, weights: Array) -> None:
        if isinstance(self.center, bool):
            self.center = _compute_mean(x, weights) if self.center else 0.0
        if isinstance(self.scale, bool):
            squares = weights @ (x - self.center) ** 2
            self.scale = np.sqrt(squares / (weights.sum() - self.ddof)) if self.scale else 1.0

    def __call__(self, x: Array) -> Array:
        return (x - self.center) / self.scale


class CenterTransform(ScaleTransform):
    def __init__(self) -> None:
        super().__init__(scale=False)


class StandardizeTransform(ScaleTransform):
    """patsy's standardize. Unlike R's scale, it divides by the standard deviation even if it does not center."""

    def __init__(self, center: bool = True, rescale: bool = True, ddof: int = 0) -> None:
        super().__init__(True, bool(rescale), ddof)
        self.subtracts_mean = bool(center)

    def fit_state(self, x: Array, weights: Array) -> None:
        super().fit_state(x, weights)
        if not self.subtracts_mean:
            self.center = 0.0


def _compute_mean(x: Array, weights: Array) -> float:
    """The mean, relative to the first value so that it is exact for a constant."""
    return float(x[0] + np.average(x - x[0], weights=weights))


class PolynomialBasis(StatefulTransform):
    """R's orthonormal polynomials, by their three-term recurrence, or plain powers."""

    def __init__(self, degree: int = 1, raw: bool = False) -> None:
        self.degree, self.raw = validate_integer("degree", degree, 0, _MAX_POLYNOMIAL_DEGREE), raw
        if not isinstance(raw, bool | np.bool_):
            raise FormulaError("poly takes one variable and a degree, as in poly(x, 3) or poly(x, 3, raw=True)")

    def compress_points(self, x: Array, weights: Array) -> tuple[Array, Array]:
        return _compute_gauss_quadrature(x, weights, self.degree + 1)

    def fit_state(self, x: Array, weights: Array) -> None:
        if self.raw:
            return
        self.origin, self.centers, self.norms = _compute_recurrence(x, weights, self.degree + 1)
        if len(self.centers) <= self.degree:
            raise DataError(
                f"a polynomial of degree {self.degree} needs {self.degree + 1} distinct values, and there "
                f"are {len(self.centers)}. Lower the degree"
            )

    def __call__(self, x: Array) -> Array:
        columns = np.empty((self.degree + 1, len(x)))
        columns[0] = 1 if self.raw else 1 / self.norms[0]
        for k in range(self.degree):
            if self.raw:
                columns[k + 1] = x ** (k + 1)
                continue
            column = (x - self.origin - self.centers[k]) * columns[k]
            columns[k + 1] = (column - self.norms[k] * columns[k - 1] if k else column) / self.norms[k + 1]
        return columns[1:].T


def _compute_recurrence(x: Array, weights: Array, count: int) -> tuple[float, list[float], list[float]]:
    """The recurrence of up to `count` orthonormal polynomials: as many as x has distinct values."""
    if len(np.unique(x[:_DISTINCT_SAMPLE_SIZE])) < count:
        count = min(count, len(np.unique(x)))
    origin = _compute_mean(x, weights)
    x = x - origin
    centers: list[float] = []
    norms: list[float] = []
    previous, current = np.zeros(len(x)), np.ones(len(x))
    for _ in range(count):
        squares = current**2 * weights
        norms.append(np.sqrt(squares.sum()))
        centers.append(float(squares @ x) / norms[-1] ** 2)
        current = current / norms[-1]
        previous, current = current, (x - centers[-1]) * current - norms[-1] * previous
    return origin, centers, norms


def _compute_gauss_quadrature(x: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Gauss's rule: `count` weighted points with the same moments as x, up to order 2·count − 1."""
    if (
        len(np.unique(x[:_DISTINCT_SAMPLE_SIZE])) <= count
        and len((distinct := _aggregate_ties(x, weights))[0]) <= count
    ):
        return distinct
    origin, centers, norms = _compute_recurrence(x, weights, count)
    nodes, vectors = eigh_tridiagonal(centers, norms[1:])
    return origin + nodes, weights.sum() * vectors[0] ** 2


def _aggregate_ties(x: Array, weights: Array) -> tuple[Array, Array]:
    values, codes = np.unique(x, return_inverse=True)
    return values, np.bincount(codes, weights)


class BSplineBasis(StatefulTransform):
    """R's bs. Beyond the boundary knots it continues the end polynomials."""

    def __init__(
        self,
        df: int | None = None,
        knots: ArrayLike | None = None,
        degree: int = 3,
        intercept: bool = False,
        Boundary_knots: BoundaryKnots = (None, None),
        *,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        self.degree = validate_integer("degree", degree, 0, _MAX_SPLINE_DEGREE)
        self.intercept = bool(intercept or include_intercept)
        self.knots = None if knots is None else np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
        if self.knots is not None:
            validate_integer("the number of knots", len(self.knots), 0, MAX_COEFFICIENT_COUNT)
        low, high = Boundary_knots
        self.bounds = (lower_bound if low is None else low, upper_bound if high is None else high)
        min_column_count = self._get_min_column_count() + self.intercept
        self.interior_knot_count = (
            0 if df is None else validate_integer("df", df, min_column_count, MAX_COEFFICIENT_COUNT) - min_column_count
        )

    def _get_min_column_count(self) -> int:
        return self.degree

    def compress_points(self, x: Array, weights: Array) -> tuple[Array, Array]:
        x, weights = _aggregate_ties(x, weights)
        if len(x) <= SKETCH_POINTS:
            return x, weights
        # Bins of equal weight are replaced by their medians. The minimum and the maximum are kept.
        preceding_weight = np.cumsum(weights) - weights
        bins = np.floor(preceding_weight * (SKETCH_POINTS / weights.sum()))
        bins[0], bins[-1] = -1, SKETCH_POINTS
        starts = np.flatnonzero(np.diff(bins, prepend=-2))
        totals = np.add.reduceat(weights, starts)
        return x[np.searchsorted(preceding_weight, preceding_weight[starts] + totals / 2, side="right") - 1], totals

    def fit_state(self, x: Array, weights: Array) -> None:
        low = x.min() if self.bounds[0] is None else float(self.bounds[0])
        high = x.max() if self.bounds[1] is None else float(self.bounds[1])
        if not low < high:
            raise DataError(f"a spline needs a range of values, and this runs from {low:g} to {high:g}")
        knots = self.knots
        if knots is None:
            inside = slice(None) if self.bounds == (None, None) else (x >= low) & (x <= high)
            knots = _compute_weighted_quantiles(
                x[inside], weights[inside], np.linspace(0, 1, self.interior_knot_count + 2)[1:-1]
            )
            knots = _move_knots_inside(knots, low, high)
        elif len(knots) and not low < knots[0] <= knots[-1] < high:
            raise DataError(f"the knots must lie strictly between {low:g} and {high:g}. Move or remove some")
        self.origin, self.width = low, high - low
        ones = np.ones(self.degree + 1)
        self.knot_sequence = np.concatenate([np.zeros_like(ones), (knots - low) / self.width, ones])
        self.coefficients = np.eye(len(self.knot_sequence) - self.degree - 1)[:, 0 if self.intercept else 1 :]

    def _build_spline(self) -> BSpline:
        return BSpline(self.knot_sequence, self.coefficients, self.degree)

    def __call__(self, x: Array) -> Array:
        return self._build_spline()((x - self.origin) / self.width)


class NaturalSplineBasis(BSplineBasis):
    """R's ns. Beyond the boundary knots it is a straight line."""

    def __init__(
        self,
        df: int | None = None,
        knots: ArrayLike | None = None,
        intercept: bool = False,
        Boundary_knots: BoundaryKnots = (None, None),
    ) -> None:
        super().__init__(df, knots, 3, intercept, Boundary_knots)

    def _get_min_column_count(self) -> int:
        return 1

    def fit_state(self, x: Array, weights: Array) -> None:
        super().fit_state(x, weights)
        boundary_curvature = self._build_spline()([0.0, 1.0], nu=2)
        self.coefficients = self.coefficients @ np.linalg.qr(boundary_curvature.T, mode="complete")[0][:, 2:]

    def __call__(self, x: Array) -> Array:
        x, spline = (x - self.origin) / self.width, self._build_spline()
        columns = spline(x)
        for boundary, is_beyond in ((0.0, x < 0), (1.0, x > 1)):
            columns[is_beyond] = spline(boundary) + np.outer(x[is_beyond] - boundary, spline(boundary, nu=1))
        return columns


def _compute_weighted_quantiles(x: Array, weights: Array, probabilities: Array) -> Array:
    """R's default quantiles of x, with each value repeated as often as its weight says."""
    if not len(probabilities):
        return probabilities
    if weights.min() == weights.max() == 1:
        return np.quantile(x, probabilities)
    x, weights = _aggregate_ties(x, weights)
    cumulative_weights = np.cumsum(weights)
    rank = probabilities * (cumulative_weights[-1] - 1)
    below, above = (
        x[np.searchsorted(cumulative_weights, bound, side="right")] for bound in (np.floor(rank), np.ceil(rank))
    )
    return below + (rank - np.floor(rank)) * (above - below)


def _move_knots_inside(knots: Array, low: float, high: float) -> Array:
    """Ties can put a quantile on a boundary knot. As in R, move it an eighth of the distance to the next knot."""
    inside = knots[(knots > low) & (knots < high)]
    first, last = (inside[0], inside[-1]) if len(inside) else (high, low)
    return np.where(knots <= low, low + (first - low) / 8, np.where(knots >= high, high - (high - last) / 8, knots))


def validate_integer(argument: str, value: object, minimum: int, maximum: int) -> int:
    """`value` as an int, if it is a whole number from `minimum` to `maximum`."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if not isinstance(value, int | float) or not minimum <= value <= maximum or value != int(value):
        actual = "a column or vector" if pd.api.types.is_list_like(value) else repr(value)
        raise FormulaError(f"{argument} must be a whole number from {minimum} to {maximum:,}, not {actual}")
    return int(value)


STATEFUL_TRANSFORMS: dict[str, type[StatefulTransform]] = {
    "center": CenterTransform,
    "scale": ScaleTransform,
    "standardize": StandardizeTransform,
    "poly": PolynomialBasis,
    "bs": BSplineBasis,
    "ns": NaturalSplineBasis,
}
