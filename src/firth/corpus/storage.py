"""Saving and loading an encoded corpus, and validating its arrays. The kernels that read them check no bounds."""

import os
from pathlib import Path

import numpy as np

from firth.corpus.encoded import EncodedCorpus, count_ids
from firth.options.reading import ReaderConfig
from firth.storage import store
from firth.storage.header import read_file_type
from firth.storage.outputs import PathLike
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.utils.resources import release_pages

_VALIDATION_BATCH_SIZE = 1 << 22


def get_saved_path(source: object) -> Path | None:
    """Return the path if `source` is one file in Firth's format, or a list of one such `Path`. Otherwise None."""
    if isinstance(source, list | tuple) and len(source) == 1 and isinstance(source[0], os.PathLike):
        source = source[0]
    if isinstance(source, str | os.PathLike) and read_file_type(source) is not None:
        return Path(source)
    return None


def save_corpus(corpus: EncodedCorpus, path: PathLike, *, overwrite: bool = False) -> None:
    entries = {
        "keys": corpus.keys,
        "counts": corpus.counts,
        "ids": corpus.ids,
        "offsets": corpus.offsets,
        "breaks": corpus.breaks,
        "document_ids": corpus.document_ids,
        "document_tags": corpus.document_tags,
        "tokenizer": corpus.tokenizer.to_json(),
        "reading": corpus.reading.to_json(),
        "walks": corpus.walks or None,
        "file_starts": corpus.file_starts or None,
        "spans": corpus.spans if corpus.is_wrapped else None,
    }
    store.write(path, "corpus", entries, corpus.inputs, overwrite=overwrite)
    corpus.release_pages()


def load_corpus(path: PathLike) -> EncodedCorpus:
    file = store.Store(path, "corpus")
    with file.report_corruption():
        offsets = file["offsets"]
        corpus = EncodedCorpus(
            keys=file["keys"],
            counts=np.array(file["counts"]),
            ids=file["ids"],
            offsets=offsets,
            spans=file.get("spans", offsets),
            breaks=file["breaks"],
            tokenizer=Tokenizer.from_json(file["tokenizer"]),
            document_ids=file.get("document_ids"),
            reading=ReaderConfig.from_json(file["reading"]),
            files=(file.path,),
            file_starts=file.get("file_starts", []),
            inputs=file.inputs,
            document_tags=file.get("document_tags"),
            walks=file.get("walks", 0),
        )
        validate_corpus(corpus)
        _validate_counts(corpus, recount=not file.has_checksums)
    return corpus


def validate_corpus(corpus: EncodedCorpus) -> None:
    """Raise unless every id has a key, positions are sorted and in range, and the metadata fits the documents."""
    if not _are_distinct_keys(corpus.keys):
        raise FirthError("keys must be distinct strings or integers.")
    _validate_indices(corpus.ids, "ids", len(corpus.keys) - 1, is_sorted=False)
    token_count = len(corpus.ids)
    for name, boundaries in ("offsets", corpus.offsets), ("spans", corpus.spans):
        _validate_indices(boundaries, name, token_count, is_sorted=True)
        if not len(boundaries) or boundaries[0] != 0 or boundaries[-1] != token_count:
            actual = f"from {boundaries[0]} to {boundaries[-1]}" if len(boundaries) else "be empty"
            raise FirthError(f"{name} must run from 0 to {token_count}, not {actual}.")
    _validate_indices(corpus.breaks, "breaks", token_count, is_sorted=True)

    if corpus.document_ids is not None:
        if not _are_distinct_keys(corpus.document_ids):
            raise FirthError("document_ids must be distinct strings or integers.")
        if len(corpus.document_ids) != len(corpus):
            raise FirthError(f"document_ids has {len(corpus.document_ids):,} ids for {len(corpus):,} documents.")
    if corpus.document_tags and len(corpus.document_tags) != len(corpus):
        raise FirthError(f"document_tags has {len(corpus.document_tags):,} lists for {len(corpus):,} documents.")
    last_file_start = max(corpus.file_starts, default=0)
    if last_file_start > len(corpus):
        raise FirthError(f"file_starts contains {last_file_start:,}, but there are {len(corpus):,} documents.")


def _validate_indices(array: np.ndarray, name: str, maximum: int, *, is_sorted: bool) -> None:
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise FirthError(f"{name} must be a 1-D array of integers, not a {array.ndim}-D array of {array.dtype}.")
    for start in range(0, len(array), _VALIDATION_BATCH_SIZE):
        batch = array[start : start + _VALIDATION_BATCH_SIZE + 1]  # batches overlap by one, for the order check
        for value in batch.min(), batch.max():
            if not 0 <= value <= maximum:
                raise FirthError(f"{name} must lie between 0 and {maximum}, but contains {value}.")
        if is_sorted and (batch[1:] < batch[:-1]).any():
            index = np.argmax(batch[1:] < batch[:-1])
            raise FirthError(f"{name} must be in ascending order, but {batch[index + 1]} follows {batch[index]}.")
        release_pages(array)


def _validate_counts(corpus: EncodedCorpus, recount: bool) -> None:
    """`recount` costs a pass over the ids, and is needed only for a file without checksums."""
    counts = corpus.counts
    if (counts <= 0).any():
        raise FirthError(f"counts must be positive, but contains {counts.min()}.")
    if (counts[1:] > counts[:-1]).any():
        index = np.argmax(counts[1:] > counts[:-1])
        raise FirthError(f"counts must be in descending order, but {counts[index + 1]} follows {counts[index]}.")
    if counts.sum() != len(corpus.ids):
        raise FirthError(f"counts sum to {counts.sum():,}, but there are {len(corpus.ids):,} ids.")
    if recount:
        actual = count_ids(corpus.ids, len(corpus.keys))
        if not np.array_equal(actual, counts):
            index = np.argmax(actual != counts)
            raise FirthError(f"counts[{index}] is {counts[index]:,}, but that id occurs {actual[index]:,} times.")


def _are_distinct_keys(keys: object) -> bool:
    return isinstance(keys, list) and set(map(type, keys)) <= {str, int} and len(set(keys)) == len(keys)
