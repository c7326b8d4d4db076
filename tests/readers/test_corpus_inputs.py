import gzip
import io
import json
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import firth
from firth import Corpus, FirthError, Vectors
from firth.evaluation import datasets

pytestmark = pytest.mark.usefixtures("working_directory")
FRAME = pd.DataFrame({"id": [7, 8], "text": ["Fig plum", "plum"]})

TOKENS = [["fig", "plum"], ["plum"]]
PADDED_IDS = np.ma.masked_equal([[1, 2, 0], [2, 0, 0]], 0)


def query_sqlite():
    FRAME.to_sql("posts", database := sqlite3.connect(":memory:"))
    return database.execute("select * from posts")


def make_polars_frame():
    return pytest.importorskip("polars").from_dict(FRAME.to_dict("list"))


CONLLU = "# sent_id = 1\n" + "".join(
    "\t".join([token_id, word, "_", "NOUN", *"______"]) + "\n" * (1 + (word == "Haus"))
    for token_id, word in [("1-2", "Zum"), ("1", "Zu"), ("2", "dem"), ("3", "Haus"), ("1", "Gut")]
)


@pytest.mark.parametrize(
    "make_source",
    [
        lambda: pd.read_csv("r.csv", chunksize=1),
        lambda: [FRAME[:1], FRAME[1:]],
        lambda: FRAME.itertuples(),
        lambda: FRAME.to_records(),
        lambda: pa.Table.from_pandas(FRAME).to_reader(1),
        lambda: pq.ParquetFile("r.parquet"),
        lambda: pyarrow.dataset.dataset("r.parquet"),
        lambda: Path("r.csv").open(),  # noqa: SIM115
        lambda: Path("r.parquet").open("rb"),  # noqa: SIM115
        lambda: gzip.open("r.csv.gz"),  # noqa: SIM115
        lambda: io.StringIO(FRAME.to_csv()),
        lambda: io.BytesIO(gzip.compress(FRAME.to_csv().encode())),
        lambda: io.BytesIO(FRAME.to_parquet()),
        query_sqlite,
        make_polars_frame,
        lambda: make_polars_frame().lazy(),
    ],
)
def test_table_is_read_from_any_container(make_source):
    FRAME.to_csv("r.csv")
    FRAME.to_csv("r.csv.gz")
    FRAME.to_parquet("r.parquet")
    corpus = Corpus(source := make_source(), column="text", id_column="id")
    assert (list(corpus), list(map(int, corpus.document_ids))) == (TOKENS, [7, 8])
    assert getattr(source, "closed", False) is False
    vectors = Vectors(["fig", "plum"], np.eye(2), tokenizer=corpus.tokenizer)
    assert vectors.mean_vectors(make_source(), column="text").tolist() == [[0.5, 0.5], [0, 1]]


def test_corpus_excludes_masked_elements():
    assert list(Corpus(PADDED_IDS)) == list(Corpus(list(PADDED_IDS))) == [[1, 2], [2]]
    assert list(Corpus(np.ma.masked_equal(["a b", "-"], "-"))) == [["a", "b"], []]


def test_queries_exclude_masked_elements():
    vectors = Vectors([0, 1, 2], np.eye(3))
    assert vectors.mean_vectors(PADDED_IDS).tolist() == [[0, 0.5, 0.5], [0, 0, 1]]
    assert [key for key, _ in vectors.most_similar(2, deny=PADDED_IDS[0])] == [0]


def test_masked_array_is_rejected_as_vectors():
    for call in lambda: Vectors(["a", "b"], PADDED_IDS), lambda: Vectors([0, 1, 2], np.eye(3)).neighbors(PADDED_IDS):
        with pytest.raises(FirthError, match="masked"):
            call()


def test_numpy_matrix_rows_are_documents():
    assert list(Corpus(np.matrix([[1, 2]]))) == [[1, 2]]


@pytest.mark.parametrize(
    ("cell", "tokens"),
    [
        ("['AB-1', 'AB-2']", ["AB-1", "AB-2"]),
        ("['AB-1' 'oat milk'\n \"it's\"]", ["AB-1", "oat milk", "it's"]),
        (json.dumps(["AB-1", "é😀", 'a"b']), ["AB-1", "é😀", 'a"b']),
        ("[np.int64(101), np.str_('a')]", [101, "a"]),
        ("[101 102]", [101, 102]),
        ("('a',)", ["a"]),
        ("{AB-1,007}", ["AB-1", "007"]),
    ],
)
def test_serialized_list_yields_its_tokens(write, cell, tokens):
    (frame := pd.DataFrame({"items": [cell, None, "[]"], "n": 1})).to_csv("s.csv")
    for source, options in ("s.csv", {}), (frame, {}), ("s.csv", {"tokenizer": "commas"}):
        assert list(Corpus(source, column="items", **options)) == [tokens, [], []]
    assert list(Corpus(write("s.txt", cell.replace("\n", "") + "\n[]\n"))) == [tokens, []]


