"""The compiled code at each SIMD width and with bounds checks, and the disk cache of its machine code."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

import firth
from firth.jit.simd import LANES

KERNEL_TESTS = Path(__file__).parent
TESTS = KERNEL_TESTS.parent

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
HAS_AVX2 = IS_X86 and get_host_cpu_features()["avx2"]
AVX2_FEATURES = "+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+bmi,+bmi2"
# "+avx512f" anywhere in the list selects 16 lanes. LLVM applies the features in order, so the next two disable
# AVX-512 and all that it implied, and LLVM splits each 16-lane value into narrower registers.
EMULATED_AVX512_FEATURES = "+avx512f,-avx512f,-sse3"

# The processor name and features that give each lane count, for the targets that this machine can run.
TARGETS = {4: ("generic", "")}
if HAS_AVX2:
    TARGETS[8] = ("haswell", AVX2_FEATURES)
    TARGETS[16] = ("haswell", f"{EMULATED_AVX512_FEATURES},{AVX2_FEATURES}")
elif IS_X86:
    TARGETS[16] = ("generic", EMULATED_AVX512_FEATURES)

# Tests that run no compiled code, or that only repeat other tests' code paths at a larger scale.
DESELECTED_KEYWORDS = ("finite_differences", "pipeline", "forty", "40")


def run_python(*arguments, **environment):
    """Return the combined output of a Python subprocess with extra environment variables. It must succeed."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    return output


def run_pytest(*arguments, **environment):
    selection = " and ".join(f"not {keyword}" for keyword in DESELECTED_KEYWORDS)
    options = ["-x", "-p", "no:cacheprovider", "-k", selection, f"--ignore={__file__}"]
    run_python("-m", "pytest", *options, *arguments, **environment)


@pytest.mark.rebuild
@pytest.mark.parametrize("lane_count", TARGETS)
def test_kernels_pass_at_simd_width(lane_count):
    cpu_name, cpu_features = TARGETS[lane_count]
    environment = {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": cpu_features}
    output = run_python("-c", "from firth.jit.simd import LANES; print(LANES)", **environment)
    assert int(output) == lane_count

    if lane_count == LANES:
        # The ordinary test run covers the kernels at the host's width. Only the primitives' instructions differ here.
        run_pytest(KERNEL_TESTS / "test_simd.py", **environment)
    else:
        # Planning is scalar code, so it does not depend on the width.
        run_pytest(
            KERNEL_TESTS,
            TESTS / "training/test_inference.py",
            f"--ignore={KERNEL_TESTS / 'test_planning.py'}",
            **environment,
        )


@pytest.mark.rebuild
def test_compiled_code_stays_in_bounds():
    # These reach the compiled code outside `kernels`, and the buffer sizes of complete training runs.
    end_to_end_tests = [
        TESTS / "corpus/test_encoding.py",
        TESTS / "corpus/test_phrases.py",
        TESTS / "corpus/test_walks.py",
        TESTS / "models/test_spherical.py",
        TESTS / "models/test_word2vec.py",
        TESTS / "training/test_inference.py",
    ]
    run_pytest(KERNEL_TESTS, *end_to_end_tests, NUMBA_BOUNDSCHECK="1")


# Subsamples 99 tokens with keep probability 0.5, and prints the numbers of kept tokens and of windows.
SUBSAMPLING_SCRIPT = """
import numpy as np
from firth.utils import messages
from firth.kernels.buffers import Job, create_buffers, view_batch
from firth.kernels.planning import sample_windows
from firth.kernels.windows import CorpusView, WindowShape
messages.always_show = True
corpus = CorpusView(np.zeros(99, np.int32), np.array([0, 99]), 0, np.array([[0, 2**30]], np.uint32))
buffers = create_buffers()._replace(inputs=np.zeros(120, np.uint32), windows=np.zeros((120, 6), np.uint32))
sample_windows(buffers, Job(np.array([[0, 99]]), 1, (0.0, 0.0)), corpus, WindowShape(1, False))
print("kept", len(view_batch(buffers).inputs), len(view_batch(buffers).windows))
"""


@pytest.fixture(scope="module")
def compiled_copy(tmp_path_factory):
    """A directory with a copy of the package and its cache, and the output of the run that filled the cache."""
    directory = tmp_path_factory.mktemp("compiled_copy")
    shutil.copytree(Path(firth.__file__).parent, directory / "firth", ignore=shutil.ignore_patterns("__pycache__"))
    return directory, run_with_copy(directory)


def run_with_copy(directory):
    return run_python("-c", SUBSAMPLING_SCRIPT, PYTHONPATH=str(directory), NUMBA_CACHE_DIR=str(directory / "cache"))


def test_only_first_run_compiles(compiled_copy):
    directory, first_output = compiled_copy
    assert "Compiling" in first_output
    assert "Compiling" not in run_with_copy(directory)


def test_change_to_inlined_helper_invalidates_cache(compiled_copy):
    directory, first_output = compiled_copy
    assert "kept 99 99" not in first_output

    helper = directory / "firth/jit/random.py"
    source = helper.read_bytes()
    helper.write_bytes(source.replace(b"return int64(bits >> uint64(32)),", b"return 0,"))  # keeps every token
    try:
        assert "kept 99 99" in run_with_copy(directory)
    finally:
        helper.write_bytes(source)


def test_kernel_runs_without_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert "kept" in run_python("-c", SUBSAMPLING_SCRIPT, NUMBA_CACHE_DIR=str(tmp_path / "file/cache"))
