"""Numbers in table cells, with a decimal point or a decimal comma and optional digit grouping."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firth.options.reading import TableOptions
from firth.readers.batches import Column, to_numpy
from firth.utils.messages import format_option

_GROUPING = {".": "[, '\xa0\u202f]", ",": "[. '\xa0\u202f]"}  # for each decimal mark
_TEMPLATE = "^[-+−]?(([0-9]+|[1-9][0-9]?[0-9]?(GROUP[0-9]{3})+)([MARK][0-9]*)?|[MARK][0-9]+)([eE][-+]?[0-9]+)?$"
_PATTERNS = {mark: _TEMPLATE.replace("GROUP", group).replace("MARK", mark) for mark, group in _GROUPING.items()}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell))


def parse_numbers(column: Column, options: TableOptions | None, types: tuple[str, ...] = ("float64",)) -> np.ndarray:
    """Return finite numbers of the first of `types` that holds them all. One decimal mark must fit every row."""
    values, decimal = column.values, options and options.decimal
    column.reject(to_numpy(values.is_null()), "is not a number.")
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    values = pc.utf8_trim_whitespace(values) if is_text else values
    numbers = None
    # Spreadsheets delimit with semicolons where the comma is the decimal mark, so there 1.200 may mean 1200.
    if not is_text or decimal == "." or (not decimal and column.delimiter != ";"):
        numbers = _cast_numbers(values, types)
    if numbers is None:
        values = values.cast(pa.string())
        matches = {mark: to_numpy(pc.match_substring_regex(values, _PATTERNS[mark])) for mark in decimal or ".,"}
        best_mark = max(matches, key=lambda mark: int(matches[mark].sum()))
        column.reject(~matches[best_mark], "is not a number.")
        numbers, *others = (_apply_mark(values, mark, types) for mark in matches if matches[mark].all())
        remedy = f"Name the decimal mark with {format_option('decimal', '.')} or {format_option('decimal', ',')}."
        for other in others:
            column.reject(
                np.asarray(numbers != other), f"has two readings. {remedy if options else 'Write it unambiguously.'}"
            )
    assert numbers is not None
    column.reject(~np.isfinite(numbers), "is not a finite number.")
    return numbers


def _apply_mark(values: pa.ChunkedArray, mark: str, types: tuple[str, ...]) -> np.ndarray | None:
    digits = pc.replace_substring_regex(values, f"{_GROUPING[mark]}|^[+]", "")
    return _cast_numbers(pc.replace_substring(pc.replace_substring(digits, mark, "."), "−", "-"), types)


def _cast_numbers(values: pa.ChunkedArray, types: tuple[str, ...]) -> np.ndarray | None:
    for name in types:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return to_numpy(values.cast(name, safe=name == "int64"))
    return None
