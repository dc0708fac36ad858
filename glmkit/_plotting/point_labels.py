"""Greedy placement of point labels without overlap. Lengths are in typographic points."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from glmkit._arrays import Array
from glmkit._plotting.figures import get_root_figure
from glmkit._plotting.theme import POINTS_PER_INCH, ArtistStyle, get_foreground_color

# A candidate position is an angle and a distance from the anchor to the edge of the label's box.
_ANGLES, _DISTANCES = (
    values.ravel() for values in np.meshgrid(np.radians(np.arange(0, 360, 15)), [4, 8, 13, 19, 26, 34, 44, 56, 70, 90])
)
_UNIT_VECTORS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MIN_LEADER_DISTANCE = 13  # from this distance, a leader line joins the label to its anchor
_LEADER_FRACTIONS = np.linspace(0.1, 1, 10)[:, None]  # where a leader line is tested for intersection
_CLEARANCE = 2

# Costs are added to the candidate's distance.
_FIRST_OBSTACLE_COST = 45
_OBSTACLE_COST = 4
_MAX_COSTED_OBSTACLES = 5
_DIRECTION_COST = 8
_AMBIGUITY_COST = 10
_LEADER_INTERSECTION_COST = 20


def draw_point_labels(
    ax: Axes,
    anchors: Array,
    labels: Sequence[str],
    styles: Sequence[ArtistStyle],
    obstacles: Array,
    preferred_angles: Array | None = None,
) -> None:
    """Label `anchors` in order, avoiding `obstacles` if possible. A label with no free position is omitted.

    NaN in `preferred_angles` means no preference. Call this last: the positions depend on the current layout.
    """
    figure = get_root_figure(ax)
    figure.draw_without_rendering()
    points_per_pixel = POINTS_PER_INCH / figure.dpi
    anchor_positions = ax.transData.transform(anchors) * points_per_pixel
    obstacle_positions = ax.transData.transform(obstacles) * points_per_pixel
    lower, upper = ax.bbox.get_points() * points_per_pixel
    occupied_boxes = [text.get_window_extent().get_points() * points_per_pixel for text in ax.texts if text.get_text()]
    if (legend := ax.get_legend()) is not None:
        occupied_boxes.append(legend.get_window_extent().get_points() * points_per_pixel)
    for index, (label, position) in enumerate(zip(labels, anchor_positions)):
        annotation = _create_annotation(ax, label, anchors[index], styles[index])
        half_size = np.array(annotation.get_window_extent().size) * points_per_pixel / 2 + 1
        center_to_edge = np.min(half_size / np.maximum(np.abs(_UNIT_VECTORS), 1e-9), axis=1)
        centers = position + _UNIT_VECTORS * (_DISTANCES + center_to_edge)[:, None]
        is_free = ((centers - half_size >= lower) & (centers + half_size <= upper)).all(axis=1)
        for box in occupied_boxes:
            is_free &= ((centers + half_size <= box[0]) | (centers - half_size >= box[1])).any(axis=1)
        if not is_free.any():
            annotation.remove()
            continue
        costs = _DISTANCES + _compute_obstacle_costs(centers, half_size, obstacle_positions)
        if preferred_angles is not None and np.isfinite(preferred_angles[index]):
            costs = costs + _DIRECTION_COST * (1 - np.cos(_ANGLES - preferred_angles[index]))
        costs = costs + _compute_ambiguity_costs(centers, half_size, np.delete(anchor_positions, index, axis=0))
        costs = costs + _compute_leader_costs(position, occupied_boxes)
        best_index = np.argmin(np.where(is_free, costs, np.inf))
        annotation.set_position(tuple(centers[best_index] - position))
        occupied_boxes.append(np.array([centers[best_index] - half_size, centers[best_index] + half_size]))
        if _DISTANCES[best_index] >= _MIN_LEADER_DISTANCE:
            _draw_leader_line(ax, anchors[index], _UNIT_VECTORS[best_index] * _DISTANCES[best_index])


def _compute_obstacle_costs(centers: Array, half_size: Array, obstacles: Array) -> Array:
    covered_counts = (np.abs(centers[:, None] - obstacles) < half_size + _CLEARANCE).all(axis=2).sum(axis=1)
    costed_counts = np.minimum(covered_counts, _MAX_COSTED_OBSTACLES)
    return _FIRST_OBSTACLE_COST * (covered_counts > 0) + _OBSTACLE_COST * costed_counts


def _compute_ambiguity_costs(centers: Array, half_size: Array, other_anchors: Array) -> Array:
    """Penalize a label without a leader line that is nearer to another anchor than to its own."""
    distances = np.linalg.norm(np.maximum(np.abs(centers[:, None] - other_anchors) - half_size, 0), axis=2)
    is_nearer_other = distances.min(axis=1, initial=np.inf) < _DISTANCES + _CLEARANCE
    return _AMBIGUITY_COST * (is_nearer_other & (_DISTANCES < _MIN_LEADER_DISTANCE))


def _compute_leader_costs(anchor_position: Array, boxes: Sequence[Array]) -> Array:
    test_points = anchor_position + (_UNIT_VECTORS * _DISTANCES[:, None])[:, None] * _LEADER_FRACTIONS
    intersection_counts = np.zeros(len(_DISTANCES))
    for box in boxes:
        intersection_counts += ((test_points > box[0]) & (test_points < box[1])).all(axis=2).any(axis=1)
    return _LEADER_INTERSECTION_COST * intersection_counts


def _draw_leader_line(ax: Axes, anchor: Array, offset: Array) -> None:
    line = {"arrowstyle": "-", "color": get_foreground_color(0.45), "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
    _create_annotation(ax, "", anchor, {"arrowprops": line}).set_position(tuple(offset))


def _create_annotation(ax: Axes, label: str, anchor: Array, style: ArtistStyle) -> Annotation:
    alignment: ArtistStyle = {"xytext": (0, 0), "textcoords": "offset points", "ha": "center", "va": "center"}
    return ax.annotate(label, tuple(anchor), parse_math=False, in_layout=False, **alignment, **style)
