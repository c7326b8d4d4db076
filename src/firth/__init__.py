"""Word, phrase and paragraph vectors from your own text.

Public names are imported on first use, so that `import firth` and queries do not import Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firth.analysis import Ensemble as Ensemble
    from firth.analysis import Stability as Stability
    from firth.analysis import align as align
    from firth.analysis import compare as compare
    from firth.analysis.next_item import evaluate_recommendations as evaluate_recommendations
    from firth.corpus import Corpus as Corpus
    from firth.corpus import Phrases as Phrases
    from firth.evaluation import evaluate as evaluate
    from firth.evaluation.labels import evaluate_documents as evaluate_documents
    from firth.models.doc2vec import Doc2Vec as Doc2Vec
    from firth.models.loading import load as load
    from firth.models.loading import resume as resume
    from firth.models.loading import verify as verify
    from firth.models.pairs import training_pairs as training_pairs
    from firth.models.spherical import Spherical as Spherical
    from firth.models.word2vec import Word2Vec as Word2Vec
    from firth.utils.errors import FirthError as FirthError
    from firth.vectors import Vectors as Vectors
    from firth.visualization import explore as explore
    from firth.visualization import plot as plot

__version__ = "0.1.0"

_MODULE_BY_NAME = {
    "Corpus": "firth.corpus",
    "Doc2Vec": "firth.models.doc2vec",
    "Ensemble": "firth.analysis",
    "FirthError": "firth.utils.errors",
    "Phrases": "firth.corpus",
    "Spherical": "firth.models.spherical",
    "Stability": "firth.analysis",
    "Vectors": "firth.vectors",
    "Word2Vec": "firth.models.word2vec",
    "align": "firth.analysis",
    "compare": "firth.analysis",
    "evaluate": "firth.evaluation",
    "evaluate_documents": "firth.evaluation.labels",
    "evaluate_recommendations": "firth.analysis.next_item",
    "explore": "firth.visualization",
    "load": "firth.models.loading",
    "resume": "firth.models.loading",
    "training_pairs": "firth.models.pairs",
    "verify": "firth.models.loading",
}
__all__ = [*_MODULE_BY_NAME, "plot"]


def __getattr__(name: str) -> object:
    if name == "plot":
        return import_module("firth.visualization.plot")
    if name not in _MODULE_BY_NAME:
        from firth.utils.gensim_hints import get_hint

        hint = get_hint("package", name)
        suggestion = f". Use {hint}" if hint else ""
        raise AttributeError(f"module 'firth' has no attribute {name!r}{suggestion}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
