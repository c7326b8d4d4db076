"""Semantic change detection between corpora.

One set of word vectors is trained on all periods. They embed each word's contexts per chunk of text, and a permutation
test finds the words whose mean embedding differs between periods by more than noise and general drift.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing

import numpy as np

from firth.analysis.change import Change
from firth.analysis.context_embeddings import ContextEmbedder, sum_aligned_runs
from firth.analysis.periods import MIN_CHUNK_FREQUENCY, read_periods
from firth.analysis.permutation_test import (
    PermutationResult,
    compute_q_values,
    estimate_cosines,
    run_permutation_test,
)
from firth.analysis.stability import Interval, compute_interval
from firth.models.word2vec import Word2Vec
from firth.training.request import READER_OPTIONS
from firth.training.settings import Keywords
from firth.utils.errors import FirthError
from firth.utils.messages import log_info
from firth.utils.progress import Progress
from firth.vectors import Key, Vectors, geometry, search
from firth.vectors.queries import Ranking

MIN_TESTED_WORDS = 20  # per period
MIN_TESTED_TOKEN_FRACTION = 0.25
# With enough text every word differs significantly from distance 0, so the test is against a baseline distance:
# MIN_EFFECT_SIZE + DRIFT_FACTOR * the median distance of all words.
MIN_EFFECT_SIZE = 0.1
DRIFT_FACTOR = 1.5
_WORD_BATCH_SIZE = 500
_RESAMPLE_COUNT = 200


class StudyInput:
    """The periods' corpora, read, counted and validated. Nothing is trained yet.

    Attributes:
        vocabulary: The corpus's keys with placeholder vectors, for lookups. A key's row is its word id.
        counts: Token counts, shaped (period, word id).
        is_testable: Whether a word is frequent and dispersed enough to test, shaped (period, word id).
        tested_ids: The words that are testable in at least two periods.
    """

    def __init__(self, sources: Mapping[str, object], passage: int | None, min_count: int, options: Keywords) -> None:
        self.model_options = {name: value for name, value in options.items() if name not in READER_OPTIONS}
        self.settings = Word2Vec(**self.model_options).settings
        if "checkpoint" in options:
            raise FirthError("A comparison takes no checkpoint: a checkpoint directory holds one run, not several.")
        read_options = {name: value for name, value in options.items() if name in READER_OPTIONS}
        self.names = list(sources)
        self.periods = read_periods(sources, passage, read_options | {"workers": self.settings.workers})
        corpus = self.periods.corpus
        self.vocabulary = Vectors(corpus.keys, np.ones((len(corpus.keys), 1)), tokenizer=corpus.tokenizer)
        self.counts, is_dispersed = self.periods.count_words()
        self.is_testable = is_dispersed & (self.counts >= min_count)
        self.tested_ids = np.flatnonzero(self.is_testable.sum(axis=0) >= 2)
        self._validate_vocabulary_overlap(min_count)

    def _validate_vocabulary_overlap(self, min_count: int) -> None:
        for name, counts, is_testable in zip(self.names, self.counts, self.is_testable, strict=True):
            shared_ids = self.tested_ids[is_testable[self.tested_ids]]
            token_fraction = counts[shared_ids].sum() / counts.sum()
            if len(shared_ids) < MIN_TESTED_WORDS or token_fraction < MIN_TESTED_TOKEN_FRACTION:
                raise FirthError(
                    f"{name} shares too little vocabulary with the other periods: only {len(shared_ids):,} words "
                    f"({token_fraction:.0%} of its tokens) occur min_count={min_count} times and in "
                    f"{MIN_CHUNK_FREQUENCY} documents both there and in another. Use one language, or give more text."
                )


class Study:
    """The test results for `data`. The constructor trains `run_count` models and tests every testable word.

    Attributes:
        changes: The result for each tested key, by descending score, without neighbors.
        period_vectors: For each period, the mean context embeddings of the tested words.
    """

    def __init__(self, data: StudyInput, run_count: int, fdr: float) -> None:
        self.data = data
        self.fdr = fdr
        rng = np.random.default_rng(data.settings.seed)
        word_vectors = sum_aligned_runs(_train_runs(data, run_count, rng))
        self._embedder = ContextEmbedder(data.periods, data.counts, word_vectors, data.tested_ids, rng)
        results, self.period_vectors = _test_words(data, self._embedder, seed=int(rng.integers(2**63)))
        self.changes = {change.key: change for change in _rank_results(data, results, fdr)}

    def get_change(self, word_id: int) -> Change:
        """Return a word's result, without neighbors. An untested word has NaN statistics."""
        key = self.data.vocabulary.index_to_key[word_id]
        if key in self.changes:
            return self.changes[key]
        return Change(key, np.nan, np.nan, np.nan, tuple(self.data.counts[:, word_id].tolist()), neighbors=())

    def find_neighbors(self, keys: list[Key], topn: int) -> list[list[Ranking]]:
        """Return the nearest tested words, indexed [key][period]. A ranking is empty where the key does not occur."""
        periods = range(len(self.data.names))
        neighbors: list[list[Ranking]] = [[[] for _ in periods] for _ in keys]
        if not topn:
            return neighbors
        word_ids = self.data.vocabulary.get_rows(keys).tolist()
        for batch in geometry.iter_row_blocks(len(word_ids), 1, _WORD_BATCH_SIZE):
            batch_ids = word_ids[batch]
            embeddings = map(self._embedder.embed_word, batch_ids)
            means = np.array([[word.compute_mean(period) for period in periods] for word in embeddings])
            for period, vectors in enumerate(self.period_vectors):
                present = np.flatnonzero(means[:, period].any(axis=1)).tolist()  # indices into the batch
                if not present:
                    continue
                query_keys = [[self.data.vocabulary.index_to_key[batch_ids[index]]] for index in present]
                rankings = vectors.neighbors(means[present, period], topn, deny=query_keys)
                for index, ranking in zip(present, rankings, strict=True):
                    neighbors[batch.start + index][period] = ranking
        return neighbors

    def estimate_similarity(self, a: Key, b: Key, level: float) -> list[Interval | None]:
        """Return each period's cosine with a bootstrap interval over its chunks; None where a word is untestable."""
        word_ids = self.data.vocabulary.get_rows([a, b])
        first, second = map(self._embedder.embed_word, word_ids)
        rng = np.random.default_rng(0)
        intervals: list[Interval | None] = []
        for period, is_testable in enumerate(self.data.is_testable[:, word_ids]):
            in_period = self.data.periods.chunks.periods == period
            chunk_count = in_period.sum()
            resamples = rng.multinomial(chunk_count, in_period / chunk_count, _RESAMPLE_COUNT)
            if not is_testable.all():
                intervals.append(None)
                continue
            chunk_weights = np.vstack([in_period, resamples]).astype(np.float32)  # row 0 is the observed sample
            cosines = estimate_cosines(first, second, chunk_weights)
            intervals.append(compute_interval(cosines[1:], level, center=float(cosines[0].clip(-1, 1))))
        return intervals


