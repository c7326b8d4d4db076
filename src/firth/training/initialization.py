"""Initializing the weights from random values, pretrained vectors or a previous model, and freezing rows."""

import os

import numpy as np

from firth.readers.key_lists import load_keys
from firth.training.model_state import ModelState
from firth.training.objectives.objective import InitSpec, Objective
from firth.utils.errors import FirthError, UnknownKeyError
from firth.utils.messages import log_info
from firth.vectors import Vectors
from firth.vectors.geometry import iter_row_blocks, normalize_rows
from firth.vectors.importing import open_store

# For "vectors" and "contexts": a boolean mask of the words that start from a pretrained vector.
PretrainedMasks = dict[str, np.ndarray]

_MATRICES_BY_FREEZE_OPTION = {"wv": ("vectors",), "cv": ("contexts",), "known": ("vectors", "contexts")}


def load_initial_vectors(initial: object, vector_size: int) -> dict[str, Vectors]:
    """Load the `initial` option: None, a path, a model, `Vectors`, or gensim's vectors.

    The result has the key "vectors", and also "contexts" and "positions" if `initial` is a model that has them.
    """
    if initial is None:
        return {}
    contexts = None
    positions = None
    if isinstance(initial, str | os.PathLike):
        file = open_store(initial)
        vectors = Vectors.load(initial)
        if file:
            contexts = Vectors.load(initial, use="context") if "contexts" in file else None
            positions = file.get("positions")
    else:
        source = initial.wv if hasattr(initial, "fit") and hasattr(initial, "wv") else initial
        vectors = source if isinstance(source, Vectors) else Vectors.from_gensim(source)
        contexts = getattr(initial, "cv", None)
        if hasattr(initial, "state"):
            positions = initial.state.arrays.get("positions")
    if vectors.vector_size != vector_size:
        raise FirthError(
            f"The initial vectors have {vectors.vector_size} dimensions, and vector_size is {vector_size}. "
            "They must be equal."
        )
    matrices = {"vectors": vectors}
    if contexts is not None:
        matrices["contexts"] = contexts
    if positions is not None:
        matrices["positions"] = Vectors(range(len(positions)), positions)
    return matrices


def initialize_weights(
    objective: Objective, weights: np.ndarray, start: InitSpec, previous: ModelState | None, initial: dict[str, Vectors]
) -> PretrainedMasks:
    """Initialize the zeroed `weights`. Rows of the `previous` model override `initial`, which overrides random ones."""
    objective.initialize(weights, np.random.default_rng(start.seed), start, previous)
    matrices = objective.split_weights(weights)
    pretrained = _copy_word_vectors(objective, matrices, previous, initial)
    if "positions" in matrices:
        if previous:
            _copy_position_weights(previous.arrays["positions"], matrices["positions"])
        elif "positions" in initial:
            _copy_position_weights(initial["positions"].vectors, matrices["positions"])
    if objective.composer:
        sources = previous.vector_sets if previous else initial
        if sources:
            _copy_ngram_vectors(objective, sources["vectors"], matrices["ngrams"])
        objective.composer.initialize_word_rows(weights, pretrained["vectors"])
    return pretrained


def _copy_word_vectors(
    objective: Objective, matrices: dict[str, np.ndarray], previous: ModelState | None, initial: dict[str, Vectors]
) -> PretrainedMasks:
    keys = objective.metadata.vocabulary.keys.order
    pretrained = {name: np.zeros(len(keys), bool) for name in objective.get_word_rows()}
    if initial:
        source_rows = initial["vectors"].find_rows(keys)
        match_count = np.count_nonzero(source_rows >= 0)
        if not match_count:
            raise FirthError(
                "No key of the corpus has an initial vector. "
                f"Those look like {initial['vectors'].index_to_key[0]!r:.40}, and the corpus's like {keys[0]!r:.40}."
            )
        for name in pretrained:
            if name in initial:
                pretrained[name] = _copy_rows(initial[name], source_rows, matrices[name], objective.on_sphere)
        log_info(f"{match_count:,} of {len(keys):,} words start from the initial vectors.")
    if previous:
        for name, mask in pretrained.items():
            source = previous.vector_sets[name]
            source.validate()
            matrices[name][: len(source)] = source.vectors  # an update only appends to the vocabulary
            mask[: len(source)] = True
    return pretrained


