"""Which columns of a table hold the keys, the vectors and the counts. An ambiguous role is an error."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from firth.options.reading import list_columns
from firth.options.vectors import VectorOptions
from firth.readers.tables import KEY_NAME, Table, describe_columns, find_column, is_row_number_name
from firth.utils.errors import FirthError
from firth.utils.messages import format_list, format_option, log_warning

Content = Literal["text", "integer", "float", "list"]

_COUNT_NAME = re.compile(r"count|freq|frequency", re.IGNORECASE)


class VectorColumns(NamedTuple):
    key: int | None  # None for a bare matrix
    values: list[int]  # one column for each dimension, or one column of lists
    counts: int | None


def select_columns(
    table: Table, contents: list[Content], options: VectorOptions, sample: Sequence[Sequence[str]] = ()
) -> VectorColumns:
    """`sample` holds the first cells of each column of a delimited file."""
    names = list(map(str, table.names))
    if options.key_column is not None and options.keys_file is not None:
        raise FirthError("Give either key_column or keys_file, not both.")
    key = None if options.key_column is None else find_column(table, options.key_column, "key_column")
    values = [find_column(table, name, "vector_column") for name in list_columns(options.vector_column)]
    if key in values:
        raise FirthError(f"The column {options.key_column!r} cannot hold both the keys and the vectors.")
    reserved = {key, *values, 1 if names[:2] == ["key", "title"] else None}  # as Firth writes titles
    free = [i for i in range(len(names)) if i not in reserved and (not sample or any(sample[i]))]
    counts = next((i for i in free if _COUNT_NAME.fullmatch(names[i]) and contents[i] in ("integer", "float")), None)
    free = [index for index in free if index != counts]
    needs_key = key is None and options.keys_file is None
    values = values or _select_values(table, contents, free, needs_key, sample)
    free = sorted({*free} - {*values})
    key = _select_key(names, contents, free) if needs_key else key
    if unused := [names[index] for index in free if index != key and not is_row_number_name(names[index])]:
        log_warning(f"Skipped the columns {format_list(unused)}, which are neither the key nor the vector.")
    return VectorColumns(key, values, counts)


def _select_values(
    table: Table, contents: list[Content], free: list[int], needs_key: bool, sample: Sequence[Sequence[str]]
) -> list[int]:
    names = list(map(str, table.names))
    question = FirthError(
        f"Which columns hold the vectors? {describe_columns(table)} Name them with {format_option('vector_column')}."
    )
    if lists := [index for index in free if contents[index] == "list"]:
        if len(lists := [index for index in lists if names[index].lower() == "vector"] or lists) > 1:
            raise question
        return lists
    numeric = [index for index in free if contents[index] != "text"]
    if table.header_line:
        stems = {index: match[1] for index in numeric if (match := re.fullmatch(r"(\D*)\d+", names[index]))}
        for stem, count in Counter(stems.values()).most_common(1):
            if count > 1:  # x0, x1, x2 and so on
                return sorted((i for i in stems if stems[i] == stem), key=lambda i: (len(names[i]), names[i]))
        numeric = [i for i in numeric if not (KEY_NAME.fullmatch(names[i]) or is_row_number_name(names[i]))]
    if (
        numeric
        and contents[numeric[0]] == "integer"
        and ((needs_key and numeric == free) or numeric[1:2] > [numeric[0] + 1])
    ):
        numeric = numeric[1:]  # the first column holds ids or row numbers
    if not numeric:
        raise FirthError(f"It is not a vector file: it has no columns of numbers. {describe_columns(table)}")
    # Integers among floats may be frequencies, ranks or cluster numbers. Without a header, only large ones are.
    integers = [index for index in numeric if contents[index] == "integer"]
    is_suspect = table.header_line or any(
        len(cell.lstrip("-")) > 1 and cell[-1].isdigit() for i in integers for cell in sample[i]
    )
    has_mixed_names = table.header_line and len({len(names[index]) == 1 for index in numeric}) > 1  # as in score,x,y
    if has_mixed_names or (0 < len(integers) < len(numeric) and is_suspect) or numeric[-1] - numeric[0] >= len(numeric):
        raise question
    return numeric


def _select_key(names: list[str], contents: list[Content], free: list[int]) -> int:
    candidates = [i for i in free if contents[i] in ("text", "integer") or KEY_NAME.fullmatch(names[i])]
    first_text = next((index for index in candidates if contents[index] == "text"), len(names))
    candidates = [i for i in candidates if i <= first_text or contents[i] == "text" or KEY_NAME.fullmatch(names[i])]
    row_labels = [index for index in candidates if is_row_number_name(names[index])]
    if any(contents[index] == "text" for index in row_labels):  # a data frame that was indexed by its keys
        candidates = [index for index in candidates if index in row_labels or KEY_NAME.fullmatch(names[index])]
    else:
        candidates = [index for index in candidates if index not in row_labels] or candidates
    candidates = [index for index in candidates if names[index].lower() == "key"] or candidates
    if not candidates:
        raise FirthError(
            f"It has no keys, only numbers. Name a file with a key on each line, with {format_option('keys_file')}. "
            f"If one of its columns does hold them, use {format_option('key_column')}."
        )
    if len(candidates) > 1:
        choices = format_list([names[index] for index in candidates])
        raise FirthError(f"Which column holds the keys? Choose one of {choices} with {format_option('key_column')}.")
    return candidates[0]
