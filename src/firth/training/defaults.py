"""Chooses values for the settings that are None, from statistics of the corpus. docs/training.md lists the rules.

Each model type's `Objective` supplies its own rules. This module applies them, and has the formulas that they share.
"""

from dataclasses import replace

import numpy as np

from firth.training.corpus_stats import CorpusStats
from firth.training.settings import Keywords, Settings, SettingsT

DEFAULT_MIN_ALPHA = 1e-4
MIN_UPDATE_SCALE = 0.25  # of the learning rate. With less, an update's new words would hardly move
MAX_REPEATS = 2  # occurrences of a word in its own window, above which the learning rate is reduced
WHOLE_DOCUMENT_RADIUS = 20  # the radius that the rules assume for window="all"


def resolve_settings(
    settings: SettingsT, stats: CorpusStats, new_fraction: float = 1.0, is_continued: bool = False
) -> SettingsT:
    """Return `settings` with a value for each None that the model type has a rule for.

    Args:
        settings: The user's settings.
        stats: Statistics of the corpus to train on.
        new_fraction: For an update, the corpus's fraction of all tokens so far. It scales the learning rate, so that
            a little new text does not overwrite what the model has learned.
        is_continued: Whether training starts from existing vectors.
    """
    objective_class = settings.load_objective()
    resolved = _fill_unset(settings, objective_class.choose_defaults(settings, stats, is_continued))
    alpha = settings.alpha or objective_class.choose_alpha(resolved, stats)
    if new_fraction != 1:
        scale = max(MIN_UPDATE_SCALE, new_fraction)
        alpha = round(alpha * scale, 9) or 1e-9
    alpha = max(alpha, settings.min_alpha or 0)
    return _fill_unset(replace(resolved, alpha=alpha), {"min_alpha": min(DEFAULT_MIN_ALPHA, alpha)})


def _fill_unset(settings: SettingsT, values: Keywords) -> SettingsT:
    return replace(settings, **{name: value for name, value in values.items() if getattr(settings, name) is None})


def round_significant(value: float, digits: int) -> float:
    """Round to `digits` significant digits, so that a chosen setting is short to print and to type."""
    return float(f"{value:.{digits}g}")


def choose_sample(stats: CorpusStats, divisor: float) -> float:
    """Return the subsampling threshold, which is lower for a larger corpus and a larger `divisor`."""
    threshold = np.clip(0.2 / np.sqrt(stats.token_count), 1e-5, 1e-4) / divisor
    return max(round_significant(threshold, 1), compute_min_sample(stats))


def compute_min_sample(stats: CorpusStats) -> float:
    """Return the mean relative frequency. With this threshold, a small, uniform vocabulary is not subsampled."""
    return round_significant(1 / len(stats.counts), 1)


def choose_epochs(stats: CorpusStats, at_ten_million: int, exponent: float = 0.3, minimum: int = 2) -> int:
    """Scale the epochs for ten million tokens by a power law. At exponent 0.3, a tenth of the text doubles them."""
    epochs = round(at_ten_million * (1e7 / stats.token_count) ** exponent)
    return int(np.clip(epochs, minimum, 100))


def reduce_alpha_for_repeats(alpha: float, settings: Settings, stats: CorpusStats) -> float:
    """Lower `alpha` where tokens repeat within a window: their gradients add up in one row, which can diverge."""
    excess = stats.compute_mean_repeats(get_radius(settings)) / MAX_REPEATS
    return alpha if excess <= 1 else round_significant(alpha / excess**2, 2)


def get_radius(settings: Settings) -> int:
    """Return the window radius of settings whose `window` has been chosen."""
    assert settings.window is not None
    return WHOLE_DOCUMENT_RADIUS if settings.window == "all" else settings.window