def test_bracketed_prose_is_text():
    assert list(Corpus(["[Deleted]", "(See above)", "[1] Said so"])) == [
        ["deleted"],
        ["see", "above"],
        ["1", "said", "so"],
    ]


def test_malformed_list_is_an_error():
    for cell, message in ("[1 2 ... 9]", "truncated"), ("['a', 'b", "Document 101, .* is not a list"):
        with pytest.raises(FirthError, match=message):
            Corpus(["['a']", "['b']"] * 50 + [cell])


def test_items_may_be_quoted():
    assert Corpus(['"Bag, red", tea,,'], tokenizer="items")[0] == ["Bag, red", "tea"]


def test_real_prose_gets_no_advice_on_tokenizers(data, recwarn):
    for path in (*data.glob("text/*"), data / "movies.txt.xz", data / "cranfield/queries.txt"):
        assert len(Corpus(path)) > 50
    assert [warning for warning in recwarn if "unlike prose" in str(warning.message)] == []


def test_real_ids_get_advice_on_tokenizers(data):
    events = pd.read_csv(data / "sessions/retail.csv.xz", dtype=str)
    with pytest.warns(UserWarning, match="tokenizer commas"):
        Corpus(events.groupby("invoice")["item"].agg(" ".join))


def test_dotted_capital_i_lowercases_to_i():
    assert Corpus(["İzmir izmir I\u0307zmir i\u0307zmir"]).keys == ["izmir"]


@pytest.mark.parametrize(
    "content",
    [
        '<doc id="1" url="https://x.org" title="T">\nZum Haus\nGut\n</doc>\n',
        "<!DOCTYPE html><html><style>p {}</style><script>if (a<b) c</script><p class=x>Zum\n<b>H</b>aus</p><p>G&#117;t",
        CONLLU,
    ],
)
def test_markup_gives_its_text(write, content):
    assert list(Corpus(write("wiki_00", content))) == [["zum", "haus"], ["gut"]]
    assert len(Corpus("wiki_00", format="text", tokenizer="words").keys) > 3


def test_html_in_a_cell_gives_its_text():
    assert Corpus(pd.DataFrame({"text": ['<p><a class="x">Zum</a> Haus</p>']}))[0] == ["zum", "haus"]


@pytest.mark.parametrize(
    "text",
    ["<b>Great</b> phone\nif a<b then\nc>d &amp; e\n", "Great<br /><br />phone\nif a<b then\nc>d &amp; e<br>\n"],
)
def test_tag_removal_preserves_lines(write, text):
    expected = [["great", "phone"], ["if", "a", "b", "then"], ["c", "d", "e"]]
    assert list(Corpus(write("reviews.txt", text))) == expected
    assert Corpus(text.splitlines())[0] == expected[0]


def test_cell_that_equals_the_columns_number_is_no_header(write):
    path = write("n.tsv", "1\tgood phone\n2\tbad battery\n3\tnice screen\n")
    with pytest.raises(FirthError, match="no header"):
        Corpus(path, column="2")
    assert Corpus(path, column="2", header=False)[0] == ["good", "phone"]


def test_pandas_default_header_is_recognized(write):
    assert list(Corpus(write("p.csv", ",0,1\n0,x,good phone\n"), column="1")) == [["good", "phone"]]


def test_table_with_rs_row_names(write):
    assert Corpus(write("r.tsv", '"id"\t"text"\n"1"\t7\t"good phone"\n"2"\t8\t"bad"\n'))[0] == ["good", "phone"]


def test_omitted_json_field_is_an_empty_document(write):
    assert list(Corpus(write("s.jsonl", '{"id": 1}\n{"id": 2, "text": "a b"}\n{"id": 3}\n'))) == [[], ["a", "b"], []]


