"""`evaluate`: scoring models on analogy and word-similarity files, and tabulating the scores."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from firth.evaluation import analogies, correlation, datasets, neighbors
from firth.evaluation.candidates import EvaluationVocabulary
from firth.storage.outputs import PathLike
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, format_value
from firth.utils.validation import validate_choice, validate_int
from firth.vectors.inputs import to_vectors

Method = Literal["add", "mul", "both"]


@dataclass(frozen=True)
class Score:
    """One model's result on one file, or on one section of an analogy file."""

    model: str
    file: str
    measure: str  # "spearman", "3cosadd", "3cosmul" or "neighbours"
    score: float | None  # None only for a section with no covered item
    covered: int  # the number of scored items: those whose words all have vectors
    total: int
    interval: tuple[float, float] | None = None  # the 95% confidence interval of a Spearman correlation
    section: str | None = None
    sections: tuple["Score", ...] = ()
    composed: int = 0  # the number of covered items with a word that was composed from subwords

    @property
    def coverage(self) -> float:
        return self.covered / self.total

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"coverage": self.coverage, "sections": [section.to_json() for section in self.sections]}

    def __str__(self) -> str:
        text = "-" if self.score is None else f"{self.score:.3f}"
        if self.interval:
            low, high = self.interval
            text += f" [{low:.3f}, {high:.3f}]"
        text += f" on {self.covered}/{self.total}"
        if self.composed:
            text += f", {self.composed} composed"
        return text


class Report(list[Score]):
    """Scores, ordered by file, then measure, then model. Its `repr` is a table."""

    def table(self, sections: bool = False) -> list[list[str]]:
        """Return a header, and a row per file and measure with a column per model. `sections` adds their rows."""
        models = list(dict.fromkeys(score.model for score in self))
        rows: dict[tuple[str, str, str | None], list[str]] = {}
        for file_score in self:
            scores = [file_score, *file_score.sections] if sections else [file_score]
            for score in scores:
                label = score.file if score.section is None else f"  {score.section}"
                row = rows.setdefault((score.file, score.measure, score.section), [label, score.measure])
                row.append(str(score))
        return [["file", "measure", *models], *rows.values()]

    def __repr__(self) -> str:
        rows = [list(map(escape_control, row)) for row in self.table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines)


def evaluate(
    models: object,
    files: PathLike | Iterable[PathLike] = (),
    *,
    related: PathLike | None = None,
    method: Method = "add",
    restrict_vocab: int | None = 300_000,
    case_insensitive: bool = True,
    common: bool = False,
    score_column: str | int | None = None,
) -> Report:
    """Score word vectors on analogy and word-similarity files. The defaults match gensim's.

    Args:
        models: A model, `Vectors` or a path; or several, in a list or in a mapping from their names.
        files: One or more files of analogies (four words per line) or of rated pairs (two words and a number).
        related: A file whose lines hold a word and then its related words. It scores the ten nearest neighbors.
        method: The analogy objective: "add" for 3CosAdd, "mul" for 3CosMul, or "both".
        restrict_vocab: Use only this many of the first (most frequent) keys; None or 0 for all.
        case_insensitive: Match words regardless of letter case.
        common: Score only the items that every model covers, which makes the scores comparable.
        score_column: The name, or number from 1, of the ratings column, where a file is ambiguous.

    Returns:
        A list with one `Score` per file, measure and model, which prints as a table.

    Example:
        ```python
        report = firth.evaluate({"new": model, "old": "old.firth"}, ["questions-words.txt", "wordsim353.csv"])
        print(report[0].score, report[0].coverage)
        ```
    """
    validate_choice(method, "method", Method)
    restrict_vocab = validate_int(restrict_vocab or 0, "restrict_vocab")
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    datasets_by_file = {
        name: datasets.read_dataset(path, score_column)
        for name, path in zip(make_model_names(paths), paths, strict=True)
    }
    vocabularies = {
        name: EvaluationVocabulary(to_vectors(model), restrict_vocab, case_insensitive)
        for name, model in _name_models(models).items()
    }
    if not (datasets_by_file or related) or not vocabularies:
        raise FirthError("An evaluation needs at least one model and one file.")
    if score_column is not None and all(dataset.ratings is None for dataset in datasets_by_file.values()):
        raise FirthError("score_column applies only to files of rated pairs, and these hold analogies. Omit it.")

    # Built for all files first, so that a file without coverage fails before any scoring.
    tasks_by_file = [_build_tasks(vocabularies, file, dataset, common) for file, dataset in datasets_by_file.items()]
    analogy_methods = ["add", "mul"] if method == "both" else [method]
    report = Report()
    for tasks in tasks_by_file:
        if tasks[0].dataset.ratings is not None:
            report += [task.score_similarities() for task in tasks]
        else:
            report += [task.score_analogies(name) for name in analogy_methods for task in tasks]
    if related is not None:
        report += _score_neighbors(vocabularies, neighbors.Related.read(related, case_insensitive), related, common)
    return report


