from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firth.analysis.context_embeddings import ContextEmbeddings
from firth.analysis.permutation_test import compute_q_values, estimate_cosines, run_permutation_test

SCORES = st.lists(st.integers(0, 20), min_size=1, max_size=30)


def test_statistics_match_reference_formulas():
    rng = np.random.default_rng(0)
    periods = np.repeat([0, 1, 2, 3], [6, 2, 9, 7])
    vectors = rng.normal(size=(len(periods), 5)) + periods[:, None] + 1
    embeddings = ContextEmbeddings(vectors.astype(np.float32), periods, np.arange(24))
    result = run_permutation_test(embeddings, np.array([0, 2, 3]), rng)
    for index, pair in enumerate(combinations([0, 2, 3], 2)):
        groups = [vectors[periods == period] for period in pair]
        unbiased_squared_norms = [np.mean([x @ y for x, y in combinations(group, 2)]) for group in groups]
        cosine = 2 * groups[0].mean(axis=0) @ groups[1].mean(axis=0) / sum(unbiased_squared_norms)
        variance = sum(group.var(axis=0, ddof=1).sum() / len(group) for group in groups)
        assert result.distances[index] == pytest.approx(max(0, 1 - cosine), abs=1e-4)
        assert result.sampling_variances[index] == pytest.approx(variance, rel=1e-4)


def test_cosine_estimate_corrects_for_sampling_noise():
    def estimate(seed):
        samples = 1 + 2 * np.random.default_rng(seed).normal(size=(2, 12, 300))
        first, second = (ContextEmbeddings(vectors, np.zeros(12), np.arange(12)) for vectors in samples)
        return estimate_cosines(first, second, np.ones((1, 12)))[0]

    # The true cosine is 1. The uncorrected cosine of the sample means is 0.75.
    assert np.mean([estimate(seed) for seed in range(5)]) > 0.93


@settings(max_examples=30, deadline=None, derandomize=True)
@given(SCORES, SCORES)
def test_q_values_match_benjamini_hochberg(scores, null_scores):
    p_values = [(1 + sum(null >= score for null in null_scores)) / (1 + len(null_scores)) for score in scores]
    adjusted = {p: p * len(p_values) / sum(other <= p for other in p_values) for p in p_values}
    expected = [min(rate for threshold, rate in adjusted.items() if threshold >= p) for p in p_values]
    assert compute_q_values(np.array(scores), np.array(null_scores)) == pytest.approx(expected)
