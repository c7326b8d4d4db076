"""Walks on graphs with hubs: their distribution, their cost, and the limits on their size."""

import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, stats

from firth import Corpus, FirthError
from firth.corpus import graphs
from firth.corpus.compiled import transitions

BIASES = [(1, 10), (1, 1e6), (1e6, 1e6), (1e-6, 1e6), (1, 1e-6), (1e6, 1e-6), (1e-6, 1e-6), (1e6, 1)]
TRIANGLE = [(0, 1), (1, 2), (2, 0)]


def list_hub_edges(shape, degree):
    """The hubs are the nodes below 4."""
    leaves = range(4, 4 + degree)
    star = [(0, leaf) for leaf in leaves]
    return {
        "star": star,
        "star_with_loop": [(0, 0), *star],
        "wheel": star + [(leaf, 4 + (leaf - 3) % degree) for leaf in leaves],
        "joined_hubs": [(0, 1), (1, 4), *((leaf % 2, leaf) for leaf in leaves)],
        "joined_hubs_with_shared_leaves": [(0, 1), *star, *((1, leaf) for leaf in leaves[1:])],
        "bipartite_core": [(hub, leaf) for hub in range(4) for leaf in leaves],
        "hub_clique": [(a, b) for a in range(4) for b in range(a)] + [(leaf % 4, leaf) for leaf in leaves],
    }[shape]


def build_hub_matrix(shape, degree, weighted, directed):
    """With weights, an edge between two hubs outweighs all their others, so that most walks take it."""
    sources, targets = np.array(list_hub_edges(shape, degree)).T
    if directed:  # one edge in seven stays one-way
        is_mutual = np.arange(len(sources)) % 7 != 6
        sources, targets = np.append(sources, targets[is_mutual]), np.append(targets, sources[is_mutual])
    weights = np.ones(len(sources))
    if weighted:
        weights = np.random.default_rng(0).uniform(0.1, 3, len(sources))
        weights[(sources < 4) & (targets < 4)] = 10 * degree
    return sparse.coo_array((weights, (sources, targets)), (degree + 4, degree + 4))


@pytest.fixture
def caches(monkeypatch):
    """The caches that are created during the test."""
    created = []

    def create_cache(graph):
        created.append(transitions.create_cache(graph))
        return created[-1]

    monkeypatch.setattr(graphs, "create_cache", create_cache)
    return created


hub_graphs = pytest.mark.parametrize(
    ("shape", "weighted", "directed"),
    [
        (shape, weighted, directed)
        for shape in (
            *("star", "star_with_loop", "wheel", "bipartite_core"),
            *("joined_hubs", "joined_hubs_with_shared_leaves", "hub_clique"),
        )
        for weighted in (False, True)
        for directed in (False, True)
    ],
)
ignore_dead_ends = pytest.mark.filterwarnings("ignore:.*have no edge")


@hub_graphs
@ignore_dead_ends
def test_work_per_step_is_bounded_whatever_the_hub_degree(caches, shape, weighted, directed):
    """Rejection trials have a fixed limit, so the comparisons are the only work that can grow."""
    matrix = build_hub_matrix(shape, 4000, weighted, directed)
    for p, q in BIASES:
        caches.clear()
        corpus = Corpus.from_graph(matrix, walks=1, length=10, p=p, q=q, directed=directed, seed=1, workers=1)
        assert caches[0].counters[transitions.COMPARISONS] < 10 * len(corpus.ids), (p, q)


