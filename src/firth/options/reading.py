"""The options for reading a corpus: their defaults, their validation and the help text of their flags."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

from firth.utils.errors import FirthError
from firth.utils.validation import validate_choice, validate_decoding, validate_float, validate_int

Document = Literal["line", "paragraph", "file"]
Format = Literal["text", "csv", "tsv", "jsonl", "parquet", "html", "wiki", "conllu"]
GraphFormat = Literal["edges", "adjacency", "adjlist", "edgelist", "mtx", "npz", "graphml", "gml", "gexf", "pajek"]
TimeUnit = Literal["s", "ms", "us", "ns", "d"]
Rule = Literal["words", "social", "whitespace", "commas", "items"]
Scoring = Literal["npmi", "mikolov"]

MAX_PHRASE_LENGTH = 10  # words
MAX_NGRAM_LENGTH = 20  # characters
TICKS_PER_SECOND: dict[Any, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9, "d": 1 / 86_400}

_SECONDS_PER_UNIT = {"": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "d": 86_400, "day": 86_400}
_SECONDS_PER_UNIT |= {"h": 3600, "hr": 3600, "hour": 3600, "w": 604_800, "week": 604_800}
_SWITCHES = ("header", "quotes", "dayfirst", "skip_missing", "keep_na", "directed", "weighted", "bipartite", "footer")
_CHOICES = {"document": Document, "time_unit": TimeUnit, "decimal": (".", ",")} | dict.fromkeys(
    _SWITCHES, (True, False)
)
_COLUMN_OPTIONS = ("column", "id_column", "tag_column", "source", "target", "weight", "key_column")
_MULTI_COLUMN_OPTIONS = ("group_by", "order_by", "vector_column", "name_columns")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of every reader of text files. None means unset, so that a model's own value can apply."""

    delimiter: str | None = None
    """What separates cells, such as :: or tab; a space means any white space. By default it is detected."""
    header: bool | None = None
    """Whether a table has a row of column names. If not, its columns are named 1, 2, 3 and so on."""
    quotes: bool | None = None
    """Whether a quotation mark that starts a cell encloses that cell, as it does by default."""
    decimal: str | None = None
    """The decimal mark, a point or a comma. It is needed only where a number such as 1,200 has two readings."""
    encoding: str | None = None
    """The encoding of the files, such as cp1252 or utf-16. By default utf-8."""
    unicode_errors: str | None = None
    """With replace or backslashreplace, bytes that are invalid in the encoding are no error."""

    def __post_init__(self) -> None:
        for name, value in self.get_given().items():
            object.__setattr__(self, name, self._normalize(name, value))
        validate_decoding(self.encoding, self.unicode_errors)

    def _normalize(self, name: str, value: Any) -> Any:
        if name in _MULTI_COLUMN_OPTIONS and isinstance(value, list | tuple) and len(value) > 1:
            return tuple(map(str, value))
        if name in _COLUMN_OPTIONS + _MULTI_COLUMN_OPTIONS:  # a data frame's column names may be numbers
            return "".join(map(str, value)) if isinstance(value, list | tuple) and len(value) < 2 else str(value)
        if name == "delimiter" and not (isinstance(value, str) and re.fullmatch(r'[^"\n\r\0]{1,10}', value)):
            raise FirthError(f"delimiter must be 1 to 10 characters, without quotes or line ends, not {value!r:.40}.")
        if name == "delimiter":
            return {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value)
        if name == "gap":
            parse_gap(value := f"{value.total_seconds()}s" if hasattr(value, "total_seconds") else str(value))
        choices = _CHOICES | {"format": GraphFormat if isinstance(self, GraphOptions) else Format}
        return validate_choice(value, name, choices[name]) if name in choices else value

    def get_given(self) -> dict[str, Any]:
        """The options that are not None, other than those of tokenization."""
        declared = fields(SourceOptions if isinstance(self, SourceOptions) else self)
        return {option.name: value for option in declared if (value := getattr(self, option.name)) is not None}


