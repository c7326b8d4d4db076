"""The options of `Vectors.load`. They are defined here so that a command can list them without importing NumPy."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from firth.options.reading import TableOptions
from firth.utils.errors import FirthError
from firth.utils.validation import validate_choice, validate_int

Use = Literal["target", "context", "combined", "documents"]
Dtype = Literal["float32", "float16", "int8"]
VectorFormat = Literal[
    "firth", "word2vec", "word2vec-binary", "glove", "fasttext", "fasttext-binary",
    "csv", "tsv", "matrix", "npy", "parquet", "projector",
]  # fmt: skip
DECODING = ("encoding", "unicode_errors")
NAME_OPTIONS = (*DECODING, "delimiter", "quotes", "name_columns")
ENTRY_NAMES = {"target": "vectors", "context": "contexts", "combined": "contexts", "documents": "documents"}


@dataclass(frozen=True, kw_only=True)
class VectorOptions(TableOptions):
    """Each field is a keyword argument of `Vectors.load`, and a flag of every command that reads vectors."""

    use: Use = "target"
    """Which of a model's tables to read."""
    limit: int | None = None
    """Read only the first rows, which are the most frequent words."""
    names: Path | None = None
    """A table of keys and their titles, to show and export beside them."""
    name_columns: tuple[str, str] | None = None
    """That table's column of keys and its column of titles, where they are ambiguous."""
    keys_file: Path | None = None
    """The keys of a bare matrix, one on each line."""
    key_column: str | None = None
    """The name of a table's column of keys, or its number from 1 if there is no header."""
    vector_column: Sequence[str] | None = None
    """The same for the column that holds each vector as a list. Repeat it to name one column for each dimension."""
    footer: bool | None = None
    """Whether a table's last row is a total, which is skipped. It is needed only where that row looks like one."""
    member: str | None = None
    """The file to read in a zip archive that has several."""
    encoding: str = "utf-8"
    """The encoding of the keys, and of the names."""
    unicode_errors: str = "strict"
    """With backslashreplace, keys that were cut inside a character load, and stay distinct."""
    spaced_keys: bool = False
    """Take extra numbers in a text row as part of its key, as in "route 66"."""
    skip_repeats: bool | None = None
    """Keep the first row of a repeated key. That is the default, unless most rows are repeats."""

    def __post_init__(self) -> None:
        validate_choice(self.use, "use", Use)
        if self.limit is not None:
            validate_int(self.limit, "limit", 1)
        super().__post_init__()

    def get_decoding_options(self) -> dict[str, Any]:
        """Return the non-default options that also apply to the file of `names`."""
        return {name: value for name in NAME_OPTIONS if (value := getattr(self, name)) != getattr(VectorOptions, name)}

    def check_use(self, entry_names: Container[str]) -> None:
        """Raise if `use` needs a matrix that is not in the file's `entry_names`."""
        if self.use != "target" and ENTRY_NAMES[self.use] not in entry_names:
            raise FirthError(f"It has no {ENTRY_NAMES[self.use].removesuffix('s')} vectors.")

    def check_applies(self, file_type: str, *supported: str) -> None:
        """Raise for any non-default option that is not in `supported` and does not apply to every format."""
        supported += ("use", "limit", "names", "skip_repeats", *(NAME_OPTIONS if self.names else ()))
        for option in fields(self):
            if getattr(self, option.name) != option.default and option.name not in supported:
                raise FirthError(f"{option.name} does not apply to {file_type}. Leave it out.")
