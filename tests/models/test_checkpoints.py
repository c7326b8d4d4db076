import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import firth
from firth import FirthError, Spherical, Word2Vec
from firth.storage import store
from firth.training.checkpoint import Checkpoint

SETTINGS = {"vector_size": 10, "epochs": 4, "seed": 1, "workers": 2}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


class Crash(Exception):
    pass


def make_crash_callback(epoch):
    def callback(model):
        if len(model.history) == epoch:
            raise Crash

    return callback


def interrupt_run(model_class, corpus, directory, **settings):
    with pytest.raises(Crash):
        model_class(
            corpus, checkpoint=directory, checkpoint_seconds=0, callback=make_crash_callback(2), **SETTINGS | settings
        )


@pytest.mark.parametrize(
    ("model_class", "settings"),
    [
        (Word2Vec, {}),
        (Word2Vec, {"workers": 1}),
        (Word2Vec, {"loss": "nce"}),
        (Word2Vec, {"subwords": True}),
        (Word2Vec, {"loss": "hierarchical"}),
        (Spherical, {}),
        (firth.Doc2Vec, {}),
    ],
)
def test_resumed_run_matches_uninterrupted_run(topics, tmp_path, model_class, settings):
    interrupt_run(model_class, topics, tmp_path, **settings)
    assert len(firth.load(tmp_path).history) == 1
    resumed, uninterrupted = firth.resume(tmp_path), model_class(topics, **SETTINGS | settings)
    assert [epoch.loss for epoch in resumed.history] == [epoch.loss for epoch in uninterrupted.history]
    for name, value in uninterrupted.state.to_entries().items():
        if name != "history":
            np.testing.assert_equal(resumed.state.to_entries()[name], value)
    assert np.array_equal(firth.resume(tmp_path).wv.vectors, uninterrupted.wv.vectors)  # a finished run has its result


def test_update_with_frozen_rows_resumes(topics, tmp_path):
    first, second = Spherical(topics, **SETTINGS), Spherical(topics, **SETTINGS)
    with pytest.raises(Crash):
        first.update(
            topics, freeze=["the0"], checkpoint=tmp_path, checkpoint_seconds=0, callback=make_crash_callback(6)
        )
    resumed, uninterrupted = firth.resume(tmp_path), second.update(topics, freeze=["the0"])
    assert np.array_equal(resumed.dv.vectors, uninterrupted.dv.vectors)
    assert np.array_equal(resumed.wv["the0"], first.wv["the0"])


def test_hogwild_run_resumes(topics, tmp_path, assert_purity):
    interrupt_run(Word2Vec, topics, tmp_path, seed=None, epochs=8)
    assert_purity(firth.resume(tmp_path).wv, 0.9)


def test_resume_rejects_modified_source(text_file, tmp_path):
    interrupt_run(Word2Vec, text_file, tmp_path / "run")
    text_file.write_text(text_file.read_text().replace("t1w1", "t1w2", 1))
    with pytest.raises(FirthError, match=r"has changed.*topics\.txt"):
        firth.resume(tmp_path / "run")


def test_resume_allows_deleted_source(text_file, tmp_path):
    interrupt_run(Word2Vec, text_file, tmp_path / "run")
    text_file.unlink()
    assert len(firth.resume(tmp_path / "run").history) == 4


def test_new_run_overwrites_only_finished_checkpoint(topics, tmp_path):
    interrupt_run(Word2Vec, topics, tmp_path)
    with pytest.raises(FirthError, match="unfinished run"):
        Word2Vec(topics, checkpoint=tmp_path)
    firth.resume(tmp_path)
    assert len(Word2Vec(topics, checkpoint=tmp_path, epochs=1).history) == len(firth.load(tmp_path).history) == 1


@pytest.mark.parametrize("name", ["checkpoint.firth", "checkpoint-corpus.firth"])
def test_corrupt_checkpoint_raises(topics, tmp_path, name):
    interrupt_run(Word2Vec, topics, tmp_path)
    original = (tmp_path / name).read_bytes()
    middle = len(original) // 2
    for corrupt in original[:middle], original[:middle] + bytes([original[middle] ^ 1]) + original[middle + 1 :]:
        (tmp_path / name).write_bytes(corrupt)
        with pytest.raises(FirthError, match="corrupt"):
            firth.resume(tmp_path)


def test_missing_checkpoint_raises(tmp_path):
    with pytest.raises(FirthError, match="no checkpoint"):
        firth.resume(tmp_path / "elsewhere")


