import statistics
from collections import Counter

import numpy as np
import pytest

import firth
from firth import FirthError, Vectors
from firth.analysis import Ensemble, Stability

SETTINGS = {"vector_size": 12, "epochs": 10, "sample": 0, "workers": 1, "seed": 1}
FLAGS = ["--runs=3", *(f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items())]


def make_vectors(**cosines):
    """Return vectors in which each keyword has the given cosine with "x"."""
    rows = [[cosine, np.sqrt(1 - cosine**2)] for cosine in cosines.values()]
    return Vectors(["x", *cosines], [[1, 0], *rows])


@pytest.fixture(scope="module")
def texts():
    """Two topics. "fluke" is in only two documents of each, so its vector depends on which ones are sampled."""
    rng = np.random.default_rng(0)
    documents = [[f"{'ab'[index % 2]}{word}" for word in rng.integers(8, size=40)] for index in range(100)]
    for document in documents[:4]:
        document[::4] = ["fluke"] * 10
    return [" ".join(document) for document in documents]


@pytest.fixture(scope="module")
def corpus_path(texts, tmp_path_factory):
    path = tmp_path_factory.mktemp("stability") / "corpus.txt"
    path.write_text("\n".join(texts))
    return path


@pytest.fixture(scope="module")
def twelve_runs(texts):
    return Stability(texts, 12, **SETTINGS)


@pytest.fixture(scope="module")
def three_runs(corpus_path):
    return Stability(corpus_path, 3, **SETTINGS)


@pytest.fixture(scope="module")
def spherical_runs(texts):
    return Stability(iter(texts), 2, model=firth.Spherical, **SETTINGS).runs


@pytest.fixture
def ensemble():
    return Ensemble([*(make_vectors(y=cosine) for cosine in (0.2, 0.35, 0.3, 0.25)), make_vectors(z=0.9)])


def test_similarity_uses_runs_that_have_both_words(ensemble):
    cosines = [0.2, 0.35, 0.3, 0.25]
    mean = statistics.mean(cosines)
    margin = 1.644854 * statistics.stdev(cosines)
    assert ensemble.similarity("x", "y", level=0.9) == pytest.approx((mean, mean - margin, mean + margin, 4), abs=1e-6)


def test_queries_need_two_runs_with_the_word(ensemble):
    with pytest.raises(FirthError, match="Only 1 of the runs"):
        ensemble.similarity("x", "z")
    with pytest.raises(FirthError, match="Only 1 of the runs"):
        ensemble.most_similar("z")


def test_similarity_rejects_percentage_level(ensemble):
    with pytest.raises(FirthError, match="between 0 and 1"):
        ensemble.similarity("x", "y", level=95)


def test_most_similar_ranks_by_mean_and_omits_words_of_few_runs():
    runs = [make_vectors(a=0.6, b=0.7, c=0.1), make_vectors(a=0.8, b=0.5, c=0.1), make_vectors(b=0.5, c=0.1, a=0.7)]
    ensemble = Ensemble([*runs, make_vectors(a=0.7, b=0.5, c=0.1, outlier=0.99)])
    assert [neighbor.key for neighbor in ensemble.most_similar("x")] == ["a", "b", "c"]
    [nearest] = ensemble.most_similar("x", topn=1)
    assert (nearest.mean, nearest.runs, nearest.share) == pytest.approx((0.7, 4, 0.5))


def test_word_of_few_documents_has_wide_interval(twelve_runs):
    control = twelve_runs.similarity("A0", "a1")
    unstable = twelve_runs.similarity("fluke", "a1")
    assert unstable.high - unstable.low > 3 * (control.high - control.low)


def test_neighbors_share_the_topic(twelve_runs):
    assert {neighbor.key for neighbor in twelve_runs.most_similar("b0", 7)} == {f"b{word}" for word in range(1, 8)}


def test_seed_reproduces_all_runs(texts, spherical_runs):
    repeated_runs = Stability(iter(texts), 2, model=firth.Spherical, **SETTINGS).runs
    for run, repeated in zip(spherical_runs, repeated_runs, strict=True):
        np.testing.assert_array_equal(run.vectors, repeated.vectors)


def test_runs_use_different_samples_of_equal_size(spherical_runs):
    first, second = spherical_runs
    assert not np.array_equal(first.counts, second.counts)
    assert first.counts.sum() == second.counts.sum() == 4000


def test_vocabulary_is_selected_before_resampling(texts):
    uppercase_texts = [text.upper() for text in texts]
    counts = Counter(" ".join(uppercase_texts).split())
    min_count = sorted(counts.values())[8]
    expected = {key for key, count in counts.items() if count >= min_count}
    for run in Stability(uppercase_texts, 3, min_count=min_count, tokenizer="whitespace", **SETTINGS).runs:
        assert set(run) == expected


def test_single_long_document_requires_passage(texts):
    documents = [" ".join(texts), "a0 a1"] + [""] * 50
    with pytest.raises(FirthError, match=r"about 1 document,.*passage=100"):
        Stability(documents, **SETTINGS)
    first, second = Stability(documents, 2, passage=100, **SETTINGS).runs
    assert not np.array_equal(first.counts, second.counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 1}, "runs must be an integer from 2"),
        ({"size": 5}, "vector_size"),
        ({"model": "word2vec"}, "the class"),
    ],
)
def test_stability_rejects_invalid_options(texts, options, message):
    with pytest.raises(FirthError, match=message):
        Stability(texts, **options)


def test_command_json_matches_python(corpus_path, three_runs, cli):
    assert cli("stability", corpus_path, *FLAGS, "--word", "A0", "--pair", "a0", "b0", "--json").json == {
        "neighbors": {"A0": [neighbor._asdict() for neighbor in three_runs.most_similar("a0")]},
        "pairs": [{"keys": ["a0", "b0"], **three_runs.similarity("a0", "b0")._asdict()}],
    }


def test_command_table_matches_python(corpus_path, three_runs, cli):
    table = cli("stability", corpus_path, *FLAGS, "--word", "a0", "--pair", "a0", "b0").out
    assert "in top 10" in table
    assert f"{three_runs.similarity('a0', 'b0').low:.3f}" in table


def test_command_rejects_unknown_word_before_training(corpus_path, cli):
    stderr = cli("stability", corpus_path, *FLAGS, "--word", "flukes").err
    assert "Did you mean 'fluke'" in stderr
    assert "Run 1" not in stderr


def test_command_requires_word_or_pair(corpus_path, cli):
    assert "Say what to measure" in cli("stability", corpus_path).err
