# mypy: disable-error-code="assignment"
"""Gives calls that take `**options` an explicit signature, derived from the dataclasses that define the options.

A "parameters" dataclass inherits the fields of those dataclasses, and is never instantiated. The decorators copy its
signature to a function: for type checkers and editors through `ParamSpec`, and for `help` through `__signature__`.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Concatenate, ParamSpec, TypeVar

from firth.options.reading import CorpusOptions, Rule, SourceOptions
from firth.storage.outputs import PathLike
from firth.utils.keys import Key

P = ParamSpec("P")
ReturnT = TypeVar("ReturnT")
SelfT = TypeVar("SelfT")


@dataclass(frozen=True, kw_only=True)
class SourceParameters(SourceOptions):
    """`SourceOptions`, with the additional types that Python accepts and flags do not."""

    gap: str | float | timedelta | None = None


@dataclass(frozen=True, kw_only=True)
class ReaderParameters(SourceParameters, CorpusOptions):
    """`CorpusOptions`, with the additional types that Python accepts and flags do not."""

    tokenizer: Rule | Callable[[str], Iterable[Key]] | None = None  # a `Tokenizer` is such a callable
    stop_words: Iterable[Key] | PathLike | None = None


def function_signature(
    parameters_class: Callable[P, object], *, show_defaults: bool = True
) -> Callable[[Callable[..., ReturnT]], Callable[P, ReturnT]]:
    """Return a decorator that declares a function's `**options` to be the fields of `parameters_class`.

    With `show_defaults=False`, defaults are shown as `...`, for a call that does not use those of the dataclass.
    """

    def decorate(function: Callable[..., ReturnT]) -> Callable[..., ReturnT]:
        signature = inspect.signature(function)
        parameters = [
            parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD
        ]
        for option in inspect.signature(parameters_class).parameters.values():
            if option.kind is option.KEYWORD_ONLY and option.name not in signature.parameters:
                parameters.append(option if show_defaults else option.replace(default=...))
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return decorate


def method_signature(
    parameters_class: Callable[P, object], *, show_defaults: bool = True
) -> Callable[[Callable[Concatenate[SelfT, ...], ReturnT]], Callable[Concatenate[SelfT, P], ReturnT]]:
    """`function_signature` for a method. It differs only in its static type, which keeps `self`.

    The method must name its return class: mypy infers `Any` for a decorated method that returns `Self`.
    """
    return function_signature(parameters_class, show_defaults=show_defaults)  # type: ignore[arg-type]


def reject_unknown_options(function: Callable[..., object], names: Iterable[str]) -> None:
    """Raise Python's TypeError for any of `names` that the declared signature of `function` lacks."""
    parameters = inspect.signature(function).parameters
    for name in names:
        if name not in parameters:
            raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}")
