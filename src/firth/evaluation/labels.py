"""Scoring document vectors against labels, as the paper on Spherical Text Embedding does."""

import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firth.options.parameters import SourceParameters, function_signature
from firth.options.reading import ReaderConfig, SourceOptions
from firth.readers.arrays import is_missing, iter_values
from firth.readers.documents import Documents
from firth.readers.key_lists import read_cells
from firth.readers.tables import UnknownColumnError
from firth.storage.store import Store
from firth.utils.errors import FirthError, import_optional
from firth.utils.keys import fold_case
from firth.utils.messages import format_list, format_option, log_warning
from firth.utils.validation import validate_int
from firth.vectors import Vectors
from firth.vectors.kmeans import spherical_kmeans

KMEANS_RUN_COUNT = 5
MAX_CLASSES = 1_000
_MAX_HEADING_LINES = 3


@dataclass(frozen=True)
class LabelParameters(SourceParameters):
    """The signature of `evaluate_documents`."""

    documents: object
    labels: object
    _: KW_ONLY
    train: int | None = None
    neighbors: int = 3


@function_signature(LabelParameters)
def evaluate_documents(
    documents: object,
    labels: object,
    *,
    column: str | None = None,
    train: int | None = None,
    neighbors: int = LabelParameters.neighbors,
    **reading: Any,
) -> dict[str, Any]:
    """Score document vectors by clustering and by nearest-neighbor classification.

    Args:
        documents: A model of documents, its file, `Vectors` or a matrix.
        labels: One label for each document, in order: a list, or a file with one on each line.
        column: Read `labels` as a table, as the model's corpus was read, and take the labels from this column.
            If the table has the documents' `id_column`, its rows may be in any order.
        train: Classify the other documents by the first `train`. By default, each is classified by all the others.
        neighbors: The number of neighbors that vote.
        **reading: Other options for reading the labels, as `Corpus` takes them.

    Returns:
        The counts `documents`, `covered` and `classes`, and the scores `kmeans`, `spherical_kmeans` and `knn`.

    Example:
        >>> firth.evaluate_documents(model, "labels.txt")["knn"]["macro_f1"]
    """
    metrics = import_optional("sklearn.metrics", "cluster")
    kmeans = import_optional("sklearn.cluster", "cluster").KMeans
    knn = import_optional("sklearn.neighbors", "cluster").KNeighborsClassifier
    vectors = _to_document_vectors(documents)
    if column is None:
        names = _load_label_list(labels, len(vectors), SourceOptions(**reading))
    else:
        options = reading | {"column": column, "tag_column": None}
        names = _load_label_column(labels, options, _get_reader_config(documents), vectors)
    if len(names) != len(vectors):
        raise FirthError(
            f"There are {len(names):,} labels for {len(vectors):,} documents. Give one for each, in order. "
            f"If they are in a table, name their column with {format_option('column')}."
        )
    rows = np.flatnonzero(vectors.norms > 0)
    features = vectors.get_unit_vectors(rows)
    classes, targets = np.unique(np.array(names, object)[rows], return_inverse=True)
    if not 2 <= len(classes) <= min(MAX_CLASSES, len(rows) - 1):
        raise FirthError(
            f"The {len(rows):,} documents that have a vector bear {len(classes):,} different labels. There must be "
            f"from 2 to {MAX_CLASSES:,}, and fewer than documents. Does each line hold a label and nothing else?"
        )
    split = len(rows) if train is None else int(np.searchsorted(rows, validate_int(train, "train")))
    if not 1 <= validate_int(neighbors, "neighbors") <= split - (train is None) or (train and split == len(rows)):
        raise FirthError(f"{split:,} of {len(rows):,} documents cannot classify the others by {neighbors} neighbors.")

    def score_clusterings(clusterings: list[np.ndarray]) -> dict[str, float]:
        measures = {
            "mi": metrics.mutual_info_score,
            "nmi": metrics.normalized_mutual_info_score,
            "ari": metrics.adjusted_rand_score,
            "purity": lambda *pair: metrics.cluster.contingency_matrix(*pair).max(axis=0).sum() / len(targets),
        }
        return {name: float(np.mean([score(targets, one) for one in clusterings])) for name, score in measures.items()}

    classifier = knn(neighbors).fit(features[:split], targets[:split])
    predicted = classifier.predict(None if train is None else features[split:])  # None leaves each document out
    expected = targets if train is None else targets[split:]
    seeds = range(KMEANS_RUN_COUNT)
    euclidean = [kmeans(len(classes), n_init=1, random_state=seed).fit_predict(features) for seed in seeds]
    return {
        "documents": len(vectors),
        "covered": len(rows),
        "classes": len(classes),
        "kmeans": score_clusterings(euclidean),
        "spherical_kmeans": score_clusterings([spherical_kmeans(features, len(classes), seed) for seed in seeds]),
        "knn": {
            f"{mean}_f1": float(metrics.f1_score(expected, predicted, average=mean)) for mean in ("macro", "micro")
        },
    }


