"""The simulator accepts code that the compiler rejects, so the kernels are also compiled to machine code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


@pytest.mark.parametrize("capability", [80, 90], ids="sm_{}".format)
def test_kernels_compile(capability, tmp_path):
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), str(capability)]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    binary_sizes = json.loads(subprocess.check_output(command, env=environment))
    compiled = {name for name, size in binary_sizes.items() if size > 0}
    assert compiled == {"skipgram", "cbow", "positional", "apply_deltas", "build_window_masks"}
