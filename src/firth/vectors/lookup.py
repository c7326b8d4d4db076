"""The base class of `Vectors`: keys and a matrix, with validation, serialization and lookup by key."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import compress
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from firth.options.vectors import NAME_OPTIONS, VectorOptions
from firth.readers.arrays import get_mask, iter_values
from firth.storage import store
from firth.storage.outputs import NO_INPUTS, identify_files
from firth.utils.errors import FirthError
from firth.utils.keys import Key, is_key
from firth.utils.messages import format_value
from firth.vectors import geometry, quantization
from firth.vectors.index import Keys, MissingKeyError, Tokenize, find_noncanonical_indices, tokenize_key
from firth.vectors.keywords import NameKeywords, expand_keywords
from firth.vectors.quantization import Matrix, QuantizedMatrix
from firth.vectors.subwords import ComposedMatrix, Subwords

_NORM_TOLERANCE = 1e-3  # relative difference between a stored norm and the recomputed one


class _PendingCheck(NamedTuple):
    """What `Lookup.validate` needs to validate a matrix that was opened but not yet read in full."""

    path: Path
    norms: np.ndarray  # as stored in the file
    verify_checksum: Callable[[], None] | None  # None if the checksum is already verified


class ResolvedKey(NamedTuple):
    """The result of looking up one key."""

    vector: np.ndarray
    norm: float
    rows: list[int]  # the key's row, to exclude from its own neighbors; empty for a composed word

    @property
    def unit_vector(self) -> np.ndarray:
        return self.vector / (self.norm or 1)


class Gathered(NamedTuple):
    """The result of looking up many keys. Each array has one entry per key."""

    matrix: np.ndarray  # a zero row for a key that has no vector
    rows: np.ndarray  # -1 for a key that is not in the vocabulary
    has_vector: np.ndarray  # whether the key has a vector, stored or composed from n-grams


class Lookup:
    """Immutable keys and vectors. Transformations return new instances."""

    inputs = NO_INPUTS  # the source files, which `save` refuses to overwrite
    keys_are_paths = False  # if true, published HTML pages hide the directories in the keys
    names: Mapping[Key, str] = MappingProxyType({})  # display titles, for the keys that have one
    subwords: Subwords | None = None  # n-gram vectors, for composing out-of-vocabulary words
    _pending_check: _PendingCheck | None = None

    def __init__(
        self,
        keys: Iterable[Key],
        vectors: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        tokenizer: Tokenize | None = None,
    ) -> None:
        """Wrap an existing matrix.

        Args:
            keys: Distinct strings or integers, one for each row.
            vectors: The matrix. A float32 array is not copied, so it must not be modified afterwards.
            counts: The corpus frequency of each key.
            tokenizer: Splits texts, and normalizes query keys that have no exact match.

        Example:
            >>> vectors = Vectors(["cat", "dog"], [[1.0, 0.0], [0.8, 0.6]])
        """
        self._initialize(Keys(keys), vectors, counts, tokenizer)
        if not isinstance(keys, range):
            self._keys.get_index()  # raises if a key is repeated

    @classmethod
    def from_unique_keys(
        cls,
        keys: Keys,
        vectors: ArrayLike | QuantizedMatrix | ComposedMatrix,
        counts: ArrayLike | None = None,
        tokenizer: Tokenize | None = None,
        **attributes: object,
    ) -> Self:
        """Construct from keys that are known to be distinct, which defers building their hash index."""
        result = object.__new__(cls)
        result._initialize(keys, vectors, counts, tokenizer)
        vars(result).update(attributes)
        return result

    def _initialize(
        self,
        keys: Keys,
        vectors: ArrayLike | QuantizedMatrix | ComposedMatrix,
        counts: ArrayLike | None,
        tokenizer: Tokenize | None,
    ) -> None:
        self._keys = keys
        self._tokenizer_factory: Callable[[], Tokenize | None] = lambda: tokenizer
        self._matrix: Matrix | ComposedMatrix
        if isinstance(vectors, ComposedMatrix | QuantizedMatrix):
            self._matrix = vectors
        else:
            self._matrix = _as_read_only(to_float32(vectors, "vectors"))
        shape = self._matrix.shape
        if len(shape) != 2 or shape[0] != len(self) or not shape[1]:
            raise FirthError(f"vectors must have one row for each of {len(self):,} keys, not shape {shape}.")
        self.counts = None if counts is None else _validate_counts(counts, len(self))

    def _derive(self, keys: Keys, matrix: ArrayLike, counts: np.ndarray | None) -> Self:
        """Create an instance with other data, and this one's inputs, names and tokenizer."""
        result = self.from_unique_keys(
            keys, matrix, counts, inputs=self.inputs, keys_are_paths=self.keys_are_paths, names=self.names
        )
        return result.set_tokenizer_factory(self._tokenizer_factory)

    def set_tokenizer_factory(self, factory: Callable[[], Tokenize | None]) -> Self:
        """Set the function that creates the tokenizer on first use, and return self. Most queries never call it."""
        self._tokenizer_factory = factory
        return self

    def with_matrix(self, matrix: ArrayLike) -> Self:
        """Replace the vectors, and share the keys, counts and tokenizer without copying.

        Args:
            matrix: One row for each key, of any width.

        Returns:
            New vectors, without subwords.

        Example:
            >>> truncated = vectors.with_matrix(vectors.vectors[:, :50])
        """
        return self._derive(self._keys, matrix, self.counts)

    @expand_keywords
    def with_names(self, names: object, **options: Unpack[NameKeywords]) -> Self:
        """Attach display titles, for query results, exports and the explorer.

        Args:
            names: A mapping from key to title, or a table of both: a data frame or the path of a file.
            **options: How to read the table: `name_columns`, `delimiter`, `quotes`, `encoding` and
                `unicode_errors`, as described in `VectorOptions`.

        Returns:
            New vectors that share this matrix, with the titles in `names`.

        Example:
            >>> items = vectors.with_names("products.csv", name_columns=("id", "title"))
        """
        from firth.readers.names import read_names

        if unknown := options.keys() - {*NAME_OPTIONS}:
            raise FirthError(f"with_names has no option {min(unknown)}. Its options are {', '.join(NAME_OPTIONS)}.")
        titles_by_row = read_names(names, self.find_rows, parse_options(options))
        if not titles_by_row:
            example = format_value(self.index_to_key[0])
            raise FirthError(f"None of these names is for a key that has a vector, such as {example}.")
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        result.names = {self.index_to_key[row]: title for row, title in titles_by_row.items()}
        result.inputs = self.inputs | identify_files(names if isinstance(names, str | PathLike) else None)
        return result

    def list_titles(self) -> list[str] | None:
        """Return each row's title, with "" where it has none, or None if no row has a title."""
        return [self.names.get(key, "") for key in self] if self.names else None

    def _select_rows(self, rows: slice | list[int]) -> Self:
        keys = self.index_to_key[rows] if isinstance(rows, slice) else [self.index_to_key[row] for row in rows]
        counts = None if self.counts is None else self.counts[rows]
        result = self._derive(Keys.from_validated(keys), self._matrix[rows], counts)
        if pending := self._pending_check:
            result._pending_check = _PendingCheck(pending.path, pending.norms[rows], None)
        return result

    def __reduce__(self) -> tuple[object, ...]:
        arguments = (type(self), self.index_to_key, self.vectors, self.counts, self.tokenizer)
        state = {
            "inputs": self.inputs,
            "keys_are_paths": self.keys_are_paths,
            "subwords": self.subwords,
            "names": dict(self.names),
        }
        return _rebuild, arguments, state

    def serialize_matrix_entries(self, name: str, dtype: str = "float32") -> dict[str, object]:
        """Return the file entries for the matrix and its n-grams. Norms are included to speed up the first query."""
        if not self._pending_check:
            vars(self).pop("norms", None)  # recompute: the caller may have modified a shared matrix
        self.validate()  # otherwise corrupt data would be saved with a valid checksum
        entries = quantization.serialize_matrix(name, self.lazy_matrix, dtype)
        if dtype == "float32":
            entries[f"{name}.norms"] = self.norms
        else:
            entries[f"{name}.norms"] = quantization.compute_norms(QuantizedMatrix(*entries.values()))
        ngram_entries = self.subwords.serialize(dtype) if self.subwords else {}
        return {**entries, **ngram_entries}

    def to_entries(self, dtype: str = "float32") -> dict[str, object]:
        """Return all entries of a Firth file that holds only these vectors."""
        tokenizer: Any = self.tokenizer  # a Tokenizer or a plain function; importing the class is slow
        if getattr(tokenizer, "phrases", None):
            tokenizer = tokenizer.restrict_phrases(self.key_to_index)
        counts = self.counts
        if counts is not None:
            counts = counts.astype(np.float64 if counts.dtype.kind == "f" else np.int64)
        return self.serialize_matrix_entries("vectors", dtype) | {
            "keys": self.index_to_key,
            "files": self.keys_are_paths or None,
            "titles": self.list_titles(),
            "counts": counts,
            "tokenizer": tokenizer.to_json() if hasattr(tokenizer, "to_json") else None,
        }

    @classmethod
    def from_store(cls, file: store.Store, name: str = "vectors") -> Self:
        """Open the matrix entry `name`, without hashing the keys or reading a memory-mapped matrix."""
        prefix = "documents." if name == "documents" else ""  # word and context vectors share their keys
        with file.report_corruption():
            matrix, verify_checksum = quantization.load_matrix(file, name)
            keys = Keys.from_validated(file[f"{prefix}keys"])
            result = cls.from_unique_keys(keys, matrix, file.get(f"{prefix}counts"), inputs=file.inputs)
            result.keys_are_paths = file.get(f"{prefix}files", False)
            result.set_tokenizer_factory(partial(_load_tokenizer, file.path, file.get(f"{prefix}tokenizer")))
            result.attach_store(file, name, verify_checksum)
            result.names = {key: title for key, title in zip(result, file.get("titles", ()), strict=False) if title}
            result.subwords = Subwords.from_store(file, result.index_to_key) if name == "vectors" else None
        return result

    def attach_store(self, file: store.Store, name: str, verify_checksum: Callable[[], None] | None) -> None:
        """Use the norms stored for the entry `name`, and defer the validation of the matrix until `validate`."""
        self._pending_check = _PendingCheck(file.path, self._validate_norms(file[f"{name}.norms"]), verify_checksum)
        if not file.has_checksums and self.vectors.nbytes <= store.MAX_READ_BYTES:
            self.validate()

    @cached_property
    def tokenizer(self) -> Tokenize | None:
        """The tokenizer of the training corpus, if it is known."""
        return self._tokenizer_factory()

    @property
    def vectors(self) -> np.ndarray:
        """The read-only float32 matrix. The first access converts a quantized matrix, and keeps the result."""
        if not isinstance(self._matrix, np.ndarray):
            self._matrix = _as_read_only(self._matrix[:])
        return self._matrix

    @property
    def lazy_matrix(self) -> Matrix:
        """Like `vectors`, but a quantized matrix converts only the rows that are indexed."""
        return self._matrix if isinstance(self._matrix, QuantizedMatrix) else self.vectors

    @property
    def vector_size(self) -> int:
        """The number of dimensions."""
        return self._matrix.shape[1]

    @property
    def index_to_key(self) -> list[Key]:
        """The keys, in row order."""
        return self._keys.order

    @property
    def key_to_index(self) -> dict[Key, int]:
        """The row index of each key."""
        return self._keys.get_index()

    @cached_property
    def norms(self) -> np.ndarray:
        """The Euclidean norm of each row."""
        return self._pending_check.norms if self._pending_check else self._compute_norms()

    def validate(self) -> None:
        """Raise FirthError if a row holds NaN or infinity, or disagrees with its file. Only the first call reads."""
        if pending := self._pending_check:
            if pending.verify_checksum:
                pending.verify_checksum()
            norms = self._compute_norms()
            mismatches = np.flatnonzero(abs(norms - pending.norms) > _NORM_TOLERANCE * norms)
            if len(mismatches):
                row = mismatches[0]
                raise store.make_corruption_error(
                    pending.path,
                    f"the vector of {format_value(self.index_to_key[row])} has changed: "
                    f"its norm is {norms[row]:.6g}, and the stored norm is {pending.norms[row]:.6g}",
                )
            self.norms = norms
            self._pending_check = None
        self.norms  # noqa: B018 (computing the property validates every row)

    def _compute_norms(self) -> np.ndarray:
        return self._validate_norms(quantization.compute_norms(self.lazy_matrix))

    def _validate_norms(self, norms: np.ndarray, first_row: int = 0) -> np.ndarray:
        is_finite = np.isfinite(norms)
        if not is_finite.all():
            row = first_row + int(is_finite.argmin())
            raise FirthError(f"Row {row + 1} ({format_value(self.index_to_key[row])}) holds NaN or infinity.")
        return _as_read_only(norms)

    def __len__(self) -> int:
        return len(self._keys.order)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys.order)

    def __contains__(self, key: object) -> bool:
        return self._keys.find_exact(key) is not None

    def __getitem__(self, keys: Key | Iterable[Key]) -> np.ndarray:
        """Return one key's vector, or a matrix for a list of keys."""
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            return self.look_up(keys).vector if self.subwords else self._matrix[self.get_index(keys)]
        if self.subwords:
            return self.gather(keys).matrix
        return self._matrix[[self.get_index(key) for key in iter_values(keys)]]

    def __repr__(self) -> str:
        suffix = ", subwords" if self.subwords else ""
        return f"<{type(self).__name__}: {len(self):,} keys, {self.vector_size} dimensions{suffix}>"

    def get_index(self, key: Key) -> int:
        """Return the row index of exactly `key`, or raise KeyError."""
        if (row := self._keys.find_exact(key)) is None:
            raise MissingKeyError(key, self.index_to_key)
        return row

    def get_vector(self, key: Key, norm: bool = False) -> np.ndarray:
        """Look up one key. With subwords, an out-of-vocabulary word is composed from its n-grams.

        Args:
            key: The key to look up. KeyError is raised if it has no vector.
            norm: Scale the vector to norm 1.

        Returns:
            A float32 array of shape (vector_size,).

        Example:
            >>> unit_vector = vectors.get_vector("cat", norm=True)
        """
        resolved = self.look_up(key) if self.subwords else self._resolve_row(self.get_index(key))
        return resolved.unit_vector if norm else resolved.vector

    def get_normed_vectors(self) -> np.ndarray:
        """Normalize a copy of the matrix.

        Returns:
            A float32 matrix whose rows have norm 1. Zero rows stay zero.

        Example:
            >>> cosines = vectors.get_normed_vectors() @ vectors.get_vector("cat", norm=True)
        """
        self.validate()
        return self.get_unit_vectors(slice(None))

    def get_unit_vectors(self, rows: slice | np.ndarray | list[int]) -> np.ndarray:
        """Return `get_normed_vectors()[rows]`, without normalizing the other rows."""
        return self.lazy_matrix[rows] / geometry.replace_zeros(self.norms[rows])[:, None]

    def look_up(self, key: Key) -> ResolvedKey:
        """Resolve a query key with `find`, or else compose it from n-grams, or else raise KeyError."""
        if (row := self.find(key)) is not None:
            return self._resolve_row(row)
        vector = self._compose_unknown([key])[0]
        if not vector.any():
            raise MissingKeyError(key, self.index_to_key)
        return ResolvedKey(vector, math.hypot(*vector.tolist()), [])

    def _resolve_row(self, row: int) -> ResolvedKey:
        vector = self._matrix[row]
        if isinstance(self._matrix, ComposedMatrix):  # `self.norms` would compose every row
            norm = self._validate_norms(geometry.compute_norms(vector[None]), row)[0]
        else:
            norm = self.norms[row]
        return ResolvedKey(vector, norm, [row])

    def gather(self, keys: Key | Iterable[Key], *, skip_unknown: bool = False) -> Gathered:
        """Batched `look_up`. With `skip_unknown`, a key that has no vector gets a zero row instead of an error."""
        key_list = to_key_list(keys)
        rows = self.find_rows(key_list)
        has_vector = rows >= 0
        matrix = np.empty((len(rows), self.vector_size), np.float32)
        matrix[has_vector] = self._matrix[rows[has_vector]]
        unknown_indices = np.flatnonzero(~has_vector)
        composed = self._compose_unknown([key_list[index] for index in unknown_indices.tolist()])
        matrix[unknown_indices] = composed
        has_vector[unknown_indices] = composed.any(axis=1)
        if not (skip_unknown or has_vector.all()):
            raise MissingKeyError(key_list[has_vector.argmin()], self.index_to_key)
        return Gathered(matrix, rows, has_vector)

    def _compose_unknown(self, keys: list[Key]) -> np.ndarray:
        """Return a row for each out-of-vocabulary key: the mean of its n-grams, or zeros if it has none."""
        if not (self.subwords and keys):
            return np.zeros((len(keys), self.vector_size), np.float32)
        words = [key if isinstance(key, str) else "" for key in keys]
        if tokenizer := self.tokenizer:
            for index in find_noncanonical_indices(keys, tokenizer):
                if isinstance(key := keys[index], str):
                    words[index] = str(tokenize_key(key, tokenizer) or key)
        matrix = self.subwords.compose(words)
        self.subwords.log_composed(list(compress(keys, matrix.any(axis=1).flat)))
        return matrix

    def with_composed_keys(self, keys: Iterable[object]) -> Self:
        """Return these vectors plus a row for each out-of-vocabulary key in `keys` that can be composed."""
        if not self.subwords:
            return self
        unknown_keys = [key for key in dict.fromkeys(to_key_list(keys)) if self.find(key) is None]
        composed = self._compose_unknown(unknown_keys)
        has_vector = composed.any(axis=1)
        if not has_vector.any():
            return self
        self.validate()
        counts = None if self.counts is None else np.pad(self.counts, (0, has_vector.sum()))
        extended_keys = Keys.from_validated([*self.index_to_key, *compress(unknown_keys, has_vector.flat)])
        return self._derive(extended_keys, np.concatenate([self.vectors, composed[has_vector]]), counts)

    def find(self, key: Key) -> int | None:
        """Find a key as queries do: exactly, then as a variant such as "7" for 7, then through the tokenizer.

        Args:
            key: The key as a user would type it.

        Returns:
            The row index, or None if nothing matches.

        Example:
            >>> row = vectors.find("New York")  # the row of new_york
        """
        row = self._keys.find_exact(key)  # first, because creating the tokenizer takes longer than a query
        return self._keys.find(key, self.tokenizer) if row is None else row

    def get_row(self, key: Key) -> int:
        """Like `find`, but raise KeyError if nothing matches."""
        if (row := self.find(key)) is None:
            raise MissingKeyError(key, self.index_to_key)
        return row

    def find_rows(self, keys: list[Key], *, typed: bool = True) -> np.ndarray:
        """Batched `find`, with -1 for no match. Pass `typed=False` for keys that are already tokenized."""
        return self._keys.find_rows(keys, self.tokenizer if typed else None)

    def get_rows(self, keys: object, *, skip_unknown: bool = False) -> np.ndarray:
        """Return the row indices of a key or a column of keys. Unknown keys raise KeyError, or are omitted."""
        rows = map(self.find if skip_unknown else self.get_row, to_key_list(keys))
        return np.fromiter((row for row in rows if row is not None), np.int64)


