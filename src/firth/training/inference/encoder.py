"""The base class for document inference. A document's vector depends only on the model and on that document."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from firth.corpus.encoded import EncodedCorpus, concatenate_ranges
from firth.jit import jit_inline
from firth.jit.random import random_pair
from firth.jit.simd import BLOCK
from firth.kernels.rows import prefetch_row
from firth.kernels.weights import LINE, allocate_weights, round_up
from firth.kernels.windows import CorpusView, make_corpus_view
from firth.training.model_state import ModelState
from firth.training.sampling import compute_keep_probabilities, compute_negative_sampling_probabilities
from firth.utils.threads import get_thread_count, ordered_map
from firth.vectors.geometry import compute_norms

JOB_TOKENS = 30_000  # takes a few hundredths of a second, which balances the threads and keeps Ctrl-C responsive

# Changing one of these constants would change the output of saved models.
NEGATIVE_POOL_SIZE = 2**16  # the size of the precomputed pool of negative samples
NEGATIVES_PER_UPDATE = BLOCK - 1  # negative samples per update
NEGATIVE_REUSE_LAG = 32  # a negative sample is reused after this many updates, while its row is still cached
MAX_FINGERPRINT_TOKENS = 40  # longer documents that differ by one word should have nearly equal vectors
FINGERPRINT_SCALE = 0.05  # relative to the vector's norm. Distinct short documents then have a cosine of at most 0.998

# One pass of inference. It modifies the padded vectors of the view's documents in place.
Stage = Callable[[CorpusView, np.ndarray], None]


@jit_inline
def survives_subsampling(text: CorpusView, position: int, visit_index: int) -> bool:
    """`visit_index` counts the token visits within one document, so that other documents do not affect the result.

    `corpus.subsampling_table[token_id]` holds the token's vocabulary row, and its keep probability times 2**31.
    """
    return random_pair(0, visit_index)[0] >> 1 < text.subsampling_table[text.ids[position], 1]


@jit_inline
def select_output_rows(
    positive_row: int, negative_pool: np.ndarray, update_index: int, output_weights: np.ndarray, rows: np.ndarray
) -> None:
    """Write the positive sample and the negative samples of one update to `rows`, and prefetch for the next update."""
    rows[0] = positive_row
    for sample in range(NEGATIVES_PER_UPDATE):
        rows[1 + sample] = negative_pool[(update_index + sample * NEGATIVE_REUSE_LAG) % NEGATIVE_POOL_SIZE]
    prefetch_row(
        output_weights,
        negative_pool[(update_index + 1 + NEGATIVES_PER_UPDATE * NEGATIVE_REUSE_LAG) % NEGATIVE_POOL_SIZE],
    )


def pad_columns(matrix: np.ndarray) -> np.ndarray:
    """Return a copy of `matrix` with the aligned, zero-padded rows that the kernels require."""
    padded = allocate_weights(*matrix.shape)
    padded[:, : matrix.shape[1]] = matrix
    return padded


class Encoder(ABC):
    """Infers document vectors for the model `result`. A subclass implements `get_stages` for its model type."""

    has_fingerprints = True

    def __init__(self, result: ModelState) -> None:
        self.result = result
        self.words = result.vector_sets["vectors"]
        assert self.words.counts is not None
        self.words.validate()
        settings = result.metadata.settings
        self.negative_probabilities = compute_negative_sampling_probabilities(self.words.counts, settings)
        self.keep_probabilities = compute_keep_probabilities(self.words.counts, settings)
        rng = np.random.RandomState(0)  # unlike `default_rng`, its stream is stable across NumPy versions
        self.negative_pool = rng.choice(len(self.words), NEGATIVE_POOL_SIZE, p=self.negative_probabilities).astype(
            np.uint32
        )
        self._hash_multipliers = rng.randint(2**64, size=self.words.vector_size, dtype=np.uint64) | np.uint64(1)

    @abstractmethod
    def get_stages(self) -> list[Stage]:
        """Return the passes that compute a document's vector, in order. The first one fits it by gradient descent."""

    def encode(self, corpus: EncodedCorpus, workers: int | None, fingerprints: bool = True) -> np.ndarray:
        """Return one vector per document. A document without a word of the vocabulary gets zeros."""
        vectors = np.zeros((len(corpus), self.words.vector_size), np.float32)
        fingerprint_stages = self.make_fingerprint_stages(corpus) if fingerprints else []
        self.run_stages(corpus, workers, vectors, *self.get_stages(), *fingerprint_stages)
        return vectors

    def make_view(self, corpus: EncodedCorpus) -> CorpusView:
        """Map the token ids of `corpus` to the model's vocabulary."""
        return make_corpus_view(corpus.ids, corpus.offsets, self._find_word_rows(corpus), self.keep_probabilities)

    def _find_word_rows(self, corpus: EncodedCorpus) -> np.ndarray:
        return self.words.find_rows(corpus.keys, typed=corpus.is_pretokenized)

    def run_stages(self, corpus: EncodedCorpus, workers: int | None, vectors: np.ndarray, *stages: Stage) -> None:
        """Apply `stages` in place to `vectors`, which has one row per document, on `workers` threads."""
        text = self.make_view(corpus)
        vector_size = self.words.vector_size

        def process_documents(bounds: tuple[int, int]) -> None:
            start, stop = bounds
            job_text = text._replace(offsets=text.offsets[start : stop + 1])
            padded_vectors = np.zeros((stop - start, round_up(vector_size, LINE)), np.float32)
            padded_vectors[:, :vector_size] = vectors[start:stop]
            for stage in stages:
                stage(job_text, padded_vectors)
            vectors[start:stop] = padded_vectors[:, :vector_size]
            corpus.release_pages()

        cumulative_cost = corpus.offsets + np.arange(len(corpus) + 1)  # a document costs its tokens plus one
        job_starts = cumulative_cost.searchsorted(np.arange(0, cumulative_cost[-1], JOB_TOKENS))
        jobs = list(pairwise(np.union1d(job_starts, len(corpus)).tolist()))
        list(ordered_map(process_documents, jobs, get_thread_count(workers), ahead=len(jobs)))

    def make_fingerprint_stages(self, corpus: EncodedCorpus, private: bool = False) -> list[Stage]:
        """Return the stage, if any, that separates short documents that differ only in unknown or low-weight words.

        Pass `private=True` for vectors that will be stored. An unknown word is then hashed by its token id, because a
        hash of its text would allow a dictionary attack.
        """
        if not self.has_fingerprints:
            return []
        vocabulary_keys = self.words.index_to_key

        def hash_token(token_id: int, row: int) -> int:
            if row >= 0:
                name = str(vocabulary_keys[row])
            elif private:
                name = f"({token_id},)"
            else:
                name = str(corpus.keys[token_id])
            return xxh3_64_intdigest(name.encode(errors="replace"))

        rows = self._find_word_rows(corpus).tolist()
        token_hashes = np.fromiter(map(hash_token, range(len(rows)), rows), np.uint64, len(rows))
        return [partial(self._add_fingerprints, token_hashes)]

    def _add_fingerprints(self, token_hashes: np.ndarray, text: CorpusView, padded_vectors: np.ndarray) -> None:
        """Rotate each short document's vector slightly, in a direction derived from the hash of its bag of words."""
        vector_size = self.words.vector_size
        lengths = np.diff(text.offsets)
        documents = np.flatnonzero((lengths <= MAX_FINGERPRINT_TOKENS) & padded_vectors.any(axis=1))
        token_ids = text.ids[concatenate_ranges(text.offsets[documents], text.offsets[documents + 1])]
        starts = lengths[documents].cumsum() - lengths[documents]
        bag_hashes = np.add.reduceat(token_hashes[token_ids], starts)
        sign_bits = (bag_hashes[:, None] * self._hash_multipliers) >> np.uint64(63)  # multiply-shift hashing
        signs = 1 - 2 * sign_bits.astype(np.float32)

        vectors = padded_vectors[documents, :vector_size]
        norms = compute_norms(vectors)[:, None]
        vectors += signs * norms * np.float32(FINGERPRINT_SCALE / np.sqrt(vector_size))
        padded_vectors[documents, :vector_size] = vectors * (norms / compute_norms(vectors)[:, None])
