import numpy as np
import pytest

from firth import Vectors


@pytest.fixture
def gensim():
    return pytest.importorskip("gensim.models")


@pytest.fixture
def trained(gensim):
    return gensim.Word2Vec([["a", "a", "a", "b", "b", "c"]], min_count=1, vector_size=2).wv


def test_from_gensim_drops_placeholder_counts(gensim, tmp_path):
    (tmp_path / "v.txt").write_text("4 2\na 1 0\nb 0 1\na 5 5\nc 1 1\n")
    vectors = Vectors.from_gensim(gensim.KeyedVectors.load_word2vec_format(tmp_path / "v.txt"))
    assert (list(vectors), vectors.counts) == (["a", "b", "c"], None)


def test_from_gensim_keeps_corpus_counts(trained):
    assert Vectors.from_gensim(trained).counts.tolist() == [3, 2, 1]


def test_from_gensim_drops_counts_after_add_vectors(trained):
    trained.add_vectors(["d"], np.ones((1, 2)))
    vectors = Vectors.from_gensim(trained)
    assert (vectors["d"].tolist(), vectors.counts) == ([1, 1], None)
