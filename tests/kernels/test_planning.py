import heapq
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import get_kernel_name, get_outputs, list_pairs, make_corpus_job, sample_batch, start_run
from scipy import stats

import firth
from firth import Word2Vec
from firth.kernels.batch import CENTER, RADIUS
from firth.kernels.buffers import Job
from firth.kernels.huffman import build_huffman_tree
from firth.kernels.negative_sampling import build_alias_table
from firth.kernels.windows import as_read_only
from firth.training.objectives.objective import initialize_uniformly

COUNTS = np.array([4000, 2500, 1200, 600, 300, 200, 100, 60, 30, 10])


def make_shuffled_tokens(repeats=1):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(COUNTS)), COUNTS * repeats))[None]


def count_pairs(batch):
    words = batch.inputs.tolist()
    return Counter(
        (words[index], words[positive]) for window in batch.windows for index, positive in list_pairs(window)
    )


@given(
    documents=st.lists(st.lists(st.integers(0, 25), max_size=70), min_size=1, max_size=5),
    window=st.one_of(st.integers(1, 30), st.just("all")),
    chunk_size=st.integers(1, 50),
    shared=st.booleans(),
)
def test_chunking_preserves_pairs(documents, window, chunk_size, shared):
    documents = [[0, 1, 0, 1], *documents]
    run = start_run(Word2Vec, documents, min_count=2, window=window, shrink_windows=False, shared_negatives=shared)
    rows = {key: row for row, key in enumerate(run.objective.metadata.vocabulary.keys.order)}
    radius = 99 if window == "all" else window
    expected = Counter()
    for document in documents:
        kept = [rows[token] for token in document if token in rows]
        expected.update((a, b) for i, a in enumerate(kept) for j, b in enumerate(kept) if 0 < abs(i - j) <= radius)
    boundaries = [*range(0, len(run.corpus.ids), chunk_size), len(run.corpus.ids)]
    actual = Counter()
    for chunk in pairwise(boundaries):
        actual += count_pairs(sample_batch(run, Job(np.array([chunk]), 1, (0.0, 0.0))))
    assert actual == expected
    assert count_pairs(sample_batch(run, Job(np.array(list(pairwise(boundaries))[::-1]), 1, (0.0, 0.0)))) == expected


@pytest.mark.parametrize("window", [3, 5, 6, 13])
@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_group_pair_frequencies_match_random_radius(window, chunk_size):
    run = start_run(Word2Vec, np.arange(12_000).reshape(-1, 20), window=window)
    length = 20
    starts = np.arange(0, 12_000, chunk_size)
    keys = run.objective.metadata.vocabulary.keys.order
    actual = count_pairs(
        sample_batch(run, Job(np.column_stack([starts, np.minimum(starts + chunk_size, 12_000)]), 1, (0.0, 0.0)))
    )
    assert get_kernel_name(run) == "SharedSkipgram"
    assert set(actual.values()) == {1}
    assert all(keys[a] // length == keys[b] // length for a, b in actual)
    fractions = np.zeros((length, length))  # fraction of documents in which two positions are paired
    np.add.at(fractions, tuple(np.array([(keys[a], keys[b]) for a, b in actual]).T % length), length / 12_000)
    distances = abs(np.subtract.outer(range(length), range(length)))
    expected = np.maximum(0, window + 1 - distances) / window * (distances > 0)
    certain = np.isin(expected, (0, 1))
    np.testing.assert_allclose(fractions[certain], expected[certain])
    np.testing.assert_allclose(fractions, expected, atol=0.085)


@pytest.mark.parametrize(("window", "step"), [(2, "SharedCbow"), (7, "SharedSlidingCbow"), (15, "SharedSlidingCbow")])
def test_radii_are_uniform_at_every_position(window, step):
    run = start_run(Word2Vec, np.arange(40_000).reshape(-1, 20), window=window, architecture="cbow")
    assert get_kernel_name(run) == step
    for radii in sample_batch(run).windows[:, RADIUS].reshape(-1, 20).T:
        assert set(radii) == set(range(1, window + 1))
        assert stats.chisquare(np.bincount(radii)[1:]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("formula", "sample"), [("word2vec", 0.01), ("word2vec", 344), ("paper", 0.01), ("paper", 900)]
)
def test_subsampling_matches_keep_probabilities(formula, sample):
    """Each `sample` equals a threshold of 1% of the corpus. As in gensim, a count is multiplied by 2.618."""
    batch = sample_batch(start_run(Word2Vec, make_shuffled_tokens(10), sample=sample, subsampling=formula))
    ratio = 0.01 / (COUNTS / COUNTS.sum())
    probabilities = np.minimum(1, np.sqrt(ratio) + (ratio if formula == "word2vec" else 0))
    for kept, count, probability in zip(np.bincount(batch.inputs), COUNTS * 10, probabilities, strict=True):
        assert stats.binomtest(kept, count, probability).pvalue > 1e-3


@pytest.mark.parametrize("exponent", [0.75, 1, 0, -0.5])
@pytest.mark.parametrize("shared", [True, False])
def test_negatives_follow_distribution_excluding_pair(exponent, shared):
    pairs = firth.training_pairs(
        make_shuffled_tokens(2), window=1, negative=5, ns_exponent=exponent, shared_negatives=shared, seed=0
    )
    drawn = Counter()
    for target, context, negatives in pairs:
        assert target not in negatives
        assert context not in negatives
        assert shared or len(negatives) == 5
        if (target, context) == (0, 1):
            drawn.update(negatives)
    observed = np.array([drawn[word] for word in range(2, 10)])
    weights = COUNTS[2:] ** float(exponent)
    # A shared draw is reused by up to five minibatches with two targets each, which inflates the variance.
    statistic = stats.chisquare(observed, weights / weights.sum() * observed.sum()).statistic
    assert stats.chi2.sf(statistic / (3 if shared else 1), 7) > 1e-3


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_shared_negatives_follow_distribution(architecture):
    batch = sample_batch(start_run(Word2Vec, make_shuffled_tokens(), architecture=architecture, negative=4))
    last = batch.outputs[batch.bounds[:, 1] - 1][::3] - len(COUNTS)
    assert stats.chisquare(np.bincount(last), COUNTS**0.75 / (COUNTS**0.75).sum() * len(last)).pvalue > 1e-3


def test_negatives_are_reused_only_after_minimum_lag():
    batch = sample_batch(start_run(Word2Vec, np.arange(200_000)[None], window=5, negative=5, shrink_windows=False))
    last_seen = {}
    gaps = Counter()
    for step in range(4000):
        rows, labels = get_outputs(batch, step)
        for row in rows[labels < 0].tolist():
            gaps[step - last_seen.get(row, -(10**6))] += 1
            last_seen[row] = step
    assert gaps[32] > 15_000
    assert sum(gaps[gap] for gap in range(32)) < 40  # independent draws of the same word


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=60).filter(lambda weights: sum(weights) > 1e-6))
def test_alias_table_represents_distribution(weights):
    table = build_alias_table(np.array(weights), 0)
    keep_probabilities = table[:, 0] / 2**31
    represented = (keep_probabilities + np.bincount(table[:, 1], 1 - keep_probabilities, len(weights))) / len(weights)
    np.testing.assert_allclose(represented, np.array(weights) / sum(weights), atol=1e-8)


