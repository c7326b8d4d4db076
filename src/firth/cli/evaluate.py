"""`firth evaluate`: scores on analogy and word-similarity files."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from firth.cli.loading import DEFAULT_VECTOR_OPTIONS, Switch, VectorFlags, load_all_vectors
from firth.cli.output import JsonFlag, print_json, print_table


def evaluate(
    model: Path,
    files: list[Path] | None = None,
    /,
    *,
    related: Path | None = None,
    versus: list[Path] | None = None,
    common: Switch = False,
    method: Literal["add", "mul", "both"] = "add",
    sections: Switch = False,
    restrict_vocab: int = 300_000,
    case_insensitive: Annotated[bool, Parameter(negative="--case-sensitive")] = True,
    score_column: str | None = None,
    json: JsonFlag = False,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Score a model on analogy and word-similarity files, with the coverage of each score.

    Args:
        model: A model, or a vector file in any supported format.
        files: Files of analogies (four words a line) or of rated pairs (two words and a number).
        related: Score the ten nearest neighbors against this file, whose lines hold a word and its related words.
        versus: Another model for the same table. Repeat the flag for more.
        common: Score only the items that every model covers.
        method: Answer analogies by 3CosAdd, 3CosMul or both.
        sections: Also show each section of an analogy file.
        restrict_vocab: Use only this many of the most frequent words; 0 for all.
        case_insensitive: Match words in any letter case.
        score_column: The name or number of the ratings column, where a file is ambiguous.
    """
    from firth.evaluation import report

    paths = [model, *(versus or ())]
    models = dict(zip(report.make_model_names(paths), load_all_vectors(paths, vector_options), strict=True))
    scores = report.evaluate(
        models,
        files or (),
        related=related,
        method=method,
        restrict_vocab=restrict_vocab,
        case_insensitive=case_insensitive,
        common=common,
        score_column=score_column,
    )
    if json:
        print_json([score.to_json() for score in scores])
    else:
        header, *rows = scores.table(sections)
        print_table(rows, header)


COMMANDS = [evaluate]
