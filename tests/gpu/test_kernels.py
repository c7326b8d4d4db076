"""One batch of the GPU's kernels against the float64 reference."""

from typing import NamedTuple

import numpy as np
import pytest
import reference
from samples import make_corpus_job, start_run

from firth import Word2Vec

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from firth.training.gpu.backend import CudaBackend  # noqa: E402
from firth.training.gpu.executor import MAX_UPDATE_NORM  # noqa: E402

LEARNING_RATE = 0.001  # low enough that no update is clipped


class Window(NamedTuple):
    center: int
    contexts: dict[int, int]  # from distance to word


class SampledBatch:
    """All minibatches of a small corpus, with random weights. One document has a single word, and so no pair."""

    def __init__(self, vocabulary_size=60, **settings):
        random = np.random.default_rng(0)
        corpus = [random.integers(vocabulary_size, size=length).tolist() for length in (26, 1, 2, 6)]
        run = start_run(Word2Vec, corpus, CudaBackend(), **settings)
        self.settings = run.objective.settings
        self.layout = run.objective.layout
        self.executor = run.backend._executor
        columns = self.layout.column_count
        self.initial = np.zeros(self.layout.shape)
        self.initial[:, :columns] = 2 * reference.normalize(random.normal(size=(self.layout.row_count, columns)))
        self.initial[self.layout.positions, :columns] += 1
        self.executor.device_weights.matrix.copy_(torch.from_numpy(self.initial))
        self.job = self.executor.sampler.sample_job(make_corpus_job(run), self.executor.shape, self.executor.pass_count)

    def train_weights(self, learning_rate=LEARNING_RATE):
        self.executor.train_job(self.job, len(self.job.loss_stats), (learning_rate, learning_rate))
        return self.executor.device_weights.matrix.cpu().numpy()

    def get_loss(self):
        return self.job.loss_stats[:, 0].sum().item()

    def iterate_minibatches(self):
        """Yield each minibatch's negative rows and its non-empty windows."""
        words = self.job.words.tolist()
        masks = self.job.window_masks.tolist()
        radius = self.executor.shape.radius
        span = self.executor.shape.span
        distances = [distance for distance in range(-radius, radius + 1) if distance]
        for index, negative_words in enumerate(self.job.negative_words.reshape(-1, span).tolist()):
            start = index // self.executor.pass_count * (span - 2 * radius)
            windows = [
                Window(words[center], {d: words[center + d] for d in distances if masks[center] >> radius + d & 1})
                for center in range(start + radius, start + span - radius)
            ]
            negative_rows = [self.layout.word_count + word for word in negative_words]
            yield negative_rows, [window for window in windows if window.contexts]

    def build_outputs(self, center, negative_rows, input_word=None):
        """Return an example's output rows and signed weights. Its own words have no weight as negative samples."""
        offset = self.layout.word_count
        weight = self.settings.negative / len(negative_rows)
        signs = [0 if row - offset in (center, input_word) else -weight for row in negative_rows]
        return [offset + center, *negative_rows], np.array([1, *signs])

    def iterate_examples(self):
        for negative_rows, windows in self.iterate_minibatches():
            for center, contexts in windows:
                if self.settings.architecture == "cbow":
                    yield list(contexts.values()), *self.build_outputs(center, negative_rows)
                else:
                    yield from (
                        ([word], *self.build_outputs(center, negative_rows, word)) for word in contexts.values()
                    )

    def assert_deltas_close(self, actual, expected):
        """Compare each region's delta, to the precision of float16 products."""
        layout = [self.layout.inputs, self.layout.outputs]
        if self.layout.position_count:
            layout.append(self.layout.positions)
        for rows in layout:
            error = np.linalg.norm((actual - expected)[rows])
            assert error < 2e-3 * np.linalg.norm((expected - self.initial)[rows])


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "skipgram", "negative": 5, "vector_size": 100},
        {"architecture": "skipgram", "negative": 8, "window": 20, "shrink_windows": False, "vector_size": 20},
        {"architecture": "cbow", "vector_size": 70},
    ],
    ids=["skipgram", "skipgram-two-passes", "cbow"],
)
def test_word2vec_matches_reference(settings):
    batch = SampledBatch(**settings)
    expected = batch.initial.copy()
    learning_rate = LEARNING_RATE / batch.executor.pass_count
    expected_loss = reference.apply_word2vec_update(
        expected, batch.iterate_examples(), reference.compute_logistic_loss, learning_rate
    )
    batch.assert_deltas_close(batch.train_weights(), expected)
    assert batch.get_loss() == pytest.approx(expected_loss, rel=1e-3)


@pytest.mark.parametrize(("radius", "vector_size"), [(2, 40), (14, 16)])
def test_positional_matches_reference(radius, vector_size):
    position_rate = 0.5
    batch = SampledBatch(
        window=radius, shrink_windows=False, dropout=0.3, position_rate=position_rate, vector_size=vector_size
    )
    initial = batch.initial
    expected = initial.copy()
    expected_loss = 0
    first_row = batch.layout.positions.start
    for negative_rows, windows in batch.iterate_minibatches():
        updated_row = first_row + sum(negative_rows) % (2 * radius)
        for center, contexts in windows:
            words = list(contexts.values())
            position_rows = [first_row + radius + distance - (distance > 0) for distance in contexts]
            output_rows, signs = batch.build_outputs(center, negative_rows)
            mean = (initial[words] * initial[position_rows]).mean(axis=0)
            loss, mean_gradient, output_gradients = reference.compute_logistic_loss(mean, initial[output_rows], signs)
            np.subtract.at(expected, output_rows, LEARNING_RATE * output_gradients)
            np.subtract.at(expected, words, LEARNING_RATE * initial[position_rows] * mean_gradient)
            if updated_row in position_rows:
                word = words[position_rows.index(updated_row)]
                expected[updated_row] -= LEARNING_RATE * position_rate * 2 * radius * initial[word] * mean_gradient
            expected_loss += loss
    batch.assert_deltas_close(batch.train_weights(), expected)
    assert batch.get_loss() == pytest.approx(expected_loss, rel=1e-3)


def test_frequent_rows_are_clipped_by_gradient_norm():
    batch = SampledBatch(vocabulary_size=6, architecture="skipgram", negative=5, vector_size=16)
    learning_rate = 0.025
    unclipped = batch.initial.copy()
    reference.apply_word2vec_update(unclipped, batch.iterate_examples(), reference.compute_logistic_loss, learning_rate)
    norms = np.zeros(len(batch.initial))
    for (word,), output_rows, signs in batch.iterate_examples():
        scores = batch.initial[output_rows] @ batch.initial[word]
        gradients = abs(signs) * reference.sigmoid(-np.sign(signs) * scores)
        np.add.at(norms, output_rows, gradients)
        norms[word] += gradients.sum()
    divisors = np.maximum(1, learning_rate * norms / MAX_UPDATE_NORM)[:, None]
    assert divisors.max() > 2
    expected = batch.initial + (unclipped - batch.initial) / divisors
    batch.assert_deltas_close(batch.train_weights(learning_rate), expected)


def test_accumulators_are_zero_after_a_batch():
    batch = SampledBatch(architecture="cbow", vector_size=16)
    batch.train_weights()
    assert not batch.executor.device_weights.deltas.any()
    assert not batch.executor.device_weights.gradient_norms.any()
