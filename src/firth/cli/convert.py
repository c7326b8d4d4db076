"""Commands that describe and convert model files."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from firth.cli.loading import DEFAULT_VECTOR_OPTIONS, Switch, VectorFlags, load_vectors
from firth.cli.output import JsonFlag, OverwriteFlag, print_json, print_table
from firth.options.vectors import Dtype, VectorFormat
from firth.storage.outputs import check_output, identify_files
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, log_info

_MAX_HISTORY_ROWS = 12  # plus the last epoch. --json prints all of them
_MAX_LIST_ITEMS = 10


def info(model: Path, /, *, json: JsonFlag = False, vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS) -> None:
    """Show what a model holds, and how it was trained.

    Args:
        model: A model, or a vector file in any supported format.
    """
    from firth.vectors.summary import describe_file

    metadata = describe_file(model, load_vectors(model, vector_options))
    if json:
        print_json(metadata)
        return
    history = metadata.pop("history", None)
    print_table(_iter_metadata_rows(metadata))
    if history:
        stride = math.ceil(len(history) / _MAX_HISTORY_ROWS)
        epochs = [*history[:-1:stride], history[-1]]
        header = list(history[0])
        print()
        print_table([[epoch.get(name) for name in header] for epoch in epochs], header)


def _iter_metadata_rows(metadata: Mapping[str, object], indent: str = "") -> Iterator[tuple[str, str]]:
    """Yield a (label, value) row per entry, with nested dictionaries indented."""
    for name, value in metadata.items():
        label = indent + name
        if isinstance(value, dict):
            yield label, ""
            yield from _iter_metadata_rows(value, f"{indent}  ")
        elif isinstance(value, list):
            ellipsis = ", ..." if len(value) > _MAX_LIST_ITEMS else ""
            yield label, ", ".join(map(str, value[:_MAX_LIST_ITEMS])) + ellipsis
        elif type(value) is int and name != "seed":  # a seed must stay valid for --seed
            yield label, f"{value:,}"
        else:
            yield label, str(value)


def verify(path: Path, /) -> None:
    """Check a Firth file or a checkpoint directory for corruption.

    Args:
        path: A model, vectors, a corpus, phrases or a checkpoint.
    """
    import firth

    firth.verify(path)
    print(escape_control(f"{path} is valid."))


def export(
    model: Path,
    out: Path,
    /,
    *,
    format: VectorFormat | None = None,
    replace_spaces: str | None = None,
    write_header: bool = True,
    columns: tuple[str, str] | None = None,
    dtype: Dtype = "float32",
    spacy: str | None = None,
    center: Switch = False,
    remove_top: int = 0,
    normalize: Switch = False,
    overwrite: OverwriteFlag = False,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Write a model's vectors for another program, or convert a vector file.

    Args:
        model: A model, or a vector file in any supported format.
        out: The file to write, or - for standard output; a directory for the projector. To compress it, end its name in
            .gz, .bz2, .xz, .zst or .zip.
        format: By default .txt and .vec mean word2vec, .bin word2vec-binary, .csv, .tsv, .npy and .parquet
            themselves, and .firth or no extension firth. Only firth and fasttext-binary keep subwords.
        replace_spaces: The replacement for whitespace in a key, such as _
        write_header: Whether CSV, TSV or word2vec text starts with a header.
        columns: Parquet's two names for the keys and the vectors, as in: --columns id embedding
        dtype: In the firth format, float16 or int8 make the file a half or a quarter of the size.
        spacy: Write a blank spaCy pipeline for this language, such as de, into a directory.
        center: Subtract the mean vector.
        remove_top: Subtract the mean and this many leading principal directions.
        normalize: Scale each vector to unit norm, after any other transformation.
    """
    from firth.vectors.exporting import choose_format
    from firth.vectors.formats import spacy_writer
    from firth.vectors.signatures import VECTOR_FILE

    if spacy and (format or replace_spaces or columns or not write_header or dtype != "float32"):
        raise FirthError("--spacy takes no option of the other formats.")
    format_name = "spaCy" if spacy else choose_format(out, format)
    if format_name not in ("projector", "spaCy"):
        # `save` decides whether to replace an existing file: recognizing a headerless format needs the keys.
        check_output(out, VECTOR_FILE, identify_files(model), overwrite=True)
    vectors = load_vectors(model, vector_options)
    if center or remove_top:
        vectors = vectors.all_but_the_top(remove_top)
    if normalize:
        vectors = vectors.normalized()
    if spacy:
        spacy_writer.write(out.expanduser(), vectors.to_spacy(spacy), vectors.inputs, overwrite)
    else:
        vectors.save(
            out,
            format,
            replace_spaces=replace_spaces,
            write_header=write_header,
            columns=columns,
            dtype=dtype,
            overwrite=overwrite,
        )
    log_info(
        f"Wrote {len(vectors):,} vectors of {vectors.vector_size} dimensions to {out}, in the {format_name} format."
    )


COMMANDS = [info, verify, export]
