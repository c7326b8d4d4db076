import sys
from itertools import pairwise

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    get_kernel_name,
    get_outputs,
    list_pairs,
    sample_batch,
    select_minibatch,
    start_run,
    train_batch,
)

from firth import Spherical, Word2Vec
from firth.kernels.batch import CENTER, CENTERS
from firth.training.updates.cbow_sliding import RUN_LENGTH

LOSSES = ["negative", "nce", "hierarchical", "softmax"]


def build_examples(batch, minibatch, run):
    """Expand `minibatch` into reference examples. Each uses all its negatives, whose weights sum to `negative`."""
    output_rows = batch.outputs[slice(*batch.bounds[minibatch])]
    planned_rows, planned_labels = get_outputs(batch, minibatch)
    examples = []
    kernel_name = get_kernel_name(run)
    settings = run.objective.settings
    for window in select_minibatch(batch, minibatch).windows:
        pairs = [([index], positive) for index, positive in list_pairs(window)]
        if settings.architecture == "cbow":
            pairs = [([index for (index,), _ in pairs], window[CENTER])]
        for positions, positive in pairs:
            positive_row = batch.target_rows[positive]
            rows = planned_rows
            labels = planned_labels
            if settings.loss == "softmax":
                labels = np.where(rows == positive_row, 1, -1)
            elif kernel_name == "TreeSkipgram":
                rows, labels = decode_path(run.backend.context.kernel.targets.tree, batch.inputs[positive])
            elif settings.loss != "hierarchical":
                if kernel_name == "SharedSkipgram":
                    negatives = output_rows[window[CENTERS] :]
                elif kernel_name in ("SharedCbow", "SharedSlidingCbow"):
                    negatives = output_rows
                else:
                    negatives = output_rows[1:][: settings.negative]
                input_word_row = (
                    batch.target_rows[positions[0]] if settings.architecture == "skipgram" else positive_row
                )
                rows = np.array([positive_row, *negatives[(negatives != positive_row) & (negatives != input_word_row)]])
                labels = np.append(1, np.full(len(rows) - 1, -settings.negative / len(negatives)))
                assert len(negatives) >= settings.negative
            examples.append((batch.inputs[positions].tolist(), rows, labels))
    return examples


def decode_path(tree, word):
    codes = tree.paths[tree.starts[word] : tree.starts[word + 1]].astype(int)
    codes = codes[codes % 4 != 1]
    return tree.first_row + codes // 4, codes % 4 - 1


def assert_matches_reference(corpus, tolerance=2e-6, scale=1.0, **settings):
    """Compare the kernel with the reference after each minibatch of `corpus`, and return the kernel's class name."""
    run = start_run(Word2Vec, corpus, **settings)
    learning_rate = 0.05
    context = run.backend.context
    size = run.objective.settings.vector_size
    resolved = run.objective.settings
    run.weights[: context.layout.row_count, :size] = np.random.default_rng(0).normal(
        0, scale * size**-0.25, (context.layout.row_count, size)
    )
    batch = sample_batch(run)
    loss = reference.compute_softmax_loss if resolved.loss == "softmax" else reference.compute_logistic_loss
    assert len(batch.windows)
    for minibatch in range(min(len(batch.bounds), 40)):
        expected = run.weights.astype(np.float64)
        examples = build_examples(batch, minibatch, run)
        expected_loss = reference.apply_word2vec_update(
            expected, examples, loss, learning_rate, size if resolved.loss == "nce" else None
        )
        stats = train_batch(run, select_minibatch(batch, minibatch), learning_rate)
        rows = batch.outputs[slice(*batch.bounds[minibatch])]
        is_single_input = len(examples) == 1 and resolved.loss in ("negative", "nce")
        # With a single input and a large vocabulary, a duplicate output is read after its first update.
        is_approximate = is_single_input and not context.kernel.params.merge_duplicates and len(set(rows)) < len(rows)
        np.testing.assert_allclose(
            run.weights, expected, atol=learning_rate / 10 if is_approximate else tolerance * scale, rtol=2e-6
        )
        assert stats.examples == len(examples)
        assert stats.loss == pytest.approx(expected_loss, rel=1e-4, abs=1e-4)
    assert not run.weights[:, context.layout.column_count :].any()
    return get_kernel_name(run)


