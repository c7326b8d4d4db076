"""Subsampling, windows and negative samples on the GPU."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import make_corpus_job, start_run

from firth import Word2Vec
from firth.training.sampling import compute_keep_probabilities, compute_negative_sampling_probabilities

pytest.importorskip("torch")
pytest.importorskip("triton")

from firth.training.gpu.backend import CudaBackend


def sample_job(corpus, chunks=None, **options):
    run = start_run(Word2Vec, corpus, CudaBackend(), vector_size=4, **options)
    executor = run.backend._executor
    job = make_corpus_job(run)
    if chunks is not None:
        job = job._replace(chunks=np.array(chunks))
    return run, executor.sampler.sample_job(job, executor.shape, executor.pass_count)


def list_pairs(job, radius):
    """Return (center word, context word, distance) for each pair."""
    words = job.words.tolist()
    masks = job.window_masks.cpu().numpy()
    return [
        (words[index], words[index + distance], distance)
        for distance in range(-radius, radius + 1)
        for index in np.flatnonzero(masks >> radius + distance & 1)
        if distance
    ]


@pytest.mark.parametrize("window", [1, 3, 15, 16, 24])
@settings(max_examples=4)
@given(documents=st.lists(st.lists(st.integers(0, 12), max_size=30), max_size=5), chunk_size=st.integers(4, 40))
def test_reordered_chunks_yield_the_pairs_of_whole_documents(window, documents, chunk_size):
    documents = [[0, 1] * 14, *documents]
    token_count = sum(map(len, documents))
    chunks = list(pairwise([*range(0, token_count, chunk_size), token_count]))
    run, job = sample_job(documents, chunks[::-1], min_count=2, window=window, shrink_windows=False)
    rows = {key: row for row, key in enumerate(run.objective.metadata.vocabulary.keys.order)}
    expected = Counter()
    for document in documents:
        words = list(enumerate(rows[token] for token in document if token in rows))
        expected.update(
            (center, context, j - i) for i, center in words for j, context in words if 0 < abs(i - j) <= window
        )
    assert Counter(list_pairs(job, window)) == expected


@pytest.mark.parametrize("dropout", [0, 0.25])
def test_context_probability_follows_distance_and_dropout(dropout):
    token_count = 6_000
    _, job = sample_job([list(range(50)) * (token_count // 50)], window=2, dropout=dropout)
    counts = Counter(distance for _, _, distance in list_pairs(job, 2))
    frequencies = [counts[distance] / token_count for distance in (-2, -1, 1, 2)]
    assert frequencies == pytest.approx((1 - dropout) * np.array([0.5, 1, 1, 0.5]), abs=0.025)


def sample_skewed_job():
    corpus = [np.random.default_rng(0).geometric(0.3, 30_000).clip(max=8).tolist()]
    run, job = sample_job(corpus, sample=0.02, window=1)
    return run.objective.metadata.vocabulary.counts, run.objective.settings, job


def test_subsampling_follows_keep_probabilities():
    counts, run_settings, job = sample_skewed_job()
    subsampled_counts = job.words[job.window_masks != 0].bincount().tolist()
    assert subsampled_counts == pytest.approx(counts * compute_keep_probabilities(counts, run_settings), rel=0.06)


def test_negative_samples_follow_their_distribution():
    counts, run_settings, job = sample_skewed_job()
    frequencies = job.negative_words.bincount() / len(job.negative_words)
    assert frequencies.tolist() == pytest.approx(
        compute_negative_sampling_probabilities(counts, run_settings), abs=0.01
    )
