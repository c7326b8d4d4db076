import json
import re

import numpy as np
import pytest

from firth import FirthError, Spherical, Vectors, Word2Vec
from firth.storage import store
from firth.visualization import explore

# The offset from row 0 to row 1 equals that from row 2 to row 3.
PARALLELOGRAM = [[3, 0, 0], [3, 0, 1], [0, 3, 0], [0, 3, 1], [1, 1, -9]]


def parse_page_data(html):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html)[1])


@pytest.fixture(scope="module")
def model_page(file_model):
    return explore(file_model)


@pytest.fixture
def first_document(file_model, corpus_directory):
    return corpus_directory / file_model.dv.index_to_key[0]


@pytest.fixture
def stub_layout(monkeypatch):
    """Replace t-SNE and k-means, which are slow on large inputs, by stubs with realistically sized output."""
    rng = np.random.default_rng(0)
    module = "firth.visualization.embedding_map"
    monkeypatch.setattr(f"{module}.compute_tsne", lambda matrix, _: rng.normal(0, 30, (len(matrix), 2)))
    monkeypatch.setattr(f"{module}.spherical_kmeans", lambda matrix, count: np.arange(len(matrix)) % count)


def test_model_and_model_file_give_equal_pages(model_page, file_model_path):
    assert model_page == explore(file_model_path)


def test_page_includes_training_metadata(model_page, file_model):
    data = parse_page_data(model_page.html)
    assert data["losses"] == [record.loss for record in file_model.history]
    assert data["settings"]["vector_size"] == 12


def test_page_omits_empty_documents(model_page):
    expected_keys = [f"letter{index:02}.txt" for index in range(40) if index != 3]
    assert parse_page_data(model_page.html)["maps"][1]["keys"] == expected_keys


def test_page_of_document_vectors_omits_directories(file_model):
    assert "private-" not in explore(file_model.dv).html


def test_command_omits_directories(file_model_path, cli, tmp_path):
    assert cli("explore", file_model_path, "-o", tmp_path / "page.html").status == 0
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "private-" not in html
    assert "<title>letters</title>" in html


def test_document_sample_spans_corpus(file_model):
    first_text, last_text = parse_page_data(explore(file_model, documents=2).html)["maps"][1]["texts"]
    assert first_text.startswith("opening0 ")
    assert last_text.startswith("opening39 ")


def test_disabling_previews_omits_text(file_model, model_page):
    last_text = parse_page_data(model_page.html)["maps"][1]["texts"][-1]
    assert last_text not in explore(file_model, previews=False).html


def test_zero_documents_omits_document_map(file_model):
    assert len(parse_page_data(explore(file_model, documents=0).html)["maps"]) == 1


def test_page_shows_nonzero_vectors_within_word_limit():
    vectors = Vectors(list("abcd"), [[1, 0], [0, 0], [0, 1], [1, 1]])
    assert parse_page_data(explore(vectors, 3).html)["maps"][0]["keys"] == ["a", "c"]


def test_default_word_page_is_under_10_mb(stub_layout):
    matrix = np.random.default_rng(0).normal(size=(10_000, 300))
    vectors = Vectors([f"longer_word{row}" for row in range(10_000)], matrix)
    assert len(explore(vectors).html.encode()) < 10e6


def test_default_document_page_with_long_texts_is_under_10_mb(stub_layout, monkeypatch):
    texts = [[f"longer_word{row}" for row in range(start, start + 5)] for start in range(0, 15_000, 5)]
    model = Spherical(texts, vector_size=300, min_count=1, epochs=1, workers=1)
    monkeypatch.setattr(Spherical, "texts", lambda _, keys, corpus: ['字<"' * 900] * len(keys))
    assert len(explore(model, corpus=texts).html.encode()) < 10e6


def test_command_includes_corpus_texts_and_titles(file_model_path, first_document, cli, tmp_path):
    page_path = tmp_path / "page.html"
    names_path = tmp_path / "names.csv"
    names_path.write_text(f"file,title\n{first_document.name},Dear Sir\n")
    result = cli("explore", file_model_path, "-o", page_path, "--corpus", first_document.parent, "--names", names_path)
    assert result.status == 0
    html = page_path.read_text(encoding="utf-8")
    word_map, document_map = parse_page_data(html)["maps"]
    assert document_map["texts"][0] == first_document.read_text()
    assert document_map["titles"][:2] == ["Dear Sir", ""]
    assert word_map["titles"] is None
    assert "private-" not in html


def test_command_rejects_corpus_with_no_previews(file_model_path, first_document, cli, tmp_path):
    options = "--corpus", first_document.parent, "--no-previews"
    assert "Give one or the other" in cli("explore", file_model_path, "-o", tmp_path / "page.html", *options).err


def test_command_does_not_overwrite_corpus(file_model_path, first_document, cli):
    result = cli("explore", file_model_path, "-o", first_document, "--corpus", first_document.parent)
    assert "also an input" in result.err


def test_command_does_not_overwrite_model(file_model_path, cli):
    assert "also an input" in cli("explore", file_model_path, "-o", file_model_path).err


def test_words_with_titles_are_called_items(file_model):
    assert parse_page_data(explore(file_model, names={"a1": "Apple"}).html)["maps"][0]["noun"] == "items"


def test_display_keys_are_unique():
    vectors = Vectors([7, "7", "7 (2)", "\n"], np.eye(4))
    assert parse_page_data(explore(vectors).html)["maps"][0]["keys"] == ["7", "7 (2)", "7 (2) (2)", "\\n"]


@pytest.mark.parametrize(
    ("keys", "matrix", "expected_rows"),
    [
        (["man", "king", "woman", "queen", "else"], PARALLELOGRAM, [0, 1, 2]),
        (["list", "lists", "file", "files", "other"], PARALLELOGRAM, [0, 1, 2]),
        (["one", "two"], np.eye(2), None),
    ],
)
def test_example_analogy_is_solvable(keys, matrix, expected_rows):
    assert parse_page_data(explore(Vectors(keys, matrix)).html)["example"] == expected_rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"words": 0}, "words must be an integer from 1 to 50,000"),
        ({"words": 50_001}, "words must be an integer from 1 to 50,000"),
        ({"documents": 1.5}, "documents must be an integer"),
        ({"previews": True}, "no previews"),
        ({"corpus": ["a b"]}, "this model has none"),
        ({"names": {"nobody": "x"}}, "None of these names"),
        ({"model": [[1, 2]]}, "needs a model"),
        ({"model": Word2Vec()}, "not trained yet"),
        ({"model": Vectors(["a"], [[0.0]])}, "nothing to draw"),
        ({"model": Vectors(["a"], [[np.nan]])}, "NaN"),
    ],
)
def test_explore_rejects_invalid_arguments(vectors, arguments, message):
    with pytest.raises(FirthError, match=message):
        explore(**{"model": vectors} | arguments)


def test_explore_reports_corrupt_history(file_model, tmp_path):
    store.write(tmp_path / "model", "spherical", file_model.state.to_entries() | {"history": [3]})
    with pytest.raises(FirthError, match="is truncated or corrupt: its entry 'history'"):
        explore(tmp_path / "model")
