"""Learning phrases from co-occurrence counts, with one pass over the corpus per phrase length.

A unit is a word or a phrase from a previous pass. The pass for length n joins the known phrases, and then scores each
candidate: a head unit and a tail unit with n words in all, with only connector words between them. A unit is a token
sequence and never a joined string, so "a b" and "a_b" are counted separately.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from firth.corpus.compiled.phrases import LOOKBEHIND, MAX_CONNECTORS, list_candidates
from firth.corpus.compiled.sentinels import END
from firth.corpus.encoded import EncodedCorpus, IdStream, to_id_stream
from firth.corpus.external_counter import ExternalCounter
from firth.corpus.phrase_matching import PhraseMatcher
from firth.options.reading import PhraseOptions
from firth.tokenization.rules import PROSE_RULES, is_word
from firth.tokenization.tokenizer import PHRASE_DELIMITER
from firth.utils.errors import FirthError


class Phrase(NamedTuple):
    tokens: tuple[str, ...]
    count: int  # type: ignore[assignment]
    score: float

    @property
    def key(self) -> str:
        """The joined token, such as "new_york"."""
        return PHRASE_DELIMITER.join(self.tokens)


def score_npmi(
    pair_counts: np.ndarray, head_counts: np.ndarray, tail_counts: np.ndarray, total: int, min_count: int
) -> np.ndarray:
    """ln(P(ab) / (P(a) P(b))) / −ln P(ab), from Bouma 2009."""
    return np.log(pair_counts / head_counts / tail_counts * total) / -np.log(pair_counts / total)


def score_mikolov(
    pair_counts: np.ndarray, head_counts: np.ndarray, tail_counts: np.ndarray, total: int, min_count: int
) -> np.ndarray:
    """(count(ab) − min_count) / (count(a) count(b)), times the total token count as in word2phrase."""
    return (pair_counts - min_count) / head_counts / tail_counts * total


SCORERS = {"npmi": score_npmi, "mikolov": score_mikolov}


def learn_phrases(corpus: EncodedCorpus, options: PhraseOptions, thread_count: int) -> list[Phrase]:
    """Return the phrases of `corpus` by descending score."""
    if corpus.tokenizer.phrases:
        raise FirthError("Phrases were already joined in this corpus. Learn them from its text, with max_length.")
    if int in map(type, corpus.keys):
        raise FirthError("Phrases are made of words, but this corpus has integer tokens.")
    frequent_keys = corpus.keys[: np.count_nonzero(corpus.counts >= options.min_count)]
    connector_words = set(options.connector_words)
    if corpus.tokenizer.rule in PROSE_RULES:  # so that "Of" matches the key "of"
        connector_words = set(corpus.tokenizer(" ".join(connector_words)))
    connector_ids = [index for index, key in enumerate(frequent_keys) if key in connector_words]
    # The word count of each unit, or 0 if it can neither start nor end a phrase.
    unit_lengths = np.zeros(len(corpus.keys), np.int8)
    unit_lengths[: len(frequent_keys)] = list(map(is_word, frequent_keys))
    unit_lengths[connector_ids] = 0

    phrases: list[Phrase] = []
    for length in range(2, options.max_length + 1):
        scoring_pass = _ScoringPass(corpus, phrases, unit_lengths, connector_ids, length)
        new_phrases = scoring_pass.find_phrases(options, thread_count)
        phrases += new_phrases
        unit_lengths = np.append(unit_lengths, np.full(len(new_phrases), length, np.int8))
    return sorted(phrases, key=lambda phrase: (-phrase.score, -phrase.count, phrase.tokens))


class _ScoringPass:
    """The pass for one phrase length. Unit ids are the ids of the corpus's keys, followed by the known phrases.

    Each candidate is counted as one int64 code, (gap * unit_count + head) * unit_count + tail. `gap` has one nonzero
    digit per connector word, the first connector lowest.
    """

    def __init__(
        self,
        corpus: EncodedCorpus,
        known_phrases: list[Phrase],
        unit_lengths: np.ndarray,
        connector_ids: list[int],
        phrase_length: int,
    ) -> None:
        self._corpus = corpus
        self._known_phrases = known_phrases
        self._unit_lengths = unit_lengths
        self._connector_ids = connector_ids
        self._phrase_length = phrase_length
        self._unit_count = len(unit_lengths)
        self._gap_base = len(connector_ids) + 1
        if self._gap_base**MAX_CONNECTORS * self._unit_count**2 >= 2**63:
            raise FirthError(
                f"connector_words has {len(connector_ids):,} words, too many for a vocabulary of "
                f"{self._unit_count:,}. Use fewer."
            )
        self._connector_digits = np.zeros(self._unit_count, np.int32)
        self._connector_digits[connector_ids] = np.arange(1, self._gap_base)

    def find_phrases(self, options: PhraseOptions, thread_count: int) -> list[Phrase]:
        """Return the candidates that reach `options.min_count` and score above `options.cutoff`."""
        if self._known_phrases:
            occurrences = np.zeros(self._unit_count, np.int64)
            stream = self._iter_units(occurrences)
        else:
            occurrences = self._corpus.counts
            stream = to_id_stream(self._corpus)
        counter = ExternalCounter(thread_count)
        counter.add_blocks(self._encode_candidates, _prepend_lookbehind(stream))
        total = int(occurrences.sum())

        phrases = []
        for codes, counts in counter.iter_counts(options.min_count):
            gaps = codes // self._unit_count**2
            heads = codes // self._unit_count % self._unit_count
            tails = codes % self._unit_count
            scores = SCORERS[options.scoring](counts, occurrences[heads], occurrences[tails], total, options.min_count)
            is_phrase = scores > options.cutoff
            columns = [column[is_phrase].tolist() for column in (heads, gaps, tails, counts, scores)]
            for head, gap, tail, count, score in zip(*columns, strict=True):
                tokens = (*self._decode_unit(head), *self._decode_gap(gap), *self._decode_unit(tail))
                phrases.append(Phrase(tokens, count, score))
        return phrases

    def _iter_units(self, occurrences: np.ndarray) -> IdStream:
        """Yield the corpus with the known phrases joined, and count each unit in `occurrences`."""
        matcher = PhraseMatcher([phrase.tokens for phrase in self._known_phrases])
        for block in matcher.join_stream(to_id_stream(self._corpus), self._corpus.keys):
            np.add.at(occurrences, block[block >= 0], 1)
            yield block

    def _encode_candidates(self, blocks: list[np.ndarray]) -> np.ndarray:
        codes = np.empty(sum(map(len, blocks)), np.int64)
        count = 0
        for block in blocks:
            count += list_candidates(
                block, self._unit_lengths, self._connector_digits, self._gap_base, self._phrase_length, codes[count:]
            )
        return codes[:count]

    def _decode_unit(self, unit: int) -> tuple[str, ...]:
        keys = self._corpus.keys
        return (keys[unit],) if unit < len(keys) else self._known_phrases[unit - len(keys)].tokens

    def _decode_gap(self, gap: int) -> Iterator[str]:
        while gap:
            gap, digit = divmod(gap, self._gap_base)
            yield self._corpus.keys[self._connector_ids[digit - 1]]


def _prepend_lookbehind(stream: Iterable[np.ndarray]) -> IdStream:
    """Prefix each block with the LOOKBEHIND items before it, so that candidates can cross block boundaries."""
    extended = np.full(LOOKBEHIND, END, np.int32)
    for block in stream:
        extended = np.concatenate([extended[-LOOKBEHIND:], block])
        yield extended
