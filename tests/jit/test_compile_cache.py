"""The on-disk compile cache and interruption of the compiler, tested in subprocesses."""

import os
import signal
import subprocess
import sys

import pytest

from firth.jit import compiler

# Calls one small kernel. With the argument "full", writing to the cache fails.
KERNEL_SCRIPT = """
import errno, sys, numpy as np
from firth.utils import messages
from firth.corpus.compiled.sentinels import remap_ids
messages.always_show = True
if "full" in sys.argv:
    from numba.core.caching import IndexDataCacheFile
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")
    IndexDataCacheFile._save_data = raise_disk_full
ids = np.arange(3, dtype=np.int32)
remap_ids(ids, np.int32([7, 8, 9]))
print(ids)
"""

# Raises SIGINT during compilation from a finalizer, where Python discards exceptions.
INTERRUPT_SCRIPT = """
import signal
from numba.core import event
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
class Interrupter(event.Listener):
    on_start = on_end = lambda *_: Finalizer() and None
event.register("numba:compile", Interrupter())
"""


@pytest.fixture
def run_script(tmp_path):
    """Run Python code with its compile cache in `tmp_path`."""

    def run(*arguments, code=KERNEL_SCRIPT, **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | variables
        return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True, text=True)

    return run


def test_unwritable_or_corrupt_cache_causes_recompilation(run_script, tmp_path):
    def needs_compilation(*arguments):
        process = run_script(*arguments)
        assert (process.returncode, process.stdout) == (0, "[7 8 9]\n"), process.stderr
        return "Compiling" in process.stderr

    assert needs_compilation("full")
    assert needs_compilation()
    assert not needs_compilation()
    corruptions = {"*.nbi": lambda _: b"", "*.nbc": lambda data: data[:999] + bytes(999) + data[1998:]}
    for pattern, corrupt in corruptions.items():
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(corrupt(file.read_bytes()))
        assert needs_compilation()
        assert not needs_compilation()


def test_cache_directory_depends_on_cpu(run_script, tmp_path):
    run_script()
    run_script(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    cpu_names = {file.relative_to(tmp_path).parts[0].rpartition("-")[0] for file in tmp_path.rglob("*.nbc")}
    assert cpu_names == {"generic", compiler.get_target_cpu()[0]}


def test_sigint_in_finalizer_stops_compilation(run_script):
    process = run_script(code=INTERRUPT_SCRIPT + KERNEL_SCRIPT)
    assert (process.returncode, process.stdout) == (-signal.SIGINT, "")
