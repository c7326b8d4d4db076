"""The inputs of evaluations, analyses and visualizations: a model, its vectors, or a file of either."""

import os
from pathlib import Path

from firth.storage.header import read_file_type
from firth.utils.errors import FirthError
from firth.utils.messages import suppress_output
from firth.vectors.vectors import Vectors

_VECTOR_SUFFIXES = (".bin", ".vec", ".npy", ".model", ".kv", ".zip")
_MIN_VECTOR_SIZE = 8  # a table of texts may have a few columns of numbers too


def has_vectors(source: object) -> bool:
    """Whether `source` is a model or vectors, as opposed to a corpus."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Vectors) or hasattr(type(source), "wv") or hasattr(source, "expandos")
    if (file_type := read_file_type(source)) is not None:
        return file_type != "corpus"
    if not (path := Path(source).expanduser()).is_file() or path.suffix.lower() in _VECTOR_SUFFIXES:
        return path.is_file()
    try:
        with suppress_output():
            sample = Vectors.load(
                path, limit=20, unicode_errors="backslashreplace" if path.suffix != ".parquet" else "strict"
            )
    except FirthError:
        return False
    return sample.vector_size >= _MIN_VECTOR_SIZE and bool((sample.vectors % 1).any())


def to_vectors(model: object) -> Vectors:
    vectors = Vectors.load(model) if isinstance(model, str | os.PathLike) else getattr(model, "wv", model)
    if not getattr(vectors, "trained", True):
        raise FirthError("This model is not trained yet. Call fit(corpus) first.")
    if hasattr(vectors, "expandos"):
        raise FirthError("These vectors are gensim's. Convert them with firth.Vectors.from_gensim.")
    if not isinstance(vectors, Vectors):
        raise FirthError(f"This needs a model, Vectors or the path of either, not {type(model).__name__}.")
    vectors.validate()
    return vectors
