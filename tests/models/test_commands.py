from pathlib import Path

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth.cli import run

FAST_FLAGS = "--vector-size", 16, "--epochs", 6, "--seed", 1


def test_train_matches_python(cli, text_file, tmp_path):
    result = cli("train", text_file, "-o", tmp_path / "m", "--architecture", "cbow", "--no-shrink-windows", *FAST_FLAGS)
    assert (result.status, result.out) == (0, "")
    expected = firth.Word2Vec(text_file, architecture="cbow", shrink_windows=False, vector_size=16, epochs=6, seed=1)
    assert np.array_equal(firth.load(tmp_path / "m").wv.vectors, expected.wv.vectors)
    assert cli("info", tmp_path / "m", "--json").json["settings"]["sample"] == expected.sample


def test_train_logs_corpus_and_settings(cli, text_file, tmp_path):
    log = cli(
        "train", text_file, "-o", tmp_path / "m", "--architecture", "cbow", "--no-shrink-windows", *FAST_FLAGS
    ).err
    assert all(text in log for text in ("1,500 documents", "203 words", "drops 0.0%", "alpha=0.05", "Saved"))
    assert "\r" not in log


def test_similar_command_applies_the_training_tokenizer(cli, text_file, tmp_path):
    cli("train", text_file, "-o", tmp_path / "m", "--architecture", "cbow", *FAST_FLAGS)
    assert cli("similar", tmp_path / "m", "T1W1", "--json").json["T1W1"][0]["key"].startswith("t1w")


def test_update_in_place_with_frozen_keys_file(cli, text_file, tmp_path, assert_purity):
    model, keys, more = tmp_path / "m", tmp_path / "keys", tmp_path / "more.txt"
    cli("train", text_file, "-o", model, *FAST_FLAGS)
    before = firth.load(model).wv["t1w1"].copy()
    keys.write_text("T1W1\r\n\r\n")
    more.write_text("\n".join(map(" ".join, make_topic_corpus(seed=1, first_topic=1))))
    assert "(25 new)" in cli("update", model, more, "-o", model, "--freeze", keys).err
    assert np.array_equal(firth.load(model).wv["t1w1"], before)
    assert_purity(firth.load(model).wv, 0.9)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, [], "corpus.txt"),
        (b"", [], "empty"),
        (bytes(range(256)) * 9, [], "corpus.txt"),
        (b"a b c\n" * 9, ["--window", "0"], "window"),
        (b"a b c\n" * 9, ["--window", "wide"], "window"),
        (b"a b c\n" * 9, ["--sg", "1"], "--architecture"),
        (b"a b c\n" * 9, ["--size", "5"], "--vector-size"),
        (b"a b c d e\n" * 900, ["--alpha", "50"], "diverged"),
        (b"a b c\n", [], "min_count"),
    ],
)
def test_error_prints_one_message_and_keeps_old_output(cli, tmp_path, content, flags, message):
    corpus, output = tmp_path / "corpus.txt", tmp_path / "m"
    old = (Path(__file__).parents[1] / "stored/1/nce.firth").read_bytes()
    output.write_bytes(old)
    if content is not None:
        corpus.write_bytes(content)
    result = cli("train", corpus, "-o", output, *flags)
    assert result.status != 0
    assert result.err.count("firth: ") == 1
    assert message in result.err.splitlines()[-1]
    assert output.read_bytes() == old


def test_invalid_output_fails_before_reading(cli, text_file, tmp_path):
    for output in tmp_path / "no/m", tmp_path, text_file:
        result = cli("train", text_file, "-o", output)
        assert result.status == 1
        assert "Read" not in result.err


def test_train_does_not_overwrite_a_text_file(cli, text_file, tmp_path):
    other = tmp_path / "other.txt"
    other.write_text("a book")
    assert "its name says .txt" in cli("train", "-o", other, text_file).err
    assert other.read_text() == "a book"


def test_encode_does_not_overwrite_a_model(cli, text_file, tmp_path):
    cli("train", text_file, "-o", tmp_path / "m", *FAST_FLAGS)
    assert "holds a word2vec model" in cli("encode", text_file, "-o", tmp_path / "m").err


def test_resume_of_finished_run_keeps_newer_model(cli, text_file, tmp_path):
    model = tmp_path / "m"
    cli("train", text_file, "-o", model, "--checkpoint", tmp_path / "run", *FAST_FLAGS)
    cli("update", model, text_file, "-o", model)
    assert "has finished" in cli("resume", tmp_path / "run").err
    assert len(firth.load(model).history) == 12
    model.unlink()
    cli("resume", tmp_path / "run")
    assert len(firth.load(model).history) == 6


