"""Keyed vectors: queries, transformations and file formats. Nothing here depends on training or imports Numba."""

from firth.utils.keys import Key
from firth.vectors.vectors import Vectors

__all__ = ["Key", "Vectors"]
