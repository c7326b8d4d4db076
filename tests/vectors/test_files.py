"""Valid vector files: round trips, format variants, and compatibility with other libraries."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from firth.utils.errors import FirthError
from firth.vectors import Vectors
from firth.vectors.formats import word2vec

ROW_FORMATS = ["word2vec", "word2vec-binary", "glove", "fasttext"]
PLAIN_KEYS = st.text(st.characters(codec="utf-8", exclude_characters=" \t\n\v\f\r\0\ufeff"), min_size=1, max_size=6)

ODD_KEYS = ["0", "1", "7", "=1+1", "'=A1", "-", "'", '"', "a,b", "a;", "nan", "word", "#"]


def are_equal(actual, expected):
    return actual.index_to_key == expected.index_to_key and np.array_equal(actual.vectors, expected.vectors)


@st.composite
def draw_vectors(draw, keys):
    keys = draw(st.lists(keys, min_size=1, max_size=8, unique=True))
    values = st.floats(-(2.0**120), 2.0**120, width=32)
    return Vectors(keys, draw(arrays(np.float32, (len(keys), draw(st.integers(1, 5))), elements=values)))


@pytest.mark.parametrize("format", [*ROW_FORMATS, "parquet", "csv", "tsv", "npy", "matrix"])
@given(vectors=draw_vectors(PLAIN_KEYS.filter(lambda key: key == key.strip()) | st.sampled_from(ODD_KEYS)))
def test_round_trips_are_exact(tmp_path, format, vectors):
    path = tmp_path / ("v.bin" if format.endswith("binary") else "v")
    for old in tmp_path.iterdir():
        old.unlink()
    vectors.save(path, format)
    assert are_equal(Vectors.load(path), vectors)


@given(vectors=draw_vectors(st.text() | st.integers()))
def test_firth_format_preserves_any_key(tmp_path, vectors):
    vectors.save(tmp_path / "v.firth")
    assert are_equal(Vectors.load(tmp_path / "v.firth"), vectors)


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst"])
@pytest.mark.parametrize("format", ROW_FORMATS[:3])
def test_format_is_identified_by_content(tmp_path, words, format, suffix):
    words.save(tmp_path / f"v{suffix}", format)
    path = (tmp_path / f"v{suffix}").rename(tmp_path / "download")
    assert path.read_bytes().startswith((b"300 12\n", b"w0 ")) == (not suffix)
    assert are_equal(Vectors.load(path), words)
    assert are_equal(Vectors.load(path, limit=7), words.head(7))


@pytest.mark.parametrize("format", [*ROW_FORMATS[:3], "parquet", "firth"])
@pytest.mark.parametrize("chunk", [200, 333])
def test_rows_may_straddle_chunks(tmp_path, words, monkeypatch, format, chunk):
    monkeypatch.setattr(word2vec, "CHUNK_BYTES", chunk)
    words.save(tmp_path / "v", format)
    for limit in (None, 1, 150, 300, 301):
        assert are_equal(Vectors.load(tmp_path / "v", limit), words.head(limit))


@pytest.mark.parametrize(
    "content",
    [
        b"2 2\na 1 2.5 \nb -3e0 +4 \n",
        b"\xef\xbb\xbf2 2\r\na 1 2.5\r\n\r\nb -3 4",
        b"a 1 2.5\rb -3 4\r",
        b"\n\na  1   2.5\n \nb -3 4\n\n",
        b"a\t1\t2.5\nb\t-3\t4\n",
        b"a\t1 2.5\nb\t-3 4\n",
        b"  a 1 2.5\n  b -3 4\n",
        b"Vectors of 2024\n\n2 2\na 1 2.5\nb -3 4\n",
        gzip.compress(b"a 1 2.5\n", mtime=0) + gzip.compress(b"b -3 4\n", mtime=0),
    ],
)
def test_text_format_variants(tmp_path, content):
    (tmp_path / "v").write_bytes(content)
    assert are_equal(Vectors.load(tmp_path / "v"), Vectors(["a", "b"], [[1, 2.5], [-3, 4]]))


def test_text_keys_may_hold_spaces(tmp_path):
    path = tmp_path / "v"
    path.write_text("new york 1 2\n. . . 3 4\n1990 5 6\n\u00a0 7 8\n 9 0\n", encoding="utf-8")
    assert Vectors.load(path).index_to_key == ["new york", ". . .", "1990", "\u00a0", ""]


def test_key_that_ends_in_a_number_requires_spaced_keys(tmp_path):
    path = tmp_path / "v"
    path.write_text("a 1 2\nroute 66 3 4\n")
    with pytest.raises(FirthError, match=r"Row 2 .* 3 numbers, not 2.*'route 66'.*spaced_keys"):
        Vectors.load(path)
    assert Vectors.load(path, spaced_keys=True)["route 66"].tolist() == [3, 4]


def test_tab_delimited_key_may_end_in_a_number(tmp_path):
    path = tmp_path / "v"
    path.write_text("route 66\t3\t4\n")
    assert Vectors.load(path)["route 66"].tolist() == [3, 4]


@pytest.mark.parametrize("format", ROW_FORMATS)
def test_key_with_a_space_is_rejected_before_writing(tmp_path, format):
    with pytest.raises(FirthError, match="'new york'"):
        Vectors(["a", "new york"], np.eye(2)).save(tmp_path / "v", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ROW_FORMATS)
def test_replace_spaces_rewrites_keys(tmp_path, format):
    Vectors(["a", "new york"], np.eye(2)).save(tmp_path / "v", format, replace_spaces="_")
    assert Vectors.load(tmp_path / "v").index_to_key == ["a", "new_york"]


@pytest.mark.parametrize("format", ROW_FORMATS)
@pytest.mark.parametrize("keys", [["new york", "new_york"], [1, "1"]])
def test_keys_that_serialize_identically_are_rejected(tmp_path, format, keys):
    with pytest.raises(FirthError, match="written alike"):
        Vectors(keys, np.eye(2)).save(tmp_path / "v", format, replace_spaces="_")


def test_parquet_keeps_integer_keys_and_counts(tmp_path):
    Vectors([30, 10], np.eye(2), counts=[5, 4]).save(tmp_path / "v.parquet")
    frame = pytest.importorskip("pandas").read_parquet(tmp_path / "v.parquet")
    assert frame["key"].tolist() == [30, 10]
    assert np.array_equal(np.stack(frame["vector"]), np.eye(2))
    frame.to_parquet(tmp_path / "again")
    loaded = Vectors.load(tmp_path / "again")
    assert loaded.index_to_key == [30, 10]
    assert loaded.counts.tolist() == [5, 4]


def test_projector_metadata_has_header_only_with_several_columns(tmp_path, words):
    words.save(tmp_path / "logs", "projector")
    assert np.array_equal(np.loadtxt(tmp_path / "logs/vectors.tsv", np.float32, delimiter="\t"), words.vectors)
    assert (tmp_path / "logs/metadata.tsv").read_text().startswith("key\tcount\nw0\t300\n")
    Vectors(["new york", "b"], np.eye(2)).save(tmp_path / "logs", "projector")
    assert (tmp_path / "logs/metadata.tsv").read_text() == "new york\nb\n"


@pytest.mark.parametrize("format", ROW_FORMATS[:3])
def test_files_round_trip_through_gensim(tmp_path, words, format):
    gensim = pytest.importorskip("gensim.models")
    path, binary, header = tmp_path / "v.gz", format.endswith("binary"), format != "glove"
    words.save(path, format)
    gensim_vectors = gensim.KeyedVectors.load_word2vec_format(path, binary=binary, no_header=not header)
    assert are_equal(gensim_vectors, words)
    gensim_vectors.save_word2vec_format(str(path), binary=binary, write_header=header)
    assert are_equal(Vectors.load(path), words)


def test_conversion_to_and_from_gensim_copies(words):
    pytest.importorskip("gensim")
    gensim_vectors = words.to_gensim()
    converted = Vectors.from_gensim(gensim_vectors)
    assert gensim_vectors.get_vecattr("w1", "count") == 299
    assert np.array_equal(converted.counts, words.counts)
    gensim_vectors.add_vectors(["new"], np.ones((1, 12)))
    gensim_vectors.unit_normalize_all()
    assert are_equal(converted, words)
    assert len(words) == 300


def test_spacy_reads_text_export(tmp_path, words):
    nlp = pytest.importorskip("spacy").blank("xx")
    initialize = pytest.importorskip("spacy.training.initialize")
    words.save(tmp_path / "v.txt")
    initialize.convert_vectors(nlp, tmp_path / "v.txt", truncate=0, prune=-1)  # as `spacy init vectors` does
    assert np.array_equal(nlp.vocab["w7"].vector, words["w7"])


def test_published_files_load_as_gensim_loads_them(data):
    gensim = pytest.importorskip("gensim.models")
    paths = sorted(path for path in (data / "vectors").iterdir() if path.is_file())
    assert len(paths) >= 6
    for path in paths:
        options = {"binary": path.suffix == ".bin", "no_header": path.name in ("glove.txt", "similarity.nodims")}
        assert are_equal(Vectors.load(path), gensim.KeyedVectors.load_word2vec_format(path, **options)), path
