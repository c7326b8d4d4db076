"""A graph's edges, from a table of edges, an adjacency matrix, a NetworkX graph, or a file of SciPy's or NetworkX's."""

import codecs
import io
import re
from typing import Any

import numpy as np

from firth.options.reading import GraphOptions
from firth.readers import files
from firth.readers.edge_tables import Edges, read_edge_table, read_matrix
from firth.storage.outputs import NO_INPUTS
from firth.utils.errors import FirthError, import_optional
from firth.utils.keys import Key
from firth.utils.messages import format_list, format_option

_SUFFIXES = {f".{name}": name for name in ("adjlist", "mtx", "npz", "graphml", "gml", "gexf")}
_DELIMITERS = {".csv": ",", ".tsv": "\t"}  # of an adjacency list; any other name means whitespace
_SIGNATURES = {
    "mtx": rb"%%MatrixMarket",
    "npz": rb"PK\x03\x04.{26}\w+\.npy",
    "graphml": rb"(<.*)?<graphml",
    "gexf": rb"(<.*)?<gexf",
    "gml": rb"(Creator[^\n]*\n)?graph\s*\[",
    "pajek": rb"(?i)(%[^\n]*\n)*\*(vertices|network) ",
    "edgelist": rb"(#[^\n]*\n)*\S+ \S+ \{('[^\n]*)?\}\r?\n",  # NetworkX's default: 0 1 {'weight': 4}
}
# Comments, then `strict digraph name {`. The lookahead excludes the NetworkX edge `graph b {'weight': 4}`.
_DOT_SIGNATURE = re.compile(
    rb"""(?:\s|(?://|#)[^\n]*+|/\*.*?\*/)*+(?:strict\s+)?(?:di)?graph(?:\s*"[^"]*"|\s+[\w.\x80-\xff]+)?\s*\{(?!['}])""",
    re.DOTALL | re.IGNORECASE,
)
_MAX_EDGE_COLUMNS = 3  # a square array that is wider cannot be a list of edges


def read_edges(source: Any, options: GraphOptions) -> Edges:
    source_files = files.expand_source(source)
    for file in source_files:
        _check_signature(file, options.format)
    format: str | None = options.format
    format = format or next(filter(None, map(_get_format, source_files)), None)
    if source_files and format not in (None, "edges", "adjacency"):
        if len(source_files) > 1:
            raise FirthError(f"A graph in the {format} format is one file, not {len(source_files)}.")
        source, format = _load_with_library(source_files[0], str(format), options), "adjacency"
    if hasattr(source, "adjacency"):
        edges = _from_networkx(source, options)
    elif hasattr(source, "tocoo"):
        edges = _from_matrix(source.tocoo(), None, options)
    elif format == "adjacency" or (format is None and _is_adjacency(source, options)):
        edges = _from_matrix(*read_matrix(source, options), options)
    else:
        edges = read_edge_table(source, options)
    return edges._replace(inputs=NO_INPUTS.union(*map(files.identify_file, source_files)))


def _get_format(file: files.File) -> str | None:
    return _match_signature(files.peek_bytes(file)) or _SUFFIXES.get(files.get_suffix(file))


def _match_signature(prefix: bytes) -> str | None:
    return next((format for format, signature in _SIGNATURES.items() if re.match(signature, prefix, re.DOTALL)), None)


def _check_signature(file: files.File, declared_format: str | None) -> None:
    """Reject a file whose syntax would be read as node names. Any text is a valid adjacency list."""
    prefix = files.peek_bytes(file).removeprefix(codecs.BOM_UTF8)
    name = files.get_display_name(file)
    if _DOT_SIGNATURE.match(prefix):
        raise FirthError(
            f"{name} is a Graphviz DOT file, which Firth does not parse. Convert it with Graphviz's gv2gml, "
            "or in Python pass networkx.nx_pydot.read_dot(path)."
        )
    if declared_format == "adjlist" and (actual_format := _match_signature(prefix)):
        raise FirthError(
            f"{name} is in the {actual_format} format, not an adjacency list. "
            f"Use {format_option('format', actual_format)}."
        )