def to_key_list(keys: object) -> list[Key]:
    """Convert one key, or an iterable, array or data frame column of keys, to a list."""
    return list(iter_values([keys] if is_key(keys) else keys))


def parse_options(options: Mapping[str, Any]) -> VectorOptions:
    """Validate keyword arguments, and convert them to the field types of `VectorOptions`."""
    return VectorOptions(**options)


def to_float32(values: ArrayLike, name: str) -> np.ndarray:
    """Convert without copying where possible. `name` identifies the argument in error messages."""
    if get_mask(values) is not None:
        raise FirthError(f"{name} cannot have masked values. Fill them, or remove their rows.")
    try:
        with np.errstate(over="ignore"):
            return np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise FirthError(f"{name} must be an array of numbers: {error}.") from error


def _validate_counts(counts: ArrayLike, key_count: int) -> np.ndarray:
    array = np.asarray(counts)
    if array.shape != (key_count,) or array.dtype.kind not in "iuf":
        raise FirthError(
            f"counts must have one number for each of {key_count:,} keys, not shape {array.shape} of {array.dtype}."
        )
    if get_mask(counts) is not None or not (array >= 0).all():
        raise FirthError("counts cannot be negative or missing.")
    return _as_read_only(array)


def _load_tokenizer(path: Path, serialized: Mapping[str, object] | None) -> Tokenize | None:
    if serialized is None:
        return None
    from firth.tokenization.tokenizer import Tokenizer

    try:
        return Tokenizer.from_json(serialized)
    except FirthError as error:
        raise store.make_corruption_error(path, str(error).rstrip(".")) from error


def _as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, because a write would invalidate the cached norms."""
    view = array.view()
    view.flags.writeable = False
    return view


def _rebuild(
    cls: type[Lookup], keys: list[Key], matrix: np.ndarray, counts: np.ndarray | None, tokenizer: Tokenize | None
) -> Lookup:
    """Unpickle an instance. Existing pickles refer to this function by name."""
    return cls(keys, matrix, counts=counts, tokenizer=tokenizer)
