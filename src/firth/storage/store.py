"""Reading and writing Firth's file format, which models, vectors, corpora, phrases and checkpoints all use.

A file is safetensors. Each named entry is an array, or a JSON value stored as a byte tensor named NAME.json. The
header's metadata holds the format version, the file type ("kind") and a checksum of each tensor.
"""

import json
import mmap
import os
import re
import reprlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from xxhash import xxh3_64

from firth.storage import migration, outputs, schema
from firth.storage.header import describe_file_type, get_file_family, read_file_type, read_header
from firth.storage.outputs import NO_INPUTS, FileIdentities, PathLike
from firth.utils.errors import FirthError
from firth.utils.resources import release_pages

FORMAT_VERSION = 2
MAX_READ_BYTES = 128 << 20  # a larger range of a file is memory-mapped instead of read
MAX_EAGER_VERIFY_BYTES = 4 << 20  # bytes. A file up to this size is fully verified on opening, at negligible cost

_EXTENSION = re.compile(r"\.(?!v\d+$)\d?[a-z][a-z0-9]*")  # does not match the end of model.v2 or alpha_0.05
_NATIVE_EXTENSIONS = (".firth", ".safetensors", ".model", ".vectors", ".corpus", ".phrases")
_JSON_SUFFIX = ".json"  # JSON is not in the header, which has a size limit and is parsed on every open
_CHECKSUM_PREFIX = "checksum."
_DTYPES = {
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I8": "|i1",
    "I32": "<i4",
    "I64": "<i8",
    "U8": "|u1",
    "BOOL": "|b1",
}
_HASH_CHUNK_BYTES = 1 << 24  # bounds the resident memory while a memory-mapped tensor is hashed


def has_foreign_extension(path: PathLike) -> bool:
    """Whether the extension of `path` declares a format other than Firth's."""
    suffix = Path(path).suffix.lower()
    return suffix not in _NATIVE_EXTENSIONS and bool(_EXTENSION.fullmatch(suffix))


def get_output_type(path: PathLike, file_type: str) -> outputs.OutputType:
    """Return the overwrite policy: a file replaces only one of the same family, and has no foreign extension."""
    family = get_file_family(file_type) or file_type
    path_error = ""
    if has_foreign_extension(path):
        path_error = (
            f"{path} would hold {describe_file_type(file_type)} in Firth's own format, but its name says "
            f"{Path(path).suffix}. End it in .firth. For vectors in another format, use firth export or wv.save."
        )

    def matches_file(existing_path: Path) -> bool:
        return get_file_family(read_file_type(existing_path)) == family

    return outputs.OutputType(describe_file_type(family), matches_file, supports_stdout=False, path_error=path_error)


def write(
    path: PathLike,
    file_type: str,
    entries: Mapping[str, object],
    inputs: FileIdentities = NO_INPUTS,
    *,
    overwrite: bool = False,
) -> None:
    """Atomically write `entries`, which are arrays and JSON values. Entries that are None are omitted."""
    with outputs.atomic_write(path, get_output_type(path, file_type), inputs, overwrite=overwrite) as temp_path:
        write_tensors(temp_path, file_type, entries)


def write_tensors(path: Path, file_type: str, entries: Mapping[str, object]) -> None:
    """Like `write`, but directly to `path` and with no overwrite checks."""
    tensors = {}
    for name, value in entries.items():
        if isinstance(value, np.ndarray):
            tensors[name] = np.ascontiguousarray(value)
        elif value is not None:
            serialized = json.dumps(value, separators=(",", ":")).encode()
            tensors[name + _JSON_SUFFIX] = np.frombuffer(serialized, np.uint8)
    metadata = {"format": "firth", "version": str(FORMAT_VERSION), "kind": file_type}
    for name, tensor in tensors.items():
        metadata[_CHECKSUM_PREFIX + name] = _compute_checksum(file_type, name, tensor)
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from error


