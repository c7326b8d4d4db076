"""Vector files in open streams and archives, unusual gensim models, and files that change after loading."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest

from firth import FirthError, Vectors
from firth.storage import store
from firth.vectors.ngrams import Ngrams

WORDS = ["night", "nights", "naïve"]


@pytest.fixture(scope="module")
def gensim():
    return pytest.importorskip("gensim").models


def dump_attributes(path, **attributes):
    """Write what gensim saves for an instance of a user's subclass with these attributes."""
    state = pickle.dumps(attributes, protocol=2)
    path.write_bytes(b"\x80\x02c__main__\nCustomVectors\n)\x81" + state[2:-1] + b"b.")


def write_archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README", "text")
        archive.writestr("meta.json", "{}")
        for file in files:
            archive.write(file, f"181/{file.name}")


@pytest.mark.parametrize("format", ["firth", "word2vec", "word2vec-binary", "parquet", "csv", "fasttext-binary"])
@pytest.mark.parametrize("in_memory", [False, True])
def test_load_reads_an_open_binary_file(words, tmp_path, format, in_memory):
    words.save(tmp_path / "v", format)
    with (tmp_path / "v").open("rb") as file:
        loaded = Vectors.load(io.BytesIO(file.read()) if in_memory else file)
    assert np.array_equal(loaded.vectors, words.vectors)


@pytest.mark.parametrize("mode", ["rb", "rt"])
def test_load_reads_a_decompressing_stream(words, tmp_path, mode):
    words.save(tmp_path / "v.txt.gz")
    with gzip.open(tmp_path / "v.txt.gz", mode) as file:
        assert np.array_equal(Vectors.load(file).vectors, words.vectors)


def test_load_starts_at_the_position_of_an_open_file(tmp_path):
    (tmp_path / "v").write_text("skipped 1.5 2.5\na 1.5 2.5\n")
    with (tmp_path / "v").open("rb") as file:
        file.readline()
        assert Vectors.load(file).index_to_key == ["a"]


def test_binary_format_in_text_mode_advises_binary_mode(words, tmp_path):
    words.save(tmp_path / "v.bin")
    with (tmp_path / "v.bin").open(encoding="utf-8") as file, pytest.raises(FirthError, match="binary mode"):
        Vectors.load(file)


def test_error_in_a_stream_names_no_temporary_file():
    with pytest.raises(FirthError, match=r"^stream: "):
        Vectors.load(io.StringIO("2 2\na 1.5 2.5\n"))


def test_open_file_counts_as_an_input(words, tmp_path):
    words.save(tmp_path / "v.txt")
    with (tmp_path / "v.txt").open() as file, pytest.raises(FirthError, match="also an input"):
        Vectors.load(file).save(tmp_path / "v.txt", overwrite=True)


@pytest.mark.parametrize("name", ["model.model", "model.model.gz"])
def test_archive_provides_gensims_side_files(gensim, tmp_path, name):
    expected = gensim.FastText([WORDS], vector_size=4, min_count=1, bucket=50).wv
    expected.save(str(tmp_path / name), sep_limit=1)
    write_archive(tmp_path / "181.zip", list(tmp_path.iterdir()))
    loaded = Vectors.load(tmp_path / "181.zip")
    np.testing.assert_allclose(loaded[[*WORDS, "nightly"]], expected[[*WORDS, "nightly"]], atol=1e-6)


def test_archive_provides_the_keys_of_a_matrix(words, tmp_path):
    words.save(tmp_path / "v.npy")
    write_archive(tmp_path / "v.zip", list(tmp_path.iterdir()))
    assert Vectors.load(tmp_path / "v.zip").index_to_key == words.index_to_key


def test_archive_with_two_vector_files_asks_for_the_member(words, tmp_path):
    words.save(tmp_path / "model.bin")
    words.save(tmp_path / "model.txt")
    write_archive(tmp_path / "v.zip", list(tmp_path.iterdir()))
    with pytest.raises(FirthError, match=r"'181/model\.bin'.*member="):
        Vectors.load(tmp_path / "v.zip")
    assert len(Vectors.load(tmp_path / "v.zip", member="181/model.bin")) == len(words)


