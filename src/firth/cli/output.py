"""Output formats of the commands: aligned text tables, JSON and CSV."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from firth.storage.outputs import (
    FileIdentities,
    OutputType,
    atomic_write,
    check_output,
    is_standard_output,
    make_output_type,
)
from firth.utils.cells import escape_formula
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control

JsonFlag = Annotated[bool, Parameter(name="--json", negative=(), help="Print JSON instead of a table.")]
OverwriteFlag = Annotated[
    bool,
    Parameter(negative=(), help="Also replace a file that is not this type of output. An input is never replaced."),
]


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Print `rows` in aligned columns. Numeric columns are right-aligned, and control characters are escaped."""
    from rich.cells import cell_len  # the display width, which is 2 for wide characters

    rows = list(rows)
    all_rows = [header, *rows] if header else rows
    lines = [[_format_cell(value) for value in row] for row in all_rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_numeric = [all(isinstance(row[column], int | float) for row in rows) for column in range(len(widths))]
    for cells in lines:
        padded_cells = []
        for cell, width, align_right in zip(cells, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded_cells.append(padding + cell if align_right else cell + padding)
        print("  ".join(padded_cells).rstrip())


def _make_csv_output_type(header: Sequence[str]) -> OutputType:
    """An existing file counts as a previous output, which may be replaced, if it starts with exactly `header`."""
    pattern = re.escape(",".join(header)).encode() + rb"\r\n"
    return make_output_type(f"a table of {', '.join(header[:4])}", pattern)


def check_csv_output(path: Path, header: Sequence[str], inputs: FileIdentities, overwrite: bool) -> None:
    """Raise if `write_csv` could not write `path`, or if `path` is one of `inputs`."""
    if path.suffix.lower() != ".csv" and not is_standard_output(path):
        raise FirthError(f"The table is written as CSV, so end the name {path} in .csv.")
    check_output(path, _make_csv_output_type(header), inputs, overwrite=overwrite)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], overwrite: bool) -> None:
    """Write atomically, and escape cells that a spreadsheet would evaluate as formulas."""
    with (
        atomic_write(path, _make_csv_output_type(header), overwrite=overwrite) as temp_path,
        temp_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(escape_formula, row) for row in chain([header], rows))


def _format_cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else escape_control(value)
