"""Corrupt and truncated files, and writes that fail."""

import errno
import gzip
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth.storage import store
from firth.utils.errors import FirthError
from firth.vectors import Vectors
from firth.vectors.formats import text_writer

ONE, NAN = np.float32([1.1, 1.2]).tobytes(), np.float32([1, np.nan]).tobytes()
NAMES = ["v.txt", "v.bin", "v.txt.gz", "v.bin.xz", "v.txt.bz2", "v.bin.zst", "v.parquet", "v.firth"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"Once upon a time\n", "not a vector file"),
        (b"2 2\na 1 2\n\nb 1\n", r"Row 2 \('b', line 4\) has 1 numbers, not 2"),
        (b"2 2\na 1\nb 1 2\n", r"Row 1 .* 1 numbers, not 2"),
        (b"2 2\na 1 2 3\nb 1 2 3\n", r"Row 1 .* 3 numbers, not 2"),
        (b"a 1 2\nb 1 2 3\nc 1\n", r"Row 2 .* 3 numbers, not 2"),
        (b"a 1 2\nb 1,5 2\n", r"Row 2 .* '1,5' where a number"),
        (b"a 1 x 2\nb 1 2 3\n", r"Row 2 .* 3 numbers, not 1"),
        (b"a 1 2\nb nan 2\n", "Row 2 .* NaN"),
        (b"a 1 2\nb 1e99 2\n", "Row 2 .* infinity"),
        (b"a 1 2\na 1 2\na 3 4\n", "Most rows repeat an earlier key"),
        (b"3 2\na 1 2\nb 1 2\n", "promises 3 rows, but the file ends after row 2"),
        (b"1 2\na 1 2\nb 1 2\n", "promises 1 rows, but row 2 follows"),
        (b"a 0.1234 0.1234 0.1234\nb 0.1234 0.1234 0.1", "Line 2 .* truncated"),
        (b"1000000000 300\na" + b" 1" * 300, "promises 1,000,000,000 rows"),
        (gzip.compress(b"1000000000 2\na " + ONE), "promises 1,000,000,000 rows"),
        (b"1 1000000000\na 1\n", "the limits are"),
        (b"2 2\na " + ONE + b"\nb " + ONE[:5], "Row 2 of 2 is incomplete"),
        (b"2 2\na " + ONE + b"\nb " + NAN, r"Row 2 \('b'\) holds NaN"),
        (b"2 2\nnew york " + ONE + b"\nb " + ONE, "Row 1, 'new york', has a space in its key"),
        (b"1 2\na " + ONE + b"junk", "More bytes follow"),
        (pickle.dumps({"a": 1}), "pickle"),
        (pickle.dumps({"a": 1}, 0), "pickle"),
        (gzip.compress(pickle.dumps([1], 2)), "pickle"),
        (b"PK\x03\x04....", "zip archive"),
        ("a 1 2\n".encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_file_raises_with_bounded_allocation(tmp_path, content, message):
    path = tmp_path / "corrupt"
    path.write_bytes(content)
    with pytest.raises(FirthError, match=f"corrupt: .*{message}"):
        Vectors.load(path)
    tracemalloc.start()
    with pytest.raises(FirthError):
        Vectors.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_overlong_line_is_rejected(tmp_path):
    (tmp_path / "v.gz").write_bytes(gzip.compress(b"a 1 2\n" + b"x" * 9_000_000, 1))
    with pytest.raises(FirthError, match="Line 2 is longer"):
        Vectors.load(tmp_path / "v.gz")


@pytest.mark.parametrize("row", [b" 1 2\n", b" " + ONE], ids=["text", "binary"])
def test_undecodable_key_raises_until_its_decoding_is_specified(tmp_path, row):
    path = tmp_path / "v"
    path.write_bytes(b"3 2\n" + b"".join(key + row for key in (b"caf", b"caf\xc3", b"caf\xc4")))
    with pytest.raises(FirthError, match=r"row 2.*backslashreplace"):
        Vectors.load(path)
    assert Vectors.load(path, unicode_errors="backslashreplace").index_to_key == ["caf", r"caf\xc3", r"caf\xc4"]
    assert Vectors.load(path, encoding="latin-1").index_to_key == ["caf", "cafÃ", "cafÄ"]


def test_repeated_key_keeps_its_first_row(tmp_path):
    (tmp_path / "v").write_text("a 1 2\na 3 4\nb 5 6\n")
    assert Vectors.load(tmp_path / "v").vectors.tolist() == [[1, 2], [5, 6]]


def test_repeated_key_raises_without_skip_repeats(tmp_path):
    (tmp_path / "v").write_text("a 1 2\na 3 4\nb 5 6\n")
    with pytest.raises(FirthError, match="'a' is repeated, in rows 1 and 2"):
        Vectors.load(tmp_path / "v", skip_repeats=False)


def test_limit_stops_before_corrupt_rows(tmp_path):
    (tmp_path / "v").write_text("1000000000 2\na 1 2\nb oops")
    assert Vectors.load(tmp_path / "v", limit=1).index_to_key == ["a"]


@pytest.mark.parametrize("name", NAMES)
@given(fraction=st.floats(0, 1))
def test_truncated_file_is_rejected(tmp_path, words, name, fraction):
    path = tmp_path / name
    if not path.exists():
        words.head(20).save(path)
    truncated = tmp_path / f"truncated-{name}"
    truncated.write_bytes(path.read_bytes()[: int(fraction * (path.stat().st_size - 5))])
    with pytest.raises(FirthError):
        Vectors.load(truncated)


@pytest.mark.parametrize("name", NAMES)
@given(fraction=st.floats(0, 1), junk=st.binary(max_size=4), removed=st.integers(0, 4))
def test_corrupt_file_raises_or_loads_finite_vectors(tmp_path, words, name, fraction, junk, removed):
    path = tmp_path / name
    if not path.exists():
        words.head(4).save(path)
    content, changed = path.read_bytes(), tmp_path / f"changed-{name}"
    offset = int(fraction * len(content))
    changed.write_bytes(content[:offset] + junk + content[offset + removed :])
    try:
        rankings = Vectors.load(changed).neighbors()
    except FirthError as error:
        assert str(error)
    else:
        assert np.isfinite([score for ranking in rankings for _, score in ranking]).all()


def test_newer_format_version_is_rejected(tmp_path, words, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION + 1)
        words.save(tmp_path / "m")
    with pytest.raises(FirthError, match="Upgrade Firth"):
        Vectors.load(tmp_path / "m")


@pytest.mark.parametrize("change", [{"keys": ["a"]}, {"keys": 5}, {"vectors.norms": np.ones(2)}, {"counts": "many"}])
def test_inconsistent_entries_are_rejected(tmp_path, words, change):
    store.write(tmp_path / "m", "vectors", words.to_entries() | change)
    with pytest.raises(FirthError, match="corrupt"):
        Vectors.load(tmp_path / "m")


def test_query_detects_nan_despite_stored_norms(tmp_path, words):
    matrix = words.vectors.copy()
    matrix[8, 0] = np.nan
    store.write(tmp_path / "m", "vectors", words.to_entries() | {"vectors": matrix})
    vectors = Vectors.load(tmp_path / "m")
    for query in (vectors.most_similar, vectors.neighbors):
        for key in ("w1", "w8"):
            with pytest.raises(FirthError, match=r"Row 9 \('w8'\) holds NaN"):
                query([key])


@pytest.mark.parametrize("format", ["word2vec", "projector"])
def test_full_disk_preserves_existing_files(tmp_path, words, monkeypatch, format):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    words.head(2).save(tmp_path / "out", format)
    before = read_files()
    monkeypatch.setattr(text_writer, "format_rows", fail)
    with pytest.raises(FirthError, match="No space left"):
        words.save(tmp_path / "out", format)
    assert read_files() == before
