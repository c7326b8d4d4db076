"""Lists of keys or labels: a file with one on each line, or any column in memory."""

import os
from pathlib import Path
from typing import Any

from firth.options.reading import TableOptions
from firth.readers import files
from firth.readers.arrays import is_missing, iter_values
from firth.storage.outputs import PathLike
from firth.utils.cells import unquote_line
from firth.utils.errors import FirthError

MAX_LIST_LENGTH = 1 << 28  # characters


def read_lines(path: PathLike, options: TableOptions | None = None) -> list[str]:
    chunks, length = [], 0
    for chunk in files.read_text(Path(path).expanduser(), options):
        chunks.append(chunk)
        if (length := length + len(chunk)) > MAX_LIST_LENGTH:
            raise FirthError(f"{path}: a list can be at most {MAX_LIST_LENGTH >> 20} MB.")
    return "".join(chunks).removesuffix("\n").split("\n")


def read_cells(path: PathLike, options: TableOptions | None = None) -> list[str]:
    """Return the single cell of each line. A spreadsheet may have quoted it, or padded every line with delimiters."""
    lines = [line.strip() for line in read_lines(path, options)]
    endings = [line[-1] for line in lines if line]
    padding = endings[0] if len(endings) > 1 and {*endings} in ({","}, {";"}, {"|"}) else ""
    return [unquote_line(line.rstrip(padding)) for line in lines]


def load_keys(keys: object) -> list[Any]:
    """Return the keys of a list, a column or a file, without missing values."""
    if not isinstance(keys, os.PathLike):
        return [key for key in iter_values(keys) if not is_missing(key)]
    if not (cells := list(filter(None, read_cells(keys)))):
        raise FirthError(f"{keys}: It lists no keys.")
    return cells