@pytest.fixture(scope="module")
def spherical_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("spherical")
    (directory / "topics.txt").write_text("".join(" ".join(document) + "\n" for document in make_topic_corpus()))
    arguments = ["train-spherical", directory / "topics.txt", "-o", directory / "m", "--previews", *FAST_FLAGS]
    assert run(list(map(str, arguments))) == 0
    return directory / "m"


def test_documents_command_searches(cli, spherical_file):
    model = spherical_file
    for query in ("--like", 3), ("--word", "T3W1"), ("--text", "T3w1, t3w2!"):
        assert {hit["key"] % 8 for hit in cli("documents", model, *query, "--json").json} == {3}
    assert "t3w" in cli("documents", model, "--like", 3).out.splitlines()[1]
    assert cli("documents", model, "--words-of", 3, "--json").json[0]["key"].startswith("t3w")


def test_documents_command_requires_one_query(cli, spherical_file):
    model = spherical_file
    assert "exactly one" in cli("documents", model).err


def test_embed_command_matches_transform(cli, spherical_file, tmp_path):
    model = spherical_file
    texts = tmp_path / "new.txt"
    texts.write_text("t1w1 t1w2\n\nunheard\nt2w1\n")
    assert "2 have no known word" in cli("embed", model, texts, "-o", tmp_path / "out.npy").err
    assert np.array_equal(
        np.load(tmp_path / "out.npy"), firth.load(model).transform(["t1w1 t1w2", "", "unheard", "t2w1"])
    )
    (tmp_path / "new.csv").write_text("id,text\nx7,t1w1 t1w2\ny8,t2w1\n")
    cli("embed", model, tmp_path / "new.csv", "--id-column", "id", "-o", tmp_path / "new.parquet")
    assert np.array_equal(
        firth.Vectors.load(tmp_path / "new.parquet")[["x7", "y8"]], np.load(tmp_path / "out.npy")[::3]
    )


def test_embed_command_does_not_overwrite_its_input(cli, spherical_file, write):
    model = spherical_file
    texts = write("new.txt", "t1w1 t1w2\n")
    assert "also an input" in cli("embed", model, texts, "-o", texts).err


def test_cluster_command_assigns_every_document(cli, spherical_file):
    model = spherical_file
    assert sum(len(cluster["members"]) for cluster in cli("cluster", model, "-k", 8, "--json").json) == 1500
    assert cli("cluster", model, "-k", 8).out.count("documents:") == 8


def test_evaluate_documents_command_scores_labels(cli, spherical_file, tmp_path):
    model = spherical_file
    labels = tmp_path / "labels"
    labels.write_text("".join(f"{n % 8}\n" for n in range(1500)))
    assert cli("evaluate-documents", model, labels, "--train", 900, "--json").json["knn"]["macro_f1"] > 0.95
    assert "spherical k-means" in cli("evaluate-documents", model, labels).out


def test_table_supplies_ids_labels_and_clusters(cli, tmp_path):
    table, model, output = tmp_path / "a.csv", tmp_path / "m", tmp_path / "clusters.csv"
    rows = (f"={number};Topic {number % 8};{' '.join(words)}\n" for number, words in enumerate(make_topic_corpus(400)))
    table.write_text("Reviews\nid;label;review\n" + "".join(rows))
    cli("train-spherical", table, "--column", "review", "--id-column", "id", "-o", model, "--seed", 1)
    assert cli("evaluate-documents", model, table, "--column", "label", "--json").json["knn"]["macro_f1"] > 0.95
    assert "--column" in cli("evaluate-documents", model, table.with_name("a.csv"), "--column", "none").err
    cli("cluster", model, "-k", 8, "-o", output)
    header, *lines = (line.split(",") for line in output.read_text().splitlines())
    assert (header, [key for key, _ in lines]) == (["document", "cluster"], [f"'={number}" for number in range(400)])
    assert np.mean([lines[index][1] == lines[index + 8][1] for index in range(392)]) > 0.9
    cli("embed", model, table, "-o", tmp_path / "again")
    assert list(firth.Vectors.load(tmp_path / "again")) == list(firth.load(model).dv)


def test_embed_rejects_word2vec(cli, text_file, tmp_path):
    cli("train", text_file, "-o", tmp_path / "m", *FAST_FLAGS)
    assert "has no documents" in cli("embed", tmp_path / "m", text_file, "-o", tmp_path / "out.npy").err


def test_demo_trains_and_writes_a_page(cli, tmp_path):
    result = cli("demo", tmp_path / "demo")
    assert "list" in next(line for line in result.out.splitlines() if line.startswith("tuple")).split()
    assert (tmp_path / "demo/demo.html").stat().st_size > 10**6
    assert cli("similar", tmp_path / "demo/demo.firth", "unicode").status == 0
