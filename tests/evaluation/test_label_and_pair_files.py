import unicodedata

import numpy as np
import pandas as pd
import pytest

import firth
from firth import FirthError, Vectors
from firth.evaluation import datasets

pytestmark = pytest.mark.usefixtures("working_directory")
ANALOGIES = ["man,king,woman,queen", "big,bigger,old,older", "go,went,see,saw"]


@pytest.mark.parametrize("header", [",type,word1,word2,word3,target\n", ""])
def test_analogies_with_numbered_types_are_analogies(write, header):
    dataset = datasets.read_dataset(
        write("a.csv", header + "".join(f"{n},{1 + n // 2},{row}\n" for n, row in enumerate(ANALOGIES)))
    )
    assert dataset == datasets.Dataset([tuple(row.split(",")) for row in ANALOGIES], None, ["1", "1", "2"])


@pytest.mark.parametrize(
    "content",
    [
        "cat dog 3 7\nsun moon 9 2\ncar tea 1 1\n",
        "word1,word2,type\ncat,dog,1\nsun,moon,2\n",
        "cat dog pet 3.5\nsun moon sky 1.5\ncar tea none 2.5\n",
    ],
)
def test_ambiguous_test_set_is_an_error(write, content):
    with pytest.raises(FirthError, match=r"--score-column|Give it a header"):
        datasets.read_dataset(write("a", content))


def test_advised_score_column_resolves_ambiguity(write, retry_with_advice):
    path = write("a", "cat dog 3 7\nsun moon 9 2\n")
    dataset, _ = retry_with_advice(lambda **options: datasets.read_dataset(path, **options), score_column=4)
    assert dataset.ratings == [7, 2]


def test_header_identifies_the_score_column(write):
    path = write("a", "word1 word2 pos score\ncat dog pet 3.5\nsun moon sky 1.5\n")
    assert datasets.read_dataset(path).ratings == [3.5, 1.5]


def test_comments_are_skipped_and_counted_but_hashtags_are_words(write, caplog):
    caplog.set_level("INFO")
    path = write("a", "# rated by us\n#nlp #ai 3.5\n:-) smile 2.5\ncat dog 1\n#unfinished\n")
    assert datasets.read_dataset(path).words == [("#nlp", "#ai"), (":-)", "smile"), ("cat", "dog")]
    assert "skipped 2 lines" in caplog.text


def test_two_numeric_columns_require_score_column(write):
    path = write("pairs.csv", "king,queen,8,0.12\nman,woman,7,0.14\nking,man,3,0.30\n")
    with pytest.raises(FirthError, match="which column"):
        firth.evaluate(Vectors(["king", "queen", "man", "woman"], np.eye(4)), path)


def test_labels_are_joined_by_id(write):
    vectors = Vectors([f"d{row}" for row in range(12)], np.eye(2)[np.arange(12) % 2] + np.arange(12)[:, None] / 99)
    rows = "".join(f"d{row},{row % 2}\n" for row in np.random.default_rng(0).permutation(12))
    path = write("labels.csv", "id,label\n" + rows)
    in_order = firth.evaluate_documents(vectors, [str(row % 2) for row in range(12)])
    assert firth.evaluate_documents(vectors, path, column="label", id_column="id") == in_order


@pytest.mark.parametrize("last", ["", ",,", ",,,", "2,,,", '"","","",""', " "])
def test_empty_last_row_of_rated_pairs_is_skipped(write, last):
    path = write("a.csv", f",word1,word2,score\n0,cat,dog,7.5\n1,sun,moon,2\n{last}\n")
    assert datasets.read_dataset(path).ratings == [7.5, 2]


def test_labels_are_the_same_composed_and_decomposed(write):
    labels = ["café", unicodedata.normalize("NFD", "CAFÉ"), "tea"] * 4
    write("labels", "\n".join(labels))
    frame = pd.DataFrame({"label": labels})
    frame.to_csv("labels.csv")
    for source, options in (labels, {}), ("labels", {}), (frame, {}), ("labels.csv", {"column": "label"}):
        matrix = np.random.default_rng(0).normal(size=(12, 3))
        assert firth.evaluate_documents(matrix, source, **options)["classes"] == 2


def test_missing_label_is_rejected():
    matrix = np.random.default_rng(0).normal(size=(12, 3))
    with pytest.raises(FirthError, match="Document 2 has no label"):
        firth.evaluate_documents(matrix, pd.Series(["a", None] * 6))
