"""Phrase loops over an id stream: listing candidate pairs for scoring, and matching known phrases.

A unit is a word or an already joined phrase. A candidate is a head unit, up to MAX_CONNECTORS connector words such as
"of", and a tail unit.
"""

import numpy as np

from firth.jit import jit_entry

MAX_CONNECTORS = 2
LOOKBEHIND = MAX_CONNECTORS + 1  # the number of items before a tail that can belong to its candidate


@jit_entry
def list_candidates(
    block: np.ndarray,
    unit_lengths: np.ndarray,
    connector_digits: np.ndarray,
    base: int,
    phrase_length: int,
    codes: np.ndarray,
) -> int:
    """Write to `codes` each candidate whose head and tail have `phrase_length` words in all, and return their count.

    The code is (gap * unit_count + head) * unit_count + tail. `gap` has one digit in `base` per connector, the first
    connector lowest. `connector_digits` is 0 for a unit that is no connector, and `unit_lengths` is 0 for one that
    can be neither head nor tail. `block` starts with the last LOOKBEHIND items of the previous block.
    """
    count = 0
    for index in range(LOOKBEHIND, len(block)):
        tail = block[index]
        if tail < 0 or not 0 < unit_lengths[tail] < phrase_length:
            continue
        gap = 0
        cursor = index - 1
        while base > 1 and cursor > index - LOOKBEHIND and block[cursor] >= 0 and connector_digits[block[cursor]]:
            gap = gap * base + connector_digits[block[cursor]]
            cursor -= 1
        head = block[cursor]
        if head >= 0 and unit_lengths[head] + unit_lengths[tail] == phrase_length:
            codes[count] = (gap * len(unit_lengths) + head) * len(unit_lengths) + tail
            count += 1
    return count


@jit_entry
def match_phrases(
    block: np.ndarray, stop: int, word_nodes: np.ndarray, trie: tuple, output: np.ndarray
) -> tuple[int, int]:
    """Copy `block[:stop]` to `output`, replacing each greedy longest match of phrase p by `len(word_nodes) + p`.

    `word_nodes` maps a token id to the trie node of that single word, or to -1 if it is in no phrase. The trie is in
    CSR form: node n has the edges from edge_starts[n] up to edge_starts[n + 1], sorted by the word that labels them.
    `node_phrases` has the phrase that ends at each node, or -1.

    Returns the number of items read, which exceeds `stop` if a match does, and the number written.
    """
    edge_starts, edge_words, edge_targets, node_phrases = trie
    position = count = 0
    while position < stop:
        item = np.int64(block[position])
        match_end = position + 1
        node = word_nodes[item] if item >= 0 else -1
        cursor = match_end
        while node >= 0 and cursor < len(block) and block[cursor] >= 0:
            word = word_nodes[block[cursor]]
            edge = edge_starts[node]
            edge_count = edge_starts[node + 1] - edge_starts[node]
            if word < 0 or edge_count == 0:
                break
            while edge_count > 1:  # branchless binary search
                half = edge_count >> 1
                edge += half * (edge_words[edge + half] <= word)
                edge_count -= half
            if edge_words[edge] != word:
                break
            node = edge_targets[edge]
            cursor += 1
            if node_phrases[node] >= 0:
                item = len(word_nodes) + node_phrases[node]
                match_end = cursor
        output[count] = item
        position = match_end
        count += 1
    return position, count
