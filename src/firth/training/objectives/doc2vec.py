"""Doc2Vec: a vector for each document or tag, which predicts the document's words."""

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.training import defaults
from firth.training.corpus_stats import CorpusStats
from firth.training.inference.doc2vec import Doc2VecEncoder
from firth.training.model_state import ModelState
from firth.training.objectives.document_list import find_tag_indices
from firth.training.objectives.documents import DocumentObjective
from firth.training.objectives.objective import InitSpec, initialize_uniformly
from firth.training.settings import Doc2VecSettings, Keywords
from firth.utils.ragged import RaggedArray


class Doc2VecObjective(DocumentObjective[Doc2VecSettings]):
    """Plain DBOW trains no input rows for words, so its word vectors are the output rows."""

    settings_class = Doc2VecSettings
    encoder_class = Doc2VecEncoder

    @classmethod
    def choose_defaults(cls, settings: Doc2VecSettings, stats: CorpusStats, is_continued: bool) -> Keywords:
        return {
            "ns_exponent": 0.75,
            "sample": defaults.choose_sample(stats, divisor=3),
            "epochs": defaults.choose_epochs(stats, at_ten_million=17, minimum=5),
        }

    @classmethod
    def choose_alpha(cls, settings: Doc2VecSettings, stats: CorpusStats) -> float:
        alpha = 0.025 if settings.trains_inputs or stats.corpus.walks else 0.05
        return defaults.reduce_alpha_for_repeats(alpha, settings, stats)

    def get_word_rows(self) -> dict[str, slice]:
        if self.settings.trains_inputs:
            return {"vectors": self.layout.inputs, "contexts": self.layout.outputs}
        return {"vectors": self.layout.outputs}

    def initialize(
        self,
        matrix: np.ndarray,
        rng: np.random.Generator,
        start: InitSpec,
        previous: ModelState[Doc2VecSettings] | None,
    ) -> None:
        views = self.split_weights(matrix)
        initialize_uniformly(views["documents"], rng, self.thread_count)
        if self.settings.trains_inputs:
            initialize_uniformly(views["vectors"], rng, self.thread_count)
        self._restore_documents(views["documents"], start, previous)

    def get_tag_rows(self, corpus: EncodedCorpus) -> RaggedArray | None:
        tags = find_tag_indices(corpus, self.documents)
        if tags is None:
            return None
        rows = tags.items + self.layout.documents.start
        return tags._replace(items=rows.astype(np.uint32))
