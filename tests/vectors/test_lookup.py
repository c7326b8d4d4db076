"""Construction of `Vectors`, and lookup by key."""

import copy
import pickle

import numpy as np
import pytest
from samples import make_topic_corpus

from firth import Spherical
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.vectors import Vectors


def test_matrix_is_shared_as_read_only_view():
    matrix = np.ones((2, 16), np.float32)[:, :3]
    vectors = Vectors(["a", "b"], matrix)
    assert np.shares_memory(vectors.vectors, matrix)
    assert matrix.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        vectors["a"][0] = 2


def test_size_and_iteration_order(words):
    assert len(words) == 300
    assert words.vector_size == 12
    assert list(words) == words.index_to_key


def test_indexing_with_list_returns_matrix(words):
    assert np.array_equal(words[["w2", "w0"]], words.vectors[[2, 0]])
    assert words[[]].shape == (0, 12)


def test_get_vector_normalizes(words):
    assert np.linalg.norm(words.get_vector("w7", norm=True)) == pytest.approx(1)


def test_membership_requires_exact_key(words):
    assert "w1" in words
    assert "W1" not in words
    assert ["w1"] not in words
    assert None not in words


def test_integer_keys_are_not_row_indices():
    items = Vectors(np.array([100, 200, 1]), np.eye(3))
    assert items[np.int32(200)].tolist() == [0, 1, 0]
    assert type(items.index_to_key[0]) is int
    for key in (0, 2, -1, "100", True, 1.0):
        with pytest.raises(KeyError):
            items[key]
    with pytest.raises(KeyError, match="never row numbers"):
        items.most_similar(7)


def test_unknown_key_error_suggests_similar_spelling():
    vectors = Vectors(["queen", "Paris", "rabbit", "the"], np.eye(4))
    for misspelled, expected in {"qeen": "queen", "paris": "Paris", "habbit": "rabbit", "rabbti": "rabbit"}.items():
        with pytest.raises(KeyError, match=f"Did you mean '{expected}'") as caught:
            vectors.similarity("the", misspelled)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)  # as when it crosses to another process


def test_tokenizer_applies_to_queries_but_not_membership():
    vectors = Vectors(["alice", "new_york", "Bob", "bob"], np.eye(4) + 1, tokenizer=Tokenizer())
    assert [vectors.find(key) for key in ("Alice", "New York", "Bob", "BOB", "?!", "")] == [0, 1, 2, 3, None, None]
    assert vectors.most_similar("Alice") == vectors.most_similar("alice")
    assert "Alice" not in vectors


def test_unknown_key_raises_key_error_without_custom_tokenizer(tmp_path):
    Vectors(["a", "b"], np.eye(2), tokenizer=Tokenizer(str.split)).save(tmp_path / "m")
    with pytest.raises(KeyError):
        Vectors.load(tmp_path / "m").most_similar("c")


@pytest.mark.parametrize(
    ("keys", "matrix", "message"),
    [
        (["a", "b", "a"], np.eye(3), "'a' is repeated, in rows 1 and 3"),
        (["a"], np.eye(2), "one row for each"),
        (["a", None], np.eye(2), "not None"),
        (["a", "b"], [[1], [1, 2]], "array of numbers"),
        ("ab", np.eye(2), "not one string"),
    ],
)
def test_constructor_rejects_invalid_arguments(keys, matrix, message):
    with pytest.raises(FirthError, match=message):
        Vectors(keys, matrix)


def test_queries_and_save_reject_nan(tmp_path):
    vectors = Vectors(["a", "b"], [[1, 2], [np.nan, 0]])
    for action in (lambda: vectors.most_similar("a"), vectors.neighbors, lambda: vectors.save(tmp_path / "v.txt")):
        with pytest.raises(FirthError, match=r"Row 2 \('b'\) holds NaN"):
            action()


def test_load_selects_matrix_of_model_file(tmp_path):
    model = Spherical(make_topic_corpus(30), tokenizer="whitespace", vector_size=12, epochs=1)
    path = tmp_path / "model"
    model.save(path)
    loaded = Vectors.load(path)
    assert loaded.tokenizer == model.wv.tokenizer
    assert np.array_equal(loaded.counts, model.wv.counts)
    assert np.array_equal(Vectors.load(path, 5, use="combined").vectors, (model.wv.vectors + model.cv.vectors)[:5])
    loaded = Vectors.load(path, use="documents")
    assert (loaded.index_to_key, loaded.counts, loaded.tokenizer) == (list(range(30)), None, None)
    assert copy.deepcopy(loaded).index_to_key == list(range(30))


def test_gensim_attribute_error_names_replacement(words):
    with pytest.raises(AttributeError, match=r"Vectors\.load"):
        Vectors.load_word2vec_format("x")
    with pytest.raises(AttributeError, match="key_to_index"):
        words.vocab.keys()


@pytest.mark.parametrize("template", ["{}_NOUN", "/c/en/{}", "{}|NOUN", "ENTITY/{}"])
@pytest.mark.parametrize("word", ["fern", "zebra"])
def test_unknown_key_error_shows_the_form_of_the_keys(template, word):
    keys = [template.format(stem) for stem in ("inferno", "fern", "moss")]
    with pytest.raises(KeyError) as caught:
        Vectors(keys, np.eye(3)).most_similar(word)
    assert repr(template.format("fern")) in str(caught.value)
