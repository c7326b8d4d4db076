"""Commands for the documents of a spherical or Doc2Vec model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

from cyclopts import Parameter

from firth.cli.corpora import (
    READING_GROUP,
    CorpusPaths,
    get_non_default_fields,
    identify_input_files,
    parse_corpus_arguments,
)
from firth.cli.loading import resolve_key
from firth.cli.output import JsonFlag, OverwriteFlag, check_csv_output, print_json, print_table, write_csv
from firth.options.reading import SourceOptions
from firth.storage.outputs import check_output, is_standard_output
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, log_info, log_warning

if TYPE_CHECKING:
    from firth.models.documents import DocumentModel
    from firth.vectors import Key
    from firth.vectors.queries import Ranking

TopnFlag = Annotated[int, Parameter(alias="-n", help="The number of results.")]
ModelFile = Annotated[Path, Parameter(help="A model from `firth train-spherical` or `firth train-doc2vec`.")]
CorpusFlag = Annotated[
    list[Path] | None,
    Parameter(help="Show texts from the corpus that the model was trained on.", consume_multiple=True),
]
_CLUSTER_HEADER = ("document", "cluster")
_DUPLICATE_HEADER = ("document", "original", "cosine")
_PREVIEW_HEADER = ("document", "cosine", "begins")
_MAX_PREVIEW_LENGTH = 100  # characters, in a table


class _DocumentHit(TypedDict):
    """A search result, as --json prints it."""

    key: "Key"
    score: float
    preview: str


def documents(
    model: ModelFile,
    /,
    *,
    like: str | None = None,
    word: str | None = None,
    text: str | None = None,
    words_of: str | None = None,
    topn: TopnFlag = 10,
    corpus: CorpusFlag = None,
    json: JsonFlag = False,
) -> None:
    """Find the documents nearest to a document, a word or a text, or the words nearest to a document.

    Args:
        like: A document's id, or else its number, counted from 0.
        word: A word or a phrase.
        text: Any text.
        words_of: List words instead, for the document with this id or number.
    """
    if [like, word, text, words_of].count(None) != 3:
        raise FirthError("Give exactly one of --like, --word, --text and --words-of.")
    loaded_model = _load_document_model(model)
    if words_of is not None:
        word_ranking = loaded_model.document_words(resolve_key(loaded_model.dv, words_of), topn)
        if json:
            print_json([{"key": key, "score": score} for key, score in word_ranking])
        else:
            print_table(word_ranking, ("word", "cosine"))
        return
    document_key = None if like is None else resolve_key(loaded_model.dv, like)
    word_key = None if word is None else resolve_key(loaded_model.wv, word)
    ranking = loaded_model.similar_documents(document_key, word=word_key, text=text, topn=topn)
    hits = _make_hits(loaded_model, ranking, corpus)
    if json:
        print_json(hits)
    elif any(hit["preview"] for hit in hits):
        print_table(map(_make_table_row, hits), _PREVIEW_HEADER)
    else:
        print_table(ranking, ("document", "cosine"))


def duplicates(
    model: ModelFile,
    /,
    *,
    min_score: Annotated[float, Parameter(help="The minimum cosine of a duplicate.")] = 0.95,
    corpus: CorpusFlag = None,
    output: Annotated[Path | None, Parameter(alias="-o", help="Write the list to this .csv file instead.")] = None,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """List each document that nearly repeats an earlier one, with the nearest of those."""
    if output:
        check_csv_output(output, _DUPLICATE_HEADER, identify_input_files([model, *(corpus or ())]), overwrite)
    loaded_model = _load_document_model(model)
    matches = loaded_model.near_duplicates(min_score)
    total = len(loaded_model.dv)
    log_info(f"{len(matches):,} of {total:,} documents have a cosine of {min_score:g} or more with an earlier one.")
    if output:
        csv_rows = ((key, original, round(score, 6)) for key, original, score in matches)
        write_csv(output, _DUPLICATE_HEADER, csv_rows, overwrite)
        return
    # Duplicates and originals are interleaved, so that the corpus is read once for both.
    interleaved = [(key, score) for *keys, score in matches for key in keys]
    hits = _make_hits(loaded_model, interleaved, corpus)
    pairs = list(zip(hits[::2], hits[1::2], strict=True))
    if json:
        records = [
            {**duplicate, "original": original["key"], "original_preview": original["preview"]}
            for duplicate, original in pairs
        ]
        print_json(records)
    elif any(hit["preview"] for hit in hits):
        rows = []
        for duplicate, original in pairs:
            rows.append(_make_table_row(duplicate))
            rows.append([original["key"], "original", _truncate_preview(original)])
        print_table(rows, _PREVIEW_HEADER)
    elif matches:
        print_table(matches, _DUPLICATE_HEADER)


def embed(
    model: ModelFile,
    texts: CorpusPaths,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="Any vector file, such as .parquet, .csv or .npy.")],
    overwrite: OverwriteFlag = False,
    read_options: Annotated[SourceOptions | None, READING_GROUP] = None,
) -> None:
    """Compute vectors for new documents. One with no known word keeps its row, as zeros."""
    import numpy as np

    from firth.vectors.exporting import choose_format
    from firth.vectors.signatures import VECTOR_FILE

    output_format = choose_format(output, None)
    check_output(output, VECTOR_FILE, identify_input_files([model, *texts], read_options), overwrite=overwrite)
    source, options = parse_corpus_arguments(texts, read_options)
    if output_format == "npy":  # it stores no keys, so the id column of the training corpus is not required
        options.setdefault("id_column", None)
    vectors = _load_document_model(model).embed(source, **options)
    if not len(vectors):
        raise FirthError("There is no document to embed.")
    vectors.save(output, overwrite=overwrite)
    log_info(f"Wrote {len(vectors):,} rows to {output}.")
    zero_count = len(vectors) - np.count_nonzero(vectors.norms)
    if zero_count:
        log_warning(f"Of {len(vectors):,} documents, {zero_count:,} have no known word, and are zeros.")


def cluster(
    model: ModelFile,
    /,
    *,
    count: Annotated[int, Parameter(alias="-k", help="The number of clusters.")] = 10,
    topn: TopnFlag = 8,
    seed: Annotated[int, Parameter(help="The seed for the initial centroids.")] = 0,
    output: Annotated[
        Path | None, Parameter(alias="-o", help="Also write each document's cluster to this .csv file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    json: JsonFlag = False,
) -> None:
    """Cluster the documents, and show each cluster's nearest words and documents. --json lists every member."""
    if output:
        check_csv_output(output, _CLUSTER_HEADER, identify_input_files([model]), overwrite)
    loaded_model = _load_document_model(model)
    clusters = loaded_model.clusters(count, topn, seed)
    if output:
        rows = [(member, label) for label, cluster in enumerate(clusters, 1) for member in cluster.members]
        rows.sort(key=lambda row: loaded_model.dv.get_index(row[0]))  # in corpus order
        write_csv(output, _CLUSTER_HEADER, rows, overwrite)
        if is_standard_output(output):
            return
    if json:
        records = [
            {
                "words": [key for key, _ in cluster.words],
                "documents": _make_hits(loaded_model, cluster.documents),
                "members": cluster.members,
            }
            for cluster in clusters
        ]
        print_json(records)
        return
    for index, cluster in enumerate(clusters):
        if index:
            print()
        words = " ".join(str(key) for key, _ in cluster.words)
        print(escape_control(f"{index + 1}. {len(cluster.members):,} documents: {words}"))
        hits = _make_hits(loaded_model, cluster.documents[:3])
        print_table([("", *_make_table_row(hit)) for hit in hits])  # the empty column indents the table


