"""Where the documents of a text file end."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from firth.options.reading import Document

SAMPLE_LENGTH = 1 << 15  # the characters at the start of a file that decide whether it is hard-wrapped

_BLANK_LINES = re.compile(r"\n\s*\n")
_NEWLINE_BEFORE_TEXT = re.compile(r"\n(?=[^\S\n]*\S)")
_SENTENCE_END = re.compile(r"[^\W\d_][.!?]\W? +\W?[^\W\d_]")


class Prose(NamedTuple):
    r"""A chunk of a text file, cut anywhere. "\n" ends a document, and "\r" ends one that windows continue across."""

    text: str


def mark_documents(chunks: Iterable[str], document: Document | None, is_wrapped: bool = False) -> Iterator[Prose]:
    if document == "file":
        return map(Prose, chain((chunk.replace("\n", " ") for chunk in chunks), ["\n"]))
    if document == "paragraph":
        chunks = _join_paragraphs(chunks)
    elif is_wrapped:
        chunks = (_NEWLINE_BEFORE_TEXT.sub("\r", chunk) for chunk in _align_whitespace(chunks))
    return map(Prose, _terminate_last_line(chunks))


def _terminate_last_line(chunks: Iterable[str]) -> Iterator[str]:
    last = "\n"
    for last in filter(None, chunks):
        yield last
    if not last.endswith("\n"):
        yield "\n"


def _join_paragraphs(chunks: Iterable[str]) -> Iterator[str]:
    for index, chunk in enumerate(filter(str.strip, _align_whitespace(chunks))):
        paragraphs = _BLANK_LINES.split(chunk if index else chunk.lstrip())
        yield "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


def _align_whitespace(chunks: Iterable[str]) -> Iterator[str]:
    """Yield the same text in chunks that keep each run of white space with the text after it."""
    pending: list[str] = []
    for chunk in chunks:
        if body := chunk.rstrip():
            yield "".join([*pending, body])
            pending.clear()
        pending.append(chunk[len(body) :])
    yield "".join(pending)


def is_hard_wrapped(sample: str) -> bool:
    """Whether this is sentences, in paragraphs between blank lines, with lines filled to a margin.

    A file with one record to a line fails at least one of these tests, so its records are never run together.
    """
    lines = [line.rstrip() for line in sample.strip().split("\n")]
    continued = [(line, following) for line, following in pairwise(lines) if line and following]
    if len(continued) < 10 or all(lines):
        return False
    margin = sorted(len(line) for line, _ in continued)[len(continued) * 9 // 10]
    filled = sum(
        len(line) + 1 + len(following.split()[0]) > 0.9 * margin and line[-1] not in ".!?"
        for line, following in continued
    )
    sentences = len(_SENTENCE_END.findall(sample))
    return 40 <= margin <= 100 and filled > len(continued) / 2 and sentences > len(continued) / 20