@pytest.mark.parametrize("window", [4, 5, 13, "all"])
def test_grouped_hierarchical_softmax_matches_reference(window):
    documents = (np.random.default_rng(0).zipf(1.3, (200, 17)) % 1200).tolist() + [[word] for word in range(1200)]
    kernel_name = assert_matches_reference(documents, 1e-5, loss="hierarchical", window=window, vector_size=40)
    assert kernel_name == "TreeSkipgram"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("size", [1, 16, 100, 211])
def test_update_matches_reference(architecture, loss, size):
    assert_matches_reference([list(range(50))], architecture=architecture, loss=loss, vector_size=size)


@given(
    size=st.integers(1, 130),
    window=st.one_of(st.integers(1, 30), st.just("all")),
    negative=st.integers(1, 14),
    shrink=st.booleans(),
    architecture=st.sampled_from(["skipgram", "cbow"]),
)
def test_update_matches_reference_for_any_shape(size, window, negative, shrink, architecture):
    settings = {"vector_size": size, "window": window, "negative": negative, "shrink_windows": shrink}
    assert_matches_reference([list(range(60))], architecture=architecture, **settings)


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("negative", [1, 5, 6, 20])
def test_unshared_negatives_match_reference_with_duplicates(architecture, negative):
    corpus = np.random.default_rng(0).integers(6, size=(3, 12))
    assert_matches_reference(
        corpus, architecture=architecture, negative=negative, shared_negatives=False, vector_size=20
    )


