"""The bases of smooths, against SciPy's splines and their defining properties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from glmkit._formula.smooths.cubic import build_cubic_spline
from glmkit._formula.smooths.options import build_smooth_options
from glmkit._formula.smooths.smooth import build_smooth, build_spline, find_distinct_points, sum_basis_columns
from glmkit._formula.smooths.thin_plate import build_thin_plate_curve

KNOTS = np.array([2.0, 2.5, 4.0, 4.1, 7.0, 12.0])


@pytest.mark.parametrize("is_cyclic", [False, True])
@pytest.mark.parametrize("row_count", [50, 5000])
def test_cubic_spline_matches_scipy(is_cyclic, row_count):
    spline = build_cubic_spline(KNOTS, is_cyclic)
    values = np.array([1.0, -2, 0.5, 3, 2, 1])
    expected = CubicSpline(KNOTS, values, bc_type="periodic" if is_cyclic else "natural")
    x = np.linspace(-20, 30, row_count) if is_cyclic else np.linspace(2, 12, row_count)
    coefficients = values[: spline.basis.column_count]
    assert_allclose(coefficients @ spline.basis.evaluate([x]), expected(x), atol=1e-10)
    grid = np.linspace(2, 12, 100_001)
    roughness = np.trapezoid(expected(grid, 2) ** 2, grid) * np.ptp(KNOTS) ** 3
    assert coefficients @ spline.penalties[0] @ coefficients == pytest.approx(roughness, rel=1e-5)


def test_thin_plate_curve_spans_the_truncated_kernel():
    rng = np.random.default_rng(0)
    knots, x = np.sort(rng.exponential(size=300)), rng.uniform(-2, 10, 400)
    eigenvalues, vectors = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3)
    vectors = vectors[:, np.argsort(-np.abs(eigenvalues))[:8]]
    weights = vectors @ np.linalg.svd(np.vander(knots, 2).T @ vectors)[2][2:].T
    expected = np.hstack([np.abs(x[:, None] - knots) ** 3 @ weights, np.vander(x, 2)])
    actual = build_thin_plate_curve(knots, 8).basis.evaluate([x]).T
    assert actual.shape == expected.shape
    assert_allclose(actual @ np.linalg.lstsq(actual, expected)[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("variable_count", "kind", "column_count", "unpenalized_count"),
    [(1, "tp", 9, 1), (1, "cr", 9, 1), (1, "cc", 8, 0), (2, "tp", 29, 2), (2, "te", 24, 3)],
)
def test_columns_have_weighted_mean_zero(variable_count, kind, column_count, unpenalized_count):
    rng = np.random.default_rng(0)
    coordinates, freq = list(rng.normal(size=(variable_count, 150))), rng.integers(1, 4, 150).astype(float)
    options = build_smooth_options(variable_count, bs=kind)
    spline = build_spline(options, find_distinct_points(options, coordinates))
    smooth = build_smooth(spline, sum_basis_columns(spline.basis, coordinates, freq), False)
    assert_allclose(np.array(smooth.compute_columns(coordinates)) @ freq, np.zeros(column_count), atol=1e-9)
    assert (np.sum(smooth.penalties, axis=0) > 0).tolist() == [k >= unpenalized_count for k in range(column_count)]