def _score_neighbors(
    vocabularies: dict[str, EvaluationVocabulary], related: neighbors.Related, path: PathLike, common: bool
) -> Iterator[Score]:
    """Yield each model's precision of nearest neighbors, with `related` as the ground truth."""
    file = Path(path).name
    queries_by_model = {model: related.find_rows(vocabulary) for model, vocabulary in vocabularies.items()}
    for model, word_to_query in queries_by_model.items():
        words = list(word_to_query)
        if common:
            words = [word for word in words if all(word in covered for covered in queries_by_model.values())]
        if not words:
            first_word, related_words = next(iter(related.words.items()))
            examples = ", ".join(map(format_value, sorted(related_words)[:5]))
            raise FirthError(
                f"No line of {file} has two words that {'every model' if common else model} knows. "
                f"The first is read as {format_value(first_word)}, related to {examples}."
            )
        precision = neighbors.compute_precision(vocabularies[model], [word_to_query[word] for word in words])
        yield Score(model, file, "neighbours", precision, len(words), len(related.words))


@dataclass(frozen=True)
class _ScoringTask:
    """One model and one file."""

    model: str
    file: str
    vocabulary: EvaluationVocabulary
    dataset: datasets.Dataset
    is_covered: np.ndarray  # for each item of `dataset`, whether it is scored
    rows: np.ndarray  # vocabulary rows, shaped (covered item, word)

    def count_composed_items(self) -> int:
        is_composed = self.rows >= len(self.vocabulary.canonical)
        return int(is_composed.any(axis=1).sum())

    def score_similarities(self) -> Score:
        first_vectors, second_vectors = map(self.vocabulary.get_unit_vectors, self.rows.T)
        cosines = np.vecdot(first_vectors, second_vectors)
        ratings = np.array(self.dataset.ratings)[self.is_covered]
        if not np.ptp(cosines) or not np.ptp(ratings):
            raise FirthError(
                f"{self.model} covers {len(ratings)} of the pairs in {self.file}, "
                "and a correlation needs pairs that differ in both rating and similarity."
            )
        rho = correlation.compute_spearman(cosines, ratings)
        return Score(
            self.model,
            self.file,
            measure="spearman",
            score=rho,
            covered=len(ratings),
            total=len(self.is_covered),
            interval=correlation.compute_confidence_interval(rho, len(ratings)),
            composed=self.count_composed_items(),
        )

    def score_analogies(self, method: str) -> Score:
        answers = analogies.solve_analogies(self.vocabulary, self.rows[:, :3], method)
        is_correct = np.zeros_like(self.is_covered)
        is_correct[self.is_covered] = answers == self.rows[:, 3]
        items_by_section: dict[str, list[int]] = {}
        for index, section in enumerate(self.dataset.sections):
            items_by_section.setdefault(section, []).append(index)

        def score_items(items: list[int] | slice, section: str | None = None) -> Score:
            is_covered = self.is_covered[items]
            covered_count = int(is_covered.sum())
            accuracy = int(is_correct[items].sum()) / covered_count if covered_count else None
            measure = f"3cos{method}"
            return Score(self.model, self.file, measure, accuracy, covered_count, len(is_covered), section=section)

        sections = tuple(score_items(items, name) for name, items in items_by_section.items() if name)
        return replace(score_items(slice(None)), sections=sections, composed=self.count_composed_items())


def _build_tasks(
    vocabularies: dict[str, EvaluationVocabulary], file: str, dataset: datasets.Dataset, common: bool
) -> list[_ScoringTask]:
    """Return a task per model. With `common`, all of them cover the same items."""
    rows_by_model = {}
    coverage_masks: dict[str, np.ndarray] = {}
    for model, vocabulary in vocabularies.items():
        vocabulary.add_composed_words(word for item in dataset.words for word in item[:3])
        rows = vocabulary.find_rows(dataset.words)
        candidate_count = len(vocabulary.canonical)
        is_answerable = (rows[:, 3:] < candidate_count).all(axis=1)  # an analogy's answer must be a candidate
        is_covered = (rows >= 0).all(axis=1) & is_answerable
        if not is_covered.any():
            unknown_word = dataset.words[0][int(rows[0].argmin())]
            raise FirthError(
                f"{model} covers none of the {len(rows):,} items in {file}, so there is no score: each has a word, "
                f"such as {format_value(unknown_word)}, that is not among its {candidate_count:,} keys."
            )
        rows_by_model[model] = rows
        coverage_masks[model] = np.asarray(is_covered)
    if common:
        is_covered_by_all = np.asarray(np.all(list(coverage_masks.values()), axis=0))
        if not is_covered_by_all.any():
            raise FirthError(f"No item in {file} is covered by every model, so there is no common score.")
        coverage_masks = dict.fromkeys(coverage_masks, is_covered_by_all)
    return [
        _ScoringTask(model, file, vocabularies[model], dataset, mask, rows_by_model[model][mask])
        for model, mask in coverage_masks.items()
    ]


def _name_models(models: object) -> Mapping[str, object]:
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    sources = models if isinstance(models, list | tuple) else [models]
    return dict(zip(make_model_names(sources), sources, strict=True))


def make_model_names(sources: Sequence[object]) -> list[str]:
    """Return a unique label per source: its file name if those are distinct, else its path, else with a number."""
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) < len(sources):
        return ["model"] if len(sources) == 1 else [f"model {index + 1}" for index in range(len(sources))]
    for labels in ([Path(path).name for path in paths], [str(path) for path in paths]):
        if len(set(labels)) == len(labels):
            return labels
    return [f"{path} ({index + 1})" for index, path in enumerate(paths)]
