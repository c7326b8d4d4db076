"""Joining known phrases in an encoded corpus. `Tokenizer.join` is the equivalent for one list of tokens."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, repeat

import numpy as np

from firth.corpus.compiled.phrases import match_phrases
from firth.corpus.compiled.sentinels import SENTINELS
from firth.corpus.encoded import EncodedCorpus, IdMap, IdStream, build_corpus, concatenate_ranges, to_id_stream
from firth.tokenization.tokenizer import PHRASE_DELIMITER, Tokenizer
from firth.utils.keys import Key


class PhraseMatcher:
    """A trie of phrases, for greedy longest matching in an id stream.

    There is no root. Each distinct word has a node of its own, so that a match starts with an array lookup; that
    node's index also labels the word's edges. Edge e, in order of insertion, leads to node `word_count + e`.
    """

    def __init__(self, phrases: Sequence[Sequence[str]]) -> None:
        words = dict.fromkeys(chain.from_iterable(phrases))
        self._word_to_node: dict[Key, int] = {word: node for node, word in enumerate(words)}
        self._max_length = max(map(len, phrases), default=0)
        edges: dict[tuple[int, int], int] = {}  # (parent, word) -> child
        final_nodes = []
        for first_word, *other_words in phrases:
            node = self._word_to_node[first_word]
            for word in other_words:
                node = edges.setdefault((node, self._word_to_node[word]), len(words) + len(edges))
            final_nodes.append(node)
        node_count = len(words) + len(edges)
        node_phrases = np.full(node_count, -1, np.int32)  # the phrase that ends at each node, or -1
        node_phrases[final_nodes] = np.arange(len(phrases))

        # Convert the edges to CSR form, sorted by parent and then by word.
        parents, labels = np.array(list(edges), np.int32).reshape(-1, 2).T
        order = np.lexsort((labels, parents))
        edge_starts = parents[order].searchsorted(np.arange(node_count + 1))
        edge_words = labels[order]
        edge_targets = len(words) + order
        self._trie = tuple(array.astype(np.int32) for array in (edge_starts, edge_words, edge_targets, node_phrases))

    def join_stream(self, stream: Iterable[np.ndarray], keys: Sequence[Key]) -> IdStream:
        """Yield `stream`, whose ids index `keys`, with each occurrence of phrase p replaced by `len(keys) + p`."""
        word_nodes = np.fromiter(map(self._word_to_node.get, keys, repeat(-1)), np.int32, len(keys))
        remainder = np.zeros(0, np.int32)
        for block in chain(stream, [None]):
            if block is None:  # the end of the stream
                token_ids = remainder
                match_start_limit = len(token_ids)
            else:  # a phrase that starts in the last tokens may end in the next block
                token_ids = np.concatenate([remainder, block])
                match_start_limit = len(token_ids) - self._max_length
            output = np.empty_like(token_ids)
            read_count, output_count = match_phrases(token_ids, match_start_limit, word_nodes, self._trie, output)
            remainder = token_ids[read_count:]
            yield output[:output_count]


@lru_cache(maxsize=4)
def _get_matcher(tokenizer: Tokenizer) -> tuple[PhraseMatcher, list[str]]:
    """Return the matcher and each phrase's key. They are cached, because every `transform` of a model needs them."""
    return PhraseMatcher(tokenizer.phrases), list(map(PHRASE_DELIMITER.join, tokenizer.phrases))


def join_phrases(corpus: EncodedCorpus, tokenizer: Tokenizer) -> EncodedCorpus:
    """Return `corpus` with exactly the phrases of `tokenizer` joined. Any other joined phrases are split first."""
    if corpus.tokenizer.phrases and set(corpus.tokenizer.phrases) != set(tokenizer.phrases):
        corpus = _split_phrases(corpus)
    if corpus.tokenizer.phrases or not tokenizer.phrases:  # already joined, or nothing to join
        return corpus.with_tokens(corpus, tokenizer)  # the same tokens, with the new tokenizer
    matcher, phrase_keys = _get_matcher(tokenizer)
    keys = list(corpus.keys)
    phrase_ids = np.full(len(phrase_keys), -1, np.int32)  # each phrase's token id, set at its first occurrence
    # The phrase "new york" and an existing token "new_york" share one id.
    key_to_id = {key: index for index, key in enumerate(keys) if isinstance(key, str) and PHRASE_DELIMITER in key}

    def iter_blocks() -> IdStream:
        for block in matcher.join_stream(to_id_stream(corpus), corpus.keys):
            positions = np.flatnonzero(block >= len(corpus.keys))
            phrase_indices = block[positions] - len(corpus.keys)
            new_indices = phrase_indices[phrase_ids[phrase_indices] < 0]
            for phrase_index in dict.fromkeys(new_indices.tolist()):
                key = phrase_keys[phrase_index]
                if key not in key_to_id:
                    key_to_id[key] = len(keys)
                    keys.append(key)
                phrase_ids[phrase_index] = key_to_id[key]
            block[positions] = phrase_ids[phrase_indices]
            yield block

    return corpus.with_tokens(build_corpus(iter_blocks(), keys), tokenizer)


def _split_phrases(corpus: EncodedCorpus) -> EncodedCorpus:
    """Return `corpus` with each joined phrase replaced by its words."""
    key_to_words = {PHRASE_DELIMITER.join(phrase): phrase for phrase in corpus.tokenizer.phrases}
    expansions = [key_to_words.get(key, (key,)) for key in corpus.keys]
    id_map = IdMap({})
    word_ids = id_map.assign_ids(list(chain.from_iterable(expansions)))
    # Sentinels are the negative ids that mark boundaries. SENTINELS[s] == s, so appended, each expands to itself.
    values = np.append(word_ids, SENTINELS).astype(np.int32)
    lengths = np.array([*map(len, expansions)] + [1] * len(SENTINELS))
    stops = np.cumsum(lengths)
    starts = stops - lengths
    stream = (values[concatenate_ranges(starts[block], stops[block])] for block in to_id_stream(corpus))
    return corpus.with_tokens(build_corpus(stream, id_map), corpus.tokenizer.with_phrases(()))
