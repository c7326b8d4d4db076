"""Corpus encoding, compared with a reference built from `Tokenizer` and `Counter`."""

import tempfile
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import Corpus, FirthError
from firth.corpus import blocks, spool
from firth.tokenization.tokenizer import Tokenizer

FRAGMENTS = [
    *"aAbΣ1 \t\n\r,.:;!?)(\"'’_-。é\u0301\u00a0\x01\x1c\x85\0😀",
    "abcdefgh",
    "12345678",
    "中国人",
    "ภาษา",
    "क्षि",
]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=30).map("".join))


def assert_encodes(corpus, documents):
    assert list(corpus) == documents
    assert list(zip(corpus.keys, corpus.counts, strict=True)) == Counter(chain(*documents)).most_common()
    assert (corpus.ids.dtype, corpus.counts.dtype, corpus.offsets.dtype) == (np.int32, np.int64, np.int64)


@pytest.mark.parametrize("rule", ["words", "whitespace"])
@given(texts=TEXTS, workers=st.sampled_from([1, 3]))
def test_text_encoding_matches_tokenizer(any_block_size, rule, texts, workers):
    tokenizer = Tokenizer(rule)
    assert_encodes(Corpus(texts, tokenizer=tokenizer, workers=workers), list(map(tokenizer, texts)))


def test_long_tokens_differing_in_one_byte_get_distinct_ids():
    tokens = ["a" * index + "b" + "a" * (length - index - 1) for length in range(1, 42) for index in range(length)]
    assert_encodes(Corpus([" ".join(tokens)] * 2, tokenizer="whitespace"), [tokens] * 2)


@pytest.mark.parametrize("name", ["alice", "de_pud", "hi_pud", "ru_pud", "zh_pud", "th_udhr"])
def test_real_text_encoding_matches_tokenizer(data, name):
    path = data / "text" / f"{name}.txt"
    corpus = Corpus(path)
    assert_encodes(corpus, list(map(Tokenizer(), path.read_text("utf-8").removesuffix("\n").split("\n"))))
    assert np.average(list(map(len, corpus.keys)), weights=corpus.counts) < 7
    assert (corpus.spans is not corpus.offsets) == (name == "alice")


def test_empty_lines_become_empty_documents(unpacked):
    corpus = Corpus(unpacked("news20.txt"))
    assert (len(corpus), np.count_nonzero(np.diff(corpus.offsets) == 0)) == (18_846, 35)
    assert corpus.spans is corpus.offsets


@given(st.lists(st.lists(st.sampled_from(["a", "A b", "", "\n", "1", 1, -1, 2**70]))))
def test_pretokenized_documents_are_unchanged(any_block_size, documents):
    assert_encodes(Corpus(iter(documents), tokenizer=Tokenizer()), documents)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "i8", "u8"])
def test_integer_array_encodes_like_lists(any_block_size, dtype):
    rows = np.random.default_rng(0).integers(100, 120, (5, 40)).astype(dtype).T
    corpus = Corpus(rows)
    assert_encodes(corpus, rows.tolist())
    assert {*map(type, corpus.keys)} == {int}


def test_numpy_scalars_become_plain_keys():
    assert list(map(type, Corpus([[np.int64(7), np.str_("a")]]).keys)) == [int, str]


def test_custom_tokenizer_splits_texts_and_files(any_block_size, write):
    def split_bigrams(text):
        return (text[start : start + 2] for start in range(len(text) - 1))

    expected = [["AC", "CG", "GT"], [], ["TT"]]
    assert_encodes(Corpus(["ACGT", None, "TT"], tokenizer=split_bigrams), expected)
    assert_encodes(Corpus(write("dna.txt", "ACGT\n\nTT"), tokenizer=split_bigrams), expected)


def test_custom_tokenizer_must_return_list():
    with pytest.raises(FirthError, match="must return a list"):
        Corpus(["a b"], tokenizer=str.lower)


def test_model_tokenizer_accepts_empty_corpus():
    for texts in [], [""], ["...", ""]:
        assert list(Corpus(texts, tokenizer=Tokenizer(phrases=[("a", "b")]))) == [[]] * len(texts)


def test_model_tokenizer_splits_hyphenated_word():
    assert list(Corpus(["e-mail"], tokenizer=Tokenizer())) == [["e", "mail"]]


def test_large_corpus_maps_anonymous_file_read_only(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    corpus = Corpus(["b a a " * 400_000])
    assert isinstance(corpus.ids, np.memmap)
    assert not corpus.ids.flags.writeable
    assert np.array_equal(corpus.ids, np.tile([1, 0, 0], 400_000))
    assert len(corpus) == 1
    del corpus
    assert not list(tmp_path.iterdir())


def test_unwritable_temporary_directory_suggests_tmpdir(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 4)
    with pytest.raises(FirthError, match="TMPDIR"):
        Corpus(["a b c"])


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_LENGTH", 100)
    monkeypatch.setattr(blocks, "MAX_PRETOKEN_LENGTH", 1000)


def test_long_chinese_text_needs_no_whitespace(short_blocks):
    assert Corpus(["我们是学生。" * 1000]).counts.tolist() == [1000] * 3


def test_overlong_token_is_rejected(short_blocks):
    with pytest.raises(FirthError, match="no white space"):
        Corpus(["ACGT" * 1000])


@pytest.fixture
def id_file(write):
    return write("sessions.txt", "".join(f"SKU-{n:04} SKU-{n + 1:04} SKU-0012\n" for n in range(500)))


def test_default_tokenizer_warns_about_ids(id_file):
    with pytest.warns(UserWarning, match=r"unlike prose.*--tokenizer commas"):
        Corpus(id_file)


@pytest.mark.parametrize("rule", ["commas", "whitespace"])
def test_id_tokenizers_preserve_ids(id_file, rule):
    assert Corpus(id_file, tokenizer=rule).keys[0] == "SKU-0012"


@pytest.mark.filterwarnings("error:.*unlike prose")
def test_hyphenated_prose_is_split_without_warning():
    assert Corpus(["a well-known fact", "东京，大阪。", "北京，上海。"]).keys[1] == "well"
