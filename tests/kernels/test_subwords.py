import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from firth.kernels.weights import WeightLayout, allocate_weights
from firth.training import composer
from firth.training.composer import Composer, select_ngrams
from firth.vectors.ngrams import Ngrams, hash_ngrams

WORDS = st.text(st.characters(codec="utf-8", exclude_characters="<>"), max_size=12) | st.text("abü東", max_size=6)
LENGTHS = st.tuples(st.integers(1, 4), st.integers(0, 3)).map(lambda pair: (pair[0], sum(pair)))


@pytest.mark.parametrize(
    ("word", "buckets"),
    [
        ("a", [1087600]),
        ("für", [1038320, 548646, 1242952, 1465516, 1962838, 232994]),
        ("東京", [473661, 106169, 163715]),
    ],
)
def test_buckets_match_fasttext(word, buckets):
    assert Ngrams((3, 6), 2_000_000).find_word_rows([word.encode()]).items.tolist() == buckets


@given(st.lists(WORDS, min_size=1, max_size=5), LENGTHS)
def test_hashes_match_reference(words, lengths):
    hashes, counts = hash_ngrams([word.encode() for word in words], lengths)
    expected = [reference.list_ngrams(word, *lengths) if word else [] for word in words]
    assert counts.tolist() == list(map(len, expected))
    assert hashes.astype(np.uint32).tolist() == [
        reference.compute_fasttext_hash(item) for word_ngrams in expected for item in word_ngrams
    ]


@given(
    st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 9), min_size=1, unique=True),
    st.lists(st.integers(0, 2**64 - 1)),
)
def test_lookup_finds_only_stored_hashes(listed, others):
    ngrams = Ngrams((3, 6), len(listed), np.array(sorted(listed), np.uint64), np.arange(len(listed), dtype=np.int32))
    expected = [sorted(listed).index(item) if item in listed else -1 for item in listed + others]
    assert ngrams.find_rows(np.array(listed + others, np.uint64)).tolist() == expected


@pytest.mark.parametrize("own_share", [0, 0.5])
@given(st.lists(st.text("abü", min_size=1, max_size=7), min_size=2, max_size=8, unique=True), st.integers(0, 99))
def test_composition_and_ngram_updates_match_reference(own_share, words, seed):
    rng = np.random.default_rng(seed)
    lengths = (3, 4)
    ngrams = select_ngrams(words, lengths)
    regions = WeightLayout(len(words), 5, ngram_count=ngrams.size)
    weights = allocate_weights(*regions.shape)
    word_composer = Composer(ngrams, words, regions, own_share)
    weights[regions.inputs, :5] = initial = rng.normal(size=(len(words), 5))
    word_composer.initialize_word_rows(weights, np.zeros(len(words), bool))
    rows = {ngram: np.zeros(5) for word in words for ngram in reference.list_ngrams(word, *lengths)}
    word_weights = [max(own_share, 1 / (len(reference.list_ngrams(word, *lengths)) + 1)) for word in words]
    word_rows = {word: row / word_weight for word, row, word_weight in zip(words, initial, word_weights, strict=True)}

    for _ in range(3):
        access_counts = rng.choice([0, 3, 50], len(words)).astype(np.float32)
        used = np.flatnonzero(access_counts).astype(np.uint32)
        deltas = rng.normal(size=(len(words), 5))
        word_composer.compose(weights, used)
        weights[used, :5] += deltas[used]
        word_composer.scatter_deltas(weights, used, access_counts)
        normalizers = dict(zip(words, np.minimum(1, access_counts / composer.SATURATING_ACCESS_COUNT), strict=True))
        reference.scatter_deltas(word_rows, rows, lengths, {words[index]: deltas[index] for index in used}, normalizers)
    word_composer.compose(weights, np.arange(len(words), dtype=np.uint32))
    expected = reference.compose_words(word_rows, rows, lengths, own_share)
    np.testing.assert_allclose(weights[regions.inputs, :5], list(expected.values()), atol=1e-4)


def test_ngram_limit_keeps_most_frequent_ngrams(monkeypatch):
    monkeypatch.setattr(composer, "MAX_NGRAMS", 2)
    ngrams = select_ngrams(["walk", "talk", "stalk", "dog"], (3, 3))
    assert len(ngrams.hashes) == 2
    assert ngrams.find_word_rows([b"balk", b"dog"]).counts.tolist() == [2, 0]
