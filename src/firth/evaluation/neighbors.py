"""Scoring a model's nearest neighbors against lists of related words.

Unlike analogies and rated pairs, this detects rare words that rank among the nearest neighbors of unrelated words.
"""

import re
from dataclasses import dataclass

import numpy as np

from firth.evaluation.candidates import EvaluationVocabulary, normalize_word
from firth.readers.files import prefix_errors
from firth.readers.key_lists import read_lines
from firth.readers.numbers import is_number
from firth.storage.outputs import PathLike
from firth.utils.errors import FirthError
from firth.utils.messages import format_value, log_warning

NEIGHBOR_COUNT = 10
_SEPARATOR = re.compile(r":\s|=>|->|[\t,;|]")
_WORD_NAME = re.compile(r"word1?|query|key|term|target", re.IGNORECASE)
_RELATED_NAME = re.compile(r"related|syn|neighbo|similar|word2", re.IGNORECASE)


@dataclass(frozen=True)
class Related:
    """For each word, those that count as a correct neighbor."""

    words: dict[str, set[str]]

    @classmethod
    def read(cls, path: PathLike, case_insensitive: bool) -> "Related":
        """Each line has a word, and then words related to it. A word may have several lines."""
        with prefix_errors(path):
            lines = list(filter(str.strip, read_lines(path)))
            is_spaced = 2 * sum(bool(_SEPARATOR.search(line)) for line in lines) <= sum(map(bool, lines))
            rows = [row for line in lines if len(row := _split_words(line, is_spaced)) > 1 and line[:2] != "# "]
            if 0 < len(rows) < len(lines):
                log_warning(
                    f"{path}: skipped {len(lines) - len(rows):,} lines that are comments or have a single word."
                )
            if rows and _RELATED_NAME.match(rows[0][1]) and _WORD_NAME.fullmatch(rows[0][0]):
                del rows[0]
            elif rows and _RELATED_NAME.match(rows[0][0]) and _WORD_NAME.fullmatch(rows[0][-1]):
                rows = [[row[-1], *row[:-1]] for row in rows[1:]]
            if not rows:
                raise FirthError("It has no line with a word and then the words that are related to it.")
            if all(any(map(is_number, row[1:])) and not row[0].isdigit() for row in rows):
                raise FirthError(
                    f"It has numbers among the words related to {format_value(rows[0][0])}, like rated pairs."
                )
        words: dict[str, set[str]] = {}
        for word, *others in rows:
            words.setdefault(normalize_word(word, case_insensitive), set()).update(others)
        return cls(words)

    def find_rows(self, vocabulary: EvaluationVocabulary) -> dict[str, tuple[int, set[int]]]:
        """Map each word to its row and the rows of its related words, if it and one of those have vectors."""
        results = {}
        vocabulary.add_composed_words(self.words)
        for word, others in self.words.items():
            row, *rows = vocabulary.find_rows([(word, *others)])[0].tolist()
            if row >= 0 and (
                related_rows := {other for other in rows if 0 <= other < len(vocabulary.canonical)} - {row}
            ):
                results[word] = row, related_rows
        return results


def _split_words(line: str, is_spaced: bool) -> list[str]:
    """Spaces separate words only in a file with no other separator, or after a colon or a tab with none behind it."""
    head, *rest = re.split(r":\s|=>|->|\t", line.strip(), maxsplit=1)
    text = rest[0] if rest else head
    separators = r"\t,;|" if _SEPARATOR.search(text) or not (rest or is_spaced) else r"\s"
    cells = re.findall(rf' *"[^"]*"|[^{separators}]+', text)
    if not rest and len(cells) == 2:  # a table may hold all the related words in one quoted cell
        cells[1:] = _SEPARATOR.split(cells[1])
    return [word for cell in [head] * len(rest) + cells if (word := cell.strip(' "'))]


def compute_precision(vocabulary: EvaluationVocabulary, queries: list[tuple[int, set[int]]]) -> float:
    """Return precision at 10: the mean fraction of a query's nearest words that are related to it."""
    query_rows, hits = np.array([row for row, _ in queries]), []
    results = vocabulary.vectors.search(
        vocabulary.get_unit_vectors(query_rows), NEIGHBOR_COUNT + 1, restrict_vocab=len(vocabulary.canonical)
    )
    for (row, related_rows), nearest in zip(queries, results.rows, strict=True):
        hits += [
            other in related_rows
            for other in vocabulary.canonical[nearest[(nearest >= 0) & (nearest != row)][:NEIGHBOR_COUNT]]
        ]
    return float(np.mean(hits))
