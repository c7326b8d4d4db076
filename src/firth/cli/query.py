"""Commands that query word vectors: nearest neighbors, analogies and text distances."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from firth.cli.loading import DEFAULT_VECTOR_OPTIONS, Switch, VectorFlags, load_vectors, read_known_keys, resolve_key
from firth.cli.output import JsonFlag, OverwriteFlag, print_json, print_table
from firth.utils.errors import FirthError
from firth.utils.messages import log_info
from firth.utils.progress import Progress

if TYPE_CHECKING:
    from firth.vectors import Key, Vectors
    from firth.vectors.queries import Ranking


@Parameter(name="*", group="Choosing results")
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """Flags that every search takes.

    Args:
        topn: The number of results per query.
        min_score: Omit results with a lower score.
        restrict_vocab: Search only this many of the most frequent words.
        allow: A file of the only keys that may be results, one on each line.
        deny: A file of keys that are never results, one on each line.
    """

    topn: Annotated[int, Parameter(alias="-n")] = 10
    min_score: float | None = None
    restrict_vocab: int | None = None
    allow: Path | None = None
    deny: Path | None = None

    def to_options(self, vectors: "Vectors") -> dict[str, Any]:
        """Return the keyword arguments for a search of `vectors`, with the key files read."""
        return vars(self) | {"allow": read_known_keys(vectors, self.allow), "deny": read_known_keys(vectors, self.deny)}


DEFAULT_SEARCH_FLAGS = SearchFlags()


def similar(
    model: Path,
    words: list[str],
    /,
    *,
    contexts: Switch = False,
    json: JsonFlag = False,
    search_flags: SearchFlags = DEFAULT_SEARCH_FLAGS,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Show the nearest neighbors of each word.

    Args:
        model: A model, or a vector file in any supported format.
        words: Words, quoted phrases or ids.
        contexts: Show the words that occur near each word, instead of those that could replace it.
    """
    vectors = load_vectors(model, vector_options)
    keys = [resolve_key(vectors, word) for word in words]
    options = search_flags.to_options(vectors)
    if contexts:
        context_vectors = load_vectors(model, replace(vector_options, use="context"))
        rankings = [vectors.likely_contexts(key, context_vectors, **options) for key in keys]
    else:
        rankings = [vectors.most_similar(key, **options) for key in keys]
    if json:
        print_json({word: ranking_to_json(ranking, vectors) for word, ranking in zip(words, rankings, strict=True)})
        return
    relation, score_name = ("near", "probability") if contexts else ("like", "cosine")
    for index, (key, ranking) in enumerate(zip(keys, rankings, strict=True)):
        if index:
            print()
        print_ranking(ranking, vectors, f"{relation} {key}", score_name)


def analogy(
    model: Path,
    a: str,
    b: str,
    c: str,
    /,
    *,
    method: Literal["add", "mul"] = "add",
    json: JsonFlag = False,
    search_flags: SearchFlags = DEFAULT_SEARCH_FLAGS,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Answer "A is to B as C is to what?", as in: man king woman.

    Args:
        model: A model, or a vector file in any supported format.
        method: Add and subtract the similarities (3CosAdd), or multiply and divide them (3CosMul).
    """
    vectors = load_vectors(model, vector_options)
    first, second, third = (resolve_key(vectors, word) for word in (a, b, c))
    ranking = vectors.analogy(first, second, third, method=method, **search_flags.to_options(vectors))
    if json:
        print_json(ranking_to_json(ranking, vectors))
    else:
        print_ranking(ranking, vectors, f"{first} : {second} :: {third} : ?", "score")


def neighbors(
    model: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    overwrite: OverwriteFlag = False,
    keys: Path | None = None,
    search_flags: SearchFlags = DEFAULT_SEARCH_FLAGS,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Write the exact neighbors of every key, or of a list of keys, to a file.

    Args:
        model: A model, or a vector file in any supported format.
        output: A .csv, .tsv, .jsonl or .parquet file, with a line for each pair.
        keys: A file of the query keys, one on each line.
    """
    from firth.storage.outputs import check_output, identify_files
    from firth.vectors.neighbor_files import get_neighbors_output_type, write_neighbors

    inputs = identify_files(
        model, keys, search_flags.allow, search_flags.deny, vector_options.keys_file, vector_options.names
    )
    check_output(output, get_neighbors_output_type(output), inputs, overwrite=overwrite)
    vectors = load_vectors(model, vector_options)
    requested_keys = read_known_keys(vectors, keys, compose=True)  # None means all keys
    if requested_keys == []:
        raise FirthError(f"None of the keys in {keys} has a vector.")
    query_keys = requested_keys or vectors.index_to_key
    rankings = vectors.iter_neighbors(requested_keys, **search_flags.to_options(vectors))
    with closing(Progress("Searching", "keys", len(query_keys))) as progress:
        results = _track_progress(zip(query_keys, rankings, strict=True), progress)
        row_count = write_neighbors(
            output, vectors.index_to_key, results, inputs | vectors.inputs, vectors.names, overwrite=overwrite
        )
    log_info(f"Wrote {row_count:,} neighbors of {len(query_keys):,} keys to {output}.")


def _track_progress(results: "Iterable[tuple[Key, Ranking]]", progress: Progress) -> "Iterator[tuple[Key, Ranking]]":
    for result in results:
        progress.advance()
        yield result


def wmdistance(
    model: Path,
    first: str,
    second: str,
    /,
    *,
    json: JsonFlag = False,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Show the Word Mover's Distance of two texts, from 0 to 2.

    Args:
        model: A model, or a vector file in any supported format.
        first: A text, in quotation marks.
        second: Another.
    """
    distance = load_vectors(model, vector_options).wmdistance(first, second)
    if distance == float("inf"):
        raise FirthError("One of the texts has no word that the model knows.")
    if json:
        print_json(distance)
    else:
        print(f"{distance:.4f}")


def ranking_to_json(ranking: "Ranking", vectors: "Vectors") -> list[dict[str, object]]:
    if vectors.names:
        return [{"key": key, "score": score, "title": vectors.names.get(key)} for key, score in ranking]
    return [{"key": key, "score": score} for key, score in ranking]


def print_ranking(ranking: "Ranking", vectors: "Vectors", key_header: str, score_header: str) -> None:
    if vectors.names:
        rows = [(str(key), score, vectors.names.get(key, "")) for key, score in ranking]
        print_table(rows, (key_header, score_header, "title"))
    else:
        print_table([(str(key), score) for key, score in ranking], (key_header, score_header))
    if not ranking:
        log_info("No results: the query's vector is zero, or the options exclude every key.")


COMMANDS = [similar, analogy, neighbors, wmdistance]
