"""Splitting UTF-8 text into whitespace-separated pre-tokens, and interning them in a linear-probing hash table.

The table is the tuple (slots, pool_starts, pool). A slot holds a signature and a tag, `length << 32 | id`; an empty
slot is zero. A pre-token of up to 8 bytes is its own signature, so most lookups touch one cache line. A longer one is
hashed, and then compared with its copy in the string pool, which starts at pool[pool_starts[id]] and ends in a newline.
The text and the pool must extend len(PADDING) bytes past their content, because they are read 8 bytes at a time.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from firth.jit import jit_entry, jit_inline

PADDING = b" " * 8
LINE_FEED_ID, CARRIAGE_RETURN_ID, PUNCTUATION_ID = range(3)  # reserved ids, which are not in the table

_SIGNATURE, _TAG = range(2)  # the columns of `slots`
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ALL_BITS = np.uint64(2**64 - 1)
_HALF_BITS = np.uint64(32)
_ABOVE_SPACE = np.uint64(0x2121212121212121)  # ord(" ") + 1 in each byte
_HIGH_BITS = np.uint64(0x8080808080808080)


@intrinsic
def _load_uint64(typing_context: Context, text: types.Array, start: types.Integer) -> tuple[Signature, Callable]:
    """An unaligned load of the 8 bytes at `text[start]`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: tuple) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(data, arguments[1:])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.int64), generate


@jit_inline
def _is_space(byte: int) -> bool:
    """Whether `byte` is an ASCII character for which `str.isspace` is true."""
    return (9 <= byte <= 13) | (28 <= byte <= 32)


@jit_inline
def _find_next_space(text: np.ndarray, position: int) -> int:
    """Tests 8 bytes at a time, because a loop over single bytes would mispredict its exit once per word."""
    while True:
        chunk = _load_uint64(text, position)
        candidates = (chunk - _ABOVE_SPACE) & ~chunk & _HIGH_BITS  # the lowest set bit is in the first byte <= " "
        if candidates == 0:
            position += 8
            continue
        position += int(np.int64(trailing_zeros(candidates))) >> 3
        if _is_space(text[position]):
            return position
        position += 1


@jit_inline
def _get_stripped_length(text: np.ndarray, start: int, end: int, is_punctuation: np.ndarray) -> int:
    """The length, at least 1, without trailing punctuation. Keeping that would nearly double the table's size."""
    while is_punctuation[text[end - 1]] and end > start + 1:
        end -= 1
    return end - start


@jit_inline
def _compute_signature(text: np.ndarray, start: int, length: int) -> np.uint64:
    if length <= 8:
        return _load_uint64(text, start) & (_ALL_BITS >> np.uint64(64 - 8 * length))
    signature = _load_uint64(text, start + length - 8)
    for position in range(start, start + length - 8, 8):
        signature = _mix_bits(signature) ^ _load_uint64(text, position)
    return signature


@jit_inline
def _mix_bits(signature: np.uint64) -> np.uint64:
    """A bijective hash."""
    product = signature * _HASH_MULTIPLIER
    product = (product ^ (product >> _HALF_BITS)) * _HASH_MULTIPLIER
    return product ^ (product >> _HALF_BITS)


@jit_inline
def _find_slot(
    text: np.ndarray, start: int, length: int, slots: np.ndarray, pool_starts: np.ndarray, pool: np.ndarray
) -> np.uint64:
    """The slot that holds `text[start : start + length]`, or else the empty slot at which to insert it."""
    signature = _compute_signature(text, start, length)
    mask = np.uint64(len(slots) - 1)
    slot = _mix_bits(signature) & mask
    while slots[slot, _TAG]:
        if slots[slot, _SIGNATURE] == signature and slots[slot, _TAG] >> _HALF_BITS == np.uint64(length):
            if length <= 8:
                break
            # With equal signatures, the last 8 bytes are equal if all the bytes before them are.
            pool_start = pool_starts[np.uint32(slots[slot, _TAG])]
            offset = 0
            while offset < length - 8 and _load_uint64(text, start + offset) == _load_uint64(pool, pool_start + offset):
                offset += 8
            if offset >= length - 8:
                break
        slot = (slot + np.uint64(1)) & mask
    return slot


