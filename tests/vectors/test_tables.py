"""Other tools' tables of vectors."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from firth import FirthError, Vectors

MATRIX = [[0.5, 0.25], [-1.5, 0.75]]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(content, **options):
        (tmp_path / "v").write_bytes(content if isinstance(content, bytes) else content.encode())
        table = Vectors.load("v", **options)
        return list(map(str, table)), table.vectors.tolist()

    return call


@pytest.mark.parametrize("keys", [("7", "8"), ("cat", "dog")])
@pytest.mark.parametrize(
    "content",
    [
        "node,x0,x1\n{},0.5,0.25\n{},-1.5,0.75\n",
        "{},0.5,0.25\n{},-1.5,0.75",
        ",0,1\n{},0.5,0.25\n{},-1.5,0.75\n",
        "word\t0\t1\n{}\t0.5\t0.25\n{}\t-1.5\t0.75\n",
        "word 1 2\n{} 0.5 0.25\n{} -1.5 0.75\n",
        '"V1" "V2"\n"{}" 0.5 0.25\n"{}" -1.5 0.75\n',
        ",id,x,y\n0,{},0.5,0.25\n1,{},-1.5,0.75\n",
        "d0,d1,name\n0.5,0.25,{}\n-1.5,0.75,{}\n",
        "\ufeffOur vectors;;\r\n;;\r\nWort;d1;d2\r\n{};0,5;0,25\r\n;;\r\n{};-1,5;0,75\r\n",
        "{}, 0.5, 0.25\n{}, -1.5, 0.75\n",
        '"key","x0","x1"\n"{}","0.5","0.25"\n"{}","-1.5","7.5e-1"\n',
        'id,embedding\n{},"[0.5, 0.25]"\n{},"[-1.5, 0.75]"\n',
        'id,embedding\n{},"[ 0.5\n 0.25]"\n{},[-1.5  0.75]\n',
        "key,count,x0,x1\n{},9,0.5,0.25\n{},3,-1.5,0.75\n",
    ],
)
def test_delimited_format_variants(load, keys, content):
    assert load(content.format(*keys)) == (list(keys), MATRIX)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("id,label,x0,x1\na,u,0.5,0.25\nb,u,-1.5,0.75\n", "Which column holds the keys", {"key_column": "ID"}),
        ("0,a,0.5,0.25\n1,b,-1.5,0.75\n", "Which column holds the keys", {"key_column": 2}),
        ("id,u,v\na,[1 2],[0.5 0.25]\nb,[1 2],[-1.5 0.75]\n", "hold the vectors", {"vector_column": "v"}),
        ("x,0,1\na,0.5,0.25\nb,-1.5,0.75\n", "may be a vector or the names", {"header": True}),
        ("a\t0.5\t0.25\nb\t-1.5\t0.75\n".encode("utf-16"), "UTF-16", {"encoding": "utf-16"}),
    ],
)
def test_ambiguity_raises_and_its_option_resolves_it(load, content, message, options):
    with pytest.raises(FirthError, match=f"{message}.*{min(options)}="):
        load(content)
    assert load(content, **options) == (["a", "b"], MATRIX)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("key,x0,x1\na,0.5,0.25\nb,0.5,\nc,1,2\n", "line 3: the value '' is not a number"),
        ("a,0.5\nb,0.5,0.25\nc,1,2\n", "line 1 has 2 cells"),
        ("a,0.5,0.25\nb,nan,0.25\n", "line 2: the value 'nan' is not a finite number"),
        ("1 0 0\n0 1 0\n0 0 1\n0 1 1\n0 1 1\n", "Most rows repeat.*keys_file"),
        ("id,text\n1,hello\n2,there\n", "not a vector file"),
    ],
)
def test_invalid_table_raises(load, content, message):
    with pytest.raises(FirthError, match=message):
        load(content)


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [7, 8], "embedding": MATRIX},
        {"Word": ["7", "8"], "emb": list(np.float32(MATRIX))},
        {"node": [7, 8], "0": [0.5, -1.5], "1": [0.25, 0.75]},
        pd.DataFrame(MATRIX, index=["7", "8"], columns=["x", "y"]),
    ],
)
def test_parquet_with_other_column_names(load, columns):
    assert load(pd.DataFrame(columns).to_parquet()) == (["7", "8"], MATRIX)


@pytest.mark.parametrize("keys_file", ["keys.npy", "keys.csv"])
def test_numpy_matrix_takes_its_keys_from_a_file(load, tmp_path, keys_file):
    np.save("m.npy", MATRIX)
    np.save("keys.npy", ["a", "b"])
    (tmp_path / "keys.csv").write_text("word,count\na,5\nb,3\n")
    assert load((tmp_path / "m.npy").read_bytes(), keys_file=keys_file) == (["a", "b"], MATRIX)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "no keys.*--keys-file"), ({"keys_file": "three"}, "2 rows, but three lists 3 keys")]
)
def test_numpy_matrix_requires_one_key_per_row(write, options, message):
    write("three", "a\nb\nc\n")
    np.save("m.npy", MATRIX)
    with pytest.raises(FirthError, match=message):
        Vectors.load("m.npy", **options)


def test_numpy_object_array_is_rejected(working_directory):
    np.save("keys.npy", ["a", "b"])
    np.save("objects.npy", np.array([{}], object))
    with pytest.raises(FirthError, match="not a valid NumPy array"):
        Vectors.load("objects.npy", keys_file="keys.npy")


def test_zip_archive_gives_its_one_vector_file(load, tmp_path):
    with zipfile.ZipFile("v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "glove/a.txt", "__MACOSX/._a.txt", "README.txt":
            archive.writestr(name, "a 0.5 0.25\nb -1.5 0.75\n")
    assert load((tmp_path / "v.zip").read_bytes()) == (["a", "b"], MATRIX)
    with zipfile.ZipFile("v.zip", "a") as archive:
        archive.writestr("other.txt", "c 1.5 1\n")
    with pytest.raises(FirthError, match=r"'glove/a.txt', 'other.txt'. Choose one with --member"):
        Vectors.load("v.zip")
    assert list(Vectors.load("v.zip", member="other.txt")) == ["c"]


@pytest.mark.parametrize(
    "flags",
    [
        "v.csv",
        "v.TSV.gz",
        "v.csv --no-write-header",
        "v.npy",
        "v.txt --format matrix",
        "v.zip",
        "v.bin.zip",
        "v.csv.zip",
    ],
)
def test_table_formats_round_trip(cli, words, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    words.save("v.firth")
    assert cli("export", "v.firth", *flags.split()).status == 0
    loaded = Vectors.load(flags.split()[0])
    assert list(loaded) == list(words)
    assert np.array_equal(loaded.vectors, words.vectors)


def test_csv_export_escapes_formulas_reversibly(run, working_directory):
    Vectors(["a, b", "=1+1"], MATRIX).save("v.firth")
    run("export v.firth v.csv")
    assert pd.read_csv("v.csv", index_col="key").T.to_dict("list") == {"a, b": MATRIX[0], "'=1+1": MATRIX[1]}
    assert list(Vectors.load("v.csv")) == ["a, b", "=1+1"]


def test_parquet_export_round_trips_with_custom_column_names(run, working_directory):
    Vectors(["a, b", "=1+1"], MATRIX).save("v.firth")
    run("export v.firth v.parquet --columns id embedding")
    assert list(pd.read_parquet("v.parquet")) == ["id", "embedding"]
    assert list(Vectors.load("v.parquet")) == ["a, b", "=1+1"]
