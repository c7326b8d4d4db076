"""The keyword arguments of a model that are not settings: they control one run, and are not stored."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, NamedTuple, Self

from firth.options.reading import CORPUS_OPTIONS
from firth.training.settings import Keywords, Settings
from firth.utils.errors import FirthError
from firth.utils.validation import validate_choice, validate_float

FREEZE_MODES = ("wv", "cv", "known")


@dataclass(frozen=True, kw_only=True)
class ResumeOptions:
    """The options that may change when a run is resumed. Each field is a keyword argument and a flag."""

    checkpoint_seconds: float = 300
    """The interval between checkpoints."""
    device: Literal["cpu", "cuda"] | None = None
    """Train on the CPU, or with "cuda" on an NVIDIA GPU. By default the CPU, or a resumed run's own device."""
    ray: str | None = None
    """The address of a Ray cluster to train on; "auto" finds one, and "local" starts one on this machine."""

    def __post_init__(self) -> None:
        if self.checkpoint_seconds != float("inf"):
            validate_float(self.checkpoint_seconds, "checkpoint_seconds", 0)
        if not isinstance(self.ray, str | None) or self.ray == "":
            raise FirthError(f'ray must be an address such as "head:6379", or "local", not {self.ray!r:.60}.')
        if self.device is not None:
            validate_choice(self.device, "device", ("cpu", "cuda"))
        if self.device == "cuda" and self.ray:
            raise FirthError('device="cuda" does not support ray: a cluster trains on CPUs. Leave out one of the two.')


@dataclass(frozen=True, kw_only=True)
class RunOptions(ResumeOptions):
    """The options of a new run, with the types of the flags. Python may also pass lists, `Vectors` and models."""

    checkpoint: Path | None = None
    """A directory to save the run in, periodically and on Ctrl-C or SIGTERM, for `firth resume`."""
    vocabulary: Path | None = None
    """Train only these keys, whatever their counts; in a file, one per line."""
    initial: Path | None = None
    """A model or vectors from which to initialize the words that they contain."""
    freeze: str | None = None
    """The vectors to keep constant: wv, cv, known (every key that has an initial vector), or a file of keys."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vocabulary is not None and not _is_key_list(self.vocabulary):
            raise FirthError(f"vocabulary must be a list of keys, not {self.vocabulary!r:.60}.")
        if self.checkpoint is None and self.checkpoint_seconds != ResumeOptions.checkpoint_seconds:
            raise FirthError("checkpoint_seconds applies only with checkpoint. Pass a checkpoint directory too.")


def _is_key_list(value: object) -> bool:
    """Return whether `value` is an iterable of keys, or the path of a file of keys."""
    return isinstance(value, Iterable | os.PathLike) and not isinstance(value, str)


READER_OPTIONS = ("phrases", *CORPUS_OPTIONS)  # passed on to `Corpus`
RUN_OPTIONS = tuple(field.name for field in fields(RunOptions))
NON_SETTING_OPTIONS = (*READER_OPTIONS, *RUN_OPTIONS, "callback")


def validate_callback(callback: Callable[..., object] | None) -> None:
    if callback is not None and not callable(callback):
        raise FirthError(f"callback must be a function, not {callback!r:.60}.")


class TrainingRequest(NamedTuple):
    """A model's keyword arguments, validated and grouped."""

    keywords: Keywords  # all of them, as they were passed
    settings: Settings
    options: RunOptions
    callback: Callable[..., object] | None
    overridden: Collection[str]  # for an update: the names that it does not inherit from the model

    @classmethod
    def from_keywords(
        cls, settings_class: type[Settings], keywords: Keywords, overridden: Collection[str] = ()
    ) -> Self:
        settings = settings_class.from_keywords(keywords, NON_SETTING_OPTIONS)
        callback = keywords.get("callback")
        validate_callback(callback)
        options = RunOptions(**{name: value for name, value in keywords.items() if name in RUN_OPTIONS})
        if not (options.freeze is None or _is_key_list(options.freeze) or options.freeze in FREEZE_MODES):
            raise FirthError(f'freeze must be "wv", "cv", "known" or a list of keys, not {options.freeze!r:.60}.')
        return cls(keywords, settings, options, callback, overridden)
