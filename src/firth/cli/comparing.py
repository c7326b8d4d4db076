"""`firth compare`: semantic change detection between corpora, or between two models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from firth.cli.corpora import (
    READING_GROUP,
    Workers,
    get_non_default_fields,
    identify_input_files,
    parse_corpus_arguments,
)
from firth.cli.loading import load_all_vectors, resolve_key
from firth.cli.output import JsonFlag, OverwriteFlag, check_csv_output, print_json, print_table, write_csv
from firth.options.reading import ReadOptions
from firth.options.vectors import VectorOptions
from firth.storage.outputs import FileIdentities, check_output, is_standard_output
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, log_info

if TYPE_CHECKING:
    from firth.analysis import Change, Comparison
    from firth.vectors import Key

_CORPUS_GROUP = Parameter(group=Group("With corpora"))
_PLOT_GROUP = Parameter(group=Group("Plots, with corpora"))
_NO_FLAG = Parameter(parse=False)
_MODEL_NAMES = ("A", "B")


@dataclass(frozen=True, kw_only=True)
class _CompareVectorOptions(VectorOptions):
    """`VectorOptions` without the flags that `ReadOptions` also defines, since a flag can be declared only once."""

    header: Annotated[bool | None, _NO_FLAG] = None
    encoding: Annotated[str, _NO_FLAG] = VectorOptions.encoding
    unicode_errors: Annotated[str, _NO_FLAG] = VectorOptions.unicode_errors


@dataclass(frozen=True)
class _OutputFlags:
    csv_path: Path | None
    plot_neighbors: Path | None
    plot_timeline: Path | None
    versus: list[str] | None
    json: bool
    overwrite: bool


def compare(
    first: Path,
    second: Path,
    /,
    *more: str,
    word: Annotated[list[str] | None, Parameter(alias="-w")] = None,
    topn: Annotated[int | None, Parameter(alias="-n")] = None,
    min_count: int | None = None,
    neighbors: int = 5,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
    fdr: Annotated[float | None, _CORPUS_GROUP] = None,
    runs: Annotated[int | None, _CORPUS_GROUP] = None,
    passage: Annotated[int | None, _CORPUS_GROUP] = None,
    vector_size: Annotated[int | None, _CORPUS_GROUP] = None,
    epochs: Annotated[int | None, _CORPUS_GROUP] = None,
    seed: Annotated[int | None, _CORPUS_GROUP] = None,
    workers: Annotated[Workers, _CORPUS_GROUP] = None,
    plot_neighbors: Annotated[Path | None, _PLOT_GROUP] = None,
    plot_timeline: Annotated[Path | None, _PLOT_GROUP] = None,
    versus: Annotated[list[str] | None, _PLOT_GROUP, Parameter(consume_multiple=True)] = None,
    read_options: Annotated[ReadOptions | None, READING_GROUP] = None,
    vector_options: Annotated[_CompareVectorOptions | None, Parameter(name="*", group=Group("Reading vectors"))] = None,
) -> None:
    """List the words whose usage differs significantly between corpora. Two models give only a ranking.

    Args:
        first: A corpus: a file, a directory or a glob. Or a model, or a vector file in any supported format.
        second: Another of the same type.
        more: Further corpora, in chronological order. After two models: words, as with --word.
        word: Show this word instead, significant or not. Repeat the flag for several.
        topn: Show this many words, significant or not. By default the significant ones, or 30 for models.
        min_count: Skip a word in a period where its count is lower. By default 10, or 20 for models.
        neighbors: The number of neighbors to show from each period.
        output: Also write the table to this .csv file.
        fdr: The false discovery rate. By default 0.05.
        runs: The number of models to train and average. By default 3.
        passage: Permute passages of about this many tokens, for corpora of a few long documents.
        vector_size: The vector size of the models.
        epochs: The number of epochs per run.
        seed: Makes the result reproducible.
        plot_neighbors: Plot the first word's neighbors in each period, to this .png, .svg or .pdf file.
        plot_timeline: Plot its similarity to other words over the periods, with intervals.
        versus: Those other words. By default, its neighbors in the first and last periods.
    """
    from firth.analysis.comparison import are_models

    outputs = _OutputFlags(output, plot_neighbors, plot_timeline, versus, json, overwrite)
    ranking_options = _drop_none(topn=topn, min_count=min_count, neighbors=neighbors)
    test_options = _drop_none(
        fdr=fdr, runs=runs, passage=passage, vector_size=vector_size, epochs=epochs, seed=seed, workers=workers
    )
    if get_non_default_fields(vector_options) or are_models([first, second]):
        plot_options = _drop_none(plot_neighbors=plot_neighbors, plot_timeline=plot_timeline, versus=versus)
        merged_options = _merge_vector_options(
            vector_options, test_options | plot_options | get_non_default_fields(read_options)
        )
        _check_outputs(outputs, 2, identify_input_files([first, second], vector_options))
        _compare_models([first, second], [*more, *(word or ())], merged_options, ranking_options, outputs)
    else:
        for text in more:
            if text.isalpha() and not Path(text).exists():
                raise FirthError(f"There is no corpus {text}. To query a word, write --word {text}.")
        paths, corpus_options = parse_corpus_arguments([first, second, *more], read_options)
        _check_outputs(outputs, len(paths), identify_input_files(paths, read_options))
        _compare_corpora(paths, word or [], ranking_options | test_options | corpus_options, outputs)


def _compare_models(
    paths: list[Path], words: list[str], vector_options: VectorOptions, options: dict[str, Any], outputs: _OutputFlags
) -> None:
    from firth import analysis

    models = load_all_vectors(paths, vector_options)
    keys = [resolve_key(models[0], text) for text in words]
    changes = analysis.compare(models, words=keys or None, **options)
    _write_changes(changes, _MODEL_NAMES, outputs)
    _print_changes(changes, _MODEL_NAMES, None, outputs)


def _compare_corpora(paths: list[Path], words: list[str], options: dict[str, Any], outputs: _OutputFlags) -> None:
    from firth import analysis

    comparison = analysis.compare(paths, words=words or None, **options)
    assert isinstance(comparison, analysis.Comparison)
    changes = [change for change in comparison if change.significant or words or "topn" in options]
    _write_changes(changes, comparison.names, outputs)
    try:
        _save_plots(comparison, outputs)
    finally:  # the results are printed even if a plot fails
        _print_changes(changes, comparison.names, comparison, outputs)


def _drop_none(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _merge_vector_options(options: VectorOptions | None, corpus_flags: dict[str, Any]) -> VectorOptions:
    """Apply the `corpus_flags` that vector files also take, such as --encoding. Any other one raises."""
    unsupported = [name for name in corpus_flags if not hasattr(_CompareVectorOptions, name)]
    if unsupported:
        raise FirthError(f"--{min(unsupported).replace('_', '-')} applies only to corpora, and these are models.")
    return replace(options or VectorOptions(), **corpus_flags)


def _check_outputs(outputs: _OutputFlags, period_count: int, inputs: FileIdentities) -> None:
    """Raise before any training if an output could not be written."""
    if outputs.csv_path:
        check_csv_output(outputs.csv_path, _make_csv_header(period_count), inputs, outputs.overwrite)
    if outputs.versus is not None and not outputs.plot_timeline:
        raise FirthError("--versus applies only with --plot-timeline FILE.")
    if outputs.plot_neighbors and outputs.plot_neighbors == outputs.plot_timeline:
        raise FirthError(f"--plot-neighbors and --plot-timeline both name {outputs.plot_timeline}. Give two files.")
    for path in filter(None, (outputs.plot_neighbors, outputs.plot_timeline)):
        from firth.visualization import plot

        plot.validate_image_suffix(path)
        check_output(path, plot.PLOT_OUTPUT_TYPE, inputs, overwrite=outputs.overwrite)


def _save_plots(comparison: "Comparison", outputs: _OutputFlags) -> None:
    if not (outputs.plot_neighbors or outputs.plot_timeline):
        return
    from firth.visualization import plot

    if not comparison:
        raise FirthError("There is no word to plot. Name one with --word.")
    key = comparison[0].key
    if outputs.plot_neighbors:
        plot.periods(comparison, key).save(outputs.plot_neighbors, overwrite=outputs.overwrite)
        log_info(f"Wrote {outputs.plot_neighbors}.")
    if outputs.plot_timeline:
        plot.timeline(comparison, key, outputs.versus).save(outputs.plot_timeline, overwrite=outputs.overwrite)
        log_info(f"Wrote {outputs.plot_timeline}.")


def _write_changes(changes: "list[Change]", period_names: Sequence[str], outputs: _OutputFlags) -> None:
    if outputs.csv_path:
        rows = (_make_csv_row(change, period_names) for change in changes)
        write_csv(outputs.csv_path, _make_csv_header(len(period_names)), rows, outputs.overwrite)


def _make_csv_header(period_count: int) -> list[str]:
    suffixes = ["a", "b"] if period_count == 2 else range(1, period_count + 1)
    period_columns = [f"{prefix}_{suffix}" for prefix in ("count", "neighbors") for suffix in suffixes]
    return ["key", "score", "distance", "usual", *period_columns, "significant", "q", "from", "to"]


def _make_csv_row(change: "Change", period_names: Sequence[str]) -> list[object]:
    statistics = map(_round_statistic, (change.score, change.distance, change.usual))
    neighbors = map(_join_keys, change.neighbors)
    between = [period_names[period] for period in change.between]
    q = _round_statistic(change.q)
    return [change.key, *statistics, *change.counts, *neighbors, change.significant, q, *between]


def _round_statistic(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(value, 4)


def _join_keys(keys: "Iterable[Key]") -> str:
    return ", ".join(map(str, keys))


def _replace_nan(fields: Mapping[str, object]) -> dict[str, object]:
    """An untested word has NaN statistics, which JSON cannot represent."""
    return {name: None if isinstance(value, float) and math.isnan(value) else value for name, value in fields.items()}


def _print_changes(
    changes: "list[Change]", period_names: Sequence[str], comparison: "Comparison | None", outputs: _OutputFlags
) -> None:
    """Print JSON or a table. `comparison` is None for two models, which have no significance test."""
    if outputs.csv_path and is_standard_output(outputs.csv_path):
        return  # the CSV was already printed
    if outputs.json:
        print_json([_replace_nan(change._asdict()) for change in changes])
        return
    header = ["word", "score", "distance", "usual"]
    if comparison is not None:
        header.append("significant")
        print(_format_summary(comparison), end="\n\n" if changes else "\n")
    rows = []
    for change in changes:  # one row per period, because two lists of neighbors are too wide for one line
        cells = _format_statistics(change, has_test=comparison is not None)
        for name, count, neighbors in zip(period_names, change.counts, change.neighbors, strict=True):
            rows.append([*cells, escape_control(name), "" if count is None else count, _join_keys(neighbors)])
            cells = [""] * len(cells)
    if rows:
        print_table(rows, [*header, "in", "count", "neighbors"])


def _format_summary(comparison: "Comparison") -> str:
    outcome = {0: "nothing stands", 1: "1 stands"}.get(comparison.found, f"{comparison.found:,} stand")
    return (
        f"Of the {comparison.tested:,} words that could be tested, {outcome} out "
        f"at a false discovery rate of {comparison.fdr:g}."
    )


def _format_statistics(change: "Change", has_test: bool) -> list[str]:
    cells = [str(change.key), f"{change.score:5.1f}", f"{change.distance:8.2f}", f"{change.usual:5.2f}"]
    if not has_test:
        return cells
    if change.q is None:
        return [str(change.key), "", "", "", "not tested"]
    return [*cells, f"{'yes' if change.significant else 'no'} (q {max(change.q, 0.001):.3f})"]


COMMANDS = [compare]
