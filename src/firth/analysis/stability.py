"""Intervals for similarities and nearest neighbors, from models trained on bootstrap samples.

Similarities are sensitive to the presence of single documents, especially in a small corpus (Antoniak and Mimno 2018).
The variance across resampled runs measures that sensitivity.
"""

from collections.abc import Iterable
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from firth.utils.errors import FirthError
from firth.utils.messages import format_value
from firth.utils.validation import validate_float, validate_int
from firth.vectors import Key, Vectors, search
from firth.vectors.index import Keys
from firth.vectors.inputs import to_vectors

if TYPE_CHECKING:
    from firth.models.model import Model

DEFAULT_RUNS = 20
DEFAULT_LEVEL = 0.95


class Interval(NamedTuple):
    """The mean of a cosine over several runs, with the bounds of its interval."""

    mean: float
    low: float
    high: float
    runs: int  # the number of runs in which both words have a vector


class Neighbor(NamedTuple):
    """A neighbor, the fields of its `Interval`, and how often it ranks among the nearest."""

    key: Key
    mean: float
    low: float
    high: float
    runs: int
    share: float  # among the runs that contain the query, the fraction that rank `key` in their `topn`


class Ensemble:
    """Similarity queries aggregated over several models. They need not be aligned, or have the same vocabulary.

    Args:
        models: Two or more models, `Vectors` or paths.

    Attributes:
        runs: The word vectors of each model.

    Example:
        ```python
        ensemble = firth.Ensemble(["seed1.firth", "seed2.firth", "seed3.firth"])
        mean, low, high, runs = ensemble.similarity("king", "queen")
        ```
    """

    def __init__(self, models: Iterable[object]) -> None:
        self.runs: list[Vectors] = [to_vectors(model) for model in models]
        if len(self.runs) < 2:
            raise FirthError(f"An interval needs two or more models, not {len(self.runs)}.")
        all_keys = Keys([])
        for run in self.runs:
            new_rows = np.flatnonzero(all_keys.find_rows(run.index_to_key) < 0).tolist()
            if new_rows:
                all_keys = Keys(all_keys.order + [run.index_to_key[row] for row in new_rows])
        # The union of the vocabularies. Its vectors are placeholders: it serves only key lookups.
        self._vocabulary = Vectors.from_unique_keys(
            all_keys, np.ones((len(all_keys.order), 1)), tokenizer=self.runs[0].tokenizer
        )
        self._vocabulary_rows = [all_keys.find_rows(run.index_to_key) for run in self.runs]  # per run, for each row

    def similarity(self, a: Key, b: Key, level: float = DEFAULT_LEVEL) -> Interval:
        """Estimate the cosine of two words from the runs that contain both.

        Args:
            a: The first word.
            b: The second word.
            level: The fraction of runs that the interval is expected to contain.

        Returns:
            The mean cosine, the bounds of its interval, and the number of runs used.
        """
        cosines = self._compute_cosines(a)[:, self._vocabulary.get_row(b)]
        run_count = np.isfinite(cosines).sum()
        if run_count < 2:
            raise FirthError(
                f"Only {run_count} of the runs have both {format_value(a)} and {format_value(b)}. Train more runs."
            )
        return compute_interval(cosines, level)

    def most_similar(self, key: Key, topn: int = 10, level: float = DEFAULT_LEVEL) -> list[Neighbor]:
        """Find the nearest neighbors by mean cosine, among words in at least half of the runs that contain `key`.

        Args:
            key: The query word.
            topn: The number of neighbors to return.
            level: The fraction of runs that each interval is expected to contain.

        Returns:
            The neighbors, by descending mean cosine.
        """
        cosines = self._compute_cosines(key)
        topn = validate_int(topn, "topn")
        cosines = cosines[np.isfinite(cosines).any(axis=1)]
        run_count = len(cosines)
        if run_count < 2:
            raise FirthError(f"Only {run_count} of the runs have {format_value(key)}. Train more runs.")
        cosines[:, self._vocabulary.get_row(key)] = np.nan  # a word is not its own neighbor
        runs_per_word = np.isfinite(cosines).sum(axis=0)
        means = np.nansum(cosines, axis=0) / runs_per_word.clip(1)
        means[runs_per_word < max(2, run_count / 2)] = -np.inf
        top_rows = [search.find_top_indices(np.where(np.isnan(run), -np.inf, run), topn) for run in cosines]
        top_fractions = np.bincount(np.concatenate(top_rows), minlength=len(means)) / run_count
        neighbors = []
        for row in search.find_top_indices(means, topn):
            interval = compute_interval(cosines[:, row], level)
            neighbors.append(Neighbor(self._vocabulary.index_to_key[row], *interval, float(top_fractions[row])))
        return neighbors

    def _compute_cosines(self, key: Key) -> np.ndarray:
        """Return the cosines of `key`, shaped (run, word). They are NaN where a run has no vector for either."""
        key = self._vocabulary.index_to_key[self._vocabulary.get_row(key)]  # the stored spelling
        cosines = np.full((len(self.runs), len(self._vocabulary)), np.nan, np.float32)
        for run_cosines, run, columns in zip(cosines, self.runs, self._vocabulary_rows, strict=True):
            row = run.find_rows([key], typed=False)[0]
            if row >= 0 and run.norms[row]:
                run_cosines[columns] = np.where(run.norms > 0, run.most_similar(key, topn=None), np.nan)
        return cosines

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.runs)} runs, {len(self._vocabulary):,} keys>"


class Stability(Ensemble):
    """An `Ensemble` of models trained on bootstrap samples of a corpus's documents. The constructor trains them.

    Args:
        corpus: Any corpus source that a model accepts. It is read once.
        runs: The number of models to train.
        model: The model class: `firth.Word2Vec`, the default, or `firth.Spherical`.
        passage: Resample passages of up to this many tokens instead, for a corpus of a few long documents.
        **settings: The model's settings, and the options of `Corpus`. A `seed` makes all runs reproducible.

    Example:
        ```python
        stability = firth.Stability("corpus.txt", runs=20, seed=1)
        for neighbor in stability.most_similar("queen"):
            print(neighbor.key, neighbor.low, neighbor.high)
        ```
    """

    def __init__(
        self,
        corpus: object,
        runs: int = DEFAULT_RUNS,
        *,
        model: "type[Model] | None" = None,
        passage: int | None = None,
        **settings: object,
    ) -> None:
        from firth.analysis.bootstrap import Bootstrap  # imports Numba, which `Ensemble` does not need

        super().__init__(Bootstrap(corpus, runs, model, passage, settings))


def compute_interval(cosines: np.ndarray, level: float, center: float | None = None) -> Interval:
    """Return `center` ± z standard deviations of the finite `cosines`. `center` defaults to their mean.

    This is a normal approximation, because percentile intervals would need hundreds of runs.
    """
    values = cosines[np.isfinite(cosines)].astype(np.float64)
    if center is None:
        center = float(values.mean())
    margin = compute_z_score(level) * float(values.std(ddof=1))
    return Interval(center, max(-1.0, center - margin), min(1.0, center + margin), len(values))


def compute_z_score(level: float) -> float:
    """Return the two-sided critical value of the standard normal distribution: 1.96 for `level` 0.95."""
    if not 0 < validate_float(level, "level") < 1:
        raise FirthError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return NormalDist().inv_cdf((1 + level) / 2)
