"""The base class of all models: the user's options, and the state that training produced. It does not import Numba."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, Self

from firth.storage import store
from firth.storage.outputs import PathLike
from firth.training.history import Epoch
from firth.training.model_state import ModelMetadata, ModelState
from firth.training.request import NON_SETTING_OPTIONS, TrainingRequest
from firth.training.settings import Keywords, SettingsT, UnknownSettingError
from firth.utils.errors import FirthError
from firth.utils.gensim_hints import get_hint
from firth.vectors import Vectors

if TYPE_CHECKING:
    from firth.training.objectives.objective import Objective
    from firth.training.run import EpochHook, ReadyHook

# The ids of the models that any thread is training. A lock in each model would prevent pickling.
_training_ids: set[int] = set()
_training_ids_lock = threading.Lock()


class NoVectorsError(FirthError, AttributeError):
    """The model is untrained, or does not have the requested attribute."""


class Model(Generic[SettingsT]):
    """Implements options, training and saving for the model type that a subclass's `settings_class` describes."""

    settings_class: type[SettingsT]
    _no_contexts_message: ClassVar[str] = "This model has no context vectors."

    _result: ModelState[SettingsT] | None = None
    _loaded: ModelMetadata[SettingsT] | None = None  # if the model came from a file. `fit` reuses its reader options

    def __init__(self, corpus: object = None, **options: object) -> None:
        self._options: Keywords = {}
        self.set_params(**options)
        if corpus is not None:
            self.fit(corpus)

    @classmethod
    def from_state(cls, state: ModelState[SettingsT]) -> Self:
        """Wrap `state` in a model, as loading it from a file would."""
        model = cls(**state.metadata.user_options.settings)
        model._result = state
        model._loaded = state.metadata
        return model

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a model file like `firth.load`, but raise FirthError if it holds another model type."""
        file = store.Store(path, cls.settings_class.kind)
        return cls.from_state(ModelState.from_store(file, cls.settings_class))

    @classmethod
    def load_objective(cls) -> "type[Objective[SettingsT]]":
        """Import and return the model type's training code."""
        return cls.settings_class.load_objective()

    # Options

    def get_params(self, deep: bool = True) -> Keywords:
        """Return the settings and options as passed, with None for values that training chooses.

        `deep` is accepted for scikit-learn, and ignored.
        """
        return {field.name: field.default for field in fields(self.settings_class)} | self._options

    def set_params(self, **options: object) -> Self:
        """Change settings and options for the next `fit` or `update`.

        Args:
            **options: Any keyword arguments of the constructor.

        Returns:
            This model.

        Example:
            >>> model.set_params(window=10).fit("corpus.txt")
        """
        merged = self._options | options
        TrainingRequest.from_keywords(self.settings_class, merged)  # only to validate them
        self._options = merged
        return self

    @property
    def settings(self) -> SettingsT:
        """The settings. For a trained model, those of the last training, including the values that it chose."""
        if self._result:
            return self._result.metadata.settings
        return self.settings_class.from_keywords(self._options, NON_SETTING_OPTIONS)

    def __setattr__(self, name: str, value: object) -> None:
        is_option = name in NON_SETTING_OPTIONS or name in self.settings_class.__dataclass_fields__
        if is_option or get_hint("setting", name):
            raise NoVectorsError(f"Setting model.{name} would have no effect. Use model.set_params({name}=...).")
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        """Expose each setting as an attribute, and suggest a replacement for a name from gensim."""
        attribute = getattr(type(self), name, None)
        if isinstance(attribute, property):
            # Python calls __getattr__ when a property raises AttributeError. Raise that more specific error again.
            return attribute.__get__(self)
        if any(field.name == name for field in fields(self.settings_class)):
            return getattr(self.settings, name)
        hint = get_hint("model", name)
        if not hint and not name.startswith("_") and hasattr(Vectors, name):
            hint = f"model.wv.{name}"
        suggestion = f" Use {hint}." if hint else ""
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.{suggestion}")

    # Results

    @property
    def trained(self) -> bool:
        return self._result is not None

    @property
    def state(self) -> ModelState[SettingsT]:
        """The metadata and weights of the last training."""
        if self._result is None:
            raise NoVectorsError("This model is not trained yet. Call fit(corpus) first.")
        return self._result

    @property
    def wv(self) -> Vectors:
        """The word vectors."""
        return self.state.vector_sets["vectors"]

    @property
    def cv(self) -> Vectors:
        """The context vectors: the second vector of each word, which training pairs with the word vectors."""
        if "contexts" not in self.state.vector_sets:
            raise NoVectorsError(self._no_contexts_message)
        return self.state.vector_sets["contexts"]

    @property
    def history(self) -> list[Epoch]:
        """The loss and the duration of each epoch, including those of updates."""
        return self.state.metadata.history

    @property
    def corpus(self) -> dict[str, int]:
        """The counts of "documents" and "tokens" trained on, and of tokens "dropped" from the vocabulary."""
        return self.state.metadata.totals

    def combined(self) -> Vectors:
        """Add the word vectors and the context vectors.

        Returns:
            New vectors, with the keys of `wv`.

        Example:
            >>> model.combined().most_similar("queen")
        """
        return self.wv.plus(self.cv)

    def save(
        self, path: PathLike, *, previews: bool | None = None, rare_counts: bool | None = None, overwrite: bool = False
    ) -> None:
        """Write the model to one file, atomically.

        Args:
            path: The file to write.
            previews: Whether to store the start of each document. By default, the setting of this name.
            rare_counts: Whether to store the counts of tokens that have no vector. By default, the setting.
            overwrite: Whether to replace an existing file that is not a model.

        Example:
            >>> model.save("model.firth")
        """
        metadata = self.state.metadata
        entries = self.state.to_entries(previews=previews, rare_counts=rare_counts)
        if previews is None:
            metadata.log_unsaved_previews()
        store.write(path, metadata.settings.kind, entries, metadata.inputs, overwrite=overwrite)

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError("A model cannot be indexed. Use model.wv[key].")

    def __repr__(self) -> str:
        status = f"{len(self.wv):,} keys" if self.trained else "not trained"
        return f"<{type(self).__name__}: {status}, {self.settings.vector_size} dimensions>"

    # Training

    def fit(self, corpus: object, y: object = None, **unexpected: NoReturn) -> Self:
        """Train from scratch. If training fails, the model is unchanged.

        Args:
            corpus: A path, a glob, an iterable of texts or of token lists, a table, or a `Corpus`.
            y: Accepted for scikit-learn, and ignored.
            **unexpected: Not allowed. Options belong in the constructor or in `set_params`.

        Returns:
            This model.

        Example:
            >>> model = firth.Word2Vec(vector_size=50).fit("corpus.txt")
        """
        if unexpected:
            raise UnknownSettingError(f"fit takes no options. Use set_params({min(unexpected)}=...) first.")
        return self.run_fit(corpus)

    def update(self, corpus: object, **options: object) -> Self:
        """Train on more text. Existing rows keep their indices, and new words and documents are appended.

        Args:
            corpus: The new text, in any form that `fit` accepts.
            **options: Keyword arguments of the constructor, for this update only. The model's own settings and reader
                options are the defaults. Those that define its weights, such as `vector_size`, cannot change.

        Returns:
            This model.

        Example:
            >>> model.update("more.txt", epochs=5)
        """
        return self.run_update(corpus, options)

    def run_fit(self, corpus: object, output: PathLike | None = None, on_ready: "ReadyHook | None" = None) -> Self:
        """Implement `fit`. `output` and `on_ready` are passed to `firth.training.run.train_model`."""
        with self._lock_for_training():
            keywords = dict(self._options)
            if self._loaded and self._loaded.user_options.closed:
                keywords.setdefault("vocabulary", self._loaded.vocabulary.keys.order)
            self._train(corpus, TrainingRequest.from_keywords(self.settings_class, keywords), None, output, on_ready)
        return self

    def run_update(
        self, corpus: object, options: Keywords, output: PathLike | None = None, on_ready: "ReadyHook | None" = None
    ) -> Self:
        """Implement `update`. `output` and `on_ready` are passed to `firth.training.run.train_model`."""
        from firth.training.metadata import get_update_options

        with self._lock_for_training():
            metadata = self.state.metadata
            original_settings = self.settings_class.from_keywords(metadata.user_options.settings)
            # These include the changes of `set_params`.
            current_settings = self.settings_class.from_keywords(self._options, NON_SETTING_OPTIONS)
            overrides = current_settings.get_differences(original_settings) | options
            keywords = get_update_options(metadata, overrides)
            if "device" in self._options and not options.get("ray"):  # never fall back to the CPU silently
                keywords.setdefault("device", self._options["device"])
            if "previews" not in options:
                metadata.log_unsaved_previews()
            request = TrainingRequest.from_keywords(self.settings_class, keywords, overrides)
            self._train(corpus, request, self.state, output, on_ready)
        return self

    def _train(
        self,
        corpus: object,
        request: TrainingRequest,
        previous: ModelState[SettingsT] | None,
        output: PathLike | None,
        on_ready: "ReadyHook | None",
    ) -> None:
        from firth.training.run import train_model

        self._result = train_model(
            corpus,
            request,
            previous=previous,
            template=self._loaded,
            output=output,
            on_ready=on_ready,
            on_epoch=self.make_epoch_hook(request.callback),
        )

    @classmethod
    def make_epoch_hook(cls, callback: Callable[[Self], object] | None) -> "EpochHook | None":
        """Adapt the user's `callback`, which takes a model, to take a `ModelState`."""
        if not callback:
            return None
        return lambda state: callback(cls.from_state(state))

    @contextmanager
    def _lock_for_training(self) -> Iterator[None]:
        """Raise FirthError if another call is training this model."""
        with _training_ids_lock:
            if id(self) in _training_ids:
                raise FirthError("This model is being trained already, and one of the two results would be lost.")
            _training_ids.add(id(self))
        try:
            yield
        finally:
            _training_ids.remove(id(self))
