"""Event times: numbers, timestamps, or dates and clock times in common formats."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firth.options.reading import TICKS_PER_SECOND, SourceOptions, parse_gap
from firth.readers.batches import NA_TIMES, Column, find_missing, to_numpy
from firth.readers.numbers import is_number, parse_numbers
from firth.utils.errors import FirthError
from firth.utils.messages import format_option

_MICROSECONDS = 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Dates and clock times each have few distinct values, so splitting them lets `strptime` handle millions of rows.
_PARTS = (
    r"^\[?(?P<date>.*?)(?:(?:t|:|,? +(?:at )?)"
    r"(?:(?P<clock>\d\d?(?:[:.]\d\d){1,2})(?:[.,](?P<fraction>\d+))? ?(?P<half>[ap]m)?|(?P<hour>\d\d? ?[ap]m))"
    r" ?(?P<utc>z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?\]?$"
)
_CLOCK_FORMATS = ("%H %M %S", "%H %M", "%H", "%I %M %S %p", "%I %M %p", "%I %p")
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = ["%d %m %Y", "%d %m %y"], ["%m %d %Y", "%m %d %y"], ["%y %m %d"]
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=[a-z]{3})[a-z]+")
_USE_DAYFIRST = (
    f"Use {format_option('dayfirst', True)} for day/month/year, "
    f"or {format_option('dayfirst', False)} for month/day/year."
)
_USE_TIME_FORMAT = f'Give its strptime format, such as "%y-%m-%d %H:%M", with {format_option("time_format")}.'
# Date formats that also parse as numbers, but whose numeric order is not chronological
_NUMERIC_DATE_FORMATS = (
    *(date + clock for date in ("%d%m%Y", "%m%d%Y") for clock in ("", "%H%M", "%H%M%S")),
    *("%m%Y", "%m.%Y", "%m,%Y", "%Y.%m"),
)
_NUMERIC_DATE_RANGE = np.array(["1900", "2100"], "datetime64[us]").astype(np.int64)
_NUMERIC_DATE_SAMPLE_SIZE = 100
_DIRECTIVE_WIDTHS = {"%Y": 4, "%G": 4, "%j": 3} | dict.fromkeys(
    ("%y", "%m", "%d", "%H", "%M", "%S", "%U", "%W", "%V"), 2
)
_WEEKDAY_DIRECTIVES = {"%a", "%A", "%u", "%w"}
_DAY_DIRECTIVES = {"%d", "%j", "%x", "%c"}
_FIRST_WEEKDAYS = {"%U": 0, "%W": 1, "%V": 1}  # for each week directive, as a value of %w


class Times(NamedTuple):
    values: np.ndarray
    ticks_per_second: float | None  # None for numbers of an unknown unit
    is_clock: bool = False  # whether the values are times of day; used only for a later `order_by` column

    def convert_gap(self, gap: str) -> float:
        """Return `gap` in the unit of `values`."""
        seconds = parse_gap(gap)
        if seconds is None and self.ticks_per_second:
            raise FirthError(f'gap={gap} needs a unit, as in "{gap}s", "{gap}m", "{gap}h" or "{gap}d".')
        if seconds is None or self.ticks_per_second:
            return float(gap) if seconds is None else seconds * (self.ticks_per_second or 1)
        latest = float(self.values.max())
        likely = next((unit for unit in ("s", "ms", "us") if latest < 1e11 * TICKS_PER_SECOND[unit]), "ns")
        raise FirthError(
            f"The times are numbers, such as {self.values.max()}, and gap={gap} needs their unit. For Unix times of "
            f"this size, use {format_option('time_unit', likely)}; the units are {', '.join(TICKS_PER_SECOND)}. "
            f"For dates such as 20240131, use {format_option('time_format')}. Or give gap as a plain number."
        )


def parse_times(column: Column, options: SourceOptions, is_primary: bool = True) -> Times:
    """Only the first `order_by` column follows `time_format`, and only a later one may hold bare clock times."""
    values = column.values
    column.reject(to_numpy(pc.is_null(values, nan_is_null=True)), "is missing.")
    if pa.types.is_temporal(values.type):
        is_clock = pa.types.is_time(values.type)
        unit = pa.time64("us") if is_clock else pa.timestamp("us", getattr(values.type, "tz", None))
        unit = pa.duration("us") if pa.types.is_duration(values.type) else unit
        return Times(to_numpy(values.cast(unit, safe=False).cast(pa.int64())), _MICROSECONDS, is_clock)
    if options.time_format and is_primary:
        texts = _to_text(values)
        if pa.types.is_floating(values.type) and "%f" not in options.time_format:
            _reject_lost_zeros(column, texts)
        parsed = _map_distinct(texts, _create_parser(options.time_format))
        column.reject(np.isnan(parsed), f"does not match time_format={options.time_format!r}.")
        return Times(parsed.astype(np.int64), _MICROSECONDS)
    if is_number(str(values[0].as_py()).strip()):
        numbers = parse_numbers(column, options, ("int64", "float64"))
        if options.time_unit is None:
            _reject_numeric_dates(column, numbers, is_primary)
        return Times(numbers, TICKS_PER_SECOND.get(options.time_unit))
    for zone in None, "UTC":  # ISO 8601, without and with an offset
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Times(to_numpy(values.cast(pa.timestamp("us", zone)).cast(pa.int64())), _MICROSECONDS)
    return _parse_common_formats(column, options.dayfirst, is_primary)


def _to_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast to strings. Floats that are all integers get no exponent."""
    if pa.types.is_floating(values.type):
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())
    return values.cast(pa.string())


