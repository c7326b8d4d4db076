"""An id stream is a sequence of int32 blocks: token ids in order, with negative sentinels between them."""

import numpy as np

from firth.jit import jit_entry

END = -1  # ends a document, and also a span: no context window crosses it
WRAP = -2  # ends a document that is a hard-wrapped line: context windows cross it
BREAK = -3  # punctuation or a stop word: no phrase crosses it
SENTINELS = (BREAK, WRAP, END)  # SENTINELS[s] == s

# The rows of `positions` in `split_block`
DOCUMENT_ENDS, SPAN_ENDS, BREAKS = range(3)


@jit_entry
def split_block(
    block: np.ndarray, token_offset: int, last_break: int, counts: np.ndarray, ids: np.ndarray, positions: np.ndarray
) -> tuple[int, int, int, int]:
    """Copy the tokens of `block` to `ids`, add them to `counts`, and write the sentinels' positions to `positions`.

    Positions are token indices in the corpus, which has `token_offset` tokens before this block. `last_break` is the
    position of the previous BREAK; a repeated position is dropped. Returns the number of elements written to `ids`
    and to each row of `positions`.
    """
    token_count = document_count = span_count = break_count = 0
    for index in range(len(block)):
        item = block[index]
        position = token_offset + token_count
        if item >= 0:
            counts[item] += 1
            ids[token_count] = item
            token_count += 1
        elif item != BREAK:
            positions[DOCUMENT_ENDS, document_count] = position
            positions[SPAN_ENDS, span_count] = position  # after a WRAP, the next sentinel overwrites it
            document_count += 1
            span_count += item == END
        elif position != last_break:
            positions[BREAKS, break_count] = position
            last_break = position
            break_count += 1
    return token_count, document_count, span_count, break_count


@jit_entry
def remap_ids(ids: np.ndarray, new_ids: np.ndarray) -> None:
    """Compute `ids[:] = new_ids[ids]` with no temporary array."""
    for index in range(len(ids)):
        ids[index] = new_ids[np.uint32(ids[index])]


@jit_entry
def clear_empty_flags(ids: np.ndarray, offsets: np.ndarray, rows: np.ndarray, is_empty: np.ndarray) -> None:
    """Set `is_empty` to False for each document that has an in-vocabulary token, which is one with rows[id] >= 0."""
    for document in range(len(offsets) - 1):
        for index in range(offsets[document], offsets[document + 1]):
            if rows[ids[index]] >= 0:
                is_empty[document] = False
                break
