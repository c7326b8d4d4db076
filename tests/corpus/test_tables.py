import gzip

import pandas as pd
import pyarrow as pa
import pytest

from firth import Corpus, FirthError

FRAME = pd.DataFrame({"id": ["a", "b", "c"], "review": ['Good,\n"very" good', None, "bad; sad"], "stars": [5, 3, 1]})
FRAMES = [FRAME, pa.Table.from_pandas(FRAME), pa.RecordBatch.from_pandas(FRAME)]
TOKENS = [["good", "very", "good"], [], ["bad", "sad"]]
CSV = FRAME.to_csv(index=False, lineterminator="\n")
JSONL = FRAME.to_json(orient="records", lines=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV.gz", gzip.compress(CSV.encode())),
        ("no-suffix", CSV),
        ("excel.csv", "\ufeffsep=;\r\n" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n")),
        ("title.csv", "Review\nExported today,,\n\n" + CSV),
        ("case.csv", CSV.replace("id,review", " ID , Review ")),
        ("blank.csv", CSV.replace("\nb", "\n\n,,\nb") + "\n,,\n"),
        ("two-exports.csv", CSV.replace("\nb", "\nid,review,stars\nb")),
        ("index.csv", FRAME.to_csv()),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", JSONL + "\n"),
        ("no-suffix", JSONL.replace("review", "Review")),
        ("a.parquet", FRAME.to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_table_formats_give_the_same_documents(write, name, content):
    corpus = Corpus(write(name, content), column="review", id_column="id")
    assert (list(corpus), corpus.document_ids) == (TOKENS, ["a", "b", "c"])


@pytest.mark.parametrize("frame", FRAMES)
def test_data_frames_give_the_same_documents(frame):
    corpus = Corpus(frame, column="review", id_column="stars")
    assert (list(corpus), corpus.document_ids) == (TOKENS, [5, 3, 1])


@pytest.mark.parametrize("frame", FRAMES)
def test_data_frame_without_text_column_lists_its_columns(frame):
    with pytest.raises(FirthError, match="'id', 'review', 'stars'"):
        Corpus(frame)


def test_column_named_text_is_the_default(any_block_size, write):
    assert list(Corpus(write("a.csv", CSV.replace("review", "Text")))) == TOKENS


def test_one_column_keeps_its_commas_and_empty_cells(write):
    assert list(Corpus(write("a.csv", 'text\nyes, text\n""\n"a; b"\n'))) == [["yes", "text"], [], ["a", "b"]]


@pytest.mark.parametrize("content", ['a,"x; y"\nb,"z; w"\nc,v\n', "a\tx, y\nb\tz, w\nc\tv,\n"])
def test_table_without_header_requires_header_false(write, content):
    path = write("a.csv", content)
    with pytest.raises(FirthError, match="--no-header"):
        Corpus(path)
    corpus = Corpus(path, header=False, column="2", id_column="1")
    assert (list(corpus), corpus.document_ids) == ([["x", "y"], ["z", "w"], ["v"]], ["a", "b", "c"])


def test_cell_may_hold_a_long_text(write):
    assert len(Corpus(write("a.csv", "id,text\n1," + "word " * 100_000)).ids) == 100_000


def test_cell_may_hold_a_token_list(write):
    assert list(Corpus(write("a.jsonl", '{"text": null}\n{"text": [10, 20]}'))) == [[], [10, 20]]


def test_stray_quote_raises(write):
    path = write("a.tsv", 'id\ttext\n1\t"Stop\n2\t"Go," he said\n')
    with pytest.raises(FirthError, match=r"a.tsv, line 2: .*--no-quotes"):
        Corpus(path)
    assert list(Corpus(path, quotes=False)) == [["stop"], ["go", "he", "said"]]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", CSV, {}, "a.csv .* 'id', 'review', 'stars'. Choose one with --column"),
        ("a.csv", "Title\n" + CSV, {"column": "body"}, "no column named 'body'.* 'review'"),
        ("a.csv", CSV, {"column": "review", "id_column": "key"}, "--id-column"),
        ("a.csv", "text,text\na,b\n", {}, "2 columns named 'text'"),
        ("a.csv", "id,text\n1,a\n2,b, c\n", {}, "a.csv, line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', {}, "a.csv, line 2: a quoted cell"),
        ("a.csv", "id,text\n1,a\n1,b\n", {"id_column": "id"}, "Documents 1 and 2 both have the id '1'"),
        ("a.csv", "id,text\n1,a\n,b\n", {"id_column": "id"}, "a.csv, line 3 has no id"),
        ("a.csv", "id,text,stars\n1,a,5\n2\n", {}, "a.csv, line 3 has 1 cells"),
        ("a.csv", "\n", {}, "a.csv is empty"),
        ("a.jsonl", '{"body": "a"}\n{"id": "b"}', {}, "a.jsonl has no column named 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', {}, "a.jsonl, line 2 is not valid JSON"),
        ("a.jsonl", '{"text": 5}', {}, "a.jsonl, line 1: 5 is no text"),
        ("a.json", '["a b", "c d"]', {}, "not a JSON object"),
        ("a.parquet", "PAR1", {}, "a.parquet: the Parquet file is truncated"),
    ],
)
def test_invalid_table_is_rejected(write, name, content, options, message):
    with pytest.raises(FirthError, match=message):
        Corpus(write(name, content), **options)


@pytest.mark.parametrize("line", ["Hello, big world", "n1\tn2\tn3", "\tAn indented paragraph", "{curly} words"])
def test_prose_is_not_taken_for_a_table(write, line):
    assert len(Corpus(write("a.txt", f"{line}\n" * 9))) == 9
