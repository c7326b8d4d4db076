"""word2vec: skip-gram and CBOW with any of the four losses, and CBOW with position weights."""

import math

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.kernels.weights import WeightLayout
from firth.training import defaults
from firth.training.composer import Composer
from firth.training.corpus_stats import CorpusStats
from firth.training.model_state import ModelMetadata, ModelState
from firth.training.objectives.objective import InitSpec, Objective, initialize_uniformly
from firth.training.sampling import compute_negative_sampling_probabilities, compute_window_sizes
from firth.training.settings import POSITIONAL_SETTINGS, Keywords, Word2VecSettings
from firth.training.validation import check_sequences
from firth.vectors.geometry import iter_row_blocks, normalize_rows

# Vectors grow slowly from tiny initial values, so a short skip-gram run starts from larger ones.
MAX_SHORT_RUN = 0.2  # alpha * epochs
SHORT_RUN_INIT_SCALE = 4  # times the default initial range. More gains little
MIN_SHORT_RUN_TOKENS = 2e6  # with fewer, rare words would retain too much of the larger initial values

MAX_POSITIONAL_SUBWORD_TOKENS = 3e6  # with more, skip-gram matches position weights, and is better at relatedness
MIN_NARROW_WINDOW_TOKENS = 1.2e7  # with more, subwords get a narrow window, which gives more similar neighbors
TARGET_NODE_VISITS = 1600  # the mean number of visits to a graph node, over all epochs, for a good embedding

# The defaults of architecture="positional", at each corpus size. The three middle columns were found by search, on a
# novel and on Wikipedia, and the outer two extrapolate them. Other sizes are interpolated on a log-log scale.
POSITIONAL_TOKEN_COUNTS = (3e4, 1.5e5, 1e6, 1.66e7, 1e9)
POSITIONAL_DEFAULTS = {
    "window": (5, 6, 9, 14, 14),
    "dropout": (0.3, 0.3, 0.2, 0.17, 0.1),
    "position_rate": (0.003, 0.002, 0.003, 0.0008, 0.0001),
    "blend": (0.2, 0.2, 0.2, 0.18, 0.18),
    "sample": (4e-3, 3e-3, 2e-3, 1e-4, 2e-5),
    "epochs": (60, 40, 28, 10, 3),
    "alpha": (0.045, 0.045, 0.045, 0.05, 0.05),
}


