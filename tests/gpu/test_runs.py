"""Whole runs with device="cuda"."""

import subprocess
import sys

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import FirthError, Word2Vec

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from firth.training.gpu import backend, executor, memory  # noqa: E402

SETTINGS = {"vector_size": 16, "window": 1, "min_count": 1, "sample": 0, "epochs": 2, "seed": 1, "device": "cuda"}
CORPUS = make_topic_corpus(3, 10)  # one minibatch


def interrupt_run(directory, **options):
    """Leave a checkpoint of the first of two epochs."""

    def interrupt(model):
        if len(model.history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Word2Vec(CORPUS, **SETTINGS | options, checkpoint=directory, checkpoint_seconds=0, callback=interrupt)


def generate_unreadable_corpus():
    pytest.fail("The corpus was read.")
    yield


@pytest.fixture
def gpu_jobs(monkeypatch):
    """The jobs that the GPU has trained."""
    jobs = []
    train_job = executor.CudaExecutor.train_job

    def record_job(self, job, *arguments):
        jobs.append(job)
        train_job(self, job, *arguments)

    monkeypatch.setattr(executor.CudaExecutor, "train_job", record_job)
    return jobs


def test_nearest_neighbors_share_a_topic():
    random = np.random.default_rng(0)
    corpus = [[f"{topic}{word}" for word in random.permutation(4)] for topic in "abc" * 2]
    model = Word2Vec(corpus, **SETTINGS | {"epochs": 15, "alpha": 0.4, "negative": 3, "window": 3})
    topics = {word: model.wv.most_similar(word, topn=1)[0][0][0] for word in model.wv}
    assert topics == {word: word[0] for word in model.wv}


def test_same_seed_gives_identical_vectors():
    np.testing.assert_array_equal(Word2Vec(CORPUS, **SETTINGS).wv.vectors, Word2Vec(CORPUS, **SETTINGS).wv.vectors)


def test_different_seeds_draw_different_samples(gpu_jobs):
    for seed in 1, 2:
        Word2Vec(CORPUS, **SETTINGS | {"seed": seed, "epochs": 1})
    assert gpu_jobs[0].negative_words.tolist() != gpu_jobs[1].negative_words.tolist()


@pytest.mark.parametrize("architecture", ["skipgram", "cbow", "positional"])
def test_resumed_run_equals_uninterrupted_run(architecture, tmp_path):
    expected = Word2Vec(CORPUS, **SETTINGS, architecture=architecture)
    interrupt_run(tmp_path, architecture=architecture)
    resumed = firth.resume(tmp_path)
    np.testing.assert_array_equal(resumed.wv.vectors, expected.wv.vectors)
    np.testing.assert_array_equal(resumed.cv.vectors, expected.cv.vectors)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_resume_moves_to_the_requested_device(first, second, tmp_path, cli, gpu_jobs):
    interrupt_run(tmp_path, device=first)
    gpu_jobs.clear()
    result = cli("resume", tmp_path, "--device", second, "-o", tmp_path / "model.firth")
    assert f'from device="{first}" to device="{second}"' in result.err
    assert bool(gpu_jobs) == (second == "cuda")
    assert len(firth.load(tmp_path / "model.firth").history) == 2


def test_update_uses_the_models_device(gpu_jobs):
    model = Word2Vec(CORPUS, **SETTINGS | {"epochs": 1})
    model.update(CORPUS)
    assert len(gpu_jobs) == 2


def test_only_frozen_rows_are_unchanged():
    initial = Word2Vec(CORPUS, **SETTINGS | {"device": "cpu"})
    frozen = initial.wv.index_to_key[::2]
    model = Word2Vec(CORPUS, **SETTINGS, initial=initial, freeze=frozen)
    assert [key for key in initial.wv if np.array_equal(model.wv[key], initial.wv[key])] == frozen


def test_callback_receives_current_weights():
    snapshots = []
    model = Word2Vec(CORPUS, **SETTINGS, callback=lambda current: snapshots.append(current.cv.vectors))
    assert not np.array_equal(snapshots[0], snapshots[1])
    np.testing.assert_array_equal(snapshots[1], model.cv.vectors)


def test_fully_subsampled_corpus_is_an_error():
    with pytest.raises(FirthError, match="nothing to learn"):
        Word2Vec(CORPUS, **SETTINGS | {"sample": 1e-15})


def test_model_opens_and_updates_without_the_gpu_extra(tmp_path, monkeypatch):
    Word2Vec(CORPUS, **SETTINGS).save(tmp_path / "model.firth")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert len(firth.load(tmp_path / "model.firth").update(CORPUS).history) == 4


def test_unfinished_checkpoint_does_not_fall_back_to_the_cpu(tmp_path, monkeypatch):
    interrupt_run(tmp_path)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(FirthError, match="needs triton"):
        firth.resume(tmp_path)


def test_completed_checkpoint_resumes_without_the_gpu_extra(tmp_path, monkeypatch):
    expected = Word2Vec(CORPUS, **SETTINGS | {"epochs": 1}, checkpoint=tmp_path)
    monkeypatch.setitem(sys.modules, "triton", None)
    np.testing.assert_array_equal(firth.resume(tmp_path).wv.vectors, expected.wv.vectors)


def test_oversized_model_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(memory, "get_free_bytes", lambda: 10**6)
    with pytest.raises(FirthError, match=r"The GPU has 0.001 GB free, and this run needs .* for the model"):
        Word2Vec(CORPUS, **SETTINGS | {"vector_size": 10_000})


def test_oversized_update_is_refused_before_reading(monkeypatch):
    model = Word2Vec(CORPUS, **SETTINGS | {"device": "cpu"})
    monkeypatch.setattr(memory, "get_free_bytes", lambda: 1000)
    with pytest.raises(FirthError, match="GB for the model"):
        model.update(generate_unreadable_corpus(), device="cuda")


def test_failed_allocation_is_a_firth_error(monkeypatch):
    def fail_allocation(array):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(executor, "copy_to_device", fail_allocation)
    with pytest.raises(FirthError, match="ran out of memory"):
        Word2Vec(CORPUS, **SETTINGS)


def test_old_gpu_is_refused_before_reading(monkeypatch):
    monkeypatch.setattr(backend, "IS_SIMULATED", False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    with pytest.raises(FirthError, match=r"capability 8\.0 or later, and Tesla T4 has 7\.5"):
        Word2Vec(generate_unreadable_corpus(), **SETTINGS)


def test_missing_gpu_is_refused_before_reading(monkeypatch):
    monkeypatch.setattr(backend, "IS_SIMULATED", False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(FirthError, match="needs an NVIDIA GPU"):
        Word2Vec(generate_unreadable_corpus(), **SETTINGS)


def test_cpu_training_imports_neither_torch_nor_triton():
    code = (
        "import sys, firth\n"
        "firth.Word2Vec([[1, 2, 3]] * 9, vector_size=4, epochs=1, workers=1)\n"
        "print(sorted({'torch', 'triton'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
