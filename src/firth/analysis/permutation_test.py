"""A permutation test of whether a word's mean context embedding differs between periods, and q-values for it."""

from typing import NamedTuple

import numpy as np

from firth.analysis.context_embeddings import ContextEmbeddings

PERMUTATION_COUNT = 100  # per word. The null distribution pools all words' permutations, which resolves its tail
_EPSILON = 1e-9
_MIN_NULL_DEVIATION = 0.01  # avoids division by zero for a word whose contexts are all identical


class PermutationResult(NamedTuple):
    """One word's statistics. All arrays but `null_statistics` have one element per pair of periods."""

    pairs: tuple[np.ndarray, np.ndarray]  # the first and the second period of each pair
    squared_gaps: np.ndarray  # the squared Euclidean distance between the two mean embeddings
    sampling_variances: np.ndarray  # the expectation of `squared_gaps` under the null hypothesis
    scales: np.ndarray  # `squared_gaps - sampling_variances` if the two means were orthogonal
    null_statistics: np.ndarray  # per permutation, the test statistic's maximum over the pairs

    @property
    def distances(self) -> np.ndarray:
        """The cosine distance of the means, corrected for sampling variance. Exact if their norms are equal."""
        return np.clip((self.squared_gaps - self.sampling_variances) / self.scales, 0, 2)

    def standardize(self, statistics: np.ndarray) -> np.ndarray:
        """Convert test statistics to z-scores under this word's null distribution."""
        return (statistics - self.null_statistics.mean()) / max(self.null_statistics.std(), _MIN_NULL_DEVIATION)

    def compute_score(self, baseline_distances: np.ndarray) -> tuple[float, int]:
        """Return the highest z-score by which a pair exceeds its baseline distance, and the index of that pair."""
        statistics = _compute_statistics(self.squared_gaps, self.sampling_variances, baseline_distances * self.scales)
        return float(self.standardize(statistics.max())), int(statistics.argmax())


def run_permutation_test(
    embeddings: ContextEmbeddings, periods: np.ndarray, rng: np.random.Generator
) -> PermutationResult:
    """Compare all pairs of `periods`, with the observed period labels and with random permutations of them.

    Only chunks that contain the word are permuted, so a period's sample size is constant and frequency has no effect.
    """
    is_included = np.isin(embeddings.periods, periods)
    vectors = embeddings.vectors[is_included]
    observed_labels = embeddings.periods[is_included]
    permuted_labels = rng.permuted(np.tile(observed_labels, (PERMUTATION_COUNT, 1)), axis=1)
    labelings = np.vstack([observed_labels, permuted_labels])  # row 0 is the observed one, here and below

    weights = (labelings[:, None] == periods[:, None]).astype(np.float32)  # (labeling, period, chunk)
    sample_sizes = weights[0].sum(axis=1)
    weights /= sample_sizes[:, None]
    means = (weights.reshape(-1, len(vectors)) @ vectors).reshape(len(labelings), len(periods), -1)
    dot_products = means @ means.mT
    squared_norms = dot_products.diagonal(axis1=1, axis2=2)
    variances = np.maximum(weights @ np.vecdot(vectors, vectors) - squared_norms, 0)
    squared_standard_errors = variances / (sample_sizes - 1)

    first, second = np.triu_indices(len(periods), 1)
    sampling_variances = squared_standard_errors[:, first] + squared_standard_errors[:, second]
    squared_norm_sums = squared_norms[:, first] + squared_norms[:, second]
    squared_gaps = np.maximum(squared_norm_sums - 2 * dot_products[:, first, second], 0)
    return PermutationResult(
        pairs=(periods[first], periods[second]),
        squared_gaps=squared_gaps[0].copy(),  # a view would keep all permutations in memory
        sampling_variances=sampling_variances[0].copy(),
        scales=np.maximum(squared_norm_sums[0] - sampling_variances[0], _EPSILON),
        null_statistics=_compute_statistics(squared_gaps[1:], sampling_variances[1:], 0).max(axis=1),
    )


def _compute_statistics(
    squared_gaps: np.ndarray, sampling_variances: np.ndarray, squared_baselines: np.ndarray | int
) -> np.ndarray:
    """Return observed minus expected gap, in standard errors. Square roots make the distribution closer to normal."""
    expected_gaps = np.sqrt(sampling_variances + squared_baselines)
    return (np.sqrt(squared_gaps) - expected_gaps) / np.sqrt(sampling_variances + _EPSILON)


def compute_q_values(scores: np.ndarray, null_scores: np.ndarray) -> np.ndarray:
    """Return for each score the lowest false discovery rate at which it is significant (Benjamini-Hochberg)."""
    at_least_as_high = len(null_scores) - np.sort(null_scores).searchsorted(scores)
    p_values = (1 + at_least_as_high) / (1 + len(null_scores))
    descending = np.argsort(-p_values, kind="stable")
    ranks = np.arange(len(scores), 0, -1)
    q_values = np.empty(len(scores))
    q_values[descending] = np.minimum.accumulate(p_values[descending] * len(scores) / ranks)
    return q_values


def estimate_cosines(first: ContextEmbeddings, second: ContextEmbeddings, chunk_weights: np.ndarray) -> np.ndarray:
    """Return the cosine of two words' weighted mean embeddings, for each row of `chunk_weights`.

    Sampling noise inflates the norm of a mean, which biases the cosines of rare words toward 0. Omitting the product
    of each chunk with itself removes that bias, but the estimate can then exceed 1.
    """

    def estimate_dot_product(left: ContextEmbeddings, right: ContextEmbeddings) -> np.ndarray:
        is_distinct = left.chunks[:, None] != right.chunks
        left_weights = chunk_weights[:, left.chunks]
        right_weights = chunk_weights[:, right.chunks]
        total_weights = np.vecdot(left_weights @ is_distinct, right_weights)
        products = left.vectors @ right.vectors.T * is_distinct
        return np.vecdot(left_weights @ products, right_weights) / np.where(total_weights > 0, total_weights, np.nan)

    first_squared_norms = np.maximum(estimate_dot_product(first, first), _EPSILON)
    second_squared_norms = np.maximum(estimate_dot_product(second, second), _EPSILON)
    cosines = estimate_dot_product(first, second) / np.sqrt(first_squared_norms * second_squared_norms)
    return np.clip(cosines, -2, 2)
