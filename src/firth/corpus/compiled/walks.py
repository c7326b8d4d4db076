"""Random walks on a graph (DeepWalk), with node2vec's bias.

Having come from t to v, a walk steps to x in proportion to the edge's weight times 1/p if x is t, 1 if x is a neighbor
of t, and 1/q otherwise. A table of those probabilities for each edge would not fit in memory. So x is sampled by weight
alone, and accepted with its bias over the greatest bias (Yang et al. 2019). After a few rejections the distribution is
computed explicitly instead. Both methods are exact, so any number of trials gives the same distribution.
"""

import numpy as np
from numba import int64

from firth.corpus.compiled.adjacency import UNIT_SCALE, CsrGraph, find_edge, get_degree, sample_target, sum_weights
from firth.corpus.compiled.sentinels import END
from firth.corpus.compiled.transitions import TransitionCache, WalkBias, get_intersection_cost, sample_transition
from firth.jit import jit_entry, jit_inline
from firth.jit.random import random_pair
from firth.jit.simd import prefetch

INTERLEAVED_WALKS = 16  # step in turn, so that one walk's next node is prefetched while the others move
MIN_TRIALS = 2
MAX_TRIALS = 64


@jit_inline
def _get_factor(graph: CsrGraph, bias: WalkBias, previous: int, target: int) -> float:
    if target == previous:
        return bias.return_weight
    return 1.0 if bias.outward_weight == 1 or find_edge(graph, previous, target) >= 0 else bias.outward_weight


@jit_inline
def _sample_step(
    graph: CsrGraph, bias: WalkBias, cache: TransitionCache, previous: int, node: int, seed: int, counter: int
) -> int:
    """`node` must have edges. `previous` is -1 at the start of a walk."""
    start = graph.starts[node]
    stop = graph.starts[node + 1]
    if previous < 0 or bias.return_weight == bias.outward_weight == 1:
        return sample_target(graph, node, start, stop, random_pair(seed, counter)[0])
    # With a high 1/p as the envelope nearly every trial would fail, so its excess over the envelope is sampled apart.
    envelope = max(1.0, bias.outward_weight)
    excess = 0.0
    return_edge = find_edge(graph, node, previous) if bias.return_weight > envelope else -1
    if return_edge >= 0:
        return_weight = sum_weights(graph, node, return_edge, return_edge + 1)
        excess = (bias.return_weight - envelope) * return_weight / sum_weights(graph, node, start, stop)
    # Trials stop once they have cost about as much as the explicit distribution would.
    for trial in range(min(MIN_TRIALS + get_intersection_cost(graph, bias, previous, node), MAX_TRIALS)):
        edge_bits, height_bits = random_pair(seed, counter + trial)
        height = height_bits * UNIT_SCALE * (envelope + excess)
        if height >= envelope:
            return previous
        target = sample_target(graph, node, start, stop, edge_bits)
        if (target != previous and height < min(1.0, bias.outward_weight)) or height < _get_factor(
            graph, bias, previous, target
        ):
            return target
    return sample_transition(graph, bias, cache, previous, node, seed, counter + MAX_TRIALS)


@jit_entry
def fill_walks(graph: CsrGraph, bias: WalkBias, cache: TransitionCache, seed: int, walks: np.ndarray) -> None:
    """Complete each row of `walks` from its first node. END fills the last column, and follows any dead end."""
    length = walks.shape[1] - 1
    for first_row in range(0, len(walks), INTERLEAVED_WALKS):
        for step in range(1, length + 1):
            for row in range(first_row, min(first_row + INTERLEAVED_WALKS, len(walks))):
                node = int64(walks[row, step - 1])
                if step == length or node == END or get_degree(graph, node) == 0:
                    walks[row, step] = END
                    continue
                previous = int64(walks[row, step - 2]) if step > 1 else -1
                counter = (row * length + step) * (MAX_TRIALS + 1)
                target = _sample_step(graph, bias, cache, previous, node, seed, counter)
                walks[row, step] = target
                prefetch(graph.targets, graph.starts[target])
