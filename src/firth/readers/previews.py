"""Previews: the first characters of each document, as they were written."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from firth.readers.arrays import to_token_list
from firth.readers.prose import Prose

PREVIEW_LENGTH = 160  # characters
_LOOKAHEAD_FACTOR = 4  # runs of white space collapse, so a preview may need more characters than it shows


def to_text(document: object) -> str:
    """Return a text unchanged, or tokens joined by spaces."""
    return document if isinstance(document, str) else " ".join(map(str, to_token_list(document)))


def make_preview(document: object, length: int = PREVIEW_LENGTH) -> str:
    """Return up to `length` characters on one line, ending in … if the document is longer."""
    lookahead = _LOOKAHEAD_FACTOR * length
    prefix = to_text(document[:lookahead] if isinstance(document, str | list) else document)
    text = " ".join(islice(prefix.split(), length))
    if len(text) <= length and len(prefix) < lookahead:
        return text
    return f"{text[: length + 1].rpartition(' ')[0] or text[:length]}…"


def collect_previews(documents: Iterable[object], previews: list[str]) -> Iterator[object]:
    """Yield `documents` unchanged, and append the preview of each to `previews`."""
    pending = ""
    for document in documents:
        if type(document) is Prose:
            *texts, pending = re.split("[\n\r]", pending + document.text)
            previews += map(make_preview, texts)
            pending = pending[: _LOOKAHEAD_FACTOR * PREVIEW_LENGTH]
        else:
            document = list(document) if isinstance(document, Iterator) else document
            previews.append(make_preview(document))
        yield document
