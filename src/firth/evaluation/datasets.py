"""Analogy and word-similarity files, as they are published and as spreadsheets save them."""

import re
from dataclasses import dataclass

import numpy as np

from firth.options.reading import RowOptions
from firth.readers.columns import gather_columns
from firth.readers.delimited import DelimitedTable
from firth.readers.dialects import TableSpec, is_range, normalize_name
from firth.readers.key_lists import read_lines
from firth.readers.numbers import is_number, parse_numbers
from firth.readers.tables import describe_columns, is_row_number_name
from firth.storage.outputs import PathLike
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, log_warning

_MAX_TITLE_LINES = 5
_SECTION = re.compile(r'[ "]*:(\s|,|;|$|[\w-]+\W*$)(?!.*[\s,;]\d+[.,]\d+\W*$)')
_WORD_NAME = re.compile(
    r"(?:word|term|item|concept|w(?=\d))[ _]?([1-4a-d])|[a-d]|target|answer|expected", re.IGNORECASE
)
_RATING_NAME = re.compile(r"sim(?!.?assoc)|score|rating|human|mean|average|avg|gold|related", re.IGNORECASE)
_SECTION_NAME = re.compile(r"type|section|category|relation|group|class", re.IGNORECASE)
_OTHER_NAME = re.compile(rf".*\bid|row|no\.?|nr|#|count|freq.*|year|{_SECTION_NAME.pattern}", re.IGNORECASE)
_PART_OF_SPEECH = re.compile(r".+-[njv]", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    """Pairs of words with `ratings`, or else analogies of four words with `sections`."""

    words: list[tuple[str, ...]]
    ratings: list[float] | None
    sections: list[str]


def read_dataset(path: PathLike, score_column: str | int | None = None) -> Dataset:
    """`score_column` is the rating column's name, or its number from 1."""
    lines = read_lines(path)
    sections = {n: line.strip(' \t,;|":') for n, line in enumerate(lines, 1) if _SECTION.match(line)}
    title_count = first - 1 if (first := min(sections, default=1)) <= _MAX_TITLE_LINES else 0
    text = "".join("\n" if n in sections or n <= title_count else f"{line}\n" for n, line in enumerate(lines, 1))
    spec = TableSpec((), _is_header, r'[ "]*#+(?:\s|$)', allows_whitespace=True, min_width=3)
    table = DelimitedTable(iter([text]), str(path), None, spec)
    if not table.sample:
        raise FirthError(f"{path} is empty, or has only column names.")
    if table.header_line and not any(_WORD_NAME.fullmatch(name) or _RATING_NAME.match(name) for name in table.names):
        log_warning(f"{path}, line {table.header_line} is read as a header. {describe_columns(table)}")
    table.unreported_lines = sections.keys()
    indices = [index for index, name in enumerate(table.names) if not is_row_number_name(name)]
    _, gathered = gather_columns(
        [table], str(path), RowOptions(keep_na=True), lambda _: [("cell", index) for index in indices]
    )
    columns = {index: column._replace(is_skippable=False) for index, column in zip(indices, gathered, strict=True)}
    cells = {index: [cell.strip() for cell in column.values.to_pylist()] for index, column in columns.items()}
    word_indices, others = _select_words(table, cells, bool(sections))
    for index in word_indices:
        columns[index].reject(np.array([not cell for cell in cells[index]]), "should be a word.")
    words = list(zip(*(cells[index] for index in word_indices), strict=True))
    if all(_PART_OF_SPEECH.fullmatch(word) for item in words for word in item):  # MEN's lemma form: sun-n
        log_warning(f"{path}: removed the part-of-speech tag from each word, as in {words[0][0]!r}.")
        words = [tuple(word[:-2] for word in item) for item in words]
    if len(word_indices) == 2:
        rating = _select_rating(table, [index for index in others if _is_numeric(cells[index])], score_column)
        return Dataset(words, parse_numbers(columns[rating], None).tolist(), [])
    named = [index for index in others if _SECTION_NAME.fullmatch(table.names[index])]
    if section_indices := named or others * (len(others) == 1):
        return Dataset(words, None, cells[section_indices[0]])
    line_numbers = [gathered[0].locate(row).position for row in range(len(words))]
    names = ["", *sections.values()]
    return Dataset(words, None, [names[index] for index in np.searchsorted(list(sections), line_numbers)])


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if _WORD_NAME.fullmatch(cell)]
    is_rated_pair = len(names) == 2 and len(cells) == 3 and is_number(cells[2])  # such as "target answer 3.5"
    return len(names) > 1 and max(map(len, names)) > 1 and not is_rated_pair


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) >= len(cells)


def _select_words(
    table: DelimitedTable, cells: dict[int, list[str]], has_sections: bool
) -> tuple[list[int], list[int]]:
    """Return the indices of the two or four word columns, and those of the other columns that hold data."""
    filled = [index for index, column in cells.items() if any(column)]
    if len(filled) > 3 + has_sections and is_range(cells[filled[0]]):
        del filled[0]  # row numbers
    named = {i: match[1] or match[0] for i in filled if (match := _WORD_NAME.fullmatch(table.names[i]))}
    words = [index for index in filled if not _is_numeric(cells[index])]
    distinct = {index: len({*cells[index]}) for index in filled}
    if len(named) > 1 or any(map(str.isdigit, named.values())):
        words = sorted(named, key=lambda index: (len(named[index]), named[index].lower()))
    elif len(filled) == 4 and has_sections:
        words = filled
    elif len(filled) == 3 and len(words) < 2 and filled[2] not in words:  # the keys are integer ids
        words = filled[:2]
    elif len(words) not in (0, 2) and not len(words) == len(filled) == 4:
        # Labels, such as a part of speech or a section, have far fewer distinct values than words.
        words = [index for index in words if 3 * distinct[index] > max(distinct[i] for i in words)]
    others = [index for index in filled if index not in words]
    has_fractions = any(re.search(r"\d[.,]\d", cells[index][0]) for index in others)
    if not (len(words) == 2 and others) and not (len(words) == 4 and not has_fractions):
        raise FirthError(
            f"{table.name} holds neither rated pairs (two words and a number) nor analogies (four words), or is "
            f"ambiguous. {describe_columns(table)} Give it a header that names the columns word1, word2 and score; "
            f"or word1, word2, word3 and word4. For lists of related words, use {format_option('related')}."
        )
    return words, others


def _select_rating(table: DelimitedTable, numeric: list[int], requested: str | int | None) -> int:
    names = table.names
    if requested is not None:
        candidates = [i for i in numeric if normalize_name(requested) in (str(i + 1), normalize_name(names[i]))][:1]
    else:
        candidates = [index for index in numeric if _RATING_NAME.match(names[index])]
        candidates = candidates or [index for index in numeric if not _OTHER_NAME.fullmatch(names[index])]
    if len(candidates) != 1:
        choices = ", ".join(f"{i + 1} {names[i] * bool(table.header_line)}".strip() for i in numeric) or "none"
        raise FirthError(
            f"{table.name}: which column holds the ratings? Its columns of numbers are: {choices}. "
            f"Choose one with {format_option('score_column')}."
        )
    return candidates[0]
