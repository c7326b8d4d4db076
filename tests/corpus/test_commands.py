import pytest

from firth import Corpus


@pytest.fixture
def corpus_path(write):
    return write("corpus/a.txt", "New York\n" * 9 + "Bank of England\n" * 6 + " ".join(f"w{n}" for n in range(64)))


def test_vocabulary_reports_counts_and_totals(cli, corpus_path):
    result = cli("vocabulary", corpus_path, "--top", 3, "--json")
    entries = [{"key": "new", "count": 9}, {"key": "york", "count": 9}, {"key": "bank", "count": 6}]
    assert result.json == {"documents": 16, "tokens": 100, "distinct": 69, "dropped": 0.76, "vocabulary": entries}
    assert "16 documents, 100 tokens, 69 distinct" in result.err
    assert "76.0%" in result.err


def test_vocabulary_applies_min_count_after_phrases(cli, corpus_path):
    assert cli("vocabulary", corpus_path.parent, "--min-count", 7, "--phrases").out.split()[2:] == ["new_york", "9"]


def test_vocabulary_escapes_control_characters(cli, write):
    assert r"\x1b[31mred" in cli("vocabulary", write("a.txt", "\x1b[31mred"), "--tokenizer", "whitespace").out


def test_encode_saves_reusable_corpus(cli, corpus_path, tmp_path):
    output = tmp_path / "encoded"
    assert cli("encode", corpus_path, corpus_path, "-o", output, "--tokenizer", "whitespace").status == 0
    assert Corpus.load(output)[16] == ["New", "York"]
    assert cli("vocabulary", output, "--json").json["tokens"] == 200


@pytest.mark.parametrize("command", ["encode", "phrases"])
def test_output_cannot_overwrite_input(cli, corpus_path, command):
    original = corpus_path.read_bytes()
    assert "also an input" in cli(command, corpus_path.parent, "-o", corpus_path).err
    assert corpus_path.read_bytes() == original


def test_phrases_round_trip_through_file(cli, corpus_path, write, tmp_path):
    output = tmp_path / "phrases"
    phrases = cli("phrases", corpus_path, "--connector-words", "of,the", "-o", output, "--json").json
    assert {row["phrase"]: row["count"] for row in phrases} == {"new_york": 9, "bank_of_england": 6}
    assert cli("phrases", output, "--json").json == phrases
    other_corpus = write("b.txt", "the Bank of England")
    assert "bank_of_england" in cli("vocabulary", other_corpus, "--phrases-file", output).out


def test_user_error_prints_one_line(cli, corpus_path):
    for arguments in ["missing.txt"], [""], [corpus_path, "--encoding", "klingon"], [corpus_path, "--top", 0], []:
        result = cli("vocabulary", *arguments)
        assert result.status != 0
        assert result.out == ""
        assert result.err.count("\n") == 1
