"""Commands that read a corpus without training, and the corpus arguments that all commands share."""

import re
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, validators

from firth.cli.output import JsonFlag, OverwriteFlag, print_json, print_table
from firth.options.reading import CorpusOptions, PhraseOptions, ReadOptions, SourceOptions
from firth.storage.header import read_file_type
from firth.storage.outputs import NO_INPUTS, FileIdentities, check_output, identify_files
from firth.utils.errors import FirthError
from firth.utils.messages import log_info

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from firth.corpus import Corpus

READING_GROUP = Parameter(name="*", group=Group("Reading"))  # name="*" makes one flag per dataclass field
CorpusPaths = Annotated[
    list[str],
    Parameter(name="CORPUS", help="Files, directories, globs or a saved corpus; - is standard input."),
]
Workers = Annotated[int | None, Parameter(help="Threads. By default, the cores that this process may use.")]
PositiveInt = Annotated[int, Parameter(validator=validators.Number(gte=1))]


def get_non_default_fields(options: "DataclassInstance | None") -> dict[str, Any]:
    """Return the fields of `options` that differ from their defaults, as keyword arguments."""
    if options is None:
        return {}
    defaults = {field.name: field.default for field in fields(options)}
    return {name: getattr(options, name) for name, default in defaults.items() if getattr(options, name) != default}


def parse_corpus_arguments(
    paths: Sequence[str | Path], options: SourceOptions | None
) -> tuple[list[Path], dict[str, Any]]:
    """Convert command-line arguments to the source and the keyword arguments of `Corpus`."""
    from firth.corpus import Phrases

    if not paths or "" in paths:
        raise FirthError("Name a corpus: a file, a directory, a glob, or - for standard input.")
    arguments = get_non_default_fields(options)
    if phrases_path := arguments.pop("phrases_file", None):
        arguments["phrases"] = Phrases.load(phrases_path)
    if stop_word_arguments := arguments.get("stop_words"):
        arguments["stop_words"] = [word for text in stop_word_arguments for word in _parse_stop_words(text)]
    return [Path(path) for path in paths], arguments


def _parse_stop_words(argument: str) -> list[str]:
    """Return the words of one --stop-words `argument`, which is either a path or a list of words."""
    from firth.readers.key_lists import load_keys

    looks_like_path = re.search(r"[/\\].|\.txt$", argument)  # so that a mistyped path raises
    if Path(argument).is_file() or looks_like_path:
        return list(load_keys(Path(argument)))
    return _split_words([argument])


def _split_words(arguments: Sequence[str]) -> list[str]:
    """Split `arguments` at commas and whitespace."""
    return " ".join(arguments).replace(",", " ").split()


def read_corpus(paths: Sequence[str | Path], options: SourceOptions | None, workers: int | None = None) -> "Corpus":
    from firth.corpus import Corpus

    source, arguments = parse_corpus_arguments(paths, options)
    return Corpus(source, workers=workers, **arguments)


def identify_input_files(paths: Sequence[str | Path], *option_groups: "DataclassInstance | None") -> FileIdentities:
    """Identify the files in `paths` and in `option_groups`, such as stop words, so that no output replaces one."""
    from firth.readers.files import find_files, identify_file

    inputs = NO_INPUTS.union(*(identify_file(file) for path in paths for file in find_files(path)))
    for options in map(get_non_default_fields, option_groups):
        inputs |= identify_files(*(value for value in options.values() if isinstance(value, Path)))
        inputs |= identify_files(*options.get("stop_words", ()), options.get("freeze"))
    return inputs


def check_store_output(output: Path, file_type: str, inputs: FileIdentities, overwrite: bool, size: int = 0) -> None:
    """Raise, before any long computation, if a Firth file of `file_type` could not be written to `output`."""
    from firth.storage.store import get_output_type

    check_output(output, get_output_type(output, file_type), inputs, size, overwrite=overwrite)


def encode(
    corpus: CorpusPaths,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="The file to write.")],
    overwrite: OverwriteFlag = False,
    read_options: Annotated[ReadOptions | None, READING_GROUP] = None,
    workers: Workers = None,
) -> None:
    """Read a corpus once, and save it as ids for any number of runs."""
    check_store_output(output, "corpus", identify_input_files(corpus, read_options), overwrite)
    read_corpus(corpus, read_options, workers).save(output, overwrite=overwrite)
    log_info(f"Saved {output}. Train on it with: firth train {output} -o MODEL")


def vocabulary(
    corpus: CorpusPaths,
    /,
    *,
    min_count: Annotated[PositiveInt, Parameter(help="List only the tokens that occur this often.")] = 1,
    top: Annotated[PositiveInt | None, Parameter(help="List only this many.")] = None,
    read_options: Annotated[ReadOptions | None, READING_GROUP] = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """List the tokens of a corpus with their counts, most frequent first."""
    encoded = read_corpus(corpus, read_options, workers)
    counts = encoded.counts[encoded.counts >= min_count][:top].tolist()  # keys are sorted by descending count
    token_count = len(encoded.ids)
    key_count = len(encoded.keys)
    dropped_fraction = 1 - sum(counts) / token_count if token_count else 0.0
    log_info(f"Listing {len(counts):,} of {key_count:,} keys, which drops {dropped_fraction:.1%} of the tokens.")
    rows = list(zip(encoded.keys, counts, strict=False))
    if json:
        totals = {"documents": len(encoded), "tokens": token_count, "distinct": key_count, "dropped": dropped_fraction}
        print_json({**totals, "vocabulary": [{"key": key, "count": count} for key, count in rows]})
    else:
        print_table(rows, ("key", "count"))


def phrases(
    corpus: CorpusPaths,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", help="Save the phrases, for --phrases-file.")] = None,
    overwrite: OverwriteFlag = False,
    top: Annotated[PositiveInt | None, Parameter(help="List only this many. All are saved.")] = None,
    phrase_options: Annotated[PhraseOptions | None, Parameter(name="*", group=Group("Phrases"))] = None,
    read_options: Annotated[CorpusOptions | None, READING_GROUP] = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """List the phrases of a corpus, such as new_york, best first. CORPUS may also be a file of saved phrases."""
    from firth.corpus import Phrases

    if output:
        check_store_output(output, "phrases", identify_input_files(corpus, read_options), overwrite)
    if len(corpus) == 1 and read_file_type(corpus[0]) == "phrases":
        unused = get_non_default_fields(phrase_options) | get_non_default_fields(read_options)
        if unused:
            raise FirthError(f"{corpus[0]} holds phrases that are already learned, so {min(unused)} cannot apply.")
        learned_phrases = Phrases.load(corpus[0])
    else:
        settings = asdict(phrase_options or PhraseOptions())
        settings["connector_words"] = _split_words(settings["connector_words"])
        learned_phrases = Phrases(read_corpus(corpus, read_options, workers), workers=workers, **settings)
    if output:
        learned_phrases.save(output, overwrite=overwrite)
    top_phrases = list(islice(learned_phrases, top))
    if json:
        print_json([{"phrase": phrase.key, **phrase._asdict()} for phrase in top_phrases])
    else:
        rows = [(phrase.key, phrase.count, phrase.score) for phrase in top_phrases]
        print_table(rows, ("phrase", "count", "score"))


COMMANDS = [phrases, encode, vocabulary]
