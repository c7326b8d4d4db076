"""Plots of one word across the periods of a corpus comparison."""

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

import numpy as np
from matplotlib.axes import Axes

from firth.analysis import Comparison
from firth.analysis.stability import DEFAULT_LEVEL
from firth.utils.errors import FirthError
from firth.utils.keys import is_key
from firth.utils.validation import validate_int
from firth.vectors import Key
from firth.visualization.figure import (
    COLORS,
    LINE_COLOR,
    TEXT_COLOR,
    ArtistProperties,
    LabelFormatter,
    Plot,
    create_figure,
)

_MARKERS = "osD^vP<X>*"  # one per color, to distinguish the lines in grayscale
_CHARACTER_WIDTH = 0.085  # inches
_COLUMN_GAP = 0.5  # inches


def periods(comparison: Comparison, key: Key, topn: int = 10) -> Plot:
    """List a word's nearest neighbors in one column per period. Lines connect neighbors that persist.

    Args:
        comparison: The result of `firth.compare` for corpora.
        key: The word.
        topn: The number of neighbors per period, at most 50.

    Returns:
        The figure. Its title states whether the change is significant.

    Example:
        >>> firth.plot.periods(changes, "war", topn=5).save("neighbors.pdf")
    """
    _validate_comparison(comparison)
    change = comparison.change(key)
    topn = validate_int(topn, "topn", 1, 50)
    columns = [[neighbor for neighbor, _ in ranking] for ranking in comparison.neighbors(key, topn)]
    texts = [*comparison.names, *(neighbor for column in columns for neighbor in column)]
    formatter = LabelFormatter([change.key, *texts])
    text_width = _CHARACTER_WIDTH * max(12, *map(len, formatter.format_keys(texts)))
    column_width = text_width + _COLUMN_GAP

    # The data coordinates are x = period index and y = rank. The column headers are at negative y.
    figure, axes = create_figure(max(4.5, column_width * len(columns)), 1.3 + 0.26 * topn)
    regular: ArtistProperties = {"ha": "center", "va": "center", "color": TEXT_COLOR}
    bold: ArtistProperties = regular | {"fontweight": "bold"}
    for period, (name, count, column) in enumerate(zip(comparison.names, change.counts, columns, strict=True)):
        axes.text(period, -1.9, formatter.format_key(name), **bold, **formatter.style)
        axes.text(period, -1.1, f"{count:,} uses", fontsize=8, **regular)
        for rank, neighbor in enumerate(column):
            is_new = period > 0 and neighbor not in columns[period - 1]
            style: ArtistProperties = bold | {"color": COLORS[0]} if is_new else regular
            axes.text(period, rank, formatter.format_key(neighbor), **style, **formatter.style)
    line_inset = text_width / column_width / 2
    for period, (column, next_column) in enumerate(pairwise(columns)):
        for neighbor in set(column) & set(next_column):
            ranks = [column.index(neighbor), next_column.index(neighbor)]
            axes.plot([period + line_inset, period + 1 - line_inset], ranks, color=LINE_COLOR, linewidth=1)
    axes.axhline(-0.6, color=TEXT_COLOR, linewidth=0.6)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(topn - 0.5, -2.4), xticks=[], yticks=[])
    axes.set_xlabel("Nearest first. Bold ones are new in their period.", fontsize=8, color=TEXT_COLOR)
    _set_significance_title(axes, comparison, key, formatter)
    return figure


def timeline(
    comparison: Comparison, key: Key, others: Key | Iterable[Key] | None = None, level: float = DEFAULT_LEVEL
) -> Plot:
    """Plot a word's cosine similarity with other words in each period, with confidence intervals.

    Args:
        comparison: The result of `firth.compare` for corpora.
        key: The word.
        others: Up to 10 words to compare it with. By default, its two nearest neighbors in the first and last periods.
        level: The confidence level of the intervals.

    Returns:
        The figure. Its title states whether the change is significant.

    Example:
        >>> firth.plot.timeline(changes, "war", ["peace", "army"]).save("similarities.pdf")
    """
    _validate_comparison(comparison)
    stored_key = comparison.change(key).key
    if others is None:
        rankings = [ranking for ranking in comparison.neighbors(key, 2) if ranking]
        others = [neighbor for ranking in rankings[:1] + rankings[-1:] for neighbor, _ in ranking]
    requested_keys = cast(Iterable[Key], [others] if is_key(others) else others)
    other_keys = list(dict.fromkeys(comparison.change(other).key for other in requested_keys))
    if not 0 < len(other_keys) <= len(COLORS):
        raise FirthError(f"A timeline has lines for 1 to {len(COLORS)} words, but others has {len(other_keys)}.")
    formatter = LabelFormatter([stored_key, *other_keys, *comparison.names])
    period_count = len(comparison.names)
    period_indices = np.arange(period_count)

    figure, axes = create_figure(max(6.4, 2.5 + 0.35 * period_count), 4)
    lines = []
    has_data = False
    for index, other_key in enumerate(other_keys):
        intervals = comparison.similarity(key, other_key, level)  # None for a period where a word is too rare
        mean, low, high = np.array([interval[:3] if interval else [np.nan] * 3 for interval in intervals]).T
        # Shift each line horizontally, so that error bars do not overlap.
        x_offset = (index - (len(other_keys) - 1) / 2) * min(0.03 * period_count, 0.4) / len(other_keys)
        line = axes.errorbar(
            period_indices + x_offset,
            mean,
            [mean - low, high - mean],
            color=COLORS[index],
            marker=_MARKERS[index],
            markersize=5,
            elinewidth=1,
            capsize=2,
        )
        lines.append(line)
        has_data |= any(intervals)
    if not has_data:
        raise FirthError(f"In no period are both {stored_key!r} and any of {other_keys} frequent enough for a cosine.")

    tick_labels = formatter.format_keys(comparison.names)
    needs_rotation = period_count * max(map(len, tick_labels)) > 45
    tick_style: ArtistProperties = {"rotation": 45, "ha": "right"} if needs_rotation else {}
    axes.set_xticks(period_indices, tick_labels, **tick_style, **formatter.style)
    axes.set(xlim=(-0.3, period_count - 0.7), ylabel=f"cosine corrected for noise, with {level:.0%} interval")
    axes.grid(axis="y", color=LINE_COLOR, alpha=0.35)
    formatter.add_legend(axes, lines, other_keys)
    _set_significance_title(axes, comparison, key, formatter)
    return figure


def _validate_comparison(comparison: object) -> None:
    if not isinstance(comparison, Comparison):
        raise FirthError(
            f"comparison must be the result of firth.compare for corpora, not {type(comparison).__name__}. "
            "A comparison of two models has no estimate of the sampling noise."
        )


def _set_significance_title(axes: Axes, comparison: Comparison, key: Key, formatter: LabelFormatter) -> None:
    """State the test result, because neighbor lists differ between periods even when nothing has changed."""
    change = comparison.change(key)
    if change.significant:
        result = f"a significant change at a false discovery rate of {comparison.fdr:g}"
    elif change.q is None:
        result = "too rare to test"
    else:
        result = f"no significant change (q = {change.q:.2f})"
    title = f"{formatter.format_key(change.key)}: {result}"
    axes.set_title(title, loc="left", color=TEXT_COLOR, fontsize=10, **formatter.style)
