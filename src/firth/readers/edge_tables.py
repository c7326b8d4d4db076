"""Graphs in tables: which columns are sources, targets and weights, and whether their ids name the same nodes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from firth.options.reading import GraphOptions
from firth.readers.batches import Column, Location
from firth.readers.columns import concatenate_columns, encode_ids, read_columns, select_all_columns
from firth.readers.dialects import COMMENT, TableSpec, is_range, normalize_name
from firth.readers.numbers import is_number, parse_numbers
from firth.readers.tables import Table, describe_columns, find_column, is_row_number_name
from firth.storage.outputs import NO_INPUTS, FileIdentities
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_list, format_option, format_value, log_warning

_ROLE_NAMES = {
    "source": r"(source|src|from|head|start|u|(node|vertex|id)[ _]?(id)?[ _]?[1a])[ _]?(node)?[ _]?(id)?",
    "target": r"(target|dst|dest|destination|to|tail|end|v|(node|vertex|id)[ _]?(id)?[ _]?[2b])[ _]?(node)?[ _]?(id)?",
    "weight": r"w|weights?|count|value|strength",
}
_ATTRIBUTE_NAME = r"(.*[ _])?(rating|score|time|timestamp|date|datetime|year|amount|quantity|distance)"
_EDGE_ID_NAME = r"#|((edge|link|row)[ _]?)?(id|no\.?|nr\.?|number|index)|row|edge"
_NAME_THE_NODES = f"Name the columns of nodes with {format_option('source')} and {format_option('target')}."
_OTHER_LAYOUTS = (
    f"For a matrix, use {format_option('format', 'adjacency')}; for a node and its neighbors on each line, "
    f"{format_option('format', 'adjlist')}. To split rows at something else, use {format_option('delimiter')}."
)
_MIN_UNIX_TIME = 1e8


class Edges(NamedTuple):
    nodes: list[Key]
    sources: np.ndarray  # indices into `nodes`
    targets: np.ndarray
    weights: np.ndarray | None
    inputs: FileIdentities = NO_INPUTS


def read_edge_table(source: Any, options: GraphOptions) -> Edges:
    if isinstance(source, np.ndarray) and source.ndim == 2:
        source = pa.table({str(number): column for number, column in enumerate(source.T, 1)})
    required = [name for name in (options.source, options.target) if name and not name.isdigit()]
    spec = TableSpec(required, _is_header, COMMENT, allows_whitespace=True, width_advice=_OTHER_LAYOUTS)
    table, columns = read_columns(source, options, spec, lambda table: _select_columns(table, options))
    names = [column.name for column in columns]
    weights = _parse_weights(columns.pop(), options) if len(columns) > 2 else None
    count, first = len(columns[0].values), columns[0]
    ends = first._replace(
        values=concatenate_columns([first.values, columns.pop().values]), locate=lambda i: first.locate(i % count)
    )
    nodes, indices = encode_ids(ends, options)
    edges = Edges(nodes, indices[:count], indices[count:], weights)
    if not table.header_line and options.header is None:
        _check_first_row(edges, first.locate(0))
    if options.bipartite is None:
        _check_shared_ids(edges, names[:2])
    unused = [name for name in table.names if str(name) not in names and not is_row_number_name(name)]
    if unused and not (options.source and options.target):
        log_warning(f"Edges join {names[0]!r} and {names[1]!r}, and ignore {format_list(unused)}. {_NAME_THE_NODES}")
    return _separate_node_sets(edges, names[:2]) if options.bipartite else edges


def read_matrix(source: Any, options: GraphOptions) -> tuple[np.ndarray, list[list[Key]] | None]:
    """Return a dense adjacency matrix, and its row and column labels if it has any."""
    if isinstance(source, np.ndarray):
        return np.asarray(source), None
    if hasattr(source, "iloc"):
        return source.to_numpy(), [[key if type(key) is int else str(key) for key in x.tolist()] for x in source.axes]
    spec = TableSpec((), lambda cells: not cells[0], COMMENT, allows_whitespace=True)
    table, columns = read_columns(source, options, spec, select_all_columns)
    has_row_labels = is_row_number_name(table.names[0]) or len(columns) == len(columns[0].values) + 1
    row_labels = encode_ids(columns.pop(0), options)[0] if has_row_labels and table.header_line else None
    matrix = np.column_stack([parse_numbers(column, options) for column in columns])
    names = [column.name for column in columns]
    labels: list[list[Key]] = [row_labels or [*names], [*names]]
    return matrix, labels if row_labels or not is_range(names) else None


def _has_name(name: Any, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, normalize_name(name)))


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if len(cell) > 1]
    return all(any(_has_name(name, _ROLE_NAMES[role]) for name in names) for role in ("source", "target"))


def _select_columns(table: Table, options: GraphOptions) -> list[tuple[str, int]]:
    """Select the sources, the targets and any weights: by option, by name, or as the only candidates."""
    names = table.names
    roles = {role: find_column(table, name, role) for role in _ROLE_NAMES if (name := getattr(options, role))}
    free = [i for i, name in enumerate(names) if i not in roles.values() and not is_row_number_name(name)]
    node_count = len({"source", "target"} - roles.keys())
    weights = [index for index in free if _has_name(names[index], _ROLE_NAMES["weight"])]
    is_unnamed = all(str(name).isdigit() for name in names)
    if not weights and len(free) == node_count + 1 and (is_unnamed or options.weighted):
        weights = free[-1:]
    free = [index for index in free if index not in weights]
    for pattern in _ATTRIBUTE_NAME, _EDGE_ID_NAME:
        others = [index for index in free if not _has_name(names[index], pattern)]
        free = others if len(others) >= node_count else free
    for role in "source", "target":
        named = [index for index in free if _has_name(names[index], _ROLE_NAMES[role])]
        # In caller,callee,start,end the name start is no evidence, because two other candidates precede it.
        if role not in roles and named and named[0] in free[:2]:
            roles[role] = free.pop(free.index(named[0]))
    missing = [role for role in ("source", "target") if role not in roles]
    if (missing and len(free) != len(missing)) or len({*roles.values()}) < len(roles):
        raise FirthError(f"{table.name}: {_NAME_THE_NODES} {describe_columns(table)} {_OTHER_LAYOUTS}")
    roles |= dict(zip(missing, free, strict=False))
    # An unnamed column is read even under weighted=False, to verify that it does not hold the targets.
    weights = [roles["weight"]] if "weight" in roles else weights[: is_unnamed or options.weighted is not False]
    if options.weighted and not weights:
        raise FirthError(
            f"{table.name}: name the column of weights with {format_option('weight')}. {describe_columns(table)}"
        )
    return [("node", roles["source"]), ("node", roles["target"]), *(("weight", index) for index in weights)]


def _parse_weights(column: Column, options: GraphOptions) -> np.ndarray | None:
    is_implied = column.name.isdigit() and not (options.weighted or options.weight)
    if is_implied and not any(is_number(str(value).strip()) for value in column.values[:10].to_pylist()):
        if options.source and options.target:
            return None
        raise FirthError(f"{column.locate(0)} has three cells, and the third is no weight. {_NAME_THE_NODES}")
    if options.weighted is False:
        return None
    weights = parse_numbers(column, options)
    ignore = f"To ignore that column, use {format_option('weighted', False)}."
    column.reject(weights < 0, f"is negative. {ignore}")
    if is_implied and weights.min() > _MIN_UNIX_TIME:
        raise FirthError(
            f"Column {column.name} looks like times. {ignore} For weights, use {format_option('weighted', True)}."
        )
    if is_implied:
        log_warning(f"Column {column.name} is read as weights. {ignore}")
    return weights


def _check_first_row(edges: Edges, location: Location) -> None:
    """Column names that are not recognized look like an edge between two nodes that occur nowhere else."""
    first = [edges.sources[0], edges.targets[0]]
    labels = [edges.nodes[index] for index in first]
    if (
        any(map(is_number, labels))
        or np.isin(edges.sources[1:], first).any()
        or np.isin(edges.targets[1:], first).any()
    ):
        return
    message = (
        f"{location} could be an edge or a header, because {format_list(labels)} occur in no other row. "
        f"Use {format_option('header', True)} or {format_option('header', False)}."
    )
    if len(edges.nodes) < len(edges.sources):
        raise FirthError(message)
    log_warning(message)  # in a graph this sparse, isolated edges are common


def _check_shared_ids(edges: Edges, names: list[str]) -> None:
    """Columns with unrelated names, such as user_id and movie_id, may each be numbered from 1."""
    words = [normalize_name(name).replace("_", " ") for name in names]
    stems = [re.sub(r"\b(ids?|from|to|source|target|src|dst|\w)\b|[\W\d]", "", text)[:4] for text in words]
    if any(map(_has_name, names, _ROLE_NAMES.values())) or not all(stems) or stems[0] == stems[1]:
        return
    shared = edges.targets[np.isin(edges.targets, edges.sources, kind="table")]
    if len(shared) and str(node := edges.nodes[shared[0]]).isdigit():
        raise FirthError(
            f"The id {format_value(node)} occurs in both {names[0]!r} and {names[1]!r}. If those are separate "
            f"sets of nodes, use {format_option('bipartite', True)}; if it is one node, "
            f"use {format_option('bipartite', False)}."
        )


def _separate_node_sets(edges: Edges, names: list[str]) -> Edges:
    source_prefix, target_prefix = ("source", "target") if names[0].isdigit() else names
    source_ids, sources = np.unique(edges.sources, return_inverse=True)
    target_ids, targets = np.unique(edges.targets, return_inverse=True)
    nodes: list[Key] = [f"{source_prefix}:{edges.nodes[index]}" for index in source_ids]
    nodes += [f"{target_prefix}:{edges.nodes[index]}" for index in target_ids]
    return Edges(nodes, sources, targets + len(source_ids), edges.weights)