def _to_document_vectors(documents: object) -> Vectors:
    if isinstance(documents, str | os.PathLike):
        return Vectors.load(documents, use="documents")
    documents = getattr(documents, "dv", documents)
    if isinstance(documents, np.ndarray):
        return Vectors(range(len(documents)), documents)
    if not isinstance(documents, Vectors):
        raise FirthError(
            f"Document vectors come from a model that has them, Vectors or a matrix, not {type(documents).__name__}."
        )
    return documents


def _get_reader_config(documents: object) -> ReaderConfig | None:
    if isinstance(documents, str | os.PathLike):
        return ReaderConfig.from_json(Store(documents)["reading"])
    return documents.state.metadata.reading if hasattr(documents, "state") else None


def _normalize_labels(cells: Iterable[object]) -> list[str]:
    """Labels are equal regardless of letter case, and 1.0 equals 1."""
    cells = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    labels = ["" if is_missing(cell) else fold_case(str(cell).strip()) for cell in cells]
    if "" in labels:
        raise FirthError(f"Document {labels.index('') + 1:,} has no label. Give it one.")
    return labels


def _load_label_list(labels: object, document_count: int, options: SourceOptions) -> list[str]:
    path = Path(labels) if isinstance(labels, str | os.PathLike) else None
    if unused := options.get_given().keys() - ({"encoding", "unicode_errors"} if path else set()):
        raise FirthError(
            f"{min(unused)} applies only to labels in a table. Name their column with {format_option('column')}."
        )
    return read_labels(path, document_count, options) if path else _normalize_labels(iter_values(labels))


def read_labels(path: Path, document_count: int, options: SourceOptions | None = None) -> list[str]:
    """Return a label for each non-empty line. Surplus leading lines that occur nowhere else are headings."""
    lines = [fold_case(line.strip(" \t,;")) for line in read_cells(path, options)]
    labels = list(filter(None, lines))
    start = lines.index(labels[0]) if labels else 0
    if len(labels) == document_count and labels.count(labels[0]) == 1 and not all(lines[start:][:document_count]):
        raise FirthError(
            f"{path}: Line {lines.index('', start) + 1} is empty, and {labels[0]!r:.40} looks like a heading. "
            "Give every document a label."
        )
    headings, rest = labels[:-document_count], labels[-document_count:]
    if not 0 < len(headings) <= _MAX_HEADING_LINES or set(headings) & set(rest):
        return labels
    log_warning(f"{path}: skipped the headings {format_list(headings)}.")
    return rest


def _load_label_column(
    table: object, user_options: dict[str, object], config: ReaderConfig | None, vectors: Vectors
) -> list[str]:
    """Return a column's labels in the documents' order, joined by id if the table has the documents' ids."""
    try:
        labels = _normalize_labels(rows := Documents(table, user_options, config, verbatim=True))
    except UnknownColumnError:
        if user_options.get("id_column"):
            raise
        labels = _normalize_labels(rows := Documents(table, user_options | {"id_column": None}, config, verbatim=True))
    if (ids := rows.get_ids(len(labels))) is None:
        return labels
    labels_by_id = dict(zip(map(str, ids), labels, strict=True))
    if unlabeled := [key for key in vectors.index_to_key if str(key) not in labels_by_id]:
        raise FirthError(f"The table has no row for {len(unlabeled):,} of the documents, such as {unlabeled[0]!r:.60}.")
    return [labels_by_id[str(key)] for key in vectors.index_to_key]
