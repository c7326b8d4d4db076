"""Greedy placement of point labels, such that no label overlaps another label or a point.

Distances are in typographic points, so the result is independent of the resolution. A box is an array of
(center x, center y, half width, half height).
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firth.utils.errors import FirthError
from firth.visualization.figure import LINE_COLOR, ArtistProperties

_POINTS_PER_INCH = 72
_MARKER_RADIUS = 4.0
_PADDING = 1.5
_WIDTH_SAFETY_FACTOR = 1.04  # font hinting changes the width of a text slightly with the resolution
_DENSITY_RADIUS = 20
_ADJACENCY_MARGIN = 3
_MAX_GAP_WITHOUT_LEADER = 6  # a label farther from its point gets a leader line

# Candidate positions: each gap between point and label, in each direction. Earlier ones win ties.
_GAPS = np.concatenate([np.arange(5, 41, 3.5), np.geomspace(45, 1500, 70)])
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, *np.arange(22.5, 360, 45)])
# Scaled by about √2 and clipped, so that the diagonals reach the corners of the square [-1, 1]².
_DIRECTIONS = np.clip(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * 1.4, -1, 1)

# Penalties, in the same unit as the gap.
_COVERED_LINE_COST = 12
_LEADER_CROSSING_COST = 25
_LINE_FRACTIONS = np.linspace(0, 1, 60)[:, None]  # lines are tested for overlap at these samples
_LEADER_SAMPLE_COUNT = 12


def label_points(
    axes: Axes,
    positions: np.ndarray,
    texts: Sequence[str],
    styles: Sequence[ArtistProperties],
    lines: Sequence[np.ndarray] = (),
) -> None:
    """Draw each of `texts` at the nearest free location to its position, avoiding `lines` where possible.

    `positions` and the (start, end) pairs in `lines` are in data coordinates. The figure's layout is frozen, because
    a later change would move the points relative to their labels.
    """
    figure = cast(Figure, axes.figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    points_per_pixel = _POINTS_PER_INCH / figure.dpi
    anchors = axes.transData.transform(positions) * points_per_pixel
    bounds = axes.bbox.get_points() * points_per_pixel
    endpoints = axes.transData.transform(np.reshape(lines, (-1, 2))).reshape(-1, 2, 1, 2) * points_per_pixel
    line_samples = (endpoints[:, 0] * _LINE_FRACTIONS + endpoints[:, 1] * (1 - _LINE_FRACTIONS)).reshape(-1, 2)
    occupied_boxes = np.column_stack([anchors, np.full(anchors.shape, _MARKER_RADIUS)])

    labels = [
        axes.annotate(text, position, (0, 0), textcoords="offset points", ha="center", va="center", **style)
        for text, position, style in zip(texts, positions, styles, strict=True)
    ]
    # Points in dense regions have the fewest free locations, so they are labeled first.
    densities = _find_overlaps(anchors, _DENSITY_RADIUS, occupied_boxes).sum(axis=1)
    for index in np.argsort(-densities, kind="stable"):
        label = labels[index]
        anchor = anchors[index]
        text_size = label.get_window_extent().size * points_per_pixel
        half_size = text_size / 2 * (_WIDTH_SAFETY_FACTOR, 1) + (_PADDING, _PADDING / 2)
        gap, center = _find_label_position(anchor, half_size, occupied_boxes, line_samples, bounds)
        label.xyann = tuple(center - anchor)
        occupied_boxes = np.vstack([occupied_boxes, [*center, *half_size]])
        if gap > _MAX_GAP_WITHOUT_LEADER:
            label_edge = np.clip(anchor, center - half_size, center + half_size)
            line_samples = np.vstack([line_samples, np.linspace(anchor, label_edge, _LEADER_SAMPLE_COUNT)])
            leader = axes.transData.inverted().transform(np.array([anchor, label_edge]) / points_per_pixel)
            axes.plot(*leader.T, color=LINE_COLOR, linewidth=0.6, zorder=0, scalex=False, scaley=False)


def _find_label_position(
    anchor: np.ndarray, half_size: np.ndarray, occupied_boxes: np.ndarray, line_samples: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the gap and the center of the lowest-cost box that is within `bounds` and overlaps no occupied box."""
    min_cost = np.inf
    best_position = None
    for gap in _GAPS:
        if gap >= min_cost:
            break
        centers = anchor + _DIRECTIONS * (half_size + gap)
        is_inside = ((centers - half_size >= bounds[0]) & (centers + half_size <= bounds[1])).all(axis=1)
        is_blocked = _find_overlaps(centers, half_size, occupied_boxes).any(axis=1)
        centers = centers[is_inside & ~is_blocked]
        if not len(centers):
            continue
        covers_line = (np.abs(centers[:, None] - line_samples) < half_size).all(axis=2).any(axis=1)
        leader_samples = np.linspace(
            anchor, np.clip(anchor, centers - half_size, centers + half_size), _LEADER_SAMPLE_COUNT
        )
        # The negative size excludes the padding, so that a leader that only touches a box does not cross it.
        crosses_box = _find_overlaps(leader_samples, -_PADDING, occupied_boxes).any(axis=0)
        contains_anchor = _find_overlaps(anchor, 0, occupied_boxes)  # every leader starts inside these boxes
        crossing_counts = (crosses_box & ~contains_anchor).sum(axis=1)
        # A label that is adjacent to another marker or label could be associated with it. Each one costs 1.
        adjacent_counts = _find_overlaps(centers, half_size + _ADJACENCY_MARGIN, occupied_boxes).sum(axis=1)
        costs = gap + _COVERED_LINE_COST * covers_line + _LEADER_CROSSING_COST * crossing_counts + adjacent_counts
        if costs.min() < min_cost:
            min_cost = costs.min()
            best_position = gap, centers[costs.argmin()]
    if best_position is None:
        raise FirthError("The labels do not fit in the figure without overlapping. Plot fewer words.")
    return best_position


def _find_overlaps(centers: np.ndarray, half_size: np.ndarray | float, boxes: np.ndarray) -> np.ndarray:
    """Return a mask whose element [..., j] is True if a box of `half_size` at centers[...] overlaps boxes[j]."""
    return (np.abs(centers[..., None, :] - boxes[:, :2]) < half_size + boxes[:, 2:]).all(axis=-1)
