"""fastText's .bin and gensim's pickles."""

import copyreg
import gzip
import os
import pickle
import shutil
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_inflected_corpus

from firth import FirthError, Vectors, Word2Vec
from firth.storage import store
from firth.vectors import buckets
from firth.vectors.formats import pickles

UNKNOWN_WORDS = ["blorkish", "nightly", "die", "хозяева", "naïve", "x"]


@pytest.fixture(scope="module")
def gensim():
    return pytest.importorskip("gensim").models


@pytest.fixture(scope="module")
def trained():
    return Word2Vec(make_inflected_corpus(), subwords=True, vector_size=8, seed=1).wv


@pytest.mark.parametrize("name", ["crime-and-punishment", "lee_fasttext"])
def test_fasttext_model_matches_its_vec_file(data, name):
    model, text = (Vectors.load(data / f"vectors/fasttext/{name}.{suffix}") for suffix in ("bin", "vec"))
    np.testing.assert_allclose(model[model.index_to_key[7]], text.vectors[7], atol=1e-4)  # composes only this row
    assert model.index_to_key == text.index_to_key
    np.testing.assert_allclose(model.vectors, text.vectors, atol=1e-4)


@pytest.mark.parametrize("name", ["crime-and-punishment", "lee_fasttext", "lee_fasttext_new"])
def test_composed_vectors_match_gensim(data, gensim, name, tmp_path):
    path = data / f"vectors/fasttext/{name}.bin"
    expected = gensim.fasttext.load_facebook_vectors(str(path))
    actual = Vectors.load(path, limit=50)
    actual.save(tmp_path / "v.firth")
    actual.save(tmp_path / "v.bin", "fasttext-binary")
    unknown = [word for word in UNKNOWN_WORDS if word not in expected.key_to_index]
    for vectors in (
        actual,
        Vectors.load(tmp_path / "v.firth"),
        Vectors.load(tmp_path / "v.bin"),
        Vectors.from_gensim(expected),
    ):
        np.testing.assert_allclose(vectors[unknown], expected[unknown], atol=1e-6)


def test_fasttext_model_in_other_encoding_raises(data):
    with pytest.raises(FirthError, match="encoding"):
        Vectors.load(data / "vectors/fasttext/cp852_fasttext.bin")


def test_fasttext_ngrams_are_hashed_from_undecoded_bytes(data):
    path = data / "vectors/fasttext/cp852_fasttext.bin"
    decoded = Vectors.load(path, encoding="cp852")
    escaped = Vectors.load(path, unicode_errors="backslashreplace")
    assert "který" in decoded
    assert np.array_equal(decoded.vectors, escaped.vectors)


def test_fasttext_classifier_labels_are_omitted(data):
    assert not any(key.startswith("__label__") for key in Vectors.load(data / "vectors/fasttext/supervised.bin"))


@pytest.mark.parametrize(("name", "message"), [("floret.bin", "floret"), ("supervised.ftz", "quantized")])
def test_unsupported_fasttext_variant_raises(data, name, message):
    with pytest.raises(FirthError, match=message):
        Vectors.load(data / "vectors/fasttext" / name)


@pytest.mark.parametrize("name", ["v.bin", "v.bin.gz", "v.bin.zip"])
def test_fasttext_export_round_trips(trained, tmp_path, name):
    for _ in range(2):  # it may replace itself
        trained.save(tmp_path / name, "fasttext-binary")
    loaded = Vectors.load(tmp_path / name)
    np.testing.assert_allclose(loaded.vectors, trained.vectors, atol=1e-5)
    assert np.array_equal(loaded.counts, trained.counts)
    assert loaded.get_vector("blorkish", norm=True) @ trained.get_vector("blorkish", norm=True) > 0.95
    untrained = loaded.gather(list("0123456789"), skip_unknown=True)
    assert np.mean(untrained.has_vector) < 0.4  # only a hash collision gives these a vector


def test_small_fasttext_file_survives_being_rewritten_in_place(trained, tmp_path):
    trained.save(tmp_path / "v.bin", "fasttext-binary")
    loaded = Vectors.load(tmp_path / "v.bin")
    (tmp_path / "v.bin").write_bytes(bytes((tmp_path / "v.bin").stat().st_size))
    np.testing.assert_allclose(loaded.vectors, trained.vectors, atol=1e-5)


