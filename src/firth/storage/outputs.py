"""Atomic file output. Every writer uses `atomic_write`, which guarantees:

- A failure leaves the existing file unchanged.
- An input file is never replaced.
- Any other file is replaced only if it is empty or has the same output type, or with `overwrite=True`.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from firth.storage.header import describe_file_type, read_file_type
from firth.utils.errors import FirthError
from firth.utils.locks import try_lock
from firth.utils.messages import format_option
from firth.utils.streams import COMPRESSION_SUFFIXES, read_chunks

PathLike = str | os.PathLike[str]
FileIdentities = frozenset[tuple[int, int, int]]
"""The (device, inode, mtime) of each input file, which identifies it under any path or link."""

NO_INPUTS: FileIdentities = frozenset()
STANDARD_STREAM = "-"
_TEMP_PREFIX = ".firth-draft-"
_LOCK_SUFFIX = ".lock"
_SIGNATURE_BYTES = 4096


class OutputType(NamedTuple):
    """A file format, as far as the overwrite checks need to know it."""

    name: str  # a noun phrase for error messages
    matches_file: Callable[[Path], bool]  # whether an existing file has this format
    supports_stdout: bool = True
    path_error: str = ""  # if not empty, the output path is rejected with this message


def make_output_type(name: str, pattern: bytes) -> OutputType:
    """Return the type of the files whose decompressed content starts with a match of the regex `pattern`."""

    def matches_file(path: Path) -> bool:
        if path.suffix.lower() in COMPRESSION_SUFFIXES:
            with closing(read_chunks(path, _SIGNATURE_BYTES)) as chunks:
                prefix = next(chunks, b"")
        else:
            with path.open("rb") as file:
                prefix = file.read(_SIGNATURE_BYTES)
        return bool(re.match(pattern, prefix, re.DOTALL))

    return OutputType(name, matches_file)


def identify_files(*files: PathLike | int | None) -> FileIdentities:
    """Return the identities of paths and file descriptors. None and files that do not exist are skipped."""
    identities = set()
    for file in files:
        if file is None:
            continue
        with suppress(OSError, TypeError, ValueError):
            stat = os.stat(file if isinstance(file, int) else os.path.expanduser(file))  # noqa: PTH111, PTH116
            identities.add((stat.st_dev, stat.st_ino, stat.st_mtime_ns))
    return frozenset(identities)


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) == STANDARD_STREAM


def check_output(
    path: PathLike,
    output_type: OutputType,
    inputs: FileIdentities = NO_INPUTS,
    size: int = 0,
    *,
    overwrite: bool | None = None,
) -> None:
    """Fail before any work is done if `atomic_write` would reject `path`, or its disk has under `size` bytes free.

    `overwrite` is None if the caller has no such option, so that the error does not suggest it.
    """
    with _reserve_temp_path(path, output_type, inputs, overwrite) as temp_path:
        disk = shutil.disk_usage(temp_path.parent)
    if disk.total and size > disk.free:  # some network file systems report a total of 0
        raise FirthError(
            f"Cannot write {path}: it needs {size / 1e6:,.1f} MB, and its disk has {disk.free / 1e6:,.1f} MB free. "
            "Free some space, or choose a path on another disk."
        )


@contextmanager
def atomic_write(
    path: PathLike, output_type: OutputType, inputs: FileIdentities = NO_INPUTS, *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a temporary path to write to, whose file name is that of `path` in lower case.

    If the block succeeds, the file is renamed to `path`, or copied to standard output if `path` is "-".
    """
    with _reserve_temp_path(path, output_type, inputs, overwrite) as temp_path:
        target = Path(path).expanduser().resolve()
        try:
            temp_path.touch()
            # Keep the permissions of a replaced file. A new file gets those of the umask, whatever the writer sets.
            mode = target.stat().st_mode if target.exists() else temp_path.stat().st_mode
            yield temp_path
            if not is_standard_output(path):
                with temp_path.open("rb+") as file:
                    os.fsync(file.fileno())
                temp_path.chmod(mode)
                temp_path.replace(target)
        except OSError as error:
            raise FirthError(f"Cannot write {path}: {error.strerror or error}. Nothing was replaced.") from error
        if is_standard_output(path):
            with temp_path.open("rb") as file:
                sys.stdout.flush()
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()


def _check_target(path: PathLike, output_type: OutputType, inputs: FileIdentities, overwrite: bool | None) -> None:
    """Raise unless `path` may be created or replaced."""
    target = Path(path).expanduser()
    if identify_files(target) & inputs:
        raise FirthError(f"{path} is also an input, and would be overwritten. Choose another output.")
    if output_type.path_error:
        raise FirthError(output_type.path_error)
    if not target.exists():
        return
    if not target.is_file():
        raise FirthError(f"Cannot write {path}: it is {'a directory' if target.is_dir() else 'not a regular file'}.")
    if not os.access(target, os.W_OK):
        raise FirthError(f"Cannot write {path}: it is read-only.")
    with suppress(FirthError):  # an unreadable file matches no type
        if overwrite or target.stat().st_size == 0 or output_type.matches_file(target):
            return
    existing_type = read_file_type(target)
    problem = f"holds {describe_file_type(existing_type)}, not" if existing_type else "is not recognized as"
    remedy = "delete it" if overwrite is None else f"use {format_option('overwrite', True)}"
    raise FirthError(f"{path} {problem} {output_type.name}, so it is left as it is. Choose another name, or {remedy}.")


@contextmanager
def _reserve_temp_path(
    path: PathLike, output_type: OutputType, inputs: FileIdentities, overwrite: bool | None
) -> Iterator[Path]:
    """Check `path`, and yield a path in a locked temporary directory that is deleted on exit.

    The directory is next to `path`, because a rename is atomic only within one file system.
    """
    if not is_standard_output(path):
        _check_target(path, output_type, inputs, overwrite)
        parent = Path(path).expanduser().resolve().parent
    elif output_type.supports_stdout:
        from tempfile import gettempdir

        parent = Path(gettempdir())
    else:
        raise FirthError(f"Standard output cannot take {output_type.name}. Give it the name of a file.")
    with ExitStack() as stack:
        try:
            _remove_stale_directories(parent)
            is_locked = False
            while not is_locked:  # another writer's cleanup can take a new lock file first
                lock_path = parent / f"{_TEMP_PREFIX}{os.urandom(8).hex()}{_LOCK_SUFFIX}"
                is_locked = stack.enter_context(try_lock(lock_path))
            temp_directory = lock_path.with_suffix("")
            temp_directory.mkdir(0o700)
        except OSError as error:
            raise FirthError(f"Cannot write {path}: {error.strerror} ({parent}).") from error
        stack.callback(shutil.rmtree, temp_directory, ignore_errors=True)
        yield temp_directory / Path(path).name.lower()


def _remove_stale_directories(parent: Path) -> None:
    """Delete the temporary directories of killed writers. A live writer holds the lock of its directory."""
    names = {path.name.removesuffix(_LOCK_SUFFIX) for path in parent.glob(f"{_TEMP_PREFIX}*")}
    for name in names:
        with suppress(OSError), try_lock(parent / f"{name}{_LOCK_SUFFIX}") as is_stale:  # another user may own it
            if is_stale:
                shutil.rmtree(parent / name)
