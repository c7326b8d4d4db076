"""fastText's .bin format: a header, a dictionary, an input matrix of words and buckets, and an output matrix."""

import os
import re
import struct
from typing import IO, NamedTuple

import numpy as np

from firth.options.reading import MAX_NGRAM_LENGTH
from firth.options.vectors import VectorOptions
from firth.storage.store import read_or_map
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.vectors import geometry
from firth.vectors.buckets import hash_into_buckets
from firth.vectors.formats.common import DECODING, MAX_WIDTH, VectorRows, decode_keys
from firth.vectors.formats.text_writer import serialize_keys
from firth.vectors.ngrams import Ngrams
from firth.vectors.subwords import ComposedMatrix, Subwords, split_by_bytes

_MAGIC = struct.pack("<i", 793712314)
_VERSION = 12
_SIGNATURE = struct.Struct("<4si")  # magic number, version
_ARGS = struct.Struct("<12id")
_DICTIONARY_SIZES = struct.Struct("<3iq")  # entries, words, labels, tokens
_PRUNED_COUNT = struct.Struct("<q")
_SHAPE = struct.Struct("<2q")
_NOT_QUANTIZED = b"\0"
_ENTRY = re.compile(rb"[^\0]{0,65536}+\0.{9}|.+", re.DOTALL)  # a word, its count and type; or else the remainder
_ENTRY_SUFFIX = np.dtype([("terminator", "u1"), ("count", "<i8"), ("is_label", "u1")])
_DICTIONARY_CHUNK_BYTES = 1 << 20
_NEGATIVE_SAMPLING = 2  # a value of `loss`
_SKIPGRAM = 2  # values of `model`
_SUPERVISED = 3
# An export records its tokenizer in lr_update_rate, which no reader of vectors uses. Only append to this list.
_FIRST_TOKENIZER_CODE = 101
_TOKENIZERS = [
    {"rule": rule, "lowercase": lowercase, "dotted_i": dotted_i}
    for rule in ("words", "social", "whitespace", "commas", "items", "tokens")
    for lowercase in (False, True)
    for dotted_i in (False, True)
]


class _FastTextArgs(NamedTuple):
    """The training arguments in the header, under fastText's names."""

    dim: int
    ws: int = 5
    epoch: int = 0  # at least 1 in a trained model, so 0 marks an export by Firth
    min_count: int = 1
    neg: int = 5
    word_ngrams: int = 1
    loss: int = _NEGATIVE_SAMPLING
    model: int = _SKIPGRAM
    bucket: int = 0
    minn: int = 0
    maxn: int = 0
    lr_update_rate: int = 100
    t: float = 1e-4

    def is_valid(self) -> bool:
        return 0 < self.dim <= MAX_WIDTH and 0 < self.loss <= 4 and 0 < self.model <= 3 and min(self[:-1]) >= 0


