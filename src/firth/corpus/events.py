"""From a table with one event in each row to sequences: those of one customer or session, in order of time."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firth.corpus.compiled.sentinels import BREAK, END
from firth.corpus.encoded import TOKEN_BATCH_SIZE, EncodedCorpus, IdStream, build_corpus
from firth.options.reading import EVENT_OPTIONS, ReaderConfig, SourceOptions, list_columns
from firth.readers import files, tables
from firth.readers.batches import Column
from firth.readers.columns import encode_ids, read_columns
from firth.readers.dialects import COMMENT, TableSpec
from firth.readers.times import Times, parse_times
from firth.storage.outputs import NO_INPUTS
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option
from firth.utils.threads import get_thread_count, ordered_map


class Events(NamedTuple):
    """Sequence s is the events from offsets[s] up to offsets[s + 1]. Sequences are in the order in which they began."""

    keys: list[Key]
    items: np.ndarray  # indices into `keys`
    offsets: np.ndarray
    times: np.ndarray  # or the rows' numbers, if the table has none
    groups: list[Key] | None  # each sequence's id, unless gaps have cut some in two
    files: list[files.File]
    options: SourceOptions

    def select_before(self, time: float) -> "Events":
        """Return the events before `time`."""
        is_before = self.times < time
        offsets = np.unique(np.append(0, is_before.cumsum())[self.offsets])
        return self._replace(items=self.items[is_before], offsets=offsets, times=self.times[is_before], groups=None)

    def encode(self, stop_words: Iterable[Key] = ()) -> EncodedCorpus:
        stop_keys = set(stop_words)
        ids = np.array([BREAK if key in stop_keys else index for index, key in enumerate(self.keys)], np.int32)

        def generate_blocks() -> IdStream:
            for start in range(0, len(self.items), TOKEN_BATCH_SIZE):
                ends = self.offsets[slice(*self.offsets.searchsorted((start, start + TOKEN_BATCH_SIZE), "right"))]
                yield np.insert(ids[self.items[start : start + TOKEN_BATCH_SIZE]], ends - start, END)

        paths = tuple(file for file in self.files if isinstance(file, Path))
        inputs = NO_INPUTS.union(*map(files.identify_file, self.files))
        corpus = build_corpus(generate_blocks(), self.keys)
        return replace(corpus, reading=ReaderConfig(self.options), document_ids=self.groups, files=paths, inputs=inputs)


def read_events(source: object, options: SourceOptions) -> Events:
    _check_options(options)
    group_names, order_names = list_columns(options.group_by), list_columns(options.order_by)

    def select(table: tables.Table) -> list[tuple[str, int]]:
        tables.require_header(table, options)
        selected = [(name, tables.find_column(table, name, "group_by")) for name in group_names]
        selected += [("time", tables.find_column(table, name, "order_by")) for name in order_names]
        others = sorted({*range(len(table.names))} - {index for _, index in selected})
        if options.column is None and len(others) != 1:
            raise FirthError(
                f"Which column holds the items? {tables.describe_columns(table)} Use {format_option('column')}."
            )
        item = others[0] if options.column is None else tables.find_column(table, options.column, "column")
        if item not in others:
            raise FirthError(f"column={options.column!r} is also in group_by or order_by; they must differ.")
        return [*selected, ("item", item)]

    spec = TableSpec([*group_names, *order_names, *list_columns(options.column)], comment=COMMENT)
    _, columns = read_columns(source, options, spec, select)
    # Parsing and hashing release the GIL, so the columns are converted in parallel.
    jobs: list[Callable[[], Any]] = [
        partial(_encode_dictionary, column) for column in (*columns[: len(group_names)], columns[-1])
    ]
    jobs += [partial(parse_times, column, options, not i) for i, column in enumerate(columns[len(group_names) : -1])]
    del columns
    results = list(ordered_map(lambda job: job(), (jobs.pop(0) for _ in range(len(jobs))), get_thread_count(None)))
    *group_ids, (keys, items) = [encode_ids(column, options) for column in results[: len(group_names) + 1]]
    times: list[Times] = results[len(group_names) + 1 :]
    del results
    names, groups = _combine_groups(group_ids) if group_ids else ([], 0 * items)
    pa.default_memory_pool().release_unused()

    by_time = _sort_by_time(times) if times else np.arange(len(items), dtype=np.uint32)
    groups, group_order = _renumber_by_first_appearance(groups[by_time])
    order = by_time[stable_argsort(groups)]
    items, key_order = _renumber_by_first_appearance(items[order])
    offsets = np.append(0, np.bincount(groups).cumsum())
    values = times[0].values[order] if times else order
    ids: list[Key] | None = [names[index] for index in group_order.tolist()] if names else None
    if options.gap is not None:
        if len(times) > 1 and times[1].is_clock and times[0].ticks_per_second == times[1].ticks_per_second:
            values = values + times[1].values[order]
        session_starts = 1 + np.flatnonzero(np.diff(values) > times[0].convert_gap(options.gap))
        offsets = np.union1d(offsets, session_starts)
        ids = None
    keys = [keys[index] for index in key_order.tolist()]
    return Events(keys, items, offsets, values, ids, files.expand_source(source), options)


def _encode_dictionary(column: Column) -> Column:
    is_nested = pa.types.is_nested(column.values.type)  # `encode_ids` refuses it by name
    return column if is_nested else column._replace(values=column.values.dictionary_encode("encode"))


def _combine_groups(encoded: list[tuple[list[Key], np.ndarray]]) -> tuple[list[Key], np.ndarray]:
    """With several `group_by` columns, a group's id is their ids joined by "|"."""
    if len(encoded) == 1:
        return encoded[0]
    groups = np.zeros(len(encoded[0][1]), np.int64)
    for ids, indices in encoded:
        _, first_rows, groups = np.unique(groups * len(ids) + indices, return_index=True, return_inverse=True)
    parts = (
        [re.sub(r"[|\\]", r"\\\g<0>", str(ids[i])) for i in indices[first_rows].tolist()] for ids, indices in encoded
    )
    return list(map("|".join, zip(*parts, strict=True))), groups


