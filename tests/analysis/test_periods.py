import pytest
from samples import make_topic_corpus

import firth
from firth.analysis.periods import read_periods


def write_documents(path, documents):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(" ".join, documents)))


def test_each_file_is_one_chunk(tmp_path):
    for name in "ab":
        for index in range(12):
            write_documents(tmp_path / name / f"{index:02}.txt", make_topic_corpus(50, seed=index))
    firth.Corpus(tmp_path / "b").save(tmp_path / "b.corpus")
    periods = read_periods({"a": tmp_path / "a", "b": tmp_path / "b.corpus"}, None, {})
    assert periods.chunks.offsets.tolist() == list(range(0, 24 * 800 + 1, 800))
    assert periods.chunks.periods.tolist() == [0] * 12 + [1] * 12


def test_word_of_one_file_is_not_dispersed(tmp_path):
    documents = make_topic_corpus(2400, seed=9)
    for name, topic, file_count in [("few", 1, 3), ("many", 5, 30)]:
        book = [[*words, "hero"] if index % 8 == topic else words for index, words in enumerate(documents)]
        write_documents(tmp_path / name / "book.txt", book)
        for index in range(file_count):
            write_documents(tmp_path / name / f"{index}.txt", make_topic_corpus(80, seed=index))
    with pytest.warns(UserWarning, match="few has only 4 files"):
        periods = read_periods({"few": tmp_path / "few", "many": tmp_path / "many"}, None, {})
    counts, is_dispersed = periods.count_words()
    word_id = periods.corpus.keys.index("hero")
    assert counts[:, word_id].tolist() == [300, 300]
    assert is_dispersed[:, word_id].tolist() == [False, False]
