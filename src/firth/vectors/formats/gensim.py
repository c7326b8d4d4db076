"""Reader of models saved by gensim 1.0 to 4.4: one pickle, and a side file for each large array."""

import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firth.options.vectors import VectorOptions
from firth.readers.files import prefix_errors
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, format_value, log_warning
from firth.vectors.formats import fasttext, pickles
from firth.vectors.formats.common import DECODING, VectorRows, decode_key
from firth.vectors.formats.matrix import read_array
from firth.vectors.formats.pickles import PickledObject

# Attribute names in gensim 4, followed by those in older versions.
_MATRIX_ATTRIBUTES = ("vectors", "syn0")
_KEY_ATTRIBUTES = ("index_to_key", "index2word", "index2entity")


class _SavedObject(NamedTuple):
    """A pickled object and its side files. File names are never taken from the pickle, which is untrusted."""

    pickled: PickledObject
    path_prefix: Path
    side_files: list[Path]  # those read so far, shared by all objects of the model

    def get_child(self, *names: str) -> "_SavedObject | None":
        """Return the first of these attributes that holds an object."""
        for name in names:
            if isinstance(child := self.pickled.get(name), PickledObject):
                return _SavedObject(child, Path(f"{self.path_prefix}.{name}"), self.side_files)
        return None

    def read_matrix(self, *names: str) -> np.ndarray | None:
        """Return the first of these attributes that exists, in the pickle or in a side file, as float32."""
        for name in names:
            inline = self.pickled.get(name)
            if inline is not None or name in (self.pickled.get("__numpys") or ()):
                matrix = self._read_side_file(name) if inline is None else pickles.to_array(inline)
                if matrix.ndim != 2 or matrix.dtype.kind != "f":
                    raise ValueError(f"{name} is not a float matrix: shape={matrix.shape}, dtype={matrix.dtype}")
                with np.errstate(over="ignore"):
                    return np.ascontiguousarray(matrix, np.float32)
        return None

    def _read_side_file(self, name: str) -> np.ndarray:
        npy_path = Path(f"{self.path_prefix}.{name}.npy")
        npz_path = npy_path.with_suffix(".npz")
        path = npz_path if npz_path.is_file() else npy_path
        if not path.is_file():
            raise FirthError(
                f"Its {name} are in a side file, {npy_path.name} (or .npz), which is not in the same directory. "
                "Copy all the files that gensim saved, and rename them together."
            )
        self.side_files.append(path)
        with prefix_errors(path):
            try:
                with zipfile.ZipFile(path).open("val.npy") if path == npz_path else path.open("rb") as stream:
                    return read_array(stream)
            except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
                raise FirthError(f"It is truncated or corrupt: {error}.") from error


def read_model(data: bytes, path: Path, options: VectorOptions) -> VectorRows:
    """Read the vectors that `options.use` selects from the pickle `data`. `path` locates the side files."""
    options.check_applies("a gensim model", *DECODING)
    try:
        root = pickles.parse_pickle(data)
        # A subclass can have any name, so a model is recognized by its attributes.
        if not (isinstance(root, PickledObject) and root.get("wv", *_KEY_ATTRIBUTES) is not None):
            type_name = root.name if isinstance(root, PickledObject) else type(root).__name__
            raise FirthError(
                f"It is a pickle of {format_value(type_name)}, and not of "
                "gensim's Word2Vec, Doc2Vec, FastText or KeyedVectors. Firth has executed none of it."
            )
        model = _SavedObject(root, path, [])
        rows = _read_documents(model, options) if options.use == "documents" else _read_words(model, options)
    except FirthError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise FirthError(
            f"It is a pickle, but not a valid gensim model: it may be truncated or corrupt ({error})."
        ) from error
    return rows._replace(inputs=model.side_files)


def _read_words(model: _SavedObject, options: VectorOptions) -> VectorRows:
    words = model.get_child("wv") or model
    if model.get_child("dv", "docvecs") and model.pickled.get("sg") and not model.pickled.get("dbow_words"):
        raise FirthError(
            "It is a Doc2Vec model in DBOW mode, whose word vectors are random and were never trained. "
            f"For its documents, use {format_option('use', 'documents')}."
        )
    raw_keys = words.pickled.get(*_KEY_ATTRIBUTES)
    keys = _decode_keys(raw_keys, options)
    used_rows = [row for row, key in enumerate(keys) if key is not None]
    is_trained = words is not model or "sample_int" in (words.pickled.get("expandos") or ())
    counts = select_real_counts(_read_counts(words.pickled, raw_keys), used_rows, len(keys), is_trained)
    if options.use == "target":
        return _read_targets(words, keys, counts, options)
    context_matrix = (model.get_child("trainables") or model).read_matrix("syn1neg")
    if context_matrix is None:
        raise FirthError("It has no context vectors.")
    contexts = _build_rows(keys, context_matrix, counts, options)
    if options.use == "context":
        return contexts
    if model.pickled.get("dm_concat"):
        raise FirthError(
            f"It was trained with dm_concat, so a context vector has {context_matrix.shape[1]:,} numbers for a whole "
            "window, and cannot be added to a word vector. "
            f"Use {format_option('use', 'target')} or {format_option('use', 'context')}."
        )
    targets = _read_targets(words, keys, counts, options)
    if targets.subwords:
        log_warning("The combined vectors have only the known words, because n-grams have no context vectors.")
    return contexts._replace(matrix=contexts.matrix + targets.matrix[:])