def _compute_checksum(file_type: str, name: str, tensor: np.ndarray, release: bool = False) -> str:
    """Hash the tensor's description and data. With `release`, memory-mapped pages are dropped after each chunk."""
    digest = xxh3_64(f"{file_type} {name} {tensor.dtype.str} {list(tensor.shape)}".encode())
    data = tensor.reshape(-1).view(np.uint8)
    for start in range(0, len(data), _HASH_CHUNK_BYTES):
        digest.update(data[start : start + _HASH_CHUNK_BYTES].data)
        if release:
            release_pages(data)
    return digest.hexdigest()


def read_or_map(file: IO[bytes], start: int, stop: int, *, copy_on_write: bool = False) -> np.ndarray:
    """Return a byte range of `file` as a read-only array: a copy up to MAX_READ_BYTES, and otherwise a memory map.

    A copy survives changes to the file. The result is shorter than requested if the file ends before `stop`.
    """
    if stop - start > MAX_READ_BYTES:
        data = np.frombuffer(_map_file(file, copy_on_write), np.uint8)[start:stop]
    else:
        data = np.empty(stop - start, np.uint8)
        file.seek(start)
        byte_count = file.readinto(data.data)  # type: ignore[attr-defined]
        data = data[:byte_count]
    data.flags.writeable = False
    return data


def _map_file(file: IO[bytes], copy_on_write: bool) -> mmap.mmap:
    try:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY if copy_on_write else mmap.ACCESS_READ)
    except OSError:  # the system can refuse a copy-on-write mapping that is larger than its memory
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def make_corruption_error(path: Path, cause: str) -> FirthError:
    return FirthError(f"{path} is truncated or corrupt: {cause}.")


