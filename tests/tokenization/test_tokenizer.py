import json
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import FirthError
from firth.tokenization.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The Cat, sat!", "the cat sat"),
        ("हिन्दी भाषा covid19", "हिन्दी भाषा covid19"),
        ("Don’t, don't", "don't don't"),
        ("U.S.A. pays 3.14 or 1,000", "u.s.a pays 3.14 or 1,000"),
        ("well-known _very_ snake_case ___", "well known very snake_case"),
        ("我们是学生。", "我们 是 学生"),
        ("私は学生です", "私 は 学生 です"),
        ("น้ำและอาหาร", "น้ำ และ อาหาร"),
        ("ＡＢＣ１ ﬁne Firth™", "abc1 fine firth"),
        ("hy\u00adphen \ufeffmark\u200e a\u00a0b\u202fc\u200bd", "hyphen mark a b c d"),
        ("می\u200cخواهم", "می\u200cخواهم"),
        ("ΟΔΟΣ.", "οδος"),
        (" \n ... ", ""),
    ],
)
def test_words_rule_splits_and_normalizes(text, tokens):
    assert Tokenizer()(text) == tokens.split()


def test_nfc_and_nfd_give_equal_tokens():
    text = "Café Ångström Việt 한국어"
    assert Tokenizer()(unicodedata.normalize("NFD", text)) == Tokenizer()(text) == text.lower().split()


@given(st.text())
def test_whitespace_rule_matches_str_split(text):
    assert Tokenizer("whitespace")(text) == text.split()


def test_phrases_are_joined_longest_first_and_never_across_punctuation():
    tokenizer = Tokenizer(phrases=[("new", "york"), ("new", "york", "times"), ("york", "city")])
    assert tokenizer("New York Times, New\nYork city; new. York city") == [
        *("new_york_times", "new_york", "city", "new", "york_city")
    ]


def test_json_round_trip():
    tokenizer = Tokenizer("whitespace", [("A", "b_c")])
    loaded = Tokenizer.from_json(json.loads(json.dumps(tokenizer.to_json())))
    assert loaded == tokenizer != Tokenizer("whitespace", [("A_b", "c")])
    assert loaded("A b_c") == ["A_b_c"]


def test_deserialized_custom_tokenizer_raises_on_text():
    tokenizer = Tokenizer(lambda text: text.split("/"), [("a", "b")])
    assert tokenizer("a/b/c d") == ["a_b", "c d"]
    loaded = Tokenizer.from_json(tokenizer.to_json())
    assert loaded.join(["a", "b"]) == ["a_b"]
    with pytest.raises(FirthError, match="your own function"):
        loaded("a/b")


def test_import_does_not_load_numba_or_pyarrow():
    code = "import sys, firth.tokenization, firth.cli.corpora; print({'numba', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
