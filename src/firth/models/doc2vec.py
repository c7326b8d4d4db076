"""Doc2Vec, or Paragraph Vectors: DBOW and DM."""

from dataclasses import dataclass

from firth.models.documents import DocumentModel
from firth.models.parameters import TrainingParameters
from firth.options.parameters import method_signature
from firth.training.settings import Doc2VecSettings


@dataclass(frozen=True)
class Doc2VecParameters(TrainingParameters, Doc2VecSettings):
    """The signature of `Doc2Vec`."""


class Doc2Vec(DocumentModel[Doc2VecSettings]):
    """Vectors for documents or their tags, trained to predict their words. It is also a scikit-learn transformer.

    Args:
        corpus: A path, a glob, an iterable of texts or of token lists, a table, or a `Corpus`. If it is passed, the
            constructor trains the model. Otherwise call `fit`.
        **options: The fields of `Doc2VecSettings`, such as `vector_size` and `epochs`; of `RunOptions`, such as
            `checkpoint`; of `CorpusOptions`, such as `column`; and `phrases` and `callback`.

    Example:
        >>> model = firth.Doc2Vec("reviews.csv", column="review", tag_column="author")
        >>> model.similar_documents(text="a fine film")
    """

    settings_class = Doc2VecSettings
    _no_contexts_message = "DBOW has no context vectors, unless dbow_words trains them."

    @method_signature(Doc2VecParameters)
    def __init__(self, corpus: object = None, **options: object) -> None:
        super().__init__(corpus, **options)

    @method_signature(Doc2VecParameters, show_defaults=False)
    def set_params(self, **options: object) -> "Doc2Vec":  # type: ignore[override]
        return super().set_params(**options)

    @method_signature(Doc2VecParameters, show_defaults=False)
    def update(self, corpus: object, **options: object) -> "Doc2Vec":  # type: ignore[override]
        return super().update(corpus, **options)