class Store(Mapping[str, Any]):
    """An open Firth file, as a read-only mapping from entry names to arrays and JSON values.

    Opening validates the header. An entry is read on each access, and checked against its checksum and the schema.
    Entries of format version 1 are migrated as they are read.
    """

    def __init__(self, path: PathLike, *expected_types: str) -> None:
        """Open `path`. If `expected_types` are given, the file's type or family must be one of them."""
        self.path = Path(path).expanduser()
        self._file = self.path.open("rb")
        weakref.finalize(self, self._file.close)
        self.inputs = outputs.identify_files(self._file.fileno())

        self._layout = self._read_header()  # tensor name -> dtype, shape and data_offsets
        self._data_offset = self._file.tell()
        metadata = self._layout.pop("__metadata__", {})
        self.kind: str = metadata.get("kind", "")
        self._check_metadata(metadata, expected_types)
        self.has_checksums: bool = metadata["version"] != "1"
        self._checksums = self._parse_checksums(metadata)

        specs = schema.SCHEMAS[get_file_family(self.kind) or ""]
        self._specs = {name.removesuffix("?"): spec for name, spec in specs.items()}
        self._dimensions: dict[str, int] = {}  # the length of each named dimension seen so far
        stored_names = [name.removesuffix(_JSON_SUFFIX) for name in self._layout]
        self._migrations = self._plan_migrations(stored_names)
        self._names = [name for name in dict.fromkeys([*stored_names, *self._migrations]) if not self._is_removed(name)]

        self._check_layout(required_names=[name for name in specs if not name.endswith("?")])
        if self.kind == "checkpoint" and not self.has_checksums:
            self._verify_version_1_checkpoint()
        if os.fstat(self._file.fileno()).st_size <= MAX_EAGER_VERIFY_BYTES:
            self.verify()

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise self._make_error(f"it has no entry {name!r}")
        with self.report_corruption():
            migrate = self._migrations.get(name)
            value = migrate() if migrate else self._read_entry(name)
            spec = self._specs[name]
        if isinstance(spec, schema.JsonSpec):
            self._check_json(name, value, spec)
        return value

    def get(self, name: str, default: object = None) -> Any:
        return self[name] if name in self else default

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def get_unverified(self, name: str) -> tuple[np.ndarray, Callable[[], None] | None]:
        """Return (array, verify). A memory-mapped array is not read here: the caller must call `verify` before use.

        A smaller array is read and verified now, and `verify` is None.
        """
        if name not in self._layout or not self._is_mapped(name):
            return self[name], None
        array = self._read_tensor(name)
        return array, self._make_verifier(name, array)

    def verify(self) -> None:
        """Read and check every entry."""
        for name in self:
            self[name]

    @contextmanager
    def report_corruption(self) -> Iterator[None]:
        """Report any validation error in the block, which builds objects from entries, as corruption of this file."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            if str(error).startswith(str(self.path)):
                raise
            raise self._make_error(str(error).rstrip(".")) from error

    def _read_header(self) -> dict[str, dict]:
        header = read_header(self._file)
        if header is None:
            raise FirthError(f"{self.path} is not a Firth file.")
        try:
            with safe_open(self.path, "numpy"):  # the library checks that the tensors fill the file exactly
                return header
        except SafetensorError as error:
            raise self._make_error(str(error)) from error

    def _check_metadata(self, metadata: Mapping[str, str], expected_types: tuple[str, ...]) -> None:
        version = metadata.get("version", "")
        if metadata.get("format") != "firth" or not self.kind or not re.fullmatch("[1-9][0-9]{0,5}", version):
            raise FirthError(f"{self.path} is a safetensors file, but not one of Firth's.")
        if int(version) > FORMAT_VERSION:
            raise self._make_upgrade_error(f"is of format version {version}")
        if expected_types and self.kind not in expected_types and get_file_family(self.kind) not in expected_types:
            expected = " or ".join(map(describe_file_type, expected_types))
            raise FirthError(f"{self.path} holds {describe_file_type(self.kind)}, not {expected}.")

    def _parse_checksums(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """Return the checksums by tensor name. Every tensor has one, except in version 1, where none has."""
        checksums = {
            key.removeprefix(_CHECKSUM_PREFIX): value
            for key, value in metadata.items()
            if key.startswith(_CHECKSUM_PREFIX)
        }
        expected_names = set(self._layout) if self.has_checksums else set()
        if mismatched_names := checksums.keys() ^ expected_names:
            name = min(mismatched_names)
            problem = "an unexpected" if name in checksums else "no"
            raise self._make_error(f"its header has {problem} checksum for the entry {name!r:.40}")
        return checksums

    def _plan_migrations(self, stored_names: list[str]) -> dict[str, migration.EntryFactory | None]:
        if self.has_checksums:
            return {}
        # A reference cycle would keep the file open, and Windows cannot replace an open file.
        proxy = weakref.proxy(self)
        return migration.migrate_version_1(self.kind, stored_names, lambda name: proxy._read_entry(name))

    def _is_removed(self, name: str) -> bool:
        """Whether the migration drops this entry."""
        return name in self._migrations and self._migrations[name] is None

    def _check_layout(self, required_names: list[str]) -> None:
        """Check the names, dtypes and shapes in the header against the schema."""
        for name in required_names:
            if name not in self:
                raise self._make_error(f"it has no entry {name!r}")
        for tensor_name in self._layout:
            name = tensor_name.removesuffix(_JSON_SUFFIX)
            if self._is_removed(name):
                continue
            if name not in self._specs:
                raise self._make_upgrade_error(f"has the entry {tensor_name!r:.40}")
            self._check_tensor(tensor_name, self._specs[name])

    def _check_tensor(self, name: str, spec: schema.ArraySpec | schema.JsonSpec) -> None:
        dtype = self._layout[name]["dtype"]
        shape = self._layout[name]["shape"]
        expects_json = isinstance(spec, schema.JsonSpec)
        if isinstance(spec, schema.JsonSpec):
            spec = schema.ArraySpec(("U8",), (name,))  # bytes of any length
        if (
            expects_json == name.endswith(_JSON_SUFFIX)
            and dtype in spec.dtypes
            and len(shape) == len(spec.shape)
            and all(map(self._match_dimension, spec.shape, shape))
        ):
            return
        expected_shape = ", ".join(str(self._dimensions.get(str(dimension), dimension)) for dimension in spec.shape)
        expected = "JSON" if expects_json else f"an array of {' or '.join(spec.dtypes)} [{expected_shape}]"
        raise self._make_error(
            f"its entry {name!r} has the wrong type or shape: found {dtype} {shape}, expected {expected}"
        )

    def _check_json(self, name: str, value: object, spec: schema.JsonSpec) -> None:
        if not schema.matches_pattern(value, spec.pattern):
            raise self._make_error(f"its entry {name!r} does not match the schema: found {reprlib.repr(value):.80}")
        if spec.dimension and isinstance(value, list) and not self._match_dimension(spec.dimension, len(value)):
            raise self._make_error(
                f"its entry {name!r} has length {len(value):,}, expected {self._dimensions[spec.dimension]:,}"
            )

    def _match_dimension(self, dimension: str | int, length: int) -> bool:
        """Whether `length` is that of `dimension`. The first use of a named dimension defines its length."""
        if isinstance(dimension, int):
            return length == dimension
        return length == self._dimensions.setdefault(dimension, length)

    def _verify_version_1_checkpoint(self) -> None:
        with self.report_corruption():
            actual = migration.compute_version_1_checksum({name: self._read_tensor(name) for name in self._layout})
            expected = self._read_entry("checksum")
            if actual != expected:
                raise self._make_error(f"its checksum is wrong: computed {actual}, stored {expected!r:.40}")

    def _read_entry(self, name: str) -> object:
        """Return a stored entry with its checksum verified, but with no migration or schema check."""
        is_array = name in self._layout
        tensor_name = name if is_array else name + _JSON_SUFFIX
        tensor = self._read_tensor(tensor_name)
        verify = self._make_verifier(tensor_name, tensor)
        verify()
        return tensor if is_array else json.loads(tensor.tobytes())

    def _make_verifier(self, name: str, tensor: np.ndarray) -> Callable[[], None]:
        """The returned function does not refer to `self`, so it does not keep the file open."""
        path = self.path
        file_type = self.kind
        expected = self._checksums.get(name)

        def verify() -> None:
            if expected is None:
                return
            actual = _compute_checksum(file_type, name, tensor, release=True)
            if actual != expected:
                raise make_corruption_error(
                    path, f"the checksum of its entry {name!r} is wrong: computed {actual}, stored {expected!r:.40}"
                )

        return verify

    def _is_mapped(self, name: str) -> bool:
        start, stop = self._layout[name]["data_offsets"]
        return stop - start > MAX_READ_BYTES

    def _read_tensor(self, name: str) -> np.ndarray:
        """Read or memory-map a tensor. The safetensors library can only copy."""
        layout = self._layout[name]
        start, stop = (self._data_offset + offset for offset in layout["data_offsets"])
        # PyTorch writes even to a read-only array, so weights are mapped copy-on-write.
        data = read_or_map(self._file, start, stop, copy_on_write=layout["dtype"] == "F32")
        if len(data) != stop - start:
            raise self._make_error(
                f"it has shrunk since it was opened: its entry {name!r} has {len(data):,} of {stop - start:,} bytes"
            )
        return data.view(_DTYPES[layout["dtype"]]).reshape(layout["shape"])

    def _make_error(self, cause: str) -> FirthError:
        return make_corruption_error(self.path, cause)

    def _make_upgrade_error(self, unknown_feature: str) -> FirthError:
        return FirthError(
            f"{self.path} {unknown_feature}, which this Firth does not know. Upgrade Firth if a newer one wrote the "
            "file; otherwise it is corrupt."
        )
