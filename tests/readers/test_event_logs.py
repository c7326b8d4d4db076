"""Ids, times and numbers in event logs."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import firth
from firth import Corpus, FirthError
from firth.corpus.events import read_events
from firth.options.reading import SourceOptions

LOG = {"column": "item", "group_by": "user", "order_by": "time"}
TIMESTAMPS = [
    datetime.datetime(2024, 2, 29, 12, 5),
    datetime.datetime(1999, 3, 4, 0, 30),
    datetime.datetime(2024, 12, 1, 23),
]


def make_events(*times):
    return [{"user": 1, "time": time, "item": index} for index, time in enumerate(times)]


def read_order(times, **options):
    return list(Corpus(make_events(*times), **LOG, **options))


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y, %H:%M",
        "%d.%m.%Y %H.%M.%S",
        "%d %B %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y at %I:%M%p",
        "[%d/%b/%Y:%H:%M:%S +0000]",
        "%d-%b-%y %H:%M",
        "%Y-%m-%d %H:%M:%S,000 UTC",
    ],
)
def test_common_date_formats_are_parsed(date_format):
    events = read_events(
        make_events(*(timestamp.strftime(date_format) for timestamp in TIMESTAMPS)), SourceOptions(**LOG)
    )
    assert events.times.tolist() == np.sort(np.array(TIMESTAMPS, "M8[us]")).astype(int).tolist()


def test_fractions_of_a_second_order_events():
    assert read_order(["31/12/2024 10:00:00.5", "31/12/2024 10:00:00.25"]) == [[1, 0]]


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["24-02-01", "24-01-31"], "%y-%m-%d"),
        (["Tue Mar 03 18:00:09 +0000 2020", "Tue Mar 03 18:30:09 +0100 2020"], "%a %b %d %H:%M:%S %z %Y"),
        (["10:00:00", "09:30:00"], "%H:%M:%S"),
    ],
)
def test_advice_for_an_unusual_date_is_time_format(follow_advice, times, time_format):
    assert follow_advice(lambda **options: read_order(times, **options), time_format=time_format) == [[1, 0]]


def test_date_that_may_start_with_its_year_is_not_offered_dayfirst():
    with pytest.raises(FirthError) as raised:
        read_order(["24-01-31", "24-02-01"])
    assert "dayfirst" not in str(raised.value)


def test_time_format_rejects_an_impossible_date():
    with pytest.raises(FirthError, match="row 2: the time '23-02-30' does not match"):
        read_order(["23-02-28", "23-02-30"], time_format="%y-%m-%d")


def test_time_format_applies_to_integers():
    assert read_order([20240131, 20240201, 20240204], time_format="%Y%m%d", gap="1d") == [[0, 1], [2]]


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**6, 10**9])
def test_advice_for_unix_times_names_their_unit(follow_advice, ticks_per_second):
    times = [(1_700_000_000 + seconds) * ticks_per_second for seconds in (0, 60, 1860, 3661)]
    assert follow_advice(lambda **options: read_order(times, gap="30m", **options)) == [[0, 1, 2], [3]]


@pytest.mark.parametrize(("decimal", "expected"), [(".", [[1, 0]]), (",", [[0, 1]])])
def test_number_with_two_readings_asks_for_the_decimal_mark(follow_advice, decimal, expected):
    assert follow_advice(lambda **options: read_order(["1,200", "950"], **options), decimal=decimal) == expected


@pytest.mark.parametrize("times", [["1,200.5", "950"], ["1.200,5", "950"], ["1,200,000", "950"], ["1 200", "−3"]])
def test_number_with_one_reading_needs_no_option(times):
    assert read_order(times) == [[1, 0]]


def test_point_in_a_semicolon_file_may_group_digits(write, follow_advice):
    path = write("log.csv", "user;time;item\nu;1.200;a\nu;950;b\n")
    assert list(follow_advice(lambda **options: Corpus(path, **LOG, **options), decimal=",")) == [["b", "a"]]


@pytest.mark.parametrize("row", ["NULL,3,c", ",3,c", "a@x.org,3,", "a@x.org,\\N,c", "a@x.org,,c", " n/a ,3,c"])
def test_advice_for_a_missing_value_skips_its_row(write, follow_advice, row):
    path = write("log.csv", f"user,time,item\na@x.org,1,a\n{row}\nb@x.org,2,b\n")
    assert list(follow_advice(lambda **options: Corpus(path, **LOG, **options))) == [["a"], ["b"]]


def test_skipped_rows_are_counted(write):
    path = write("log.csv", "user,item\nu,a\n,b\nu,\n")
    with pytest.warns(UserWarning, match=r"2 of 3 rows .* log\.csv, line 3"):
        Corpus(path, group_by="user", skip_missing=True)


def test_advice_for_the_id_na_keeps_it(write, follow_advice):
    path = write("log.csv", "country,item\nDE,a\nNA,b\n")
    corpus = follow_advice(lambda **options: Corpus(path, group_by="country", **options), keep_na=True)
    assert corpus.document_ids == ["DE", "NA"]


def test_several_group_by_columns_form_distinct_ids():
    frame = pd.DataFrame({"customer": ["a", "a", "a|b", "a"], "day": ["x", "b|c", "c", "x"], "item": list("pqrs")})
    corpus = Corpus(frame, group_by=["customer", "day"])
    assert dict(zip(corpus.document_ids, corpus, strict=True)) == {
        "a|x": ["p", "s"],
        r"a|b\|c": ["q"],
        r"a\|b|c": ["r"],
    }


def test_later_order_by_columns_break_ties():
    frame = pd.DataFrame(
        {"date": ["2024-01-02", "2024-01-01", "2024-01-01"], "offset": [0, 10, 9], "item": list("abc")}
    )
    assert list(Corpus(frame, order_by=["date", "offset"])) == [["c", "b", "a"]]


def test_gap_spans_a_date_column_and_a_clock_column(write):
    path = write("log.csv", "date,clock,item\n2024-01-01,23:50,a\n2024-01-02,00:10,b\n2024-01-02,9:00,c\n")
    assert list(Corpus(path, order_by=["date", "clock"], gap="30m")) == [["a", "b"], ["c"]]


def test_saved_model_remembers_several_columns(write, cli):
    write("log.csv", "customer;day;item\n" + "c;1;a\nc;1;b\nc;2;a\nc;2;b\n" * 9)
    cli("train", "log.csv", "--group-by", "customer", "--group-by", "day", "--sample", 0, "-o", "m.firth")
    assert firth.load("m.firth").update("log.csv").corpus["documents"] == 4


def test_polars_categorical_column():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"user": ["u", "v", "u"], "item": ["a", "b", "c"]}).cast(polars.Categorical)
    assert list(Corpus(frame, group_by="user")) == [["a", "c"], ["b"]]


def test_polars_frame_with_a_blank_row():
    frame = pytest.importorskip("polars").DataFrame({"user": ["u", None, "u"], "item": ["a", None, "c"]})
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        assert list(Corpus(frame, group_by="user")) == [["a", "c"]]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_uuid_ids_become_strings(library):
    module = pytest.importorskip(library)
    users = [uuid.UUID(int=1), uuid.UUID(int=2), uuid.UUID(int=1)]
    columns = {"user": users, "item": ["a", "b", "c"]}
    if library == "pyarrow":
        columns["user"] = pa.array([user.bytes for user in users], pa.uuid())
    frame = pa.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    assert Corpus(frame, group_by="user").document_ids == list(map(str, users[:2]))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_column_of_lists_yields_an_event_for_each_element(library):
    frame = pytest.importorskip(library).DataFrame(
        {"user": [1, 2, 1], "time": [5, 1, 2], "item": [["a", "b"], ["c"], ["d"]]}
    )
    assert list(Corpus(frame, **LOG)) == [["c"], ["d", "a", "b"]]


@pytest.mark.parametrize(("options", "expected"), [({"group_by": "u"}, [["a b", "c"]]), ({}, [["a", "b"], ["c"]])])
def test_duckdb_relation(options, expected):
    relation = pytest.importorskip("duckdb").sql("select * from (values (1, 'a b'), (1, 'c')) t(u, item)")
    assert list(Corpus(relation, column="item", **options)) == expected


def test_parquet_files_with_int32_and_int64_ids_stay_integers(tmp_path):
    pq.write_table(pa.table({"user": [1], "item": pa.array([7], pa.int32())}), "a.parquet")
    pq.write_table(pa.table({"user": [1], "item": [2**53 + 1]}), "b.parquet")
    assert list(Corpus(tmp_path, group_by="user")) == [[7, 2**53 + 1]]


def test_composed_and_decomposed_ids_are_one():
    frame = pd.DataFrame({"user": ["café", "cafe\u0301", " café "], "item": list("abc")})
    assert Corpus(frame, group_by="user").document_ids == ["café"]


def test_ids_that_differ_in_case_stay_apart_with_a_warning():
    with pytest.warns(UserWarning, match="1 item ids differ from another only in case"):
        assert Corpus(pd.DataFrame({"user": 1, "item": ["85123A", "85123a"]}), group_by="user").tokens == 2


def test_float_ids_that_have_lost_precision_are_an_error():
    frame = pd.DataFrame({"user": [2.0**60 + 1, 2.0**60 + 2], "item": ["a", "b"]})
    with pytest.raises(FirthError, match="too large to be exact"):
        Corpus(frame, group_by="user")


def test_times_with_and_without_an_offset_are_rejected():
    with pytest.raises(FirthError, match=r"row 2.*has no UTC offset"):
        read_order(["2024-01-01T10:00-05:00", "2024-01-01 11:00"])


def test_utc_and_other_offsets_are_ordered_together():
    assert read_order(["2024-01-01T10:00-05:00", "1 Jan 2024 11:00 UTC"]) == [[1, 0]]


def test_gap_that_could_be_months_is_rejected():
    with pytest.raises(FirthError, match="minutes or months"):
        read_order(TIMESTAMPS, gap="1M")


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["01012024", "31122023"], "%d%m%Y"),
        ([1012024, 31122023], "%d%m%Y"),
        ([1012024.0, 31122023.0], "%d%m%Y"),
        ([1312024, 12312023], "%m%d%Y"),
        (["010120240000", "311220232359"], "%d%m%Y%H%M"),
        (["012024", "122023"], "%m%Y"),
        (["01.2024", "12.2023"], "%m.%Y"),
        ([1.2024, 12.2023], "%m.%Y"),
        (["2023.10", "2023.9"], "%Y.%m"),
    ],
)
def test_date_that_is_also_a_number_needs_time_format(follow_advice, times, time_format):
    assert follow_advice(lambda **options: read_order(times, **options), time_format=time_format) == [[1, 0]]


@pytest.mark.parametrize("times", [[1012024, 31122023, 99999999], [1.2020, 12.2019]], ids=["typo", "lost_zero"])
def test_numeric_dates_are_rejected_despite_an_invalid_one(times):
    with pytest.raises(FirthError, match=r"row 1: .* could be a number or a date"):
        read_order(times)


def test_time_format_rejects_a_float_that_may_have_lost_a_zero():
    with pytest.raises(FirthError, match=r"row 2: the time '2023\.1' is a float"):
        read_order([2023.09, 2023.10], time_format="%Y.%m")


def test_time_unit_declares_numeric_dates_to_be_numbers(follow_advice):
    assert follow_advice(lambda **options: read_order([31122023, 1012024], **options), time_unit="s") == [[1, 0]]


def test_numeric_dates_in_a_later_order_by_column_are_rejected():
    frame = pd.DataFrame({"batch": 1, "date": [1012024, 31122023], "item": ["a", "b"]})
    with pytest.raises(FirthError, match="write them as 2023-12-31"):
        Corpus(frame, order_by=["batch", "date"])


@pytest.mark.parametrize("convert", [str, lambda number: number], ids=["text", "numbers"])
@pytest.mark.parametrize(
    "times",
    [
        range(1_700_000_000, 1_800_000_000, 999_983),
        range(1_700_000_000_000, 1_700_000_100_000, 997),
        range(300),
        range(11_990, 12_030),
        range(1_012_000, 1_012_050),
        [20231130, 20231231, 20240101],
        [202311, 202312, 202401],
        [1.2, 2.19, 12.5],
        [2023.25, 2023.5, 2023.75],
        [index / 10_000 for index in range(10_000, 130_000, 997)],
    ],
    ids=lambda times: str(times[0]),
)
def test_numeric_times_sort_as_numbers(times, convert):
    assert read_order(map(convert, reversed(times))) == [list(reversed(range(len(times))))]


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        (1112024, "%d%m%Y", "2024-11-01"),
        ("2024-W10", "%Y-W%W", "2024-03-04"),
        ("2024-W10", "%Y-W%U", "2024-03-10"),
        ("2023-W00", "%Y-W%W", "2023-01-01"),
        ("2025-W01", "%G-W%V", "2024-12-30"),
        ("2024-W10-3", "%Y-W%W-%w", "2024-03-06"),
        ("2024-03-04 01:00 PM", "%Y-%m-%d %H:%M %p", "2024-03-04T13:00"),
        ("2024-03-04 13:00 PM", "%Y-%m-%d %H:%M %p", "2024-03-04T13:00"),
    ],
)
def test_time_format_applies_every_field(text, time_format, expected):
    events = read_events(make_events(text), SourceOptions(**LOG, time_format=time_format))
    assert events.times.tolist() == [np.datetime64(expected, "us").astype(int)]


def test_week_numbers_order_events():
    assert read_order(["2023-W10", "2023-W00", "2022-W52", "2023-W02"], time_format="%Y-W%W") == [[2, 1, 3, 0]]


@pytest.mark.parametrize(
    ("text", "time_format", "message"), [("2024-W10", "%Y-W%V", "ISO year %G"), ("Mon 10", "%a %H", "no day")]
)
def test_incomplete_time_format_is_rejected(text, time_format, message):
    with pytest.raises(FirthError, match=message):
        read_order([text], time_format=time_format)


@pytest.mark.parametrize("placeholder", ["-", "0000-00-00", "0000-00-00 00:00:00"])
@pytest.mark.parametrize("times", [("2", "1"), ("2024-01-02", "2024-01-01"), ("31/12/2024", "30/12/2024")])
def test_time_placeholder_is_a_missing_value(follow_advice, placeholder, times):
    assert follow_advice(lambda **options: read_order([*times, placeholder], **options), skip_missing=True) == [[1, 0]]


def test_placeholder_in_a_clock_column_is_a_missing_value(write):
    path = write("log.csv", "date,clock,item\n2024-01-01,23:50,a\n2024-01-02,-,b\n")
    with pytest.raises(FirthError, match="line 3 has no time"):
        Corpus(path, order_by=["date", "clock"])


def test_keep_na_does_not_apply_to_times():
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        assert read_order(["NULL", "1"], keep_na=True, skip_missing=True) == [[1]]


def test_hyphen_is_a_valid_id(write):
    assert list(Corpus(write("log.csv", "user,time,item\n-,1,-\n"), **LOG, skip_missing=True)) == [["-"]]
