"""A counter-based random generator (SplitMix64).

Results depend only on a seed and a counter, so threads share no state.
"""

from numba import int64, uint64

from firth.jit.compiler import jit_inline


@jit_inline
def random_pair(seed: int, counter: int) -> tuple[int, int]:
    """Return two independent uniform integers in [0, 2³²)."""
    bits = uint64(seed) + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    bits ^= bits >> uint64(31)
    return int64(bits >> uint64(32)), int64(bits & uint64(0xFFFFFFFF))


@jit_inline
def scale_to_range(bits: int, limit: int) -> int:
    """Map `bits`, uniform in [0, 2³²), to an integer in [0, limit) without a division."""
    return bits * limit >> 32
