"""Projection of vectors to two dimensions: PCA for plots, and t-SNE for the explorer's map.

t-SNE (van der Maaten and Hinton 2008) attracts each point to its neighbors, and repels all pairs of points. Here the
attraction uses only the exact nearest neighbors, and the repulsion is one FFT convolution on a grid, so an iteration
takes linear time. scikit-learn's t-SNE is too slow for interactive use. A 2-D point is stored as a complex number.
"""

from functools import lru_cache

import numpy as np

_ITERATIONS = 600
_EARLY_EXAGGERATION = 8  # the initial factor on the attraction, so that clusters form first. It decays to 1 halfway
_MOMENTUM = 0.85
_MAX_STEP_NORM = 2.0
_MIN_CELL_WIDTH = 0.6
_MAX_GRID_CELLS = 512  # per axis, before zero padding
_CELL_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def compute_principal_axes(matrix: np.ndarray, count: int = 2) -> np.ndarray:
    """Return the first `count` principal axes as columns. Columns beyond the rank of the centered rows are zero."""
    _, singular_values, axes = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    axes = axes[:count][singular_values[:count] > 1e-6]
    # The sign of an axis depends on the LAPACK build. Make its largest component positive, or plots would mirror.
    largest_components = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
    axes *= np.sign(largest_components)
    return np.pad(axes.T, ((0, 0), (0, count - len(axes))))


def compute_pca(matrix: np.ndarray) -> np.ndarray:
    """Return the coordinates of the centered rows on their first two principal axes."""
    return (matrix - matrix.mean(axis=0)) @ compute_principal_axes(matrix)


def compute_tsne(unit_vectors: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return 2-D coordinates for each row. `neighbors[i]` holds the nearest rows to row i, nearest first."""
    point_count, neighbor_count = neighbors.shape
    initial = compute_pca(unit_vectors)
    jitter = np.random.default_rng(0).normal(0, 0.01, initial.shape)  # separates duplicate rows
    initial = initial / (initial.std() or 1) + jitter
    if not neighbor_count:
        return initial
    points = (initial[:, 0] + 1j * initial[:, 1]).astype(np.complex64)
    rank_weights = 1 / np.arange(2, neighbor_count + 2, dtype=np.float32)
    rank_weights /= rank_weights.sum()
    velocity = np.zeros_like(points)
    for iteration in range(_ITERATIONS):
        exaggeration = _EARLY_EXAGGERATION ** max(0, 1 - 2 * iteration / _ITERATIONS)
        attraction = compute_attraction(points, neighbors, rank_weights)
        force = exaggeration * attraction + point_count * compute_repulsion(points)
        velocity = _MOMENTUM * velocity + force / exaggeration
        velocity /= np.maximum(1, np.abs(velocity) / _MAX_STEP_NORM)
        points += velocity
    return np.column_stack([points.real, points.imag])


def compute_attraction(points: np.ndarray, neighbors: np.ndarray, rank_weights: np.ndarray) -> np.ndarray:
    """Return Σⱼ pᵢⱼ (yⱼ - yᵢ) / (1 + |yⱼ - yᵢ|²). Each edge adds half of its rank's weight to both pᵢⱼ and pⱼᵢ."""
    offsets = points[neighbors] - points[:, None]
    edge_forces = offsets * (rank_weights / (2 + 2 * (offsets.real**2 + offsets.imag**2)))
    forces = edge_forces.sum(axis=1)
    np.subtract.at(forces, neighbors.ravel(), edge_forces.ravel())
    return forces


def compute_repulsion(points: np.ndarray) -> np.ndarray:
    """Approximate Σⱼ qᵢⱼ² (yᵢ - yⱼ) / Σₖ≠ₗ qₖₗ, where qᵢⱼ = 1 / (1 + |yᵢ - yⱼ|²).

    The points are spread onto a grid with bilinear weights, and the force field is interpolated back the same way.
    """
    coordinates = np.stack([points.real - points.real.min(), points.imag - points.imag.min()])
    cell_width = max(_MIN_CELL_WIDTH, float(coordinates.max()) / (_MAX_GRID_CELLS - 2))
    fractions, cells = np.modf(coordinates / cell_width)
    grid_size = 32 * (int(cells.max() + 1) // 16 + 1)  # padded to twice the extent: the FFT convolution is circular
    cell_indices = (cells[0] * grid_size + cells[1]).astype(np.int64)
    corner_indices = cell_indices + (_CELL_CORNERS @ (grid_size, 1))[:, None]
    x_weights = np.stack([1 - fractions[0], fractions[0]])
    y_weights = np.stack([1 - fractions[1], fractions[1]])
    corner_weights = (x_weights[:, None] * y_weights).reshape(4, -1)

    density = np.bincount(corner_indices.ravel(), corner_weights.ravel(), grid_size * grid_size).astype(np.float32)
    density_spectrum = np.fft.fft2(density.reshape(grid_size, grid_size), norm="ortho")
    q_spectrum, force_spectrum, corner_q = _compute_grid_kernels(grid_size, cell_width)
    self_interaction = np.vdot(corner_weights, corner_q @ corner_weights)
    normalizer = np.vdot(density_spectrum, q_spectrum * density_spectrum).real - self_interaction
    force_field = np.fft.ifft2(density_spectrum * force_spectrum, norm="ortho").ravel()
    return (force_field[corner_indices] * corner_weights).sum(axis=0) / normalizer


@lru_cache(1)
def _compute_grid_kernels(grid_size: int, cell_width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the spectrum of q, the spectrum of the force kernel, and the 4×4 matrix of q between a cell's corners."""
    axis_offsets = np.fft.fftfreq(grid_size, 1 / (grid_size * cell_width))
    offsets = (axis_offsets[:, None] + 1j * axis_offsets).astype(np.complex64)
    q = 1 / (1 + np.abs(offsets) ** 2)
    corner_offsets = _CELL_CORNERS[:, None] - _CELL_CORNERS
    corner_q = q[corner_offsets[..., 0], corner_offsets[..., 1]]
    return np.fft.fft2(q).real, np.fft.fft2(offsets * q**2), corner_q
