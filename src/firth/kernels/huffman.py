"""The Huffman tree of hierarchical softmax, in which a word is predicted by the branches on its path from the root."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK, disable_unroll, prefetch
from firth.kernels.batch import CENTER, Batch
from firth.kernels.buffers import BatchBuffers, Job, get_batch
from firth.kernels.negative_sampling import set_output
from firth.kernels.planning import finish_outputs
from firth.kernels.weights import LINE

_PREFETCH_DISTANCE = 12  # in tokens; the path of a rare word is usually not in the cache


class HuffmanTree(NamedTuple):
    """The path of word w, from its leaf to the root, is paths[starts[w] : starts[w + 1]]."""

    starts: np.ndarray
    paths: np.ndarray  # 4 · node + 1 + branch, where branch is ±1; padded to a multiple of BLOCK with branch 0
    first_row: int  # weight row of inner node 0


def build_huffman_tree(counts: np.ndarray, first_row: int) -> HuffmanTree:
    """Build the tree for at least two word counts. Inner nodes are numbered from the root, by descending count."""
    word_count = len(counts)
    order = np.argsort(counts, kind="stable")
    parents = np.zeros(2 * word_count - 1, np.int64)
    branches = np.zeros(2 * word_count - 1, np.int8)
    _link_nodes(np.concatenate([counts[order], np.zeros(word_count - 1, np.int64)]), parents, branches)
    leaves = np.argsort(order)
    starts = np.zeros(word_count + 1, np.int64)
    _trace_paths(leaves, parents, branches, starts, np.empty(0, np.uint32))
    paths = np.empty(starts[-1], np.uint32)
    _trace_paths(leaves, parents, branches, starts, paths)
    return HuffmanTree(starts, paths, first_row)


def compute_node_counts(tree: HuffmanTree, counts: np.ndarray) -> np.ndarray:
    """Return, for each inner node, the total count of the words in its subtree."""
    is_padding = tree.paths & 3 == 1
    return np.bincount(tree.paths >> 2, np.where(is_padding, 0, counts.repeat(np.diff(tree.starts))), len(counts))


@jit_inline
def prefetch_path(batch: Batch, tree: HuffmanTree, index: int) -> None:
    """Prefetch the path of a token ahead of `index`, and the path offset of a token twice as far ahead."""
    last = len(batch.inputs) - 1
    prefetch(tree.starts, batch.inputs[uint64(min(index + 2 * _PREFETCH_DISTANCE, last))])
    start = tree.starts[batch.inputs[uint64(min(index + _PREFETCH_DISTANCE, last))]]
    prefetch(tree.paths, start)
    prefetch(tree.paths, start + LINE)


@jit_entry
def add_huffman_paths(buffers: BatchBuffers, job: Job, tree: HuffmanTree) -> None:
    """Set each minibatch's outputs to the path of its center word."""
    batch = get_batch(buffers)
    start = 0
    for minibatch in range(len(batch.windows)):
        center = batch.windows[minibatch, CENTER]
        word = batch.inputs[center]
        stop = start
        prefetch_path(batch, tree, center)
        for block in range(tree.starts[word], tree.starts[word + 1], BLOCK):
            disable_unroll()
            for slot in range(BLOCK):
                code = tree.paths[uint64(block + slot)]
                set_output(batch, stop + slot, tree.first_row + (code >> 2), (code & 3) - 1)
            stop += BLOCK
        batch.bounds[minibatch, 0] = start
        batch.bounds[minibatch, 1] = stop
        start = stop
    finish_outputs(buffers, start)


@jit_entry
def _link_nodes(counts: np.ndarray, parents: np.ndarray, branches: np.ndarray) -> None:
    """Merge the two least frequent nodes until one remains. Leaves and inner nodes form two sorted queues."""
    word_count = (len(counts) + 1) // 2
    leaf = 0
    inner = word_count
    for parent in range(word_count, len(counts)):
        for branch in (1, -1):
            if leaf < word_count and (inner == parent or counts[leaf] <= counts[inner]):
                child = leaf
                leaf += 1
            else:
                child = inner
                inner += 1
            parents[child] = parent
            branches[child] = branch
            counts[parent] += counts[child]


@jit_entry
def _trace_paths(
    leaves: np.ndarray, parents: np.ndarray, branches: np.ndarray, starts: np.ndarray, paths: np.ndarray
) -> None:
    """Walk from each leaf to the root, filling `starts` and `paths`. With empty `paths`, only compute `starts`."""
    root = len(parents) - 1
    for word in range(len(leaves)):
        node = leaves[word]
        index = starts[word]
        while node != root or (index - starts[word]) % BLOCK:
            if index < len(paths):
                paths[index] = 1 if node == root else 4 * (root - parents[node]) + 1 + branches[node]
            node = root if node == root else parents[node]
            index += 1
        starts[word + 1] = index
