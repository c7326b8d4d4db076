"""The lexical component of a spherical document vector. It encodes the document's specific words, beyond its topic.

Let the rows of A be the documents' weighted bags of words, and the rows of D their fitted vectors, partially whitened.
Z, the orthonormal matrix nearest to AᵀD, is one step of subspace iteration from D toward the LSA factors of A. A
document with bag a and vector d gets normalize(d + lexical_weight · aZ). One step makes retrieval as accurate as LSA,
and stopping there preserves the separation of topics.
"""

from typing import NamedTuple, Self

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.kernels import bags
from firth.kernels.weights import allocate_weights
from firth.kernels.windows import CorpusView
from firth.training.inference.encoder import Encoder, Stage, pad_columns
from firth.vectors.geometry import compute_gram_power

WHITENING_EXPONENT = 0.15  # 0.5 is full whitening. This value improves clustering scores by two points
MIN_EIGENVALUE_RATIO = 1e-3  # to the largest. With few documents or words, some directions contain only rounding error


class Lexicon(NamedTuple):
    """The parameters of the lexical component. A model file stores the arrays under these names."""

    whitening: np.ndarray  # shape (vector_size, vector_size)
    word_weights: np.ndarray  # each word's weight in a bag
    lexical: np.ndarray  # Z, of shape (words, vector_size)
    lexical_scale: np.ndarray  # Z @ lexical_scale = AᵀD, the sum that an update extends

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self | None:
        """Extract the lexicon from a model's `arrays`, if it has one."""
        if "lexical" not in arrays:
            return None
        return cls(*(arrays[name] for name in cls._fields))

    def make_stages(self, lexical_weight: float) -> list[Stage]:
        """Return the stages that whiten a fitted vector, and add its lexical component."""
        lexical_vectors = pad_columns(self.lexical)
        lexical_vectors *= lexical_weight
        word_weights = np.array(self.word_weights)

        def add_lexical_component(text: CorpusView, vectors: np.ndarray) -> None:
            bag = bags.Bag.allocate(len(lexical_vectors))
            bags.add_to_documents(text, word_weights, bag, lexical_vectors, vectors)

        return [_make_whitening_stage(self.whitening), add_lexical_component]


def _make_whitening_stage(whitening: np.ndarray) -> Stage:
    padded_whitening = pad_columns(whitening)

    def whiten(_text: CorpusView, vectors: np.ndarray) -> None:
        scratch = np.empty((1, vectors.shape[1]), np.float32)
        bags.multiply_and_normalize(vectors, padded_whitening, scratch)

    return whiten


def fit_lexicon(
    encoder: Encoder,
    corpus: EncodedCorpus,
    fitted_vectors: np.ndarray,
    total_documents: int,
    previous: Lexicon | None,
    keep: bool,
) -> Lexicon:
    """Compute the lexicon from the `fitted_vectors` of the documents of `corpus`.

    In an update, `previous` is extended, and `total_documents` includes its documents. With `keep=True`, its values
    stay fixed, and only rows for new words are added.
    """
    word_count, vector_size = encoder.words.vectors.shape
    corpus_is_majority = 2 * len(corpus) > total_documents
    if previous and (keep or not corpus_is_majority):
        whitening = previous.whitening
    else:
        whitening = _compute_whitening(fitted_vectors)

    word_weights = _compute_word_weights(encoder, corpus, total_documents)
    padded_sums = allocate_weights(word_count, vector_size)
    sums = padded_sums[:, :vector_size]  # AᵀD
    previous_word_count = len(previous.lexical) if previous else 0
    if previous:
        word_weights[:previous_word_count] = previous.word_weights
        sums[:previous_word_count] = previous.lexical @ previous.lexical_scale

    whiten = _make_whitening_stage(whitening)
    bag = bags.Bag.allocate(word_count)

    def accumulate_sums(text: CorpusView, vectors: np.ndarray) -> None:
        whitened = vectors.copy()
        whiten(text, whitened)
        bags.add_to_words(text, word_weights, bag, whitened, padded_sums)

    encoder.run_stages(
        corpus, 1, fitted_vectors, accumulate_sums
    )  # one thread, because all jobs write to the same sums

    # The polar decomposition: sums = lexical @ scale.
    scale = previous.lexical_scale if previous and keep else compute_gram_power(sums, 0.5, MIN_EIGENVALUE_RATIO)
    lexical = sums @ np.linalg.inv(scale.astype(np.float64)).astype(np.float32)
    if previous and keep:
        lexical[:previous_word_count] = previous.lexical
    return Lexicon(whitening, word_weights, lexical, scale)


def _compute_word_weights(encoder: Encoder, corpus: EncodedCorpus, total_documents: int) -> np.ndarray:
    """Return IDF × sqrt(mean count in the documents that contain the word). Topical words tend to repeat."""
    text = encoder.make_view(corpus)
    word_count = len(encoder.words)
    document_counts = np.zeros(word_count, np.int64)
    bags.count_documents(text, np.ones(word_count, np.float32), bags.Bag.allocate(word_count), document_counts)
    is_in_vocabulary = text.subsampling_table[:, 1] > 0
    token_counts = np.bincount(text.subsampling_table[is_in_vocabulary, 0], corpus.counts[is_in_vocabulary], word_count)
    idf = np.log((total_documents + 1) / (document_counts + 0.5))
    burstiness = np.sqrt(token_counts.clip(1) / document_counts.clip(1))
    return (idf * burstiness).astype(np.float32)


def _compute_whitening(vectors: np.ndarray) -> np.ndarray:
    """With few documents per dimension, the small eigenvalues are unreliable, so their lower bound rises."""
    document_count, vector_size = vectors.shape
    min_ratio = max(MIN_EIGENVALUE_RATIO, min(1, vector_size / document_count) ** 2)
    return compute_gram_power(vectors, -WHITENING_EXPONENT, min_ratio)
