"""Text is text: a format is declared, and any clean-up applies to every document."""

import sysconfig
from pathlib import Path

import pandas as pd
import pytest

import firth
from firth import Corpus, FirthError, Word2Vec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROOT = Path(__file__).parents[2]
CONLLU = "# sent_id = 1\n" + "".join(f"{row}\t_\tNOUN" + "\t_" * 6 + "\n" for row in ("1-2\tZum", "1\tZu", "2\tdem"))


def test_ten_tab_separated_ids_are_not_conllu(write):
    path = write("sessions", "\t".join(map(str, range(1, 11))) + "\n5\t6\n")
    assert Corpus(path, tokenizer="whitespace").tokens == 12


@pytest.mark.parametrize("lines_before", [0, 20_000])
def test_tags_are_removed_at_any_position(write, lines_before):
    path = write("reviews.txt", "filler text\n" * lines_before + "great phone<br />bad battery\n")
    assert Corpus(path)[-1] == ["great", "phone", "bad", "battery"]


def test_markup_that_straddles_chunks_is_removed(write, small_blocks):
    path = write("a.txt", 'one<br />two <span class="x">three</span> &amp; \x1b[1;32mfour\n' * 9)
    assert list(Corpus(path)) == [["one", "two", "three", "four"]] * 9


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("<p>Use List<String> and mail <anna@example.com></p>", "use list string and mail anna example.com"),
        ("\x1b[32mserver started", "server started"),
        ('<a class="x" href="https://a.org"><img alt="build status"></a>', "https a.org build status"),
        ("Map<B> total = &sum;", "map b total sum"),
    ],
)
@pytest.mark.parametrize("container", ["file", "list", "cell"])
def test_clean_up_keeps_words(write, text, tokens, container):
    source = {"file": write("a.txt", text), "list": [text], "cell": pd.DataFrame({"text": [text]})}[container]
    assert Corpus(source)[0] == tokens.split()


def test_clean_up_is_reported_in_a_warning():
    with pytest.warns(UserWarning, match="Removed 2 HTML tags"):
        Corpus(["a<br>b", "c</p>"])


def test_format_text_keeps_tags():
    assert Corpus(["a<br>b"], format="text")[0] == ["a", "br", "b"]


@pytest.mark.parametrize(
    "line",
    [
        "Steel Water Bottle, Blue, 2 Pack",
        "12:00:01 | INFO | app.main | started",
        "anna: that is all </s>",
        "<details><summary>More</summary>",
        "1\tgood film",
        '{"level": "info", "message": "started"}',
        "00:00:01,000 --> 00:00:02,000",
        "EU NNP B-ORG",
        "__label__spam buy now",
        "oh yeah",
    ],
)
def test_ordinary_lines_are_read_as_text(write, line):
    expected = Corpus([line], tokenizer="words")[0]
    assert set(Word2Vec(write("a.txt", f"{line}\n" * 50), epochs=1, sample=0).wv) == set(expected)


def test_bracketed_remarks_are_text():
    texts = ["[Music]", "[Laughter, cheering]", "thank you"]
    assert list(Corpus(texts)) == [["music"], ["laughter", "cheering"], ["thank", "you"]]


def test_advice_for_prose_after_token_lists_works(follow_advice):
    texts = ["['a', 'b']"] * 100 + ["thank you"]
    assert follow_advice(lambda **options: Corpus(texts, **options))[-1] == ["thank", "you"]


def test_documentation_and_source_files_lose_no_words():
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::4]
    for path in [*ROOT.glob("docs/*.md"), ROOT / "README.md", *library]:
        text = path.read_text("utf-8")
        if not any(markup in text for markup in ("</", "<br", "<p>", "<a>", "<b>", "<i>", "&amp;", "&lt;", "<pre>")):
            assert Corpus(path).tokens == Corpus([text], tokenizer="words", format="text").tokens, path


@pytest.mark.parametrize(("name", "content"), [("a.conllu", CONLLU), ("a", CONLLU), ("a.html", "<i>Zum</i>")])
def test_declared_markup_yields_its_text(write, name, content):
    assert list(Corpus(write(name, content))) == [["zum"]]


def test_signature_does_not_override_a_text_suffix(write):
    assert "doctype" in Corpus(write("notes.md", "<!DOCTYPE html> starts a page")).keys


@pytest.mark.parametrize(
    ("name", "content", "first_document"),
    [("a.xml", "<TEI><s>Zum</s><s>Haus</s></TEI>", "zum haus"), ("a.srt", "1\n", "1"), ("a.edges", "1 2\n", "1 2")],
)
def test_advice_for_a_suffix_without_a_reader_works(write, follow_advice, name, content, first_document):
    path = write(name, content)
    assert follow_advice(lambda **options: Corpus(path, **options))[0] == first_document.split()


@pytest.mark.parametrize("lines", [["85123A 71053 84406B"], ["71053 SKU-7 21730"], ["A1,B2", "B2,C3"]])
def test_advice_for_ids_keeps_them_unchanged(follow_advice, lines):
    corpus = follow_advice(lambda **options: Corpus(lines, **options))
    assert list(corpus) == [line.replace(",", " ").split() for line in lines]


@pytest.mark.parametrize("separator", [",", ", ", ";", "|"])
def test_advice_for_baskets_does_not_split_items(follow_advice, separator):
    baskets = [["oat milk", "rye bread", "tea"], ["Earl Grey", "tea"], ["oat milk", "jam", "rye bread", "egg"]] * 9
    assert list(follow_advice(lambda **options: Corpus(list(map(separator.join, baskets)), **options))) == baskets


@pytest.mark.parametrize("pattern", ["{}", "{}/**/*.txt"])
def test_file_ids_omit_the_absolute_directory(write, tmp_path, pattern):
    write("private/a.txt", "a b c"), write("private/sub/b.txt", "b c d")
    model = firth.Spherical(pattern.format(tmp_path / "private"), document="file", epochs=1, min_count=1, sample=0)
    model.save("m.firth")
    assert list(model.dv) == ["a.txt", "sub/b.txt"]
    assert b"private" not in Path("m.firth").read_bytes()


def test_file_ids_keep_a_relative_directory(write):
    write("books/a.txt", "a b c")
    assert Corpus("books", document="file").document_ids == [str(Path("books/a.txt"))]


def test_tags_that_equal_ids_stay_separate(follow_advice):
    posts = [{"id": number, "author": 1 + number % 2, "text": "a b c"} for number in range(1, 5)]
    columns = {"id_column": "id", "tag_column": "author", "epochs": 1, "sample": 0}
    model = follow_advice(lambda **options: firth.Doc2Vec(posts, **columns, **options))
    assert set(model.dv) == {1, 2, 3, 4, "author:1", "author:2"}


def test_column_of_single_ids_is_not_trained_as_text():
    with pytest.raises(FirthError, match="group_by"):
        Word2Vec(pd.DataFrame({"item": ["85123A", "71053"] * 9}), column="item")