def decode_paths(counts):
    """Return the (nodes, branches) of each word's Huffman path, without padding."""
    tree = build_huffman_tree(np.array(counts), 0)
    paths = [tree.paths[start:stop].astype(int) for start, stop in pairwise(tree.starts)]
    return [(path[path % 4 != 1] // 4, path[path % 4 != 1] % 4 - 1) for path in paths]


@given(st.lists(st.integers(1, 10**12), min_size=2, max_size=60))
def test_huffman_tree_minimizes_weighted_path_length(counts):
    paths = decode_paths(counts)
    heap = sorted(counts)
    optimal_cost = 0
    while len(heap) > 1:
        merged_count = heapq.heappop(heap) + heapq.heappop(heap)
        optimal_cost += merged_count
        heapq.heappush(heap, merged_count)
    assert sum(count * len(nodes) for count, (nodes, _) in zip(counts, paths, strict=True)) == optimal_cost


@given(st.lists(st.integers(1, 10**12), min_size=2, max_size=60))
def test_huffman_leaf_probabilities_sum_to_one(counts):
    paths = decode_paths(counts)
    scores = np.random.default_rng(0).normal(size=len(counts) - 1)
    assert sum(np.prod(1 / (1 + np.exp(-labels * scores[nodes]))) for nodes, labels in paths) == pytest.approx(1)


def test_minibatch_outputs_are_huffman_path_of_center():
    run = start_run(Word2Vec, make_shuffled_tokens(), loss="hierarchical")
    batch = sample_batch(run)
    tree = run.backend.context.kernel.targets.tree
    for step in range(200):
        word = batch.inputs[batch.windows[step, CENTER]]
        rows, labels = get_outputs(batch, step)
        path = tree.paths[tree.starts[word] : tree.starts[word + 1]]
        assert ((rows - len(COUNTS)) * 4 + 1 + labels).tolist() == path[path != 1].tolist()


def test_token_offsets_beyond_32_bits(tmp_path):
    run = start_run(Word2Vec, [list(range(30))], shrink_windows=False)
    text = run.backend.context.corpus
    offset = 2**32 + 2**20
    ids = np.memmap(tmp_path / "sparse", np.int32, "w+", shape=offset + 30)
    ids[offset:] = text.ids
    context = replace(
        run.backend.context, corpus=text._replace(ids=as_read_only(ids), offsets=as_read_only(text.offsets + offset))
    )
    job = make_corpus_job(run)
    assert count_pairs(context.sample_batch(job._replace(chunks=job.chunks + offset))) == count_pairs(sample_batch(run))


@pytest.mark.parametrize("width", [1, 7, 100])
def test_initial_weights_are_uniform_for_any_thread_count(width):
    tables = np.zeros((2, 5_000_000 // width, width + 1), np.float32)
    for threads, table in enumerate(tables, 1):
        initialize_uniformly(table[:, :width], np.random.default_rng(0), threads)
    assert np.array_equal(*tables)
    assert not tables[:, :, width].any()
    values = tables[0, :, :width].ravel()[-100_000:] * width
    assert stats.kstest(values, "uniform", (-1, 2)).pvalue > 0.001
    assert all(abs(np.corrcoef(values[:-lag], values[lag:])[0, 1]) < 0.02 for lag in (1, 2, width))
