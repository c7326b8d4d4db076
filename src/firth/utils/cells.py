"""Escaping of text that a spreadsheet may open: formulas in CSV cells, and quoted lines in a list of keys."""

import re
from typing import TypeVar

_Cell = TypeVar("_Cell")

# Leading apostrophes match too, so that escaping is reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')


def escape_formula(cell: _Cell) -> _Cell | str:
    """Prefix an apostrophe to a cell such as =A1, which a spreadsheet would otherwise evaluate."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def quote_line(key: str) -> str:
    """Encode `key` as a line that `unquote_line` decodes. A key that looks quoted or ends in a delimiter is quoted."""
    if key.startswith("'"):
        key = escape_formula(key)
    if _QUOTED.fullmatch(key) or key.endswith(("\t", ";", "|", ",")):
        return '"' + key.replace('"', '""') + '"'
    return key


def unquote_line(line: str) -> str:
    if _QUOTED.fullmatch(line):
        line = line[1:-1].replace('""', '"')
    return unescape_formula(line)
