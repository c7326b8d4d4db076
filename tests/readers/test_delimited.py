"""The table parser: every line is a record, a counted skip, or an error with its line number."""

import csv
import io
import random
import re
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest

from firth import Corpus, FirthError, Vectors
from firth.options.reading import TableOptions
from firth.readers.delimited import DelimitedTable
from firth.readers.dialects import COMMENT, TableSpec
from firth.readers.files import read_text

LOG = {"column": "item", "group_by": "user", "order_by": "time"}
FRAGMENTS = ["a", "b7", "é", "東京", " x", ",", ";", "|", "\t", '"', "\n", "'", "::", "C:\\d", "0.5"]


def read_rows(path, names, **options):
    options = TableOptions(**options)
    table = DelimitedTable(read_text(path, options), str(path), options, TableSpec(names, comment=COMMENT))
    batches = table.read_batches(range(len(names)))
    return [
        list(row) for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    ]


def make_log(**notes):
    """A log of 1,000 rows. `notes` replaces the unused last cell of some lines, as in line12="x"."""
    rows = (f"u{line % 50},{line},item{line % 7},{notes.get(f'line{line}', 'mug')}\n" for line in range(2, 1002))
    return "user,time,item,note\n" + "".join(rows)


class RandomTable:
    """A table in a random dialect. `records` holds the text of the header and of each row."""

    def __init__(self, seed, block_size, prefix=""):
        self.prefix = prefix
        self.random = generator = random.Random(seed)
        self.delimiter = generator.choice([",", ";", "\t", "|", "::"])
        self.options = {"delimiter": "::"} if self.delimiter == "::" else {}
        self.names = ["id", "text", "note", "extra"][: generator.randint(2, 4)]
        self.rows = [[f"r{row}", *map(self.make_cell, self.names[1:])] for row in range(generator.randint(3, 30))]
        self.quotes_all = generator.random() < 0.3
        # A block of one or two rows is too little to tell backslash escapes from valid RFC 4180.
        self.escape = generator.choice(['""', '\\"']) if block_size == "default" else '""'
        header = [generator.choice([name, name.upper(), name.title()]) for name in self.names]
        self.records = [self.delimiter.join(map(self.quote, row)) for row in (header, *self.rows)]
        self.preamble = generator.choice(["", "Monthly export\n", "Report\n\n", "# generated\n", "sep=;\n"])

    def make_cell(self, _):
        return self.prefix + "".join(self.random.choices(FRAGMENTS, k=self.random.randint(0, 4))).strip(" ")

    def quote(self, cell):
        needs_quotes = self.quotes_all or self.delimiter in cell or "\n" in cell or '"' in cell
        return '"' + cell.replace('"', self.escape) + '"' if needs_quotes else cell

    def get_line(self, record):
        return 1 + (self.preamble + "".join(f"{text}\n" for text in self.records[:record])).count("\n")

    def read(self, write):
        text = self.preamble + "\n".join(self.records) + self.random.choice(["", "\n", "\n\n"])
        text = self.random.choice(["", "\ufeff"]) + text.replace("\n", self.random.choice(["\n", "\r\n", "\r"]))
        return read_rows(write("table.csv", text), self.names, **self.options)


@pytest.fixture(params=["default", "small"])
def block_size(request):
    if request.param == "small":
        request.getfixturevalue("small_blocks")
    return request.param


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_dialects_yield_the_original_rows(write, block_size):
    for seed in range(150):
        table = RandomTable(seed, block_size)
        fillers = ["", "  ", table.delimiter * (len(table.names) - 1), '# a "comment', table.records[0]]
        for filler in table.random.sample(fillers, 2):
            table.records.insert(table.random.randint(1, len(table.records)), filler)
        assert table.read(write) == table.rows, seed


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("defect", ["unclosed quote", "text after quote", "extra cell", "missing cell"])
def test_random_defects_are_errors_with_their_line(write, block_size, defect):
    for seed in range(80):
        # Without the prefix, a cell that starts with a delimiter would close a stray quotation mark, as valid CSV.
        table = RandomTable(seed, block_size, prefix="c")
        index = table.random.randint(1, len(table.rows))
        cells = ["id", *["plain"] * (len(table.names) - 1)]
        position = table.random.randrange(len(cells))
        cells[position : position + 1] = {
            "unclosed quote": ['"Best Dad mug'],
            "text after quote": ['"Go" he said'],
            "extra cell": ["a", "b"],
            "missing cell": [],
        }[defect]
        table.records[index] = table.delimiter.join(cells)
        with pytest.raises(FirthError) as raised:
            table.read(write)
        assert re.search(rf"line {table.get_line(index)}\b", str(raised.value)), seed


@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_unclosed_quote_in_an_unused_column_is_an_error(write, encoding):
    with pytest.raises(FirthError, match=r"log\.csv, line 12: a quoted cell does not close"):
        Corpus(write("log.csv", make_log(line12='"Best Dad mug')), **LOG, encoding=encoding)


@pytest.mark.parametrize("notes", [{"line12": '"Best Dad mug'}, {"line12": '"Best Dad mug', "line500": 'vinyl 12"'}])
def test_advice_for_stray_quotes_reads_every_row(write, follow_advice, notes):
    path = write("log.csv", make_log(**notes))
    assert follow_advice(lambda **options: Corpus(path, **LOG, **options)).tokens == 1000


def test_cell_whose_lines_look_like_rows_is_read_on_request(write, follow_advice):
    path = write("a.csv", 'id,text\n1,"a\nb, c\nd, e"\n')
    assert list(follow_advice(lambda **options: Corpus(path, **options), quotes=True)) == [list("abcde")]