def _reject_lost_zeros(column: Column, texts: pa.ChunkedArray) -> None:
    """Raise if floats differ in their number of decimals: 2023.1 beside 2023.11 may be January or October."""
    decimal_counts = to_numpy(pc.binary_length(pc.replace_substring_regex(texts, r"^[^.]*\.?", "")))
    column.reject(
        decimal_counts < decimal_counts.max(), "is a float that may have lost a final 0. Load the times as strings."
    )


def _create_parser(time_format: str) -> Callable[[str], float]:
    """Return a function from text to microseconds or NaN. It also applies the fields that `strptime` would ignore."""
    directives = re.findall("%.", time_format)
    has_day = not _DAY_DIRECTIVES.isdisjoint(directives)
    has_weekday = not _WEEKDAY_DIRECTIVES.isdisjoint(directives)
    week_directive = next((directive for directive in directives if directive in _FIRST_WEEKDAYS), None)
    if week_directive == "%V" and "%G" not in directives:
        raise FirthError(f"time_format={time_format!r} has the ISO week %V, which needs the ISO year %G.")
    if has_weekday and not (has_day or week_directive):
        raise FirthError(f"time_format={time_format!r} has a weekday, but no day (%d, %j) or week (%U, %W, %V).")

    # strptime applies AM and PM only to %I.
    formats = [time_format.replace("%H", "%I"), time_format] if "%p" in directives else [time_format]
    parse: Callable[[str], float] = partial(_parse_datetime, formats=formats)
    if week_directive and not (has_day or has_weekday):
        parse = partial(_parse_week, formats=formats, first_weekday=_FIRST_WEEKDAYS[week_directive])
    if "".join(directives) != time_format or not _DIRECTIVE_WIDTHS.keys() >= set(directives):
        return parse
    # A date that was stored as a number has lost its leading zero, and strptime would read 1012024 as 10 January.
    width = sum(_DIRECTIVE_WIDTHS[directive] for directive in directives)
    return lambda text: parse(text.zfill(width)) if text else np.nan


def _parse_week(text: str, formats: Sequence[str], first_weekday: int) -> float:
    """Return the start of the week. `strptime` ignores a week number without a weekday, and returns 1 January."""
    week_start = _parse_datetime(f"{text} {first_weekday}", [f"{format} %w" for format in formats])
    year_start = _parse_datetime(text, formats)  # NaN for an ISO week, which may start in the previous year
    return year_start if year_start > week_start else week_start  # week 0 starts on 1 January


def _reject_numeric_dates(column: Column, numbers: np.ndarray, is_primary: bool) -> None:
    """Raise if most of `numbers` are also dates, such as 31122023, and would be in another order as dates."""
    sample_rows = np.linspace(0, len(numbers) - 1, min(len(numbers), _NUMERIC_DATE_SAMPLE_SIZE)).astype(int)
    sample = pa.chunked_array([chunk for row in sample_rows for chunk in column.values.slice(row, 1).chunks])
    for time_format in _NUMERIC_DATE_FORMATS:
        if np.isnan(_parse_numeric_dates(sample, time_format)).mean() > 0.5:
            continue
        dates = _parse_numeric_dates(column.values, time_format)
        is_date = ~np.isnan(dates)
        order = np.lexsort((dates[is_date], numbers[is_date]))
        date_steps = np.sign(np.diff(dates[is_date][order]))
        number_steps = np.sign(np.diff(numbers[is_date][order]))
        if np.array_equal(date_steps, number_steps):
            continue
        if is_primary:
            remedy = f"For dates, give their format, such as {format_option('time_format', time_format)}."
        else:
            remedy = "For dates, write them as 2023-12-31, because only the first order_by column can have a format."
        column.reject(
            is_date,
            f"could be a number or a date, and the two sort differently. {remedy} "
            f"For numbers, give their unit, such as {format_option('time_unit', 's')}.",
        )


