"""The base class of the objectives that train document vectors."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar

import numpy as np

from firth.corpus import Corpus
from firth.corpus.encoded import EncodedCorpus
from firth.corpus.phrase_matching import join_phrases
from firth.kernels.weights import WeightLayout
from firth.training.inference.encoder import Encoder
from firth.training.model_state import DocumentList, ModelMetadata, ModelState
from firth.training.objectives.document_list import build_document_list, estimate_document_bytes, find_tag_indices
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.settings import DocumentSettingsT
from firth.training.vocabulary import Vocabulary
from firth.utils.messages import format_option, log_info
from firth.vectors.geometry import compute_norms, iter_row_blocks, normalize_rows, replace_zeros

MAX_ALIGNMENT_SAMPLES = 10_000  # documents, and as many words, to fit the map from old to new document vectors
ALIGNMENT_RIDGE = 0.1  # regularizes that map toward the identity


class DocumentObjective(Objective[DocumentSettingsT]):
    encoder_class: ClassVar[type[Encoder]]  # infers vectors for new documents

    def __init__(self, metadata: ModelMetadata[DocumentSettingsT]) -> None:
        super().__init__(metadata)
        assert metadata.documents
        self.documents = metadata.documents
        self.layout = WeightLayout(len(metadata.vocabulary), self.settings.vector_size, len(self.documents.keys.order))

    @classmethod
    def list_documents(
        cls, corpus: EncodedCorpus, vocabulary: Vocabulary, settings: DocumentSettingsT, previous: DocumentList | None
    ) -> DocumentList:
        if corpus.is_wrapped:
            log_info(f"Each line is still a document. For paragraphs, use {format_option('document', 'paragraph')}.")
        return build_document_list(corpus, vocabulary, settings, previous)

    def split_weights(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        row_ranges = self.get_word_rows() | {"documents": self.layout.documents}
        return {name: matrix[rows, : self.settings.vector_size] for name, rows in row_ranges.items()}

    def find_empty_documents(self, corpus: EncodedCorpus) -> np.ndarray:
        is_empty = corpus.find_empty_documents(self.metadata.vocabulary.rows)
        document_count = self.layout.document_count
        tags = find_tag_indices(corpus, self.documents)
        if tags:  # a tag is empty if all of its documents are
            used_tags = tags.items[~is_empty[tags.row_indices]]
            return np.flatnonzero(np.bincount(used_tags, minlength=document_count) == 0)
        first_new_document = document_count - len(corpus)
        return first_new_document + np.flatnonzero(is_empty)

    @staticmethod
    def _restore_documents(
        documents: np.ndarray, start: InitSpec, previous: ModelState[DocumentSettingsT] | None
    ) -> None:
        """Zero the vectors of empty documents, and copy in those of the `previous` model."""
        documents[start.empty_documents] = 0
        if previous:
            previous_documents = previous.vector_sets["documents"].vectors
            documents[: len(previous_documents)] = previous_documents

    def estimate_extra_bytes(self) -> int:
        _, stride = self.layout.shape
        encoder_bytes = 3 * 4 * self.layout.word_count * stride  # three float32 copies of the word vectors
        return encoder_bytes + self.layout.document_count * estimate_document_bytes(self.settings.previews)

    def finish(
        self, matrix: np.ndarray, corpus: EncodedCorpus, previous: ModelState[DocumentSettingsT] | None
    ) -> dict[str, np.ndarray]:
        @cache
        def read_corpus() -> EncodedCorpus:
            return join_phrases(corpus.load_complete(), self.metadata.restrict_tokenizer())

        views = self.split_weights(matrix)
        words_changed = previous is not None and self._have_words_changed(previous, views)
        extra_arrays = self._finish_documents(views, read_corpus, previous, words_changed)
        if previous and words_changed:
            current = ModelState.from_weights(self.metadata, views | extra_arrays)
            self._align_old_documents(previous, current, read_corpus(), views["documents"])
        return extra_arrays

    def _have_words_changed(self, previous: ModelState[DocumentSettingsT], views: dict[str, np.ndarray]) -> bool:
        for name in self.get_word_rows():
            old_vectors = previous.vector_sets[name].vectors
            if not np.array_equal(old_vectors, views[name][: len(old_vectors)]):
                return True
        return False

    def _finish_documents(
        self,
        views: dict[str, np.ndarray],
        read_corpus: Callable[[], EncodedCorpus],
        previous: ModelState[DocumentSettingsT] | None,
        words_changed: bool,
    ) -> dict[str, np.ndarray]:
        """Post-process the vectors of the new documents, and return any extra arrays to store.

        `read_corpus` is lazy because after training on a cluster it must read the source files again.
        `words_changed` is whether an update has changed the word vectors of the `previous` model.
        """
        return {}

    def _align_old_documents(
        self,
        previous: ModelState[DocumentSettingsT],
        current: ModelState[DocumentSettingsT],
        corpus: EncodedCorpus,
        documents: np.ndarray,
    ) -> None:
        """Map the old rows of `documents` into the updated vector space, because their text cannot be encoded again.

        Both models encode a sample of new documents and old words, and ridge regression fits a linear map to the pairs.
        """
        words = previous.vector_sets["vectors"].index_to_key[:MAX_ALIGNMENT_SAMPLES]
        document_sample = Corpus(corpus).take(np.arange(0, len(corpus), 1 + len(corpus) // MAX_ALIGNMENT_SAMPLES))
        one_word_documents = Corpus.from_ids(words, np.arange(len(words)), np.arange(len(words) + 1))

        def encode_samples(state: ModelState[DocumentSettingsT]) -> np.ndarray:
            encoder = self.encoder_class(state)
            samples = (document_sample, one_word_documents)
            vectors = [encoder.encode(sample, self.thread_count, fingerprints=False) for sample in samples]
            return normalize_rows(np.concatenate(vectors))

        before = encode_samples(previous)
        after = encode_samples(current)
        ridge = ALIGNMENT_RIDGE * np.eye(before.shape[1])
        linear_map = np.linalg.solve(before.T @ before + ridge, before.T @ after + ridge).astype(np.float32)
        old_documents = previous.vector_sets["documents"].vectors
        for block in iter_row_blocks(*old_documents.shape):
            old_vectors = old_documents[block]
            mapped = old_vectors @ linear_map
            mapped *= (compute_norms(old_vectors) / replace_zeros(compute_norms(mapped)))[:, None]
            # A tag that occurs in the new corpus was trained with the words, and needs no mapping.
            is_untrained = (documents[block] == old_vectors).all(axis=1)
            documents[block][is_untrained] = mapped[is_untrained]
