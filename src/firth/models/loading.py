"""Opens saved models and interrupted runs. `MODEL_TYPES` is the only list of the model types."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from firth.models.model import Model
from firth.options.parameters import function_signature
from firth.storage.header import MODEL, read_file_type
from firth.storage.outputs import PathLike
from firth.storage.store import Store
from firth.training.checkpoint import STATE_FILE, Checkpoint
from firth.training.model_state import ModelState
from firth.training.request import ResumeOptions, validate_callback
from firth.utils.errors import FirthError
from firth.vectors import Vectors

if TYPE_CHECKING:
    from firth.training.run import ReadyHook

# Maps `Settings.kind` to the model class, which is imported on first use.
MODEL_TYPES = {
    "word2vec": "firth.models.word2vec:Word2Vec",
    "spherical": "firth.models.spherical:Spherical",
    "doc2vec": "firth.models.doc2vec:Doc2Vec",
}


def get_model_class(model_type: str) -> type[Model]:
    return resolve_name(MODEL_TYPES[model_type])


def _get_stored_class(model_type: str, path: Path) -> type[Model]:
    if model_type not in MODEL_TYPES:
        raise FirthError(
            f"{path} holds a model of the type {model_type!r:.40}, which this version does not know. Upgrade Firth."
        )
    return get_model_class(model_type)


def load(path: PathLike) -> Any:
    """Open a saved model.

    Args:
        path: A model file; or a checkpoint directory, for the model as of its last checkpoint.

    Returns:
        A `Word2Vec`, `Spherical` or `Doc2Vec`, according to the file.

    Example:
        >>> firth.load("model.firth").wv.most_similar("queen")
    """
    path = Path(path).expanduser()
    if path.is_dir():
        return _load_checkpoint(path)
    if read_file_type(path) is None:
        path.open("rb").close()  # if the file is missing or unreadable, OSError is the better message
        raise FirthError(
            f"{path} is not a Firth model. A file of vectors alone opens with Vectors.load, "
            "and can be trained further as initial vectors (--initial)."
        )
    file = Store(path, MODEL)
    model_class = _get_stored_class(file.kind, path)
    return model_class.from_state(ModelState.from_store(file, model_class.settings_class))


def _load_checkpoint(directory: Path) -> Model:
    checkpoint = Checkpoint(directory)
    model_class = _get_stored_class(checkpoint.get_model_type(), directory)
    if checkpoint.has_result:
        return model_class.from_state(checkpoint.load_result(model_class.settings_class))
    objective_class = model_class.load_objective()
    metadata, saved_weights, frozen, _ = checkpoint.load(objective_class)
    objective = objective_class(metadata)
    weights = saved_weights.copy()
    objective.postprocess_weights(weights, frozen)
    return model_class.from_state(ModelState.from_weights(metadata, objective.split_weights(weights)))


@dataclass(frozen=True)
class ResumeParameters(ResumeOptions):
    """The signature of `resume`."""

    folder: PathLike
    _: KW_ONLY
    callback: Callable[..., object] | None = None


@function_signature(ResumeParameters)
def resume(folder: PathLike, *, callback: Callable[..., object] | None = None, **options: Any) -> Any:
    """Finish an interrupted run, on its original schedule.

    Args:
        folder: The checkpoint directory.
        callback: Called after each epoch with a copy of the model so far. Training stops if it returns True.
        **options: The fields of `ResumeOptions`: `checkpoint_seconds`, `device` and `ray`.

    Returns:
        The trained `Word2Vec`, `Spherical` or `Doc2Vec`.

    Example:
        >>> firth.resume("run").save("model.firth")
    """
    validate_callback(callback)
    with Checkpoint(folder).lock() as checkpoint:
        return resume_checkpoint(checkpoint, ResumeOptions(**options), callback)


def resume_checkpoint(
    checkpoint: Checkpoint,
    options: ResumeOptions,
    callback: Callable[..., object] | None = None,
    on_ready: "ReadyHook | None" = None,
) -> Model:
    """Implement `resume`, for a checkpoint whose lock the caller holds."""
    from firth.training.run import resume_training

    model_class = _get_stored_class(checkpoint.get_model_type(), checkpoint.directory)
    on_epoch = model_class.make_epoch_hook(callback)
    state = resume_training(checkpoint, model_class.settings_class, options, on_ready=on_ready, on_epoch=on_epoch)
    return model_class.from_state(state)


def verify(path: PathLike) -> None:
    """Read a file or a checkpoint completely, and check its checksums and its structure.

    Args:
        path: A model, vector, corpus or phrase file in Firth's format, or a checkpoint directory.

    Raises:
        FirthError: If any part is corrupt.

    Example:
        >>> firth.verify("model.firth")
    """
    path = Path(path).expanduser()
    if path.is_dir() or path.name == STATE_FILE:
        directory = path if path.is_dir() else path.parent
        load(directory)
        Checkpoint(directory).verify()
        return
    file = Store(path)
    file.verify()
    if file.kind in ("corpus", "phrases"):
        from firth.corpus import Corpus, Phrases

        (Corpus if file.kind == "corpus" else Phrases).load(path)
        return
    all_vectors = [Vectors.load(path)] if file.kind == "vectors" else load(path).state.vector_sets.values()
    for vectors in all_vectors:
        vectors.validate()
        _ = vectors.key_to_index, vectors.tokenizer  # these lazy properties validate their entries
