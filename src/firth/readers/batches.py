"""Rows and columns of a table, together with their locations for error messages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firth.utils.errors import FirthError
from firth.utils.messages import format_option, format_value

NA_VALUES = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N", "#DIV/0!"}
TIME_ROLE = "time"
# Server logs write "-" and MySQL writes a zero date for a missing time. In other columns these are valid ids.
NA_TIMES = NA_VALUES | {"-", "0000-00-00", "0000-00-00 00:00", "0000-00-00 00:00:00", "0000-00-00T00:00:00"}


class Location(NamedTuple):
    source_name: str
    unit: str
    position: int

    def __str__(self) -> str:
        return f"{self.source_name}, {self.unit} {self.position:,}"


class RowBatch(NamedTuple):
    columns: Sequence[Any]  # Arrow arrays, or any columns that `arrays.values_of` accepts
    source_name: str
    positions: Sequence[int] | np.ndarray  # the 1-based line or row number of each row
    unit: str  # "line" or "row"

    def locate(self, row: int) -> Location:
        return Location(self.source_name, self.unit, self.positions[row])


class Column(NamedTuple):
    values: pa.ChunkedArray
    role: str  # what messages call one value, such as "weight"
    locate: Callable[[int], Location]
    delimiter: str = ""  # of its file
    name: str = ""
    is_skippable: bool = False  # whether its reader has the option skip_missing

    def reject(self, is_invalid: np.ndarray, cause: str) -> None:
        """Raise for the first row that `is_invalid` marks, if there is one."""
        if not is_invalid.any():
            return
        value = self.values[row := int(is_invalid.argmax())].as_py()
        text = "" if value is None or value != value else str(value).strip()
        if self.is_skippable and text in (NA_TIMES if self.role == TIME_ROLE else NA_VALUES):
            keep = f" If {text!r} is a real id, use {format_option('keep_na', True)}." * bool(text and not cause)
            skip = f"To skip such rows, use {format_option('skip_missing', True)}."
            raise FirthError(f"{self.locate(row)} has no {self.role}. {skip}{keep}")
        raise FirthError(f"{self.locate(row)}: the {self.role} {format_value(text)} {cause}")


def find_missing(values: pa.Array | pa.ChunkedArray, na_values: Iterable[str]) -> np.ndarray:
    """Return a mask of the nulls, the NaNs, and the strings that are in `na_values` apart from surrounding spaces."""
    is_missing = to_numpy(pc.is_null(values, nan_is_null=True))
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        alternatives = "|".join(rf"\Q{value}\E" for value in na_values)
        matches = pc.match_substring_regex(values, rf"^[\s\pZ]*(?:{alternatives})[\s\pZ]*$")
        is_missing |= to_numpy(matches.fill_null(True) if values.null_count else matches)
    return is_missing


def to_numpy(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Convert numbers or booleans without nulls. Arrow's own `to_numpy` imports pandas, which takes up to a second."""
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in getattr(values, "chunks", [values])])
