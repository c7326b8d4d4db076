"""Building blocks of compiled code: the Numba decorators, SIMD vectors and a counter-based random generator."""

import gc

# Importing Numba allocates many long-lived objects, so garbage collection during the import only wastes time.
_was_collecting = gc.isenabled()
gc.disable()
try:
    from firth.jit.compiler import jit_entry, jit_inline
finally:
    if _was_collecting:
        gc.enable()

__all__ = ["jit_entry", "jit_inline"]
