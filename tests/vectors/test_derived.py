"""Subsets, transformations, mean vectors and embedding matrices."""

import numpy as np
import pytest

from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.vectors import Vectors


def test_subset_preserves_key_order_and_counts(words):
    subset = words.subset(["w9", "w2", "w9", "x"], skip_unknown=True)
    assert subset.index_to_key == ["w9", "w2"]
    assert subset.counts.tolist() == [291, 298]
    assert np.array_equal(subset.vectors, words.vectors[[9, 2]])


def test_head_selects_leading_rows(words):
    assert words.head(2).index_to_key == ["w0", "w1"]


def test_subset_rejects_unknown_key(words):
    with pytest.raises(KeyError):
        words.subset(["x"])


@pytest.mark.parametrize("components", [0, 1, 3])
def test_all_but_the_top_matches_svd_of_nonzero_rows(words, components):
    shifted = words.vectors.astype(float) + 100
    centered = shifted - shifted.mean(axis=0)
    components_matrix = np.linalg.svd(centered, full_matrices=False)[2][:components]
    vectors = Vectors([*words, "zero"], np.vstack([shifted, np.zeros(12)]))
    result = vectors.all_but_the_top(components) if components else vectors.centered()
    assert np.allclose(result.vectors[:-1], centered - centered @ components_matrix.T @ components_matrix, atol=1e-4)
    assert not result["zero"].any()


def test_mean_vectors_match_reference_weightings(words):
    texts = ["w1 w200 w200 unknown", ["w5"], "", ["unknown"]]
    rows = words[["w1", "w200", "w200"]].astype(float)
    zipf = 1 / np.arange(1, 301)
    for weighting, frequency in {"plain": np.ones(300), "frequency": words.counts, "rank": zipf}.items():
        weights = 1e-3 / (1e-3 + frequency[[1, 200, 200]] / frequency.sum())
        expected = [np.average(rows, axis=0, weights=weights), words["w5"], np.zeros(12), np.zeros(12)]
        assert np.allclose(words.mean_vectors(iter(texts), weighting), expected, atol=1e-5)
    assert np.allclose(np.linalg.norm(words.mean_vectors(texts, norm=True), axis=1), [1, 1, 0, 0])


def test_mean_vectors_of_no_texts_is_empty(words):
    assert words.mean_vectors([]).shape == (0, 12)


def test_mean_vectors_normalize_keys_with_tokenizer():
    vectors = Vectors(["cat", "dog"], np.eye(2), tokenizer=Tokenizer())
    assert vectors.mean_vectors(["Cat, DOG!", ["Cat", "dog"]]).tolist() == [[0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("texts", "weighting", "message"),
    [("cat", "plain", "list of"), ([7], "plain", "found 7"), ([], "frequency", "rank")],
)
def test_mean_vectors_rejects_invalid_arguments(texts, weighting, message):
    vectors = Vectors(["cat", "dog"], np.eye(2), tokenizer=Tokenizer())
    with pytest.raises(FirthError, match=message):
        vectors.mean_vectors(texts, weighting)


def test_embedding_matrix_puts_padding_and_unknown_first(words):
    matrix, key_to_index, missing = words.embedding_matrix(["w3", "new"], padding="<pad>", unknown="<unk>")
    mean = words.vectors.mean(axis=0)
    assert key_to_index == {"<pad>": 0, "<unk>": 1, "w3": 2, "new": 3}
    assert missing == ["new"]
    assert np.allclose(matrix, [np.zeros(12), mean, words["w3"], mean], atol=1e-5)
    assert matrix.dtype == np.float32
    assert matrix.flags.writeable
    assert matrix.flags.c_contiguous


def test_embedding_matrix_preserves_mapping_indices(words):
    vocabulary = {"w3": 1, "new": 2, "": 0}
    matrix, key_to_index, _ = words.embedding_matrix(vocabulary, padding="", missing="zero")
    assert key_to_index == vocabulary
    assert np.array_equal(matrix, [np.zeros(12), words["w3"], np.zeros(12)])
    assert words.embedding_matrix({"w3": 1}, padding="").key_to_index == {"": 0, "w3": 1}


def test_embedding_matrix_can_raise_for_missing_key(words):
    with pytest.raises(KeyError):
        words.embedding_matrix(["new"], missing="error")


def test_embedding_matrix_rejects_mapping_that_uses_padding_row(words):
    with pytest.raises(FirthError, match="rows 0 to"):
        words.embedding_matrix({"w3": 0}, padding="")