class Word2VecObjective(Objective[Word2VecSettings]):
    """The input rows are the word vectors. NCE's bias is an extra output column, paired with a constant input of 1."""

    settings_class = Word2VecSettings

    def __init__(self, metadata: ModelMetadata[Word2VecSettings]) -> None:
        super().__init__(metadata)
        self._has_bias = self.settings.loss == "nce"
        column_count = self.settings.vector_size + int(self._has_bias)
        vocabulary = metadata.vocabulary
        ngrams = metadata.ngrams
        ngram_count = ngrams.size if ngrams else 0
        self.layout = WeightLayout(len(vocabulary), column_count, 0, self.settings.position_count, ngram_count)
        if ngrams:
            assert self.settings.own_share is not None
            self.composer = Composer(ngrams, vocabulary.keys.order, self.layout, self.settings.own_share)

    @classmethod
    def check_corpus(cls, corpus: EncodedCorpus, is_window_default: bool) -> None:
        check_sequences(corpus.get_sample(), is_window_default)

    @classmethod
    def choose_defaults(cls, settings: Word2VecSettings, stats: CorpusStats, is_continued: bool) -> Keywords:
        architecture = settings.architecture or _choose_architecture(settings, stats)
        values: Keywords = {"architecture": architecture, "loss": "negative"}
        if architecture == "positional":
            values |= {name: _interpolate_default(name, stats) for name in POSITIONAL_DEFAULTS if name != "alpha"}
            values |= {"negative": 12, "ns_exponent": 0.5}
            values["sample"] = max(values["sample"], defaults.compute_min_sample(stats))
            if is_continued:  # existing vectors have been blended already
                values["blend"] = 0
        else:
            values |= {"window": 5, "negative": 10, "ns_exponent": 0.75}
            values["sample"] = defaults.choose_sample(stats, divisor=1)
            values["epochs"] = defaults.choose_epochs(stats, at_ten_million=10)
        if stats.corpus.walks:
            values |= _choose_walk_defaults(settings, stats)
        if settings.subwords:
            if architecture == "skipgram":
                values |= _choose_subword_skipgram_defaults(settings, stats)
            values["own_share"] = 0.2 if architecture == "skipgram" else 0.3
            values["own_scale"] = 1 if is_continued else 0.5  # existing vectors have been scaled already
        return values

    @classmethod
    def choose_alpha(cls, settings: Word2VecSettings, stats: CorpusStats) -> float:
        return defaults.reduce_alpha_for_repeats(_choose_base_alpha(settings, stats), settings, stats)

    def get_word_rows(self) -> dict[str, slice]:
        rows = {"vectors": self.layout.inputs}
        if "contexts" in self.settings.get_weight_names():
            rows["contexts"] = self.layout.outputs
        return rows

    def split_weights(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        vector_size = self.settings.vector_size
        names = self.settings.get_weight_names()
        row_ranges = self.get_word_rows() | {"positions": self.layout.positions, "ngrams": self.layout.ngrams}
        views = {name: matrix[rows, :vector_size] for name, rows in row_ranges.items() if name in names}
        if self._has_bias:
            views["biases"] = matrix[self.layout.outputs, vector_size]
        return views

    def initialize(
        self,
        matrix: np.ndarray,
        rng: np.random.Generator,
        start: InitSpec,
        previous: ModelState[Word2VecSettings] | None,
    ) -> None:
        vector_size = self.settings.vector_size
        views = self.split_weights(matrix)
        bound = SHORT_RUN_INIT_SCALE / vector_size if self._is_short_run(start) else None
        initialize_uniformly(views["vectors"], rng, self.thread_count, bound)
        if "positions" in views:
            views["positions"][:] = 1
        if self._has_bias:  # with these biases, the untrained model predicts the unigram distribution
            assert self.settings.negative
            counts = self.metadata.vocabulary.counts
            expected_draws = self.settings.negative * compute_negative_sampling_probabilities(counts, self.settings)
            matrix[self.layout.inputs, vector_size] = 1
            views["biases"][:] = np.log(np.maximum(counts, 1) / counts.sum() / expected_draws)
            if previous:
                previous_biases = previous.arrays["biases"]
                views["biases"][: len(previous_biases)] = previous_biases

    def _is_short_run(self, start: InitSpec) -> bool:
        settings = self.settings
        if settings.architecture != "skipgram" or self.composer or start.are_walks:
            return False
        assert settings.alpha and settings.epochs
        return start.token_count >= MIN_SHORT_RUN_TOKENS and settings.alpha * settings.epochs <= MAX_SHORT_RUN

    def estimate_extra_bytes(self) -> int:
        return self.composer.estimate_bytes() if self.composer else 0

    def postprocess_weights(self, matrix: np.ndarray, frozen: np.ndarray | None) -> None:
        trainable = np.ones(self.layout.word_count, bool) if frozen is None else ~frozen[self.layout.inputs]
        if self.composer:
            assert self.settings.own_scale is not None
            matrix[self.layout.word_components] *= self.settings.own_scale
            self.composer.compose(matrix, np.flatnonzero(trainable).astype(np.uint32))
        if self.settings.blend:
            _blend_contexts(self.split_weights(matrix), trainable, self.settings.blend)


def _blend_contexts(views: dict[str, np.ndarray], trainable: np.ndarray, blend: float) -> None:
    """Add each trainable word's centered context vector to its word vector, scaled to `blend` times the word's norm."""
    vectors = views["vectors"]
    contexts = views["contexts"]
    mean_context = contexts.mean(axis=0, dtype=np.float64).astype(np.float32)
    mean_position_weights = views["positions"].mean(axis=0)
    for rows in iter_row_blocks(*vectors.shape):
        scales = np.linalg.norm(vectors[rows], axis=1) * trainable[rows] * blend
        directions = normalize_rows((contexts[rows] - mean_context) * mean_position_weights)
        vectors[rows] += scales[:, None] * directions


def _choose_architecture(settings: Word2VecSettings, stats: CorpusStats) -> str:
    """Position weights learn the word order of a language. Sequences of ids have little order, and get skip-gram."""
    if any(getattr(settings, name) is not None for name in POSITIONAL_SETTINGS):
        return "positional"
    if not (settings.allows_positions and settings.shared_negatives):
        return "skipgram"
    if settings.subwords and stats.token_count > MAX_POSITIONAL_SUBWORD_TOKENS:
        return "skipgram"
    return "positional" if stats.is_language else "skipgram"


def _interpolate_default(name: str, stats: CorpusStats) -> float:
    values = POSITIONAL_DEFAULTS[name]
    log_value = np.interp(np.log(stats.token_count), np.log(POSITIONAL_TOKEN_COUNTS), np.log(values))
    value = float(np.exp(log_value))
    return round(value) if isinstance(values[0], int) else defaults.round_significant(value, 2)


def _choose_walk_defaults(settings: Word2VecSettings, stats: CorpusStats) -> Keywords:
    """Random walks oversample hubs. If the nodes get more visits than they need, subsampling removes those of hubs."""
    node_count = len(stats.counts)
    epochs = settings.epochs or min(100, math.ceil(TARGET_NODE_VISITS * node_count / stats.token_count))
    keep_fraction = min(1, 1.25 * TARGET_NODE_VISITS * node_count / (stats.token_count * epochs))
    return {
        "window": 3 if keep_fraction < 1 else 5,
        "epochs": epochs,
        "sample": defaults.round_significant(keep_fraction**2 / node_count, 2),
    }


def _choose_subword_skipgram_defaults(settings: Word2VecSettings, stats: CorpusStats) -> Keywords:
    is_large = stats.token_count > MIN_NARROW_WINDOW_TOKENS
    return {
        "window": 3 if is_large else 5,
        "negative": 5 if is_large else 11,
        "sample": defaults.choose_sample(stats, divisor=0.5),
        "epochs": defaults.choose_epochs(stats, at_ten_million=9, exponent=0.5),
        # NCE's biases absorb the direction that all words share, which would otherwise blur the neighbors.
        "loss": "negative" if settings.architecture else "nce",
    }


def _choose_base_alpha(settings: Word2VecSettings, stats: CorpusStats) -> float:
    if stats.corpus.walks:
        return 0.025
    if settings.architecture == "skipgram":  # a word gets its whole window's gradients at once, so wide means lower
        alpha = 0.05 if settings.loss in ("negative", "nce") else 0.025
        window_scale = min(1, max(0.5, 5 / defaults.get_radius(settings)))
        return round(alpha * window_scale**0.5, 4)
    if settings.architecture == "positional":
        return _interpolate_default("alpha", stats)
    # In CBOW each context word gets the whole gradient, so wide windows and many epochs overfit.
    assert settings.epochs
    _, mean_window_size = compute_window_sizes(stats.corpus.spans, settings)
    if mean_window_size <= 6:
        return 0.05
    return defaults.round_significant(min(0.05, 10 / (mean_window_size * settings.epochs)), 2)
