"""Argument validation. A validator returns the value as a built-in type, or raises FirthError naming the parameter."""

import codecs
import math
from numbers import Integral, Real
from typing import Any, cast, get_args

from firth.utils.errors import FirthError
from firth.utils.messages import format_value

_MAX_MAGNITUDE = 1e308  # rejects infinity, and integers that overflow a float


def validate_int(value: object, name: str, minimum: float = 0, maximum: float = math.inf) -> int:
    return int(_validate_number(value, name, Integral, minimum, maximum))


def validate_float(value: object, name: str, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    return float(_validate_number(value, name, Real, minimum, maximum))


def _validate_number(value: object, name: str, number_type: type, minimum: float, maximum: float) -> float:
    """Both bounds are inclusive. A bool is not accepted as a number."""
    if isinstance(value, number_type) and not isinstance(value, bool):
        # A comparison with a NumPy scalar would round the bounds to its dtype.
        number = cast(float, value.item() if hasattr(value, "item") else value)
        if minimum <= number <= maximum and abs(number) < _MAX_MAGNITUDE:
            return number
    expected = "an integer" if number_type is Integral else "a finite number"
    if maximum < math.inf:
        expected += f" from {minimum:,} to {maximum:,}"
    elif minimum > -math.inf:
        expected += f", {minimum:,} or more"
    raise FirthError(f"{name} must be {expected}, not {format_value(value)}.")


def validate_choice(value: object, name: str, choices: Any) -> Any:
    """Return the element of `choices`, a `Literal` type or a collection, that equals `value`."""
    allowed = get_args(choices) or tuple(choices)
    is_array = bool(getattr(value, "shape", ()))  # `in` would compare it element by element
    if is_array or value not in allowed:
        raise FirthError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {format_value(value)}.")
    return allowed[allowed.index(value)]


def validate_decoding(encoding: str | None, unicode_errors: str | None) -> None:
    """Raise unless Python has the text codec `encoding` and the error handler `unicode_errors`. None is the default."""
    try:
        "text".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise FirthError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error
    try:
        codecs.lookup_error("strict" if unicode_errors is None else unicode_errors)
    except (LookupError, TypeError, ValueError) as error:
        raise FirthError(f"Unknown unicode_errors {unicode_errors!r}. Try replace or backslashreplace.") from error
