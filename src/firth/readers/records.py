r"""Record boundaries of delimited text.

Arrow's CSV parser accepts any quoting, so one unclosed quotation mark would swallow the rows after it. Each block is
therefore validated first, and the variants `, "a"`, `"12\""` and `12"` are rewritten in RFC 4180 syntax.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WHITESPACE = " "  # as a delimiter, any run of spaces and tabs
UNIT_SEPARATOR = "\x1f"  # the delimiter of a single-column table, and the substitute for one that is not a single byte
_NEWLINE, _QUOTE = b'\n"'


class Dialect(NamedTuple):
    delimiter: str
    quotes: bool
    comment: str  # a regular expression for the start of a comment line, or ""

    @property
    def separator(self) -> str:
        """The single byte that separates cells in a `Block`."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else UNIT_SEPARATOR


class Block(NamedTuple):
    """Complete records with RFC 4180 quoting."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # record i is data[offsets[i] : offsets[i + 1]]
    lines: np.ndarray  # the line on which each record starts, followed by the line after the block


def split_records(text: bytes, dialect: Dialect, first_line: int, is_final: bool) -> tuple[Block, bytes]:
    """Return the complete records of `text`, and the remainder, which starts at the first incomplete record."""
    size = text.rfind(b"\n") + 1
    text, remainder = _normalize_delimiters(text[:size], dialect), text[size:]
    has_quotes = dialect.quotes and _QUOTE in text
    newlines, end_indices = _find_record_ends(text, has_quotes)
    is_complete = len(end_indices) > 0 and (not is_final or end_indices[-1] == len(newlines) - 1)
    if has_quotes and not (is_complete and _has_standard_quoting(text, dialect)):
        text, unclosed = _normalize_quotes(text, dialect)
        remainder = unclosed + remainder
        newlines, end_indices = _find_record_ends(text, has_quotes)
    offsets = np.append(0, newlines[end_indices] + 1)
    block = Block(np.frombuffer(text, np.uint8)[: offsets[-1]], offsets, first_line + np.append(0, end_indices + 1))
    return block, text[offsets[-1] :] + remainder


def find_text_after_quote(record: bytes, dialect: Dialect) -> str | None:
    """Return the first invalid cell of `record` if text follows its closing quotation mark, as in `"Wow" he said`."""
    separator = re.escape(dialect.separator)
    valid_cell = rf'(?:"(?:[^"]|"")*+"|[^"{separator}\n]*+){separator}'
    invalid_cell = rf'[ ]*"(?:[^"\\\n]|\\.|"")*+"[^{separator}\n]+'
    match = re.match(f"(?:{valid_cell})*+({invalid_cell})".encode(), record)
    return match[1].decode().strip() if match else None


def to_strings(data: bytes | np.ndarray, offsets: np.ndarray) -> pa.Array:
    """Wrap UTF-8 text as an Arrow array of the strings between `offsets`, without copying."""
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _find_record_ends(text: bytes, has_quotes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the newlines, and the indices of those that follow an even number of quotation marks."""
    data = np.frombuffer(text, np.uint8)
    newlines = np.flatnonzero(data == _NEWLINE)
    if not (has_quotes and len(newlines)):
        return newlines, np.arange(len(newlines))
    quote_counts = np.add.reduceat((data == _QUOTE).view(np.uint8), np.append(0, newlines), dtype=np.uint8)[:-1]
    return newlines, np.flatnonzero(quote_counts.cumsum() % 2 == 0)


def _has_standard_quoting(text: bytes, dialect: Dialect) -> bool:
    """Whether `text` is RFC 4180, apart from a last cell that may still be open."""
    boundary = rf"\x{ord(dialect.separator):02x}\n"
    pattern = rf'^((("[^"]*")+|[^"{boundary}]*)[{boundary}])*(("[^"]*")*"[^"]*)?$'
    return pc.match_substring_regex(to_strings(text, np.array([0, len(text)], np.int64)), pattern)[0].as_py()


def _normalize_delimiters(text: bytes, dialect: Dialect) -> bytes:
    if dialect.delimiter != WHITESPACE:
        is_single_byte = dialect.delimiter == dialect.separator
        return text if is_single_byte else text.replace(dialect.delimiter.encode(), dialect.separator.encode())
    text = text.replace(b"\t", b" ").replace("\xa0".encode(), b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" ")


def _normalize_quotes(text: bytes, dialect: Dialect) -> tuple[bytes, bytes]:
    """Return `text` with RFC 4180 quoting up to the first quoted cell that does not close, and the rest."""
    boundary = re.escape(dialect.separator) + r"\n"
    pattern = rf"""(?mx) ^(?P<plain>(?:[^"\n]*+\n)++) | ^(?P<comment>(?-x:{dialect.comment or "(?!)"}).*)
        | (?<![^{boundary}]) (?:
            [ ]*"(?P<escaped>(?:[^"\\]++|\\[\s\S])*+)"[ ]*(?=[{boundary}])
          | [ ]*"(?P<doubled>(?:[^"]++|"")*+)"[ ]*(?=[{boundary}])
          | (?P<unclosed>[ ]*"[\s\S]*)
          | (?P<unquoted>[^{boundary}"]*+"[^{boundary}]*))"""
    unclosed = []

    def rewrite(match: re.Match[bytes]) -> bytes:
        group = match.lastgroup or 0
        cell = match[group]
        if group == "unclosed":
            unclosed.append(cell)
            return b""
        if group in ("plain", "comment"):
            return cell.replace(b'"', b"")
        if group == "escaped" and b'"' in cell:
            cell = re.sub(rb'\\([\\"])', rb"\1", cell)
        return b'"%b"' % (cell if group == "doubled" else cell.replace(b'"', b'""'))

    return re.sub(pattern.encode(), rewrite, text), b"".join(unclosed)