def test_subclass_of_a_gensim_model_is_read(tmp_path):
    dump_attributes(tmp_path / "kv", index_to_key=WORDS, vectors=np.eye(3, dtype=np.float32))
    assert Vectors.load(tmp_path / "kv")["nights"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("bucket_count", [5, 1000])  # with 5, every bucket has a row
@pytest.mark.parametrize("copy_format", [None, "firth", "fasttext-binary"])
def test_hash2index_model_gives_gensims_vectors(tmp_path, bucket_count, copy_format):
    def list_buckets(word):
        return Ngrams((3, 6), bucket_count).find_word_rows([word.encode()]).items.tolist()

    def list_rows(word):  # gensim 3.7.1 skips the buckets that hash2index lacks
        return [ngram_matrix[hash2index[bucket]] for bucket in list_buckets(word) if bucket in hash2index]

    used_buckets = dict.fromkeys(bucket for word in WORDS for bucket in list_buckets(word))
    hash2index = {bucket: row for row, bucket in enumerate(used_buckets)}
    random = np.random.default_rng(0)
    word_matrix = random.standard_normal((len(WORDS), 4), np.float32)
    ngram_matrix = random.standard_normal((len(hash2index), 4), np.float32)
    settings = {"min_n": 3, "max_n": 6, "bucket": bucket_count, "compatible_hash": True, "hash2index": hash2index}
    dump_attributes(
        tmp_path / "kv", index2word=WORDS, vectors_vocab=word_matrix, vectors_ngrams=ngram_matrix, **settings
    )
    loaded = Vectors.load(tmp_path / "kv")
    if copy_format:
        loaded.save(tmp_path / "copy", copy_format)
        loaded = Vectors.load(tmp_path / "copy")
    known = [np.mean([row, *list_rows(word)], axis=0) for word, row in zip(WORDS, word_matrix, strict=True)]
    np.testing.assert_allclose(loaded.vectors, known, atol=1e-5)
    divisor = len(list_buckets("nightly") if copy_format == "fasttext-binary" else list_rows("nightly"))
    np.testing.assert_allclose(loaded["nightly"], np.sum(list_rows("nightly"), axis=0) / divisor, atol=1e-5)


def test_dm_concat_refuses_combined_and_advises_each_table(gensim, tmp_path):
    documents = [gensim.doc2vec.TaggedDocument(WORDS, [0])]
    gensim.Doc2Vec(documents, dm_concat=1, vector_size=4, window=2, min_count=1).save(str(tmp_path / "dm"))
    with pytest.raises(FirthError, match=r'dm_concat.*use="target".*use="context"'):
        Vectors.load(tmp_path / "dm", use="combined")
    assert [Vectors.load(tmp_path / "dm", use=use).vector_size for use in ("target", "context")] == [4, 20]


@pytest.mark.parametrize("compress", [0, 3, "gzip"])
def test_joblib_file_is_named_and_the_advice_works(words, tmp_path, compress):
    joblib = pytest.importorskip("joblib")
    joblib.dump((words.index_to_key, words.vectors), tmp_path / "v", compress=compress)
    with pytest.raises(FirthError, match="It is a joblib file"):
        Vectors.load(tmp_path / "v")
    assert len(Vectors(*joblib.load(tmp_path / "v"))) == len(words)


def test_int8_file_below_the_mapping_threshold_survives_truncation(words, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_READ_BYTES", words.vectors.nbytes // 2)
    words.save(tmp_path / "v.firth", dtype="int8")
    expected = Vectors.load(tmp_path / "v.firth").vectors
    loaded = Vectors.load(tmp_path / "v.firth")
    (tmp_path / "v.firth").write_bytes(b"short")
    assert np.array_equal(loaded.vectors, expected)
