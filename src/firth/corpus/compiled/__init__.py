"""Numba loops for corpus encoding. They do not allocate or check bounds, so callers must size the output arrays."""

import firth.jit  # noqa: F401 (it must be imported before Numba, whose import it speeds up)
