"""Export of vectors to other programs' file formats."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, get_args

import numpy as np

from firth.options.vectors import Dtype, VectorFormat
from firth.storage.outputs import FileIdentities, OutputType, PathLike, atomic_write, identify_files, is_standard_output
from firth.storage.store import has_foreign_extension
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, log_warning
from firth.utils.streams import COMPRESSION_SUFFIXES, get_inner_suffix, open_compressed
from firth.utils.validation import validate_choice
from firth.vectors.formats.common import VectorRows
from firth.vectors.importing import keys_beside
from firth.vectors.signatures import VECTOR_FILE, is_matrix_with_keys, make_headerless_output_type

_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".txt", ".vec"), "word2vec"),
    ".bin": "word2vec-binary",
    **{f".{name}": name for name in ("csv", "tsv", "npy", "parquet")},
}
_TABLE_SEPARATORS = {"csv": b",", "tsv": b"\t"}
_MATRIX_FORMATS = ("matrix", "npy")  # these store their keys in a separate file, NAME.keys
_FORMATS_BY_OPTION = {
    "replace_spaces": set(get_args(VectorFormat)) - {"firth", "parquet"},
    "write_header": {"csv", "tsv", "word2vec"},
    "columns": {"parquet"},
    "dtype": {"firth"},
}


class ExportOptions(NamedTuple):
    """The arguments of `Vectors.save`."""

    format: str
    replace_spaces: str | None = None
    write_header: bool = True
    columns: Sequence[str] | None = None
    dtype: str = "float32"
    overwrite: bool = False

    def validate(self) -> None:
        validate_choice(self.dtype, "dtype", Dtype)
        for name, formats in _FORMATS_BY_OPTION.items():
            if getattr(self, name) != self._field_defaults[name] and self.format not in formats:
                raise FirthError(f"{name} does not apply to the {self.format} format. Omit it.")


def choose_format(path: PathLike, format: str | None) -> str:
    """Validate `format`, or infer it from the extension of `path` if it is None."""
    name = Path(Path(path).name.lower())
    is_compressed = name.suffix in (*COMPRESSION_SUFFIXES, ".zip")
    if format is None:
        format = "word2vec" if is_standard_output(path) else _infer_format(name, is_compressed)
    validate_choice(format, "format", VectorFormat)
    if is_compressed and format in ("firth", "parquet", "projector", *_MATRIX_FORMATS):
        raise FirthError(f"The {format} format cannot be compressed. Drop {name.suffix}, or choose another format.")
    if is_standard_output(path) and format in ("firth", *_MATRIX_FORMATS):
        raise FirthError(f"Standard output cannot take the {format} format. Pass a file name.")
    return format


def _infer_format(name: Path, is_compressed: bool) -> str:
    inner_name = name.with_suffix("") if is_compressed else name
    if inner_name.suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[inner_name.suffix]
    if has_foreign_extension(inner_name):
        raise FirthError(
            f"Firth writes no vector format with the extension {inner_name.suffix}. End the name in one of "
            f"{', '.join(['.firth', *_FORMAT_BY_SUFFIX])}, or name the format with {format_option('format')}."
        )
    return "word2vec" if is_compressed and not inner_name.suffix else "firth"


def export_vectors(
    path: PathLike, rows: VectorRows, options: ExportOptions, inputs: FileIdentities, tokenizer: object = None
) -> None:
    """Write any format except Firth's, and warn if the format cannot store the n-grams or the titles."""
    from firth.vectors.formats import projector

    format = options.format
    supports_titles = format in ("parquet", "projector") or (format in _TABLE_SEPARATORS and options.write_header)
    exported = rows if supports_titles else rows._replace(titles=None)
    if format == "projector":
        projector.write_directory(Path(path).expanduser(), exported, options.replace_spaces, inputs, options.overwrite)
    elif format in _MATRIX_FORMATS:
        _write_matrix(path, exported, options, inputs)
    else:
        _write_keyed(path, exported, options, inputs, tokenizer)
    if rows.subwords and format != "fasttext-binary":
        log_warning(
            f"The {format} format holds only the known words. To keep the n-grams, use firth or fasttext-binary."
        )
    if rows.titles and not supports_titles:
        log_warning(
            "The titles were not written. To keep them, use firth, parquet, projector, or csv or tsv with a header."
        )


