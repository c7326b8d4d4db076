"""Commands that recommend next items, and that evaluate recommendations."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from firth.cli.corpora import (
    READING_GROUP,
    CorpusPaths,
    get_non_default_fields,
    identify_input_files,
    parse_corpus_arguments,
)
from firth.cli.loading import Switch
from firth.cli.output import JsonFlag, OverwriteFlag, print_json, print_table
from firth.cli.query import DEFAULT_SEARCH_FLAGS, SearchFlags, print_ranking, ranking_to_json
from firth.cli.train import SETTINGS
from firth.options.reading import SourceOptions
from firth.options.vectors import NAME_OPTIONS
from firth.storage.outputs import check_output, identify_files
from firth.training.settings import Word2VecSettings
from firth.utils.errors import FirthError
from firth.utils.messages import log_info


def recommend(
    model: Path,
    /,
    *history: str,
    histories: Path | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: OverwriteFlag = False,
    recency: float | None = None,
    popularity: float | None = None,
    repeats: Switch = False,
    names: Path | None = None,
    name_columns: tuple[str, str] | None = None,
    json: JsonFlag = False,
    search_flags: SearchFlags = DEFAULT_SEARCH_FLAGS,
    read_options: Annotated[SourceOptions | None, READING_GROUP] = None,
) -> None:
    """Show the items that are most likely to come next.

    Args:
        model: A model from `firth train`.
        history: The items so far, oldest first.
        histories: Recommend for every sequence of this file instead. It is read with the options of the model's
            corpus, unless you override them.
        output: With --histories: a .csv, .tsv, .jsonl or .parquet file, with a line for each recommendation.
        recency: The weight of an item relative to the next one, from 0 to 1. By default 0.3.
        popularity: The weight of an item's frequency. By default 1; 0 ignores frequency.
        repeats: Also recommend items that are in the history.
        names: A table of keys and their titles.
        name_columns: That table's column of keys and its column of titles, where they are ambiguous.
    """
    import firth
    from firth.vectors.neighbor_files import get_neighbors_output_type, write_neighbors

    if bool(history) == bool(histories) or bool(histories) != bool(output):
        raise FirthError("Give either the items of one history, or --histories FILE and -o FILE.")
    inputs = identify_files(model, names) | identify_input_files(
        [histories] if histories else [], search_flags, read_options
    )
    if output:
        check_output(output, get_neighbors_output_type(output), inputs, overwrite=overwrite)
    word2vec = firth.Word2Vec.load(model)
    user_read_options = get_non_default_fields(read_options)
    # Options such as --encoding also apply to the --names table.
    name_options = {name: value for name, value in user_read_options.items() if names and name in NAME_OPTIONS}
    unused = user_read_options.keys() - name_options.keys()
    if unused and not histories:
        raise FirthError(f"--{min(unused).replace('_', '-')} applies only with --histories. Omit it.")
    items = word2vec.wv.with_names(names, name_columns=name_columns, **name_options) if names else word2vec.wv
    options = search_flags.to_options(items)
    if recency is not None:
        options["recency"] = recency
    if popularity is not None:
        options["popularity"] = popularity

    if histories and output:
        reader_config = word2vec.state.metadata.reading
        corpus = firth.Corpus.from_reader_config(
            histories, reader_config, tokenizer=items.tokenizer, **user_read_options
        )
        history_ids = corpus.document_ids or list(range(len(corpus)))
        results = zip(history_ids, word2vec.recommend(list(corpus), repeats=repeats, **options), strict=True)
        row_count = write_neighbors(output, [*history_ids, *items], results, inputs, items.names, overwrite=overwrite)
        log_info(f"Wrote {row_count:,} recommendations for {len(history_ids):,} histories to {output}.")
        return
    ranking = word2vec.recommend(list(history), repeats=repeats, **options)
    if json:
        print_json(ranking_to_json(ranking, items))
    else:
        print_ranking(ranking, items, "next", "score")


def evaluate_recommendations(
    events: CorpusPaths,
    /,
    *,
    topn: Annotated[int, Parameter(alias="-n")] = 10,
    holdout: float = 0.1,
    tune: float = 0,
    json: JsonFlag = False,
    read_options: Annotated[SourceOptions | None, READING_GROUP] = None,
    settings: Annotated[Word2VecSettings | None, SETTINGS] = None,
) -> None:
    """Score next-item prediction on a log's latest events, against co-occurrence and popularity baselines.

    Args:
        topn: The number of recommendations per prediction.
        holdout: The fraction of the events that is held out.
        tune: Tune settings on a validation split for up to this many seconds. Explicit settings are not tuned.
    """
    from firth.analysis.next_item import evaluate_recommendations

    source, options = parse_corpus_arguments(events, read_options)
    report = evaluate_recommendations(
        source, topn=topn, holdout=holdout, tune=tune, **options, **get_non_default_fields(settings)
    )
    if json:
        scores = {
            method: {"hit_rate": metrics.hit_rate._asdict(), "ndcg": metrics.ndcg._asdict()}
            for method, metrics in report.scores.items()
        }
        summary = {"cases": report.cases, "topn": report.topn, "settings": report.settings, "recency": report.recency}
        print_json({**summary, "scores": scores})
        return
    print(f"{report.cases:,} held-out events, with 95% intervals:\n")
    rows = [(method, str(metrics.hit_rate), str(metrics.ndcg)) for method, metrics in report.scores.items()]
    print_table(rows, ("", f"hit rate at {topn}", "NDCG"))
    if tune:
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in report.settings.items())
        print(f"\nTrain with {flags or 'the defaults'}, and recommend with --recency {report.recency}.")


COMMANDS = [recommend, evaluate_recommendations]
