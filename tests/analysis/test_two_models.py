"""`compare` on two models."""

import csv

import numpy as np
import pytest

from firth import FirthError, Vectors
from firth.analysis import compare

SWAPPED_ROWS = [40, 90, 150, 200, 260, 300]
SPECIAL_KEYS = ["=1+1", "[bold]", "</script>", "\x1b[2J", "@SUM(A1)", "$x^$"]


def swap_rows(vectors):
    matrix = vectors.vectors.copy()
    matrix[SWAPPED_ROWS] = matrix[SWAPPED_ROWS[::-1]]
    return vectors.with_matrix(matrix)


def center_and_normalize(vectors):
    matrix = vectors.vectors.astype(np.float64)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    matrix -= matrix.mean(axis=0)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def models(simulate_model):
    return simulate_model(1), swap_rows(simulate_model(2))


@pytest.fixture(scope="module")
def model_paths(simulate_model, tmp_path_factory):
    """Two saved models whose changed words are SPECIAL_KEYS, and whose other keys all look like formulas."""
    row_to_key = dict(zip(SWAPPED_ROWS, SPECIAL_KEYS, strict=True))
    keys = [row_to_key.get(row, f"={row}") for row in range(3000)]
    directory = tmp_path_factory.mktemp("models")
    simulate_model(1, keys).save(directory / "a.firth")
    swap_rows(simulate_model(2, keys)).save(directory / "b.firth")
    return directory / "a.firth", directory / "b.firth"


@pytest.mark.parametrize("has_counts", [True, False])
def test_changed_words_outrank_noisy_rare_words(models, has_counts):
    if not has_counts:
        models = [Vectors(model.index_to_key, model.vectors) for model in models]
    changes = compare(*models, topn=None, neighbors=0)
    by_distance = sorted(changes, key=lambda change: -change.distance)
    expected = {f"word{row}" for row in SWAPPED_ROWS}
    assert {change.key for change in changes[:6]} == expected
    assert {change.key for change in by_distance[:6]} != expected


def test_null_scores_are_standardized_at_every_frequency(simulate_model):
    changes = compare(simulate_model(1), simulate_model(2), topn=None, neighbors=0)
    scores = {change.key: change.score for change in changes}
    for rows in np.array_split(np.arange(300, 3000), 3):
        band_scores = [scores[f"word{row}"] for row in rows]
        assert abs(np.median(band_scores)) < 0.15
        assert 0.8 < np.std(band_scores) < 1.25


def test_identical_models_have_zero_distance(simulate_model):
    for change in compare(simulate_model(1), simulate_model(1)):
        assert abs(change.score) < 0.01
        assert change.distance < 1e-5


def test_distance_matches_float64_reference(models):
    [change] = compare(*models, words=["word40"])
    first, second = map(center_and_normalize, models)
    u, _, v_transposed = np.linalg.svd(second.T @ first)
    assert change.distance == pytest.approx(1 - first[40] @ (second[40] @ u @ v_transposed), abs=1e-5)


def test_change_lists_counts_and_frequent_neighbors(models):
    [change] = compare(*models, words=["word40"], min_count=100, neighbors=3)
    assert change.counts == (4000, 4000)
    for neighbors, model in zip(change.neighbors, models, strict=True):
        assert neighbors == [key for key, _ in model.most_similar("word40", topn=3, restrict_vocab=1991)]


def test_min_count_filters_ranking(models):
    assert len(compare(*models, topn=None, min_count=1000)) == 191
    with pytest.raises(FirthError, match="Lower min_count"):
        compare(*models, min_count=10**6)


def test_min_count_does_not_filter_requested_words(models):
    assert [change.key for change in compare(*models, words="word2999", min_count=1000)] == ["word2999"]


def test_unknown_word_error_names_the_model(models):
    first, second = models
    with pytest.raises(KeyError, match="In the second model, 'word2999' has no vector"):
        compare(first, second.head(2000), words=["word2999"])


def test_models_reject_corpus_options(models):
    with pytest.raises(FirthError, match="fdr applies only to a comparison of corpora"):
        compare(*models, fdr=0.1)


def test_command_escapes_control_characters(model_paths, cli):
    lines = cli("compare", *model_paths, "-n", 6).out.splitlines()
    assert {line.split()[0] for line in lines[1::2]} == {key.replace("\x1b", "\\x1b") for key in SPECIAL_KEYS}


def test_command_escapes_formulas_in_csv(model_paths, cli, tmp_path):
    cli("compare", *model_paths, "-n", 6, "-o", tmp_path / "changes.csv")
    with (tmp_path / "changes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {"'=1+1", "'@SUM(A1)", "[bold]"} < {row["key"] for row in rows}
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())


def test_command_prints_requested_word_as_json(model_paths, cli):
    [change] = cli("compare", *model_paths, "=1+1", "--json").json
    assert change["key"] == "=1+1"
    assert change["counts"] == [4000, 4000]
    assert change["score"] > 10


def test_command_rejects_non_csv_output(model_paths, cli, tmp_path):
    assert ".csv" in cli("compare", *model_paths, "-o", tmp_path / "changes.xlsx").err


def test_command_reports_no_significance_for_vector_files(simulate_model, cli, tmp_path):
    simulate_model(1).save(tmp_path / "a.txt", "glove")
    simulate_model(2).save(tmp_path / "b.csv")
    result = cli("compare", tmp_path / "a.txt", tmp_path / "b.csv", "--json", "--encoding", "ascii")
    assert [change["significant"] for change in result.json] == [False] * 30
    assert "their corpora" in result.err