def _load_with_library(file: files.File, format: str, options: GraphOptions) -> Any:
    module = import_optional({"mtx": "scipy.io", "npz": "scipy.sparse"}.get(format, "networkx"), "graph")
    chunks = files.read_raw(file) if format in ("npz", "graphml", "gexf") else files.read_text(file, options)
    data = b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    keywords: dict[str, Any] = {"label": None} if format == "gml" and b"label" not in data else {}
    if format in ("adjlist", "edgelist"):
        delimiter = options.delimiter or _DELIMITERS.get(files.get_suffix(file))
        # These files do not record direction, and NetworkX would cut a line at the # inside a node's name.
        keywords = {"create_using": module.DiGraph, "delimiter": delimiter, "comments": "\0"}
        data = re.sub(rb"(?m)^(#.*|\s*)(\n|\Z)", b"", data)
    load = getattr(module, {"mtx": "mmread", "npz": "load_npz"}.get(format, f"read_{format}"))
    try:
        graph = load(io.BytesIO(data), **keywords)
    except Exception as error:  # each parser has its own exception types
        raise FirthError(f"{files.get_display_name(file)} is not a valid {format} file: {error!s:.200}") from error
    declared = re.search(rb"(?im)^\*vertices\s+(\d+)", data) if format == "pajek" else None
    if declared and len(graph) < int(declared[1]):  # NetworkX identifies vertices by label
        raise FirthError(
            f"{files.get_display_name(file)} declares {int(declared[1]):,} vertices, but has {len(graph):,} distinct "
            "labels. Give each vertex a unique label."
        )
    return graph


def _is_adjacency(source: Any, options: GraphOptions) -> bool:
    """Whether `source` is a square array of numbers, or a data frame whose row and column labels agree."""
    shape: Any = getattr(source, "shape", ())
    is_matrix = isinstance(source, np.ndarray) and source.dtype.kind in "biuf"
    is_matrix |= hasattr(source, "iloc") and {*map(str, source.axes[0])} == {*map(str, source.axes[-1])}
    if not is_matrix or len(shape) != 2 or shape[0] != shape[1] or options.source or options.target:
        return False
    if shape[0] <= _MAX_EDGE_COLUMNS:
        raise FirthError(
            f"This {shape[0]} × {shape[1]} table could be an adjacency matrix or a list of edges. "
            f"Use {format_option('format', 'adjacency')} or {format_option('format', 'edges')}."
        )
    return True


def _from_matrix(matrix: Any, labels: list[list[Key]] | None, options: GraphOptions) -> Edges:
    """`matrix` is dense or in COO format."""
    if matrix.ndim != 2:
        raise FirthError(f"An adjacency matrix has two dimensions, not the shape {matrix.shape}.")
    is_dense = isinstance(matrix, np.ndarray)
    rows, columns = matrix.nonzero() if is_dense else (matrix.row, matrix.col)
    values = matrix[rows, columns] if is_dense else matrix.data
    nodes, column_nodes = labels or [list(range(length)) for length in matrix.shape]
    if options.bipartite:
        columns = columns + len(nodes)
        nodes = [*(f"row:{node}" for node in nodes), *(f"column:{node}" for node in column_nodes)]
    elif matrix.shape[0] != matrix.shape[1] or (labels and [*map(str, nodes)] != [*map(str, column_nodes)]):
        raise FirthError(
            f"The rows and columns of this matrix of shape {matrix.shape} are not the same nodes in the same order. "
            f"If they are separate sets, use {format_option('bipartite', True)}."
        )
    return _with_weights(Edges(nodes, rows, columns, None), values, options)


def _from_networkx(graph: Any, options: GraphOptions) -> Edges:
    indices = {node: index for index, node in enumerate(graph)}
    nodes = [int(node) if isinstance(node, int | np.integer) else str(node) for node in graph]
    if len({*nodes}) < len(nodes):
        raise FirthError("Several nodes of the graph have the same str(), which becomes their key. Relabel them.")
    attribute = options.weight or "weight"
    edges = list((graph.to_directed(as_view=True) if options.directed else graph).edges(data=attribute))
    if (options.weight or options.weighted) and all(weight is None for *_, weight in edges):
        raise FirthError(f"No edge has the attribute {attribute!r}. Name another with {format_option('weight')}.")
    ends = np.array([(indices[source], indices[target]) for source, target, _ in edges], np.int32).reshape(-1, 2)
    weights = [1 if weight is None or options.weighted is False else weight for *_, weight in edges]
    return _with_weights(Edges(nodes, ends[:, 0], ends[:, 1], None), weights, options)


def _with_weights(edges: Edges, values: Any, options: GraphOptions) -> Edges:
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise FirthError(f"A weight is not a number: {error}.") from error
    for index in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        ends = [edges.nodes[edges.sources[index]], edges.nodes[edges.targets[index]]]
        raise FirthError(f"The edge {format_list(ends)} has the weight {weights[index]}. A weight must be 0 or more.")
    return edges._replace(weights=np.sign(weights) if options.weighted is False else weights)