@pytest.mark.parametrize(
    "texts",
    [
        ["[whole milk, soda]", "[root beer]"],
        ['c("whole milk", "soda")', 'c("root beer")'],
        ["array(['whole milk', 'soda'], dtype=object)", "array(['root beer'], dtype=object)"],
    ],
)
@pytest.mark.parametrize("tokenizer", [None, "items"])
def test_saved_lists_keep_items_with_spaces(texts, tokenizer):
    assert list(Corpus(texts, tokenizer=tokenizer)) == [["whole milk", "soda"], ["root beer"]]


@pytest.mark.parametrize("text", ["the, and, a\n", " | Articles\nthe | definite\na\nand\n"])
def test_published_stop_lists(write, text):
    assert Corpus(["the cat and a dog"], stop_words=write("stop.txt", text))[0] == ["cat", "dog"]


def test_file_marked_as_utf8_is_not_read_in_another_encoding(write):
    with pytest.raises(FirthError, match="says that it is UTF-8"):
        Corpus(write("b.txt", "\ufeffcafé crème\n"), encoding="cp1252")


def test_model_file_in_corpus_directory_is_excluded(write):
    directory = write("books/a.txt", "a b c\n" * 9).parent
    for _ in range(2):
        firth.Word2Vec(directory, epochs=1).save(directory / "m.firth")
    assert len(Corpus(directory)) == 9


def test_spark_directory_is_read(write):
    rows = 'id,text\n1,plain\n2,"say \\"hi\\", twice"\n3,"a \\", b"\n4,"5\\""\n5,"C:\\dir\\"\n6,"""as"" usual"\n'
    write("out/part-0.csv", rows)
    write("out/part-1.csv", "")
    write("out/_SUCCESS", "")
    write("out/._SUCCESS.crc", b"\0")
    expected = ["plain", 'say "hi", twice', 'a ", b', '5"', "C:\\dir\\", '"as" usual']
    for source in "out", "out/*":
        assert list(Corpus(source, tokenizer=lambda text: [text])) == [[text] for text in expected]


def test_underscore_file_outside_a_spark_directory_is_read(write):
    assert Corpus(write("notes/_intro.txt", "kept").parent).keys == ["kept"]


def test_advice_for_invalid_byte_preserves_other_text(write, retry_with_advice):
    write("texts/a.txt", "café\n")
    write("texts/b.txt", "naïve\n".encode() + b"price \xa3 5\n")
    with pytest.raises(FirthError, match=r"b\.txt, line 2"):
        Corpus("texts")
    corpus, options = retry_with_advice(lambda **options: Corpus("texts", **options))
    assert (list(corpus), options) == ([["café"], ["naïve"], ["price", "5"]], {"unicode_errors": "replace"})


def test_advice_for_utf16_works(write, retry_with_advice):
    write("a.txt", "café".encode("utf-16"))
    assert retry_with_advice(lambda **options: Corpus("a.txt", **options))[0].keys == ["café"]


def test_advice_for_unpaired_surrogate_works(write, retry_with_advice):
    write("a.jsonl", '{"text": "whole \\ud83d\\ude00"}\n{"text": "cut off \\ud83d"}\n')
    with pytest.raises(FirthError, match="half of a surrogate pair"):
        Corpus("a.jsonl")
    for source in "a.jsonl", ["whole 😀", "cut off \ud83d"]:
        corpus, _ = retry_with_advice(lambda source=source, **options: Corpus(source, tokenizer="social", **options))
        assert list(corpus) == [["whole", "😀"], ["cut", "off"]]


def test_spreadsheet_is_refused_by_signature():
    with zipfile.ZipFile("r.xlsx", "w") as file:
        file.writestr("[Content_Types].xml", "<Types/>")
        file.writestr("xl/workbook.xml", "<workbook/>")
    for read in Corpus, lambda path: Corpus(path, column="text"), Vectors.load, datasets.read_dataset:
        with pytest.raises(FirthError, match=r"r\.xlsx: It is an Excel .* Save it as CSV"):
            read("r.xlsx")


def test_tagged_documents_supply_ids():
    tagged = pytest.importorskip("gensim.models.doc2vec").TaggedDocument
    corpus = Corpus([tagged(["a", "b"], ["first"]), tagged(["c"], ["second"])])
    assert (list(corpus), corpus.document_ids) == ([["a", "b"], ["c"]], ["first", "second"])


def test_encoding_applies_to_bytes_in_memory():
    assert list(Corpus(io.BytesIO("Café\nb".encode("cp1252")), encoding="cp1252")) == [["café"], ["b"]]


def test_sparse_matrix_is_rejected():
    with pytest.raises(FirthError, match="A sparse matrix"):
        Corpus(pytest.importorskip("scipy.sparse").eye(3))
