import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from samples import sample_batch, start_run, train_batch

from firth import Word2Vec
from firth.kernels.batch import CENTER, DROPOUT, FIRST, STOP


def get_kept_rows(batch, window, radius):
    """Return the input rows and position rows of `window` that survive dropout."""
    first, center, stop, mask_offset = window[[FIRST, CENTER, STOP, DROPOUT]].tolist()
    positions = [(index, index - center + radius - (index > center)) for index in range(first, stop) if index != center]
    kept = [
        (index, position) for index, position in positions if batch.dropout_mask[mask_offset + position]
    ] or positions[-1:]
    return batch.inputs[[index for index, _ in kept]], batch.positions[[position for _, position in kept]]


@given(
    size=st.sampled_from([1, 16, 100, 211]),
    window=st.integers(1, 20),
    negative=st.integers(1, 14),
    dropout=st.sampled_from([0, 0.3, 0.9]),
    shrink_windows=st.booleans(),
    shared_negatives=st.booleans(),
)
def test_batch_matches_reference(size, window, negative, **settings):
    options = {"vector_size": size, "window": window, "negative": negative, "position_rate": 0.1} | settings
    run = start_run(Word2Vec, [list(range(37)), [1, 2], [5, 5, 5]], **options)
    run.weights[:-1, :size] = np.random.default_rng(0).normal(
        0, size**-0.25, (run.backend.context.layout.row_count, size)
    )
    batch = sample_batch(run)
    expected = run.weights.astype(np.float64)
    expected_loss = 0
    for minibatch, (first, stop) in enumerate(batch.bounds):
        examples = []
        drawn = batch.outputs[first:stop]
        for window_row in batch.windows[minibatch :: len(batch.bounds)]:
            positive_row = batch.target_rows[window_row[CENTER]]
            negatives = drawn[drawn != positive_row]
            labels = [1, *[-negative / len(drawn)] * len(negatives)]
            examples.append((*get_kept_rows(batch, window_row, window), [positive_row, *negatives], np.array(labels)))
        expected_loss += reference.apply_positional_update(expected, examples, 0.05, 0.1, minibatch % len(examples))
    stats = train_batch(run, batch, 0.05)
    np.testing.assert_allclose(run.weights, expected, atol=2e-5)
    assert stats.loss == pytest.approx(expected_loss, rel=1e-4)
    assert stats.examples == 42


def test_positions_are_dropped_at_dropout_rate():
    run = start_run(Word2Vec, np.arange(20_000)[None], window=4, dropout=0.3, shrink_windows=False)
    batch = sample_batch(run)
    kept = np.concatenate([get_kept_rows(batch, window, 4)[1] for window in batch.windows])
    np.testing.assert_allclose(np.bincount(kept - batch.positions[0]) / 20_000, [0.7] * 8, atol=0.03)


def test_reference_update_matches_finite_differences():
    """With one example and ρ = 1, each factor takes its gradient times the number of words, as in CBOW."""
    weights = np.random.default_rng(0).normal(size=(7, 3))
    example = ([0, 1], [2, 3], [4, 5, 6], np.array([1, -1, -0.5]))
    numerical_gradient = np.zeros_like(weights)
    updated = weights.copy()
    for position in np.ndindex(weights.shape):
        perturbation = np.zeros_like(weights)
        perturbation[position] = 1e-6
        above, below = (
            reference.apply_positional_update(perturbed, [example], 0, 0, 0)
            for perturbed in (weights + perturbation, weights - perturbation)
        )
        numerical_gradient[position] = (above - below) / 2e-6 * (2 if position[0] < 4 else 1)
    reference.apply_positional_update(updated, [example], 1e-6, 1, 0)
    np.testing.assert_allclose((weights - updated) / 1e-6, numerical_gradient, atol=1e-4)
