import numpy as np
import pytest
from samples import make_topic_corpus

from firth import FirthError, Spherical, Vectors, Word2Vec

FAST_SETTINGS = {"vector_size": 24, "epochs": 6}
EXECUTION_MODES = pytest.mark.parametrize(
    "execution", [{"workers": 1}, {"workers": 2}, {"workers": 3, "seed": 1}], ids=str
)


def is_bitwise_equal(first, second):
    return first.tobytes() == second.tobytes()


@pytest.mark.parametrize(
    ("model_class", "settings"), [(Word2Vec, {}), (Word2Vec, {"loss": "hierarchical"}), (Spherical, {})]
)
def test_update_keeps_row_order_and_appends_new_words(topics, model_class, settings, assert_purity):
    model = model_class(topics, **FAST_SETTINGS, **settings)
    keys = model.wv.index_to_key
    counts = model.wv.counts
    more = make_topic_corpus(seed=1, first_topic=4)
    model.update(more)
    assert model.wv.index_to_key[: len(keys)] == keys
    assert len(model.wv) == len(keys) + 100
    assert model.wv.counts[0] == counts[0] + sum(document.count(keys[0]) for document in more)
    assert_purity(model.wv, 0.93)
    assert [epoch.epoch for epoch in model.history] == list(range(1, 13))
    assert model.corpus["documents"] == 3000


def test_rare_word_counts_accumulate_across_updates(topics):
    model = Word2Vec(topics, **FAST_SETTINGS)
    has_vector = []
    for _ in range(3):
        has_vector.append("newcomer" in model.update([["newcomer", "t1w1", "t1w2"]] * 3).wv)
    assert has_vector == [False, True, True]
    assert model.wv.counts[model.wv.key_to_index["newcomer"]] == 9


def test_ids_from_file_match_integer_keys(tmp_path):
    sessions = np.random.default_rng(0).integers(100, 120, (300, 6))
    np.savetxt(tmp_path / "ids.txt", sessions + 1, "%d")
    model = Spherical(sessions, **FAST_SETTINGS)
    assert np.array_equal(model.transform(tmp_path / "ids.txt"), model.transform(sessions + 1))
    assert sorted(model.update(tmp_path / "ids.txt").wv) == list(range(100, 121))
    assert [key for key, _ in model.wv.most_similar("100", allow=["101", 102], deny=["102"])] == [101]


def test_update_chooses_defaults_again(topics):
    model = Word2Vec(make_topic_corpus(100), vector_size=8, window=3)
    assert model.epochs == 100
    model.update(topics, epochs=1, negative=2)
    assert model.alpha == pytest.approx(0.05 * 15 / 16)
    model.update(make_topic_corpus(100))
    assert (model.window, model.negative, model.alpha) == (3, 10, 0.0125)
    assert 1 < model.epochs < 100


def test_later_files_reuse_reader_options(tmp_path):
    texts = list(map(" ".join, make_topic_corpus(90)))
    (tmp_path / "book.txt").write_text("".join(text + "\n" * (1 + n % 2) for n, text in enumerate(texts)))
    Spherical(tmp_path / "book.txt", document="paragraph", **FAST_SETTINGS).save(tmp_path / "m")
    model = Spherical.load(tmp_path / "m")
    assert (len(model.transform(tmp_path / "book.txt")), len(model.transform(texts))) == (45, 90)
    assert len(model.update(tmp_path / "book.txt").dv) == 90


def test_later_tables_reuse_reader_options():
    texts = list(map(" ".join, make_topic_corpus(90)))
    rows = [{"id": n, "review": text} for n, text in enumerate(texts)]
    model = Spherical(rows, column="review", id_column="id", min_count=1, **FAST_SETTINGS)
    for same in rows, texts, np.array(texts)[:, None]:
        assert np.array_equal(model.transform(same), model.dv.vectors)


