"""A table of names: a key and its title in each row."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from firth.options.reading import RowOptions, list_columns
from firth.options.vectors import VectorOptions
from firth.readers.arrays import is_missing
from firth.readers.columns import read_columns
from firth.readers.dialects import TableSpec
from firth.readers.tables import KEY_NAME, Table, describe_columns, find_column, is_row_number_name
from firth.utils.errors import FirthError
from firth.utils.messages import format_list, format_option, log_warning

_TITLE_NAME = re.compile(r"(\w+[ _]?)?(name|title|description|label)", re.IGNORECASE)
_ADVICE = f"Name the column of keys and then that of titles with {format_option('name_columns')}."
RowFinder = Callable[[list[Any]], np.ndarray]  # maps keys to the rows of some vectors, with -1 for an unknown key


def read_names(source: object, find_rows: RowFinder, options: VectorOptions) -> dict[int, str]:
    """Return the title of each row that has one."""
    if isinstance(source, Mapping) or (hasattr(source, "items") and getattr(source, "ndim", 0) == 1):
        return _map_titles([key for key, _ in source.items()], [title for _, title in source.items()], find_rows)
    requested = list_columns(options.name_columns)
    spec = TableSpec(requested, lambda cells: any(map(_TITLE_NAME.fullmatch, cells)))
    table_options = RowOptions(
        **{name: value for name, value in options.get_decoding_options().items() if name != "name_columns"}
    )
    _, (titles, *columns) = read_columns(source, table_options, spec, lambda table: _select_columns(table, requested))
    candidates = [column.values.to_pylist() for column in columns]
    candidates = [keys for keys in candidates if len({*map(str, keys)}) == len(keys)] or candidates
    mappings = [_map_titles(keys, titles.values.to_pylist(), find_rows) for keys in candidates]
    best, *others = sorted(mappings, key=len, reverse=True)
    # Small integers in any column match some keys by coincidence, so the key column has to match far more.
    if any(2 * len(other) > len(best) and other != best for other in others):
        raise FirthError(
            f"The columns {format_list([column.name for column in columns])} could hold the keys. {_ADVICE}"
        )
    _warn_of_conflicts(candidates[mappings.index(best)], titles.values.to_pylist())
    return best


def _warn_of_conflicts(keys: list[object], titles: list[object]) -> None:
    pairs = {(str(key).strip(), str(title).strip()) for key, title in zip(keys, titles, strict=True) if title}
    conflicts = sorted(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
    if conflicts:
        log_warning(f"{len(conflicts):,} keys have several titles, and keep the last: {format_list(conflicts)}.")


def _select_columns(table: Table, requested: list[str]) -> list[tuple[str, int]]:
    """Select the column of titles, and then those that may hold the keys."""
    names = list(map(str, table.names))
    indices = [find_column(table, name, "name_columns") for name in requested]
    indices = indices or [index for index, name in enumerate(names) if len(names) < 3 or not is_row_number_name(name)]
    titles = [index for index in indices if not requested and _TITLE_NAME.fullmatch(names[index])] or indices[1:2]
    titles = titles[-1:] if len(indices) == 2 else titles
    keys = [index for index in indices if index not in titles]
    if len(titles) != 1 or not keys:
        raise FirthError(f"{table.name} needs a column of keys and one of titles. {describe_columns(table)} {_ADVICE}")
    keys = [index for index in keys if KEY_NAME.fullmatch(names[index])] or keys
    return [("cell", index) for index in titles + keys]


def _map_titles(keys: list[object], titles: list[object], find_rows: RowFinder) -> dict[int, str]:
    rows = find_rows([key if isinstance(key, int | float) else str(key).strip() for key in keys]).tolist()
    texts = ("" if is_missing(title) else str(title).strip() for title in titles)
    return {row: text for row, text in zip(rows, texts, strict=True) if row >= 0 and text}
