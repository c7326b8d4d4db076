import numpy as np
import pandas as pd
import pytest

from firth import FirthError, Vectors


@pytest.fixture
def vectors():
    return Vectors(range(300), np.random.default_rng(0).normal(size=(300, 5)))


@pytest.fixture
def key_lists(vectors):
    return [list_keys(vectors.most_similar(5, topn=40)), [], ["1", 260, 999]]


def list_keys(ranking):
    return [key for key, _ in ranking]


@pytest.mark.parametrize("name", ["deny", "allow"])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_filter_accepts_one_list_per_query(vectors, key_lists, name, container):
    queries = [5, 6, 7]
    expected = [vectors.most_similar(key, **{name: keys}) for key, keys in zip(queries, key_lists, strict=True)]
    actual = vectors.neighbors(queries, **{name: container(key_lists)})
    assert list(map(list_keys, actual)) == list(map(list_keys, expected))


def test_filter_accepts_one_array_row_per_query(vectors):
    matches = vectors.search(vectors[[1, 2]], 1, deny=np.array([[1, 2], [1, 3]]))
    assert matches.rows[1].tolist() == [2]


def test_list_count_must_equal_query_count(vectors, key_lists):
    with pytest.raises(FirthError, match="3 lists for 2 queries"):
        vectors.neighbors([1, 2], deny=key_lists)


def test_single_query_rejects_nested_lists(vectors, key_lists):
    with pytest.raises(FirthError, match="A key is a string or an integer"):
        vectors.most_similar(1, deny=key_lists)
