"""Spherical Text Embedding: unit vectors for words and for documents."""

from dataclasses import dataclass

import numpy as np

from firth.models.documents import DocumentModel
from firth.models.parameters import TrainingParameters
from firth.options.parameters import method_signature
from firth.training.settings import SphericalSettings


@dataclass(frozen=True)
class SphericalParameters(TrainingParameters, SphericalSettings):
    """The signature of `Spherical`."""


class Spherical(DocumentModel[SphericalSettings]):
    """Word and document vectors on the unit sphere, trained jointly. It is also a scikit-learn transformer.

    Args:
        corpus: A path, a glob, an iterable of texts or of token lists, a table, or a `Corpus`. If it is passed, the
            constructor trains the model. Otherwise call `fit`.
        **options: The fields of `SphericalSettings`, such as `vector_size` and `epochs`; of `RunOptions`, such as
            `checkpoint`; of `CorpusOptions`, such as `column`; and `phrases` and `callback`.

    Example:
        >>> model = firth.Spherical("reviews.csv", column="review")
        >>> model.similar_documents(text="a fine film")
    """

    settings_class = SphericalSettings

    @method_signature(SphericalParameters)
    def __init__(self, corpus: object = None, **options: object) -> None:
        super().__init__(corpus, **options)

    @method_signature(SphericalParameters, show_defaults=False)
    def set_params(self, **options: object) -> "Spherical":  # type: ignore[override]
        return super().set_params(**options)

    @method_signature(SphericalParameters, show_defaults=False)
    def update(self, corpus: object, **options: object) -> "Spherical":  # type: ignore[override]
        return super().update(corpus, **options)

    def _encode_word(self, row: int) -> np.ndarray:
        if "lexical" in self.state.arrays:
            return super()._encode_word(row)
        return self.wv.vectors[row]  # without the lexical part, words and documents share one space

    @property
    def _has_inferred_documents(self) -> bool:
        return self.settings.refit
