"""Reads the texts of a model's documents from its training corpus."""

from collections.abc import Callable, Iterable
from pathlib import PurePath

from firth.corpus.encoded import EncodedCorpus
from firth.corpus.storage import get_saved_path
from firth.readers.documents import Documents
from firth.readers.previews import to_text
from firth.training.model_state import ModelMetadata
from firth.training.settings import Keywords, SettingsT
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import suppress_output

_ADVICE = "Pass the corpus that it was trained on, in the same order, followed by those of any updates."


def read_texts(
    metadata: ModelMetadata[SettingsT],
    rows: list[int],
    source: object,
    options: Keywords,
    matches_vectors: Callable[[dict[int, object]], bool],
) -> list[str]:
    """Return the texts at the indices `rows` of `source`.

    The model identifies a text only by its index, so `source` is checked against the model: by its document count,
    and by its ids or, if it has none, by `matches_vectors`.
    """
    assert metadata.documents
    keys = metadata.documents.keys.order
    if metadata.documents.are_tags:
        raise FirthError("This model has a vector for each tag, and a tag has no single text.")
    if get_saved_path(source) or isinstance(source, EncodedCorpus):
        raise FirthError("An encoded corpus does not hold the original text. Pass the files that it was read from.")
    reader = Documents(source, options, metadata.reading)
    texts_by_row: dict[int, object] = dict.fromkeys(rows, "")
    document_count = 0
    with suppress_output():
        for text in reader.texts():
            if document_count in texts_by_row:
                texts_by_row[document_count] = text
            document_count += 1
    if document_count != len(keys):
        raise FirthError(f"This corpus has {document_count:,} documents, and the model has {len(keys):,}. {_ADVICE}")
    ids = reader.get_ids(document_count)
    are_files = metadata.documents.are_files
    if ids and _normalize_ids(ids, are_files) != _normalize_ids(keys, are_files):
        raise FirthError(f"This corpus has other ids than the model, or has them in another order. {_ADVICE}")
    if not ids and not matches_vectors(texts_by_row):
        raise FirthError(f"These texts do not match the model's vectors at their indices. {_ADVICE}")
    return [to_text(texts_by_row[row]) for row in rows]


def _normalize_ids(ids: Iterable[Key], are_files: bool) -> list[str]:
    """Convert ids to strings, and paths to file names, because the directory may have moved since training."""
    return [PurePath(str(key)).name if are_files else str(key) for key in ids]
