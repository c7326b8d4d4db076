"""Training on a cluster whose nodes are simulated. `test_ray.py` has real ones."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import compute_purity, make_topic_corpus

import firth
from firth import Doc2Vec, FirthError, Spherical, Word2Vec
from firth.options.reading import ReaderConfig
from firth.training.cluster import sync_schedule
from firth.training.cluster.shards import assign_files, split_corpus
from firth.training.metadata import CorpusReader

pytest.importorskip("ray")
from simulated import Simulated

SETTINGS = {"vector_size": 16, "epochs": 6, "seed": 1, "sample": 0}
RAY = SETTINGS | {"ray": "simulated"}
MODELS = [
    (Word2Vec, {"architecture": "skipgram"}),
    (Word2Vec, {"architecture": "cbow", "loss": "hierarchical"}),
    (Word2Vec, {"architecture": "skipgram", "loss": "nce"}),
    (Word2Vec, {"architecture": "cbow", "loss": "softmax"}),
    (Word2Vec, {"architecture": "positional"}),
    (Word2Vec, {"subwords": True}),
    (Spherical, {}),
    (Doc2Vec, {}),
    (Doc2Vec, {"architecture": "dm"}),
]


@pytest.fixture
def directory(tmp_path):
    (texts := tmp_path / "texts").mkdir()
    for part in range(6):
        (texts / f"{part}.txt").write_text(
            "\n".join(map(" ".join, make_topic_corpus(200 + 16 * part, seed=part))) + "\n!\n"
        )
    return texts


@pytest.fixture
def cluster(monkeypatch):
    return Simulated([2, 1, 1]).install(monkeypatch)


def have_equal_vectors(one, other):
    return all(
        np.array_equal(table.vectors, other.state.vector_sets[name].vectors)
        for name, table in one.state.vector_sets.items()
    )


@pytest.mark.parametrize(("model_class", "settings"), MODELS)
def test_cluster_matches_local_quality_and_survives_node_loss(cluster, directory, model_class, settings):
    local, distributed = (
        model_class(directory, **SETTINGS | settings, workers=4),
        model_class(directory, **RAY | settings),
    )
    assert "read_files" in cluster.calls
    assert "set_rows" not in cluster.calls
    assert distributed.corpus == local.corpus
    assert set(distributed.wv) == set(local.wv)
    assert compute_purity(distributed.wv) > compute_purity(local.wv) - 0.1
    assert distributed.history[-1].loss < 1.15 * local.history[-1].loss
    if model_class is not Word2Vec:
        is_empty = [~model.dv.vectors.any(axis=1) for model in (local, distributed)]
        assert np.array_equal(*is_empty)
        assert is_empty[0].sum() == 6
        nearest = distributed.dv.search(topn=1).rows[:200, 0]  # these documents are of the first file
        topics = np.concatenate([np.arange(201 + 16 * part) % 8 for part in range(6)])
        assert np.mean(topics[nearest] == topics[:200]) > 0.8

    calls = count()
    cluster.fails = lambda node, method: method == "reduce_deltas" and next(calls) in (20, 130)
    assert have_equal_vectors(model_class(directory, callback=lambda _: False, **RAY | settings), distributed)
    assert next(calls) > 130


@pytest.mark.parametrize(
    "method",
    [
        "read_files",
        "find_empty_documents",
        "prepare_task",
        "allocate_weights",
        "initialize_weights",
        "prepare_training",
        "train_until",
        "get_rows",
    ],
)
def test_node_loss_in_each_method_preserves_result(cluster, directory, method):
    expected, losses = Doc2Vec(directory, **RAY | {"epochs": 2}), [True]
    cluster.fails = lambda node, called: called == method and losses and losses.pop()
    assert have_equal_vectors(Doc2Vec(directory, **RAY | {"epochs": 2}), expected)
    assert not losses


def test_run_fails_after_max_restarts(cluster, directory):
    cluster.fails = lambda node, method: method == "prepare_task"
    with pytest.raises(FirthError, match="lost a node 21 times"):
        Word2Vec(directory, **RAY)


def interrupt_run(model_class, source, run, **settings):
    def stop(model):
        if len(model.history) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model_class(source, checkpoint=run, checkpoint_seconds=0, callback=stop, **settings)
    return run


@pytest.mark.parametrize(("model_class", "settings"), [(Word2Vec, {"subwords": True}), (Spherical, {})])
@pytest.mark.parametrize("as_files", [True, False])
def test_resume_on_different_machines_matches_uninterrupted_run(
    cluster, directory, tmp_path, monkeypatch, model_class, settings, as_files
):
    source = directory if as_files else firth.Corpus(directory)
    expected, run = (
        model_class(source, **RAY | settings),
        interrupt_run(model_class, source, tmp_path / "run", **RAY | settings),
    )
    assert (run / "checkpoint-corpus.firth").exists() != as_files
    firth.verify(run)
    Simulated([8]).install(monkeypatch)
    assert have_equal_vectors(firth.resume(run, ray="simulated"), expected)


@pytest.mark.parametrize(("first", "second"), [("simulated", None), (None, "simulated")])
def test_resume_switches_between_cluster_and_local_backend(cluster, directory, tmp_path, first, second):
    model = firth.resume(interrupt_run(Word2Vec, directory, tmp_path / "run", ray=first, **SETTINGS), ray=second)
    assert len(model.history) == 6
    assert compute_purity(model.wv) > 0.9


@pytest.mark.parametrize("ray", ["simulated", None])
def test_resume_rejects_modified_or_missing_files(cluster, directory, tmp_path, ray):
    run, file = interrupt_run(Word2Vec, directory, tmp_path / "run", **RAY), directory / "3.txt"
    file.write_text("".join(reversed(file.read_text().splitlines(keepends=True))))  # the same counts and size
    with pytest.raises(FirthError, match=r"corpus has changed.*3\.txt differs"):
        firth.resume(run, ray=ray)
    file.unlink()
    with pytest.raises(FirthError, match=r"no copy of its corpus, and needs .*3\.txt"):
        firth.resume(run, ray=ray)
    with pytest.raises(FirthError, match=r"firth resume .* --ray ADDRESS"):
        Word2Vec(directory, checkpoint=run)


@pytest.mark.parametrize(("model_class", "loses_a_node"), [(Spherical, False), (Word2Vec, True)])
def test_reordering_lines_during_training_raises(cluster, directory, model_class, loses_a_node):
    file, changes = directory / "3.txt", [True]

    def fails(node, method):
        if (node, method) == (0, "train_until") and changes and changes.pop():
            file.write_text("".join(reversed(file.read_text().splitlines(keepends=True))))
            return loses_a_node
        return False

    cluster.fails = fails
    with pytest.raises(FirthError, match="changed during training"):
        model_class(directory, **RAY | {"epochs": 2})


def test_update_preserves_frozen_vectors(cluster, directory):
    model = Word2Vec(make_topic_corpus(first_topic=4), **SETTINGS)
    before = model.wv.vectors.copy()
    model.update(directory, ray="simulated", freeze="wv")
    assert np.array_equal(model.wv.vectors[: len(before)], before)
    assert compute_purity(model.wv) > 0.8


def test_document_tags_and_ids_match_local_run(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in range(3):
        rows = (
            f"{part}-{index},topic{index % 8},{' '.join(text)}"
            for index, text in enumerate(make_topic_corpus(200, seed=part))
        )
        Path(f"{part}.csv").write_text("\n".join(["id,tag,text", *rows]))
        Path(f"{part}.txt").write_text(" ".join(make_topic_corpus(1, 500, first_topic=part)[0]))
    for source, options in (
        ("*.csv", {"tag_column": "tag"}),
        ("*.csv", {"id_column": "id"}),
        ("*.txt", {"document": "file"}),
    ):
        options |= {"column": "text"} if "csv" in source else {}
        local, distributed = (
            Doc2Vec(source, previews=True, **options, **backend_options) for backend_options in (SETTINGS, RAY)
        )
        assert list(distributed.dv) == list(local.dv)
        assert distributed.previews == local.previews
    Path("2.csv").write_text(Path("0.csv").read_text())
    with pytest.raises(FirthError, match="Documents 1 and 401 both have the id"):
        Doc2Vec("*.csv", column="text", id_column="id", **RAY)


def test_driver_reads_corpus_that_cannot_be_sharded(cluster, directory):
    assert Word2Vec(directory, phrases=True, **RAY).corpus == Word2Vec(directory, phrases=True, **SETTINGS).corpus
    assert compute_purity(Word2Vec(directory / "[01].txt", **RAY | {"epochs": 12}).wv) > 0.5
    assert "read_files" not in cluster.calls


def test_node_warnings_are_logged_on_driver(cluster, directory, caplog):
    (directory / "6.html").write_text("<html><body><p>t1w1 t1w2</p></body></html>")
    with caplog.at_level("INFO", "firth"):
        Word2Vec(directory, **RAY)
    assert any("as html" in one.message and one.threadName == "MainThread" for one in caplog.records)


def test_missing_file_error_names_node_and_path(cluster, directory):
    cluster.fails = lambda node, method: (node, method) == (2, "read_files") and (directory / "5.txt").unlink()
    with pytest.raises(FirthError, match=r"On the node n2: It cannot see .*5\.txt"):
        Word2Vec(directory, **RAY)


def test_model_exceeding_node_memory_is_rejected(cluster, directory):
    with pytest.raises(FirthError, match=r"On the node n\d: This model needs"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("firth.utils.resources.get_memory_limit", lambda: 30_000)
        Word2Vec(directory, **RAY)
    assert "train_until" not in cluster.calls


def test_assign_files_gives_each_node_a_nonempty_file(tmp_path):
    for name, size in enumerate([0, 900, 0, 10, 10, 0]):
        (tmp_path / f"{name}.txt").write_text("a" * size)
    shares = assign_files(tmp_path, CorpusReader(ReaderConfig(), {}), [1, 1, 1])
    assert [[size for _, size in shard] for shard in shares] == [[0, 900, 0], [10], [10, 0]]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=9), st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_split_corpus_preserves_document_membership(lengths, threads):
    corpus = firth.Corpus([[document] * length for document, length in enumerate([*lengths, 9])])
    document_indices = []
    for shard, later_documents in split_corpus(corpus, threads):
        document_indices += (
            (len(corpus) - later_documents - len(shard) + np.arange(len(shard))).repeat(np.diff(shard.offsets)).tolist()
        )
    assert document_indices == [corpus.keys[token] for token in corpus.ids]


def test_sync_schedule_merges_each_row_once_per_period():
    exponents = sync_schedule.compute_period_exponents(1e7 / np.arange(1, 20_001), total_rounds=256, node_count=8)
    table = sync_schedule.SyncSchedule(exponents, rounds_per_interval=256)
    due = [table.get_due_rows(number)[0] for number in range(256)]
    assert exponents[0] == 0
    assert (np.diff(exponents.astype(int)) >= 0).all()
    assert exponents[-1] > 3
    assert np.array_equal(np.bincount(np.concatenate(due)), 256 >> exponents.astype(int))
    assert max(map(len, due)) < 1.02 * min(map(len, due))
