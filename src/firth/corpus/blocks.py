"""Concatenating and splitting documents into text blocks of similar length, for the parallel encoder."""

from collections.abc import Iterable, Iterator

from firth.readers.arrays import is_missing
from firth.readers.prose import Prose
from firth.tokenization.rules import PROSE_RULES
from firth.utils.errors import FirthError

BLOCK_LENGTH = 200_000  # characters
MAX_PRETOKEN_LENGTH = 1 << 24  # characters without a separator

_WHITESPACE = "\n\r \t"
_CJK_PUNCTUATION = "。！？、"  # no prose rule joins across these, and a Chinese book may have no whitespace at all


def iter_text_blocks(documents: Iterable[object], rule: str) -> Iterator[str]:
    r"""Yield blocks of about BLOCK_LENGTH characters that never end inside a token. "\n" ends each document."""
    separators = _WHITESPACE + _CJK_PUNCTUATION if rule in PROSE_RULES else _WHITESPACE
    buffer: list[str] = []
    buffer_length = 0
    for chunk in _iter_chunks(documents):
        buffer.append(chunk)
        buffer_length += len(chunk)
        if buffer_length < BLOCK_LENGTH:
            continue
        split_index = _find_split_index(chunk, separators)
        if split_index:
            buffer[-1] = chunk[:split_index]
            yield "".join(buffer)
            buffer = [chunk[split_index:]]
            buffer_length = len(chunk) - split_index
        elif buffer_length > MAX_PRETOKEN_LENGTH:
            raise FirthError(
                f"The text near {chunk[:20]!r} runs for over {MAX_PRETOKEN_LENGTH:,} characters with no white space. "
                "Put spaces between its tokens, or pass a function as the tokenizer."
            )
    yield "".join(buffer)


def _find_split_index(text: str, separators: str) -> int:
    """Return the index after the last character of `text` that is in `separators`, or 0 if there is none."""
    last_index = -1
    for separator in separators:
        last_index = max(last_index, text.rfind(separator, last_index + 1))
    return last_index + 1


def _iter_chunks(documents: Iterable[object]) -> Iterator[str]:
    r"""Yield the text with "\n" after each document. A missing value is an empty document."""
    for document in documents:
        if type(document) is Prose:  # a chunk of a file, whose line ends already mark its documents
            yield document.text
        elif isinstance(document, str):
            for start in range(0, len(document), BLOCK_LENGTH):
                yield document[start : start + BLOCK_LENGTH].replace("\n", " ").replace("\r", " ")
            yield "\n"
        elif is_missing(document):
            yield "\n"
        else:
            raise FirthError(f"The corpus starts with texts, but {document!r:.60} is not one. Use one type throughout.")
