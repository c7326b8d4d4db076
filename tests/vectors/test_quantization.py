"""Vectors that were saved as float16 or int8."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import make_inflected_corpus

import firth
from firth import FirthError, Vectors
from firth.storage import store
from firth.vectors.quantization import QuantizedMatrix

MAX_RELATIVE_ERRORS = {"float16": 2**-11, "int8": 0.5 / 127}  # relative to a row's largest magnitude


@pytest.fixture(scope="module")
def original():
    matrix = np.random.default_rng(0).normal(size=(3000, 200))
    matrix[7] = 0
    return Vectors([f"w{row}" for row in range(3000)], matrix)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([*MAX_RELATIVE_ERRORS]), st.integers(0, 99), st.integers(-30, 30))
def test_quantization_error_is_bounded_at_any_scale(dtype, seed, exponent):
    matrix = (np.random.default_rng(seed).normal(size=(4, 9)) * 10.0**exponent).astype(np.float32)
    errors = abs(QuantizedMatrix.from_matrix(matrix, dtype)[:].astype(np.float64) - matrix).max(axis=1)
    assert (errors <= 1.001 * MAX_RELATIVE_ERRORS[dtype] * abs(matrix).max(axis=1)).all()


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize(("dtype", "max_size_ratio"), [("float16", 0.53), ("int8", 0.28)])
def test_quantized_queries_match_dequantized_matrix(original, dtype, max_size_ratio, is_mapped, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_READ_BYTES", 1 << 21 if is_mapped else 1 << 30)
    large = tmp_path / "large.firth"
    path = tmp_path / "small.firth"
    original.save(large)
    original.save(path, dtype=dtype)
    small = Vectors.load(path)
    dequantized = original.with_matrix(Vectors.load(path).vectors)
    assert path.stat().st_size < max_size_ratio * large.stat().st_size
    assert small["w1"].dtype == np.float32
    assert small.similarity("w1", "w2") == pytest.approx(original.similarity("w1", "w2"), abs=0.003)
    for run_query in (
        lambda vectors: vectors.most_similar("w1", restrict_vocab=2000),
        lambda vectors: vectors.analogy("w1", "w2", "w3", method="mul"),
        lambda vectors: vectors.neighbors(["w4", "w5"], deny=["w9"])[1],
        lambda vectors: [(key, score) for key, _, score in vectors.near_duplicates(0.3)],
    ):
        assert dict(run_query(small)) == pytest.approx(dict(run_query(dequantized)), abs=1e-5)
        assert run_query(small)
    assert not small.most_similar("w7")
    assert small.mean_vectors(["w1 w2"]) == pytest.approx(dequantized.mean_vectors(["w1 w2"]))
    assert small.lazy_matrix.codes.dtype == dtype  # no query has converted the original matrix
    assert np.array_equal(pickle.loads(pickle.dumps(small)).vectors, dequantized.vectors)


def test_export_quantizes_subwords(cli, tmp_path):
    model = firth.Word2Vec(make_inflected_corpus(), subwords=True, epochs=2)
    model.save(tmp_path / "model.firth")
    path = tmp_path / "small.firth"
    cli("export", tmp_path / "model.firth", path, "--dtype", "int8")
    small = Vectors.load(path)
    assert small.subwords.matrix.codes.dtype == np.int8
    assert cli("info", path, "--json").json["dtype"] == "int8"
    assert small["blorkish"] == pytest.approx(model.wv["blorkish"], abs=0.01)
    small.save(tmp_path / "small.bin", "fasttext-binary")
    small.save(tmp_path / "again.firth")
    assert np.array_equal(Vectors.load(tmp_path / "again.firth")["blorkish"], small["blorkish"])


def test_save_rejects_invalid_dtype(original, tmp_path):
    with pytest.raises(FirthError, match="dtype does not apply to the word2vec format"):
        original.save(tmp_path / "small.txt", dtype="int8")
    with pytest.raises(FirthError, match="dtype must be"):
        original.save(tmp_path / "small.firth", dtype="int4")


def test_load_rejects_codes_without_scales(original, tmp_path):
    path = tmp_path / "corrupt.firth"
    store.write(path, "vectors", original.to_entries("int8") | {"vectors.scales": None})
    with pytest.raises(FirthError, match="corrupt"):
        Vectors.load(path)
