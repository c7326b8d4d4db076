"""Shows `help` the keyword options that a `TypedDict` declares: the search filters, and those of `with_names`."""

import inspect
from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar, get_args

from firth.options.vectors import VectorOptions

_Method = TypeVar("_Method", bound=Callable[..., object])


class NameKeywords(TypedDict, total=False):
    """The argument types of `Vectors.with_names`. `VectorOptions` has the defaults, descriptions and validation."""

    name_columns: Sequence[str | int] | None
    delimiter: str | None
    quotes: bool | None
    encoding: str
    unicode_errors: str


def expand_keywords(method: _Method) -> _Method:
    """Replace `**name: Unpack[SomeTypedDict]` by keyword-only parameters in the signature that `help` shows."""
    signature = inspect.signature(method)
    *parameters, variadic = signature.parameters.values()
    (keywords,) = get_args(variadic.annotation)
    for name, annotation in keywords.__annotations__.items():
        default = getattr(VectorOptions, name, None)  # every search filter defaults to None
        parameters.append(inspect.Parameter(name, variadic.KEYWORD_ONLY, default=default, annotation=annotation))
    vars(method)["__signature__"] = signature.replace(parameters=parameters)
    return method
