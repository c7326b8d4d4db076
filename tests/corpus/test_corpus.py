import inspect
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import Corpus, FirthError, Phrases
from firth.options.reading import CorpusOptions, GraphOptions, PhraseOptions
from firth.storage import store
from firth.tokenization.tokenizer import Tokenizer

TEXTS = ["a b, a b c", "", "c. a b b b b b b b, a", "a, b"]
RECORDS = [{"id": index * 10, "text": text} for index, text in enumerate(TEXTS)]
PHRASE_TOKENIZER = Tokenizer(phrases=[("a", "b")])


@pytest.fixture
def corpus():
    return Corpus(RECORDS, id_column="id")


@pytest.mark.parametrize(
    ("function", "options"),
    [(Corpus, CorpusOptions), (Corpus.from_graph, GraphOptions), (Phrases, PhraseOptions), (Phrases, CorpusOptions)],
)
def test_signature_declares_every_option_with_its_default(function, options):
    parameters = inspect.signature(function).parameters
    expected = {option.name: option.default for option in fields(options)}
    assert {name: parameters[name].default for name in expected} == expected


@pytest.mark.parametrize("function", [Corpus, Corpus.from_graph, Phrases])
@pytest.mark.parametrize("name", ["colum", "previews"])
def test_unknown_option_raises_type_error(function, name):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'"):
        function(TEXTS, **{name: True})


def test_save_and_load_preserve_all_fields(any_block_size, corpus, tmp_path):
    corpus.save(tmp_path / "c")
    for loaded in Corpus.load(tmp_path / "c"), Corpus(tmp_path / "c"), Corpus([tmp_path / "c"]):
        np.testing.assert_equal(vars(loaded), vars(corpus) | {"files": (tmp_path / "c",), "inputs": loaded.inputs})
        assert Corpus(loaded, tokenizer=PHRASE_TOKENIZER)[3] == ["a", "b"]


def test_save_and_load_preserve_integer_keys(tmp_path):
    Corpus([[100, 200, 200], ["100"]]).save(tmp_path / "c")
    assert Corpus.load(tmp_path / "c").keys == [200, 100, "100"]


@pytest.mark.parametrize(
    "corrupt_entries",
    [
        {"ids": np.array([0, 0, 2], np.int32)},
        {"ids": np.array([0, 0, -1], np.int32)},
        {"ids": np.array([0, 0, 1])},
        {"ids": [0, 0, 1]},
        {"counts": np.array([1, 2])},
        {"offsets": np.array([0, 4])},
        {"offsets": np.array([0, 2, 1, 3])},
        {"offsets": np.zeros(0, np.int64)},
        {"spans": np.array([1, 3])},
        {"breaks": np.array([9])},
        {"keys": ["a", "a"]},
        {"keys": None},
        {"tokenizer": 5},
        {"document_ids": ["x", "y"]},
    ],
)
def test_load_rejects_corrupt_entry(tmp_path, corrupt_entries):
    Corpus(["a a b"]).save(tmp_path / "c")
    store.write(tmp_path / "corrupt", "corpus", {**store.Store(tmp_path / "c"), **corrupt_entries})
    with pytest.raises(FirthError, match="corrupt is truncated or corrupt"):
        Corpus.load(tmp_path / "corrupt")


def test_corpus_of_corpus_shares_ids(corpus):
    assert Corpus(corpus).ids is corpus.ids


def test_corpus_of_corpus_rejects_different_tokenizer(corpus):
    with pytest.raises(FirthError, match="Read it again"):
        Corpus(corpus, tokenizer="whitespace")


@given(st.lists(st.integers(0, 3)))
def test_take_selects_documents_in_order(any_block_size, corpus, indices):
    subset = corpus.take(indices)
    assert list(subset) == [corpus[document] for document in indices]
    assert list(Corpus(subset, tokenizer=PHRASE_TOKENIZER)) == [
        PHRASE_TOKENIZER(TEXTS[document]) for document in indices
    ]
    assert subset.counts.tolist() == sorted(np.bincount(subset.ids), reverse=True)
    assert subset.document_ids == ([10 * document for document in indices] if len({*indices}) == len(indices) else None)


@pytest.mark.parametrize("indices", [[4], [-1], [0.5], [True], 1])
def test_take_rejects_invalid_indices(corpus, indices):
    with pytest.raises(FirthError, match="from 0 to 3"):
        corpus.take(indices)


def test_from_ids_sorts_keys_and_drops_unused(any_block_size):
    corpus = Corpus.from_ids(["rare", "unused", 7], [2, 0, *[2] * 12], [0, 0, 2, 14, 14], document_ids="wxyz")
    assert (corpus.keys, corpus.counts.tolist(), corpus.document_ids) == ([7, "rare"], [13, 1], list("wxyz"))
    assert list(corpus) == [[], [7, "rare"], [7] * 12, []]


def test_from_ids_rejects_out_of_range_id():
    with pytest.raises(FirthError, match="ids must lie between 0 and 0, but contains 4294967296"):
        Corpus.from_ids(["a"], [2**32], [0, 1])
