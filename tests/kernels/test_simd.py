"""Each SIMD primitive compared with NumPy, and the private Numba attributes that the compile cache depends on."""

import numba
import numpy as np
import pytest

from firth.jit import simd
from firth.jit.simd import BLOCK, LANES, SLOTS

STARTS = tuple(LANES * row for row in (7, 2, 9, 0, 4, 5))  # offsets of a block's rows in x
IN_ORDER = tuple(range(0, BLOCK * LANES, LANES))
IDS = np.arange(40, dtype=np.uint32) % 3
LABELS = np.arange(-4, 12, dtype=np.int8)


def gather_block(x, column=1):
    return np.array([x[start + column :][:LANES] for start in STARTS])


# (SIMD function of x, equivalent NumPy function)
REGISTERS = {
    "load": (lambda x: simd.load(x, 3), lambda x: x[3:][:LANES]),
    "view_matrix": (lambda x: simd.load(simd.view_matrix(x.ctypes.data + 8, (1, LANES)), 0), lambda x: x[2:][:LANES]),
    "load_slots": (lambda x: simd.load_slots(x, 5), lambda x: x[5:][:SLOTS]),
    "load_slots of integers": (lambda _: simd.load_slots(LABELS, 1), lambda _: LABELS[1:][:SLOTS]),
    "arithmetic": (
        lambda x: (simd.load(x, 0) * simd.load(x, 1) + 2) / (9 - simd.load(x, 2)) - 1,
        lambda x: ((x[:-2] * x[1:-1] + 2) / (9 - x[2:]) - 1)[:LANES],
    ),
    "comparisons": (
        lambda x: (simd.load(x, 0) < 0.5) + 2 * (simd.load(x, 0) > simd.load(x, 1)),
        lambda x: ((x[:-1] < 0.5) + 2 * (x[:-1] > x[1:]))[:LANES],
    ),
    "maximum": (lambda x: simd.maximum(simd.load(x, 0), 0.1), lambda x: np.maximum(x[:LANES], 0.1)),
    "sqrt": (lambda x: simd.sqrt(simd.load(x, 0) + 9), lambda x: np.sqrt(x[:LANES] + 9)),
    "power_of_two": (lambda _: simd.power_of_two(simd.load_slots(LABELS, 0)), lambda _: 2.0 ** LABELS[:SLOTS]),
    "total": (lambda x: simd.zero_lanes() + simd.total(simd.load(x, 0)), lambda x: np.full(LANES, x[:LANES].sum())),
    "sum_rows": (
        lambda x: simd.zero_slots() + simd.sum_rows(simd.load_block(x, 1, STARTS)),
        lambda x: np.pad(gather_block(x).sum(axis=1), (0, SLOTS - BLOCK)),
    ),
    "add_rows": (
        lambda x: simd.add_rows(simd.load(x, 0), simd.load_block(x, 1, STARTS)),
        lambda x: x[:LANES] + gather_block(x).sum(axis=0),
    ),
    "lanes_matching": (lambda _: simd.compare_lanes(IDS, 1, 2), lambda _: IDS[1:][:LANES] == 2),
    "slots_matching": (lambda _: simd.compare_slots(IDS, 2, 0), lambda _: IDS[2:][:SLOTS] == 0),
}
BLOCKS = {
    "load_block": (lambda x: simd.zero_block() + simd.load_block(x, 1, STARTS), gather_block),
    "load_broadcast": (lambda x: simd.load_broadcast(x, 2, 3), lambda x: x[2::3][:BLOCK, None].repeat(LANES, axis=1)),
    "register broadcast": (
        lambda x: simd.load_block(x, 1, STARTS) * simd.load(x, 0),
        lambda x: gather_block(x) * x[:LANES],
    ),
}


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=11 * LANES).astype(np.float32)


@pytest.mark.parametrize("name", REGISTERS)
def test_register_operation_matches_numpy(name, x):
    compute = numba.njit(REGISTERS[name][0])
    expected = REGISTERS[name][1](x.astype(np.float64))
    actual = np.zeros(len(expected) + 1, np.float32)
    numba.njit(lambda x, actual: simd.store(actual, 0, compute(x)))(x, actual)
    np.testing.assert_allclose(actual, [*expected, 0], atol=1e-5)


@pytest.mark.parametrize("name", BLOCKS)
def test_block_operation_matches_numpy(name, x):
    compute = numba.njit(BLOCKS[name][0])
    actual = np.zeros((BLOCK, LANES), np.float32)
    numba.njit(lambda x, actual: simd.store_block(actual, 0, IN_ORDER, compute(x)))(x, actual)
    np.testing.assert_allclose(actual, BLOCKS[name][1](x.astype(np.float64)), atol=1e-5)


def test_add_to_rows_accumulates_duplicate_rows(x):
    @numba.njit
    def add(x, actual):
        simd.prefetch(x, 10**9)
        simd.disable_unroll()
        simd.add_to_rows(actual, 0, (0, LANES, 0, 0, LANES, 0), simd.load_block(x, 1, STARTS), 5)

    actual = np.ones((2, LANES), np.float32)
    add(x, actual)
    np.testing.assert_allclose(
        actual - 1, [gather_block(x)[[0, 2, 3]].sum(axis=0), gather_block(x)[[1, 4]].sum(axis=0)], atol=1e-5
    )


def test_numba_private_cache_attributes_exist():
    """When this passes on a newer Numba, the ceiling in pyproject.toml may rise."""
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    cache = FunctionCache(gather_block)
    assert hasattr(numba.njit(gather_block), "_cache")
    assert callable(cache._load_overload)
    assert callable(cache._save_overload)
    assert "gather_block" in cache._impl.filename_base
    assert isinstance(cache._cache_file, IndexDataCacheFile)
    assert cache._cache_file._source_stamp
