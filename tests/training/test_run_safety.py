"""Training is protected from concurrent runs, a full disk, a closed stderr and files that are in use."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import Corpus, FirthError, Word2Vec
from firth.storage import store

pytestmark = pytest.mark.usefixtures("working_directory")
TRAINING_OPTIONS = {"vector_size": 8, "epochs": 2, "seed": 1}
TRAINING_FLAGS = "--vector-size 8 --epochs 2 --seed 1"


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def run_until_interrupted(run, monkeypatch, line):
    with monkeypatch.context() as patch:
        patch.setattr("firth.training.trainer.train", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        assert run(f"{line} --checkpoint run").status == 130


def is_in_use(path):
    """Whether this process has the file mapped or open, which on Windows keeps it from being replaced."""
    import psutil

    process = psutil.Process()
    return str(Path(path).resolve()) in [item.path for item in process.memory_maps() + process.open_files()]


def test_closed_stderr_does_not_change_exit_status(text_path):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, "-m", "firth", "train", text_path, "-o", "m.firth", *TRAINING_FLAGS.split()]
    assert subprocess.run(command, stdout=write_fd, stderr=write_fd).returncode == 0
    assert len(firth.load("m.firth").history) == 2
    assert subprocess.run([*command, "--window", "0"], stdout=write_fd, stderr=write_fd).returncode == 1


def test_free_disk_space_is_checked_before_training(text_path, run, monkeypatch):
    run(f"train text8 -o first {TRAINING_FLAGS}")
    size = Path("first").stat().st_size
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=size // 2))
    result = run(f"train text8 -o m.firth {TRAINING_FLAGS}")
    assert "MB free" in result.err
    assert "Settings:" not in result.err
    assert "MB free" in run(f"train text8 -o m.firth {TRAINING_FLAGS} --checkpoint run").err
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=size * 2))
    assert run(f"train text8 -o m.firth {TRAINING_FLAGS}").status == 0


def test_checkpoint_directory_is_locked_during_training(text_path):
    def start_second_run(_):
        for start in lambda: Word2Vec(text_path, checkpoint="run"), lambda: firth.resume("run"):
            with pytest.raises(FirthError, match="Another run is using run"):
                start()
        assert "Another run" in run_python("import firth; firth.resume('run')").stderr
        return True

    first = Word2Vec(text_path, checkpoint="run", callback=start_second_run, **TRAINING_OPTIONS)
    assert np.array_equal(firth.resume("run").wv.vectors, first.wv.vectors)


def test_resume_preserves_newer_output(text_path, run, monkeypatch):
    run_until_interrupted(run, monkeypatch, f"train text8 -o m.firth {TRAINING_FLAGS}")
    run("train text8 -o m.firth --vector-size 5 --epochs 1")
    assert "Name the file to write with -o" in run("resume run").err
    assert run("resume run -o other.firth").status == 0
    assert [firth.load(name).vector_size for name in ("m.firth", "other.firth")] == [5, 8]


def test_resumed_update_replaces_original_model(saved_model, run, monkeypatch):
    run_until_interrupted(run, monkeypatch, "update m.firth text8 -o m.firth")
    assert run("resume run").status == 0
    assert len(firth.load("m.firth").dv) == 400


def test_concurrent_update_raises(saved_model):
    errors = []

    def start_second_update():
        with pytest.raises(FirthError, match="being trained already") as caught:
            saved_model.update(make_topic_corpus(50))
        errors.append(caught)

    def update_from_thread(_):
        thread = threading.Thread(target=start_second_update)
        thread.start()
        thread.join()

    assert len(saved_model.update(make_topic_corpus(10), callback=update_from_thread).dv) == 210
    assert errors
    assert len(saved_model.update(make_topic_corpus(50)).dv) == 260


def test_mapped_file_is_released_before_replacement(saved_model, run, monkeypatch):
    replace = Path.replace

    def replace_unless_in_use(temp_path, target):
        if is_in_use(target):
            raise PermissionError(13, "Access is denied")
        return replace(temp_path, target)

    monkeypatch.setattr(store, "MAX_READ_BYTES", 1000)
    monkeypatch.setattr(Path, "replace", replace_unless_in_use)
    mapped = firth.load("m.firth")
    assert is_in_use("m.firth")
    del mapped
    gc.disable()  # nothing may depend on when the collector runs
    try:
        assert run("update m.firth text8 -o m.firth").status == 0
        run_until_interrupted(run, monkeypatch, "update m.firth text8 -o m.firth")
        assert run("resume run --checkpoint-seconds 0").status == 0
    finally:
        gc.enable()
    assert len(firth.load("m.firth").dv) == 600


def test_small_file_can_be_overwritten_after_loading(text_path, saved_model):
    Corpus(text_path).save("c.firth")
    loaded = firth.load("m.firth")
    corpus = Corpus.load("c.firth")
    for name in "m.firth", "c.firth":
        assert not is_in_use(name)
        Path(name).write_text("short")
    assert loaded.wv.most_similar("The0") == saved_model.wv.most_similar("the0")
    assert np.array_equal(loaded.transform(corpus), saved_model.transform(text_path))
