"""The commands that query and export vectors."""

import csv
import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from firth import Word2Vec
from firth.storage import store
from firth.tokenization.tokenizer import Tokenizer
from firth.vectors import Vectors

KEYS = ["man", "king", "woman", "queen", "new_york", "=1+1", "\x1b[31m"]
MATRIX = np.float32([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [-1, 0, 0], [-1, -0.1, 0], [-1, -0.2, 0]])


@pytest.fixture
def model(tmp_path):
    target = Vectors(KEYS, MATRIX, counts=range(7, 0, -1), tokenizer=Tokenizer())
    entries = Word2Vec([KEYS] * 9, vector_size=3, epochs=1, sample=0).state.to_entries() | target.to_entries()
    entries |= target.with_matrix(MATRIX[::-1]).serialize_matrix_entries("contexts")
    entries |= {"corpus": entries["corpus"] | {"tokens": 1234}, "history": [{"epoch": 1, "loss": 0.5, "seconds": 1}]}
    store.write(tmp_path / "model", "word2vec", entries)
    return tmp_path / "model"


def test_similar_tokenizes_query_keys(cli, model):
    matches = cli("similar", model, "King", "New York", "-n", 1, "--json").json
    assert matches["King"] == [{"key": "man", "score": pytest.approx(0.5**0.5)}]
    assert matches["New York"][0]["key"] == "=1+1"


def test_similar_escapes_control_characters(cli, model):
    output = cli("similar", model, "New York").out
    assert output.startswith("like new_york")
    assert r"\x1b[31m" in output
    assert "\x1b" not in output


def test_similar_finds_integer_ids(cli, tmp_path):
    Vectors([100, 200, 300], MATRIX[:3]).save(tmp_path / "items")
    assert cli("similar", tmp_path / "items", "100", "--json").json["100"][0]["key"] == 200
    assert cli("similar", tmp_path / "items", "1").status == 1


def test_similar_selects_matrix(cli, model):
    assert cli("similar", model, "king", "--contexts", "--json").json["king"][0]["key"] == "=1+1"
    assert cli("similar", model, "man", "--use", "context", "--json").json["man"][0]["key"] == "king"
    assert "no document vectors" in cli("similar", model, "man", "--use", "documents").err


def test_analogy_supports_both_methods(cli, model):
    for method in ("add", "mul"):
        assert cli("analogy", model, "Man", "king", "woman", "--method", method, "--limit", 4, "--json").json == [
            {"key": "queen", "score": pytest.approx(0.9586 if method == "add" else 1.2803, abs=1e-3)}
        ]


def test_user_error_prints_one_line_and_writes_nothing(cli, model, tmp_path):
    for arguments, message in (
        (("similar", model, "king", "qeen"), "Did you mean 'queen'?"),
        (("similar", tmp_path / "absent", "a"), "No such file"),
        (("info", tmp_path), "a directory"),
        (("export", model, model, "--format", "glove"), "also an input"),
        (("export", model, tmp_path / "v.parquet.gz"), "cannot be compressed"),
        (("export", model, tmp_path / "v.json"), "name the format with --format"),
        (("neighbors", model, "-o", tmp_path / "out.xlsx"), "Cannot infer a format"),
    ):
        result = cli(*arguments)
        assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
        assert message in result.err
    assert list(tmp_path.iterdir()) == [model]


def test_info_reports_model_metadata(cli, model):
    metadata = cli("info", model, "--json").json
    assert (metadata["kind"], metadata["keys"], metadata["vector_size"], metadata["settings"]["window"]) == (
        "word2vec",
        7,
        3,
        5,
    )
    output = cli("info", model).out
    assert "1,234" in output
    assert "0.500" in output
    assert "\x1b" not in output


def test_export_converts_and_transforms(cli, model, tmp_path):
    assert cli("export", model, tmp_path / "v.bin.gz", "--limit", 4, "--center", "--normalize").status == 0
    centered = MATRIX[:4] - MATRIX[:4].mean(axis=0)
    assert np.allclose(Vectors.load(tmp_path / "v.bin.gz").vectors, centered / np.linalg.norm(centered[0]))
    assert cli("info", tmp_path / "v.bin.gz", "--json").json["first_keys"] == KEYS[:4]


def test_neighbors_are_written_in_each_format(cli, model, tmp_path):
    for name in ("n.csv", "n.jsonl", "n.parquet"):
        assert cli("neighbors", model, "-o", tmp_path / name, "-n", 2).status == 0
    rankings = zip(KEYS, Vectors.load(model).neighbors(topn=2), strict=True)
    expected = [
        {"key": key, "rank": rank, "neighbor": neighbor, "score": pytest.approx(score, abs=1e-6)}
        for key, ranking in rankings
        for rank, (neighbor, score) in enumerate(ranking, 1)
    ]
    assert pq.read_table(tmp_path / "n.parquet").to_pylist() == expected
    assert list(map(json.loads, (tmp_path / "n.jsonl").read_text().splitlines())) == expected
    rows = list(csv.reader((tmp_path / "n.csv").read_text().splitlines()))
    assert len(rows) == 15
    assert ["new_york", "1", "'=1+1", "0.995037"] in rows


def test_neighbors_reads_key_files_with_bom_quotes_and_blank_lines(cli, model, tmp_path):
    (tmp_path / "keys").write_bytes(b'\xef\xbb\xbfKing \r\n\r\nnobody\r\n"woman"\r\n')
    (tmp_path / "deny").write_text("man\n")
    out = tmp_path / "n.tsv"
    result = cli(
        "neighbors", model, "-o", out, "--keys", tmp_path / "keys", "--deny", tmp_path / "deny", "--min-score", 0.4
    )
    assert "1 of 3 keys have no vector" in result.err
    assert out.read_text().splitlines()[1:] == ["king\t1\tqueen\t0.500000", "woman\t1\tqueen\t0.707107"]


def test_query_imports_no_heavy_library(model):
    script = (
        "import sys; from firth.cli import run; assert 'numpy' not in sys.modules;"
        f"assert run(['similar', {str(model)!r}, 'King']) == 0;"
        "assert not {'numba', 'pyarrow', 'pandas', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