def _train_runs(data: StudyInput, run_count: int, rng: np.random.Generator) -> Iterator[Vectors]:
    options = dict(data.model_options)
    for run_index in range(run_count):
        log_info(f"Run {run_index + 1} of {run_count}")
        if options.get("seed") is not None:  # unseeded runs stay unseeded, which allows the faster Hogwild executor
            options["seed"] = int(rng.integers(2**63))
        yield Word2Vec(data.periods.corpus, **options).wv


def _test_words(
    data: StudyInput, embedder: ContextEmbedder, seed: int
) -> tuple[list[PermutationResult], list[Vectors]]:
    """Return a result for each of `data.tested_ids`, and each period's mean embeddings of those words."""
    word_count = len(data.tested_ids)
    means_by_period = [np.zeros((word_count, embedder.vector_size), np.float32) for _ in data.names]

    def test_word(index: int) -> PermutationResult:
        word_id = data.tested_ids[index]
        embeddings = embedder.embed_word(word_id)
        periods = np.flatnonzero(data.is_testable[:, word_id])
        for period in periods.tolist():
            means_by_period[period][index] = embeddings.compute_mean(period)
        # A generator per word makes the result independent of thread scheduling.
        return run_permutation_test(embeddings, periods, np.random.default_rng([seed, word_id]))

    results: list[PermutationResult] = []
    with closing(Progress("Testing", "words", word_count)) as progress:
        for batch in geometry.iter_row_blocks(word_count, 1, _WORD_BATCH_SIZE):
            results += search.map_parallel(test_word, range(word_count)[batch])
            progress.advance(batch.stop - batch.start)
    keys = [data.vocabulary.index_to_key[word_id] for word_id in data.tested_ids]
    period_vectors = [
        Vectors(keys, means, counts=counts[data.tested_ids], tokenizer=data.vocabulary.tokenizer)
        for means, counts in zip(means_by_period, data.counts, strict=True)
    ]
    return results, period_vectors


def _rank_results(data: StudyInput, results: list[PermutationResult], fdr: float) -> list[Change]:
    """Score each result against the baseline distance, correct for multiple testing, and sort by descending score."""
    baselines = MIN_EFFECT_SIZE + DRIFT_FACTOR * _compute_median_distances(results, len(data.names))
    scored_pairs = [result.compute_score(baselines[result.pairs]) for result in results]
    null_scores = np.concatenate([result.standardize(result.null_statistics) for result in results])
    q_values = compute_q_values(np.array([score for score, _ in scored_pairs]), null_scores).tolist()
    changes = []
    for word_id, result, (score, pair_index), q in zip(data.tested_ids, results, scored_pairs, q_values, strict=True):
        between = (int(result.pairs[0][pair_index]), int(result.pairs[1][pair_index]))
        change = Change(
            key=data.vocabulary.index_to_key[word_id],
            score=score,
            distance=float(result.distances[pair_index]),
            usual=float(baselines[between]),
            counts=tuple(data.counts[:, word_id].tolist()),
            neighbors=(),
            significant=q <= fdr,
            q=q,
            between=between,
        )
        changes.append(change)
    return sorted(changes, key=lambda change: -change.score)


def _compute_median_distances(results: list[PermutationResult], period_count: int) -> np.ndarray:
    """Return the median distance over all words, shaped (first period, second period)."""
    distances = np.full((len(results), period_count, period_count), np.nan, np.float32)
    for word_distances, result in zip(distances, results, strict=True):
        word_distances[result.pairs] = result.distances
    return np.ma.median(np.ma.masked_invalid(distances), axis=0).filled(0)
