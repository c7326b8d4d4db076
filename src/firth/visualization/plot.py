"""Matplotlib plots of selected words: `firth.plot.neighborhood(model, "rabbit").save("rabbit.png")`.

Each function takes a model, `Vectors`, or the path of either, except that `periods` and `timeline` take a comparison of
corpora. A plot shows at most 200 words, in at most 10 colors.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, Unpack

import numpy as np

from firth.readers.arrays import iter_values
from firth.utils.errors import FirthError, import_optional
from firth.utils.keys import is_key
from firth.utils.messages import format_value
from firth.utils.validation import validate_int
from firth.vectors.inputs import to_vectors

import_optional("matplotlib", "plot")  # before the imports below, so that a missing extra gets an install command

from matplotlib.axes import Axes  # noqa: E402
from matplotlib.ticker import MaxNLocator  # noqa: E402

from firth.vectors import Key, Vectors, geometry  # noqa: E402
from firth.vectors.queries import Filters  # noqa: E402
from firth.visualization.comparison_plots import periods, timeline  # noqa: E402
from firth.visualization.figure import (  # noqa: E402
    COLORS,
    LINE_COLOR,
    PLOT_OUTPUT_TYPE,
    TEXT_COLOR,
    ArtistProperties,
    LabelFormatter,
    Plot,
    create_figure,
    validate_image_suffix,
)
from firth.visualization.label_placement import label_points  # noqa: E402
from firth.visualization.projection import compute_pca, compute_principal_axes  # noqa: E402
from firth.visualization.training_metadata import ModelSource, get_training_metadata  # noqa: E402

__all__ = [
    "PLOT_OUTPUT_TYPE",
    "Plot",
    "axis",
    "heatmap",
    "loss",
    "neighborhood",
    "pairs",
    "periods",
    "timeline",
    "validate_image_suffix",
    "words",
]

KeyOrKeys = Key | Iterable[Key]
_GroupName = TypeVar("_GroupName")
MAX_WORDS = 200
_MAX_ANNOTATED_SIZE = 16  # a heatmap with more rows or columns has a color bar instead of values in its cells


def words(model: ModelSource, keys: KeyOrKeys | Mapping[str, KeyOrKeys]) -> Plot:
    """Plot words on their first two principal components.

    Args:
        model: A model, `Vectors`, or the path of either.
        keys: The words, or a mapping of group names to words. Each group gets a color and a legend entry.

    Returns:
        The figure.

    Example:
        >>> firth.plot.words(model, {"animals": ["cat", "dog"], "colors": ["red", "blue"]}).save("words.png")
    """
    groups = keys if isinstance(keys, Mapping) else {"": keys}
    vectors, key_lists = _load_vectors(model, *groups.values())
    rows_by_group = {name: _get_unique_rows(vectors, group) for name, group in zip(groups, key_lists, strict=True)}
    return _plot_groups(vectors, rows_by_group, bold_rows=[], show_legend=isinstance(keys, Mapping))


def neighborhood(model: ModelSource, keys: KeyOrKeys, topn: int = 15, **filters: Unpack[Filters]) -> Plot:
    """Plot words and their nearest neighbors on the first two principal components, in one color per word.

    Args:
        model: A model, `Vectors`, or the path of either.
        keys: One query word, or up to 10.
        topn: The number of neighbors per query word.
        **filters: The search filters of `Vectors.most_similar`, such as `restrict_vocab`.

    Returns:
        The figure.

    Example:
        >>> firth.plot.neighborhood(model, ["piano", "river"], topn=10).save("neighbors.png")
    """
    vectors, [key_list] = _load_vectors(model, keys)
    topn = validate_int(topn, "topn", 1, MAX_WORDS - 1)
    query_rows = _get_unique_rows(vectors, key_list)
    query_keys = _get_keys(vectors, query_rows)
    neighbor_rows = vectors.search(query_keys, topn, **filters).rows  # padded with -1
    rows_by_group = {
        key: [row, *neighbors[neighbors >= 0].tolist()]
        for key, row, neighbors in zip(query_keys, query_rows, neighbor_rows, strict=True)
    }
    return _plot_groups(vectors, rows_by_group, bold_rows=query_rows, show_legend=False)


def pairs(model: ModelSource, pairs: Iterable[Sequence[Key]] | Mapping[Key, Key]) -> Plot:
    """Draw an arrow from the first word of each pair to the second, such as from a country to its capital.

    The x axis is the mean offset of the pairs. The y axis is the first principal component orthogonal to it.

    Args:
        model: A model, `Vectors`, or the path of either.
        pairs: Pairs of words, as a sequence, a mapping or a two-column data frame.

    Returns:
        The figure.

    Example:
        >>> firth.plot.pairs(model, [("france", "paris"), ("italy", "rome")]).save("capitals.svg")
    """
    # A data frame iterates over its column names, and its `values` over its rows.
    pair_list = list(pairs.items() if isinstance(pairs, Mapping) else getattr(pairs, "values", pairs))
    for pair in pair_list:
        if isinstance(pair, str | int) or len(pair) != 2:
            raise FirthError(f'Each pair is two words, such as ("france", "paris"), not {format_value(pair)}.')
    vectors, [key_list] = _load_vectors(model, [key for pair in pair_list for key in pair])
    rows = _get_unique_rows(vectors, key_list)
    pair_indices = np.array([[rows.index(vectors.get_row(key)) for key in pair] for pair in pair_list])
    unit_vectors = vectors.get_unit_vectors(rows)
    mean_offset = np.diff(unit_vectors[pair_indices], axis=1).mean(axis=0)
    x_direction = geometry.normalize_rows(mean_offset)[0]
    x = unit_vectors @ x_direction
    residuals = unit_vectors - np.outer(x, x_direction)
    positions = np.column_stack([x, residuals @ compute_principal_axes(residuals, 1)])

    figure, axes = _create_scatter_figure(len(positions), equal_aspect=False)
    arrows = list(positions[pair_indices])
    arrow_style = {"arrowstyle": "-|>", "color": LINE_COLOR, "shrinkA": 5, "shrinkB": 5, "linewidth": 1.2}
    for start, end in arrows:
        axes.annotate("", end, start, arrowprops=arrow_style, zorder=0)
    colors = [COLORS[0] if index in pair_indices[:, 0] else COLORS[1] for index in range(len(rows))]
    keys = _get_keys(vectors, rows)
    _draw_labeled_points(axes, LabelFormatter(keys), positions, keys, colors, lines=arrows)
    return figure


def heatmap(model: ModelSource, keys: KeyOrKeys, columns: KeyOrKeys | None = None) -> Plot:
    """Plot a matrix of cosine similarities.

    Args:
        model: A model, `Vectors`, or the path of either.
        keys: The words of the rows.
        columns: The words of the columns. By default, the same as `keys`.

    Returns:
        The figure.

    Example:
        >>> firth.plot.heatmap(model, ["cat", "dog", "red", "blue"]).save("cosines.pdf")
    """
    groups = [keys] if columns is None else [keys, columns]
    vectors, key_lists = _load_vectors(model, *groups)
    y_rows = _get_unique_rows(vectors, key_lists[0])
    x_rows = _get_unique_rows(vectors, key_lists[-1])
    cosines = vectors.get_unit_vectors(y_rows) @ vectors.get_unit_vectors(x_rows).T
    formatter = LabelFormatter(_get_keys(vectors, y_rows + x_rows))
    y_labels = formatter.format_keys(_get_keys(vectors, y_rows))
    x_labels = formatter.format_keys(_get_keys(vectors, x_rows))

    is_annotated = max(cosines.shape) <= _MAX_ANNOTATED_SIZE
    cell_inches = 0.48 if is_annotated else 0.2
    margin_inches = 0.4 if is_annotated else 1.5
    character_inches = 0.13
    width = cell_inches * len(x_rows) + character_inches * max(map(len, y_labels)) + margin_inches
    height = cell_inches * len(y_rows) + character_inches * max(map(len, x_labels)) + margin_inches
    figure, axes = create_figure(width, height, compress=True)
    image = axes.imshow(cosines, "RdBu", vmin=-1, vmax=1)
    if is_annotated:
        for (row, column), cosine in np.ndenumerate(cosines):
            color = "white" if abs(cosine) > 0.6 else TEXT_COLOR
            axes.text(column, row, f"{cosine:z.2f}", ha="center", va="center", fontsize=8, color=color)
    else:
        location = "top" if len(x_rows) > len(y_rows) else "right"
        color_bar = figure.colorbar(image, label="cosine", ticks=[-1, 0, 1], aspect=35, location=location)
        color_bar.ax.spines[:].set_visible(False)
    axes.set_yticks(range(len(y_rows)), y_labels, **formatter.style)
    axes.set_xticks(range(len(x_rows)), x_labels, rotation=90, **formatter.style)
    return figure


def axis(model: ModelSource, keys: KeyOrKeys, left: KeyOrKeys, right: KeyOrKeys) -> Plot:
    """Rank words along a semantic axis, by their cosine with the vector `right - left`.

    Args:
        model: A model, `Vectors`, or the path of either.
        keys: The words to rank.
        left: The negative pole: a word, or several words whose unit vectors are averaged.
        right: The positive pole, in the same form.

    Returns:
        The figure.

    Example:
        >>> firth.plot.axis(model, ["nurse", "pilot"], left="he", right="she").save("axis.png")
    """
    vectors, key_lists = _load_vectors(model, keys, left, right)
    rows, left_rows, right_rows = (_get_unique_rows(vectors, key_list) for key_list in key_lists)
    left_pole = vectors.get_unit_vectors(left_rows).mean(axis=0, keepdims=True)
    right_pole = vectors.get_unit_vectors(right_rows).mean(axis=0, keepdims=True)
    left_name = ", ".join(map(str, _get_keys(vectors, left_rows)))
    right_name = ", ".join(map(str, _get_keys(vectors, right_rows)))
    if np.allclose(left_pole, right_pole, atol=1e-6):
        raise FirthError(f"The two poles are the same vector: left={left_name!r}, right={right_name!r}.")
    scores = vectors.get_unit_vectors(rows) @ geometry.normalize_rows(right_pole - left_pole)[0]
    order = np.argsort(scores)
    scores = scores[order]
    ranked_keys = _get_keys(vectors, np.array(rows)[order])
    texts = [*ranked_keys, left_name, right_name]
    formatter = LabelFormatter(texts)

    max_label_length = max(map(len, formatter.format_keys(texts)))
    figure, axes = create_figure(max(7, 0.4 * max_label_length), 1.2 + 0.25 * len(rows))
    ranks = range(len(rows))
    colors = [COLORS[1] if score > 0 else COLORS[0] for score in scores]
    axes.hlines(ranks, 0, scores, colors, linewidth=1.2, alpha=0.5)
    axes.scatter(scores, ranks, 36, colors)
    axes.axvline(0, color=LINE_COLOR, linewidth=0.8, zorder=0)
    x_limit = 1.1 * (np.abs(scores).max() or 1)
    axes.set(xlim=(-x_limit, x_limit), ylim=(-0.7, len(rows) - 0.3), xlabel="cosine with the axis", axisbelow=True)
    axes.set_yticks(ranks, formatter.format_keys(ranked_keys), **formatter.style)
    axes.grid(axis="y", color=LINE_COLOR, alpha=0.25)
    title_style: ArtistProperties = formatter.style | {"fontweight": "bold"}
    axes.set_title(f"← {formatter.format_key(left_name)}", loc="left", color=COLORS[0], **title_style)
    axes.set_title(f"{formatter.format_key(right_name)} →", loc="right", color=COLORS[1], **title_style)
    return figure


def loss(model: ModelSource | Mapping[str, ModelSource]) -> Plot:
    """Plot the mean training loss of each epoch.

    Args:
        model: A trained model or its path, or a mapping of legend names to up to 10 of them.

    Returns:
        The figure.

    Example:
        >>> firth.plot.loss({"cbow": cbow_model, "skip-gram": skipgram_model}).save("loss.png")
    """
    models = model if isinstance(model, Mapping) else {"": model}
    _validate_group_count(len(models))
    figure, axes = create_figure(6.4, 4)
    for (name, source), color in zip(models.items(), COLORS, strict=False):
        losses = get_training_metadata(source).losses
        if not losses:
            raise FirthError(f"{name or 'This input'} has no training history: only a trained model has a loss curve.")
        marker = "o" if len(losses) <= 30 else ""
        axes.plot(range(1, len(losses) + 1), losses, color=color, marker=marker, markersize=4)
    axes.set(xlabel="epoch", ylabel="mean loss per example")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(color=LINE_COLOR, alpha=0.35)
    if isinstance(model, Mapping):
        LabelFormatter(models).add_legend(axes, list(axes.lines), models)
    return figure


def _load_vectors(model: ModelSource, *groups: KeyOrKeys) -> tuple[Vectors, list[list[Key]]]:
    """Return the word vectors, and each group as a list. A subword model gains rows for out-of-vocabulary keys."""
    key_lists = [list(iter_values([group] if is_key(group) else group)) for group in groups]
    vectors = to_vectors(model).with_composed_keys(key for key_list in key_lists for key in key_list)
    return vectors, key_lists


def _get_unique_rows(vectors: Vectors, keys: list[Key]) -> list[int]:
    """Return the rows of `keys` in order, without duplicates. Raise FirthError if they cannot be plotted."""
    rows = list(dict.fromkeys(vectors.get_rows(keys).tolist()))
    if not 0 < len(rows) <= MAX_WORDS:
        raise FirthError(f"A plot takes from 1 to {MAX_WORDS} words, not {len(rows):,}. For more, use the explorer.")
    for row in rows:
        if not vectors.norms[row]:
            raise FirthError(f"{format_value(vectors.index_to_key[row])} has a zero vector, which cannot be plotted.")
    return rows


def _get_keys(vectors: Vectors, rows: Iterable[int]) -> list[Key]:
    return [vectors.index_to_key[row] for row in rows]


def _validate_group_count(group_count: int) -> None:
    if not 0 < group_count <= len(COLORS):
        raise FirthError(f"A plot has colors for 1 to {len(COLORS)} groups, not {group_count}.")


def _plot_groups(
    vectors: Vectors, rows_by_group: Mapping[_GroupName, list[int]], bold_rows: list[int], show_legend: bool
) -> Plot:
    """Draw a PCA scatter plot. `bold_rows[i]` gets the color of group i, and any other row that of its first group."""
    _validate_group_count(len(rows_by_group))
    color_by_row = dict(zip(bold_rows, COLORS, strict=False))
    for rows, color in zip(rows_by_group.values(), COLORS, strict=False):
        for row in rows:
            color_by_row.setdefault(row, color)
    keys = _get_keys(vectors, color_by_row)
    all_rows = _get_unique_rows(vectors, keys)  # validates the total count
    positions = compute_pca(vectors.get_unit_vectors(all_rows))
    formatter = LabelFormatter([*keys, *rows_by_group])
    figure, axes = _create_scatter_figure(len(positions))
    if show_legend:
        handles = [axes.scatter([], [], 30, color) for color in COLORS[: len(rows_by_group)]]
        formatter.add_legend(axes, handles, rows_by_group)
    _draw_labeled_points(axes, formatter, positions, keys, list(color_by_row.values()), bold_count=len(bold_rows))
    return figure


def _create_scatter_figure(point_count: int, equal_aspect: bool = True) -> tuple[Plot, Axes]:
    """Return a figure whose area grows with `point_count`. It has no ticks: projected coordinates are arbitrary."""
    scale = max(1, np.sqrt(point_count / 45))
    figure, axes = create_figure(7.5 * scale, 5.2 * scale)
    axes.set(xticks=[], yticks=[], xmargin=0.1 if equal_aspect else 0.16, ymargin=0.08)
    if equal_aspect:
        axes.set_aspect("equal", "datalim")
    return figure, axes


def _draw_labeled_points(
    axes: Axes,
    formatter: LabelFormatter,
    positions: np.ndarray,
    keys: list[Key],
    colors: list[str],
    bold_count: int = 0,
    lines: Sequence[np.ndarray] = (),
) -> None:
    """Draw the points, with the first `bold_count` emphasized. Labels avoid `lines` where possible."""
    marker_sizes = np.where(np.arange(len(keys)) < bold_count, 60, 20)
    axes.scatter(positions[:, 0], positions[:, 1], marker_sizes, colors, linewidths=0)
    styles = [{"color": color, **formatter.style} for color in colors]
    for style in styles[:bold_count]:
        style.update(fontweight="bold", fontsize=12)
    label_points(axes, positions, formatter.format_keys(keys), styles, lines)
