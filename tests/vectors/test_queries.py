"""Similarity queries, compared with brute force and with gensim."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth.utils.errors import FirthError
from firth.vectors import Vectors, search


def normalize(matrix):
    matrix = np.asarray(matrix, np.float64)
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-300)


def assert_rankings_match(actual, expected):
    assert [key for key, _ in actual] == [key for key, _ in expected]
    np.testing.assert_allclose([score for _, score in actual], [score for _, score in expected], rtol=1e-5, atol=1e-5)


@given(st.data(), st.integers(1, 400), st.integers(0, 40), st.sampled_from([64, 1000, 1 << 20]), st.booleans())
def test_single_and_batched_search_match_full_sort(data, row_count, topn, tile_scores, has_ties):
    random = np.random.default_rng(row_count)
    # Rows along the axes have cosines of exactly 1, 0 and -1, so most scores are tied.
    matrix = np.eye(4)[random.integers(4, size=row_count)] if has_ties else random.standard_normal((row_count, 4))
    matrix *= random.choice([0, 1, -2, 8], (row_count, 1))
    keys = st.lists(st.integers(0, row_count + 5), max_size=row_count)
    filters = data.draw(
        st.fixed_dictionaries(
            {},
            optional={"allow": keys, "deny": keys, "min_score": st.sampled_from([-0.5, 0, 0.7])}
            | {"restrict_vocab": st.integers(1, row_count + 5)},
        )
    )
    vectors = Vectors(range(row_count), matrix)
    cosines = normalize(matrix) @ normalize(matrix).T
    eligible = [
        row
        for row in range(min(row_count, filters.get("restrict_vocab", row_count)))
        if matrix[row].any() and row in filters.get("allow", [row]) and row not in filters.get("deny", [])
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_TILE_SCORES", tile_scores)
        query_keys = list(range(0, row_count, 1 if tile_scores > 1000 else 40))
        batched = vectors.neighbors(query_keys, topn, **filters)
    for key, actual in list(zip(query_keys, batched, strict=True))[:: 1 + len(query_keys) // 20]:
        pairs = [(row, cosines[key, row]) for row in eligible if row != key and matrix[key].any()]
        expected = sorted((pair for pair in pairs if pair[1] >= filters.get("min_score", -2)), key=lambda p: -p[1])
        assert_rankings_match(actual, expected[:topn])
        assert_rankings_match(vectors.most_similar(key, topn=topn, **filters), expected[:topn])


def test_search_handles_scores_that_increase_across_tiles():
    angles = np.linspace(3, 0.5, 9000)
    vectors = Vectors(range(9000), np.column_stack([np.cos(angles), np.sin(angles)]))
    rows, scores = vectors.search(np.tile([1.0, 0], (1100, 1)), 3)
    assert (rows == [8999, 8998, 8997]).all()
    assert np.allclose(scores, np.cos(angles[:-4:-1]))
    assert [key for key, _ in vectors.similar_by_vector([1, 0], 3)] == [8999, 8998, 8997]


def test_iter_neighbors_uses_bounded_memory(monkeypatch):
    monkeypatch.setattr(search, "get_core_count", lambda: 2)
    vectors = Vectors(range(12_000), np.random.default_rng(0).standard_normal((12_000, 8)))
    tracemalloc.start()
    count = sum(len(ranking) for ranking in vectors.iter_neighbors(topn=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 24_000
    assert peak < 40e6  # all the scores would take 576 MB


@pytest.fixture
def keyed_vectors(words):
    pytest.importorskip("gensim")
    return words.to_gensim()


@pytest.mark.parametrize(
    "arguments",
    [
        {"positive": "w1"},
        {"negative": ["w1"], "topn": 400},
        {"positive": ["w1", "w250"], "negative": ["w3"], "restrict_vocab": 100},
        {"positive": [("w1", 0.3), np.arange(12, dtype=np.float32)], "negative": [("w2", 0.5)]},
        {"positive": np.arange(12, dtype=np.float32)},
    ],
)
def test_most_similar_matches_gensim(words, keyed_vectors, arguments):
    assert_rankings_match(words.most_similar(**arguments), keyed_vectors.most_similar(**arguments))


def test_all_scores_match_gensim(words, keyed_vectors):
    assert np.allclose(words.most_similar("w1", topn=None), keyed_vectors.most_similar("w1", topn=None), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Call to deprecated")
@pytest.mark.parametrize(("method", "gensim_method"), [("add", "most_similar"), ("mul", "most_similar_cosmul")])
def test_analogy_matches_gensim(words, keyed_vectors, method, gensim_method):
    expected = getattr(keyed_vectors, gensim_method)(["w2", "w3"], ["w1"])
    assert_rankings_match(words.analogy("w1", "w2", "w3", method=method), expected)


def test_similarity_matches_gensim(words, keyed_vectors):
    assert words.similarity("w1", "w2") == pytest.approx(keyed_vectors.similarity("w1", "w2"), abs=1e-6)


def test_normed_vectors_match_gensim(words, keyed_vectors):
    assert np.allclose(words.get_normed_vectors(), keyed_vectors.get_normed_vectors())


def test_doesnt_match_matches_gensim(words, keyed_vectors):
    for start in range(0, 100, 5):
        keys = [*words.index_to_key[start : start + 5], "unknown"]
        assert words.doesnt_match(keys) == keyed_vectors.doesnt_match(keys)


def test_analogy_matches_reference_formulas(words):
    rows = normalize(words.vectors)
    a, b, c = (rows @ rows[:3].T).T
    formulas = {
        "add": rows @ normalize(rows[1] - rows[0] + rows[2]),
        "mul": (1 + b) / 2 * (1 + c) / 2 / ((1 + a) / 2 + 1e-6),
    }
    for method, scores in formulas.items():
        expected = [(f"w{row}", scores[row]) for row in np.argsort(-scores) if row > 2][:10]
        assert_rankings_match(words.analogy("w0", "w1", "w2", method=method), expected)


def test_likely_contexts_scores_sigmoid_of_dot_product(words):
    contexts = words.with_matrix(words.vectors[::-1] / 50)
    probabilities = 1 / (1 + np.exp(-contexts.vectors.astype(float) @ words["w4"]))
    expected = [(f"w{row}", probabilities[row]) for row in np.argsort(-probabilities)[:5]]
    assert_rankings_match(words.likely_contexts("w4", contexts, 5), expected)
    assert_rankings_match(words.likely_contexts("w4", contexts, min_score=expected[2][1] - 1e-5), expected[:3])


def test_likely_contexts_requires_context_vectors(words):
    with pytest.raises(FirthError, match="hierarchical"):
        words.likely_contexts("w4", None)


def test_zero_vector_scores_zero_and_is_never_returned():
    vectors = Vectors(["a", "zero", "b"], [[1, 0], [0, 0], [-1, 0]])
    assert vectors.similarity("a", "zero") == vectors.similarity("zero", "zero") == 0
    assert vectors.most_similar("a", topn=None).tolist() == [1, 0, -1]
    assert vectors.neighbors() == [[("b", -1)], [], [("a", -1)]]
    assert (
        vectors.most_similar("zero") == vectors.most_similar_cosmul("zero") == vectors.similar_by_vector([0, 0]) == []
    )
    assert vectors.most_similar_cosmul("a") == [("b", 0)]
    assert vectors.search(["zero"], 1).rows.tolist() == [[-1]]


def test_extreme_norms_preserve_cosines():
    vectors = Vectors(["tiny", "huge", "other"], [[1e-30, 1e-30], [1e30, 1e30], [1, 0]])
    assert_rankings_match(vectors.most_similar("tiny"), [("huge", 1), ("other", 0.5**0.5)])
    assert_rankings_match(vectors.neighbors(["huge"])[0], [("tiny", 1), ("other", 0.5**0.5)])


def test_queries_do_not_modify_arguments_or_vectors(words):
    vector = np.full(12, 3, np.float32)
    matrix = np.full((2, 12), 3, np.float32)
    keys = ["w1", "w2"]
    original = words.vectors.copy()
    words.most_similar(vector, keys)
    words.most_similar_cosmul(keys, vector)
    words.neighbors(matrix, deny=keys)
    words.all_but_the_top()
    words.get_normed_vectors().fill(0)
    assert (vector == 3).all()
    assert (matrix == 3).all()
    assert keys == ["w1", "w2"]
    assert (words.vectors == original).all()


def test_empty_query_list_returns_no_results(words):
    assert words.neighbors([]) == []
    assert words.search([]).rows.shape == (0, 10)


def test_empty_vectors_return_no_results(words):
    assert words.head(0).similar_by_vector(np.ones(12)) == []
    assert words.head(0).neighbors(np.ones((1, 12))) == [[]]


def test_topn_is_capped_at_candidate_count(words):
    assert len(words.neighbors(["w1"], topn=10**12)[0]) == 299


@pytest.mark.parametrize(
    ("run_query", "message"),
    [
        (lambda vectors: vectors.most_similar(), "at least one"),
        (lambda vectors: vectors.most_similar("w1", topn=-1), "topn must be"),
        (lambda vectors: vectors.most_similar("w1", min_score=np.nan), "min_score must be"),
        (lambda vectors: vectors.most_similar([0.5] * 12), "A term is"),
        (lambda vectors: vectors.most_similar_cosmul([("w1", 2)]), "no weights"),
        (lambda vectors: vectors.similar_by_vector([1, 2]), "12 numbers"),
        (lambda vectors: vectors.iter_neighbors(np.full((1, 12), np.nan)), "NaN"),
        (lambda vectors: vectors.iter_neighbors(["w1", "nobody"]), "'nobody' has no vector"),
        (lambda vectors: vectors.doesnt_match(["x"]), "None of the keys"),
    ],
)
def test_invalid_query_raises(words, run_query, message):
    with pytest.raises(FirthError, match=message):
        run_query(words)


def test_unknown_filter_raises_type_error(words):
    with pytest.raises(TypeError, match="restrict_vocab"):
        words.most_similar("w1", restrict=5)
