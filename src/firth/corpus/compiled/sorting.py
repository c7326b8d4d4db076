"""One pass of an LSD radix sort. On packed pairs of ids, that sort is several times faster than NumPy's."""

import numpy as np

from firth.jit import jit_entry

DIGIT_BITS = 12


@jit_entry
def sort_by_digit(values: np.ndarray, shift: int, buckets: np.ndarray, output: np.ndarray) -> None:
    """Write `values` to `output`, stably sorted by the digit that starts at bit `shift`.

    `buckets` is zeroed scratch space with one element per digit value. It holds counts, and then write positions.
    """
    mask = len(buckets) - 1
    for index in range(len(values)):
        buckets[np.uint64(values[index] >> shift & mask)] += 1
    start = 0
    for bucket in range(len(buckets)):
        count = buckets[bucket]
        buckets[bucket] = start
        start += count
    for index in range(len(values)):
        digit = np.uint64(values[index] >> shift & mask)
        output[buckets[digit]] = values[index]
        buckets[digit] += 1
