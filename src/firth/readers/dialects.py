"""Detection of a delimited file's delimiter and header, from a sample of its first rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from firth.options.reading import TableOptions
from firth.readers.batches import NA_VALUES
from firth.readers.numbers import is_number
from firth.readers.records import UNIT_SEPARATOR, WHITESPACE, Dialect, split_records
from firth.utils.errors import FirthError
from firth.utils.keys import fold_case
from firth.utils.messages import format_option, format_value

COMMENT = r"[#%](?:\s|$|[#%])"  # "#nlp" may be an id
_DELIMITERS = ("\t", ";", "|", ",")  # the comma loses ties, because it also occurs in text and numbers
_MAX_HEADER_INDEX = 30  # for a header that the user's column names identify
_MAX_OPTIONAL_HEADER_INDEX = 3
_LABEL = re.compile(r"(?![-+]?\d+[.,]).*[^\W\d]", re.DOTALL)  # has a letter, and is no mistyped number such as 8.O
_COMMA_DECIMAL = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


class TableSpec(NamedTuple):
    """What a reader knows about the tables that it accepts."""

    required: Sequence[str] = ()  # column names, any of which identifies the header
    is_header: Callable[[list[str]], bool] = lambda cells: False  # recognizes a header that is optional
    comment: str = ""
    allows_whitespace: bool = False  # as the delimiter
    min_width: int = 2
    max_row_bytes: int = 64 << 20
    width_advice: str = ""  # for a row of the wrong width


class Row(NamedTuple):
    cells: list[str]
    line: int


class Structure(NamedTuple):
    dialect: Dialect
    names: list[str]  # "1", "2" and so on without a header; fewer than `width` if rows end in a trailing delimiter
    width: int
    header_line: int  # 0 without a header
    first_line: int  # of the data
    sample: list[Row]  # the first data rows that have `width` cells


def parse_cells(
    data: np.ndarray,
    dialect: Dialect,
    width: int,
    indices: Sequence[int],
    on_invalid: Callable[[csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Parse records into an Arrow table of strings. Every cell of every delimited file comes from this call."""
    names = list(map(str, range(width)))
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quotes and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_invalid,
        ),
        csv.ConvertOptions(include_columns=[names[i] for i in indices], column_types=dict.fromkeys(names, pa.string())),
    )


def normalize_name(name: object) -> str:
    """Column names match regardless of letter case, surrounding spaces and NumPy's `# ` prefix."""
    return fold_case(str(name).strip().lstrip("# ") or str(name).strip())


