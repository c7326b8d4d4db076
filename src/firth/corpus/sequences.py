"""Encoders for pretokenized documents: token lists, and the rows of an integer array."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from firth.corpus import encoded
from firth.corpus.compiled.sentinels import BREAK, END
from firth.corpus.encoded import EncodedCorpus, IdMap, IdStream, build_corpus
from firth.readers.arrays import get_mask, to_token_list
from firth.readers.prose import Prose
from firth.tokenization.tokenizer import Splitter
from firth.utils.errors import FirthError
from firth.utils.keys import Key, to_plain_keys

_END_TOKEN = object()  # unequal to every real token


def encode_sequences(documents: Iterable[object], stop_words: Iterable[Key]) -> EncodedCorpus:
    """Encode documents that are sequences of tokens. Each stop word becomes a BREAK."""
    sentinels: dict[Hashable, int] = dict.fromkeys(stop_words, BREAK)
    sentinels[_END_TOKEN] = END
    id_map = IdMap(sentinels)
    corpus = build_corpus(_encode_documents(documents, id_map), id_map)
    return replace(corpus, keys=to_plain_keys(corpus.keys, "token"))


def _encode_documents(documents: Iterable[object], id_map: IdMap) -> IdStream:
    tokens: list[Hashable] = []
    for document in documents:
        if type(document) is list or type(document) is tuple:
            tokens += document
        else:
            tokens += to_token_list(document.text if type(document) is Prose else document)
        tokens.append(_END_TOKEN)
        if len(tokens) >= encoded.TOKEN_BATCH_SIZE:
            yield _encode_tokens(tokens, id_map)
            tokens.clear()
    yield _encode_tokens(tokens, id_map)


def _encode_tokens(tokens: list[Hashable], id_map: IdMap) -> np.ndarray:
    try:
        return id_map.assign_ids(tokens)
    except TypeError as error:  # an unhashable token
        raise FirthError(f"A token must be a string or an integer ({error}). Are the lists nested?") from error


def split_texts(documents: Iterable[object], split: Splitter) -> Iterator[object]:
    """Yield `split(document)` for each text, and any other document unchanged."""
    for document in documents:
        if not isinstance(document, str):
            yield document
            continue
        tokens = split(document)
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise FirthError(f"The tokenizer must return a list of tokens, but returned {tokens!r:.60}.")
        yield tokens


def encode_rows(rows: np.ndarray, stop_words: Iterable[Key]) -> EncodedCorpus:
    """Encode a 2-D integer array with one document per row. Each stop word and masked element becomes a BREAK."""
    id_map = IdMap(dict.fromkeys(stop_words, BREAK))
    mask = get_mask(rows)
    column_count = rows.shape[1]
    rows_per_batch = max(1, 4 * encoded.TOKEN_BATCH_SIZE // max(1, column_count))

    def iter_blocks() -> IdStream:
        for start in range(0, len(rows), rows_per_batch):
            batch = slice(start, start + rows_per_batch)
            distinct_values, indices = _dictionary_encode(rows[batch])
            block = np.full((len(indices), column_count + 1), END, np.int32)  # the last column stays END
            token_columns = block[:, :-1]
            token_columns[:] = id_map.assign_ids(distinct_values)[indices]
            if mask is not None:
                token_columns[mask[batch]] = BREAK
            yield block.ravel()

    return build_corpus(iter_blocks(), id_map)


def _dictionary_encode(array: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return the distinct values in order of first appearance, and each element's index among them."""
    import pyarrow as pa

    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    # Convert through buffers, because pa.array and to_numpy import pandas, which takes a second.
    values = pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), array.size, [None, pa.py_buffer(array)])
    result = values.dictionary_encode()
    return result.dictionary.to_pylist(), np.from_dlpack(result.indices).reshape(array.shape)
