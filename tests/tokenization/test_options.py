"""The tokenization options, which a saved model keeps."""

import pytest

import firth
from firth import Corpus, FirthError

TEXT = "The #NLP crowd, @bob_1 and me@x.org love C# ❤️❤ 👩‍👩‍👧 🇩🇪! Don’t A-1"


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({"lowercase": False}, "The NLP crowd bob_1 and me x.org love C Don't A 1"),
        ({"stop_words": ["THE", "don’t", "and", 1]}, "nlp crowd bob_1 me x.org love c a"),
        ({"lowercase": False, "stop_words": ["the", "a"]}, "NLP crowd bob_1 and me x.org love C Don't 1"),
        ({"tokenizer": "social"}, "the #nlp crowd @bob_1 and me x.org love c ❤ ❤ 👩‍👩‍👧 🇩🇪 don't a 1"),
        ({"tokenizer": "whitespace", "lowercase": True, "stop_words": ["The"]}, TEXT[4:].lower()),
        ({"tokenizer": "whitespace", "stop_words": ["the"]}, TEXT),
    ],
)
def test_saved_model_tokenizes_like_its_corpus(tmp_path, options, tokens):
    assert Corpus([TEXT], **options)[0] == tokens.split()
    firth.Word2Vec([TEXT] * 5, vector_size=2, epochs=1, sample=0, **options).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").wv.tokenizer(TEXT) == tokens.split()


def test_stop_word_matches_integer_and_string_tokens():
    assert list(Corpus([[0, 5, "0", 6]], stop_words=[0])) == [[5, 6]]


def test_stop_words_apply_to_custom_tokenizer():
    assert Corpus(["a/the/b"], tokenizer=lambda text: text.split("/"), stop_words=["the"])[0] == ["a", "b"]


def test_phrase_does_not_cross_stop_word():
    assert Corpus(["Bank of England", "x"] * 9, stop_words=["of"], phrases=True)[0] == ["bank", "england"]


def test_stop_words_reject_language_name():
    with pytest.raises(FirthError, match="must be a list"):
        Corpus(["a"], stop_words="english")


def test_stop_words_flag_accepts_words_or_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("The cat and a Dog\n")
    (tmp_path / "stop").write_text("THE\r\n\r\na\r\n")
    for stop_words in "the,a", "stop":
        entries = cli("vocabulary", "a.txt", "--no-lowercase", "--stop-words", stop_words, "--json").json["vocabulary"]
        assert [entry["key"] for entry in entries] == ["cat", "and", "Dog"]


def test_stop_words_flag_reports_missing_file(cli, write):
    assert "stop.txt" in cli("vocabulary", write("a.txt", "The cat\n"), "--stop-words", "stop.txt").err


@pytest.mark.parametrize("lowercase", [True, False])
def test_spacy_export_covers_capitalized_words(cli, data, tmp_path, lowercase):
    spacy = pytest.importorskip("spacy")
    path = data / "text/de_pud.txt"
    vectors = firth.Word2Vec(path, min_count=1, vector_size=4, epochs=1, lowercase=lowercase).wv
    vectors.save(tmp_path / "v")
    assert [cli("export", tmp_path / "v", tmp_path / "nlp", "--spacy", "de").status for _ in range(2)] == [0, 0]
    words = [token for token in spacy.load(tmp_path / "nlp")(path.read_text("utf-8")) if token.is_alpha]
    assert sum(token.has_vector for token in words) > 0.99 * len(words)
    assert all((token.vector == vectors.vectors[vectors.get_row(token.text)]).all() for token in words[:9])
