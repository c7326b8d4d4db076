"""Builds a model's `DocumentList`: the ids or tags of its document vectors, and their optional previews."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.readers.previews import PREVIEW_LENGTH, make_preview
from firth.training.model_state import DocumentList
from firth.training.settings import DocumentSettings
from firth.training.vocabulary import Vocabulary
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import log_warning
from firth.utils.ragged import RaggedArray
from firth.vectors.index import Keys

_DOCUMENT_BYTES = 160  # for its id and its entries in the schedule
_PREVIEW_BYTES = 250


def build_document_list(
    corpus: EncodedCorpus, vocabulary: Vocabulary, settings: DocumentSettings, previous: DocumentList | None
) -> DocumentList:
    """Return the `previous` documents, followed by the new documents or tags of `corpus`."""
    old_keys = previous.keys.order if previous else []
    are_tags = settings.takes_tags and bool(corpus.document_tags or (previous and previous.are_tags))
    preview_sources: Iterable[int]  # for each new key, the index of the document that supplies its preview
    if are_tags:
        first_documents = _find_new_tags(corpus, previous)
        new_keys = list(first_documents)
        preview_sources = first_documents.values()
    else:
        new_keys = _list_new_ids(corpus, previous)
        preview_sources = range(len(corpus))
    empty_count = np.count_nonzero(corpus.find_empty_documents(vocabulary.rows))
    if empty_count:
        log_warning(f"{empty_count:,} of {len(corpus):,} documents have no known word. They keep their rows, as zeros.")

    previews = previous.previews if previous else None
    if settings.previews:
        old_previews = previews or [""] * len(old_keys)
        previews = old_previews + [_get_preview(corpus, index) for index in preview_sources]
    elif previews:
        previews = previews + [""] * len(new_keys)
    are_files = corpus.has_path_ids or bool(previous and previous.are_files)
    return DocumentList(Keys(old_keys + new_keys), are_files, previews, are_tags)


def _list_new_ids(corpus: EncodedCorpus, previous: DocumentList | None) -> list[Key]:
    """Return the corpus's document ids or, if it has none, row numbers that continue those of `previous`."""
    old_count = len(previous.keys.order) if previous else 0
    ids: list[Key] = list(corpus.document_ids or range(old_count, old_count + len(corpus)))
    if previous:
        duplicates = np.flatnonzero(previous.keys.find_rows(ids) >= 0)
        if len(duplicates):
            raise FirthError(
                f"The model already has a document with the id {ids[duplicates[0]]!r}. New documents need new ids."
            )
    return ids


def _get_tags(corpus: EncodedCorpus) -> list[list[Key]]:
    """Return the tags of each document. In a corpus without tags, a document's id is its only tag."""
    if corpus.document_tags is None and corpus.document_ids is None:
        raise FirthError("This model's document vectors are indexed by tag, and the corpus has none. Pass tag_column.")
    return corpus.document_tags or [[document_id] for document_id in corpus.document_ids or ()]


def _find_new_tags(corpus: EncodedCorpus, previous: DocumentList | None) -> dict[Key, int]:
    """Map each tag that `previous` lacks to the index of the first document that has it."""
    first_documents: dict[Key, int] = {}
    for index, tags in enumerate(_get_tags(corpus)):
        if not tags:
            raise FirthError(f"Document {index + 1:,} has no tag. Give it one, or pass id_column too.")
        for tag in tags:
            first_documents.setdefault(tag, index)
    if previous is None:
        return first_documents
    return {tag: index for tag, index in first_documents.items() if previous.keys.find(tag) is None}


def find_tag_indices(corpus: EncodedCorpus, documents: DocumentList) -> RaggedArray | None:
    """Return the indices in `documents` of each document's tags, or None if its keys are not tags."""
    if not documents.are_tags:
        return None
    tags = _get_tags(corpus)
    all_tags = list(chain.from_iterable(tags))
    indices = documents.keys.find_rows(all_tags)
    if indices.min() < 0:
        raise FirthError(f"The corpus has the tag {all_tags[indices.argmin()]!r:.60}, which its model lacks.")
    return RaggedArray(indices, np.fromiter(map(len, tags), np.int64, len(tags)))


def _get_preview(corpus: EncodedCorpus, index: int) -> str:
    """Return the start of a document's text or, if the corpus did not keep that, its first tokens."""
    if corpus.previews is not None:
        return corpus.previews[index]
    start, stop = corpus.offsets[index : index + 2]
    token_ids = corpus.ids[start : min(stop, start + PREVIEW_LENGTH)].tolist()
    return make_preview([corpus.keys[token_id] for token_id in token_ids])


def estimate_document_bytes(has_preview: bool) -> int:
    """Return the approximate memory that one document needs in addition to its vector."""
    return _DOCUMENT_BYTES + (_PREVIEW_BYTES if has_preview else 0)
