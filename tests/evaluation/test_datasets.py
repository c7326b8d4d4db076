import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth.evaluation import datasets
from firth.utils.errors import FirthError

PAIRS = [("cat", "dog", 7.5), ("sun", "moon", 6.25), ("car", "tea", 1.0), ("old", "new", 2.5)]
QUESTIONS = [("man", "king", "woman", "queen"), ("big", "bigger", "old", "older"), ("go", "went", "see", "saw")]


def read_content(tmp_path, content, *options):
    (tmp_path / "set").write_bytes(content if isinstance(content, bytes) else content.encode())
    return datasets.read_dataset(tmp_path / "set", *options)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("", "{a}\t{b}\t{r}"),
        ("\ufeffWord 1,Word 2,Human (mean)\r\n", "{a},{b},{r}\r"),
        ("# a comment, with 3 words\n\n", "  {a}   {b}  {r} \n"),
        ("Ratings of 2024;;\n;;\nWort 1;Wort 2;Wert\n", "{a};{b};{comma}\n;;"),
        ("sep=,\n", '"{a}","{b}","{comma}",,'),
        ("", "{a}, {b}, {r}"),
        ("", "{a} {b} {comma}"),
        ("word1\tword2\tPOS\tSimLex999\tconc(w1)\tSD(SimLex)\n", "{a}\t{b}\tN\t{r}\t{n}\t0.3"),
        ("word1,word2,frequency,score\n", "{a},{b},{n},{r}"),
        ("Word 1,Word 2,Human (mean),1,2\n", "{a},{b},{r},{n},4"),
        (",word1,word2,similarity\n", "{n},{a},{b},{r}"),
        ("", "{n} {a} {b} {r}"),
        ("", "t\t{a}\t{b}\t{r}"),
        ("", "{a}\t{b}\tV\t{r}\tSYNONYMS"),
        ("", "{r}\t{a}\t{b}"),
        ("score,word2,word1\n", "{r},{b},{a}"),
        ("", "{a}-n {b}-j {r}"),
    ],
)
def test_pairs_are_read_in_any_layout(tmp_path, heading, row):
    rows = (row.format(a=a, b=b, r=r, comma=str(r).replace(".", ","), n=n) for n, (a, b, r) in enumerate(PAIRS))
    dataset = read_content(tmp_path, heading + "\n".join(rows))
    assert [(*words, rating) for words, rating in zip(dataset.words, dataset.ratings, strict=True)] == PAIRS


@pytest.mark.parametrize(
    ("heading", "row", "section"),
    [
        (": family ties\n", "{} {} {} {}", "family ties"),
        ("A title of words\n\n: family,,,\r\n", "{},{},{},{}\r", "family"),
        ("", "{}\t{}\t{}\t{}", ""),
        ("word1;word2;word3;target\n", "{};{};{};{}", ""),
        ("target,word3,word2,word1\n", "{3},{2},{1},{0}", ""),
        (",type,word1,word2,word3,target\n", "{n},family,{},{},{},{}", "family"),
    ],
)
def test_analogies_are_read_in_any_layout(tmp_path, heading, row, section):
    dataset = read_content(tmp_path, heading + "\n".join(row.format(*words, n=n) for n, words in enumerate(QUESTIONS)))
    assert dataset == datasets.Dataset(QUESTIONS, None, [section] * 3)


def test_phrases_ids_and_letters_are_words(tmp_path):
    assert read_content(tmp_path, "new york,boston,3\nsan jose,la,4\n").words == [
        ("new york", "boston"),
        ("san jose", "la"),
    ]
    assert read_content(tmp_path, gzip.compress(b"100 200 3\n7 8 4\n")).words == [("100", "200"), ("7", "8")]
    assert read_content(tmp_path, ": ids\n1 2 3 4\n").words == [("1", "2", "3", "4")]
    assert read_content(tmp_path, ": letters\na b c d\n").words == [("a", "b", "c", "d")]


def test_ambiguous_rating_requires_score_column(tmp_path):
    content = "word1,word2,anna,ben\ncat,dog,1,2\nsun,moon,3,4\n"
    with pytest.raises(FirthError, match="3 anna, 4 ben"):
        read_content(tmp_path, content)
    assert read_content(tmp_path, content, "Ben").ratings == read_content(tmp_path, content, 4).ratings == [2, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "empty"),
        ("Just one line of plain prose here\n", "neither"),
        ("cat dog 1\nsun moon 2\ncar tea\nold new 4\n", "line 3 has 2 cells"),
        ("cat dog 1\nsun moon nan\nold new 4\n", "line 2"),
        ("cat dog N/A\nsun moon 2\nold new 4\n", "line 1"),
        (": s\nx y z w\nx y z\np q r s\n", "line 3 has 3 cells"),
        (": s\nx y z\nx y z w\np q r s\n", "line 2 has 3 cells"),
        ("cat,dog,\nsun,moon,2\nold,new,4\n", "line 1"),
        ("cat,dog,#DIV/0!\nsun,moon,2\nold,new,4\n", "line 1"),
        ("word1,POS,score\ncat,N,1\nsun,N,2\n", "Give it a header"),
        (b"cat dog 1\ncaf\xe9 tea 2\n", "line 2: this is not utf-8 text. Save it as UTF-8"),
    ],
)
def test_errors_name_their_line(tmp_path, content, message):
    with pytest.raises(FirthError, match=message):
        read_content(tmp_path, content)


@given(st.lists(st.sampled_from([*'\n\n\t,; :#"', "a", "word", "1", "2.5", "\0", "x y 1\n", "p,q,r,s\n"]), max_size=25))
def test_any_text_parses_or_raises_firth_error(tmp_path, fragments):
    try:
        dataset = read_content(tmp_path, "".join(fragments))
    except FirthError as error:
        assert str(tmp_path) in str(error)
    else:
        assert {len(item) for item in dataset.words} == {4 if dataset.ratings is None else 2}


def test_published_files_equal_their_clean_copies(data):
    for name, suffix in (("wordsim353", "csv"), ("simlex999", "txt")):
        assert datasets.read_dataset(data / f"eval/{name}-as-published.{suffix}") == datasets.read_dataset(
            data / f"eval/{name}.tsv"
        )


def test_published_files_have_their_item_counts(data):
    sizes = {"questions-words.txt": 19_544, "questions-phrases.txt": 3218, "men3000.tsv": 3000, "rw2034.tsv": 2034}
    assert {name: len(datasets.read_dataset(data / "eval" / name).words) for name in sizes} == sizes


def test_mistyped_rating_in_the_first_row_is_an_error(write):
    with pytest.raises(FirthError, match=r"line 1.*not a number"):
        datasets.read_dataset(write("pairs.csv", "bus,dog,8.O\ncat,dog,8\ncar,bus,7\ncat,bus,1\n"))


def test_unrecognized_header_is_reported(write):
    with pytest.warns(UserWarning, match="line 1 is read as a header"):
        datasets.read_dataset(write("pairs.csv", "bus,dog,eight\ncat,dog,8\ncar,bus,7\ncat,bus,1\n"))
