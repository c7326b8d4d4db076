"""Which existing files a writer replaces, and which names it accepts."""

import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import make_topic_corpus

import firth
from firth import FirthError, Vectors

ADVICE = r"--overwrite \(in Python, overwrite=True\)"
TRAINING_FLAGS = "--vector-size 8 --epochs 1 --seed 1"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(cli):
    return lambda line: cli(*shlex.split(line))


@pytest.fixture
def model():
    Path("corpus").write_text("".join(" ".join(document) + "\n" for document in make_topic_corpus(200)))
    model = firth.Spherical("corpus", vector_size=8, epochs=1, seed=1)
    model.save("m.firth")
    return model


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", ["", "--format glove", "--format word2vec", "--format firth"])
def test_export_preserves_the_models_edge_list(run_command, flags):
    # In a ring, each node starts one line, so the file has the model's keys and its width.
    Path("graph.edges").write_text("".join(f"{node} {(node + 1) % 9} 0.5\n" for node in range(9)))
    Vectors(range(9), np.full((9, 2), 0.25)).save("graph.firth")
    before = read_all_files()
    assert run_command(f"export graph.firth graph.edges {flags}").status == 1
    assert read_all_files() == before


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("sales.csv", "region,Q1,Q2\nNorth,10.5,11.25\n", {}),
        ("sales.csv", "North,10.5,11.25\n", {"write_header": False}),
        ("notes.csv", "key,x0,x1,comment\na,0.5,0.5,good\n", {}),
        ("other.txt", "x 0.5 0.25\ny 0.5 0.25\n", {"format": "glove"}),
        ("scores.txt", "a 0.5\nb 0.25\n", {"format": "glove"}),
        ("subset.txt", "a 0.5 0.25\n", {"format": "glove"}),
        ("graph.txt", "3 2\n1 2 0.5\n2 3 0.5\n", {}),
        ("longer.txt", "1 2\na 0.5 0.5\nb 0.5 0.5\n", {}),
        ("data.bin", "1 2\na 12345678 and more", {}),
        ("grid.txt", "0.5\t0.25\n0.5\t0.25\n", {"format": "matrix"}),
        ("broken.zip", "PK\x03\x04 and no more", {}),
    ],
)
def test_foreign_file_is_replaced_only_with_overwrite(name, content, options):
    vectors = Vectors(["a", "b"], [[1, 2.5], [3.5, 4]])
    Path(name).write_text(content)
    with pytest.raises(FirthError, match=ADVICE):
        vectors.save(name, **options)
    assert read_all_files() == {Path(name): content.encode()}
    vectors.save(name, **options, overwrite=True)
    assert np.array_equal(Vectors.load(name).vectors, vectors.vectors)


@pytest.mark.parametrize("keys", [None, "one\n"])
def test_unrelated_npy_is_not_replaced(words, keys):
    np.save("v.npy", words.vectors)
    if keys:
        Path("v.npy.keys").write_text(keys)
    with pytest.raises(FirthError, match=ADVICE):
        words.save("v.npy")


def test_unrelated_keys_file_is_not_replaced(words):
    Path("v.npy.keys").write_text("secret\n")
    with pytest.raises(FirthError, match=r"v\.npy\.keys .*--overwrite"):
        words.save("v.npy")
    assert read_all_files() == {Path("v.npy.keys"): b"secret\n"}


@pytest.mark.parametrize("format", ["glove", "firth"])
def test_replacing_a_matrix_removes_its_keys_file(words, format):
    words.save("v", "npy")
    words.head(3).save("v", format)
    assert list(Path().iterdir()) == [Path("v")]


def test_foreign_parquet_with_the_same_columns_is_not_replaced(words):
    pq.write_table(pa.table({"key": ["a"], "vector": [[0.5, 0.25]]}), "v.parquet")
    with pytest.raises(FirthError, match=ADVICE):
        words.save("v.parquet")


def test_extended_parquet_export_is_not_replaced(words):
    words.head(1).save("v.parquet")
    pq.write_table(pq.read_table("v.parquet").append_column("label", [["x"]]), "v.parquet")
    with pytest.raises(FirthError, match=ADVICE):
        words.save("v.parquet")


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_foreign_matplotlib_figure_is_not_replaced(words, suffix):
    pytest.importorskip("matplotlib.figure").Figure((1, 1)).savefig(f"figure.{suffix}")
    with pytest.raises(FirthError, match=ADVICE):
        firth.plot.words(words, ["w1", "w2"]).save(f"figure.{suffix}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"v.{suffix}", {}) for suffix in ("txt", "bin", "bin.gz", "zip", "csv", "tsv.xz", "npy", "parquet")),
        *(("v", {"format": format}) for format in ("glove", "matrix", "fasttext-binary", "projector")),
        *((f"v.{suffix}", {"write_header": False}) for suffix in ("csv", "tsv.gz", "txt.zip")),
    ],
)
def test_export_can_be_repeated_after_retraining(words, name, options):
    words.save(name, **options)
    before = read_all_files()
    Vectors(words.index_to_key[::-1], words.vectors + 1).save(name, **options)
    assert read_all_files() != before


