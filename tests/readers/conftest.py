import re
import warnings

import pytest

from firth import FirthError
from firth.readers import delimited, files


@pytest.fixture(autouse=True)
def use_working_directory(working_directory):
    """Every test runs in a directory of its own."""


@pytest.fixture
def small_blocks(monkeypatch):
    """Make the reader cut even a short table into many blocks."""
    monkeypatch.setattr(files, "CHUNK_BYTES", 7)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 16)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(delimited, "_SAMPLE_LINES", 12)


@pytest.fixture
def follow_advice():
    """`follow_advice(call, **values)` repeats `call` with the advice of its error or warning, and returns the result.

    Every advised option that is named in `values` takes that value. If there is none, the first advice is taken.
    """

    def follow(call, **values):
        as_errors = warnings.catch_warnings(action="error", category=UserWarning)
        with as_errors, pytest.raises((FirthError, UserWarning)) as raised:
            call()
        advice = re.findall(r"\(in Python, (\w+)=([^)]*)\)", str(raised.value))
        assert values.keys() <= {name for name, _ in advice}, str(raised.value)
        with warnings.catch_warnings(action="ignore"):
            return call(**values or {advice[0][0]: eval(advice[0][1])})

    return follow
