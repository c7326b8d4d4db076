"""The header of a Firth file. The format is safetensors: a little-endian 64-bit length, then that many bytes of JSON.

The metadata field "kind" is the file type: vectors, corpus, phrases, checkpoint, or the name of a model type.
"""

import json
import os
from contextlib import suppress
from typing import IO

MODEL = "model"  # the family of all model types
_NON_MODEL_TYPES = ("vectors", "corpus", "phrases", "checkpoint")
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 1 << 20


def is_safetensors(prefix: bytes) -> bool:
    """Whether `prefix`, a file's first nine bytes, is a header length below 2**32 followed by "{"."""
    return prefix[4:9] == b"\0\0\0\0{"


def read_header(file: IO[bytes]) -> dict[str, dict] | None:
    """Parse the header. Returns None if `file` is not safetensors, and an empty dict if the JSON is invalid."""
    prefix = file.read(_LENGTH_BYTES + 1)
    if not is_safetensors(prefix):
        return None
    header_bytes = min(int.from_bytes(prefix[:_LENGTH_BYTES], "little"), _MAX_HEADER_BYTES)
    with suppress(ValueError, RecursionError):
        header = json.loads(b"{" + file.read(max(0, header_bytes - 1)))
        if isinstance(header.setdefault("__metadata__", {}), dict):
            return header
    return {}


def read_file_type(path: str | os.PathLike[str]) -> str | None:
    """Return the file type, "" if the header has none, or None if `path` is not a safetensors file.

    Only a regular file is opened, because reading a pipe would consume its data.
    """
    with suppress(OSError):
        expanded_path = os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on invalid names)
        if os.path.isfile(expanded_path):  # noqa: PTH113
            with open(expanded_path, "rb") as file:  # noqa: PTH123
                header = read_header(file)
            if header is not None:
                return str(header.get("__metadata__", {}).get("kind", ""))
    return None


def get_file_family(file_type: str | None) -> str | None:
    """Return MODEL for a model type, and any other `file_type` unchanged."""
    return file_type if not file_type or file_type in _NON_MODEL_TYPES else MODEL


def describe_file_type(file_type: str) -> str:
    """Return a noun phrase for messages, such as "a spherical model" or "vectors"."""
    if get_file_family(file_type) != file_type:
        return f"a {file_type:.40} model"
    return file_type if file_type in ("vectors", "phrases") else f"a {file_type}"
