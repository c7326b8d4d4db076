"""The metadata that `firth info` prints for a model or vector file."""

from pathlib import Path
from typing import Any

import numpy as np

from firth.vectors.importing import open_store
from firth.vectors.quantization import QuantizedMatrix
from firth.vectors.vectors import Vectors


def describe_file(path: Path, vectors: Vectors) -> dict[str, Any]:
    """Return JSON-compatible metadata for the file at `path`, from which `vectors` were loaded."""
    file = open_store(path)
    metadata = {
        "kind": "vector file" if file is None else file.kind,
        "bytes": path.expanduser().stat().st_size,
        "keys": len(vectors),
        "vector_size": vectors.vector_size,
        "zero_rows": int(np.count_nonzero(vectors.norms == 0)),
        "first_keys": vectors.index_to_key[:10],
    }
    if vectors.subwords:
        ngrams = vectors.subwords.ngrams
        metadata["subwords"] = {"lengths": list(ngrams.lengths), "rows": ngrams.size}
    if file is None:
        return metadata
    matrix = vectors.lazy_matrix
    metadata["dtype"] = str(matrix.codes.dtype if isinstance(matrix, QuantizedMatrix) else matrix.dtype)
    matrix_names = [name for name in ("vectors", "contexts", "documents") if name in file]
    metadata["tables"] = {name: len(file[f"{name}.norms"]) for name in matrix_names}
    tokenizer = file.get("tokenizer")
    if tokenizer and vectors.tokenizer:
        metadata["tokenizer"] = {
            "rule": tokenizer["rule"],
            "lowercase": tokenizer["lowercase"],
            "phrases": len(tokenizer["phrases"]),
            "stop_words": len(tokenizer["stop_words"]),
        }
    if "reading" in file:
        metadata["reading"] = file["reading"]["options"]
        metadata["private"] = {"previews": "previews" in file, "rare_counts": "rare" in file}
    for name in ("settings", "corpus", "history"):
        if name in file:
            metadata[name] = file[name]
    return metadata
