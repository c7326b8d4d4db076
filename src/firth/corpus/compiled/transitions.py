"""node2vec's transition distribution after one edge, computed explicitly and cached.

The current node's edges are split into runs: maximal ranges with the same bias. Finding them intersects two adjacency
lists, in time proportional to the shorter list. A run's weight is a difference of prefix sums, whatever its length.
Where both lists are long the runs are cached. A hit returns exactly what a miss computes, so no walk depends on the
state of the cache.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from firth.corpus.compiled.adjacency import (
    UNIT_SCALE,
    CsrGraph,
    bisect_left,
    find_edge,
    gallop_past,
    get_degree,
    sample_target,
    sum_weights,
)
from firth.jit import jit_inline
from firth.jit.random import random_pair, scale_to_range

MIN_CACHED_DEGREE = 64  # shorter lists are intersected about as fast as they are looked up
SLOT_COUNT = 1 << 18
BASE_RUN_CAPACITY = 1 << 20
RUN_CAPACITY_PER_DEGREE = 16  # the runs of one edge number at most 2 * degree + 3

# The columns of `TransitionCache.slots`. A key is never 0, which marks an empty slot.
_KEY, _FIRST_RUN, _STOP_RUN = range(3)
# The elements of `TransitionCache.counters`
_USED_SLOTS, _USED_RUNS, COMPARISONS = range(3)


class WalkBias(NamedTuple):
    """The factors on an edge's weight. For a neighbor of the previous node it is 1."""

    return_weight: float  # 1/p, for the previous node itself
    outward_weight: float  # 1/q, for any other node


class TransitionCache(NamedTuple):
    """One thread's hash table from edges to their runs. It is cleared when it is full."""

    slots: np.ndarray
    run_stops: np.ndarray  # the edge index at which each run ends
    run_totals: np.ndarray  # the prefix sums of the runs' biased weights
    counters: np.ndarray


def create_cache(graph: CsrGraph) -> TransitionCache:
    """The arrays occupy memory only as far as they are used."""
    capacity = BASE_RUN_CAPACITY + RUN_CAPACITY_PER_DEGREE * int(np.diff(graph.starts).max())
    slots = np.zeros((SLOT_COUNT, 3), np.int64)
    return TransitionCache(slots, np.empty(capacity, np.int64), np.empty(capacity), np.zeros(3, np.int64))


@jit_inline
def get_intersection_cost(graph: CsrGraph, bias: WalkBias, previous: int, node: int) -> int:
    """The length of the shorter adjacency list. It is 0 for q=1, where common neighbors are like any others."""
    return 0 if bias.outward_weight == 1 else min(get_degree(graph, previous), get_degree(graph, node))


@jit_inline
def _append_runs(graph: CsrGraph, bias: WalkBias, cache: TransitionCache, previous: int, node: int) -> int:
    """Write the runs of `node`'s edges after the cached ones. Returns the index at which they end."""
    targets = graph.targets
    edge = graph.starts[node]
    stop = graph.starts[node + 1]
    other = graph.starts[previous]
    other_stop = other if bias.outward_weight == 1 else graph.starts[previous + 1]
    return_edge = find_edge(graph, node, previous)
    run = cache.counters[_USED_RUNS]
    total = 0.0
    comparisons = 0
    while edge < stop:
        start = edge
        limit = return_edge if edge < return_edge else stop
        if edge == return_edge:
            factor = bias.return_weight
            edge += 1
        else:
            factor = bias.outward_weight
            while edge < limit and other < other_stop and targets[edge] != targets[other]:
                comparisons += 1
                if targets[edge] < targets[other]:
                    edge = gallop_past(targets, edge, limit, targets[other])
                else:
                    other = gallop_past(targets, other, other_stop, targets[edge])
            if other == other_stop:
                edge = limit
        if edge == start:  # the run begins with a common neighbor
            factor = 1.0
            while edge < limit and other < other_stop and targets[edge] == targets[other]:
                comparisons += 1
                edge += 1
                other += 1
        total += factor * sum_weights(graph, node, start, edge)
        cache.run_stops[run] = edge
        cache.run_totals[run] = total
        run += 1
    cache.counters[COMPARISONS] += comparisons
    return run


@jit_inline
def _find_slot(cache: TransitionCache, key: int) -> int:
    """The slot that holds `key`, or the empty one where it belongs, by linear probing."""
    slot = scale_to_range(random_pair(0, key)[0], len(cache.slots))
    while cache.slots[slot, _KEY] != key and cache.slots[slot, _KEY] != 0:
        slot = (slot + 1) % len(cache.slots)
    return slot


@jit_inline
def _reserve(cache: TransitionCache, run_count: int) -> None:
    """Clear the cache unless it can take another edge with `run_count` runs."""
    has_slot = 2 * cache.counters[_USED_SLOTS] < len(cache.slots)
    if has_slot and cache.counters[_USED_RUNS] + run_count <= len(cache.run_stops):
        return
    for slot in range(len(cache.slots)):
        cache.slots[slot, _KEY] = 0
    cache.counters[_USED_SLOTS] = 0
    cache.counters[_USED_RUNS] = 0


@jit_inline
def _get_runs(graph: CsrGraph, bias: WalkBias, cache: TransitionCache, previous: int, node: int) -> tuple[int, int]:
    """The range of the cache's runs that belongs to the edge from `previous` to `node`."""
    cost = get_intersection_cost(graph, bias, previous, node)
    key = (previous + 1) << 32 | node
    if cost >= MIN_CACHED_DEGREE:
        slot = _find_slot(cache, key)
        if cache.slots[slot, _KEY] == key:
            return cache.slots[slot, _FIRST_RUN], cache.slots[slot, _STOP_RUN]
    _reserve(cache, 2 * cost + 3)
    first_run = cache.counters[_USED_RUNS]
    stop_run = _append_runs(graph, bias, cache, previous, node)
    if cost >= MIN_CACHED_DEGREE:
        slot = _find_slot(cache, key)
        cache.slots[slot, _KEY] = key
        cache.slots[slot, _FIRST_RUN] = first_run
        cache.slots[slot, _STOP_RUN] = stop_run
        cache.counters[_USED_SLOTS] += 1
        cache.counters[_USED_RUNS] = stop_run
    return first_run, stop_run


@jit_inline
def sample_transition(
    graph: CsrGraph, bias: WalkBias, cache: TransitionCache, previous: int, node: int, seed: int, counter: int
) -> int:
    """Sample a run by its biased weight, then an edge in it by weight. `node` must have edges."""
    first_run, stop_run = _get_runs(graph, bias, cache, previous, node)
    run_bits, edge_bits = random_pair(seed, counter)
    total = (run_bits + 0.5) * UNIT_SCALE * cache.run_totals[stop_run - 1]
    run = bisect_left(cache.run_totals, first_run, stop_run, total)
    start = cache.run_stops[run - 1] if run > first_run else graph.starts[node]
    return int64(sample_target(graph, node, start, cache.run_stops[run], edge_bits))
