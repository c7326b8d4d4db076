"""Spherical inference: Riemannian gradient descent on one unit document vector, with the word vectors frozen."""

from typing import NamedTuple

import numpy as np
from numba import float32

from firth.jit import jit_entry
from firth.jit.simd import BLOCK, SLOTS
from firth.kernels.rows import add_scaled, normalize_row, zero_row
from firth.kernels.sphere import update_anchor
from firth.kernels.windows import CorpusView
from firth.training.inference.encoder import Encoder, Stage, pad_columns, select_output_rows, survives_subsampling
from firth.training.inference.lexical import Lexicon
from firth.training.model_state import ModelState

# Changing one of these constants would change the output of saved models.
EPOCHS = 12
LEARNING_RATE = 0.007  # decays linearly to 0


class FrozenSpherical(NamedTuple):
    word_vectors: np.ndarray
    negative_pool: np.ndarray  # indices into `word_vectors`
    negative_mean: np.ndarray  # one row: the expected vector of a negative sample
    margin: float  # of the triplet loss


@jit_entry
def fit_documents(
    text: CorpusView, model: FrozenSpherical, vectors: np.ndarray, output_rows: np.ndarray, scores: np.ndarray
) -> None:
    """Compute `vectors`, one per document of `text`. `output_rows` and `scores` are working memory."""
    stride = model.word_vectors.shape[1]
    for document in range(len(vectors)):
        start = text.offsets[document]
        stop = text.offsets[document + 1]
        vector = vectors[document : document + 1]

        # Initialize with the direction of the expected full-batch update: the sum of (word - mean negative sample).
        zero_row(vector, 0, stride)
        total_weight = 0.0
        for position in range(start, stop):
            word = text.subsampling_table[text.ids[position], 0]
            keep_probability = float32(text.subsampling_table[text.ids[position], 1] / 2**31)
            add_scaled(vector, 0, keep_probability, model.word_vectors, word * stride, stride)
            total_weight += keep_probability
        add_scaled(vector, 0, float32(-total_weight), model.negative_mean, 0, stride)
        if normalize_row(vector, 0, stride) == 0:  # no word of the document is in the vocabulary
            continue

        visit_count = 0
        update_count = 0
        for _ in range(EPOCHS):
            for position in range(start, stop):
                visit_count += 1
                if survives_subsampling(text, position, visit_count):
                    word = text.subsampling_table[text.ids[position], 0]
                    select_output_rows(word, model.negative_pool, update_count, model.word_vectors, output_rows)
                    update_count += 1
                    learning_rate = LEARNING_RATE * (1 - visit_count / (EPOCHS * (stop - start) + 1))
                    update_anchor(vector, model.word_vectors, output_rows, model.margin, float32(learning_rate), scores)


class SphericalEncoder(Encoder):
    def __init__(self, result: ModelState) -> None:
        super().__init__(result)
        settings = result.metadata.settings
        word_vectors = pad_columns(self.words.vectors)
        negative_mean = self.negative_probabilities.astype(np.float32)[None] @ word_vectors
        self._model = FrozenSpherical(word_vectors, self.negative_pool, negative_mean, settings.margin)
        lexicon = Lexicon.from_arrays(result.arrays)
        self._lexical_stages = lexicon.make_stages(settings.lexical_weight) if lexicon else []
        self.has_fingerprints = bool(lexicon)  # lexical_weight=0 selects the published model, without additions

    def get_stages(self) -> list[Stage]:
        return [self._fit_vectors, *self._lexical_stages]

    def _fit_vectors(self, text: CorpusView, vectors: np.ndarray) -> None:
        output_rows = np.zeros(BLOCK + 1, np.int64)
        scores = np.zeros(SLOTS, np.float32)
        fit_documents(text, self._model, vectors, output_rows, scores)
