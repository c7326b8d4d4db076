# mypy: disable-error-code="assignment"
"""The public `Vectors` class, which adds file I/O and conversions for gensim and spaCy to the query methods."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

from firth.options.parameters import method_signature
from firth.options.vectors import ENTRY_NAMES, Dtype, VectorFormat, VectorOptions
from firth.storage import store
from firth.storage.outputs import PathLike, identify_files
from firth.utils.errors import FirthError, import_optional
from firth.utils.gensim_hints import get_hints
from firth.utils.messages import log_warning
from firth.utils.streams import as_local_file
from firth.vectors import exporting, importing
from firth.vectors.formats.common import VectorRows
from firth.vectors.index import Keys, RepeatedKeyError
from firth.vectors.lookup import parse_options
from firth.vectors.queries import Queries
from firth.vectors.signatures import VECTOR_FILE
from firth.vectors.subwords import ComposedMatrix

if TYPE_CHECKING:
    from gensim.models import KeyedVectors, Word2Vec
    from spacy.language import Language


@dataclass(frozen=True)
class _PathParameter:
    """A base class, because `path` must precede the inherited field `limit`."""

    path: PathLike | IO[bytes] | IO[str]


@dataclass(frozen=True)
class LoadParameters(VectorOptions, _PathParameter):
    """The signature of `Vectors.load`."""

    limit: int | None = None  # not keyword-only
    _: KW_ONLY
    # These inherited options accept more types in Python than as flags.
    names: object = None
    name_columns: Sequence[str | int] | None = None
    keys_file: PathLike | None = None
    key_column: str | int | None = None
    vector_column: str | int | Sequence[str | int] | None = None


class Vectors(Queries):
    """Static vectors by key: words, phrases, documents or items.

    `Vectors(keys, matrix)` wraps an existing matrix, and `Vectors.load(path)` reads a model or a vector file.
    """

    @classmethod
    @method_signature(LoadParameters)
    def load(cls, path: PathLike | IO[bytes] | IO[str], limit: int | None = None, **options: object) -> "Vectors":
        """Read a Firth model or another program's vector file. The format is detected from the content.

        Args:
            path: A path or an open file.
            limit: Read only this many leading rows.
            **options: The fields of `VectorOptions`. For example, `use` selects a model's context or document
                vectors, and `key_column` and `vector_column` select the columns of a table.

        Returns:
            The vectors, with their counts, tokenizer and subwords if the file has them.

        Example:
            >>> vectors = Vectors.load("cc.en.300.vec.gz", limit=100_000)
        """
        read_options = parse_options({"limit": limit, **options})
        with as_local_file(path, read_options.encoding) as local_path:
            result = cls._load_path(local_path, read_options)
        if hasattr(path, "fileno"):
            with suppress(OSError, AttributeError):  # an in-memory stream has no file descriptor
                result.inputs |= identify_files(path.fileno())
        if read_options.names is None:
            return result
        return result.with_names(read_options.names, **read_options.get_decoding_options())

    @classmethod
    def _load_path(cls, path: PathLike, options: VectorOptions) -> Self:
        file = importing.open_store(path)
        if file is None:
            return cls._load_external(Path(path).expanduser(), options)
        entry_name = ENTRY_NAMES[options.use]
        if entry_name not in file:
            raise FirthError(f"{path} has no {entry_name.removesuffix('s')} vectors.")
        options.check_applies("a Firth file")
        result = cls.from_store(file, entry_name).head(options.limit)
        if options.use == "combined":
            return result.plus(cls.from_store(file).head(options.limit))
        return result

    @classmethod
    def _load_external(cls, path: Path, options: VectorOptions) -> Self:
        from firth.readers.files import prefix_errors

        with prefix_errors(path):
            rows, tokenizer = importing.read_vectors(path, options)
            # fastText's keys are distinct unless decoding is lossy, and `validate` would compose every row.
            if isinstance(rows.matrix, ComposedMatrix) and options.unicode_errors == "strict":
                result = cls.from_unique_keys(Keys.from_validated(rows.keys), rows.matrix, rows.counts)
            else:
                try:
                    result = cls(rows.keys, rows.matrix, counts=rows.counts)
                except RepeatedKeyError:
                    if options.skip_repeats is False:
                        raise
                    rows = importing.without_repeats(rows, options)
                    result = cls(rows.keys, rows.matrix, counts=rows.counts)
                result.validate()
        result.inputs = identify_files(path, *rows.inputs)
        result.subwords = rows.subwords
        return result.set_tokenizer_factory(lambda: tokenizer)

    def save(
        self,
        path: PathLike,
        format: VectorFormat | None = None,
        *,
        replace_spaces: str | None = None,
        write_header: bool = True,
        columns: Sequence[str] | None = None,
        dtype: Dtype = "float32",
        overwrite: bool = False,
    ) -> None:
        """Write the vectors atomically: after a failure, an existing file is unchanged.

        Args:
            path: The output file, or the output directory for the projector format.
            format: By default the extension decides. .txt and .vec mean word2vec text, and .bin word2vec binary;
                .csv, .tsv, .npy and .parquet mean those formats; .firth or no extension means Firth's format.
                An additional .gz, .bz2, .xz, .zst or .zip compresses the file.
            replace_spaces: The replacement for whitespace in a key, where the format cannot represent it.
            write_header: Whether CSV, TSV or word2vec text starts with a header.
            columns: The Parquet column names for keys and vectors, instead of "key" and "vector".
            dtype: In Firth's format, float16 or int8 reduces the matrix to a half or a quarter of its size.
            overwrite: Also replace a file that is not recognized as a vector export. An input is never replaced.

        Example:
            >>> vectors.save("vectors.txt.gz")
            >>> vectors.save("small.firth", dtype="int8")
        """
        dtype = getattr(dtype, "__name__", dtype)  # accept np.int8 as well as "int8"
        format_name = exporting.choose_format(path, format)
        options = exporting.ExportOptions(format_name, replace_spaces, write_header, columns, dtype, overwrite)
        options.validate()
        if format_name == "firth":
            with exporting.replace_vector_file(path, VECTOR_FILE, self.inputs, overwrite) as temp_path:
                store.write_tensors(temp_path, "vectors", self.to_entries(dtype))
            return
        self.validate()
        titles = self.list_titles()
        rows = VectorRows(self.index_to_key, self.vectors, self.counts, subwords=self.subwords, titles=titles)
        exporting.export_vectors(path, rows, options, self.inputs, self.tokenizer)

    def to_gensim(self) -> "KeyedVectors":
        """Copy the vectors to gensim.

        Returns:
            A `gensim.models.KeyedVectors` with the keys, vectors and counts, but not the n-grams.

        Example:
            >>> keyed_vectors = vectors.to_gensim()
        """
        self.validate()
        result = import_optional("gensim.models", "gensim").KeyedVectors(self.vector_size)
        if self.subwords:
            log_warning(
                "KeyedVectors holds only the known words. To keep the n-grams, save in the fasttext-binary format."
            )
        result.index_to_key = list(self.index_to_key)
        result.key_to_index = dict(self.key_to_index)
        result.vectors = self.vectors.copy()
        result.next_index = len(self)
        if self.counts is not None:
            result.expandos["count"] = self.counts.copy()
            result.has_real_counts = True  # read by `from_gensim`
        return result

    @classmethod
    def from_gensim(cls, kv: "KeyedVectors | Word2Vec") -> Self:
        """Copy vectors from gensim.

        Args:
            kv: A `KeyedVectors`, or a gensim model that has one as `wv`.

        Returns:
            The vectors, with a FastText model's n-grams, and with counts if they are corpus frequencies.

        Example:
            >>> vectors = Vectors.from_gensim(gensim.models.Word2Vec(sentences))
        """
        kv = getattr(kv, "wv", kv)
        if not hasattr(kv, "index_to_key"):
            raise FirthError(f"from_gensim takes gensim's KeyedVectors, not {type(kv).__name__}.")
        from firth.vectors.formats import fasttext, gensim

        rows = [row for row, key in enumerate(kv.index_to_key) if key is not None]  # None marks a preallocated row
        is_trained = "sample_int" in kv.expandos or getattr(kv, "has_real_counts", False)
        counts = gensim.select_real_counts(kv.expandos.get("count"), rows, len(kv.index_to_key), is_trained)
        result = cls([kv.index_to_key[row] for row in rows], kv.vectors[rows], counts=counts)
        if getattr(kv, "vectors_ngrams", None) is not None:
            words = [str(key).encode() for key in result]
            lengths = (max(1, kv.min_n), kv.max_n)
            word_rows = VectorRows(result.index_to_key, result.vectors)
            result.subwords = fasttext.attach_ngrams(
                word_rows, words, kv.vectors_ngrams.copy(), lengths, "utf-8"
            ).subwords
        return result

    def to_spacy(self, pipeline: "Language | str") -> "Language":
        """Copy the vectors into a spaCy pipeline. If all keys are lowercase, "Haus" and "HAUS" also match "haus".

        Args:
            pipeline: A pipeline to modify, or a language code for a new blank pipeline.

        Returns:
            The pipeline.

        Example:
            >>> nlp = vectors.to_spacy("de")
        """
        self.validate()
        spacy = import_optional("spacy", "spacy")
        rows = {str(key): row for key, row in self.key_to_index.items()}
        try:
            nlp = spacy.blank(pipeline) if isinstance(pipeline, str) else pipeline
        except ImportError as error:
            raise FirthError(f"spaCy has no language {pipeline!r}. Use xx for a multilingual pipeline.") from error
        if self.subwords:
            log_warning("A spaCy pipeline holds only the known words, and not the n-grams.")
        is_lowercase = all(key == key.lower() for key in rows)
        spacy_vectors = spacy.vectors.Vectors(data=self.vectors.copy(), attr="LOWER" if is_lowercase else "ORTH")
        # spaCy does not save `attr` with a pipeline, so the common case variants are added as keys.
        casings: list[Callable[[str], str]] = [str, str.capitalize, str.title, str.upper] if is_lowercase else [str]
        for convert_case in casings:
            for key, row in rows.items():
                string_id = nlp.vocab.strings.add(convert_case(key))
                if string_id not in spacy_vectors:
                    spacy_vectors.add(string_id, row=row)
        nlp.vocab.vectors = spacy_vectors
        return nlp


class _GensimAttributeHint:
    """A descriptor for a gensim attribute that `Vectors` lacks. Its AttributeError names the replacement."""

    def __init__(self, name: str, replacement: str) -> None:
        self.message = f"Vectors has no {name}. Use {replacement}."

    def __get__(self, instance: object, owner: type) -> None:
        raise AttributeError(self.message)


for _name, _replacement in get_hints("vectors").items():
    setattr(Vectors, _name, _GensimAttributeHint(_name, _replacement))
