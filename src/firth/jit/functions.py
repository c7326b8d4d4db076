"""Polynomial approximations of elementary functions on SIMD vectors, accurate to about 1e-6."""

from firth.jit.compiler import jit_inline
from firth.jit.simd import Operand, maximum, power_of_two

_ROUNDER = 1.5 * 2**23  # adding and then subtracting this rounds a float32 to an integer


@jit_inline
def exp(x: Operand) -> Operand:
    """Return e^x for x ≤ 0. x is clamped to -30, because smaller results would lead to slow subnormal products."""
    exponent = maximum(x, -30.0) * 1.44269504
    integer_part = (exponent + _ROUNDER) - _ROUNDER
    f = exponent - integer_part  # the fractional part; `series` approximates 2^f
    square = f * f
    series = (1 + 0.69314697 * f) + square * ((0.24022120 + 0.05550713 * f) + square * (0.00967554 + 0.00132765 * f))
    return series * power_of_two(integer_part)


@jit_inline
def log1p(x: Operand) -> Operand:
    """Return ln(1 + x) for x in [0, 1]."""
    return x * (
        0.99990189 + x * (-0.49787544 + x * (0.31765005 + x * (-0.19376149 + x * (0.08556927 - 0.01833831 * x))))
    )