@jit_entry
def look_up_pretokens(text: np.ndarray, is_punctuation: np.ndarray, table: tuple, ids: np.ndarray) -> tuple[int, int]:
    """Write to `ids` the id of each pre-token, or `~start` for one that is not in `table`, which is only read.

    Line ends and trailing punctuation get the reserved ids. Returns the number of ids written, and of misses.
    """
    slots, pool_starts, pool = table
    position = count = miss_count = 0
    while position < len(text) - 8:
        if not _is_space(text[position]):
            end = _find_next_space(text, position)
            length = _get_stripped_length(text, position, end, is_punctuation)
            tag = slots[_find_slot(text, position, length, slots, pool_starts, pool), _TAG]
            ids[count] = np.int32(tag) if tag else ~position
            miss_count += tag == 0
            ids[count + 1] = PUNCTUATION_ID  # always written, to avoid a branch; counted only if some was stripped
            count += 1 + (position + length < end)
            position = end
        if text[position] == _LINE_FEED or text[position] == _CARRIAGE_RETURN:
            ids[count] = LINE_FEED_ID if text[position] == _LINE_FEED else CARRIAGE_RETURN_ID
            count += 1
        position += 1
    return count, miss_count


@jit_entry
def insert_misses(text: np.ndarray, is_punctuation: np.ndarray, table: tuple, ids: np.ndarray, next_id: int) -> int:
    """Replace each miss of `look_up_pretokens` in `ids` by an id, inserting new pre-tokens. Returns the next id."""
    slots, pool_starts, pool = table
    for index in range(len(ids)):
        if ids[index] < 0:
            start = int(~np.int64(ids[index]))
            length = _get_stripped_length(text, start, _find_next_space(text, start), is_punctuation)
            slot = _find_slot(text, start, length, slots, pool_starts, pool)
            if slots[slot, _TAG] == 0:
                slots[slot, _SIGNATURE] = _compute_signature(text, start, length)
                slots[slot, _TAG] = length << 32 | next_id
                for offset in range(length):
                    pool[pool_starts[next_id] + offset] = text[start + offset]
                pool[pool_starts[next_id] + length] = _LINE_FEED
                pool_starts[next_id + 1] = pool_starts[next_id] + length + 1
                next_id += 1
            ids[index] = np.int32(slots[slot, _TAG])
    return next_id


@jit_entry
def rehash_slots(old_slots: np.ndarray, slots: np.ndarray) -> None:
    """Insert the entries of `old_slots` into the empty `slots`, whose length is a power of two."""
    mask = np.uint64(len(slots) - 1)
    for index in range(len(old_slots)):
        if old_slots[index, _TAG]:
            slot = _mix_bits(old_slots[index, _SIGNATURE]) & mask
            while slots[slot, _TAG]:
                slot = (slot + np.uint64(1)) & mask
            slots[slot, _SIGNATURE] = old_slots[index, _SIGNATURE]
            slots[slot, _TAG] = old_slots[index, _TAG]


@jit_entry
def expand_ids(ids: np.ndarray, offsets: np.ndarray, values: np.ndarray, output: np.ndarray) -> int:
    """Concatenate `values[offsets[i] : offsets[i + 1]]` for each i in `ids` into `output`.

    Returns the full length. If that exceeds len(output), the output is truncated.
    """
    count = 0
    for index in range(len(ids)):
        row = np.uint32(ids[index])
        position = np.uint64(offsets[row])
        stop = np.uint64(offsets[row + np.uint64(1)])
        while position != stop:
            if count < len(output):
                output[count] = values[position]
            position += np.uint64(1)
            count += 1
    return count