def _sort_by_time(times: list[Times]) -> np.ndarray:
    order = stable_argsort(times[-1].values)
    for column in reversed(times[:-1]):
        order = order[stable_argsort(column.values[order])]
    return order


def _check_options(options: SourceOptions) -> None:
    option_names = options.get_given().keys()
    if unsupported := option_names & {"document", "id_column", "tag_column", "tag_prefix"}:
        raise FirthError(f"{min(unsupported)} does not apply to a table of events, whose sequences are its documents.")
    if not options.order_by and (time_options := option_names & {*EVENT_OPTIONS} - {"group_by"}):
        raise FirthError(f"{min(time_options)} needs a column of times. Name it with {format_option('order_by')}.")


def stable_argsort(values: np.ndarray) -> np.ndarray:
    """Equals a stable `argsort`. Sorting integers that pack each value with its index is ten times faster."""
    bits = len(values).bit_length()
    if values.dtype.kind in "iu" and int(values.max()) - (minimum := int(values.min())) < 2**63:
        packed = np.subtract(values, minimum, dtype=np.uint64 if values.dtype.kind == "u" else np.int64).view(np.uint64)
        if packed.max() >> (64 - bits):  # microseconds are mostly whole seconds
            packed //= max(np.uint64(1), np.gcd.reduce(packed))
        if not packed.max() >> (64 - bits):
            packed <<= bits
            packed |= np.arange(len(values), dtype=np.uint64)
            packed.sort()
            return (packed & ((1 << bits) - 1)).astype(np.uint32 if bits <= 32 else np.int64)
    return values.argsort(kind="stable")


def _renumber_by_first_appearance(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the new ids, and the old id of each new one. This makes ids independent of the table's row order."""
    numbers = np.ascontiguousarray(numbers)  # from a buffer, because pa.array imports pandas
    array = pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])
    encoded = array.dictionary_encode()
    return np.from_dlpack(encoded.indices), np.from_dlpack(encoded.dictionary)
