"""Doc2Vec inference: gradient descent on one document vector, with all other weights frozen."""

from typing import NamedTuple

import numpy as np
from numba import float32

from firth.jit import jit_entry, jit_inline
from firth.jit.random import random_pair, scale_to_range
from firth.jit.simd import BLOCK, SLOTS, compare_slots, load_slots, maximum, store
from firth.kernels.losses import compute_logistic_loss
from firth.kernels.rows import add_block_to_row, add_scaled, average_rows, copy_row, get_block_offsets, prefetch_row
from firth.kernels.tile import Scratch, allocate_scratch, score_block
from firth.kernels.windows import CorpusView
from firth.training.inference.encoder import (
    NEGATIVES_PER_UPDATE,
    Encoder,
    Stage,
    pad_columns,
    select_output_rows,
    survives_subsampling,
)
from firth.training.model_state import ModelState

# Changing one of these constants would change the output of saved models.
EPOCHS = 5
LEARNING_RATE = 0.07  # the initial learning rate, which decays linearly to 0
MIN_UPDATES = 200  # updates per document. A short one gets more epochs, or its vector would stay near zero


class FrozenDoc2Vec(NamedTuple):
    word_vectors: np.ndarray
    output_weights: np.ndarray
    negative_pool: np.ndarray
    labels: np.ndarray  # 1 for the positive sample, then minus the weight of each negative sample, then zero padding
    window_radius: int  # 0 for DBOW
    shrink_windows: bool


@jit_entry
def fit_documents(
    text: CorpusView,
    model: FrozenDoc2Vec,
    vectors: np.ndarray,
    words: np.ndarray,
    output_rows: np.ndarray,
    scratch: Scratch,
) -> None:
    """Train the zeroed `vectors`, one per document. `words`, `output_rows` and `scratch` are working memory."""
    for document in range(len(vectors)):
        start = text.offsets[document]
        stop = text.offsets[document + 1]
        expected_word_count = 0.0  # after subsampling
        for position in range(start, stop):
            expected_word_count += text.subsampling_table[text.ids[position], 1] / 2**31
        if expected_word_count == 0:
            continue
        epoch_count = max(EPOCHS, int(MIN_UPDATES / max(1.0, expected_word_count)))
        update_count = 0
        for epoch in range(epoch_count):
            # If subsampling might leave no word, the first epoch uses every word of the vocabulary.
            keep_all = epoch == 0 and expected_word_count < 1
            word_count = 0
            for position in range(start, stop):
                words[word_count] = text.subsampling_table[text.ids[position], 0]
                is_forced = keep_all and text.subsampling_table[text.ids[position], 1] > 0
                visit_index = epoch * (stop - start) + position - start
                word_count += is_forced or survives_subsampling(text, position, visit_index)
            for center in range(word_count):
                update_index = update_count + center
                prefetch_row(model.output_weights, words[min(center + 2, word_count - 1)])
                select_output_rows(words[center], model.negative_pool, update_index, model.output_weights, output_rows)
                vector = vectors[document : document + 1]
                _compute_hidden(vector, model, words[:word_count], center, update_index, scratch)
                learning_rate = float32(LEARNING_RATE * (1 - (epoch + center / word_count) / epoch_count))
                _update_vector(vector, model, output_rows, learning_rate, scratch)
            update_count += word_count


@jit_inline
def _compute_hidden(
    vector: np.ndarray, model: FrozenDoc2Vec, words: np.ndarray, center: int, update_index: int, scratch: Scratch
) -> None:
    """Write the mean of `vector` and the vectors of the context words around `center` to `scratch.inputs`."""
    stride = vector.shape[1]
    radius = model.window_radius
    if model.shrink_windows:
        radius = 1 + scale_to_range(random_pair(1, update_index)[0], model.window_radius)
    context_count = 0
    for index in range(max(0, center - radius), min(len(words), center + radius + 1)):
        scratch.read_offsets[context_count] = words[index] * stride
        context_count += index != center
    copy_row(scratch.inputs, 0, vector, 0, stride)
    if context_count:  # hidden = vector + n / (n + 1) × (context mean - vector)
        average_rows(scratch.deltas, 0, model.word_vectors, scratch.read_offsets, context_count, stride)
        add_scaled(scratch.deltas, 0, float32(-1), vector, 0, stride)
        add_scaled(scratch.inputs, 0, float32(context_count / (context_count + 1)), scratch.deltas, 0, stride)


@jit_inline
def _update_vector(
    vector: np.ndarray, model: FrozenDoc2Vec, output_rows: np.ndarray, learning_rate: float, scratch: Scratch
) -> None:
    """Score `scratch.inputs` against `output_rows`, and apply the gradient of the logistic loss to `vector`."""
    stride = vector.shape[1]
    row_offsets = get_block_offsets(output_rows, 0, stride)
    score_block(scratch.inputs, scratch.write_offsets, 1, model.output_weights, row_offsets, stride, scratch.scores, 0)
    # A negative sample that equals the positive sample gets the label 0, which disables it.
    labels = load_slots(model.labels, 0)
    equals_positive = compare_slots(output_rows, 0, output_rows[0])
    store(scratch.gradients, 0, labels + equals_positive * maximum(0 - labels, 0))
    compute_logistic_loss(scratch, SLOTS, learning_rate)  # replaces the labels with the scaled gradients
    add_block_to_row(vector, model.output_weights, row_offsets, scratch.gradients)


class Doc2VecEncoder(Encoder):
    def __init__(self, result: ModelState) -> None:
        super().__init__(result)
        settings = result.metadata.settings
        outputs = result.vector_sets.get("contexts", self.words)  # without word training, `wv` holds the output weights
        outputs.validate()
        radius = settings.window if settings.architecture == "dm" else 0
        labels = np.zeros(SLOTS, np.float32)
        labels[0] = 1
        labels[1 : 1 + NEGATIVES_PER_UPDATE] = -settings.negative / NEGATIVES_PER_UPDATE
        self._model = FrozenDoc2Vec(
            word_vectors=pad_columns(self.words.vectors if radius else self.words.vectors[:1]),  # DBOW reads none
            output_weights=pad_columns(outputs.vectors),
            negative_pool=self.negative_pool,
            labels=labels,
            window_radius=radius,
            shrink_windows=settings.shrink_windows and radius > 0,
        )

    def get_stages(self) -> list[Stage]:
        return [self._fit_vectors]

    def _fit_vectors(self, text: CorpusView, vectors: np.ndarray) -> None:
        words = np.empty(np.diff(text.offsets).max() + 1, np.int64)
        output_rows = np.zeros(SLOTS, np.uint32)
        window_size = 2 * self._model.window_radius + 1
        scratch = allocate_scratch(vectors.shape[1], max_rows=window_size, inputs=1, outputs=BLOCK)
        fit_documents(text, self._model, vectors, words, output_rows, scratch)