def _copy_position_weights(source: np.ndarray, target: np.ndarray) -> None:
    """Align the centers of the windows. If `target` is wider, its extra positions copy the outermost source rows."""
    source_rows = np.arange(len(target)) + (len(source) - len(target)) // 2
    target[:] = source[np.clip(source_rows, 0, len(source) - 1)]


def _copy_ngram_vectors(objective: Objective, source: Vectors, target: np.ndarray) -> None:
    """Copy the vectors of the n-grams that `source` also has, if it has subwords."""
    ngrams = objective.metadata.ngrams
    subwords = source.subwords
    if not (ngrams and subwords):
        return
    assert ngrams.hashes is not None
    assert ngrams.rows is not None
    subwords.verify_checksum()
    source_rows = subwords.ngrams.find_rows(ngrams.hashes)
    for block in iter_row_blocks(len(source_rows), target.shape[1]):
        is_match = source_rows[block] >= 0
        target[ngrams.rows[block][is_match]] = subwords.matrix[source_rows[block][is_match]]


def _copy_rows(source: Vectors, source_rows: np.ndarray, target: np.ndarray, normalize: bool) -> np.ndarray:
    """Set `target[i]` to the vector at `source_rows[i]`, unless that is -1. Return the mask of the rows set."""
    source.validate()
    is_copied = source_rows >= 0
    if normalize:
        is_copied &= source.norms[source_rows] > 0
    target_rows = np.flatnonzero(is_copied)
    for block in iter_row_blocks(len(target_rows), source.vector_size):
        rows = source_rows[target_rows[block]]
        values = source.vectors[rows]
        if normalize:
            is_unit = abs(source.norms[rows, None] - 1) < 1e-5  # these rows are preserved bit for bit
            values = np.where(is_unit, values, normalize_rows(values))
        target[target_rows[block]] = values
    return is_copied


def compute_frozen_mask(objective: Objective, freeze: object, pretrained: PretrainedMasks) -> np.ndarray | None:
    """Convert the `freeze` option to a boolean mask of weight rows. Only pretrained vectors can be frozen.

    `freeze` is None, "wv", "cv", "known", a collection of keys, or the path of a file of keys.
    """
    if freeze is None:
        return None
    frozen = np.zeros(objective.layout.row_count, bool)
    if not isinstance(freeze, str):
        is_listed = _make_key_mask(objective, freeze, pretrained["vectors"])
        for name, rows in objective.get_word_rows().items():
            frozen[rows] = pretrained[name] & is_listed
        return frozen

    for name, rows in objective.get_word_rows().items():
        if name in _MATRICES_BY_FREEZE_OPTION[freeze]:
            frozen[rows] = pretrained[name]
    if not frozen.any():
        required = "a model that has context vectors" if freeze == "cv" else "vectors"
        raise FirthError(
            f'freeze="{freeze}" has nothing to keep. Give {required} as initial, or update a trained model.'
        )
    return frozen


def _make_key_mask(objective: Objective, freeze: object, is_pretrained: np.ndarray) -> np.ndarray:
    keys = load_keys(freeze)
    rows = objective.metadata.vocabulary.keys.find_rows(keys, objective.metadata.tokenizer)
    for key, row in zip(keys, rows.tolist(), strict=True):
        if row < 0:
            raise UnknownKeyError(f"Cannot freeze {key!r}: it is not in the vocabulary of this corpus.")
        if not is_pretrained[row]:
            raise FirthError(f"{key!r} starts with no vector, so freezing it would keep a random one.")
    mask = np.zeros(len(is_pretrained), bool)
    mask[rows] = True
    return mask