def test_unclosed_quote_in_an_edge_list_is_an_error(write, follow_advice):
    rows = (f"{n},{n + 1},{chr(34) * (n == 10)}mug\n" for n in range(1000))
    path = write("edges.csv", "source,target,note\n" + "".join(rows))
    assert len(follow_advice(lambda **options: Corpus.from_graph(path, walks=1, **options)).keys) == 1001


@pytest.mark.parametrize("cell", ['"vinyl 12\\""', '"vinyl 12"""', 'vinyl 12"', ' "vinyl 12""" '])
def test_log_accepts_each_escape_of_a_quotation_mark(write, cell):
    path = write("log.csv", f'user,item\nu1,{cell}\nu1, "a"\nu1,b\n')
    assert list(Corpus(path, group_by="user")) == [['vinyl 12"', "a", "b"]]


def test_skipped_lines_are_counted_in_a_warning(write):
    path = write("log.csv", "Sales\nuser,item\nu1,a\n\n,\nuser,item\n# note\n%note\nu1,b\n")
    with pytest.warns(UserWarning, match=r"skipped 6 lines .*: 1, 4, 5, 6, 7 and 1 more"):
        assert list(Corpus(path, group_by="user")) == [["a", "b"]]


def test_clean_table_gives_no_warning(write):
    with warnings.catch_warnings(action="error"):
        assert Corpus(write("log.csv", make_log()), **LOG).tokens == 1000


def test_skip_is_logged_as_a_warning(write, caplog):
    with pytest.warns(UserWarning):
        Corpus(write("a.csv", "Title\nid,text\n1,a\n"))
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@pytest.mark.parametrize("comments", ["%comment\n", "# a, b, c\n#\n", "#exported 2024\n"])
def test_comments_above_a_headerless_log_are_skipped(write, comments):
    path = write("log.csv", f"{comments}u1,2,a\nu1,1,b\n")
    with pytest.warns(UserWarning, match="skipped"):
        assert list(Corpus(path, header=False, column="3", group_by="1", order_by="2")) == [["b", "a"]]


def test_document_that_starts_with_a_hash_is_no_comment(write):
    assert list(Corpus(write("a.csv", "text,stars\n# heading,5\n#tag,4\n"))) == [["heading"], ["tag"]]


def test_multi_character_delimiter(write, follow_advice):
    path = write("ratings.dat", "1::1193::5::978300760\n1::661::3::978300109\n")
    columns = {"header": False, "column": "2", "group_by": "1", "order_by": "4"}
    corpus = follow_advice(lambda **options: Corpus(path, **columns, **options), delimiter="::")
    assert list(corpus) == [["661", "1193"]]


@pytest.mark.parametrize("content", ["id,text\n1,a,\n2,b,\n", "id,text,\n1,a\n2,b\n"])
def test_trailing_delimiter_in_every_row_is_ignored(write, content):
    assert list(Corpus(write("a.csv", content))) == [["a"], ["b"]]


def test_text_in_the_trailing_column_is_an_error(write, small_blocks):
    with pytest.raises(FirthError, match="line 22 has 3 cells"):
        Corpus(write("a.csv", "id,text\n" + "1,a,\n" * 20 + "2,b, c\n"))


def test_vector_table_with_too_many_columns_is_refused(write):
    with pytest.raises(FirthError, match="limit is 65,536"):
        Vectors.load(write("v.csv", ("a" + ",0.5" * 70_000 + "\n") * 3))


def test_wide_vector_table_round_trips():
    vectors = Vectors(["a", "b", "c"], np.random.default_rng(0).normal(size=(3, 6000)))
    vectors.save("v.csv")
    assert np.array_equal(Vectors.load("v.csv").vectors, vectors.vectors)


@pytest.mark.parametrize("rows_before", [1, 300])
def test_row_beyond_the_limit_is_refused(rows_before):
    with zipfile.ZipFile("v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("v.csv", "key,x0,x1\n" + "a,0.5,0.5\n" * rows_before + "b" + ",0.5" * 3_000_000 + "\n")
    with pytest.raises(FirthError, match=rf"line {rows_before + 2}: .* the limit is 4,194,304"):
        Vectors.load("v.zip")


def test_reading_leaves_the_csv_modules_field_limit_unchanged(write):
    write("a.csv", "id,text\n1,a b\n")
    code = "import csv, firth; firth.Corpus('a.csv'); assert csv.field_size_limit() == 131072"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_pythons_csv_writer_round_trips_cells_that_look_escaped(write):
    rows = [["1", 'x\\",y'], ["2", "C:\\dir\\"], ["3", '{"a": "\\""}']]
    csv.writer(text := io.StringIO()).writerows([["id", "text"], *rows])
    assert read_rows(write("a.csv", text.getvalue()), ["id", "text"]) == rows


@pytest.mark.parametrize("row", ['2,"Wow" he said', '"2,b","Wow" he said', '"Wow" he said,b'])
def test_text_after_a_closing_quote_is_named_as_the_cause(write, block_size, row):
    with pytest.raises(FirthError, match="""line 3: the cell '"Wow" he said' has text after its closing quotation"""):
        Corpus(write("a.csv", f"id,text\n1,a\n{row}\n3,c\n"))


def test_advice_for_text_after_a_closing_quote_reads_the_cell(write, follow_advice):
    path = write("log.csv", 'user,item\nu,a\nu,"Wow" he said\n')
    corpus = follow_advice(lambda **options: Corpus(path, group_by="user", **options))
    assert list(corpus) == [["a", '"Wow" he said']]
