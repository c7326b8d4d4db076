"""Spherical Text Embedding: unit vectors for center words, context words and documents."""

from collections.abc import Callable

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.training import defaults
from firth.training.corpus_stats import CorpusStats
from firth.training.inference import lexical
from firth.training.inference.spherical import SphericalEncoder
from firth.training.model_state import ModelState
from firth.training.objectives.documents import DocumentObjective
from firth.training.objectives.objective import InitSpec
from firth.training.settings import Keywords, SphericalSettings
from firth.vectors.geometry import iter_row_blocks, normalize_rows

# Each word starts as a random unit vector plus this multiple of a common axis. Without the axis, words learn slowly.
INITIAL_AXIS_WEIGHT = 1.0
MIN_WORDS_PER_DIMENSION = 10  # a smaller vocabulary gets a lower document_weight


class SphericalObjective(DocumentObjective[SphericalSettings]):
    """The input rows are the paper's context vectors v and documents d. The output rows are its word vectors u."""

    settings_class = SphericalSettings
    encoder_class = SphericalEncoder
    on_sphere = True

    @classmethod
    def choose_defaults(cls, settings: SphericalSettings, stats: CorpusStats, is_continued: bool) -> Keywords:
        sample = defaults.choose_sample(stats, divisor=3)
        if settings.rule == "program":
            return {
                "ns_exponent": 0.75,
                "document_weight": 1.0,
                "lexical_weight": 0.0,
                "epochs": defaults.choose_epochs(stats, at_ten_million=34),
                "sample": sample,
            }
        # With few words per dimension, a document can fit its exact words, which pushes words of one topic apart.
        document_weight = np.clip(len(stats.counts) / (MIN_WORDS_PER_DIMENSION * settings.vector_size), 0.05, 1)
        return {
            "ns_exponent": 0.5,
            "document_weight": defaults.round_significant(document_weight, 2),
            "lexical_weight": 1.5 if settings.refit else 0.0,
            "epochs": defaults.choose_epochs(stats, at_ten_million=10, exponent=0.6, minimum=5),
            "sample": sample,
        }

    @classmethod
    def choose_alpha(cls, settings: SphericalSettings, stats: CorpusStats) -> float:
        """A center word gets its whole window's gradients at once. Unit vectors cannot diverge on repeated tokens."""
        radius = max(5, min(defaults.get_radius(settings), 30))
        return round(0.12 / (radius + 1), 4)

    def get_word_rows(self) -> dict[str, slice]:
        return {"vectors": self.layout.outputs, "contexts": self.layout.inputs}

    def initialize(
        self,
        matrix: np.ndarray,
        rng: np.random.Generator,
        start: InitSpec,
        previous: ModelState[SphericalSettings] | None,
    ) -> None:
        vector_size = self.settings.vector_size
        if previous:
            direction = previous.vector_sets["vectors"].vectors.mean(axis=0)
        else:
            direction = rng.standard_normal(vector_size, np.float32)
        axis = normalize_rows(direction[None])
        words = matrix[: self.layout.documents.start, :vector_size]
        for block in iter_row_blocks(*words.shape):
            random_directions = normalize_rows(rng.standard_normal(words[block].shape, np.float32))
            words[block] = normalize_rows(random_directions + INITIAL_AXIS_WEIGHT * axis)
        documents = self.split_weights(matrix)["documents"]
        documents[:] = axis
        self._restore_documents(documents, start, previous)

    def _finish_documents(
        self,
        views: dict[str, np.ndarray],
        read_corpus: Callable[[], EncodedCorpus],
        previous: ModelState[SphericalSettings] | None,
        words_changed: bool,
    ) -> dict[str, np.ndarray]:
        """With `refit`, give each new document the vector that `transform` would give its text."""
        if not self.settings.refit:
            return {}
        corpus = read_corpus()
        new_documents = views["documents"][-len(corpus) :]
        encoder = self.encoder_class(ModelState.from_weights(self.metadata, views))
        encoder.run_stages(corpus, self.thread_count, new_documents, *encoder.get_stages())
        if not self.settings.lexical_weight:
            return {}

        previous_lexicon = lexical.Lexicon.from_arrays(previous.arrays) if previous else None
        document_count = self.layout.document_count
        lexicon = lexical.fit_lexicon(
            encoder, corpus, new_documents, document_count, previous_lexicon, keep=not words_changed
        )
        lexical_arrays = lexicon._asdict()
        encoder = self.encoder_class(ModelState.from_weights(self.metadata, views | lexical_arrays))
        lexical_stages = encoder.get_stages()[1:]  # the first stage, which fits the topic, has run above
        fingerprint_stages = encoder.make_fingerprint_stages(corpus, private=not self.settings.rare_counts)
        encoder.run_stages(corpus, self.thread_count, new_documents, *lexical_stages, *fingerprint_stages)
        return lexical_arrays