def _write_matrix(path: PathLike, rows: VectorRows, options: ExportOptions, inputs: FileIdentities) -> None:
    from firth.vectors.formats import text_writer

    target = Path(path).expanduser()
    keys = text_writer.format_keys_file(rows, options.replace_spaces)
    keys_output_type = OutputType(
        "the keys of a matrix", lambda existing: existing.read_bytes() == keys or is_matrix_with_keys(target)
    )
    with ExitStack() as stack:  # neither file is replaced until both are written
        temp_path = stack.enter_context(atomic_write(path, VECTOR_FILE, inputs, overwrite=options.overwrite))
        keys_temp_path = stack.enter_context(
            atomic_write(keys_beside(target), keys_output_type, inputs, overwrite=options.overwrite)
        )
        keys_temp_path.write_bytes(keys)
        with temp_path.open("wb") as stream:
            if options.format == "npy":
                np.save(stream, rows.matrix)
            else:
                separator = b"," if get_inner_suffix(target) == ".csv" else b"\t"
                text_writer.write_matrix(stream, rows.matrix, separator)


def _write_keyed(
    path: PathLike, rows: VectorRows, options: ExportOptions, inputs: FileIdentities, tokenizer: object
) -> None:
    from firth.vectors.formats import binary, fasttext, text_writer

    format = options.format
    separator = _TABLE_SEPARATORS.get(format, b" ")
    keys: list[bytes] = []
    header = b""
    if format in _TABLE_SEPARATORS:
        keys = text_writer.encode_table_keys(rows, separator, options.replace_spaces)
        header = text_writer.format_table_header(rows, separator)
    elif format not in ("parquet", "fasttext-binary"):
        keys = text_writer.encode_word2vec_keys(rows, options.replace_spaces)
        header = b"%d %d\n" % rows.matrix.shape
    output_type = VECTOR_FILE
    if format == "glove" or not options.write_header:
        header = b""
        output_type = make_headerless_output_type(keys, rows.matrix.shape[1], separator)
    with (
        replace_vector_file(path, output_type, inputs, options.overwrite) as temp_path,
        _open_output(temp_path) as stream,
    ):
        stream.write(header)
        if format == "parquet":
            from firth.vectors.formats import parquet_writer

            parquet_writer.write_vectors(stream, rows, options.columns)
        elif format == "fasttext-binary":
            fasttext.write_model(stream, rows, options.replace_spaces, tokenizer)
        elif format == "word2vec-binary":
            binary.write_rows(stream, keys, rows.matrix)
        else:
            text_writer.write_rows(stream, keys, rows.matrix, separator)


@contextmanager
def replace_vector_file(
    path: PathLike, output_type: OutputType, inputs: FileIdentities, overwrite: bool
) -> Iterator[Path]:
    """`atomic_write` that also deletes a replaced matrix's NAME.keys, which would override the new file's keys."""
    target = Path(path).expanduser()
    has_stale_keys = False
    with suppress(FirthError):  # an unreadable file is not a matrix
        has_stale_keys = not is_standard_output(path) and is_matrix_with_keys(target)
    with atomic_write(path, output_type, inputs, overwrite=overwrite) as temp_path:
        yield temp_path
    if has_stale_keys and not identify_files(keys_beside(target)) & inputs:
        keys_beside(target).unlink()


@contextmanager
def _open_output(temp_path: Path) -> Iterator[IO[bytes]]:
    """Open a file for options, with the compression that its extension implies."""
    if temp_path.suffix != ".zip":
        with open_compressed(temp_path) as stream:
            yield stream
        return
    from zipfile import ZIP_DEFLATED, ZipFile

    member = temp_path.stem if "." in temp_path.stem else f"{temp_path.stem}.txt"
    with (
        ZipFile(temp_path, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(member, "w", force_zip64=True) as stream,
    ):
        yield stream
