"""Tables of vectors and of names whose columns or rows could be misread."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from firth import FirthError, Vectors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MATRIX = [[0.5, 0.25], [-1.5, 0.75]]
PRODUCTS = Vectors(["1", "2", "3"], np.eye(3))


def test_frequency_column_gives_counts(write):
    vectors = Vectors.load(write("v.csv", "word,freq,x,y\na,90,0.5,0.25\nb,7,-1.5,0.75\n"))
    assert (vectors.vectors.tolist(), vectors.counts.tolist()) == (MATRIX, [90, 7])


@pytest.mark.parametrize(("header", "columns"), [("word,cluster,x,y\n", ["x", "y"]), ("", ["3", "4"])])
def test_integer_column_among_floats_asks_for_vector_column(write, follow_advice, header, columns):
    path = write("v.csv", f"{header}a,12,0.5,0.25\nb,7,-1.5,0.75\n")
    vectors = follow_advice(
        lambda **options: Vectors.load(path, **options),
        vector_column=columns,
    )
    assert vectors.vectors.tolist() == MATRIX


@pytest.mark.parametrize("separator", [" ", ";"])
def test_list_with_decimal_commas(write, separator):
    path = write("v.tsv", "word\tvector\na\t0,5 0,25\nb\t-1,5 0,75\n".replace(" ", separator))
    assert Vectors.load(path).vectors.tolist() == MATRIX


@pytest.mark.parametrize("header", ["word,x,y", "key,x0,x1"])
@pytest.mark.parametrize(("footer", "keys"), [(True, ["a", "b"]), (False, ["a", "b", "Total"])])
def test_last_row_named_total_asks_for_footer(write, follow_advice, header, footer, keys):
    path = write("v.csv", f"{header}\na,0.5,0.25\nb,-1.5,0.75\nTotal,-1,1\n")
    assert list(follow_advice(lambda **options: Vectors.load(path, **options), footer=footer)) == keys


def test_own_export_may_end_in_the_word_total():
    Vectors(["a", "total"], MATRIX).save("v.csv")
    assert list(Vectors.load("v.csv")) == ["a", "total"]


@pytest.mark.parametrize("name", ["v.csv", "v.tsv", "v.txt"])
@pytest.mark.parametrize("cut", range(2, 8))
def test_own_export_cut_inside_its_last_number_is_an_error(name, cut):
    Vectors(list("abcd"), np.random.default_rng(0).normal(size=(4, 5))).save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-cut])
    with pytest.raises(FirthError, match="truncated"):
        Vectors.load(name)


def test_advice_for_json_lines_works(write):
    path = write(
        "v.jsonl", "".join(json.dumps({"id": key, "v": row}) + "\n" for key, row in zip("ab", MATRIX, strict=True))
    )
    with pytest.raises(FirthError, match=r"pandas\.read_json\(path, lines=True\)\.to_parquet"):
        Vectors.load(path)
    pd.read_json(path, lines=True).to_parquet("v.parquet")
    assert Vectors.load("v.parquet").vectors.tolist() == MATRIX


def test_names_use_the_column_that_holds_distinct_keys(write):
    path = write("names.csv", "aisle_id,product_id,product_name\n2,1,Tea\n2,2,Jam\n1,3,Egg\n")
    assert PRODUCTS.with_names(path).names == {"1": "Tea", "2": "Jam", "3": "Egg"}


@pytest.mark.parametrize(
    "content",
    ["aisle_id,id,name\n3,1,Tea\n1,2,Jam\n2,3,Egg\n", "id,aisle_name,name\n1,x,Tea\n2,y,Jam\n3,z,Egg\n"],
)
def test_ambiguous_names_ask_for_name_columns(write, follow_advice, content):
    path = write("names.csv", content)
    named = follow_advice(lambda **options: PRODUCTS.with_names(path, **options), name_columns=("id", "name"))
    assert named.names == {"1": "Tea", "2": "Jam", "3": "Egg"}


def test_names_take_the_table_options(write):
    path = write("movies.dat", '1::"Toy" Story::Comedy\n2::Heat::Action\n')
    assert PRODUCTS.with_names(path, delimiter="::", quotes=False).names == {"1": '"Toy" Story', "2": "Heat"}


def test_named_column_beside_coordinates_asks_for_vector_column(write, follow_advice):
    path = write("v.csv", "word,score,x,y\na,0.3,0.5,0.25\nb,0.1,-1.5,0.75\n")
    vectors = follow_advice(lambda **options: Vectors.load(path, **options), vector_column=["x", "y"])
    assert vectors.vectors.tolist() == MATRIX


def test_decimal_commas_between_spaces_are_not_delimiters(write):
    vectors = Vectors.load(write("v.txt", "a 0,5 0,25\nb -1,5 0,75\n"))
    assert vectors.index_to_key == ["a", "b"]
    assert vectors.vectors.tolist() == MATRIX


@pytest.mark.parametrize(
    ("advice", "expected"),
    [({"decimal": ","}, {"cat": [0.5], "dog": [0.25]}), ({"delimiter": ","}, {"cat 0": [5], "dog 0": [25]})],
)
def test_one_comma_per_row_asks_for_its_meaning(write, follow_advice, advice, expected):
    path = write("v.txt", "cat 0,5\ndog 0,25\n")
    vectors = follow_advice(lambda **options: Vectors.load(path, **options), **advice)
    assert dict(zip(vectors.index_to_key, vectors.vectors.tolist(), strict=True)) == expected


@pytest.mark.parametrize("header", ["token,2019,2020", "word,100,200"])
def test_increasing_integers_above_floats_ask_for_header(write, follow_advice, header):
    path = write("v.csv", f"{header}\na,0.5,0.25\nb,-1.5,0.75\n")
    vectors = follow_advice(lambda **options: Vectors.load(path, **options), header=True)
    assert vectors.vectors.tolist() == MATRIX


def test_key_with_two_titles_is_reported(write):
    with pytest.warns(UserWarning, match="several titles, and keep the last: '1'"):
        PRODUCTS.with_names(write("names.csv", "id,name\n1,Pen\n1,Ink\n2,Cup\n"))