def test_mapped_fasttext_file_gives_the_same_vectors(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_READ_BYTES", 1000)
    trained.save(tmp_path / "v.bin", "fasttext-binary")
    np.testing.assert_allclose(Vectors.load(tmp_path / "v.bin").vectors, trained.vectors, atol=1e-5)


def test_export_adds_buckets_until_unknown_words_keep_their_direction(trained, tmp_path, monkeypatch):
    # One bucket for each n-gram, as two million n-grams have in fastText's default vectors
    monkeypatch.setattr(buckets, "_FASTTEXT_BUCKET_COUNT", len(trained.subwords.ngrams.hashes))
    trained.save(tmp_path / "v.bin", "fasttext-binary")
    loaded = Vectors.load(tmp_path / "v.bin")
    unknown = [f"{key}s" for key in trained if f"{key}s" not in trained]
    cosines = [loaded.get_vector(word, norm=True) @ trained.get_vector(word, norm=True) for word in unknown]
    assert np.median(cosines) >= 0.99


@pytest.mark.parametrize("lowercase", [True, False])
def test_exported_model_keeps_the_tokenizers_case_rule(tmp_path, lowercase):
    texts = [" ".join(document) for document in make_inflected_corpus(200)]
    vectors = Word2Vec(texts, subwords=True, vector_size=8, seed=1, lowercase=lowercase).wv
    vectors.save(tmp_path / "v.bin", "fasttext-binary")
    assert Vectors.load(tmp_path / "v.bin").find("BLORK") == (vectors.find("blork") if lowercase else None)


@pytest.mark.parametrize("name", ["v.firth", "v.bin --format fasttext-binary"])
def test_normalized_export_keeps_subwords(trained, cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    trained.save("model")
    cli("export", "model", *name.split(), "--normalize")
    loaded = Vectors.load(name.split()[0])
    np.testing.assert_allclose(loaded.norms, 1, atol=1e-4)
    assert loaded.get_vector("blorkish", norm=True) @ trained.get_vector("blorkish", norm=True) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda vectors, path: vectors.save(path, "word2vec"),
        lambda vectors, path: vectors.plus(vectors),
        lambda vectors, path: pytest.importorskip("gensim") and vectors.to_gensim(),
        lambda vectors, path: pytest.importorskip("spacy") and vectors.to_spacy("xx"),
    ],
)
def test_dropping_subwords_warns(trained, tmp_path, convert):
    with pytest.warns(UserWarning, match="only the known words"):
        convert(trained, tmp_path / "v")


def test_dropping_titles_warns(words, tmp_path):
    with pytest.warns(UserWarning, match="titles were not written"):
        words.with_names({"w1": "One"}).save(tmp_path / "v.txt")


@pytest.mark.parametrize("subwords", [True, False])
def test_gensim_loads_fasttext_export(trained, gensim, tmp_path, subwords):
    (trained if subwords else trained.with_matrix(trained.vectors)).save(tmp_path / "v.bin", "fasttext-binary")
    expected = gensim.fasttext.load_facebook_vectors(str(tmp_path / "v.bin"))
    np.testing.assert_allclose(expected[trained.index_to_key], trained.vectors, atol=1e-5)
    if subwords:
        np.testing.assert_allclose(expected["blorkish"], Vectors.load(tmp_path / "v.bin")["blorkish"], atol=1e-6)


@pytest.mark.parametrize("name", ["fasttext/lee_fasttext_new.bin", "fasttext/lee_fasttext.bin", "gensim/w2v.model"])
def test_truncated_model_raises(data, tmp_path, name):
    content = (data / "vectors" / name).read_bytes()
    for size in 70, 500, len(content) // 2, len(content) - 1:
        (tmp_path / "partial").write_bytes(content[:size])
        with pytest.raises(FirthError, match="truncated"):
            Vectors.load(tmp_path / "partial")


@pytest.mark.parametrize("name", ["fasttext/lee_fasttext_new.bin", "fasttext/lee_fasttext.bin", "gensim/w2v.model"])
def test_export_does_not_replace_trained_model(data, tmp_path, trained, name):
    shutil.copyfile(data / "vectors" / name, tmp_path / "model.bin")
    with pytest.raises(FirthError, match="left as it is"):
        trained.save(tmp_path / "model.bin", "fasttext-binary")


@pytest.mark.parametrize(
    ("name", "export"),
    [("w2v.model", "w2v.txt"), ("w2v.kv", "w2v.txt"), ("ft.model", "ft.txt"), ("ft.kv", "ft.txt")],
)
def test_gensim_model_matches_its_text_export(data, name, export):
    model, text = (Vectors.load(data / "vectors/gensim" / file) for file in (name, export))
    assert model.index_to_key == text.index_to_key
    assert model.counts.min() >= 1
    np.testing.assert_allclose(model.vectors, text.vectors, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["sep.kv", "sep.model", "sep.model.gz", "d2v.model", "ft.model", "model-from-gensim-3.8.0.w2v"]
)
def test_gensim_model_matches_gensim_loader(data, gensim, name):
    path = data / "vectors/gensim" / name
    loaded = (gensim.Word2Vec if "3.8" in name else gensim.keyedvectors.utils.SaveLoad).load(str(path))
    expected = getattr(loaded, "wv", loaded)
    actual = Vectors.load(path)
    assert actual.index_to_key == expected.index_to_key
    np.testing.assert_allclose(actual.vectors, expected.vectors, atol=1e-7)
    if hasattr(loaded, "syn1neg"):
        assert np.array_equal(Vectors.load(path, use="context").vectors, loaded.syn1neg)
    if hasattr(loaded, "dv"):
        documents = Vectors.load(path, use="documents")
        assert documents.index_to_key == loaded.dv.index_to_key
        assert np.array_equal(documents.vectors, loaded.dv.vectors)
    if name.startswith("ft"):
        np.testing.assert_allclose(actual["computers"], expected["computers"], atol=1e-7)


