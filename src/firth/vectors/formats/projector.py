"""Writer of a directory for TensorBoard's embedding projector: `tensorboard --logdir DIRECTORY`."""

from contextlib import ExitStack
from pathlib import Path

from firth.storage.outputs import FileIdentities, OutputType, atomic_write, is_standard_output
from firth.utils.errors import FirthError
from firth.vectors.formats.common import VectorRows
from firth.vectors.formats.text_writer import serialize_keys, write_matrix

_CONFIG_FILE = "projector_config.pbtxt"
_CONFIG = b'embeddings {\n  tensor_name: "vectors"\n  tensor_path: "vectors.tsv"\n  metadata_path: "metadata.tsv"\n}\n'


def write_directory(
    directory: Path, rows: VectorRows, replace_spaces: str | None, inputs: FileIdentities, overwrite: bool
) -> None:
    """Write the projector's three files.

    `replace_spaces` is the string that replaces whitespace in a key that the format cannot hold; with None, such a key
    is an error. `inputs` are files that must never be overwritten. Other files are replaced only with `overwrite`, or
    if they belong to a previous export.
    """
    if is_standard_output(directory) or directory.is_file():
        raise FirthError(f"The projector needs a directory, which {directory} is not. Choose another name.")
    metadata = _format_metadata(rows, replace_spaces)
    existing_config = directory / _CONFIG_FILE
    is_previous_export = existing_config.is_file() and existing_config.read_bytes() == _CONFIG
    output_type = OutputType("a part of Firth's export for the projector", lambda _: is_previous_export)
    directory.mkdir(exist_ok=True)
    with ExitStack() as stack:  # no file is replaced until all three are written
        config_path, metadata_path, vectors_path = (
            stack.enter_context(atomic_write(directory / name, output_type, inputs, overwrite=overwrite))
            for name in (_CONFIG_FILE, "metadata.tsv", "vectors.tsv")
        )
        config_path.write_bytes(_CONFIG)
        metadata_path.write_bytes(metadata.encode())
        with vectors_path.open("wb") as stream:
            write_matrix(stream, rows.matrix, b"\t")


def _format_metadata(rows: VectorRows, replace_spaces: str | None) -> str:
    # The projector skips blank lines, which would misalign every later label.
    columns = {"key": serialize_keys(rows.keys, r"[\t\n\r]|^\s+$", replace_spaces, "for the projector")}
    if rows.titles:
        columns["title"] = [" ".join(title.split()) for title in rows.titles]
    if rows.counts is not None and len(rows.counts):
        columns["count"] = list(map(str, rows.counts.tolist()))
    lines = ["\t".join(cells) for cells in zip(*columns.values(), strict=True)]
    if len(columns) > 1:  # the projector expects no header for a single column
        lines.insert(0, "\t".join(columns))
    return "".join(f"{line}\n" for line in lines)
