"""`compare`: semantic change detection between corpora, or between two models."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from firth.analysis.change import Change
from firth.analysis.stability import DEFAULT_LEVEL, Interval
from firth.analysis.two_models import rank_changes
from firth.utils.errors import FirthError
from firth.utils.keys import is_key
from firth.utils.messages import format_list, log_warning
from firth.utils.validation import validate_float, validate_int
from firth.vectors import Key, Vectors
from firth.vectors.inputs import has_vectors

if TYPE_CHECKING:
    from firth.analysis.study import Study

DEFAULT_RUNS = 3
DEFAULT_FDR = 0.05
DEFAULT_TOPN = 30
DEFAULT_CORPUS_MIN_COUNT = 10
DEFAULT_MODEL_MIN_COUNT = 20
MAX_PERIODS = 50

TopN = int | Literal["auto"] | None


def compare(
    *periods: object,
    topn: TopN = "auto",
    words: Iterable[Key] | None = None,
    min_count: int | None = None,
    neighbors: int = 5,
    fdr: float | None = None,
    runs: int | None = None,
    passage: int | None = None,
    **options: object,
) -> list[Change]:
    """Rank words by how much their meaning differs between periods.

    Corpora get a permutation test. Two models get only a ranking, in which no change is `significant`.

    Args:
        *periods: Two or more corpora in chronological order, a list of them, or a mapping of names to them. Or two
            models, `Vectors` or vector files.
        topn: The number of words to return; None for all. By default, all significant words, padded to 30.
        words: Return these words instead.
        min_count: The minimum count in a period for a word to be ranked or listed as a neighbor. By default 10 for
            corpora, and 20 for models.
        neighbors: The number of nearest neighbors to list per word and period.
        fdr: For corpora, the false discovery rate. By default 0.05.
        runs: For corpora, the number of models to train and average. By default 3.
        passage: For corpora of a few long documents, permute passages of up to this many tokens.
        **options: For corpora, the options of `Corpus` and the settings of `Word2Vec`.

    Returns:
        One `Change` per word, by descending score. For corpora, the list is a `Comparison`.

    Example:
        ```python
        changes = firth.compare({"1950s": "early.txt", "2020s": "late.txt"}, seed=1)
        print([change.key for change in changes if change.significant])
        ```
    """
    sources = _name_periods(periods)
    neighbors = validate_int(neighbors, "neighbors")
    if topn not in ("auto", None):
        topn = validate_int(topn, "topn")
    if min_count is not None:
        min_count = validate_int(min_count, "min_count")
    requested_keys: list[Key] | None = None
    if words is not None:
        requested_keys = [words] if is_key(words) else list(words)  # type: ignore[list-item]

    if are_models(sources.values()):
        test_options = {"fdr": fdr, "runs": runs, "passage": passage}
        unsupported = [*options, *(name for name, value in test_options.items() if value is not None)]
        if unsupported:
            raise FirthError(f"{min(unsupported)} applies only to a comparison of corpora, not of models. Omit it.")
        if len(sources) > 2:
            raise FirthError(f"Only two models can be compared, not {len(sources)}. For more periods, give corpora.")
        first, second = sources.values()
        topn = DEFAULT_TOPN if topn == "auto" else topn
        min_count = DEFAULT_MODEL_MIN_COUNT if min_count is None else min_count
        return rank_changes(first, second, topn, requested_keys, min_count, neighbors)

    from firth.analysis.study import Study, StudyInput  # imports Numba, which two models do not need

    fdr = validate_float(DEFAULT_FDR if fdr is None else fdr, "fdr", 0.001, 0.5)
    runs = validate_int(DEFAULT_RUNS if runs is None else runs, "runs", 1, 1_000)
    if passage is not None:
        passage = validate_int(passage, "passage", 2, 10**9)
    min_count = DEFAULT_CORPUS_MIN_COUNT if min_count is None else min_count
    data = StudyInput(sources, passage, min_count, options)
    # An unknown word raises here, before the training.
    requested_ids = None if requested_keys is None else data.vocabulary.get_rows(requested_keys).tolist()
    return Comparison(Study(data, runs, fdr), topn, requested_ids, neighbors)


def are_models(sources: Iterable[object]) -> bool:
    """Return True if all `sources` are models or vectors, and False if all are corpora. A mixture raises."""
    # A path that does not exist may be a glob or a typo, so it counts as neither.
    existing = [source for source in sources if not isinstance(source, str | os.PathLike) or os.path.lexists(source)]
    is_model = [has_vectors(source) for source in existing]
    if any(is_model) and not all(is_model):
        raise FirthError("Some of these are models and some are corpora. Compare either corpora, or two models.")
    return any(is_model)


def _name_periods(arguments: Sequence[object]) -> dict[str, object]:
    """Map a unique name to each period in the positional `arguments` of `compare`."""
    periods: Sequence[object] | Mapping[object, object] = arguments
    if len(arguments) == 1 and isinstance(arguments[0], list | tuple | Mapping):
        periods = arguments[0]
    if not 2 <= len(periods) <= MAX_PERIODS:
        raise FirthError(f"A comparison takes from 2 to {MAX_PERIODS} corpora, or two models, not {len(periods):,}.")
    if any(isinstance(argument, int | None) for argument in arguments):
        raise FirthError("Pass the number of words as a keyword argument, as in topn=10.")
    if isinstance(periods, Mapping):
        return {str(name): source for name, source in periods.items()}
    names = [_get_source_name(source) for source in periods]
    if not all(names) or len(set(names)) < len(names):
        names = [f"period {index + 1}" for index in range(len(periods))]
    return dict(zip(names, periods, strict=True))


def _get_source_name(source: object) -> str:
    """Return the base name of a source's file or directory, or "". Plots show it, so it omits parent directories."""
    paths = [source] if isinstance(source, str | os.PathLike) else getattr(source, "files", ())
    if not paths:
        return ""
    common_path = os.path.commonpath([Path(path).absolute() for path in paths])
    return Path(common_path).name.split(".")[0]


