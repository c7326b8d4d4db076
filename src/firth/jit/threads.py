"""An atomic counter and a barrier, for threads that run compiled code without the GIL.

The barrier blocks on CPython's portable locks, whose C functions do not need the GIL.
"""

import ctypes
import weakref
from collections.abc import Sequence
from threading import BrokenBarrierError
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from firth.jit.compiler import jit_inline
from firth.jit.simd import IntrinsicDefinition

SPIN_COUNT = 20_000  # polls before a thread sleeps: a few hundred microseconds, or several times the wake-up latency
ABORT_POLL_MICROSECONDS = 20_000

_acquire_lock = types.ExternalFunction("PyThread_acquire_lock_timed", types.intc(types.intp, types.int64, types.intc))
_release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


@intrinsic
def fetch_add(_: object, counter: types.Array, increment: types.Integer) -> IntrinsicDefinition:
    """Atomically add `increment` to counter[0], which is int64, and return its previous value."""

    def lower(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]) -> ir.Value:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, values[1], "seq_cst")

    return types.int64(counter, types.int64), lower


class Barrier(NamedTuple):
    """A reusable barrier. Each thread waits for its own lock, and the last one to arrive releases the others."""

    locks: np.ndarray  # per thread: the address of its lock
    arrival_count: np.ndarray  # one element, which never resets
    abort_flag: np.ndarray  # one element. Setting it makes the waiting threads raise BrokenBarrierError
    spin_count: int


def create_barrier(thread_count: int, should_spin: bool) -> Barrier:
    """Create a barrier. `should_spin` reduces its latency, but wastes time unless each thread has a core."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
        ("PyThread_acquire_lock", ctypes.pythonapi)
    )
    addresses = [allocate() for _ in range(thread_count)]
    for address in addresses:
        acquire(address, True)
    locks = np.array(addresses, np.intp)
    weakref.finalize(locks, _free_locks, addresses).atexit = False
    return Barrier(locks, np.zeros(1, np.int64), np.zeros(1, np.int64), SPIN_COUNT if should_spin else 0)


def _free_locks(addresses: list[int]) -> None:
    free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
    for address in addresses:
        free(address)


@jit_inline
def wait_at_barrier(barrier: Barrier, thread: int) -> None:
    """Block until every thread has called this. Their earlier writes are then visible to all."""
    thread_count = len(barrier.locks)
    if fetch_add(barrier.arrival_count, 1) % thread_count == thread_count - 1:
        for other in range(thread_count):
            if other != thread:
                _release_lock(barrier.locks[other])
        return
    for _ in range(barrier.spin_count):
        if _acquire_lock(barrier.locks[thread], 0, 0):
            return
    while not _acquire_lock(barrier.locks[thread], ABORT_POLL_MICROSECONDS, 0):
        if barrier.abort_flag[0]:
            raise BrokenBarrierError