def is_range(cells: Sequence[str]) -> bool:
    """Whether `cells` count up from 0 or 1, as pandas' default column names and row numbers do."""
    return any(list(cells) == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def detect_structure(text: str, options: TableOptions, spec: TableSpec) -> Structure:
    delimiters = [candidate for candidate in (*_DELIMITERS, *WHITESPACE * spec.allows_whitespace) if candidate in text]
    delimiters = [options.delimiter] if options.delimiter else [*delimiters, UNIT_SEPARATOR]
    dialects = [Dialect(delimiter, options.quotes is not False, spec.comment) for delimiter in delimiters]
    samples = {dialect: _read_sample(text, dialect) for dialect in dialects}
    if options.header is not False and (match := _find_required_header(samples, options, spec)):
        dialect, header = match
        return _with_header(text, dialect, header, _drop_comments(samples[dialect], spec))

    def count_consistent_rows(dialect: Dialect) -> float:
        rows = _drop_comments(samples[dialect], spec)
        width = _get_modal_width(rows)
        count = sum(len(row.cells) == width >= spec.min_width for row in rows)
        # Whitespace also splits "a, b, 1", so it has to fit far more rows than another delimiter does.
        return {WHITESPACE: count / 2, UNIT_SEPARATOR: 0.1}.get(dialect.delimiter, count)

    dialect = max(samples, key=count_consistent_rows)
    spaced = dialect._replace(delimiter=WHITESPACE)
    if dialect.delimiter == "," and _has_decimal_commas(_drop_comments(samples.get(spaced, []), spec), options):
        dialect = spaced
    all_rows = samples[dialect]
    ids = [row.cells[0] for row in all_rows if not row.cells[0].startswith(("#", "%"))]
    if spec.comment == COMMENT and ids and all(map(is_number, ids)):  # among numeric ids, "#nlp" is a comment too
        spec, dialect = spec._replace(comment="[#%]"), dialect._replace(comment="[#%]")
    rows = _drop_comments(all_rows, spec)
    width = _get_modal_width(rows)
    if options.header is not False and (optional := _find_header(all_rows, width, options, spec)):
        return _with_header(text, dialect, optional, rows)
    rows = rows[len(list(takewhile(lambda row: _is_title(row, width, rows[-1]), rows[:-1]))) :]
    names = [str(number) for number in range(1, width + 1)]
    sample = [row for row in rows if len(row.cells) == width]
    return Structure(dialect, names, width, 0, rows[0].line if rows else 1, sample)


def _has_decimal_commas(spaced_rows: list[Row], options: TableOptions) -> bool:
    """Whether every comma is the decimal mark of a number, in rows that were split at whitespace."""
    comma_cells = [[cell for cell in row.cells if "," in cell] for row in spaced_rows]
    are_numbers = all(_COMMA_DECIMAL.fullmatch(cell) for cells in comma_cells for cell in cells)
    if options.decimal == "." or not are_numbers or _get_modal_width(spaced_rows) < 2:
        return False
    if options.decimal is None and max(map(len, comma_cells)) < 2:
        raise FirthError(
            f"The comma in a row such as {format_value(' '.join(spaced_rows[-1].cells))} could be the delimiter or a "
            f"decimal mark. Use {format_option('delimiter', ',')} or {format_option('decimal', ',')}."
        )
    return True


def _read_sample(text: str, dialect: Dialect) -> list[Row]:
    """Return the rows that are not blank. They may differ in width, so each cell is parsed as a record of its own."""
    (data, offsets, lines), _ = split_records(text.encode(), dialect, 1, is_final=True)
    if not len(data):
        return []
    is_unquoted = np.cumsum((data == ord('"')) & dialect.quotes, dtype=np.uint8) % 2 == 0
    ends = np.flatnonzero(((data == ord(dialect.separator)) | (data == ord("\n"))) & is_unquoted)
    data = data.copy()
    data[ends] = ord("\n")
    cells = [cell.strip() for cell in parse_cells(data, dialect, 1, [0])[0].to_pylist()]
    bounds = pairwise(ends.searchsorted(offsets).tolist())
    rows = (Row(cells[start:stop], line) for (start, stop), line in zip(bounds, lines.tolist(), strict=False))
    if dialect.delimiter == WHITESPACE:  # the marker in "# source target" is no column
        rows = (Row([" ".join(c[:2]), *c[2:]] if c[0] in ("#", "%") else c, line) for c, line in rows)
    return [row for row in rows if any(row.cells)]


def _drop_comments(rows: list[Row], spec: TableSpec) -> list[Row]:
    return [row for row in rows if not (spec.comment and re.match(spec.comment, " ".join(row.cells)))]


def _get_modal_width(rows: list[Row]) -> int:
    """Of two equally frequent widths the later one wins, because titles come first."""
    return max(Counter(len(row.cells) for row in reversed(rows)).items(), key=lambda item: item[1], default=(1, 0))[0]


def _count_filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _is_title(row: Row, width: int, last_row: Row) -> bool:
    """Without a header, only a row that cannot be a corrupt record is a title."""
    if any(map(is_number, row.cells)) and not row.cells[0].startswith(("#", "%")):
        return False
    if len(row.cells) == width:
        return _count_filled(row) == 1 < width - 1
    return _count_filled(row) == 1 or row.cells[0].startswith(("#", "%")) or any(map(is_number, last_row.cells))


def _find_required_header(
    samples: dict[Dialect, list[Row]], options: TableOptions, spec: TableSpec
) -> tuple[Dialect, Row] | None:
    required = set(map(normalize_name, spec.required))
    candidates = {}
    for dialect, rows in samples.items():
        for index, row in enumerate(rows[:_MAX_HEADER_INDEX] if required else ()):
            matches = required.intersection(map(normalize_name, row.cells))
            # A cell such as 2 is data, unless the row is pandas' default header.
            is_data = all(map(str.isdigit, matches)) and not is_range(list(filter(None, row.cells)))
            if matches and (options.header or not is_data):
                heads_rows = 1 < len(row.cells) == _get_modal_width(rows[index + 1 :])
                rank = len(matches), heads_rows and _count_filled(row) > 1, -row.line, len(row.cells)
                candidates[rank] = dialect, row
    return candidates[max(candidates)] if candidates else None


def _find_header(all_rows: list[Row], width: int, options: TableOptions, spec: TableSpec) -> Row | None:
    """Return a row that the reader recognizes, or else a leading row with text above every numeric column."""
    rows = [row for row in all_rows if len(row.cells) in (width, width - 1) and _count_filled(row) >= min(2, width)]
    for row in rows[:_MAX_OPTIONAL_HEADER_INDEX]:
        numbers = list(filter(str.isdigit, row.cells))
        if spec.is_header(row.cells) or (not row.cells[0] and len(numbers) > 1 and is_range(numbers)):
            return row
    rows = _drop_comments(rows, spec)
    body = [row.cells for row in rows[max(1, len(rows) // 2) :] if len(row.cells) == width]
    numeric = [i for i in range(-width, 0) if body and all(is_number(cells[i]) for cells in body)]

    def labels_numbers(row: Row) -> bool:
        labels = [row.cells[i] for i in numeric if i > -width or (len(row.cells) == width and row.cells[0])]
        are_words = all(_LABEL.match(label) and not is_number(label) for label in labels)
        is_aligned = len(row.cells) == width or len(numeric) >= width - 1
        return bool(labels) and are_words and is_aligned and not {*labels} & NA_VALUES

    if headers := list(takewhile(labels_numbers, rows[:_MAX_OPTIONAL_HEADER_INDEX])):
        return max(reversed(headers), key=_count_filled)
    is_expected = options.header or (spec.required and not any(map(str.isdigit, spec.required)))
    return rows[0] if rows and is_expected else None


def _with_header(text: str, dialect: Dialect, header: Row, rows: list[Row]) -> Structure:
    names = header.cells
    rows = [row for row in rows if row.line > header.line and row.cells != names]
    widths = {len(row.cells) for row in rows}
    if len(names) == 1:
        dialect = dialect._replace(delimiter=UNIT_SEPARATOR)
    elif widths == {len(names) + 1} and all(row.cells[-1] for row in rows):
        # R writes no name above its row names, which it quotes.
        is_quoted = text.split("\n")[rows[0].line - 1].startswith('"')
        names = ["", *names] if is_quoted or all(map(is_number, rows[0].cells[1:])) else names
    width = len(names)
    if len(names) > 1 and len(widths) == 1 and not any(names[min(widths) :] + rows[0].cells[len(names) :]):
        width = min(widths)  # only the header, or only the data, ends in trailing delimiters
    sample = [row for row in rows if len(row.cells) == width]
    return Structure(dialect, names[:width], width, header.line, header.line + 1, sample)