def evaluate_documents(
    model: ModelFile,
    labels: Path,
    /,
    *,
    train: int | None = None,
    neighbors: int = 3,
    json: JsonFlag = False,
    read_options: Annotated[SourceOptions | None, READING_GROUP] = None,
) -> None:
    """Score the document vectors against labels, by clustering and by nearest neighbors.

    Args:
        labels: A file with each document's label on a line, in the documents' order. With --column it is a
            table, such as the corpus itself, and that column holds the labels.
        train: Use this many leading documents as the training set. By default, leave-one-out.
        neighbors: The number of nearest neighbors that vote.
    """
    from firth.evaluation.labels import evaluate_documents

    scores = evaluate_documents(
        _load_document_model(model), labels, train=train, neighbors=neighbors, **get_non_default_fields(read_options)
    )
    if json:
        print_json(scores)
        return
    print(
        f"{scores['covered']:,} of {scores['documents']:,} documents have a vector, in {scores['classes']:,} classes.\n"
    )
    clustering_rows = [
        ("k-means", *scores["kmeans"].values()),
        ("spherical k-means", *scores["spherical_kmeans"].values()),
    ]
    print_table(clustering_rows, ("clustering", "MI", "NMI", "ARI", "purity"))
    print()
    classification_row = (f"{neighbors} nearest neighbors", *scores["knn"].values())
    print_table([classification_row], ("classification", "macro F1", "micro F1"))


def _load_document_model(path: Path) -> "DocumentModel":
    from firth.models.loading import load

    model = load(path)
    if model.state.metadata.documents is None:
        raise FirthError(f"{path} is a {model.settings.kind} model, which has no documents. Use firth train-spherical.")
    return model


def _make_hits(model: "DocumentModel", ranking: "Ranking", corpus: list[Path] | None = None) -> list[_DocumentHit]:
    """Attach each document's full text from `corpus` if that is given, and otherwise its stored preview."""
    keys = [key for key, _ in ranking]
    previews = model.previews
    texts = model.texts(keys, corpus) if corpus else [previews[model.dv.get_index(key)] for key in keys]
    return [{"key": key, "score": score, "preview": text} for (key, score), text in zip(ranking, texts, strict=True)]


def _make_table_row(hit: _DocumentHit) -> list[object]:
    return [hit["key"], hit["score"], _truncate_preview(hit)]


def _truncate_preview(hit: _DocumentHit) -> str:
    from firth.readers.previews import make_preview

    return make_preview(hit["preview"], _MAX_PREVIEW_LENGTH)


COMMANDS = [documents, duplicates, embed, cluster, evaluate_documents]
