import datetime
import gzip
import io
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import Corpus, FirthError, Word2Vec
from firth.corpus.events import stable_argsort

COLUMNS = {"column": "item", "group_by": "user", "order_by": "time"}
CLEAN = "user,time,item\nu2,5,b\nu1,9,007\nu1,2,85123A\nu2,5,a\nu1,4,b\n"
SEQUENCES = [["85123A", "b", "007"], ["b", "a"]]
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"item": str})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        (
            "a",
            "\ufeffSales;;\r\n\r\n" + CLEAN.replace(",", "; ").replace("user", "User").replace("\n", "\r\n") + ";;\r\n",
        ),
        ("a.tsv", CLEAN.replace(",", "\t").replace("u1\t4", "user\ttime\titem\nu1\t4")),
        ("a.csv", FRAME.assign(note='two\nlines, "quoted"').to_csv()),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.parquet", FRAME.to_parquet()),
        ("a.csv.gz", gzip.compress(CLEAN.encode())),
    ],
    ids=range(7),
)
def test_any_file_gives_the_same_sequences(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    corpus = Corpus(tmp_path / name, **COLUMNS)
    assert (list(corpus), corpus.document_ids) == (SEQUENCES, ["u1", "u2"])


def test_in_memory_tables_yield_same_sequences():
    FRAME.to_sql("events", database := sqlite3.connect(":memory:"))
    polars = pytest.importorskip("polars")
    for table in (
        FRAME,
        FRAME.astype({"user": "category", "item": "category"}),
        pa.table(FRAME),
        polars.DataFrame(FRAME.to_dict("list")).lazy(),
        FRAME.to_dict("records"),
        FRAME.to_records(),
        io.StringIO(CLEAN),
        (FRAME[start : start + 2] for start in (0, 2, 4)),
        database.execute("select * from events"),
    ):
        assert list(Corpus(table, **COLUMNS)) == SEQUENCES


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(0, 5)), min_size=1),
    st.integers(0, 9) | st.none(),
)
def test_sequences_equal_reference_implementation(rows, gap):
    expected = {}
    for user, time, item in sorted(rows, key=lambda row: row[1]):
        sessions = expected.setdefault(user, [])
        if not sessions or (gap is not None and time - sessions[-1][-1][0] > gap):
            sessions.append([])
        sessions[-1].append((time, item))
    corpus = Corpus(pd.DataFrame(rows, columns=["user", "time", "item"]), **COLUMNS, gap=gap)
    assert list(corpus) == [[item for _, item in session] for sessions in expected.values() for session in sessions]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 3).map(lambda n: n * 2**61), min_size=1))
def test_stable_argsort_equals_numpy(values):
    assert stable_argsort(np.array(values)).tolist() == np.argsort(values, kind="stable").tolist()


def read_sequences(*times, **options):
    """Return the sequences of one user's events. Each item is the index of its time in `times`."""
    rows = [{"user": 1, "time": time, "item": index} for index, time in enumerate(times)]
    return list(Corpus(rows, **COLUMNS, **options))


def test_order_respects_utc_offsets():
    assert read_sequences("2024-01-01T10:00+02:00", "2024-01-01T07:30-01:30", "1 Jan 2024 8:30 am UTC") == [[0, 2, 1]]


def test_dayfirst_resolves_ambiguous_dates():
    assert read_sequences("01/02/2024", "02/01/2024", dayfirst=True) == [[1, 0]]
    assert read_sequences("01/02/2024", "02/01/2024", dayfirst=False, gap="2 weeks") == [[0], [1]]


def test_numeric_times_may_have_a_decimal_comma():
    assert read_sequences("2,5", "10", "-1") == [[2, 0, 1]]


@pytest.mark.parametrize("gap", [datetime.timedelta(days=1), "1d"], ids=str)
def test_gap_splits_sessions(gap):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 4)]
    assert read_sequences(*days, gap=gap) == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ("u,1,a\n\nu,,b", {}, "line 4 has no time"),
        ('u,1,"a\nb"\nu,2', {}, "line 4 has 2 cells"),
        ("u,1,a\n,2,b", {}, "line 3 has no user"),
        ("u,1,a\nu,2,b,c", {}, "line 3 has 4 cells"),
        ("u,1,a\nu,NULL,b", {}, "line 3 has no time"),
        ("u,2024-01-01,a\nu,soon,b", {}, "line 3: the time 'soon'"),
        ("u,2024-01-01,a\nu,2023-02-29,b", {}, "line 3.*is not a valid date"),
        ("u,01/01/2024,a\nu,01/02/2024,b", {}, "line 3.*dayfirst"),
        ("u,15-01-02,a", {}, "two dates.*time_format"),
        ("u,13/01/2024,a\nu,01/13/2024,b", {}, "is not a valid date"),
        ("u,2024-01-01,a", {"gap": 30}, "needs a unit"),
        ("u,1,a", {"gap": "30m"}, "time_unit"),
        ("u,1,a", {"gap": "soon"}, "gap must be"),
        ("u,1,a", {"gap": 5, "order_by": None}, "order_by"),
        ("u,1,a", {"group_by": "customer"}, "no column named 'customer'"),
        ("", {}, "no rows"),
    ],
)
def test_errors_name_their_line(tmp_path, rows, options, cause):
    (tmp_path / "a.csv").write_text(f"user,time,item\n{rows}\n")
    with pytest.raises(FirthError, match=cause):
        Corpus(tmp_path / "a.csv", **COLUMNS | options)


@pytest.mark.parametrize(
    "options", [{}, {"column": "item"}, {"column": "item", "tokenizer": "whitespace"}, {"column": "time"}]
)
def test_log_without_options_raises_with_group_by_advice(tmp_path, options):
    (tmp_path / "a.csv").write_text(CLEAN)
    for source in (tmp_path / "a.csv", FRAME) if options else [tmp_path / "a.csv"]:
        with pytest.raises(FirthError, match="group_by"):
            Word2Vec(source, min_count=1, **options)


def test_update_reuses_log_options_and_accepts_lists(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    model = Word2Vec(FRAME, **COLUMNS, min_count=1, sample=0, epochs=1).update(tmp_path / "a.csv").update([["a", "c"]])
    assert model.corpus["documents"] == 5
    assert set(model.wv) == {"85123A", "007", "a", "b", "c"}