@pytest.mark.parametrize(
    ("line", "name", "content"),
    [
        (f"train corpus -o out {TRAINING_FLAGS}", "out", "text"),
        ("update m.firth corpus -o out", "out", "text"),
        ("encode corpus -o out", "out", "text"),
        ("phrases corpus -o out", "out", "text"),
        ("export m.firth out", "out", "text"),
        ("export m.firth . --format projector", "vectors.tsv", "0.5\t0.5\n"),
        ("embed m.firth corpus -o out.csv", "out.csv", "id,a,b\nx,0.5,0.25\n"),
        ("neighbors m.firth -o out.csv", "out.csv", "key,rank,neighbor,score,verdict\r\n"),
        ("recommend m.firth --histories corpus -o out.jsonl", "out.jsonl", '{"key": 1}\n'),
        ("cluster m.firth -k 2 -o out.csv", "out.csv", "document,cluster,label\r\n"),
        ("duplicates m.firth -o out.csv", "out.csv", "document,original,cosine,verdict\r\n"),
        ("compare m.firth m.firth --min-count 1 -o out.csv", "out.csv", "key,score,distance,usual,note\r\n"),
        ("explore m.firth -o out.html", "out.html", "<!doctype html>"),
        ("plot words m.firth the0 the1 -o out.svg", "out.svg", "<svg/>"),
    ],
)
def test_command_advises_overwrite_and_then_can_be_repeated(model, run_command, line, name, content):
    if line.startswith("recommend"):
        firth.Word2Vec("corpus", vector_size=8, epochs=1, seed=1).save("m.firth")
    Path(name).write_bytes(content.encode())
    assert "use --overwrite" in run_command(line).err
    assert Path(name).read_bytes() == content.encode()
    assert run_command(f"{line} --overwrite").status == 0
    assert run_command(line).status == 0


def test_spacy_export_into_a_foreign_directory_needs_overwrite(words, run_command):
    pytest.importorskip("spacy")
    words.save("v")
    assert "use --overwrite" in run_command("export v . --spacy xx").err
    assert run_command("export v . --spacy xx --overwrite").status == 0


@pytest.mark.parametrize(
    "line",
    [
        "train corpus -o corpus",
        "train corpus --stop-words list -o list",
        "train corpus --vocabulary list -o list",
        "encode corpus --stop-words list -o list",
        "export m.firth m.firth",
        "export v.npy v.npy.keys --format glove",
        "export m.firth names.csv --names names.csv",
        "neighbors m.firth --names names.csv -o names.csv",
        "explore m.firth -o m.firth",
    ],
)
def test_overwrite_never_replaces_a_commands_input(model, run_command, line):
    Path("list").write_text("the0\n")
    Path("names.csv").write_text("key,title\nthe0,The\n")
    model.wv.save("v.npy")
    before = read_all_files()
    assert "also an input" in run_command(f"{line} --overwrite").err
    assert read_all_files() == before


def test_overwrite_never_replaces_the_model_of_a_page(model):
    with pytest.raises(FirthError, match="also an input"):
        firth.explore("m.firth", 5, documents=0).save("m.firth", overwrite=True)


@pytest.mark.parametrize("name", ["m.onnx", "m.pt", "m.H5", "m.pkl", "m.7z"])
def test_vectors_refuse_an_unknown_extension_until_the_format_is_named(words, name):
    with pytest.raises(FirthError, match="format="):
        words.save(name)
    words.save(name, format="word2vec")
    assert Path(name).read_bytes().startswith(b"300 12\n")


@pytest.mark.parametrize("name", ["m.bin", "m.onnx", "m.kv", "m.firth.gz"])
def test_model_refuses_a_foreign_extension(model, name):
    with pytest.raises(FirthError, match=r"End it in \.firth"):
        model.save(name)


@pytest.mark.parametrize("name", ["m", "m.firth", "news.corpus", "m.phrases", "m.model", "m.v2", "alpha_0.05", ".m"])
def test_names_that_declare_no_other_format_are_accepted(words, name):
    firth.Corpus([["a"]]).save(name)
    words.save(name, overwrite=True)
    firth.verify(name)
