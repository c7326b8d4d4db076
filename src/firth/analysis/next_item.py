"""Next-item prediction on a temporal holdout of an event log, compared with two baselines."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from firth.analysis.counting import Counting
from firth.corpus import Corpus
from firth.corpus.events import Events, read_events
from firth.models.parameters import ModelParameters
from firth.models.recommending import RECENCY
from firth.models.word2vec import Word2Vec
from firth.options.parameters import function_signature
from firth.options.reading import SOURCE_OPTIONS, SourceOptions
from firth.training.settings import Keywords, Word2VecSettings
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, log_info, suppress_output
from firth.utils.validation import validate_float, validate_int

MIN_CASES = 20
MAX_CASES = 20_000  # more would barely narrow the confidence intervals
MAX_HISTORY_LENGTH = 500
_CASE_BATCH_SIZE = 256  # histories and rankings become Python lists, which take ten times the memory of arrays
_Z_95 = 1.959964
RECENCY_CANDIDATES = (0.1, RECENCY, 0.5, 0.7, 0.9)
# Tuning is a greedy search: it applies each of these, in order, to the best settings so far.
TUNING_TRIALS: tuple[Keywords, ...] = (
    {"window": 3},
    {"window": 10},
    {"ns_exponent": 0},
    {"vector_size": 200},
    {"alpha": 0.02},
    {"sample": 0},
    {"vector_size": 50},
    {"negative": 20},
)


class Estimate(NamedTuple):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.3f} [{self.low:.3f}, {self.high:.3f}]"


class RankingMetrics(NamedTuple):
    hit_rate: Estimate
    ndcg: Estimate


@dataclass(frozen=True)
class NextItemReport:
    """The result of `evaluate_recommendations`.

    Attributes:
        cases: The number of held-out events that were predicted.
        topn: The cutoff rank of the metrics.
        scores: The metrics of "model", and of the baselines "counting" and "popularity".
        settings: The settings that tuning changed.
        recency: The `recency` that was used for the recommendations.
        model: The model, trained on the events that were not held out.
    """

    cases: int
    topn: int
    scores: dict[str, RankingMetrics]
    settings: dict[str, float]
    recency: float
    model: Word2Vec = field(repr=False)


class _HeldOutCases(NamedTuple):
    """One element per held-out event. Items are indices into the log's keys."""

    histories: list[np.ndarray]  # the preceding items of the event's sequence, as views
    targets: np.ndarray  # the item to predict
    sequences: np.ndarray  # the index of the event's sequence


@dataclass(frozen=True)
class NextItemParameters(ModelParameters, Word2VecSettings):
    """The signature of `evaluate_recommendations`."""

    events: object
    _: KW_ONLY
    topn: int = 10
    holdout: float = 0.1
    tune: float = 0


@function_signature(NextItemParameters)
def evaluate_recommendations(
    events: object,
    *,
    topn: int = NextItemParameters.topn,
    holdout: float = NextItemParameters.holdout,
    tune: float = NextItemParameters.tune,
    **options: Any,
) -> NextItemReport:
    """Train on the earlier events of a log, and predict each later event from its sequence's preceding events.

    Args:
        events: A table with one event per row, or its path.
        topn: The number of recommendations per prediction.
        holdout: The fraction of the events, the latest, that is held out.
        tune: The time budget in seconds for tuning settings, on a validation split of the training events.
        **options: The table options of `Corpus`, such as `column`, `group_by` and `order_by`, and settings of
            `Word2Vec`. Tuning does not override them.

    Returns:
        The hit rate and NDCG of the model and of two baselines, with the trained model.

    Example:
        ```python
        report = firth.evaluate_recommendations("log.csv", column="item", group_by="user", order_by="time")
        print(report.scores["model"].hit_rate, report.scores["counting"].hit_rate)
        ```
    """
    topn = validate_int(topn, "topn", 1, 1000)
    holdout = validate_float(holdout, "holdout", 0.001, 0.9)
    source_options = SourceOptions(**{name: options.pop(name) for name in SOURCE_OPTIONS if name in options})
    Word2Vec(**options)  # validates the settings before the log is read
    validate_float(tune, "tune", 0)
    if not (source_options.group_by or source_options.order_by):
        raise FirthError(
            "This needs a table of events. "
            f"Name its columns with {format_option('group_by')} and {format_option('order_by')}."
        )
    log = read_events(events, source_options)
    training_events, cases = _split_by_time(log, holdout)
    tuned_settings, recency = _tune_settings(training_events, holdout, topn, tune, options) if tune else ({}, RECENCY)
    model = Word2Vec(Corpus(training_events.encode()), **options | tuned_settings)
    baseline = Counting(training_events)
    rankings_by_method = {
        "model": _iter_model_rankings(model, log, cases, topn, recency),
        "counting": (baseline.recommend(history.tolist(), topn, recency) for history in cases.histories),
        "popularity": (baseline.recommend_popular(history.tolist(), topn) for history in cases.histories),
    }
    scores = {method: _compute_metrics(rankings, cases) for method, rankings in rankings_by_method.items()}
    return NextItemReport(len(cases.targets), topn, scores, tuned_settings, recency, model)