@pytest.mark.parametrize("settings", [{"window": 2}, {"window": 9}, {"architecture": "cbow"}])
def test_update_matches_reference_for_large_vocabulary(settings):
    assert_matches_reference(
        [list(range(30)), *([word] for word in range(30, 40_000))], negative=14, vector_size=8, seed=3, **settings
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("settings", [{"window": 1}, {"window": 5}, {"architecture": "cbow"}])
@pytest.mark.parametrize("words", [2, 12])
def test_update_accumulates_duplicate_rows(loss, settings, words):
    assert_matches_reference(
        np.random.default_rng(0).integers(words, size=(3, 12)), loss=loss, vector_size=20, **settings
    )


@pytest.mark.parametrize(("loss", "negative"), [*((loss, 1) for loss in LOSSES), ("negative", 5), ("nce", 9)])
@pytest.mark.parametrize(
    "window", [{"window": 4}, {"window": 14}, {"window": 9, "shrink_windows": False}, {"window": "all"}]
)
def test_sliding_window_cbow_matches_reference(loss, negative, window):
    documents = [list(range(start, stop)) for start, stop in pairwise([0, 2, 5, 30, 31, *range(60, 300, 30), 287])]
    run = start_run(Word2Vec, documents, architecture="cbow", loss=loss, negative=negative, vector_size=110, **window)
    run.weights[: run.backend.context.layout.row_count, :110] = np.random.default_rng(0).normal(
        0, 0.2, (run.backend.context.layout.row_count, 110)
    )
    batch = sample_batch(run)
    expected = run.weights.astype(np.float64)
    inputs = run.backend.context.layout.inputs
    loss_function = reference.compute_softmax_loss if loss == "softmax" else reference.compute_logistic_loss
    minibatches = range(len(batch.bounds))
    for first in minibatches[::RUN_LENGTH]:
        before = expected[inputs].copy()
        deltas = 0
        for minibatch in minibatches[first : first + RUN_LENGTH]:
            examples = build_examples(batch, minibatch, run)
            reference.apply_word2vec_update(expected, examples, loss_function, 0.05, 110 if loss == "nce" else None)
            deltas = deltas + expected[inputs] - before
            expected[inputs] = before
        expected[inputs] += deltas
    train_batch(run, batch, 0.05)
    assert get_kernel_name(run) == ("SharedSlidingCbow" if negative > 1 else "SlidingCbow")
    np.testing.assert_allclose(run.weights, expected, atol=1e-5)


def test_sliding_window_cbow_leaves_frozen_rows_unchanged():
    text = np.random.default_rng(0).integers(300, size=(50, 99))
    settings = {"architecture": "cbow", "window": 20}
    first = Word2Vec(text, epochs=1, **settings)
    second = Word2Vec(text, epochs=1, initial=first.wv, freeze=[7], **settings)
    assert [np.array_equal(first.wv[key], second.wv[key]) for key in (7, 8)] == [True, False]


@pytest.mark.parametrize("windows", [2, 6, 7, 40, 41])
def test_shared_cbow_trains_every_window_once(windows):
    """At a tiny learning rate the order of updates is irrelevant, so a batch equals the sum of its minibatches."""
    run = start_run(Word2Vec, [list(range(windows)), *([word] for word in range(999))], architecture="cbow")
    run.weights[: run.backend.context.layout.row_count, :100] = np.random.default_rng(0).normal(
        0, 0.3, (run.backend.context.layout.row_count, 100)
    )
    batch = sample_batch(run)
    before = run.weights.copy()
    expected = run.weights.astype(np.float64)
    examples = [example for minibatch in range(len(batch.bounds)) for example in build_examples(batch, minibatch, run)]
    reference.apply_word2vec_update(expected, examples, reference.compute_logistic_loss, 1e-4)
    stats = train_batch(run, batch, 1e-4)
    assert stats.examples == windows
    np.testing.assert_allclose(run.weights - before, expected - before, atol=1e-6)
    assert abs(run.weights - before)[:windows].max(axis=1).min() > 1e-5


@pytest.mark.parametrize("loss", LOSSES)
def test_huge_scores_stay_finite(loss):
    assert_matches_reference([list(range(20))], tolerance=1e-4, scale=12, loss=loss, vector_size=16, window=1)


@pytest.mark.parametrize("loss", [reference.compute_logistic_loss, reference.compute_softmax_loss])
def test_reference_gradients_match_finite_differences(loss):
    point = np.random.default_rng(0).normal(size=(5, 3))
    labels = np.array([1, -1, -0.5, -2])
    _, input_gradient, output_gradients = loss(point[0], point[1:], labels)
    numerical_gradient = np.zeros_like(point)
    for position in np.ndindex(point.shape):
        perturbation = np.zeros_like(point)
        perturbation[position] = 1e-6
        above, below = (loss(moved[0], moved[1:], labels)[0] for moved in (point + perturbation, point - perturbation))
        numerical_gradient[position] = (above - below) / 2e-6
    np.testing.assert_allclose(np.vstack([input_gradient, output_gradients]), numerical_gradient, atol=1e-8)


def test_nce_initializes_bias_with_noise_correction():
    run = start_run(Word2Vec, [["a"] * 8 + ["b"] * 2], loss="nce", vector_size=4, negative=3, ns_exponent=0.5)
    negatives = np.sqrt([8, 2]) / np.sqrt([8, 2]).sum()
    np.testing.assert_allclose(run.weights[2:4, 4], np.log([0.8, 0.2]) - np.log(3 * negatives), rtol=1e-6)
    assert (run.weights[:2, 4] == 1).all()


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is reserved and never touched")
@pytest.mark.parametrize(
    ("model_class", "settings"),
    [
        (Word2Vec, {"architecture": "skipgram"}),
        (Word2Vec, {"architecture": "skipgram", "window": 1}),
        (Word2Vec, {"architecture": "cbow"}),
        (Word2Vec, {"architecture": "cbow", "negative": 2}),
        (Word2Vec, {"architecture": "cbow", "window": 20}),
        (Word2Vec, {"architecture": "positional"}),
        (Spherical, {}),
    ],
)
def test_row_offsets_beyond_32_bits(model_class, settings, tmp_path):
    """Train the same batch on the last rows of a sparse 17 GB weight matrix."""
    run = start_run(model_class, [list(range(200))], vector_size=128, **settings)
    run.weights[:] = reference.normalize(np.random.default_rng(0).normal(size=run.weights.shape))
    batch = sample_batch(run)
    row_offset = 2**32 // 128 + 5
    huge = np.asarray(np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(row_offset + len(run.weights), 128)))
    huge[row_offset:] = before = run.weights.copy()
    row_fields = "inputs", "target_rows", "outputs", "documents", "positions", "input_writes", "output_writes"
    moved = batch._replace(**{name: getattr(batch, name) + np.uint32(row_offset) for name in row_fields})
    assert train_batch(run, moved, 0.05, huge) == train_batch(run, batch, 0.05)
    np.testing.assert_array_equal(huge[row_offset:], run.weights)
    assert not np.array_equal(before, run.weights)
    assert not huge[: len(before) + 5].any()
