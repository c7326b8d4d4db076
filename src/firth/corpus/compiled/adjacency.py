"""A graph in compressed sparse row form, and searches in its adjacency lists."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.random import scale_to_range

UNIT_SCALE = 2.0**-32  # maps 32 random bits to [0, 1)


class CsrGraph(NamedTuple):
    """Node v's edges have the indices from starts[v] up to starts[v + 1], sorted by target."""

    starts: np.ndarray
    targets: np.ndarray
    weight_sums: np.ndarray  # prefix sums, restarting at each node; empty if the graph is unweighted


@jit_inline
def bisect_left(values: np.ndarray, low: int, high: int, value: float) -> int:
    """The first index in the nonempty range whose element is at least `value`, or else the last. It has no branch."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (values[uint64(low + half - 1)] < value)
        size -= half
    return low


@jit_inline
def gallop_past(values: np.ndarray, low: int, high: int, value: int) -> int:
    """The first index after `low` whose element is at least `value`, or else `high`, in O(log distance)."""
    stride = 1
    while low + stride < high and values[uint64(low + stride)] < value:
        low += stride
        stride *= 2
    return bisect_left(values, low + 1, min(low + stride, high) + 1, value)


@jit_inline
def get_degree(graph: CsrGraph, node: int) -> int:
    return graph.starts[node + 1] - graph.starts[node]


@jit_inline
def find_edge(graph: CsrGraph, node: int, target: int) -> int:
    """The index of an edge, or -1. `node` must have edges."""
    edge = bisect_left(graph.targets, graph.starts[node], graph.starts[node + 1], target)
    return edge if graph.targets[uint64(edge)] == target else -1


@jit_inline
def sum_weights(graph: CsrGraph, node: int, start: int, stop: int) -> float:
    """The total weight of a nonempty range of `node`'s edges."""
    if not len(graph.weight_sums):
        return float(stop - start)
    return graph.weight_sums[stop - 1] - (graph.weight_sums[start - 1] if start > graph.starts[node] else 0.0)


@jit_inline
def sample_target(graph: CsrGraph, node: int, start: int, stop: int, bits: int) -> int:
    """The target of an edge that 32 random `bits` select by weight from a nonempty range of `node`'s edges."""
    if not len(graph.weight_sums):
        return graph.targets[uint64(start + scale_to_range(bits, stop - start))]
    offset = graph.weight_sums[start - 1] if start > graph.starts[node] else 0.0
    threshold = offset + (bits + 0.5) * UNIT_SCALE * (graph.weight_sums[stop - 1] - offset)
    return graph.targets[bisect_left(graph.weight_sums, start, stop, threshold)]


@jit_entry
def accumulate_weights(starts: np.ndarray, weights: np.ndarray) -> None:
    """Replace `weights` with prefix sums that restart at each node."""
    for node in range(len(starts) - 1):
        for edge in range(starts[node] + 1, starts[node + 1]):
            weights[edge] += weights[edge - 1]
