"""Orthogonal Procrustes alignment of several models' vector spaces.

Training determines vectors only up to a rotation, so coordinates of different models are not comparable until aligned.
"""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from firth.utils.errors import FirthError
from firth.vectors import Key, Vectors, geometry
from firth.vectors.inputs import to_vectors

_MIN_SHARED_KEYS = 100  # or a tenth of the smallest vocabulary, if that is less


def align(*models: object, anchors: Iterable[Key] | None = None) -> list[Vectors]:
    """Rotate each model's word vectors onto the first model's. The inputs are not modified.

    The rotation applies to every word, shared or not, and preserves all norms and cosines within a model.

    Args:
        *models: Two or more models, `Vectors` or paths; or one list of them.
        anchors: Fit the rotation to these words only. By default, to all words that the models share.

    Returns:
        One `Vectors` per model, in the first model's coordinates.

    Example:
        ```python
        old, new = firth.align("1950s.firth", "2020s.firth")
        new.similar_by_vector(old["wireless"])
        ```
    """
    sources = models[0] if len(models) == 1 and isinstance(models[0], list | tuple) else models
    if len(sources) < 2:
        raise FirthError(f"Alignment needs two or more models, not {len(sources)}.")
    spaces = [to_vectors(source) for source in sources]
    shared_rows = find_shared_rows(spaces, anchors)
    target = spaces[0].get_unit_vectors(shared_rows[0])
    aligned = [copy(spaces[0])]
    for vectors, rows in zip(spaces[1:], shared_rows[1:], strict=True):
        rotation = fit_rotation(vectors.get_unit_vectors(rows), target)
        aligned.append(vectors.apply_transform(rotation.__rmatmul__))  # matrix -> matrix @ rotation
    for vectors in aligned:  # `save` refuses to overwrite the files in `inputs`
        vectors.inputs = vectors.inputs.union(*(space.inputs for space in spaces))
    return aligned


def fit_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the orthogonal R that minimizes |source R - target|: R = U Vᵀ, where sourceᵀ target = U S Vᵀ."""
    blocks = geometry.iter_row_blocks(*source.shape)
    cross_covariance = sum(source[rows].T.astype(np.float64) @ target[rows] for rows in blocks)
    u, _, v_transposed = np.linalg.svd(cross_covariance)
    return (u @ v_transposed).astype(np.float32)


def find_shared_rows(spaces: Sequence[Vectors], anchors: Iterable[Key] | None = None) -> np.ndarray:
    """Return the row indices, shaped (space, key), of the keys that have a nonzero vector in all `spaces`.

    Only `anchors` are considered, if given. Raises `FirthError` if too few keys remain to fit a rotation.
    """
    first = spaces[0]
    vector_sizes = [vectors.vector_size for vectors in spaces]
    if len(set(vector_sizes)) > 1:
        raise FirthError(
            f"The models have different dimensions ({' and '.join(map(str, vector_sizes))}), so they cannot be "
            "aligned. Train them with the same vector_size."
        )
    if anchors is None:
        keys = first.index_to_key
    else:
        anchor_rows = dict.fromkeys(first.get_rows(anchors, skip_unknown=True))
        keys = [first.index_to_key[row] for row in anchor_rows]
    rows = np.array([vectors.find_rows(keys, typed=False) for vectors in spaces])  # -1 for a missing key
    rows = rows[:, (rows >= 0).all(axis=0)]
    is_nonzero = [vectors.norms[rows[index]] > 0 for index, vectors in enumerate(spaces)]
    rows = rows[:, np.all(is_nonzero, axis=0)]

    required_count = first.vector_size + 1  # fewer keys leave the rotation underdetermined
    if anchors is None:  # unrelated vocabularies can share a few keys by coincidence
        required_count = max(required_count, min(_MIN_SHARED_KEYS, min(map(len, spaces)) // 10))
    shared_count = rows.shape[1]
    if shared_count < required_count:
        noun = "words" if anchors is None else "of the anchors"
        remedy = "Use the same language and tokenizer, more text" if anchors is None else "Give more anchors"
        raise FirthError(
            f"The models share only {shared_count:,} {noun}, and aligning {first.vector_size} dimensions needs at "
            f"least {required_count:,}. {remedy}, or train with a smaller vector_size."
        )
    return rows
