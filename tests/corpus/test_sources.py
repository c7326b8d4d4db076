import bz2
import gzip
import io
import lzma
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from firth import Corpus, FirthError

TEXT = "The café sat\n\na dog ran\n"
TOKENS = [["the", "café", "sat"], [], ["a", "dog", "ran"]]
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "ZST": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def iter_with_reused_list():
    tokens = []
    for document in TOKENS:
        tokens[:] = document
        yield tokens


@pytest.mark.parametrize(
    "make_source",
    [
        TEXT.splitlines,
        lambda: io.StringIO(TEXT),
        lambda: map(list, TOKENS),
        lambda: map(tuple, TOKENS),
        lambda: map(iter, TOKENS),
        iter_with_reused_list,
        lambda: np.array(TEXT.splitlines()),
        lambda: pd.Series(["The café sat", None, "a dog ran"]),
        lambda: pd.Series(["The café sat", None, "a dog ran"], dtype="string"),
        lambda: pd.Series(TOKENS),
        lambda: pa.chunked_array([["The café sat"], [None, "a dog ran"]]),
        lambda: pa.array(TOKENS),
        lambda: ({"text": line, "stars": 5} for line in TEXT.splitlines()),
    ],
)
def test_iterable_types_give_the_same_tokens(make_source):
    assert list(Corpus(make_source())) == TOKENS


def test_sets_have_a_fixed_order():
    assert list(Corpus([{"milk", "eggs", "tea"}])) == [["eggs", "milk", "tea"]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("written", "named"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-16"), ("cp1252", "cp1252")])
def test_line_ends_and_encodings_give_the_same_tokens(any_block_size, write, line_end, written, named):
    path = write("a.txt", TEXT.replace("\n", line_end).encode(written))
    assert list(Corpus(path, encoding=named)) == TOKENS
    assert Corpus(path, encoding=named, tokenizer="whitespace").keys[0] == "The"


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_concatenated_compressed_streams_are_read(write, suffix):
    compressed = COMPRESSORS[suffix](TEXT.encode())
    assert list(Corpus(write(f"twice.txt.{suffix}", compressed + compressed))) == TOKENS * 2


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_corrupt_compressed_file_is_rejected(write, suffix):
    compressed = COMPRESSORS[suffix](TEXT.encode())
    for corrupt in compressed[:-6], compressed[:8] + b"not compressed at all" * 9:
        with pytest.raises(FirthError, match=rf"corrupt\.{suffix}: It is truncated or corrupt"):
            Corpus(write(f"corrupt.{suffix}", corrupt))


@pytest.fixture
def visible_paths(write, tmp_path):
    """Two files in a directory tree that also has hidden files and a symlink cycle."""
    second = write("b/2.txt", "two")
    first = write("a[1].txt", "one")
    write(".git/index", b"\0")
    write("b/.hidden", "no")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    return [first, second]


def test_directory_gives_its_visible_files_in_order(visible_paths, tmp_path):
    assert list(Corpus(tmp_path)) == list(Corpus(visible_paths)) == [["one"], ["two"]]


def test_glob_selects_matching_files(visible_paths, tmp_path):
    assert list(Corpus(f"{tmp_path}/*/*.txt")) == [["two"]]


def test_list_may_mix_paths_and_texts(visible_paths):
    first, second = visible_paths
    assert list(Corpus([first, "a text", second])) == [["one"], ["a", "text"], ["two"]]


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert list(Corpus("-")) == TOKENS


@pytest.fixture
def paragraph_paths(write):
    return [write("a.txt", "\n \na b\nc\n \t\n\n\n  d\ne\n\n\n"), write("b.txt", ""), write("c.txt", "f")]


def test_blank_lines_separate_paragraph_documents(any_block_size, paragraph_paths):
    assert list(Corpus(paragraph_paths, document="paragraph")) == [["a", "b", "c"], ["d", "e"], ["f"]]


def test_file_documents_have_file_names_as_ids(any_block_size, paragraph_paths):
    files = Corpus(paragraph_paths, document="file")
    assert list(files) == [["a", "b", "c", "d", "e"], [], ["f"]]
    assert files.document_ids == ["a.txt", "b.txt", "c.txt"]


def test_windows_cross_the_line_ends_of_wrapped_prose_only(write):
    paragraph = "The quick brown fox jumps over a dog. Then it rests for a while, and looks about. " * 9
    path = write("book.txt", "\n\n".join([textwrap.fill(paragraph, 60)] * 3))
    corpus = Corpus(path)
    assert list(corpus) == list(Corpus(path, document="line"))
    assert corpus.spans.tolist() == Corpus(path, document="paragraph").offsets.tolist()
    assert Corpus(corpus, phrases=True).spans.size == 4
    assert Corpus(path, document="line").spans.tolist() == corpus.offsets.tolist()
    for record in "item1 item2 item3 item4 item5 item6 item7 item8 item9\n", paragraph[:81] + "\n":
        records = Corpus(write("records.txt", (record * 20 + "\n") * 3))
        assert records.spans.tolist() == records.offsets.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "a.txt is empty"),
        (b"...\n \n", "a.txt has no words"),
        (b"ok\r\nok\ncaf\xe9 au lait", r"a.txt, line 3: this is not utf-8 .*--encoding"),
        (b"ok\ncaf\xc3", "a.txt, line 2: this is not utf-8"),
        (b"ok\0\0", "a.txt, line 1: .*binary"),
        ("text".encode("utf-16"), "a.txt, line 1: .*utf-16"),
    ],
)
def test_invalid_file_is_rejected(any_block_size, write, content, message):
    with pytest.raises(FirthError, match=message):
        Corpus(write("a.txt", content))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("no/such.txt", {}, "no/such.txt: no such file"),
        ([Path("none*.txt")], {}, r"none\*.txt: no such file"),
        ("a text " * 100, {}, "put texts in a list"),
        ("", {}, "path of the corpus is empty"),
        ([__file__], {}, "pathlib.Path"),
        (iter([]), {}, "used up"),
        (7, {}, "not int"),
        ({"a": "b"}, {}, "not dict"),
        ([1, 2], {}, "Expected a list of tokens"),
        ([b"bytes"], {}, "Expected a list of tokens"),
        ([["a"], "b c"], {}, "Expected a list of tokens, but found .b c."),
        (["b c", ["a"]], {}, "one type"),
        ([[["a"]]], {}, "nested"),
        (np.ones((2, 2)), {}, "not 1.0"),
        (["a \ud800"], {}, "not valid Unicode"),
        (["a"], {"tokenizer": "spaces"}, "tokenizer must be"),
        (["a"], {"document": "page"}, "document must be"),
        (["a"], {"encoding": "hex"}, "Unknown encoding"),
        (["a"], {"workers": 0}, "workers must be"),
        (["a"], {"phrases": "yes"}, "phrases must be"),
        (["a"], {"id_column": "id"}, "id_column='id' does not apply"),
    ],
)
def test_invalid_source_or_option_is_rejected(source, options, message):
    with pytest.raises(FirthError, match=message):
        Corpus(source, **options)


def test_iterator_exception_propagates(any_block_size):
    def iter_then_raise():
        yield from ["some words to read"] * 20
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Corpus(iter_then_raise(), workers=2)
