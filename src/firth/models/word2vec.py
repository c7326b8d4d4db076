"""word2vec: skip-gram, CBOW, and CBOW with position weights."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

from firth.models import recommending
from firth.models.model import Model
from firth.models.parameters import TrainingParameters
from firth.options.parameters import method_signature
from firth.training.settings import Word2VecSettings
from firth.utils.keys import Key
from firth.vectors.filters import Filters
from firth.vectors.keywords import expand_keywords


@dataclass(frozen=True)
class Word2VecParameters(TrainingParameters, Word2VecSettings):
    """The signature of `Word2Vec`."""


class Word2Vec(Model[Word2VecSettings]):
    """Word vectors that are trained to predict the surrounding words.

    Args:
        corpus: A path, a glob, an iterable of texts or of token lists, a table, or a `Corpus`. If it is passed, the
            constructor trains the model. Otherwise call `fit`.
        **options: The fields of `Word2VecSettings`, such as `vector_size` and `epochs`; of `RunOptions`, such as
            `checkpoint`; of `CorpusOptions`, such as `column`; and `phrases` and `callback`.

    Example:
        >>> model = firth.Word2Vec("corpus.txt", vector_size=100, seed=1)
        >>> model.wv.most_similar("queen")
    """

    settings_class = Word2VecSettings
    _no_contexts_message = "Hierarchical softmax has no context vectors: its output rows belong to tree nodes."

    @method_signature(Word2VecParameters)
    def __init__(self, corpus: object = None, **options: object) -> None:
        super().__init__(corpus, **options)

    @method_signature(Word2VecParameters, show_defaults=False)
    def set_params(self, **options: object) -> "Word2Vec":  # type: ignore[override]
        return super().set_params(**options)

    @method_signature(Word2VecParameters, show_defaults=False)
    def update(self, corpus: object, **options: object) -> "Word2Vec":  # type: ignore[override]
        return super().update(corpus, **options)

    @expand_keywords
    def recommend(
        self,
        history: Key | Iterable[object],
        topn: int = 10,
        *,
        recency: float = recommending.RECENCY,
        popularity: float = 1,
        repeats: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Any]:
        """Predict the items that are most likely to come next.

        Args:
            history: Items, oldest first; or a list of such histories. Unknown items are skipped, and a history with no
                known item gets the most popular items.
            topn: The number of items to return.
            recency: The weight of an item relative to the next one: at 0 only the last counts, and at 1 all are equal.
            popularity: The weight of a candidate's frequency. At 0 it is ignored.
            repeats: Whether items of the history may be recommended.
            **filters: `allow`, `deny`, `restrict_vocab` and `min_score`, as in `Vectors.most_similar`.

        Returns:
            A list of (key, score), best first; or one such list for each history.

        Example:
            >>> model.recommend(["bread", "butter"], topn=3)
        """
        histories, is_single = recommending.parse_histories(history)
        history_rows = recommending.find_history_rows(self.wv, histories)
        batches = recommending.recommend(self.state, history_rows, topn, recency, popularity, repeats, filters)
        rankings = [ranking for batch in batches for ranking in self.wv.to_rankings(batch)]
        return rankings[0] if is_single else rankings