def _read_targets(
    words: _SavedObject, keys: list[Key | None], counts: np.ndarray | None, options: VectorOptions
) -> VectorRows:
    buckets = words.read_matrix("vectors_ngrams") if words.pickled.get("compatible_hash") else None
    if buckets is None:
        if words.pickled.get("max_n"):
            log_warning("This FastText model uses gensim's legacy n-gram hash, so only its known words are read.")
        return _build_rows(keys, words.read_matrix(*_MATRIX_ATTRIBUTES), counts, options)
    word_rows = _build_rows(keys, words.read_matrix("vectors_vocab"), counts, options)
    lengths = (max(1, words.pickled.get("min_n")), words.pickled.get("max_n"))
    if any(type(length) is not int for length in lengths):
        raise ValueError(f"min_n and max_n must be integers, not {lengths!r:.60}")
    bucket_count = words.pickled.get("bucket")
    bucket_rows = _read_bucket_rows(words.pickled, len(buckets))
    expected_shape = (bucket_count if bucket_rows is None else len(buckets), word_rows.matrix.shape[1])
    if buckets.shape != expected_shape:
        raise ValueError(f"vectors_ngrams has shape {buckets.shape}, not {expected_shape!r:.60}")
    if bucket_rows is not None and len(buckets) == bucket_count:  # every bucket has a row
        buckets = buckets[bucket_rows]
        bucket_rows = None
    encoded_words = [str(key).encode() for key in word_rows.keys]
    return fasttext.attach_ngrams(word_rows, encoded_words, buckets, lengths, "utf-8", bucket_rows)


def _read_bucket_rows(words: PickledObject, row_count: int) -> np.ndarray | None:
    """Return each bucket's row, or -1. Up to 3.7.1, gensim stores only the used buckets, indexed by hash2index."""
    if not (mapping := words.get("hash2index")):
        return None
    rows = np.full(words.get("bucket"), -1, np.int32)
    rows[list(map(_unwrap_scalar, mapping))] = list(map(_unwrap_scalar, mapping.values()))
    if not np.array_equal(np.sort(rows[rows != -1]), np.arange(row_count)):
        raise ValueError(f"its hash2index does not list each of {row_count:,} n-gram rows once")
    return rows


def _unwrap_scalar(value: PickledObject | int) -> int:
    return pickles.to_array(value).item() if isinstance(value, PickledObject) else value


def _read_documents(model: _SavedObject, options: VectorOptions) -> VectorRows:
    documents = model.get_child("dv", "docvecs")
    if documents is None:
        raise FirthError("It has no document vectors.")
    matrix = documents.read_matrix("vectors_docs", "doctag_syn0", "vectors")
    string_tags = documents.pickled.get("offset2doctag")
    if string_tags is None:
        keys = _decode_keys(documents.pickled.get("index_to_key"), options)
    else:  # before gensim 4, integer tags were row indices, and the string tags followed them
        integer_tags = range(0 if matrix is None else len(matrix) - len(string_tags))
        keys = [*integer_tags, *_decode_keys(string_tags, options)]
    return _build_rows(keys, matrix, None, options)


def _decode_keys(raw_keys: object, options: VectorOptions) -> list[Key | None]:
    """Return plain keys. None marks a row that gensim preallocated and did not use."""
    if not isinstance(raw_keys, list):
        raise ValueError("it has no list of keys")
    return [key if type(key) in (str, int) else _convert_key(key, row, options) for row, key in enumerate(raw_keys)]


def _convert_key(key: object, row: int, options: VectorOptions) -> Key | None:
    if key is None:
        return None
    if isinstance(key, bytes):
        return decode_key(key, row, options)
    if isinstance(key, PickledObject):  # a NumPy scalar
        type_code = key.arguments[0].arguments[0]
        if type_code.startswith("U"):
            data = key.arguments[1]
            if isinstance(data, PickledObject):  # protocol 2 stores bytes as a call of `codecs.encode`
                data = data.arguments[0].encode("latin-1")
            return data.decode("utf-32-le")
        if isinstance(number := pickles.to_array(key).item(), int):
            return number
    raise ValueError(f"key {row + 1} is neither a string nor an integer")


def _read_counts(words: PickledObject, raw_keys: list[object]) -> np.ndarray | None:
    expandos = words.get("expandos")
    if isinstance(expandos, dict):
        return pickles.to_array(expandos["count"]) if "count" in expandos else None
    vocab = words.get("vocab")  # before gensim 4
    if not isinstance(vocab, dict) or any(key not in vocab for key in raw_keys):
        return None
    return np.array([_unwrap_scalar(vocab[key].get("count") or 0) for key in raw_keys], np.int64)


def _build_rows(
    keys: list[Key | None], matrix: np.ndarray | None, counts: np.ndarray | None, options: VectorOptions
) -> VectorRows:
    """Drop the unused rows, and apply `options.limit`. `counts` already omits the unused rows."""
    if matrix is None or len(matrix) != len(keys) or not keys:
        raise ValueError(f"it has {0 if matrix is None else len(matrix):,} vectors for {len(keys):,} keys")
    selected_keys = [key for key in keys if key is not None][: options.limit]
    if len(selected_keys) < len(keys):
        used_rows = [row for row, key in enumerate(keys) if key is not None]
        matrix = matrix[used_rows[: options.limit]]
    return VectorRows(selected_keys, matrix, None if counts is None else counts[: len(selected_keys)])


def select_real_counts(
    counts: np.ndarray | None, rows: list[int], row_count: int, is_trained: bool
) -> np.ndarray | None:
    """Return `counts[rows]`, or None if any is missing or they are gensim's placeholders N, N - 1, and so on."""
    if counts is None or counts.shape != (row_count,):
        return None
    counts = counts[rows]
    if not (counts > 0).all():
        return None
    unused_row_count = row_count - len(rows)  # each can leave one gap in the placeholder sequence
    are_placeholders = not is_trained and np.count_nonzero(np.diff(counts) != -1) <= unused_row_count
    return None if are_placeholders else counts