@dataclass(frozen=True, kw_only=True)
class RowOptions(TableOptions):
    """The options of tables whose rows are events or edges."""

    skip_missing: bool | None = None
    """Skip and count the events or edges that lack a value. By default such a row is an error."""
    keep_na: bool | None = None
    """Read NA, NULL, None and the like as ordinary ids. By default they are missing values."""


@dataclass(frozen=True, kw_only=True)
class SourceOptions(RowOptions):
    """How a source becomes documents."""

    format: Format | None = None
    """The format of the files, where their names do not declare it. With text, every line is read as it is."""
    document: Document | None = None
    """What one document of a text file is. By default a line, and windows run on where prose is hard-wrapped."""
    column: str | None = None
    """The column of a table that holds the text. By default the one named "text"."""
    id_column: str | None = None
    """The column of a table that names each document."""
    tag_column: str | None = None
    """For Doc2Vec: a table's column of tags that documents share, such as authors. A cell may list several."""
    tag_prefix: str | None = None
    """Text to put before each tag, such as author: to keep tag 1 apart from the document with id 1."""
    group_by: Sequence[str] | None = None
    """For a table with one event in each row: the column of customers or sessions. Repeat it to combine columns."""
    order_by: Sequence[str] | None = None
    """Its column of times, as numbers or dates. Further columns break ties. By default, the order of the rows."""
    gap: str | None = None
    """A pause that ends a session: such as 30m, 2h or 1d; or a plain number, where the times are numbers."""
    dayfirst: bool | None = None
    """Whether 01/02/2024 is the first of February. By default it is inferred from the dates."""
    time_format: str | None = None
    """The strptime format of the times, such as %y-%m-%d. Common formats are detected."""
    time_unit: TimeUnit | None = None
    """The unit of times that are numbers, for a gap such as 30m."""


def parse_gap(gap: str) -> float | None:
    """Return the seconds in `gap`, or None if it is a plain number."""
    match = re.fullmatch(r" *(\d+\.?\d*(?:e\+?\d\d?)?) *([a-z]*) *", gap.lower())
    if not match or match[2] == "ms" or match[2].removesuffix("s") not in _SECONDS_PER_UNIT:
        raise FirthError(f'gap must be a number, or a time such as "90s", "30m", "2h" or "1d", not {gap!r:.40}.')
    if gap.rstrip().endswith("M") and match[2] == "m":  # pandas and NumPy write months as M
        raise FirthError(f'gap={gap!r:.40} could be minutes or months. Write minutes as "30m", or days as "30d".')
    return float(match[1]) * _SECONDS_PER_UNIT[match[2].removesuffix("s")] if match[2] else None


def list_columns(option: Sequence[str] | None) -> list[str]:
    """Return the names in an option that takes one column or several."""
    return list(filter(None, [option] if isinstance(option, str) else option or ()))


EVENT_OPTIONS = ("group_by", "order_by", "gap", "dayfirst", "time_format", "time_unit")
SOURCE_OPTIONS = tuple(option.name for option in fields(SourceOptions))
DEFAULTS: dict[str, Any] = {"encoding": "utf-8", "unicode_errors": "strict", "document": "line"}
DEFAULTS |= {"header": True, "quotes": True, "skip_missing": False, "keep_na": False}


@dataclass(frozen=True)
class ReaderConfig:
    """The record of how a corpus was read. Its models keep it, and read every later source by it."""

    options: SourceOptions = field(default_factory=SourceOptions)
    separator: str = ""  # the delimiter of its first delimited file
    columns: int = 0  # that file's width; with the delimiter, it identifies the same table under any name
    graph: "GraphOptions | None" = None  # if the corpus consists of walks

    def to_json(self) -> dict[str, Any]:
        graph = {f"graph.{name}": value for name, value in asdict(self.graph).items()} if self.graph else {}
        return {"options": self.options.get_given() | graph, "separator": self.separator, "columns": self.columns}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        options = dict(value["options"])
        graph = {name.removeprefix("graph."): options.pop(name) for name in list(options) if name.startswith("graph.")}
        return cls(
            SourceOptions(**options), value["separator"], value["columns"], GraphOptions(**graph) if graph else None
        )


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(SourceOptions):
    """Each field is also a keyword argument of `Corpus`."""

    tokenizer: Rule | None = None
    """How to split text. By default into words; social also keeps hashtags, @names and emoji; whitespace and commas
    keep ids as they are; items makes one token of the text between two commas."""
    lowercase: bool | None = None
    """Put tokens in lower case. By default words are, and ids are not."""
    stop_words: Sequence[str] | None = None
    """Tokens to leave out: a list such as the,a,an, or a file with one on each line."""