def test_update_reuses_tokenizer_and_phrases():
    model = Word2Vec(
        ["New York is big and new", "we love New York"] * 30 + [f"w{n} w{n + 1}" for n in range(200)],
        phrases=True,
        **FAST_SETTINGS,
    )
    before = model.wv.counts[0]
    key = model.wv.index_to_key[0]
    model.update([key.replace("_", " ").upper() + ", " + model.wv.index_to_key[1].replace("_", " ")] * 7, sample=0)
    assert "_" in key
    assert model.wv.counts[0] == before + 7


def test_update_appends_documents(topics):
    model = Spherical(topics, **FAST_SETTINGS)
    before = model.dv.vectors.copy()
    model.update([*make_topic_corpus(16, seed=2), []])
    assert model.dv.index_to_key == list(range(1517))
    assert np.vecdot(model.dv.vectors[:1500], before).min() > 0.9
    assert not model.dv[1516].any()
    nearest = [model.similar_documents(1500 + index, topn=1, restrict_vocab=1500)[0][0] for index in range(16)]
    assert np.mean([key % 8 == index % 8 for index, key in enumerate(nearest)]) > 0.8


@EXECUTION_MODES
@pytest.mark.parametrize(
    ("model_class", "settings"), [(Word2Vec, {}), (Word2Vec, {"architecture": "cbow", "loss": "nce"}), (Spherical, {})]
)
@pytest.mark.parametrize("freeze", ["wv", "cv", "known", ["the0", "t1w3"]], ids=str)
def test_frozen_vectors_are_unchanged(topics, execution, model_class, settings, freeze):
    model = model_class(topics, vector_size=10, epochs=2, **execution, **settings)
    before = {"wv": model.wv, "cv": model.cv}
    model.update(make_topic_corpus(seed=1, first_topic=1), freeze=freeze)
    for name, old in before.items():
        for key in "the0", "t1w3", "t2w3":
            frozen = freeze in (name, "known") or (isinstance(freeze, list) and key in freeze)
            assert is_bitwise_equal(getattr(model, name)[key], old[key]) == frozen


@EXECUTION_MODES
def test_initial_vectors_can_be_frozen(topics, tmp_path, execution):
    pretrained = Word2Vec(topics, **FAST_SETTINGS).wv
    keys = [key for key in pretrained if not key.endswith("w5")]
    matrix = pretrained[keys]
    matrix[:, 0] = -0.0
    Vectors(keys, matrix).save(tmp_path / "start.bin")
    model = Word2Vec(topics, initial=tmp_path / "start.bin", freeze="known", **FAST_SETTINGS, **execution)
    assert is_bitwise_equal(model.wv[keys], matrix)
    assert all(model.wv.most_similar(f"t{topic}w5", topn=1)[0][0].startswith(f"t{topic}w") for topic in range(8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial": Vectors(["the0"], np.ones((1, 7)))}, "7 dimensions, and vector_size is 24"),
        ({"initial": Vectors(["other"], np.ones((1, 24)))}, "No key of the corpus"),
        ({"freeze": "wv"}, "nothing to keep"),
        ({"freeze": ["the0"]}, "starts with no vector"),
        ({"freeze": ["nowhere"]}, "Cannot freeze 'nowhere'"),
    ],
)
def test_invalid_initial_or_freeze_raises(topics, options, message):
    with pytest.raises(FirthError, match=message):
        Word2Vec(topics, **FAST_SETTINGS, **options)


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ([["the0", "the1"]], {"vector_size": 5}, "cannot change vector_size"),
        ([["the0", "the1"]], {"loss": "nce"}, "cannot change loss"),
        ([["x", "y"]], {}, "no word of this corpus"),
        ([], {}, "no word of this corpus"),
    ],
)
def test_invalid_update_raises(topics, corpus, options, message):
    with pytest.raises(FirthError, match=message):
        Word2Vec(topics, vector_size=8, epochs=1).update(corpus, **options)


def test_initial_model_supplies_position_weights(topics):
    settings = {"architecture": "positional", "vector_size": 8, "window": 2, "epochs": 1, "seed": 1}
    pretrained = Word2Vec(topics, **settings)
    model = Word2Vec(topics, initial=pretrained, alpha=1e-9, min_alpha=0, **settings)
    np.testing.assert_allclose(model.state.arrays["positions"], pretrained.state.arrays["positions"], atol=1e-4)
