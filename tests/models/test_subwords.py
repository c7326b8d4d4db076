import logging
import pickle
import subprocess
import sys

import numpy as np
import pytest
from samples import STEMS, get_stem_topic, make_inflected_corpus

import firth
from firth import FirthError, Vectors, Word2Vec

SETTINGS = {"subwords": True, "vector_size": 16, "seed": 1, "workers": 1}
UNSEEN = [f"{stem}ish" for stem in STEMS]


@pytest.fixture(scope="module")
def model():
    return Word2Vec(list(map(" ".join, make_inflected_corpus())), **SETTINGS)


def compute_topic_accuracy(vectors, queries):
    """Return the fraction of each query's neighbors that have the topic of the word at its index in UNSEEN."""
    rankings = vectors.neighbors(queries, 3)
    return np.mean(
        [
            get_stem_topic(key) == get_stem_topic(word)
            for word, neighbors in zip(UNSEEN, rankings, strict=True)
            for key, _ in neighbors
        ]
    )


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "positional"},
        *(
            {"architecture": a, "loss": b}
            for a in ("skipgram", "cbow")
            for b in ("negative", "nce", "hierarchical", "softmax")
        ),
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_unseen_inflection_is_near_its_topic(settings, workers):
    unseeded = {"workers": workers, "seed": None, "epochs": 8}
    vectors = Word2Vec(make_inflected_corpus(), **SETTINGS | settings | unseeded).wv
    accuracy = compute_topic_accuracy(vectors, UNSEEN)
    assert accuracy > 0.9
    assert accuracy - compute_topic_accuracy(vectors, np.random.default_rng(0).permutation(UNSEEN).tolist()) > 0.25


def test_callback_does_not_change_seeded_vectors():
    first, second = (
        Word2Vec(make_inflected_corpus(), **SETTINGS | {"workers": 3}, callback=call) for call in (None, lambda _: None)
    )
    assert np.array_equal(first.wv.vectors, second.wv.vectors)
    assert np.array_equal(first.wv[UNSEEN], second.wv[UNSEEN])


@pytest.mark.parametrize(
    "documents", [[["ab", "abc"]] * 3000, [["aaaa", "aaaaa", "aaaaaa"] * 9] * 500, make_inflected_corpus(9)]
)
@pytest.mark.parametrize("workers", [1, 8])
def test_small_corpora_do_not_diverge(documents, workers):
    assert Word2Vec(documents, subwords=True, min_count=1, workers=workers).wv.norms.max() < 20


def test_all_lookups_compose_the_same_vector(model, caplog):
    wv, vector = model.wv, model.wv["blorkish"]
    assert "blorkish" not in wv
    assert len(wv) == 96
    assert np.array_equal(wv["Blork"], wv["blork"])
    for query in [
        lambda: wv["BLORKISH"],
        lambda: wv.get_vector("blorkish"),
        lambda: wv[["crand", "blorkish"]][1],
        lambda: wv.mean_vectors(["Blorkish xyxy"])[0],
        lambda: 2 * wv.mean_vectors([["blorkish", "hasp"]])[0] - wv["hasp"],
        lambda: wv.embedding_matrix(["blorkish"], padding="<pad>").matrix[1],
        lambda: wv.subset(["hasp", "blorkish"]).vectors[1],
        lambda: wv.head(5)["blorkish"],
        lambda: pickle.loads(pickle.dumps(model)).wv["blorkish"],
    ]:
        caplog.clear()
        with caplog.at_level(logging.INFO, "firth"):
            np.testing.assert_allclose(query(), vector, atol=1e-6)
        assert "composed from n-grams" in caplog.text


def test_similarity_queries_compose_unknown_words(model):
    wv = model.wv
    vector = wv["blorkish"]
    nearest = [key for key, _ in wv.similar_by_vector(vector)]
    assert (
        [key for key, _ in wv.most_similar("blorkish")] == [key for key, _ in wv.neighbors(["blorkish"])[0]] == nearest
    )
    assert wv.neighbors(["blork", "blorkish"], 200)[0][0][0] != "blork"
    assert wv.similarity("blorkish", "blork") > 0.5
    assert wv.analogy("hasp", "haspish", "blork")
    assert wv.doesnt_match(["blorkish", "crand", "dwimp", "trevish", "xyxy"]) == "trevish"
    assert get_stem_topic(wv.likely_contexts("blorkish", model.cv)[0][0]) == 0


def test_word_without_known_ngrams_raises(model):
    for query in model.wv.__getitem__, model.wv.most_similar, lambda key: model.wv.neighbors([key]):
        for key in "xyxy", "", "!", 7:
            with pytest.raises(KeyError):
                query(key)
    assert model.wv.embedding_matrix(["xyxy", "blorkish"]).missing == ["xyxy"]
    assert not model.wv.mean_vectors(["xyxy"]).any()


def test_transformations_apply_to_composed_words(model):
    wv, rotation = model.wv, np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0]
    np.testing.assert_allclose(wv.centered()["blorkish"], wv["blorkish"] - wv.vectors.mean(axis=0), atol=1e-5)
    aligned = firth.align(wv.with_matrix(wv.vectors @ rotation), wv)[1]
    np.testing.assert_allclose(aligned["blorkish"], wv["blorkish"] @ rotation, atol=1e-4)


