# mypy: disable-error-code="assignment"
"""The parameters that all model types share. `firth.options.parameters` turns them into signatures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from firth.options.parameters import ReaderParameters
from firth.storage.outputs import PathLike
from firth.training.request import RunOptions
from firth.utils.keys import Key

if TYPE_CHECKING:
    from firth.corpus import Phrases


@dataclass(frozen=True, kw_only=True)
class ModelParameters(RunOptions, ReaderParameters):
    """The keyword arguments of a model other than its settings."""

    phrases: "Phrases | bool | None" = None
    """True to learn and join phrases, or the `Phrases` to join."""
    callback: Callable[..., object] | None = None
    """Called after each epoch with a copy of the model so far. Training stops if it returns True."""

    # These inherited options accept more types in Python than as flags.
    checkpoint: PathLike | None = None
    vocabulary: Iterable[Key] | PathLike | None = None
    initial: object = None
    freeze: Iterable[Key] | PathLike | None = None


@dataclass(frozen=True)
class TrainingParameters(ModelParameters):
    """`ModelParameters`, after the corpus."""

    corpus: object = None
    """A path, a glob, an iterable of texts or of token lists, a table, or a `Corpus`."""
