"""Vectors that come from other tools, or are passed to them."""

import ctypes
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest

import firth
from firth import FirthError, Spherical, Vectors, Word2Vec
from firth.storage import store

pytestmark = pytest.mark.usefixtures("working_directory")
FAST_SETTINGS = {"vector_size": 4, "epochs": 1, "seed": 1, "min_count": 1, "sample": 0}


@pytest.mark.parametrize("separator", "\t ,")
@pytest.mark.parametrize("header", ["", "0 1 2\n", "x y z\n"])
def test_bare_matrix_requires_keys_file(write, retry_with_advice, separator, header):
    write("v", f"{header}0.5 0.25 1.5\n0.75 2.5 3.5\n".replace(" ", separator))
    write("keys", "a\nnew york\n")
    with pytest.raises(FirthError, match="It has no keys"):
        Vectors.load("v")
    vectors, _ = retry_with_advice(lambda **options: Vectors.load("v", **options), keys_file="keys")
    assert (list(vectors), vectors.vectors.tolist()) == (["a", "new york"], [[0.5, 0.25, 1.5], [0.75, 2.5, 3.5]])


def test_projector_export_round_trips(saved_model):
    saved_model.wv.save("logs", "projector")
    for limit in None, 5:
        vectors, expected = (
            Vectors.load("logs/vectors.tsv", limit, keys_file="logs/metadata.tsv"),
            saved_model.wv.head(limit),
        )
        assert list(vectors) == list(expected)
        assert np.array_equal(vectors.counts, expected.counts)
        assert np.array_equal(vectors.vectors, expected.vectors)


@pytest.fixture
def string_ids(write):
    """Vectors from a text file, whose numeric ids are therefore strings."""
    return Vectors.load(write("v.txt", "101 1.0 0.0\n102 0.0 1.0\n103 1.0 1.0\ncafé 1.0 2.0\n"))


@pytest.fixture
def integer_ids(string_ids):
    return Vectors([103, 102, 101], string_ids[["103", "102", "101"]])


ID_COLUMNS = [[101, 102], np.array([101, 102]), pd.Series([101, None, 102]), pa.array([101, 102])]


@pytest.mark.parametrize("keys", ID_COLUMNS)
def test_mean_vectors_matches_integers_to_string_ids(string_ids, keys):
    assert string_ids.mean_vectors([keys]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("keys", ID_COLUMNS)
def test_deny_matches_integers_to_string_ids(string_ids, keys):
    assert {key for key, _ in string_ids.most_similar(103, deny=keys)} == {"café"}


def test_find_matches_decomposed_unicode(string_ids):
    assert string_ids.find("cafe\u0301") == 3


def test_embedding_matrix_matches_integers_to_string_ids(string_ids):
    assert string_ids.embedding_matrix([102]).missing == []


def test_align_matches_integers_to_string_ids(string_ids, integer_ids):
    _, aligned = firth.align(string_ids, integer_ids)
    np.testing.assert_allclose(aligned.vectors, integer_ids.vectors, atol=1e-6)


def test_ensemble_matches_integers_to_string_ids(string_ids, integer_ids):
    assert firth.Ensemble([string_ids, integer_ids]).similarity(101, "103").runs == 2


def test_run_options_match_string_ids_to_integer_tokens(string_ids):
    settings = FAST_SETTINGS | {"vector_size": 2}
    model = Word2Vec([[101, 102, 103]] * 9, initial=string_ids, freeze=["101"], vocabulary=["101", "102"], **settings)
    assert list(model.wv) == [101, 102]
    assert model.wv[101].tolist() == [1, 0]


def test_transform_normalizes_the_case_of_token_lists():
    model = Spherical(["Fig plum", "plum pear"], **FAST_SETTINGS)
    assert np.array_equal(model.transform([["Fig", "PLUM"]]), model.transform(["fig plum"]))


@pytest.mark.parametrize("key", ["a b", "new york", "new abc", "new york city"])
@pytest.mark.parametrize("row", [0, 2])
def test_error_names_binary_key_with_a_space(key, row):
    gensim = pytest.importorskip("gensim.models")
    keys = ["x", "y"]
    keys.insert(row, key)
    gensim_vectors = gensim.KeyedVectors(4)
    gensim_vectors.add_vectors(keys, np.random.default_rng(0).normal(size=(3, 4)))
    gensim_vectors.save_word2vec_format("v.bin", binary=True)
    for errors in "strict", "backslashreplace":
        with pytest.raises(FirthError, match=f"Row {row + 1}, '{key}', has a space in its key.*binary=False"):
            Vectors.load("v.bin", unicode_errors=errors)
    gensim_vectors.save_word2vec_format("v.txt", binary=False)
    assert np.array_equal(Vectors.load("v.txt")[keys], gensim_vectors.vectors)


def test_suffix_is_case_insensitive(words):
    words.save("v.txt")
    words.save("X.TXT.GZ")
    assert gzip.decompress(Path("X.TXT.GZ").read_bytes()) == Path("v.txt").read_bytes()


def test_export_writes_dash_to_standard_output(saved_model, run):
    saved_model.wv.save("v.txt")
    assert run("export m.firth - --format word2vec").out == Path("v.txt").read_text()
    assert not Path("-").exists()


def test_neighbors_writes_dash_to_standard_output(saved_model, run):
    assert run("neighbors m.firth -o -").out.startswith("key,rank,neighbor,score")
    assert not Path("-").exists()


def test_train_rejects_dash_as_output(text_path, run):
    assert "cannot take a model" in run("train text8 -o -").err
    assert not Path("-").exists()


def test_unnamed_text_column_is_the_key(write):
    path = write("f.csv", ",0,1,freq\nking,0.1,0.2,900\nqueen,0.3,0.4,800\nman,0.5,0.6,70\n")
    assert Vectors.load(path).index_to_key == ["king", "queen", "man"]


def test_derived_vectors_cannot_overwrite_their_inputs(tmp_path: Path):
    other = Vectors(list("abcde"), np.random.default_rng(0).normal(size=(5, 2)))
    other.save(path := tmp_path / "in.vec")
    for derived in other.plus(Vectors.load(path)), *firth.align(other, Vectors.load(path)):
        with pytest.raises(FirthError, match="input"):
            derived.save(path)
    other.save(path)


def test_glove_with_a_header_has_one_row_more(write):
    assert list(Vectors.load(write("v.txt", "2 2\na 1.5 2\nb 3 4\n<unk> 5 6\n"))) == ["a", "b", "<unk>"]


def test_repeated_key_yields_first_row_with_warning(write, run):
    write("v.txt", "a 1.0 0.0\nb 0.0 1.0\na 0.0 1.0\n")
    result = run("similar v.txt a --json")
    assert result.json == {"a": [{"key": "b", "score": 0}]}
    assert "1 rows that repeat an earlier key, such as 'a'" in result.err


@pytest.mark.parametrize("max_read_bytes", [1000, store.MAX_READ_BYTES])
def test_write_to_loaded_matrix_does_not_modify_the_file(saved_model, monkeypatch, max_read_bytes):
    monkeypatch.setattr(store, "MAX_READ_BYTES", max_read_bytes)
    matrix = Vectors.load("m.firth").vectors
    ctypes.memset(matrix.ctypes.data, 0, matrix.nbytes)
    assert not matrix.any()
    assert np.array_equal(Vectors.load("m.firth").vectors, saved_model.wv.vectors)