def test_full_disk_preserves_previous_checkpoint(topics, tmp_path, monkeypatch):
    def write_to_full_disk(tensors, path, metadata):
        path.write_bytes(b"partial")
        raise OSError(28, "No space left on device")

    with pytest.raises(FirthError, match="No space left"):
        Word2Vec(
            topics,
            checkpoint=tmp_path,
            checkpoint_seconds=0,
            callback=lambda _: monkeypatch.setattr(store, "save_file", write_to_full_disk),
            **SETTINGS,
        )
    monkeypatch.undo()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-corpus.firth", "checkpoint.firth"]
    assert np.array_equal(firth.resume(tmp_path).wv.vectors, Word2Vec(topics, **SETTINGS).wv.vectors)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def list_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.glob("*.firth")}


def raise_crash(*arguments):
    raise Crash


def assert_same_model(actual, expected):
    """Compare everything that the models save but the history, which has the epochs' durations."""
    np.testing.assert_equal(
        actual.state.to_entries() | {"history": None}, expected.state.to_entries() | {"history": None}
    )


@pytest.mark.parametrize("model_class", [Word2Vec, Spherical, firth.Doc2Vec])
def test_completed_run_deletes_its_corpus(topics, tmp_path, model_class):
    model_class(topics, checkpoint=tmp_path, **SETTINGS)
    assert list_names(tmp_path) == ["checkpoint.firth"]


def test_completed_update_deletes_the_previous_model(topics, tmp_path):
    Spherical(topics, **SETTINGS).update(topics, checkpoint=tmp_path)
    assert list_names(tmp_path) == ["checkpoint.firth"]


@pytest.mark.parametrize("open_checkpoint", [firth.load, firth.resume])
@pytest.mark.parametrize(
    ("model_class", "settings"),
    [
        (Word2Vec, {"architecture": "positional"}),
        (Word2Vec, {"subwords": True}),
        (Spherical, {"previews": True}),
        (firth.Doc2Vec, {}),
    ],
)
def test_completed_checkpoint_holds_the_final_model(topics, tmp_path, model_class, settings, open_checkpoint):
    expected = model_class(topics, checkpoint=tmp_path, **SETTINGS | settings)
    assert_same_model(open_checkpoint(tmp_path), expected)


def test_resume_command_writes_a_completed_run_to_another_output(topics, tmp_path, cli):
    expected = Spherical(topics, checkpoint=tmp_path / "run", **SETTINGS)
    assert cli("resume", tmp_path / "run", "-o", tmp_path / "model.firth").status == 0
    assert_same_model(firth.load(tmp_path / "model.firth"), expected)


def test_verify_detects_corruption_in_a_completed_checkpoint(topics, tmp_path, monkeypatch):
    model = Spherical(topics, checkpoint=tmp_path, **SETTINGS)
    monkeypatch.setattr(store, "MAX_EAGER_VERIFY_BYTES", 0)  # so that opening the file does not verify it
    monkeypatch.setattr(store, "MAX_READ_BYTES", 0)
    firth.verify(tmp_path)
    row = model.dv.vectors[3].tobytes()
    path = tmp_path / "checkpoint.firth"
    path.write_bytes(path.read_bytes().replace(row, row[::-1]))
    with pytest.raises(FirthError, match="corrupt"):
        firth.verify(tmp_path)


@pytest.mark.parametrize(
    "crash_point",
    [
        "firth.training.objectives.documents.DocumentObjective.finish",
        "firth.training.checkpoint.Checkpoint.save_result",
        "firth.training.checkpoint.Checkpoint._delete_inputs",
    ],
)
@pytest.mark.parametrize("model_class", [Spherical, firth.Doc2Vec])
def test_crash_after_the_last_epoch_resumes_to_the_same_model(topics, tmp_path, monkeypatch, model_class, crash_point):
    expected = model_class(topics, **SETTINGS).update(topics)
    model = model_class(topics, **SETTINGS)
    with monkeypatch.context() as patch:
        patch.setattr(crash_point, raise_crash)
        with pytest.raises(Crash):
            model.update(topics, checkpoint=tmp_path)
    firth.verify(tmp_path)
    assert_same_model(firth.resume(tmp_path), expected)
    assert list_names(tmp_path) == ["checkpoint.firth"]


