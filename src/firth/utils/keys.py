"""Keys: the strings and integers that identify tokens, items and documents."""

import re
import unicodedata
from collections.abc import Sequence
from typing import SupportsInt, cast

import numpy as np

from firth.utils.errors import FirthError
from firth.utils.messages import format_value

Key = str | int
_INTEGER = re.compile("0|-?[1-9][0-9]{0,30}")


def is_key(value: object) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


def to_plain_keys(keys: Sequence[object], noun: str = "key") -> list[Key]:
    """Convert a list of keys to exact `str` and `int`, which JSON can store. `noun` names a key in the error."""
    if set(map(type, keys)) <= {str, int}:
        return cast(list[Key], keys)
    plain_keys: list[Key] = []
    for key in keys:
        if not is_key(key):
            raise FirthError(
                f"A {noun} must be a string or an integer, not {format_value(key)} ({type(key).__name__})."
            )
        # str(key) would call a subclass's __str__, which for an Enum returns the name and not the value.
        plain_keys.append(str.__str__(key) if isinstance(key, str) else int(cast(SupportsInt, key)))
    return plain_keys


def list_key_variants(key: object) -> list[Key]:
    """List the other keys that print the same as `key`: 7 and "7", or the NFC and NFD forms of "é"."""
    if isinstance(key, str):
        if key.isascii():
            return [int(key)] if _INTEGER.fullmatch(key) else []
        forms = unicodedata.normalize("NFC", key), unicodedata.normalize("NFD", key)
        return [form for form in forms if form != key]
    if isinstance(key, float | np.floating) and key.is_integer() and abs(float(key)) <= 2**53:
        return [int(key), str(int(key))]  # pandas converts a column of ids to floats if one is missing
    return [str(key)] if is_key(key) else []


def fold_case(text: str) -> str:
    """Normalize `text` for case-insensitive comparison. "İ" becomes "i", without a combining dot."""
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i"))
