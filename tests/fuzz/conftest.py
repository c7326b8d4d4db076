"""Seeded corruption of input files. A parser must return a result or raise `FirthError`, and no other exception."""

import random
from collections import Counter

import pytest

from firth import FirthError

FRAGMENTS = [b"\0", b"\n", b"\r", b" ", b"\t", b",", b";", b'"', b"'", b"\\", b"-", b".", b"[", b"}", b"<", b"#", b":"]
FRAGMENTS += [b"\xff", b"\xc3", b"nan", b"1e999", b"0", b"9" * 20, b"null", b"\\ud83d", b"<![", "é²".encode()]


def corrupt_bytes(data, rng):
    """Return `data` truncated, or with up to three spans replaced, inserted, deleted or duplicated."""
    if rng.random() < 0.2:
        return data[: rng.randrange(len(data))]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 1, 1, 1, 4, 40])
        random_bytes = rng.randbytes(len(data[start:stop]))
        replacement = rng.choice(
            [b"", rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), random_bytes, data[start:stop] * 2]
        )
        data = data[:start] + replacement + data[stop:]
    return data


@pytest.fixture
def try_call():
    """`try_call(call)` returns the result, or None after a `FirthError`. `pytest -rP` shows the count of each."""
    counts = Counter()

    def call_and_count(call):
        try:
            result = call()
        except FirthError as error:
            assert len(str(error)) > 10
            counts["errors"] += 1
            return None
        counts["results"] += 1
        return result

    yield call_and_count
    print("outcomes", dict(counts))


@pytest.fixture
def write_variants(request, tmp_path):
    """`write_variants(name, data, count)` writes each corrupt variant of `data` to `name`, and yields its path."""

    def write(name, data, count):
        for seed in range(count * request.config.getoption("fuzz")):
            (tmp_path / name).write_bytes(corrupt_bytes(data, random.Random(seed)))
            yield tmp_path / name

    return write
