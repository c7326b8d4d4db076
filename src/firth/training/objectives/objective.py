"""The interface between the shared training code and one model type."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Generic, NamedTuple, Self

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.kernels.initialization import fill_uniformly
from firth.kernels.weights import WeightLayout
from firth.kernels.windows import make_corpus_view
from firth.training.composer import Composer
from firth.training.corpus_stats import CorpusStats
from firth.training.model_state import DocumentList, ModelMetadata, ModelState
from firth.training.sampling import compute_window_sizes
from firth.training.settings import Keywords, SettingsT
from firth.training.updates.base import KernelSpec
from firth.training.updates.registry import select_update_kernel
from firth.training.vocabulary import Vocabulary
from firth.training.worker_context import WorkerContext
from firth.utils import resources
from firth.utils.ragged import RaggedArray
from firth.utils.threads import ordered_map
from firth.vectors.geometry import iter_row_blocks

_VALUES_PER_BLOCK = 1 << 22


def initialize_uniformly(rows: np.ndarray, rng: np.random.Generator, threads: int, bound: float | None = None) -> None:
    """Fill `rows` uniformly within ±`bound`, by default word2vec's 1/D. The values do not depend on `threads`."""
    seed = int(rng.integers(2**62))
    bound = bound or 1 / rows.shape[1]
    blocks = iter_row_blocks(len(rows), rows.shape[1], _VALUES_PER_BLOCK)
    list(ordered_map(lambda block: fill_uniformly(rows, block.start, block.stop, seed, bound), blocks, threads))


class InitSpec(NamedTuple):
    """With the metadata, this determines the initial weights, so that cluster nodes can compute them locally."""

    seed: tuple[int, int]  # the run's seed, and the number of previous epochs
    token_count: int
    are_walks: bool
    empty_documents: np.ndarray  # the indices of the documents that have no word in the vocabulary


class Objective(ABC, Generic[SettingsT]):
    """Defines what one model type trains. All weights are rows of one matrix, which `layout` divides into parts."""

    settings_class: type[SettingsT]
    on_sphere: ClassVar[bool] = False  # whether every row has unit norm

    layout: WeightLayout  # set by the subclass's constructor
    composer: Composer | None = None  # set if word vectors are composed from n-grams

    def __init__(self, metadata: ModelMetadata[SettingsT]) -> None:
        self.metadata = metadata
        self.settings = metadata.settings

    def with_workers(self, workers: int) -> Self:
        settings = replace(self.settings, workers=workers)
        return type(self)(replace(self.metadata, settings=settings))

    @property
    def thread_count(self) -> int:
        """The threads for work on this machine. `settings.workers` may count those of a whole cluster."""
        return min(self.settings.workers, resources.get_core_count())

    # Building the metadata

    @classmethod
    def check_corpus(cls, corpus: EncodedCorpus, is_window_default: bool) -> None:
        """Raise or warn if the corpus does not suit the model type."""

    @classmethod
    @abstractmethod
    def choose_defaults(cls, settings: SettingsT, stats: CorpusStats, is_continued: bool) -> Keywords:
        """Return default values for the settings, except alpha and min_alpha. Only those that are None take them.

        `is_continued` is whether training starts from existing vectors.
        """

    @classmethod
    @abstractmethod
    def choose_alpha(cls, settings: SettingsT, stats: CorpusStats) -> float:
        """Return the default learning rate. `settings` already has the values from `choose_defaults`."""

    @classmethod
    def list_documents(
        cls, corpus: EncodedCorpus, vocabulary: Vocabulary, settings: SettingsT, previous: DocumentList | None
    ) -> DocumentList | None:
        """Return the documents that get a vector, starting with the `previous` ones; or None if none does."""
        return None

    # The weights

    @abstractmethod
    def get_word_rows(self) -> dict[str, slice]:
        """Return the row range of "vectors" and, if the model has them, of "contexts"."""

    @abstractmethod
    def split_weights(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """Split the weight matrix into views, indexed by their stored names."""

    @abstractmethod
    def initialize(
        self, matrix: np.ndarray, rng: np.random.Generator, start: InitSpec, previous: ModelState[SettingsT] | None
    ) -> None:
        """Write the initial values into the zeroed weight matrix. The caller then copies in pretrained word vectors."""

    def find_empty_documents(self, corpus: EncodedCorpus) -> np.ndarray:
        """Return the indices of the document vectors for which `corpus` has no word in the vocabulary."""
        return np.zeros(0, np.int64)

    def estimate_extra_bytes(self) -> int:
        """Return the memory that training needs in addition to the weights and the corpus."""
        return 0

    # Training

    def create_context(self, corpus: EncodedCorpus, later_documents: int = 0) -> WorkerContext:
        """Select the update kernel, and bind it to `corpus`.

        If `corpus` is one shard, `later_documents` is the number of documents in the shards after it.
        """
        vocabulary = self.metadata.vocabulary
        has_documents = self.metadata.documents is not None
        offsets = corpus.offsets if has_documents else corpus.spans
        radius, mean_window_size = compute_window_sizes(offsets, self.settings)
        tags = self.get_tag_rows(corpus)
        spec = KernelSpec(self.settings, self.layout, vocabulary.counts, radius, mean_window_size, tags)
        first_document_row = 0
        if has_documents and not tags:
            first_document_row = self.layout.documents.stop - later_documents - len(corpus)
        view = make_corpus_view(corpus.ids, offsets, vocabulary.rows, spec.keep_probabilities, first_document_row)
        return WorkerContext(select_update_kernel(spec), view, self.settings.vector_size, self.on_sphere)

    def get_tag_rows(self, corpus: EncodedCorpus) -> RaggedArray | None:
        """Return the weight rows of each document's tags, or None if the model has no tags."""
        return None

    def estimate_access_counts(self, corpus: EncodedCorpus, context: WorkerContext) -> np.ndarray:
        """Return the expected relative number of accesses to each weight row, in one epoch on `corpus`."""
        access_counts = np.zeros(self.layout.row_count, np.float32)
        word_indices, keep_thresholds = context.corpus.subsampling_table.T
        keep_probabilities = keep_thresholds / 2**31
        subsampled_counts = np.bincount(word_indices, corpus.counts * keep_probabilities, len(self.metadata.vocabulary))
        if self.settings.trains_inputs:
            access_counts[self.layout.inputs] = subsampled_counts
        access_counts[self.layout.outputs] = context.kernel.targets.estimate_access_counts(subsampled_counts)
        if self.metadata.documents:
            subsampled_lengths = np.diff(corpus.offsets) * (subsampled_counts.sum() / corpus.tokens)
            tags = self.get_tag_rows(corpus)
            if tags:
                np.add.at(access_counts, tags.items, subsampled_lengths[tags.row_indices])
            else:
                np.add.at(access_counts, context.corpus.first_document + np.arange(len(corpus)), subsampled_lengths)
        return access_counts

    # After training

    def postprocess_weights(self, matrix: np.ndarray, frozen: np.ndarray | None) -> None:
        """Convert trained weights, in place, into the vectors that users get. They cannot be trained afterwards."""

    def finish(
        self, matrix: np.ndarray, corpus: EncodedCorpus, previous: ModelState[SettingsT] | None
    ) -> dict[str, np.ndarray]:
        """Run the final steps that need the corpus, on post-processed weights. Return any extra arrays to store."""
        return {}