def _split_by_time(log: Events, holdout: float) -> tuple[Events, _HeldOutCases]:
    """Return the events before a cutoff time, and a sample of the rest as test cases."""
    cutoff_rank = int(len(log.times) * (1 - holdout))
    cutoff_time = np.partition(log.times, cutoff_rank)[cutoff_rank]
    is_case = log.times >= cutoff_time
    if is_case.all():
        raise FirthError("Nearly all events have the same time, so no later ones can be held out. Omit order_by.")
    is_case[log.offsets[:-1]] = False  # the first event of a sequence has no history
    positions = np.random.default_rng(0).permutation(np.flatnonzero(is_case))[:MAX_CASES]
    sequences = log.offsets.searchsorted(positions, "right") - 1
    starts = np.maximum(log.offsets[sequences], positions - MAX_HISTORY_LENGTH)
    histories = [log.items[start:stop] for start, stop in zip(starts, positions, strict=True)]
    targets = log.items[positions]
    # Recommendations exclude the history's items, so a repeated item could never be predicted.
    novel = [index for index, target in enumerate(targets.tolist()) if target not in histories[index]]
    if len(novel) < MIN_CASES:
        raise FirthError(
            f"Only {len(novel)} of the latest events have a history that lacks their item, and a score needs "
            f"{MIN_CASES}. Raise holdout, or give more events."
        )
    cases = _HeldOutCases([histories[index] for index in novel], targets[novel], sequences[novel])
    return log.select_before(cutoff_time), cases


def _iter_model_rankings(
    model: Word2Vec, log: Events, cases: _HeldOutCases, topn: int, recency: float
) -> Iterator[list[int]]:
    key_to_index = {key: index for index, key in enumerate(log.keys)}
    # Held-out events often have items without a vector. `recommend` would try key variants for each occurrence.
    has_vector = model.wv.find_rows(log.keys, typed=False) >= 0
    for start in range(0, len(cases.histories), _CASE_BATCH_SIZE):
        batch = cases.histories[start : start + _CASE_BATCH_SIZE]
        histories = [[log.keys[item] for item in history[has_vector[history]].tolist()] for history in batch]
        for ranking in model.recommend(histories, topn, recency=recency):
            yield [key_to_index[key] for key, _ in ranking]


def _compute_metrics(rankings: Iterable[list[int]], cases: _HeldOutCases) -> RankingMetrics:
    pairs = zip(rankings, cases.targets.tolist(), strict=True)
    ranks = np.array([ranking.index(target) + 1 if target in ranking else np.inf for ranking, target in pairs])
    return RankingMetrics(
        hit_rate=_estimate_mean(np.isfinite(ranks), cases.sequences),
        ndcg=_estimate_mean(1 / np.log2(ranks + 1), cases.sequences),
    )


def _estimate_mean(values: np.ndarray, sequences: np.ndarray) -> Estimate:
    """Use a cluster-robust standard error, because the cases of one sequence are correlated."""
    mean = float(values.mean())
    _, clusters = np.unique(sequences, return_inverse=True)
    residual_sums = np.bincount(clusters, values - mean)
    cluster_count = len(residual_sums)
    margin = 1.0
    if cluster_count > 1:
        variance_of_sum = residual_sums @ residual_sums / (1 - 1 / cluster_count)
        margin = _Z_95 * float(np.sqrt(variance_of_sum)) / len(values)
    return Estimate(mean, max(0.0, mean - margin), min(1.0, mean + margin))


def _tune_settings(
    log: Events, holdout: float, topn: int, budget_seconds: float, user_options: Keywords
) -> tuple[Keywords, float]:
    """Return the settings and the recency with the highest validation NDCG. The defaults are tried first."""
    deadline = time.perf_counter() + budget_seconds
    training_events, cases = _split_by_time(log, holdout)
    corpus = Corpus(training_events.encode())
    trials = [trial for trial in TUNING_TRIALS if trial.keys().isdisjoint(user_options)]
    best_ndcg = -1.0
    best_settings: Keywords = {}
    best_recency = RECENCY
    max_trial_seconds = 0.0
    for trial in [{}, *trials]:
        start_time = time.perf_counter()
        if start_time + 2 * max_trial_seconds > deadline:  # a trial can take twice as long as any before it
            break
        settings = best_settings | trial
        with suppress_output():
            model = Word2Vec(corpus, **user_options | settings)
        ndcg_by_recency = {}
        for recency in RECENCY_CANDIDATES:
            rankings = _iter_model_rankings(model, log, cases, topn, recency)
            ndcg_by_recency[recency] = _compute_metrics(rankings, cases).ndcg.mean
        recency, ndcg = max(ndcg_by_recency.items(), key=lambda item: item[1])
        max_trial_seconds = max(max_trial_seconds, time.perf_counter() - start_time)
        log_info(f"Validation NDCG {ndcg:.3f} with {settings or 'the defaults'} and recency {recency}.")
        if ndcg > best_ndcg:
            best_ndcg = ndcg
            best_settings = settings
            best_recency = recency
    return best_settings, best_recency
