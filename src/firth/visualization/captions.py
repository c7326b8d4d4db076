"""The text that the explorer page shows for each row: its key, its title and its document text."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from firth.readers.previews import PREVIEW_LENGTH, make_preview
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control
from firth.vectors import Vectors

_MAX_TITLE_LENGTH = 100  # characters
_MAX_TEXT_LENGTH = 2_000  # characters per document
_TOTAL_TEXT_BYTES = 2_000_000  # for all documents, so that the default page stays under 10 MB
_MIN_TEXT_BYTES = 4 * PREVIEW_LENGTH  # per document: enough for a complete preview of 4-byte UTF-8 characters


class Captions(TypedDict):
    keys: list[str]
    titles: list[str] | None
    total: int  # the row count of the model, including rows that are not on the page


def serialize_json(value: object) -> str:
    """Return compact JSON with "<" escaped, so that no string can close the enclosing script element."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace("<", r"\u003c")


def build_captions(vectors: Vectors, rows: np.ndarray) -> Captions:
    full_titles = [vectors.names.get(vectors.index_to_key[row], "") for row in rows]
    titles = [escape_control(make_preview(title, _MAX_TITLE_LENGTH)) for title in full_titles]
    return {"keys": make_display_keys(vectors, rows), "titles": titles if any(titles) else None, "total": len(vectors)}


def make_display_keys(vectors: Vectors, rows: np.ndarray) -> list[str]:
    """Return a unique string for the key of each row. Duplicates get a suffix such as " (2)".

    Paths are reduced to file names, because a shared page must not disclose directories.
    """
    keys = [str(vectors.index_to_key[row]) for row in rows]
    if vectors.keys_are_paths or all(map(os.path.isfile, keys)):
        keys = [key.replace("\\", "/").rstrip("/").rpartition("/")[2] for key in keys]
    display_keys: dict[str, None] = {}  # an ordered set
    duplicate_counts: Counter[str] = Counter()
    for key in map(escape_control, keys):
        display_key = key or '""'
        while display_key in display_keys:
            duplicate_counts[key] += 1
            display_key = f"{key} ({duplicate_counts[key] + 1})"
        display_keys[display_key] = None
    return list(display_keys)


def truncate_texts(texts: list[str]) -> list[str]:
    """Truncate each text to an equal part of `_TOTAL_TEXT_BYTES`, and mark the cut with an ellipsis."""
    max_bytes = max(_MIN_TEXT_BYTES, _TOTAL_TEXT_BYTES // len(texts))
    truncated_texts = []
    for text in texts:
        truncated = escape_control(make_preview(text, min(_MAX_TEXT_LENGTH, max_bytes)))
        byte_count = len(serialize_json(truncated).encode())
        if byte_count > max_bytes:  # multibyte characters or JSON escapes
            truncated = truncated[: len(truncated) * max_bytes // byte_count] + "…"
        truncated_texts.append(truncated)
    return truncated_texts


def attach_titles(
    words: Vectors, documents: Vectors | None, titles: object, read_options: Mapping[str, Any]
) -> tuple[Vectors, Vectors | None]:
    """Return `words` and `documents`, with `titles` attached to the one that matches more keys. Documents win a tie."""

    def apply_titles(vectors: Vectors) -> Vectors:
        return vectors.with_names(titles, **read_options)  # raises FirthError if no key matches

    if documents is None:
        return apply_titles(words), None
    try:
        titled_words = apply_titles(words)
    except FirthError:
        return words, apply_titles(documents)
    try:
        titled_documents = apply_titles(documents)
    except FirthError:
        return titled_words, documents
    if len(titled_documents.names) >= len(titled_words.names):
        return words, titled_documents
    return titled_words, documents