class Comparison(list[Change]):
    """The list that `compare` returns for corpora. It also answers queries about words that it does not list.

    Attributes:
        names: The name of each period.
        fdr: The false discovery rate.
        tested: The number of tested words.
        found: The number of significant changes.
    """

    def __init__(self, study: "Study", topn: TopN, word_ids: list[int] | None, neighbor_count: int) -> None:
        self._study = study
        self._neighbor_count = neighbor_count
        self.names: list[str] = study.data.names
        self.fdr = study.fdr
        self.tested = len(study.changes)
        self.found = sum(change.significant for change in study.changes.values())
        if word_ids is None:
            limit = max(DEFAULT_TOPN, self.found) if topn == "auto" else topn
            changes = list(study.changes.values())[:limit]
        else:
            changes = [study.get_change(word_id) for word_id in dict.fromkeys(word_ids)]
            untested = [change.key for change in changes if change.q is None]
            if untested:
                log_warning(
                    f"These words are too rare, or in too few documents, to be tested: {format_list(untested)}."
                )
        super().__init__(self._add_neighbors(changes))

    def _add_neighbors(self, changes: list[Change]) -> list[Change]:
        rankings_by_key = self._study.find_neighbors([change.key for change in changes], self._neighbor_count)
        completed = []
        for change, rankings in zip(changes, rankings_by_key, strict=True):
            neighbors = tuple([key for key, _ in ranking] for ranking in rankings)
            completed.append(change._replace(neighbors=neighbors))
        return completed

    @property
    def vectors(self) -> list[Vectors]:
        """Each period's vectors of the tested words, in one space. A word that is too rare in a period has zeros."""
        return self._study.period_vectors

    def change(self, key: Key) -> Change:
        """Return the result for any word of the corpora. An untested word has NaN statistics, and `q` is None."""
        word_id = self._study.data.vocabulary.get_row(key)
        return self._add_neighbors([self._study.get_change(word_id)])[0]

    def neighbors(self, key: Key, topn: int = 10) -> list[list[tuple[Key, float]]]:
        """Return for each period the `topn` nearest neighbors of `key`, as (key, cosine) pairs."""
        return self._study.find_neighbors([key], validate_int(topn, "topn"))[0]

    def similarity(self, a: Key, b: Key, level: float = DEFAULT_LEVEL) -> list[Interval | None]:
        """Return for each period the bias-corrected cosine of `a` and `b`, or None if either is too rare there.

        `level` is the confidence level of the bootstrap interval.
        """
        return self._study.estimate_similarity(a, b, level)
