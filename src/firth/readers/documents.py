"""Any corpus source as one sequence of documents."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firth.options.reading import DEFAULTS, ReaderConfig, SourceOptions
from firth.readers import arrays, files, markup, prose
from firth.readers.token_lists import are_token_lists, parse_token_list
from firth.storage.outputs import NO_INPUTS
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, format_value, log_info, log_warning

if TYPE_CHECKING:
    from firth.readers.tables import Table

IF_EVENTS = f"If each row is one event, name the column of customers or sessions with {format_option('group_by')}."
IF_EDGES = "For a graph, use firth train-graph (in Python, Corpus.from_graph)."
_IF_NO_COLUMN = (
    f" To read entire lines, such as baskets of ids, use {format_option('format', 'text')}. {IF_EVENTS} {IF_EDGES}"
)
_LIST_SAMPLE_SIZE = 100
_COLUMN_OPTIONS = ("column", "id_column", "tag_column")
_UNREAD_SUFFIXES = {
    **dict.fromkeys(files.GRAPH_SUFFIXES, f"a list of edges. {IF_EDGES}"),
    **dict.fromkeys((".srt", ".vtt", ".conll"), "annotated text, whose markup would be learned. Save the text alone."),
    ".xml": f"XML. To read the text between its tags, use {format_option('format', 'html')}.",
}


class Documents:
    """Yields, once: texts, lists of tokens, missing values, and the `Prose` chunks of text files."""

    def __init__(
        self,
        source: object,
        user_options: Mapping[str, Any],
        previous: ReaderConfig | None = None,
        *,
        language: bool | None = None,
        verbatim: bool = False,
    ) -> None:
        """An option that is not in `user_options` is taken from `previous`, wherever it applies.

        `language` is True for prose, which may hold markup; False for ids, which may be serialized lists; and None for
        either. `verbatim` passes each text on unchanged.
        """
        self._source, self._previous = source, previous or ReaderConfig()
        self._user_options, self._options = (
            SourceOptions(**user_options),
            replace(self._previous.options, **user_options),
        )
        self._removes_markup = not verbatim and language is not False and self._options.format != "text"
        self._is_verbatim = verbatim
        self._parses_lists = not verbatim and language is not True
        self._used_options = {"format"} if self._user_options.format == "text" else set()
        self._warning_counts: Counter[str] = Counter()
        self._table_shape: tuple[str, int] | tuple[()] = ()
        self._ids: list[Key] = []
        self._tags: list[list[Key]] = []
        self._file_ends = [0]  # in documents
        self.files: list[files.File] = []
        self.inputs = NO_INPUTS

    def __iter__(self) -> Iterator[Any]:
        documents = self._read_source(self._source)
        yield from self._parse_lists(documents) if self._parses_lists else documents
        self.check_options()
        for message, count in (+self._warning_counts).items():
            log_warning(message.format(count))

    def texts(self) -> Iterator[Any]:
        """Yield the same documents, with each document of a text file as a str of its own."""
        for item_type, group in groupby(self, type):
            if item_type is prose.Prose:
                group = (line[:-1] for line in files.split_lines(chunk.text.replace("\r", "\n") for chunk in group))
            yield from group

    def check_options(self) -> None:
        user_options = self._user_options.get_given()
        for name in user_options.keys() - self._used_options:
            if user_options[name] not in (DEFAULTS.get(name), ""):
                raise FirthError(
                    f"{name}={format_value(user_options[name])} does not apply to this input. Leave it out."
                )
        inherited = (self._options.get_given().keys() - user_options.keys()) & self._used_options
        if inherited and self.files:
            settings = ", ".join(f"{name}={getattr(self._options, name)}" for name in sorted(inherited))
            log_info(f"Read as the model's corpus was, with {settings}.")

    def _parse_lists(self, documents: Iterator[object]) -> Iterator[object]:
        sample: list[object] = []
        for document in documents:
            sample.append(document)
            if len(sample) == _LIST_SAMPLE_SIZE or not (isinstance(document, str) or arrays.is_missing(document)):
                break  # a generator may reuse one list, so none is held
        documents = chain(sample, documents)
        if not are_token_lists([text for text in sample if isinstance(text, str)]):
            return documents
        log_warning(
            f"The texts are read as serialized lists of tokens. For prose, use {format_option('tokenizer', 'words')}."
        )
        return (
            parse_token_list(text, f"Document {number:,}") if isinstance(text, str) else text
            for number, text in enumerate(documents, 1)
        )

    def _read_source(self, source: Any) -> Iterator[object]:
        if source_files := files.expand_source(source):
            return self._read_files(source, source_files)
        if (parts := arrays.iter_table_chunks(source)) is not None:
            return self._read_items(parts)
        if isinstance(source, bytes | Mapping) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
            raise FirthError(f"A corpus is a path, a table, or an iterable of documents, not {type(source).__name__}.")
        is_list = isinstance(source, list | tuple) and len(source) > 0
        if is_list and all(isinstance(item, str) and os.path.isfile(item) for item in source):  # noqa: PTH113
            raise FirthError(
                f"Every string in this list names a file, such as {source[0]!r}, but inside a list a string is "
                "a text. To read the files, pass pathlib.Path objects."
            )
        return self._read_items(arrays.iter_values(arrays.to_ndarray(source)))

    def _read_items(self, items: Iterable[Any]) -> Iterator[object]:
        for item_type, group in groupby(items, type):
            group = chain([first := next(group)], group)
            if issubclass(item_type, str):
                yield from map(self._clean_text, group)
            elif getattr(first, "_fields", None) == ("words", "tags"):  # gensim's TaggedDocument
                for words, tags in group:
                    self._ids += map(_to_key, tags if len(tags) == 1 else ())
                    self._tags.append(_to_tags(tags))
                    yield words
            elif isinstance(first, Mapping) or hasattr(first, "_asdict") or arrays.get_column_names(first) is not None:
                from firth.readers.tables import open_items

                yield from self._read_tables(open_items(group))
            elif isinstance(first, os.PathLike) or hasattr(first, "readline"):
                yield from chain.from_iterable(map(self._read_source, group))
            else:
                yield from group

    def _clean_text(self, text: str) -> str:
        if self._options.unicode_errors:
            self._used_options.add("unicode_errors")
            with suppress(UnicodeError):  # under "strict", the tokenizer reports an unpaired surrogate
                text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", self._options.unicode_errors)
        if self._removes_markup and ("<" in text or "&" in text or "\x1b" in text):
            text, count = markup.remove_markup(text)
            self._warning_counts["Removed {:,} HTML tags, HTML entities and terminal codes from the text."] += count
        return text

    def _read_tables(self, tables: "Iterable[Table]") -> Iterator[object]:
        options = self._options
        self._used_options.update(_COLUMN_OPTIONS, ["tag_prefix"] * bool(options.tag_column))
        for table in tables:
            if table.delimiter:
                self._used_options.update(("header", "quotes", "delimiter"))
                self._table_shape = self._table_shape or (table.delimiter, len(table.names))
            for batch in table.read_batches(self._select_columns(table)):
                for row, (document, *cells) in enumerate(zip(*map(arrays.iter_values, batch.columns), strict=True)):
                    if options.id_column:
                        if arrays.is_missing(cells[0]) or not str(cells[0]).strip():
                            raise FirthError(f"{batch.locate(row)} has no id in the column {options.id_column!r}.")
                        self._ids.append(_to_key(cells[0]))
                    if options.tag_column:
                        self._tags.append(_to_tags(cells[-1], options.tag_prefix))
                    if batch.unit == "line" and document in ("", None):
                        self._warning_counts["{:,} rows have no text, and are empty documents."] += 1
                    elif isinstance(document, str):
                        document = self._clean_text(document)
                    elif not (self._is_verbatim or isinstance(document, Iterable) or arrays.is_missing(document)):
                        raise FirthError(
                            f"{batch.locate(row)}: {format_value(document)} is no text or list. {IF_EVENTS}"
                        )
                    yield document

    def _select_columns(self, table: "Table") -> list[int]:
        """Return the indices of the text column and then of any id and tag columns."""
        from firth.readers.tables import find_column, require_header

        require_header(table, options := self._options)
        names = {name: getattr(options, name) for name in _COLUMN_OPTIONS[1:] if getattr(options, name)}
        indices = [find_column(table, requested, name) for name, requested in names.items()]
        others = [index for index in range(len(table.names)) if index not in indices]
        if options.column is None and len(others) == 1 and not (table.delimiter and table.header_line):
            return others + indices
        return [find_column(table, options.column or "text", "column", _IF_NO_COLUMN * (not options.column)), *indices]

    def _read_files(self, source: object, source_files: list[files.File]) -> Iterator[object]:
        self._used_options.add("format")
        for file, file_id in zip(source_files, files.make_relative_names(source, source_files), strict=True):
            self.files.append(file)
            self.inputs |= files.identify_file(file)
            count = self._file_ends[-1]
            for item in self._read_file(file, file_id):
                if len(source_files) > 1:
                    count += item.text.count("\n") + item.text.count("\r") if type(item) is prose.Prose else 1
                yield item
            self._file_ends += [count] * (len(source_files) > 1)

    def _read_file(self, file: files.File, file_id: str) -> Iterator[object]:
        name, format = files.get_display_name(file), files.get_format(file)
        if format == "parquet" or self._user_options.format == "parquet":
            from firth.readers.tables import open_parquet

            return self._read_tables([open_parquet(file)])
        self._used_options.update(() if files.is_decoded(file) else ("encoding", "unicode_errors"))
        chunks = files.read_text(file, self._options)
        chunks = chain([start := next(chunks, "")], chunks)
        format = self._user_options.format or self._resolve_format(file, format, start[: prose.SAMPLE_LENGTH])
        if format is None or format in files.TABLE_FORMATS:
            return self._read_tables(self._open_text(chunks, name, format))
        self._used_options.add("document")
        document = self._options.document
        if document == "file":
            self._ids.append(file_id)
        if format in markup.EXTRACTORS:
            self._warning_counts[f"Read {{:,}} file(s) as {format}, keeping only their text."] += 1
            chunks = markup.EXTRACTORS[format](chunks)
            return prose.mark_documents(chunks, document if document == "file" or format == "wiki" else "paragraph")
        if document != "file" and self._parses_lists and are_token_lists(start.split("\n")[:_LIST_SAMPLE_SIZE][:-1]):
            return files.split_lines(chunks)
        if is_wrapped := document is None and prose.is_hard_wrapped(start[: prose.SAMPLE_LENGTH]):
            self._warning_counts["Windows span lines in {:,} file(s) of hard-wrapped prose."] += 1
        chunks = map(self._clean_text, markup.align_chunks(chunks)) if self._removes_markup else chunks
        return prose.mark_documents(chunks, document, is_wrapped)

    def _open_text(self, chunks: Iterator[str], name: str, format: str | None) -> "Iterator[Table]":
        from firth.readers.tables import TableSpec, open_text

        return open_text(chunks, name, format, self._options, TableSpec([self._options.column or "text"]))

    def _resolve_format(self, file: files.File, declared: str | None, sample: str) -> str | None:
        """Return the format of a file for which none is given, or None for a table of either text format."""
        user_options = self._user_options.get_given()
        previous = self._previous
        suffix = files.get_suffix(file)
        if user_options.keys() & {*_COLUMN_OPTIONS, "delimiter"}:
            return declared
        if previous.options.format == "text" and declared != "jsonl":
            return "text"
        if declared:
            return declared
        if previous.options.format == "html" and sample.lstrip().startswith("<"):
            return "html"
        if suffix in _UNREAD_SUFFIXES:
            raise FirthError(
                f"{files.get_display_name(file)} is by its name {_UNREAD_SUFFIXES[suffix]} "
                f"To read it as it is, use {format_option('format', 'text')}."
            )
        if self._starts_like_previous_table(sample):
            return None
        signatures = {} if suffix else markup.SIGNATURES
        return next((format for format, signature in signatures.items() if signature.match(sample)), "text")

    def _starts_like_previous_table(self, sample: str) -> bool:
        previous = self._previous
        if sample.lstrip().startswith('{"') or not previous.columns:
            return sample.lstrip().startswith('{"') and bool(previous.options.column or previous.options.format)
        for table in self._open_text(iter([sample]), "", "csv"):
            with suppress(FirthError):
                self._select_columns(table)
                return len(table.names) == previous.columns and (
                    previous.columns == 1 or table.delimiter == previous.separator
                )
        return False

    def get_reading(self) -> ReaderConfig:
        """Return the record of how the documents were read. This and the next three methods follow the iteration."""
        return ReaderConfig(self._options, *self._table_shape)

    def get_file_starts(self, document_count: int) -> list[int]:
        """Return the first document of each file, if all documents came from several files."""
        return self._file_ends[:-1] if self._file_ends[-1] == document_count else []

    def get_ids(self, document_count: int) -> list[Key] | None:
        """Return the documents' ids, which come from a table, from their tags, or from the names of their files."""
        is_complete = len(self._ids) == document_count
        if not (self._options.id_column and "id_column" in self._used_options):
            return self._ids if document_count and is_complete and len({*self._ids}) == document_count else None
        if not is_complete:
            raise FirthError("id_column needs a corpus that is all tables. Pass the entire table, not one column.")
        check_distinct(self._ids)
        return self._ids

    def get_tags(self, document_count: int) -> list[list[Key]] | None:
        """Return each document's tags, after its id if it has one, unless the tags are only ids."""
        if not self._tags or not (self._options.tag_column or self.get_ids(document_count) is None):
            return None
        if not (self._options.tag_column and self._options.id_column):
            return self._tags + [[]] * (document_count - len(self._tags))
        if shared := {*map(str, self._ids)} & {str(tag) for tags in self._tags for tag in tags}:
            raise FirthError(
                f"{min(shared)!r} is both a tag and a document's id, so the two would share a vector. "
                f"To keep them apart, use {format_option('tag_prefix', f'{self._options.tag_column}:')}."
            )
        return [[document_id, *tags] for document_id, tags in zip(self._ids, self._tags, strict=True)]

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(file for file in self.files if isinstance(file, Path))


def check_distinct(ids: Sequence[Key]) -> None:
    if repeated := [document_id for document_id, count in Counter(ids).items() if count > 1]:
        first = ids.index(repeated[0])
        raise FirthError(
            f"Documents {first + 1:,} and {ids.index(repeated[0], first + 1) + 1:,} both have the "
            f"id {repeated[0]!r}. Ids must differ: choose another --id-column, or leave it out."
        )


def _to_tags(cell: object, prefix: str | None = None) -> list[Key]:
    """A cell holds one tag or a list of them."""
    cell = parse_token_list(cell, "A tag") if isinstance(cell, str) and are_token_lists([cell]) else cell
    tags = [cell] if isinstance(cell, str) or not isinstance(cell, Iterable) else arrays.to_token_list(cell)
    keys = (key for tag in tags if not arrays.is_missing(tag) and (key := _to_key(tag)) != "")
    return list(dict.fromkeys(f"{prefix}{key}" if prefix else key for key in keys))


def _to_key(cell: object) -> str | int:
    if isinstance(cell, Integral) or (isinstance(cell, float) and cell.is_integer()):
        return int(cell)
    return str(cell).strip()
