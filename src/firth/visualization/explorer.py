"""The explorer: a self-contained HTML page with a 2-D map of a model, its vectors, and a script that searches them.

The page's data is one JSON object. The class `VectorTable` in page/vectors.js describes the fields of each map.
"""

import html
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template

import numpy as np

from firth.models.documents import DocumentModel
from firth.storage.outputs import NO_INPUTS, FileIdentities, PathLike, atomic_write, identify_files, make_output_type
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, format_option, log_info
from firth.utils.validation import validate_int
from firth.vectors import Vectors
from firth.vectors.inputs import to_vectors
from firth.visualization.captions import attach_titles, build_captions, serialize_json, truncate_texts
from firth.visualization.embedding_map import BITS_PER_BASE64_CHARACTER, compute_map_layout, encode_vectors
from firth.visualization.example_analogy import find_example_analogy
from firth.visualization.search_terms import SearchTerms
from firth.visualization.training_metadata import ModelSource, TrainingMetadata, get_training_metadata

DEFAULT_WORD_COUNT = 10_000
DEFAULT_DOCUMENT_COUNT = 3_000
MAX_POINTS = 50_000  # per map: the exact neighbor search takes quadratic time
_MAX_EMAIL_BYTES = 10_000_000
_DATA_BUDGET_BYTES = 9_000_000  # at the default counts. The vectors get what the other data leaves
_MIN_BITS = 5  # per vector component
_MAX_BITS = 20
_KEYWORDS_PER_DOCUMENT = 6
_KEYWORDS_PER_CLUSTER = 4
# Concatenated in this order into one module, so the scripts share their top-level names.
_SCRIPTS = "text", "vectors", "lists", "gestures", "map", "views", "training", "router", "page"
# The pattern identifies a page that is safe to overwrite, so it must also match the pages of earlier releases.
PAGE_OUTPUT_TYPE = make_output_type(
    "an explorer page",
    rb"""<!doctype html>.{0,300}content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; """
    rb"""img-src data:">\s+<link rel="icon" href="data:,">\s+<title>""",
)


