"""Cone membership, against a linear program for each vector."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from glmkit._linalg.cone import Cone


def build_cone(points):
    axis = np.eye(points.shape[1])[0]
    return Cone(np.zeros((0, len(axis))), axis, points.sum(axis=0)).extend(points)


def draw_points(seed, count, dimension):
    return np.column_stack([np.ones(count), np.random.default_rng(seed).normal(size=(count, dimension - 1))])


@pytest.mark.parametrize(("count", "dimension"), [(2, 3), (3, 3), (40, 2), (40, 3), (200, 6)])
def test_membership_matches_linear_program(count, dimension):
    points = draw_points(0, count, dimension)
    vectors = np.vstack([draw_points(1, 100, dimension), points[:10], points[:1] + points[1:2]])
    expected = [linprog(np.zeros(count), A_eq=points.T, b_eq=vector).success for vector in vectors]
    assert_array_equal(build_cone(points).contains(vectors), expected)


@pytest.mark.parametrize("dimension", [3, 4])
def test_generators_are_vertices_of_convex_hull(dimension):
    points = draw_points(0, 500, dimension)
    assert len(build_cone(points).generators) == len(ConvexHull(points[:, 1:]).vertices)


def test_signs_distinguish_zero_members_negatives_and_others():
    cone = build_cone(np.array([[1.0, -1], [1, 1]]))
    signs = cone.compute_signs(np.array([[0, 1e-12], [2, 2], [-3, 1], [1, 2], [0, 1]]))
    assert_array_equal(signs, [0, 1, -1, np.nan, np.nan])