CORPUS_OPTIONS = tuple(option.name for option in fields(CorpusOptions))


@dataclass(frozen=True, kw_only=True)
class ReadOptions(CorpusOptions):
    """The flags of a command that reads a corpus. Either of these two becomes the `phrases` of `Corpus`."""

    phrases: bool = False
    """Learn phrases such as new_york, and make each one token."""
    phrases_file: str | None = None
    """Join the phrases that `firth phrases -o` saved in this file."""


@dataclass(frozen=True, kw_only=True)
class GraphOptions(RowOptions):
    """Each field is a keyword argument of `Corpus.from_graph`, and a flag."""

    walks: int | None = None
    """Walks from each node. By default 80 on a small graph, and down to 10 on a large one."""
    length: int = 80
    """Nodes in a walk."""
    p: float = 1
    """node2vec's return parameter: a step straight back weighs 1/p."""
    q: float = 1
    """Its in-out parameter: a step away from the last node weighs 1/q. Above 1, walks stay near."""
    directed: bool = False
    """Follow an edge only from its source to its target."""
    weighted: bool | None = None
    """Whether edges have weights. By default, if a column is so named or a third one has no name."""
    source: str | None = None
    """The column of the edges' first nodes. By default the one named source, src or from, or the first of two."""
    target: str | None = None
    """The column of their second nodes."""
    weight: str | None = None
    """The column of their weights, or the edge attribute of a NetworkX graph."""
    bipartite: bool | None = None
    """Whether sources and targets are separate sets of ids, such as users and films. Keys become COLUMN:ID."""
    format: GraphFormat | None = None
    """The format, where the file's name does not declare it: edges is a table of edges, and adjacency a matrix."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_int(1 if self.walks is None else self.walks, "walks", 1, 100_000)
        validate_int(self.length, "length", 2, 100_000)
        for name in "p", "q":
            validate_float(getattr(self, name), name, 1e-6, 1e6)
        if self.weight and self.weighted is False:
            raise FirthError("weight names a column of weights, which weighted=False leaves out. Give one of the two.")


@dataclass(frozen=True, kw_only=True)
class PhraseOptions:
    """Each field is also a keyword argument of `Phrases`."""

    max_length: int = 3
    """The most words in a phrase, connector words aside."""
    min_count: int = 5
    """The minimum number of occurrences of a phrase."""
    scoring: Scoring = "npmi"
    """Normalized pointwise mutual information, from -1 to 1, or the score of Mikolov et al."""
    threshold: float | None = None
    """A phrase must score above this. By default 0.5 for npmi, and 100 for mikolov."""
    connector_words: Sequence[str] = ()
    """Words such as "of" that may occur inside a phrase, up to two in a row, but never at its ends."""

    def __post_init__(self) -> None:
        validate_choice(self.scoring, "scoring", Scoring)
        validate_int(self.max_length, "max_length", 2, MAX_PHRASE_LENGTH)
        validate_int(self.min_count, "min_count", 1)
        validate_float(self.cutoff, "threshold")
        if self.scoring == "npmi" and not -1 <= self.cutoff < 1:
            raise FirthError(
                f"NPMI lies between -1 and 1, so a threshold of {self.threshold} selects nothing. "
                'Try 0.5, or the scoring "mikolov".'
            )
        if isinstance(self.connector_words, str) or not all(isinstance(word, str) for word in self.connector_words):
            raise FirthError('connector_words must be a list of words, such as ["of", "the"].')

    @property
    def cutoff(self) -> float:
        return {"npmi": 0.5, "mikolov": 100.0}[self.scoring] if self.threshold is None else self.threshold