@dataclass(frozen=True, repr=False)
class Page:
    """A self-contained web page that renders in a notebook.

    Attributes:
        html: The complete HTML document.
        inputs: The files that the page was built from, which `save` never overwrites.
    """

    html: str
    inputs: FileIdentities = field(default=NO_INPUTS, compare=False)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the page to a file, atomically.

        Args:
            path: The output file.
            overwrite: Replace an existing file even if it is not an explorer page.

        Example:
            >>> firth.explore(model).save("page.html")
        """
        with atomic_write(path, PAGE_OUTPUT_TYPE, self.inputs, overwrite=overwrite) as temp_path:
            temp_path.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Firth explorer" sandbox="allow-scripts" style="width: 100%; height: 620px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self.html.encode()) / 1e6:.1f} MB>"


def explore(
    model: ModelSource,
    words: int = DEFAULT_WORD_COUNT,
    *,
    documents: int = DEFAULT_DOCUMENT_COUNT,
    previews: bool | None = None,
    corpus: PathLike | Iterable[object] | None = None,
    names: PathLike | Iterable[object] | None = None,
    title: str = "Word map",
) -> Page:
    """Build an offline web page for browsing a model, with a map, search, nearest neighbors and analogies.

    Args:
        model: A model, `Vectors`, or the path of either.
        words: The number of most frequent words to show.
        documents: The number of documents or tags to show, sampled at even intervals through the corpus.
        previews: Show the start of each document. By default, only if the model was trained with previews=True.
        corpus: The corpus that the model was trained on. The page then includes each document's text, truncated.
        names: Titles for the documents or the words: a table or a mapping, as for `Vectors.with_names`.
        title: The page's heading.

    Returns:
        The page. It renders in a notebook, and its `save` method writes an HTML file.

    Example:
        >>> page = firth.explore(model, words=5_000, title="Alice")
        >>> page.save("alice.html")
    """
    return build_page(to_vectors(model), get_training_metadata(model), words, documents, previews, corpus, names, title)


def build_page(
    word_vectors: Vectors,
    training: TrainingMetadata,
    word_count: int,
    document_count: int,
    previews: bool | None,
    corpus: object,
    names: object,
    title: str,
    name_options: Mapping[str, object] | None = None,
) -> Page:
    """Implement `explore` for vectors that are already loaded. `name_options` are the read options for `names`."""
    word_count = validate_int(word_count, "words", 1, MAX_POINTS)
    document_count = validate_int(document_count, "documents", 0, MAX_POINTS)
    word_rows = np.flatnonzero(word_vectors.norms[:word_count])
    if not len(word_rows):
        raise FirthError(f"There is nothing to draw: none of the first {word_count:,} words has a nonzero vector.")
    model = training.document_model
    document_vectors = None if model is None else model.dv
    if names is not None:
        word_vectors, document_vectors = attach_titles(word_vectors, document_vectors, names, name_options or {})
    document_rows = _sample_document_rows(document_vectors, document_count)
    texts = _load_document_texts(model, document_rows, previews, corpus)

    word_matrix = word_vectors.get_unit_vectors(word_rows)
    word_captions = build_captions(word_vectors, word_rows)
    word_map: dict[str, object] = {
        "noun": "items" if word_vectors.names else "words",
        **word_captions,
        "counts": None if word_vectors.counts is None else word_vectors.counts[word_rows].tolist(),
        **compute_map_layout(word_matrix),
    }
    maps = [word_map]
    matrices = [word_matrix]
    data = {
        "dimensions": word_vectors.vector_size,
        "maps": maps,
        "example": find_example_analogy(word_captions["keys"], word_matrix),
        "settings": training.settings,
        "losses": [loss if math.isfinite(loss) else None for loss in training.losses],
    }
    if model is not None and document_vectors is not None and len(document_rows):
        terms = SearchTerms(model, word_rows)
        document_metadata = model.state.metadata.documents
        are_tags = document_metadata is not None and document_metadata.are_tags
        document_matrix = document_vectors.get_unit_vectors(document_rows)
        maps.append(_build_document_map(document_vectors, document_rows, are_tags, terms) | {"texts": texts})
        matrices.append(document_matrix)
        data["terms"] = terms.serialize(document_matrix)

    # The vectors are added last, at the highest precision that fits in the rest of the size budget.
    budget_bytes = _DATA_BUDGET_BYTES * max(1, word_count / DEFAULT_WORD_COUNT, document_count / DEFAULT_DOCUMENT_COUNT)
    free_bytes = budget_bytes - len(serialize_json(data).encode())
    component_count = sum(matrix.size for matrix in matrices)
    bits = int(np.clip(BITS_PER_BASE64_CHARACTER * free_bytes // component_count, _MIN_BITS, _MAX_BITS))
    for map_data, matrix in zip(maps, matrices, strict=True):
        map_data.update(bits=bits, vectors=encode_vectors(matrix, bits))

    sources = [names, *corpus] if isinstance(corpus, list | tuple) else [names, corpus]
    source_paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    return Page(_render_html(title, data), word_vectors.inputs | identify_files(*source_paths))


def _render_html(title: str, data: Mapping[str, object]) -> str:
    page_html = Template(_read_asset("page.html")).substitute(
        title=html.escape(escape_control(title)),
        style=_read_asset("page.css"),
        script="\n".join(_read_asset(f"{name}.js") for name in _SCRIPTS),
        data=serialize_json(data),
    )
    byte_count = len(page_html.encode())
    if byte_count > _MAX_EMAIL_BYTES:
        log_info(f"The page is {byte_count / 1e6:.0f} MB. To send it by email, show fewer words or documents.")
    return page_html


def _read_asset(name: str) -> str:
    return (files("firth.visualization") / "page" / name).read_text(encoding="utf-8")


def _build_document_map(vectors: Vectors, rows: np.ndarray, are_tags: bool, terms: SearchTerms) -> dict[str, object]:
    unit_vectors = vectors.get_unit_vectors(rows)
    layout = compute_map_layout(unit_vectors)
    clusters = np.array(layout["clusters"])
    cluster_count = len(layout["typical"])

    # Keywords describe the offset from the corpus mean. That is zero for a single document or a single cluster.
    mean = unit_vectors.mean(axis=0)
    document_directions = unit_vectors - mean if len(rows) > 1 else unit_vectors
    if cluster_count > 1:
        centroids = [document_directions[clusters == cluster].mean(axis=0) for cluster in range(cluster_count)]
    else:
        centroids = [mean]
    return {
        "noun": "tags" if are_tags else "documents",
        **build_captions(vectors, rows),
        **layout,
        "numbered": not are_tags and all(vectors.index_to_key[row] == row for row in rows.tolist()),
        "about": terms.find_keywords(document_directions, _KEYWORDS_PER_DOCUMENT),
        "topics": terms.find_keywords(np.array(centroids), _KEYWORDS_PER_CLUSTER),
    }


def _load_document_texts(
    model: DocumentModel | None, rows: np.ndarray, previews: bool | None, corpus: object
) -> list[str] | None:
    """Return the text of each row, or None unless the user opted in: every recipient of the page can read it."""
    if corpus is not None:
        if model is None:
            raise FirthError("corpus supplies the texts of documents, and this model has none. Omit corpus.")
        if previews is False:
            raise FirthError("corpus puts document text in the page, but previews are disabled. Give one or the other.")
        texts = model.texts([model.dv.index_to_key[row] for row in rows], corpus)
    else:
        is_enabled = model is not None and model.settings.previews if previews is None else previews
        stored_previews = model.previews if is_enabled and model is not None else []
        has_previews = any(stored_previews)
        if previews and not has_previews:
            raise FirthError(f"This model has no previews. Train its documents with {format_option('previews', True)}.")
        texts = [stored_previews[row] for row in rows] if has_previews else []
    return truncate_texts(texts) if texts else None


def _sample_document_rows(vectors: Vectors | None, count: int) -> np.ndarray:
    """Return up to `count` nonzero rows at even intervals, because a corpus is often sorted by topic."""
    if vectors is None:
        return np.empty(0, np.int64)
    vectors.validate()
    nonzero_rows = np.flatnonzero(vectors.norms)
    indices = np.linspace(0, len(nonzero_rows) - 1, min(count, len(nonzero_rows)))
    return nonzero_rows[indices.round().astype(np.int64)]