def _parse_numeric_dates(values: pa.ChunkedArray, time_format: str) -> np.ndarray:
    """Return microseconds, or NaN for each value that is not a date within `_NUMERIC_DATE_RANGE`."""
    texts = _to_text(values)
    if pa.types.is_floating(values.type):  # the float 1.2020 has lost its last digit
        texts = pc.replace_substring_regex(texts, r"\.\d{3}$", r"\00")
    dates = _map_distinct(texts, _create_parser(time_format))
    start, stop = _NUMERIC_DATE_RANGE
    return np.where((start <= dates) & (dates < stop), dates, np.nan)


def _parse_common_formats(column: Column, dayfirst: bool | None, is_primary: bool) -> Times:
    encoded = column.values.cast(pa.string()).combine_chunks().dictionary_encode()
    rows, texts = to_numpy(encoded.indices), pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary))
    column.reject(find_missing(encoded.dictionary, NA_TIMES)[rows], "is missing.")
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "\n", " "), r"\.m\.?", "m")
    parts = pc.extract_regex(pc.replace_substring_regex(texts, r"^(\d\d?:)", r" \1"), _PARTS)
    clocks = pc.binary_join_element_wise(parts.field("clock"), parts.field("hour"), parts.field("half"), " ")
    offsets = _map_distinct(clocks, _parse_clock) - _map_distinct(parts.field("zone"), _parse_zone)
    offsets += to_numpy(pc.utf8_slice_codeunits(pc.utf8_rpad(parts.field("fraction"), 6, "0"), 0, 6).cast(pa.int64()))
    zones = pc.binary_join_element_wise(parts.field("utc"), parts.field("zone"), "")
    if to_numpy(pc.match_substring_regex(zones, "[1-9]")).any():
        is_local = to_numpy(pc.binary_length(zones)) == 0
        column.reject(is_local[rows], "has no UTC offset, but other times have one. Give all of them one, or none.")
    is_clock = not is_primary and not to_numpy(pc.binary_length(parts.field("date"))).any()
    orders = [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST] if dayfirst is None else [_DAY_FIRST if dayfirst else _MONTH_FIRST]
    readings = [
        offsets + (0 if is_clock else _map_distinct(parts.field("date"), partial(_parse_date, formats=order)))
        for order in orders
    ]
    best = min(readings, key=lambda reading: np.isnan(reading).sum())
    column.reject(np.isnan(best)[rows], f"is not a valid date in the format of the others. {_USE_TIME_FORMAT}")
    # dayfirst cannot express year/month/day
    advice = _USE_DAYFIRST if np.isnan(readings[-1]).any() else _USE_TIME_FORMAT
    for reading in readings:
        if not np.isnan(reading).any():
            column.reject((reading != best)[rows], f"could be two dates. {advice}")
    return Times(best.astype(np.int64)[rows], _MICROSECONDS, is_clock)


def _map_distinct(texts: pa.Array, parse: Callable[[str], float]) -> np.ndarray:
    """Parse each distinct text once, into microseconds or NaN. A float64 holds those exactly until the year 2255."""
    encoded = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).dictionary_encode()
    return np.array([parse(text.strip()) for text in encoded.dictionary.to_pylist()], float)[to_numpy(encoded.indices)]


def _parse_datetime(text: str, formats: Sequence[str]) -> float:
    for format in formats:
        with suppress(ValueError, re.error):
            parsed = datetime.strptime(text, format)
            return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) / timedelta(microseconds=1)
    return np.nan


def _split_fields(text: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d]+", text))


def _parse_date(text: str, formats: Sequence[str]) -> float:
    return _parse_datetime(_split_fields(_IGNORED.sub("", text)), (*_UNAMBIGUOUS_FORMATS, *formats))


def _parse_clock(text: str) -> float:
    return _parse_datetime(f"1970 {_split_fields(text) or 0}", [f"%Y {format}" for format in _CLOCK_FORMATS])


def _parse_zone(text: str) -> float:
    return -_parse_datetime(f"1970 {text.replace(':', ''):0<5}", ["%Y %z"]) if text else 0