def compute_p_value(corpus, weights, p, q):
    """A chi-squared test of the observed (previous, node, next) triples against node2vec's formula."""
    size = len(weights)
    nodes = np.array(corpus.keys, np.int64)[corpus.ids]
    walk_ids = np.arange(len(corpus)).repeat(np.diff(corpus.offsets))
    first = np.flatnonzero(walk_ids[:-2] == walk_ids[2:])
    pairs, pair_indices = np.unique(nodes[first] * size + nodes[first + 1], return_inverse=True)
    observed = np.zeros((len(pairs), size))
    np.add.at(observed, (pair_indices, nodes[first + 2]), 1)
    biases = np.where(np.eye(size), 1 / p, np.where(weights > 0, 1, 1 / q))
    expected = biases[pairs // size] * weights[pairs % size]
    expected *= observed.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True)
    if observed[expected == 0].any():
        return 0.0
    is_large = expected > 10
    statistic = ((observed - expected)[is_large] ** 2 / expected[is_large]).sum()
    # The small cells are pooled over all pairs, by their bias.
    for bias in np.unique(biases):
        is_pooled = ~is_large & (biases[pairs // size] == bias)
        pooled = expected[is_pooled].sum()
        statistic += (observed[is_pooled].sum() - pooled) ** 2 / max(pooled, 1)
    is_complete = (expected * ~is_large).sum(axis=1) < 0.5 * expected.sum(axis=1)
    constraint_count = (is_complete & ((expected * ~is_large).sum(axis=1) < 1)).sum()
    return stats.chi2.sf(statistic, is_large.sum() - constraint_count + 3)


@hub_graphs
@ignore_dead_ends
def test_steps_at_hubs_follow_the_node2vec_formula(shape, weighted, directed):
    matrix = build_hub_matrix(shape, 4 * transitions.MIN_CACHED_DEGREE, weighted, directed)
    weights = matrix.toarray()
    if not directed:
        weights += weights.T - np.diag(weights.diagonal())
    for p, q in [*BIASES, (20, 300), (0.5, 0.01)]:
        corpus = Corpus.from_graph(matrix, walks=20, length=10, p=p, q=q, directed=directed, seed=1)
        assert compute_p_value(corpus, weights, p, q) > 1e-5, (p, q)


def sample_dense_walks(walks, workers):
    """Every node is a hub, and common neighbors are rare, so most steps use the cache."""
    random = np.random.default_rng(0)
    edges = [(a, b) for a in range(140) for b in range(a) if (a + b) % 2 or random.random() < 0.005]
    return Corpus.from_graph(edges, walks=walks, p=1e6, q=1e6, seed=1, workers=workers).ids


def test_walks_do_not_depend_on_the_thread_count():
    assert np.array_equal(sample_dense_walks(24, 1), sample_dense_walks(24, 2))


@pytest.mark.parametrize("limits", [{"SLOT_COUNT": 8}, {"BASE_RUN_CAPACITY": 3, "RUN_CAPACITY_PER_DEGREE": 2}], ids=str)
def test_walks_do_not_depend_on_cache_evictions(monkeypatch, limits):
    expected = sample_dense_walks(1, 1)
    for name, value in limits.items():
        monkeypatch.setattr(transitions, name, value)
    assert np.array_equal(sample_dense_walks(1, 1), expected)


def set_free_space(monkeypatch, get_free_bytes):
    monkeypatch.setattr("shutil.disk_usage", lambda directory: SimpleNamespace(free=get_free_bytes(directory)))


def test_too_many_tokens_are_rejected_before_the_graph_is_read():
    with pytest.raises(FirthError, match=r"walks=100000 and length=100000 .* limit is 100,000,000\. Lower --walks"):
        Corpus.from_graph("missing.edges", walks=100_000, length=100_000)


def test_walks_larger_than_the_free_space_are_rejected(monkeypatch):
    set_free_space(monkeypatch, lambda _: 5e6)
    with pytest.raises(FirthError, match=r"need 12 MB .* has 5 MB free\. Lower --walks .* TMPDIR"):
        Corpus.from_graph(TRIANGLE, walks=1000, length=1000)


@pytest.mark.parametrize(("walks", "length"), [(400, 1000), (1000, 400)])
def test_lower_walks_or_length_fit_the_free_space(monkeypatch, walks, length):
    set_free_space(monkeypatch, lambda _: 5e6)
    assert len(Corpus.from_graph(TRIANGLE, walks=walks, length=length).ids) == 1_200_000


def test_free_space_is_that_of_tmpdir(monkeypatch, tmp_path):
    set_free_space(monkeypatch, lambda directory: 1e9 * (directory == str(tmp_path)))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert len(Corpus.from_graph(TRIANGLE, walks=1000, length=1000)) == 3000


def test_walks_that_stay_in_memory_need_no_free_space(monkeypatch):
    set_free_space(monkeypatch, lambda _: 0)
    assert len(Corpus.from_graph(TRIANGLE)) == 240


@ignore_dead_ends
def test_walks_that_stop_at_dead_ends_need_only_their_actual_size(monkeypatch):
    set_free_space(monkeypatch, lambda _: 5e6)
    assert len(Corpus.from_graph(TRIANGLE[:2], walks=1000, length=1000, directed=True).ids) == 6000