def test_context_and_combined_vectors_have_no_subwords(model):
    assert model.cv.subwords is model.combined().subwords is None


def test_evaluation_counts_composed_words(model, tmp_path):
    (tmp_path / "pairs").write_text("blorkish crand 9\nblork trevish 1\nhasp jibb 8\nxyxy hasp 5\nhasp marv 0\n")
    (tmp_path / "analogies").write_text(": a\nhaspish hasped marv marved\nhasp hasped marv marvish\n")
    (tmp_path / "related").write_text("blorkish blork blorked blorkly blorkest\n")
    pairs, analogies, neighbors = firth.evaluate(
        model, [tmp_path / "pairs", tmp_path / "analogies"], related=tmp_path / "related"
    )
    assert (pairs.covered, pairs.composed, analogies.covered, analogies.composed) == (4, 2, 1, 1)
    assert pairs.score > 0.5
    assert "2 composed" in str(pairs)
    assert neighbors.score > 0


def test_plot_composes_unknown_word(model):
    pytest.importorskip("matplotlib")
    figure = firth.plot.neighborhood(model, "blorkish", 3)
    assert "blorkish" in [text.get_text() for text in figure.axes[0].texts]


def test_files_keep_ngrams(model, tmp_path):
    model.save(tmp_path / "m.firth")
    model.wv.save(tmp_path / "v.firth")
    loaded = firth.load(tmp_path / "m.firth")
    assert loaded.settings == model.settings
    assert loaded.settings.subwords == (3, 6)
    for vectors in loaded.wv, Vectors.load(tmp_path / "m.firth"), Vectors.load(tmp_path / "v.firth"):
        assert np.array_equal(vectors[UNSEEN], model.wv[UNSEEN])


def test_composing_does_not_import_numba(model, tmp_path):
    model.save(tmp_path / "m.firth")
    code = "import sys, firth; firth.load(sys.argv[1]).wv.most_similar('blorkish'); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.firth"], check=True)


def test_update_continues_from_ngrams(model, tmp_path):
    model.save(tmp_path / "m.firth")
    updated = firth.load(tmp_path / "m.firth").update(
        ["blork zebra zebras"] * 9, alpha=1e-7, min_alpha=0, subwords=True
    )
    np.testing.assert_allclose(updated.wv[[*model.wv, *UNSEEN]], model.wv[[*model.wv, *UNSEEN]], atol=1e-4)


def test_update_keeps_frozen_words(model, tmp_path):
    model.save(tmp_path / "m.firth")
    frozen = firth.load(tmp_path / "m.firth").update(["blork crand zebra zebras"] * 200, freeze="known")
    assert np.array_equal(frozen.wv.vectors[:96], model.wv.vectors)
    assert get_stem_topic(frozen.wv.most_similar("zebraic", deny=["zebra", "zebras"])[0][0]) == 0


def test_initial_model_supplies_ngrams(model):
    initialized = Word2Vec(make_inflected_corpus(50), **SETTINGS, min_count=1, initial=model, alpha=1e-7, min_alpha=0)
    assert initialized.wv.similarity("blorkish", "blork") == pytest.approx(
        model.wv.similarity("blorkish", "blork"), abs=0.05
    )


def test_update_cannot_change_subwords(model):
    with pytest.raises(FirthError, match="cannot change subwords"):
        model.update(["blork crand"], subwords=(2, 3))


def test_phrase_is_composed_from_its_key():
    model = Word2Vec(["in New York, it rains", "the sun shines", "it is in the sun"] * 30, phrases=True, **SETTINGS)
    assert np.array_equal(model.wv["New Yorker"], model.wv["new_yorker"])


@pytest.mark.parametrize(
    ("corpus", "settings", "cause"),
    [
        ([[1, 2, 3]] * 9, {"subwords": True}, "integer keys"),
        ([["a", "b"]] * 9, {"subwords": (5, 6)}, "long enough"),
        (None, {"subwords": (4, 3)}, "maximum length"),
        (None, {"subwords": 3}, "such as"),
        (None, {"own_share": 0.5}, "only with subwords"),
        (None, {"min_n": 3}, "use subwords"),
    ],
)
def test_invalid_subword_settings_raise(corpus, settings, cause):
    with pytest.raises(FirthError, match=cause):
        Word2Vec(corpus, **settings)


@pytest.mark.parametrize(("flags", "lengths"), [(["--subwords"], [3, 6]), (["--subwords", 4, 5], [4, 5])])
def test_commands_support_subwords(cli, tmp_path, flags, lengths):
    text = tmp_path / "text.txt"
    text.write_text("\n".join(map(" ".join, make_inflected_corpus())))
    saved = tmp_path / "m.firth"
    assert cli("train", *flags, text, "-o", saved, "--epochs", 5).status == 0
    assert cli("info", saved, "--json").json["subwords"]["lengths"] == lengths
    result = cli("similar", saved, "Blorkish", "--json")
    assert get_stem_topic(result.json["Blorkish"][0]["key"]) == 0
    assert "composed" in result.err
    (tmp_path / "keys").write_text("blorkish\nxyxy\n")
    assert cli("neighbors", saved, "--keys", tmp_path / "keys", "-o", "-").out.count("blorkish") == 10
    assert "only the known words" in cli("export", saved, tmp_path / "v.txt").err