def is_model(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a model. Those from before May 2017 have no magic number."""
    if start.startswith(_MAGIC):
        return True
    return len(start) >= _ARGS.size and _FastTextArgs(*_ARGS.unpack_from(start)).is_valid()


def is_export(start: bytes) -> bool:
    """Whether Firth wrote the file that starts with these bytes. A trained model also holds output weights."""
    offset = _SIGNATURE.size
    has_args = start.startswith(_MAGIC) and len(start) >= offset + _ARGS.size
    return has_args and _FastTextArgs(*_ARGS.unpack_from(start, offset)).epoch == 0


class _BinaryReader:
    """Sequential, bounds-checked reads from a buffer, without copying the matrices."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.offset = 0

    def read_struct(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack_from(self.data, self._advance(layout.size))

    def read_matrix(self, has_quantization_flag: bool, vector_size: int) -> np.ndarray:
        if has_quantization_flag and self.data[self._advance(1)]:
            raise FirthError("It is a quantized fastText classifier (.ftz), which Firth does not read. Use its .bin.")
        row_count, width = self.read_struct(_SHAPE)
        if row_count < 0 or width != vector_size:
            raise _make_corruption_error(f"a matrix has the shape {row_count:,} × {width:,}, but dim={vector_size}")
        start = self._advance(4 * row_count * width)
        return np.frombuffer(self.data, "<f4", row_count * width, start).reshape(row_count, width)

    def read_dictionary(self, entry_count: int) -> list[bytes]:
        entries: list[bytes] = []
        while len(entries) < entry_count:
            # The last match may be partial, so it is always dropped. In a valid file, a matrix follows the last entry.
            matches = _ENTRY.findall(self.data, self.offset, self.offset + _DICTIONARY_CHUNK_BYTES)
            complete = matches[:-1][: entry_count - len(entries)]
            if not complete:
                raise _make_corruption_error(
                    f"its dictionary stops at byte {self.offset:,}, after {len(entries):,} of {entry_count:,} entries"
                )
            entries += complete
            self.offset += sum(map(len, complete))
        return entries

    def _advance(self, byte_count: int) -> int:
        """Consume `byte_count` bytes, and return their start offset."""
        start = self.offset
        self.offset += byte_count
        if self.offset > len(self.data):
            raise _make_corruption_error(f"it ends after {len(self.data):,} bytes, and needs at least {self.offset:,}")
        return start


def _make_corruption_error(cause: str) -> FirthError:
    return FirthError(f"This fastText model is truncated or corrupt: {cause}.")


def read_model(file: IO[bytes], options: VectorOptions) -> tuple[VectorRows, Tokenizer | None]:
    """Read a model from a file on disk. Return its lazily composed rows, and the tokenizer if Firth exported it."""
    options.check_applies("a fastText model", *DECODING)
    reader = _BinaryReader(read_or_map(file, 0, os.fstat(file.fileno()).st_size).data)
    version = reader.read_struct(_SIGNATURE)[1] if reader.data[:4] == _MAGIC else None
    has_version = version is not None
    args, entry_count, word_count = _read_header(reader, version)
    pruned_count = max(0, reader.read_struct(_PRUNED_COUNT)[0]) if has_version else 0
    entries = reader.read_dictionary(entry_count)[: min(word_count, options.limit or word_count)]
    reader.offset += 8 * pruned_count
    input_matrix = reader.read_matrix(has_version, args.dim)
    reader.read_matrix(has_version, args.dim)  # the output matrix is only validated
    trailing_bytes = len(reader.data) - reader.offset
    if len(input_matrix) != word_count + args.bucket or trailing_bytes or pruned_count:
        raise _make_corruption_error(
            f"its input matrix has {len(input_matrix):,} rows for {word_count:,} words and {args.bucket:,} buckets, "
            f"with {pruned_count:,} pruned n-grams and {trailing_bytes:,} trailing bytes"
        )
    suffixes = np.frombuffer(b"".join([entry[-_ENTRY_SUFFIX.itemsize :] for entry in entries]), _ENTRY_SUFFIX)
    is_invalid = (suffixes["is_label"] != 0) | (suffixes["count"] < 0)
    if is_invalid.any():
        raise _make_corruption_error(f"its word {is_invalid.argmax() + 1:,} is a label or has a negative count")

    words = [entry[: -_ENTRY_SUFFIX.itemsize] for entry in entries]
    word_rows = VectorRows(decode_keys(words, options), input_matrix[: len(words)], suffixes["count"].copy())
    max_length = 0 if version == 11 and args.model == _SUPERVISED else args.maxn  # as in fastText's own loader
    if has_version:
        words = _blank_end_of_sentence(words)
    rows = attach_ngrams(word_rows, words, input_matrix[word_count:], (max(1, args.minn), max_length), options.encoding)
    tokenizer_index = args.lr_update_rate - _FIRST_TOKENIZER_CODE
    if args.epoch == 0 and 0 <= tokenizer_index < len(_TOKENIZERS):
        return rows, Tokenizer.from_json(_TOKENIZERS[tokenizer_index])
    return rows, None


def _blank_end_of_sentence(words: list[bytes]) -> list[bytes]:
    """Replace the token </s> by an empty word, because it has no n-grams since version 11."""
    return [b"" if word == b"</s>" else word for word in words]


def attach_ngrams(
    word_rows: VectorRows,
    words: list[bytes],
    buckets: np.ndarray,
    lengths: tuple[int, int],
    encoding: str,
    bucket_rows: np.ndarray | None = None,
) -> VectorRows:
    """Return rows in which each word is the mean of its row in `word_rows` and its n-grams' rows in `buckets`.

    If `buckets` holds only the trained buckets, `bucket_rows` maps each bucket to its row or to -1.
    """
    min_length, max_length = lengths
    if not len(buckets) or min_length > max_length:
        return word_rows._replace(matrix=np.array(word_rows.matrix))
    if max_length > MAX_NGRAM_LENGTH:
        raise FirthError(f"Its n-grams have up to {max_length:,} characters, and the limit is {MAX_NGRAM_LENGTH}.")
    if bucket_rows is None:
        subwords = Subwords(Ngrams(lengths, len(buckets), encoding=encoding), buckets, words)
    else:
        subwords = Subwords(Ngrams(lengths, len(bucket_rows), rows=bucket_rows, encoding=encoding), buckets)
    return word_rows._replace(matrix=ComposedMatrix(words, word_rows.matrix, subwords), subwords=subwords)


def _read_header(reader: _BinaryReader, version: int | None) -> tuple[_FastTextArgs, int, int]:
    """Return the training arguments, the number of dictionary entries, and how many of those are words."""
    if version not in (None, 11, _VERSION):
        raise FirthError(f"It is a fastText model of version {version}. The known versions are 11 and 12.")
    args = _FastTextArgs(*reader.read_struct(_ARGS))
    sizes_offset = reader.offset
    for is_floret in (False, True):
        reader.offset = sizes_offset + (8 if is_floret else 0)  # floret has two more arguments
        entry_count, word_count, label_count, _ = reader.read_struct(_DICTIONARY_SIZES)
        if args.is_valid() and entry_count == word_count + label_count and word_count > 0 and label_count >= 0:
            if is_floret:
                raise FirthError(
                    "It is a floret model, whose hashes Firth does not compute. Use the .vec file that floret saves."
                )
            return args, entry_count, word_count
    raise _make_corruption_error(f"its header is invalid (dim={args.dim}, loss={args.loss}, model={args.model})")


def write_model(stream: IO[bytes], rows: VectorRows, replace_spaces: str | None, tokenizer: object) -> None:
    """Write a .bin. Known words keep their vectors, and unknown words their direction except for bucket collisions."""
    keys = serialize_keys(rows.keys, r"[ \t-\r]", replace_spaces, "to a fastText model")
    width = rows.matrix.shape[1]
    subwords = hash_into_buckets(rows.subwords, keys) if rows.subwords else None
    words = subwords.ngrams.encode_words(keys) if subwords else list(map(str.encode, keys))
    args = _FastTextArgs(width)
    tokenizer_options = {name: getattr(tokenizer, name, None) for name in _TOKENIZERS[0]}
    if tokenizer_options in _TOKENIZERS:
        args = args._replace(lr_update_rate=_FIRST_TOKENIZER_CODE + _TOKENIZERS.index(tokenizer_options))
    if subwords:
        min_length, max_length = subwords.ngrams.lengths
        args = args._replace(bucket=subwords.ngrams.size, minn=min_length, maxn=max_length)
    counts = [1] * len(keys) if rows.counts is None else np.maximum(rows.counts, 1).astype(np.int64).tolist()
    stream.write(_SIGNATURE.pack(_MAGIC, _VERSION) + _ARGS.pack(*args))
    stream.write(_DICTIONARY_SIZES.pack(len(keys), len(keys), 0, sum(counts)) + _PRUNED_COUNT.pack(-1))
    stream.writelines(word + struct.pack("<xqx", count) for word, count in zip(words, counts, strict=True))

    stream.write(_NOT_QUANTIZED + _SHAPE.pack(len(keys) + args.bucket, width))
    for batch in split_by_bytes(words):
        word_rows = rows.matrix[batch]
        if subwords:  # solve vector = (word_row + ngram_sum) / (ngram_count + 1) for word_row
            ngram_sums, ngram_counts = subwords.sum_ngrams(_blank_end_of_sentence(words[batch]))
            word_rows = (ngram_counts[:, None] + 1) * word_rows - ngram_sums
        stream.write(word_rows.astype("<f4").tobytes())
    if subwords:
        for block in geometry.iter_row_blocks(args.bucket, width):
            bucket_rows = block if subwords.ngrams.rows is None else subwords.ngrams.rows[block]
            stream.write(subwords.matrix[bucket_rows].tobytes())
    stream.write(_NOT_QUANTIZED + _SHAPE.pack(len(keys), width))  # the output matrix, all zeros
    for block in geometry.iter_row_blocks(len(keys), width):
        stream.write(bytes(4 * width * (block.stop - block.start)))
