"""Training with many workers: stability, reproducibility, and the handling of errors."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from samples import start_run

from firth import Corpus, Doc2Vec, Spherical, Word2Vec
from firth.kernels.buffers import BufferOverflowError, view_batch
from firth.training import local
from firth.training.executors import hogwild, synchronous

MODELS = {
    "skipgram": (Word2Vec, {"architecture": "skipgram"}),
    "hierarchical": (Word2Vec, {"architecture": "skipgram", "loss": "hierarchical"}),
    "cbow": (Word2Vec, {"architecture": "cbow"}),
    "wide_cbow": (Word2Vec, {"architecture": "cbow", "window": 20, "sample": 0}),
    "positional": (Word2Vec, {"architecture": "positional", "window": 14}),
    "spherical": (Spherical, {"refit": False}),
    "dbow": (Doc2Vec, {}),
    "dm": (Doc2Vec, {"architecture": "dm"}),
}


@pytest.fixture(scope="module")
def zipf():
    """Each document's words are of one of 20 topics, among frequent ones of none."""
    random = np.random.default_rng(0)
    probabilities = 1 / np.arange(1, 401)
    ids = random.choice(400, (30_000, 40), p=probabilities / probabilities.sum())
    return Corpus(np.where(ids < 20, ids, ids + 400 * random.integers(20, size=(len(ids), 1))))


@pytest.fixture
def many_cores(monkeypatch):
    """As if every worker had a core: a job's deltas arrive only after those of all other workers."""

    def train_rounds(executor, schedule, rounds):
        workers = deque()
        pending_merges = deque()
        for queue in executor._iter_spans(schedule, rounds):
            jobs = [queue.jobs.get_job(index) for index in range(len(queue.results))]
            if not workers:
                hot_rows = hogwild.HotRows(executor.context, jobs[: executor.workers])
                workers.extend(hogwild.HogwildWorker(executor, index, hot_rows) for index in range(executor.workers))
            for index, job in enumerate(jobs):
                if len(pending_merges) == executor.workers:
                    merge_job(*pending_merges.popleft())
                queue.results[index] = train_job(workers[0], job)
                pending_merges.append((workers[0], job, queue.results[index, 0]))
                workers.rotate()
            yield from executor._report_span(queue)
        for pending_merge in pending_merges:
            merge_job(*pending_merge)

    monkeypatch.setattr(hogwild.HogwildExecutor, "train_rounds", train_rounds)
    monkeypatch.setattr(local, "MERGES_CAP", 50)  # long jobs, as in a large corpus


def train_job(worker, job):
    kernel = worker.context.kernel
    try:
        for function, arguments in worker.get_stages_before():
            function(worker.buffers, job, *arguments)
    except BufferOverflowError:
        worker.grow_buffers()
        return train_job(worker, job)
    arguments = *worker._train_arguments, job.learning_rates
    return kernel.get_train_function()(worker.weights, view_batch(worker.buffers), *arguments)


def merge_job(worker, job, loss):
    for function, arguments in worker.get_stages_after():
        function(worker.buffers, job, loss, *arguments)


def compute_final_loss(corpus, name, **options):
    model_class, settings = MODELS[name]
    return model_class(corpus, epochs=3, vector_size=16, **settings, **options).history[-1].loss


@pytest.fixture(scope="module")
def max_losses(zipf):
    """One worker's loss plus a tolerance. A hinge loss is tiny, and DM's is still falling fast in the last epoch."""
    tolerances = {"spherical": 1.3, "dm": 1.1}
    return {name: tolerances.get(name, 1.05) * compute_final_loss(zipf, name, workers=1) for name in MODELS}


@pytest.mark.parametrize("workers", [2, 24, 64])
@pytest.mark.parametrize("name", MODELS)
def test_hogwild_loss_matches_single_worker(zipf, many_cores, max_losses, name, workers):
    assert compute_final_loss(zipf, name, workers=workers) < max_losses[name]


@pytest.mark.parametrize("workers", [2, 7, 64])
@pytest.mark.parametrize("name", MODELS)
def test_seeded_loss_matches_single_worker(zipf, max_losses, name, workers):
    assert compute_final_loss(zipf, name, workers=workers, seed=1) < max_losses[name]


def test_seeded_vectors_do_not_depend_on_core_count(zipf, monkeypatch):
    vectors = []
    for core_count in 1, 3:  # it determines the length of a span, and whether the barrier spins
        monkeypatch.setattr("firth.utils.resources.get_core_count", lambda count=core_count: count)
        vectors.append(Word2Vec(zipf, epochs=2, vector_size=16, workers=3, seed=1).wv.vectors)
    np.testing.assert_array_equal(*vectors)


def test_error_in_one_seeded_worker_stops_the_others(zipf, monkeypatch):
    grow_buffers = synchronous._ReplicaWorker.grow_buffers

    def fail_in_third_worker(worker):
        if worker._index == 2:
            raise MemoryError
        grow_buffers(worker)

    monkeypatch.setattr(synchronous._ReplicaWorker, "grow_buffers", fail_in_third_worker)
    with pytest.raises(MemoryError):
        Word2Vec(zipf, epochs=1, vector_size=16, workers=4, seed=1)


@pytest.mark.parametrize("settings", [{}, {"seed": 1}, {"architecture": "positional"}])
def test_parallel_subword_loss_matches_single_worker(zipf, many_cores, settings):
    words = Corpus.from_ids([f"w{key}" for key in zipf.keys], zipf.ids, zipf.offsets)
    one, many = (Word2Vec(words, subwords=True, workers=n, epochs=3, vector_size=16, **settings) for n in (1, 8))
    assert many.history[-1].loss < 1.05 * one.history[-1].loss


@pytest.mark.parametrize("is_seeded", [False, True])
@pytest.mark.parametrize(
    ("document_count", "core_count", "expected"), [(9, 64, [1]), (30_000, 4, [4]), (30_000, 256, range(16, 128))]
)
def test_default_worker_count_grows_with_corpus(zipf, monkeypatch, is_seeded, document_count, core_count, expected):
    run = start_run(Word2Vec, zipf.take(range(document_count)), epochs=100)
    monkeypatch.setattr("firth.utils.resources.get_core_count", lambda: core_count)
    assert run.backend.plan_work(replace(run.objective.settings, workers=-1), is_seeded).workers in expected
