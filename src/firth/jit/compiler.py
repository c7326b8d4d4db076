"""Numba decorators with a disk cache that is invalidated when a callee changes.

Numba's own cache checks only the file that defines a function. Here the cache directory is named after a hash of all
source that the function may call: its own package, `firth.kernels` and `firth.jit`. Compiled code must not call into
any other package.
"""

import os
import signal
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import get_host_cpu_features
from platformdirs import user_cache_path
from xxhash import xxh3_64, xxh3_64_hexdigest

from firth.utils.messages import log_info

Function = TypeVar("Function", bound=Callable[..., object])

# Disabling Numba's runtime (_nrt) forbids allocation in kernels, and avoids contention on reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CALLEE_PACKAGES = Path(__file__).parent, Path(__file__).parent.with_name("kernels")


def jit_inline(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)


def jit_entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    compiled.compile = _defer_interrupts(compiled.compile)
    directory = _create_cache_directory(Path(function.__code__.co_filename).parent)
    if directory:
        previous_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = directory  # read once, when the cache is constructed
        try:
            with suppress(OSError, RuntimeError):  # for example, the disk is full
                compiled._cache = _ChecksummedCache(function)
        finally:
            numba.config.CACHE_DIR = previous_directory
    return compiled


def _defer_interrupts(compile: Callable[[object], object]) -> Callable[[object], object]:
    """Wrap `compile` to defer SIGINT until it returns, because LLVM's Python callbacks discard KeyboardInterrupt."""

    def compile_deferring_sigint(signature: object) -> object:
        if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
            return compile(signature)
        pending_signals: list[int] = []
        previous_handler = signal.signal(signal.SIGINT, lambda signal_number, _: pending_signals.append(signal_number))
        try:
            return compile(signature)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
            for signal_number in pending_signals:
                signal.raise_signal(signal_number)

    return compile_deferring_sigint


class _ChecksummedCache(FunctionCache):
    """Numba's function cache, with three differences.

    - Loading skips the initialization of the compiler, which would take a third of a short run.
    - Each signature has its own index file. With a shared index, two processes could assign the same file name to
      different code.
    - Files are loaded only if their checksum matches, because corrupt machine code crashes the process.
    """

    _cache_file: IndexDataCacheFile

    def load_overload(self, sig: object, target_context: object) -> object:
        with suppress(OSError):  # a cache miss: the caller recompiles
            stem = self._select_files(sig)
            if Path(f"{stem}.sum").read_bytes() == _compute_checksum(stem):
                return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # a failed write only means that the next run recompiles
            stem = self._select_files(sig)
            Path(f"{stem}.nbi").unlink(missing_ok=True)  # Numba reads the index before saving, and it may be corrupt
            self._save_overload(sig, data)
            Path(f"{stem}.sum").write_bytes(_compute_checksum(stem))

    def _select_files(self, sig: object) -> Path:
        """Point the cache at the files of signature `sig`, and return their path without a suffix."""
        name = f"{self._impl.filename_base}-{xxh3_64_hexdigest(str(sig).encode())}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._cache_file._source_stamp)
        return Path(self.cache_path, name)


def _compute_checksum(stem: Path) -> bytes:
    return xxh3_64_hexdigest(Path(f"{stem}.nbi").read_bytes() + Path(f"{stem}.1.nbc").read_bytes()).encode()


def get_cache_root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("firth"))


def get_target_cpu() -> tuple[str, str]:
    """Return the name and the feature string of the CPU that Numba compiles for."""
    name = numba.config.CPU_NAME
    features = numba.config.CPU_FEATURES
    return name or get_host_cpu_name(), get_host_cpu_features() if features is None else features


@cache
def _create_cache_directory(package: Path) -> str:
    """Return a writable cache directory for this CPU and the current source of `package`, or "" on failure."""
    name, features = get_target_cpu()
    digest = xxh3_64(f"{numba.__version__} {numba.config.BOUNDSCHECK} {features}".encode())
    for source in sorted({path for directory in (package, *_CALLEE_PACKAGES) for path in directory.glob("*.py")}):
        digest.update(source.read_bytes())
    directory = get_cache_root() / f"{name}-{digest.hexdigest()}"
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
        return str(directory)
    return ""


class _CompilationListener(event.Listener):
    """Logs a message the first time that this process compiles a Firth function, to explain the delay."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("firth."):
            self.announced = True
            log_info("Compiling for this processor. It takes a few seconds, and later runs reuse the result.")

    def on_end(self, ended: event.Event) -> None:
        """Required by `event.Listener`."""


event.register("numba:compile", _CompilationListener())
