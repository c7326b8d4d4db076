import math
from collections import Counter
from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import Corpus, FirthError, Phrases
from firth.tokenization.tokenizer import Tokenizer

FILLER = [[f"w{n}" for n in range(300)]]


def iter_units(tokens, phrases):
    """Yield phrases and single words as tuples, by greedy longest match from the left."""
    start = 0
    while start < len(tokens):
        matches = [phrase for phrase in phrases if tuple(tokens[start : start + len(phrase)]) == phrase]
        unit = max(matches, key=len, default=(tokens[start],))
        yield unit
        start += len(unit)


def learn_reference_phrases(runs, max_length=3, min_count=5, scoring="npmi", threshold=0.5, connector_words=()):
    """Return {tokens: (count, score)}. Each of `runs` is a list of tokens without punctuation."""
    phrases = {}
    for length in range(2, max_length + 1):
        joined = [list(iter_units(run, phrases)) for run in runs]
        counts = Counter(chain(*joined))
        pairs = Counter()
        for units in joined:
            indices = [index for index, unit in enumerate(units) if unit[0] not in connector_words]
            for head, tail in pairwise(indices):
                word_count = sum(word not in connector_words for word in units[head] + units[tail])
                if tail - head <= 3 and word_count == length:
                    pairs[tuple(units[head : tail + 1])] += 1
        total = counts.total()
        for units, count in pairs.items():
            expected = counts[units[0]] * counts[units[-1]] / total
            npmi = math.log(count / expected) / -math.log(count / total)
            score = npmi if scoring == "npmi" else (count - min_count) / expected
            if count >= min_count and score > threshold:
                phrases[sum(units, ())] = (count, pytest.approx(score))
    return phrases


def to_dict(phrases):
    return {phrase.tokens: (phrase.count, phrase.score) for phrase in phrases}


@given(
    texts=st.lists(st.lists(st.sampled_from(["a", "b", "c", "a b", "a_b", "of", "the", ",", "b of the c a"]))),
    max_length=st.integers(2, 4),
    min_count=st.integers(1, 3),
    scoring=st.sampled_from(["npmi", "mikolov"]),
    connector_words=st.sampled_from([(), ("of", "the")]),
    workers=st.sampled_from([1, 3]),
)
def test_learning_and_joining_match_reference(any_block_size, texts, workers, **settings):
    texts = [" ".join(text) for text in [*texts, ["a b c"], *texts[::2]]]
    phrases = Phrases(texts, threshold=0.1234, workers=workers, **settings)
    runs = [[run.split() for run in text.split(",")] for text in texts]
    expected = learn_reference_phrases(list(chain(*runs)), threshold=0.1234, **settings)
    assert to_dict(phrases) == expected
    assert len(phrases) == len(expected)
    joined = [["_".join(unit) for run in text for unit in iter_units(run, expected)] for text in runs]
    corpus = Corpus(texts, phrases=phrases)
    assert list(corpus) == list(map(phrases.apply, texts)) == list(map(corpus.tokenizer, texts)) == joined
    assert dict(zip(corpus.keys, corpus.counts, strict=True)) == Counter(chain(*joined))


def test_real_text_matches_reference(unpacked):
    documents = [line.split() for line in unpacked("news20.txt").read_text().split("\n", 200)[:200]]
    phrases = Phrases(documents, max_length=2, connector_words=["of", "the"])
    assert to_dict(phrases) == learn_reference_phrases(documents, max_length=2, connector_words=["of", "the"])
    assert len(phrases) > 100


def test_default_threshold_selects_names_in_small_book(data):
    phrases = Phrases(data / "text/alice.txt")
    for phrase in "Mock Turtle", "White Rabbit", ["march", "hare"]:
        assert phrase in phrases
    for text in "of the", "said the", "alice":
        assert text not in phrases


def test_connector_words_occur_only_inside_phrases():
    documents = [["the", "bank", "of", "england", "of"]] * 9 + FILLER
    assert [phrase.key for phrase in Phrases(documents, connector_words={"of", "the"})] == ["bank_of_england"]
    assert "Bank of England" in Phrases(map(" ".join, documents), max_length=2, connector_words=["Of", "The"])


@pytest.mark.parametrize("source", [["new", "york"] * 9, ["new, york"] * 9, [["new", ",", "york"]] * 9])
def test_no_phrase_crosses_a_document_or_punctuation(source):
    assert list(Phrases(source, threshold=-1)) == []


def test_phrases_are_token_sequences_not_joined_strings(tmp_path):
    documents = [["a", "b", "c"]] * 9 + [["a_b"]] * 50 + [["a_b", "d"]] * 20 + FILLER
    Phrases(documents).save(tmp_path / "p")
    loaded = Phrases.load(tmp_path / "p")
    assert to_dict(loaded) == learn_reference_phrases(documents)
    assert max(phrase.score for phrase in loaded) == pytest.approx(1)
    assert loaded.apply(["a", "b", "c", "a_b", "c", "a", "b", "d"]) == ["a_b_c", "a_b", "c", "a_b", "d"]


@pytest.fixture(scope="module")
def joined_corpus():
    return Corpus(["New York"] * 9 + [" ".join(FILLER[0])], phrases=True)


def test_saved_corpus_keeps_phrases_in_its_tokenizer(joined_corpus, tmp_path):
    joined_corpus.save(tmp_path / "c")
    tokenizer = Corpus.load(tmp_path / "c").tokenizer
    assert tokenizer("NEW YORK") == joined_corpus[0] == ["new_york"]
    assert list(Corpus([["new", "york", 7]], tokenizer=tokenizer)) == [["new_york", 7]]


def test_joining_same_phrases_again_shares_ids(joined_corpus):
    equal_tokenizer = Tokenizer.from_json(joined_corpus.tokenizer.to_json())
    assert Corpus(joined_corpus, phrases=True).ids is joined_corpus.ids
    assert Corpus(joined_corpus, tokenizer=equal_tokenizer).ids is joined_corpus.ids


def test_joining_other_phrases_splits_previous_ones(joined_corpus):
    assert Corpus(joined_corpus, tokenizer=Tokenizer(phrases=[("w1", "w2")]))[0] == ["new", "york"]


def test_learning_rejects_joined_corpus(joined_corpus):
    with pytest.raises(FirthError, match="already joined"):
        Phrases(joined_corpus)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_length": 1},
        {"min_count": 0},
        {"scoring": "pmi"},
        {"threshold": 10},
        {"threshold": math.nan},
        {"connector_words": "of"},
    ],
)
def test_invalid_option_is_rejected(settings):
    with pytest.raises(FirthError, match=next(iter(settings))):
        Phrases(["a b"], **settings)


def test_phrases_require_compatible_tokenizer():
    phrases = Phrases(["New York"] * 9, tokenizer="whitespace")
    assert Corpus([["New", "York"]], phrases=phrases).keys == ["New_York"]
    with pytest.raises(FirthError, match="rule 'words' and not 'whitespace'"):
        Corpus(["New York"], phrases=phrases)


def test_integer_tokens_are_rejected():
    with pytest.raises(FirthError, match="integer tokens"):
        Phrases([[1, 2]])
