import numpy as np
import pytest

from firth.evaluation import analogies, datasets, evaluate
from firth.utils.errors import FirthError
from firth.vectors import Vectors


@pytest.fixture
def vectors():
    """Words x0, y0, x1, y1, ... in which each y is roughly its x plus one offset; then uppercase variants of some."""
    rng = np.random.default_rng(1)
    xs = rng.standard_normal((40, 10))
    rows = np.stack([xs, xs + 1 + 0.6 * rng.standard_normal(xs.shape)], axis=1).reshape(80, 10)
    keys = [f"{letter}{number}" for number in range(40) for letter in "xy"]
    return Vectors(keys + [key.upper() for key in keys[:30]], np.vstack([rows, rows[:30] + 0.2]))


@pytest.fixture
def questions(tmp_path):
    def format_section(numbers):
        return "".join(f"X{i} y{i} x{j} Y{j}\n" for i in numbers for j in numbers if i != j)

    sections = {"first": range(20), "second": range(30, 42), "third": [50, 51]}
    path = tmp_path / "questions.txt"
    path.write_text("".join(f": {name}\n{format_section(numbers)}" for name, numbers in sections.items()))
    return path


@pytest.fixture
def pairs(tmp_path):
    rng = np.random.default_rng(2)
    path = tmp_path / "pairs.tsv"
    path.write_text("".join(f"X{i}\ty{i * i % 43}\t{rng.integers(8)}\n" for i in range(45)))
    return path


@pytest.mark.parametrize("method", ["add", "mul"])
@pytest.mark.parametrize("small_batches", [False, True])
def test_analogies_match_float64_reference(vectors, questions, monkeypatch, method, small_batches):
    if small_batches:
        for name, value in {"_WORD_BATCH_SIZE": 20, "_CANDIDATE_BATCH_SIZE": 32, "_QUESTION_GROUP_SIZE": 4}.items():
            monkeypatch.setattr(analogies, name, value)
    unit_vectors = vectors.vectors / np.linalg.norm(vectors.vectors.astype(float), axis=1, keepdims=True)
    lowercase_keys = np.array([key.lower() for key in vectors])
    is_correct = []
    for line in questions.read_text().lower().splitlines():
        if all(word in vectors for word in line.split()):
            *query_words, expected = line.split()
            a, b, c = (unit_vectors @ unit_vectors[vectors.key_to_index[word]] for word in query_words)
            scores = b - a + c if method == "add" else (1 + b) / 2 * (1 + c) / 2 / ((1 + a) / 2 + 1e-6)
            scores[np.isin(lowercase_keys, query_words)] = -np.inf
            is_correct.append(lowercase_keys[scores.argmax()] == expected)
    [score] = evaluate(vectors, questions, method=method)
    assert 0.1 < score.score == np.mean(is_correct) < 0.9
    assert (score.covered, score.total) == (470, 514)
    assert [(section.section, section.score, section.covered, section.total) for section in score.sections] == [
        ("first", np.mean(is_correct[:380]), 380, 380),
        ("second", np.mean(is_correct[380:]), 90, 132),
        ("third", None, 0, 2),
    ]


@pytest.mark.parametrize("options", [{}, {"restrict_vocab": 70}, {"case_insensitive": False}])
def test_scores_match_gensim(vectors, questions, pairs, options):
    pytest.importorskip("gensim")
    gensim_vectors = vectors.to_gensim()
    analogy, similarity = evaluate(vectors, [questions, pairs], **options)
    accuracy, sections = gensim_vectors.evaluate_word_analogies(questions, **options)
    _, rho, oov_percentage = gensim_vectors.evaluate_word_pairs(pairs, **options)
    assert analogy.score == accuracy
    assert [section.covered for section in analogy.sections] == [
        len(s["correct"] + s["incorrect"]) for s in sections[:-1]
    ]
    assert (similarity.score, similarity.coverage) == pytest.approx((rho[0], 1 - oov_percentage / 100))


@pytest.mark.parametrize("name", ["wordsim353", "men3000", "simlex999", "rw2034"])
def test_published_similarity_scores_match_gensim(data, name):
    pytest.importorskip("gensim")
    path = data / f"eval/{name}.tsv"
    keys = sorted({word for pair in datasets.read_dataset(path).words for word in pair})[20:]
    vectors = Vectors(keys, np.random.default_rng(0).standard_normal((len(keys), 20)))
    [score] = evaluate(vectors, path)
    _, rho, oov_percentage = vectors.to_gensim().evaluate_word_pairs(path)
    assert (score.score, score.coverage) == pytest.approx((rho[0], 1 - oov_percentage / 100), abs=1e-5)


def test_analogy_excludes_zero_vectors(tmp_path):
    (tmp_path / "q").write_text(": s\nx y z far\n")
    vectors = Vectors(["x", "y", "z", "zero", "far"], [[1, 0], [1, 0.1], [1, 0.2], [0, 0], [-1, 0]])
    assert [score.score for score in evaluate(vectors, tmp_path / "q", method="both")] == [1, 1]


def test_evaluate_rejects_insufficient_coverage(vectors, questions, pairs):
    for path in (questions, pairs):
        with pytest.raises(FirthError, match="covers none"):
            evaluate(Vectors(["other"], [[1]]), path)
    with pytest.raises(FirthError, match="covers 1 of the pairs"):
        evaluate(vectors.head(2), pairs)
    with pytest.raises(FirthError, match="every model"):
        evaluate([vectors.head(40), vectors.subset(vectors.index_to_key[60:80])], questions, common=True)


@pytest.fixture
def versus_command(vectors, questions, pairs, tmp_path):
    vectors.save(tmp_path / "big.firth")
    vectors.head(40).save(tmp_path / "small.txt")
    return "evaluate", tmp_path / "big.firth", questions, pairs, "--versus", tmp_path / "small.txt"


def test_command_prints_column_per_model(cli, versus_command):
    header, *rows = cli(*versus_command, "--sections").out.splitlines()
    assert header.split() == ["file", "measure", "big.firth", "small.txt"]
    assert len(rows) == 5
    assert "on 470/514" in rows[0]
    assert "on 380/514" in rows[0]
    assert rows[3].count("- on 0/2") == 2


def test_command_scores_common_items(cli, versus_command):
    big_analogy, small_analogy, big_similarity, small_similarity = cli(*versus_command, "--common", "--json").json
    assert big_analogy["covered"] == small_analogy["covered"] == 380
    assert big_similarity["score"] == small_similarity["score"]
    low, high = big_similarity["interval"]
    assert low < big_similarity["score"] < high


def test_report_header_uses_mapping_keys(vectors, pairs):
    assert str(evaluate({"mine": vectors}, pairs)).split()[:3] == ["file", "measure", "mine"]
