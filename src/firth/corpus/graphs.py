"""Building a corpus of random walks on a graph, as in DeepWalk and node2vec."""

import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from firth.corpus.compiled.adjacency import CsrGraph, accumulate_weights
from firth.corpus.compiled.sentinels import END
from firth.corpus.compiled.transitions import WalkBias, create_cache
from firth.corpus.compiled.walks import fill_walks
from firth.corpus.encoded import TOKEN_BATCH_SIZE, EncodedCorpus, IdStream, build_corpus
from firth.corpus.spool import MAX_MEMORY_BYTES
from firth.options.reading import GraphOptions
from firth.readers.edges import Edges, read_edges
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, format_value, log_info, log_warning
from firth.utils.progress import Progress
from firth.utils.threads import get_thread_count, ordered_map

# New walks train better than repeated epochs, so by default a graph gets as many walks per node as fit the budget.
MIN_DEFAULT_WALKS = 10
MAX_DEFAULT_WALKS = 80
DEFAULT_TOKEN_BUDGET = 1e8
MAX_TOKENS_PER_NODE = 100_000_000  # the limit on walks * length, whose default is at most 6,400
_BYTES_PER_TOKEN = 4
_BYTES_PER_WALK = 16  # its document offset and its span offset


class _WalkSampler(threading.local):
    """Samples batches of walks. Each thread that uses it gets its own cache."""

    def __init__(self, graph: CsrGraph, options: GraphOptions, seed: int) -> None:
        self._graph = graph
        self._options = options
        self._seed = seed
        self._cache = create_cache(graph)
        self.batch_size = max(1, TOKEN_BATCH_SIZE // options.length)

    def sample_walks(self, start_nodes: np.ndarray, first_index: int) -> np.ndarray:
        """The walks as a stream of nodes and END sentinels. They depend only on the arguments and the seed."""
        walks = np.empty((len(start_nodes), self._options.length + 1), np.int32)
        walks[:, 0] = start_nodes
        bias = WalkBias(1 / self._options.p, 1 / self._options.q)
        batch_seed = int(np.random.default_rng([self._seed, first_index]).integers(2**62))
        fill_walks(self._graph, bias, self._cache, batch_seed, walks)
        block = walks.ravel()
        if not self._options.directed:
            return block
        # A walk that reaches a dead end is padded with END. Keep only the first END of each run.
        is_padding = np.append(False, (block[1:] == END) & (block[:-1] == END))
        return block[~is_padding]

    def estimate_mean_length(self, start_nodes: np.ndarray) -> float:
        """Walks on a directed graph stop at dead ends, so their length is measured on one batch."""
        if not self._options.directed:
            return self._options.length
        sample = np.random.default_rng(self._seed).choice(start_nodes, self.batch_size)
        return np.count_nonzero(self.sample_walks(sample, 0) != END) / self.batch_size


def build_walk_corpus(source: object, options: GraphOptions, seed: int | None, workers: int | None) -> EncodedCorpus:
    """Read the edges in `source`, and return a corpus with one document per walk."""
    _check_token_limit(options)
    start_time = time.perf_counter()
    edges = read_edges(source, options)
    nodes = edges.nodes
    inputs = edges.inputs
    graph = _build_graph(edges, options.directed)
    del edges  # frees the edge list
    is_connected = _find_connected_nodes(graph, options.directed)
    _log_graph(graph, nodes, is_connected, options.directed)

    start_nodes = np.flatnonzero(is_connected)
    walks_per_node = options.walks or _get_default_walks(len(start_nodes), options.length)
    walk_count = walks_per_node * len(start_nodes)
    sampler = _WalkSampler(graph, options, secrets.randbits(63) if seed is None else seed)
    _check_free_space(walk_count, sampler.estimate_mean_length(start_nodes))
    progress = Progress("Walking", "walks", walk_count)

    def sample_batch(first_index: int) -> np.ndarray:
        indices = np.arange(first_index, min(first_index + sampler.batch_size, walk_count))
        return sampler.sample_walks(start_nodes[indices % len(start_nodes)], first_index)

    def iter_blocks() -> IdStream:
        for block in ordered_map(sample_batch, range(0, walk_count, sampler.batch_size), get_thread_count(workers)):
            progress.advance(sampler.batch_size)
            yield block
        progress.close()

    corpus = replace(build_corpus(iter_blocks(), nodes), inputs=inputs, walks=walks_per_node)
    seconds = time.perf_counter() - start_time
    log_info(f"Took {walks_per_node} walks from each node, {len(corpus.ids):,} tokens, in {seconds:.1f} s.")
    return corpus


def _get_default_walks(node_count: int, walk_length: int) -> int:
    return int(np.clip(DEFAULT_TOKEN_BUDGET // (node_count * walk_length), MIN_DEFAULT_WALKS, MAX_DEFAULT_WALKS))


def _check_token_limit(options: GraphOptions) -> None:
    if options.walks and options.walks * options.length > MAX_TOKENS_PER_NODE:
        raise FirthError(
            f"walks={options.walks} and length={options.length} give {options.walks * options.length:,} tokens for "
            f"each node, and the limit is {MAX_TOKENS_PER_NODE:,}. "
            f"Lower {format_option('walks')} or {format_option('length')}."
        )


def _check_free_space(walk_count: int, mean_length: float) -> None:
    required_bytes = walk_count * (_BYTES_PER_WALK + mean_length * _BYTES_PER_TOKEN)
    if required_bytes <= MAX_MEMORY_BYTES:
        return
    directory = tempfile.gettempdir()
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise FirthError(
            f"{walk_count:,} walks of {mean_length:,.0f} nodes need {required_bytes / 1e6:,.0f} MB in the temporary "
            f"directory {directory}, which has {free_bytes / 1e6:,.0f} MB free. Lower {format_option('walks')} or "
            f"{format_option('length')}, or set TMPDIR to a directory with more free space."
        )


def _build_graph(edges: Edges, directed: bool) -> CsrGraph:
    """Convert an edge list to CSR form. Duplicate edges are merged by summing weights, and zero weights are dropped."""
    sources = edges.sources
    targets = edges.targets
    weights = edges.weights
    if weights is not None:
        is_positive = weights > 0
        sources = sources[is_positive]
        targets = targets[is_positive]
        weights = weights[is_positive]
    pairs = _pack_pairs(sources, targets)
    if not directed:
        needs_reverse = sources != targets  # a self-loop is stored once
        pairs = np.concatenate([pairs, _pack_pairs(targets[needs_reverse], sources[needs_reverse])])
        if weights is not None:
            weights = np.concatenate([weights, weights[needs_reverse]])
    if not len(pairs):
        raise FirthError("The graph has no edges.")
    if weights is not None:
        weights = weights[pairs.argsort()]
    pairs.sort()
    is_first = np.append(True, pairs[1:] != pairs[:-1])
    pairs = pairs[is_first]
    starts = pairs.searchsorted(np.arange(len(edges.nodes) + 1) << 32)
    weight_sums = np.zeros(0)
    if weights is not None:
        weights = np.add.reduceat(weights, np.flatnonzero(is_first))
        if weights.min() < weights.max():  # a graph with equal weights is stored as unweighted
            weights /= weights.max()  # so that no sum overflows
            accumulate_weights(starts, weights)
            weight_sums = weights
    return CsrGraph(starts, pairs.astype(np.int32), weight_sums)  # the low 32 bits are the target


def _pack_pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return `source << 32 | target`, which sorts by source and then by target."""
    pairs = sources.astype(np.int64)
    pairs <<= 32
    pairs |= targets
    return pairs


def _find_connected_nodes(graph: CsrGraph, directed: bool) -> np.ndarray:
    """Return a mask of the nodes that have an edge to or from a different node."""
    degrees = np.diff(graph.starts)
    node_count = len(degrees)
    first_targets = graph.targets.take(graph.starts[:-1], mode="clip")
    starts_with_self_loop = first_targets == np.arange(node_count)
    has_edge_to_other = degrees > starts_with_self_loop
    is_target = np.zeros(node_count, bool)
    is_target[graph.targets] = True
    is_connected = has_edge_to_other | (is_target & (degrees == 0))
    if directed:  # a node whose only outgoing edge is a self-loop may have other incoming edges
        is_connected |= np.bincount(graph.targets, minlength=node_count) > 1
    if not is_connected.any():
        raise FirthError("The graph has no edge between two different nodes.")
    return is_connected


def _log_graph(graph: CsrGraph, nodes: Sequence[object], is_connected: np.ndarray, directed: bool) -> None:
    """Log the graph's size, and warn about isolated nodes and dead ends."""
    description = "directed" if directed else "undirected"
    if len(graph.weight_sums):
        description += ", weighted"
    edge_count = len(graph.targets) if directed else len(graph.targets) // 2
    log_info(f"Graph: {len(nodes):,} nodes, {edge_count:,} {description} edges.")
    isolated = np.flatnonzero(~is_connected)
    if len(isolated):
        example = format_value(nodes[isolated[0]])
        log_warning(f"{len(isolated):,} nodes, such as {example}, have no edge to another, and get no vector.")
    dead_ends = np.flatnonzero(is_connected & (np.diff(graph.starts) == 0))
    if len(dead_ends):
        example = format_value(nodes[dead_ends[0]])
        log_warning(f"{len(dead_ends):,} nodes, such as {example}, have no edge that leaves them. Walks stop there.")