def test_crash_before_the_model_is_saved_resumes_to_its_output(text_file, tmp_path, monkeypatch, cli):
    flags = "--vector-size", 10, "--epochs", 4, "--seed", 1, "--workers", 2
    with monkeypatch.context() as patch:
        patch.setattr(Spherical, "save", lambda *_, **__: signal.default_int_handler(signal.SIGINT, None))
        cli("train-spherical", text_file, "-o", tmp_path / "model.firth", "--checkpoint", tmp_path / "run", *flags)
    assert not (tmp_path / "model.firth").exists()
    assert cli("resume", tmp_path / "run").status == 0
    np.testing.assert_array_equal(
        firth.load(tmp_path / "model.firth").dv.vectors, Spherical(text_file, **SETTINGS).dv.vectors
    )


def test_failed_first_save_leaves_no_corpus(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "save", raise_crash)
    with pytest.raises(Crash):
        Word2Vec(topics, checkpoint=tmp_path, **SETTINGS)
    assert list_names(tmp_path) == []


def test_empty_state_file_does_not_block_a_new_run(topics, tmp_path):
    (tmp_path / "checkpoint.firth").touch()
    assert len(Word2Vec(topics, checkpoint=tmp_path, **SETTINGS).history) == 4


@posix_only
def test_checkpoint_files_are_owner_only(topics, tmp_path):
    model = Spherical(topics, **SETTINGS)
    with pytest.raises(Crash):
        model.update(topics, checkpoint=tmp_path, checkpoint_seconds=0, callback=make_crash_callback(6))
    names = "checkpoint.firth", "checkpoint-corpus.firth", "checkpoint-earlier.firth"
    assert list_modes(tmp_path) == dict.fromkeys(names, 0o600)


@pytest.fixture(params=["1", "2"])
def stored_run(request, tmp_path):
    """An interrupted run of each format version, readable by all."""
    directory = shutil.copytree(Path(__file__).parents[1] / "stored" / request.param / "run", tmp_path / "run")
    for path in directory.iterdir():
        path.chmod(0o644)
    return directory


def test_stored_run_completes_and_deletes_its_corpus(stored_run):
    expected = firth.resume(stored_run)
    assert list_names(stored_run) == ["checkpoint.firth"]
    assert_same_model(firth.load(stored_run), expected)


@posix_only
def test_resume_restricts_a_stored_run_to_its_owner(stored_run):
    with pytest.raises(Crash):
        firth.resume(stored_run, callback=raise_crash)
    assert set(list_modes(stored_run).values()) == {0o600}


def start_command(*arguments):
    return subprocess.Popen([sys.executable, "-m", "firth", *map(str, arguments)], stderr=subprocess.PIPE, text=True)


def read_completed_rounds(directory):
    path = directory / "checkpoint.firth"
    try:
        return store.Store(path)["run"]["standing"]["done"]
    except (OSError, FirthError):  # not there yet, or replaced while it was being opened
        return -1


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


@posix_only
def test_run_resumes_identically_after_signals_and_kills(text_file, tmp_path, cli):
    directory = tmp_path / "run"
    output = tmp_path / "m.firth"
    rng = np.random.default_rng(0)
    epochs = 400  # enough that the run cannot finish before the last signal
    flags = "--vector-size", 10, "--epochs", epochs, "--seed", 1, "--workers", 2
    process = start_command("train", text_file, "-o", output, "--checkpoint", directory, *flags)
    for signal_number, status in (signal.SIGINT, 130), (signal.SIGTERM, 143):
        before = max(0, read_completed_rounds(directory))
        for line in process.stderr:
            if line.startswith("Settings:"):
                break
        time.sleep(0.1)
        process.send_signal(signal_number)
        assert "firth resume" in process.communicate()[1]
        assert process.returncode == status
        assert read_completed_rounds(directory) > before
        if signal_number == signal.SIGINT:
            process = start_command("resume", directory)
    for _ in range(2):  # it saves after every round, so most kills fall within a save
        before = read_completed_rounds(directory)
        process = start_command("resume", directory, "--checkpoint-seconds", 0)
        wait_until(lambda before=before: read_completed_rounds(directory) > before, process)
        time.sleep(rng.random() / 20)
        os.kill(process.pid, signal.SIGKILL)
        process.communicate()
        assert np.isfinite(firth.load(directory).wv.vectors).all()
    assert not output.exists()
    assert "Saved" in cli("resume", directory).err
    uninterrupted = Word2Vec(text_file, **SETTINGS | {"epochs": epochs})
    assert np.array_equal(firth.load(output).wv.vectors, uninterrupted.wv.vectors)
    assert list_names(directory) == ["checkpoint.firth"]
