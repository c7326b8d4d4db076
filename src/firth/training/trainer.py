"""The training loop: it consumes a backend's rounds, records the loss, detects divergence and calls the callbacks."""

import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.training.backend import Backend
from firth.training.history import Epoch, RunState
from firth.training.model_state import ModelMetadata
from firth.training.settings import Settings
from firth.utils.errors import FirthError
from firth.utils.progress import Progress
from firth.utils.threads import get_thread_count, ordered_map
from firth.vectors.geometry import iter_row_blocks

# A run has diverged if its mean loss exceeds these multiples of an untrained model's.
MAX_LOSS_RATIO = 10
MAX_FINAL_LOSS_RATIO = 2  # for the last epoch
EXAMPLE_COUNT_SMOOTHING = 100  # added to the example count in that test, because the loss of a few examples is noisy
MAX_ABS_WEIGHT = 1e15  # its square still fits in float32


def train(
    backend: Backend,
    metadata: ModelMetadata,
    corpus: EncodedCorpus,
    state: RunState,
    on_epoch: Callable[[], bool],
    on_round: Callable[[], None],
) -> None:
    """Train to the end of the schedule, or until `on_epoch` returns True.

    `on_round` is called between rounds wherever a checkpoint is possible. `state` is updated before each callback.
    """
    settings = metadata.settings
    total_rounds = state.rounds * settings.epochs
    completed_tokens = corpus.tokens * state.done // state.rounds
    has_examples = state.done > 0
    with closing(Progress("Training", "words", corpus.tokens * settings.epochs, completed_tokens)) as progress:
        round_start_time = time.perf_counter()
        for stats in backend.train_rounds():
            _check_loss(stats.loss, stats.examples, MAX_LOSS_RATIO * backend.baseline_loss, settings)
            has_examples |= stats.examples > 0
            state.done += 1
            state.loss += stats.loss
            state.examples += stats.examples
            state.seconds += time.perf_counter() - round_start_time

            epoch = math.ceil(state.done / state.rounds)
            progress.advance(stats.tokens, f"Epoch {epoch}/{settings.epochs}", f"loss {state.mean_loss:.3f}")
            if state.done % state.rounds == 0:
                is_last_epoch = state.done == total_rounds
                max_ratio = MAX_FINAL_LOSS_RATIO if is_last_epoch else MAX_LOSS_RATIO
                _check_loss(state.loss, state.examples, max_ratio * backend.baseline_loss, settings)
                _record_epoch(state)
                if on_epoch() or is_last_epoch:
                    break
            if backend.can_pause:
                on_round()
            round_start_time = time.perf_counter()
    if not has_examples:
        raise _make_no_examples_error(metadata, corpus.get_sample())


def _record_epoch(state: RunState) -> None:
    """Append the completed epoch to the history, and reset the per-epoch totals."""
    state.history.append(Epoch(len(state.history) + 1, state.mean_loss, state.seconds))
    state.loss = 0.0
    state.examples = 0
    state.seconds = 0.0


def _make_no_examples_error(metadata: ModelMetadata, corpus: EncodedCorpus) -> FirthError:
    is_in_vocabulary = metadata.vocabulary.rows[corpus.ids] >= 0
    cumulative_counts = np.append(0, np.cumsum(is_in_vocabulary))
    words_per_span = np.diff(cumulative_counts[corpus.spans])
    if metadata.documents or words_per_span.max() > 1:
        return FirthError(
            f"There is nothing to learn from: sample={metadata.settings.sample:g} thinned out every pair. Try sample=0."
        )
    return FirthError(
        "There is nothing to learn from: no document has two words of the vocabulary, and a word is learned from its "
        "neighbors within a document."
    )


def check_weights(weights: np.ndarray, settings: Settings) -> None:
    """Raise the divergence error if a weight is NaN or its magnitude reaches MAX_ABS_WEIGHT."""

    def is_in_range(block: np.ndarray) -> bool:
        return -MAX_ABS_WEIGHT < block.min() <= block.max() < MAX_ABS_WEIGHT

    blocks = (weights[rows] for rows in iter_row_blocks(*weights.shape))
    if not all(ordered_map(is_in_range, blocks, get_thread_count(settings.workers))):
        raise _make_divergence_error(settings)


def _check_loss(total_loss: float, example_count: float, max_mean_loss: float, settings: Settings) -> None:
    if not total_loss <= max_mean_loss * (example_count + EXAMPLE_COUNT_SMOOTHING):  # also true for NaN
        raise _make_divergence_error(settings)


def _make_divergence_error(settings: Settings) -> FirthError:
    assert settings.alpha
    return FirthError(
        f"Training diverged: the learning rate alpha={settings.alpha:g} is too high for these settings. "
        f"Try a lower one, such as {min(0.025, settings.alpha / 4):g}."
    )
