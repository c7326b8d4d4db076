"""Streaming output of nearest neighbors as CSV, TSV, JSON Lines or Parquet."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from firth.storage.outputs import (
    FileIdentities,
    OutputType,
    PathLike,
    atomic_write,
    is_standard_output,
    make_output_type,
)
from firth.utils.cells import escape_formula
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.streams import get_inner_suffix, open_compressed
from firth.vectors.queries import Ranking

_COLUMNS = ("key", "rank", "neighbor", "score")
_Record = tuple[Key, int, Key, float, str]  # _COLUMNS and the neighbor's title
_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_OUTPUT_NAME = "a table of neighbors"
_FIRST_LINE_PATTERN = (
    rb"key([,\t])rank\1neighbor\1score(\1title)?\r\n"
    rb'|\{"key": [^\n]+, "rank": 1, "neighbor": [^\n]+, "score": [-+.e\d]+(, "title": "[^\n]*")?\}\n'
    rb"|\Z"  # compressed JSON Lines with no records
)
_PARQUET_BATCH_SIZE = 1 << 17


def get_neighbors_output_type(path: PathLike) -> OutputType:
    """Return the test for whether an existing file at `path` is a previous output, and so may be replaced."""
    if _get_format_suffix(path) == ".parquet":
        return OutputType(_OUTPUT_NAME, _has_neighbor_columns)
    return make_output_type(_OUTPUT_NAME, _FIRST_LINE_PATTERN)


def _has_neighbor_columns(path: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        return tuple(pq.read_schema(path).names) in (_COLUMNS, (*_COLUMNS, "title"))
    except (OSError, ValueError):
        return False


def _get_format_suffix(path: PathLike) -> str:
    suffix = ".csv" if is_standard_output(path) else get_inner_suffix(Path(path))
    is_compressed_parquet = suffix == ".parquet" and Path(path).suffix.lower() != ".parquet"
    if suffix not in _SUFFIXES or is_compressed_parquet:
        raise FirthError(f"Cannot infer a format from the name {path}. End it in one of {', '.join(_SUFFIXES)}.")
    return suffix


def write_neighbors(
    path: PathLike,
    keys: list[Key],
    results: Iterable[tuple[Key, Ranking]],
    inputs: FileIdentities,
    names: Mapping[Key, str],
    *,
    overwrite: bool = False,
) -> int:
    """Write one record per (key, neighbor) pair, and return the number of records.

    Args:
        path: The output file. Its extension selects the format.
        keys: Every key that can occur in `results`, to choose the Parquet column type.
        results: Each query key with its ranking.
        inputs: The files that must not be overwritten.
        names: Titles by key. If there are any, a column holds each neighbor's title.
        overwrite: Also replace a file that is not a previous output.
    """
    records = (
        (key, rank, neighbor, score, names.get(neighbor, ""))
        for key, ranking in results
        for rank, (neighbor, score) in enumerate(ranking, 1)
    )
    suffix = _get_format_suffix(path)
    columns = (*_COLUMNS, "title") if names else _COLUMNS
    with atomic_write(path, get_neighbors_output_type(path), inputs, overwrite=overwrite) as temp_path:
        if suffix == ".parquet":
            return _write_parquet(temp_path, keys, columns, records)
        return _write_text(temp_path, suffix, columns, records)


def _write_text(path: Path, suffix: str, columns: tuple[str, ...], records: Iterator[_Record]) -> int:
    record_count = 0
    has_titles = "title" in columns
    with io.TextIOWrapper(open_compressed(path), "utf-8", "backslashreplace", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t" if suffix == ".tsv" else ",")
        if suffix != ".jsonl":
            writer.writerow(columns)
        for key, rank, neighbor, score, title in records:
            if suffix == ".jsonl":
                values = (key, rank, neighbor, round(score, 6), title)
                print(json.dumps(dict(zip(columns, values, strict=False))), file=stream)
            else:
                cells = [escape_formula(key), rank, escape_formula(neighbor), f"{score:.6f}"]
                if has_titles:
                    cells.append(escape_formula(title))
                writer.writerow(cells)
            record_count += 1
    return record_count


def _write_parquet(path: Path, keys: list[Key], columns: tuple[str, ...], records: Iterator[_Record]) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    has_int64_keys = all(isinstance(key, int) and abs(key) < 2**63 for key in keys)
    key_type = pa.int64() if has_int64_keys else pa.large_string()
    convert_key = int if has_int64_keys else str
    schema = pa.schema(zip(columns, (key_type, pa.int32(), key_type, pa.float32(), pa.string()), strict=False))
    record_count = 0
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(records, _PARQUET_BATCH_SIZE)):
            query_keys, ranks, neighbors, scores, titles = zip(*batch, strict=True)
            arrays = [list(map(convert_key, query_keys)), ranks, list(map(convert_key, neighbors)), scores, titles]
            writer.write_table(pa.table(arrays[: len(columns)], schema=schema))
            record_count += len(batch)
    return record_count