@pytest.mark.parametrize("name", ["w2v_1.0.1.mdl", "w2v_3.4.0.mdl", "ft_kv_3.6.0.model.gz"])
def test_older_gensim_models_have_their_keys_and_counts(data, name):
    vectors = Vectors.load(data / "vectors/gensim" / name)
    assert len(vectors) > 2
    assert vectors.norms.all()
    assert vectors.counts.min() >= 1


def test_numpy_keys_load_without_placeholder_counts(gensim, tmp_path):
    vectors = gensim.KeyedVectors(2)
    vectors.add_vectors([np.int64(7), np.str_("é"), "b"], np.arange(6.0).reshape(3, 2))
    for protocol in 2, 4, 5:
        vectors.save(str(tmp_path / "kv"), pickle_protocol=protocol)
        actual = Vectors.load(tmp_path / "kv")
        assert (actual.index_to_key, actual.counts, actual[7].tolist()) == ([7, "é", "b"], None, [0, 1])


def test_dbow_model_loads_documents_but_not_untrained_words(gensim, tmp_path):
    documents = [gensim.doc2vec.TaggedDocument(words, [index]) for index, words in enumerate(make_inflected_corpus(20))]
    gensim.Doc2Vec(documents, dm=0, vector_size=4, epochs=1, min_count=1).save(str(tmp_path / "dbow"))
    with pytest.raises(FirthError, match="never trained"):
        Vectors.load(tmp_path / "dbow")
    assert len(Vectors.load(tmp_path / "dbow", use="documents")) == 20


def test_missing_or_corrupt_side_file_raises(data, tmp_path):
    shutil.copy(data / "vectors/gensim/sep.model", tmp_path)
    with pytest.raises(FirthError, match=r"sep\.model\.wv\.vectors\.npy"):
        Vectors.load(tmp_path / "sep.model")
    np.save(tmp_path / "sep.model.wv.vectors.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(FirthError, match="not a valid NumPy array"):
        Vectors.load(tmp_path / "sep.model")
    with zipfile.ZipFile(tmp_path / "sep.model.wv.vectors.npz", "w"), pytest.raises(FirthError, match="corrupt"):
        Vectors.load(tmp_path / "sep.model")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickle_globals_are_never_imported_or_called(tmp_path, monkeypatch, protocol):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    (tmp_path / "named_module.py").write_text("class Word2Vec: pass")
    monkeypatch.syspath_prepend(tmp_path)
    disguised = b"\x80\x02cgensim.models.word2vec\nWord2Vec\n)\x81}X\x02\0\0\0wvcnamed_module\nWord2Vec\n)Rsb."
    copyreg.add_extension(os.mkdir.__module__, "mkdir", 240)
    extension = pickle.dumps(Call(), protocol)
    copyreg.remove_extension(os.mkdir.__module__, "mkdir", 240)
    for content in (
        pickle.dumps(Call(), protocol),
        pickle.dumps({"a": 1}, protocol),
        disguised,
        extension,
        b"\x80\x02Pid\n.",
    ):
        (tmp_path / "model.gz").write_bytes(gzip.compress(content))
        with pytest.raises(FirthError, match="pickle"):
            Vectors.load(tmp_path / "model.gz")
    assert not (tmp_path / "called").exists()
    assert "named_module" not in sys.modules


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
)


@given(PLAIN_DATA, st.integers(2, 5))
def test_pickle_parser_round_trips_plain_data(value, protocol):
    assert pickles.parse_pickle(pickle.dumps(value, protocol)) == value


@given(st.sampled_from(["<f4", ">f8", "<i2", "u1"]), st.sampled_from("CF"), st.integers(2, 5))
def test_pickle_parser_round_trips_arrays(dtype, order, protocol):
    array = np.arange(6).astype(dtype).reshape(2, 3, order=order)
    assert np.array_equal(pickles.to_array(pickles.parse_pickle(pickle.dumps(array, protocol))), array)
