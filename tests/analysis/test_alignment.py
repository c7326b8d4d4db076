import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import FirthError, Vectors
from firth.analysis import align


@given(st.integers(0, 999), st.integers(1, 12))
def test_align_inverts_rotation_for_shared_and_unshared_keys(seed, vector_size):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(60, vector_size))
    second_keys = rng.permutation(np.arange(10, 60))
    rotation, _ = np.linalg.qr(rng.normal(size=(vector_size, vector_size)))
    first, second = align(Vectors(range(50), matrix[:50]), Vectors(second_keys, matrix[second_keys] @ rotation))
    np.testing.assert_allclose(first.vectors, matrix[:50], atol=1e-6)
    np.testing.assert_allclose(second.vectors, matrix[second_keys], atol=1e-4)


def test_align_matches_polar_decomposition(simulate_model):
    models = [simulate_model(seed) for seed in (1, 2, 3)]
    matrices = [model.vectors.astype(np.float64) for model in models]
    unit_matrices = [matrix / np.linalg.norm(matrix, axis=1, keepdims=True) for matrix in matrices]
    for aligned, matrix, unit_matrix in zip(align(models), matrices, unit_matrices, strict=True):
        product = unit_matrix.T @ unit_matrices[0]
        eigenvalues, eigenvectors = np.linalg.eigh(product.T @ product)
        polar_factor = product @ eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T  # M (MᵀM)^-½
        np.testing.assert_allclose(aligned.vectors, matrix @ polar_factor, atol=1e-4)


def test_align_preserves_inputs_and_counts(simulate_model):
    models = [simulate_model(seed) for seed in (1, 2, 3)]
    original_matrices = [model.vectors.copy() for model in models]
    for aligned, model, original in zip(align(models), models, original_matrices, strict=True):
        np.testing.assert_array_equal(model.vectors, original)
        np.testing.assert_array_equal(aligned.counts, model.counts)


def test_align_fits_only_anchors(simulate_model):
    first = simulate_model(1)
    second = first.with_matrix(np.concatenate([first.vectors[:50], -first.vectors[50:]]))
    _, aligned = align(first, second, anchors=[*first.index_to_key[:50], "unknown"])
    np.testing.assert_allclose(aligned.vectors, second.vectors, atol=1e-3)


def test_align_rejects_incompatible_models(simulate_model):
    model = simulate_model(1)
    other_language = simulate_model(2, [f"word{row}" if row < 40 else f"mot{row}" for row in range(3000)])
    for models, options, message in [
        ([model], {}, "two or more"),
        ([model, model.with_matrix(model.vectors[:, :10])], {}, r"different dimensions \(24 and 10\)"),
        ([model, other_language], {}, "share only 40 words"),
        ([model, model.with_matrix(0 * model.vectors)], {}, "share only 0 words"),
        ([model, model], {"anchors": ["word1"]}, "share only 1 of the anchors"),
    ]:
        with pytest.raises(FirthError, match=message):
            align(*models, **options)
