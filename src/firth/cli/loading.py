"""Loading vectors for a command, and resolving command-line arguments to their keys."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from firth.options.vectors import VectorOptions
from firth.storage.header import read_file_type
from firth.utils.errors import FirthError
from firth.utils.messages import format_value, log_warning, suppress_output

if TYPE_CHECKING:
    from firth.vectors import Key, Vectors

Switch = Annotated[bool, Parameter(negative=())]  # a boolean flag without a --no- form
VectorFlags = Annotated[VectorOptions, Parameter(name="*", group=Group("Reading vectors"))]  # one flag per field
DEFAULT_VECTOR_OPTIONS = VectorOptions()
_FORMAT_INDEPENDENT_OPTIONS = ("use", "limit", "names", "name_columns")


def load_vectors(path: Path, options: VectorOptions) -> "Vectors":
    from firth.vectors import Vectors

    if path.is_dir():
        from firth.training.checkpoint import STATE_FILE

        if (path / STATE_FILE).is_file():
            raise FirthError(
                f"{path} holds a checkpoint. firth resume finishes its model, and firth.load opens its current state."
            )
    return Vectors.load(path, **vars(options))


def load_all_vectors(paths: Sequence[Path], options: VectorOptions) -> "list[Vectors]":
    """Load each path. If any file has a third-party format, the format-specific `options` apply only to those files."""
    is_native = [read_file_type(path) is not None for path in paths]
    native_options = options
    if not all(is_native):
        native_options = VectorOptions(**{name: getattr(options, name) for name in _FORMAT_INDEPENDENT_OPTIONS})
    return [load_vectors(path, native_options if is_native[index] else options) for index, path in enumerate(paths)]


def resolve_key(vectors: "Vectors", text: str) -> "Key":
    """Return the key that matches `text` literally, as an integer id or after tokenization; otherwise `text`."""
    row = vectors.find(text)
    return text if row is None else vectors.index_to_key[row]


def read_known_keys(vectors: "Vectors", path: Path | None, compose: bool = False) -> "list[Key] | None":
    """Return the distinct keys in the file `path` that have a vector, and warn about the rest. None if `path` is.

    With `compose`, a key also counts as known if its vector can be composed from subwords.
    """
    from firth.readers.key_lists import load_keys

    if path is None:
        return None
    keys = dict.fromkeys(resolve_key(vectors, text) for text in load_keys(path))
    unknown = [key for key in keys if key not in vectors]
    if compose and vectors.subwords:
        with suppress_output():  # the query itself logs which keys it composes
            has_vector = vectors.gather(unknown, skip_unknown=True).has_vector
        unknown = list(compress(unknown, ~has_vector))
    if unknown:
        example = format_value(unknown[0])
        log_warning(f"{path}: {len(unknown):,} of {len(keys):,} keys have no vector, such as {example}.")
    excluded = set(unknown)
    return [key for key in keys if key not in excluded]
