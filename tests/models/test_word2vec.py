import os
import signal
import sys
import threading
from functools import partial

import numpy as np
import pytest
from samples import compute_purity, make_topic_corpus

import firth
from firth import FirthError, Word2Vec

FAST_SETTINGS = {"vector_size": 24, "epochs": 6}


@pytest.mark.parametrize("loss", ["negative", "nce", "hierarchical", "softmax"])
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("execution", [{"workers": 1}, {"workers": 3}, {"workers": 8, "seed": 1}], ids=str)
def test_every_architecture_and_loss_learns_topics(topics, architecture, loss, execution, assert_purity):
    model = Word2Vec(topics, architecture=architecture, loss=loss, **FAST_SETTINGS, **execution)
    assert_purity(model.wv, 0.95)
    assert model.history[-1].loss < model.history[0].loss
    assert [epoch.epoch for epoch in model.history] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_seed_makes_training_reproducible(topics, workers):
    first, second, other = (Word2Vec(topics, workers=workers, seed=seed, **FAST_SETTINGS) for seed in (1, 1, 2))
    assert np.array_equal(first.wv.vectors, second.wv.vectors)
    assert np.array_equal(first.cv.vectors, second.cv.vectors)
    assert not np.array_equal(first.wv.vectors, other.wv.vectors)


@pytest.mark.parametrize("settings", [{}, {"architecture": "cbow"}, {"loss": "hierarchical"}, {"loss": "nce"}], ids=str)
def test_forty_workers_match_one_worker(topics, settings):
    train = partial(Word2Vec, topics, epochs=20, vector_size=24, **settings)
    control = train(workers=1, seed=1)
    for seed in 1, None:  # synchronous and Hogwild
        model = train(workers=40, seed=seed)
        assert compute_purity(model.wv) > compute_purity(control.wv) - 0.02, seed
        assert model.history[-1].loss < 1.06 * control.history[-1].loss, seed


def test_loss_is_mean_per_example(topics):
    model = Word2Vec(topics, alpha=1e-9, epochs=2, shared_negatives=False)
    assert [epoch.loss for epoch in model.history] == pytest.approx([11 * np.log(2)] * 2, rel=1e-4)


@pytest.mark.parametrize("wrap", [iter, lambda rows: map(list, rows), lambda rows: (" ".join(row) for row in rows)])
def test_one_shot_iterator_trains(wrap, assert_purity):
    assert_purity(Word2Vec(wrap(make_topic_corpus()), **FAST_SETTINGS).wv, 0.95)


def test_queries_use_the_training_tokenizer():
    model = Word2Vec(["The cat sat", "a dog ran."], min_count=1, sample=0)
    assert set(model.wv) == {"the", "cat", "sat", "a", "dog", "ran"}
    assert model.wv.most_similar("CAT") == model.wv.most_similar("cat")


def test_end_of_long_document_is_trained():
    document = [token for row in make_topic_corpus(700) for token in row][:10_000] + ["tail", "end"] * 20
    model = Word2Vec([document], **FAST_SETTINGS)
    assert model.wv.likely_contexts("tail", model.cv, topn=1, deny=["tail"])[0][0] == "end"


def test_integer_keys_survive_saving(tmp_path):
    Word2Vec(np.array([[100, 200, 300]] * 20), **FAST_SETTINGS).save(tmp_path / "ids.firth")
    model = firth.load(tmp_path / "ids.firth")
    assert sorted(model.wv) == [100, 200, 300]
    with pytest.raises(KeyError):
        model.wv[1]


def test_commas_tokenizer_splits_ids():
    assert set(Word2Vec(['A-1, "b_2";C.3|A-1'] * 9, tokenizer="commas", **FAST_SETTINGS).wv) == {"A-1", "b_2", "C.3"}


@pytest.mark.parametrize(
    "settings", [{"architecture": "cbow"}, {"architecture": "cbow", "window": 15}, {"negative": 50, "epochs": 8}]
)
def test_default_alpha_converges_on_long_baskets(settings, assert_accuracy):
    rng = np.random.default_rng(0)
    baskets = 20 * rng.integers(20, size=(600, 1)) + rng.integers(20, size=(600, 60))
    baskets = np.where(rng.random(baskets.shape) < 0.2, rng.integers(400, size=baskets.shape), baskets)
    items = Word2Vec(baskets, vector_size=32, seed=1, workers=1, **{"window": "all"} | settings).wv
    aisles = np.array(items.index_to_key) // 20
    assert_accuracy(aisles[items.search(topn=1).rows[:, 0]], aisles, 0.9)


def test_likely_contexts_of_a_basket_model_exclude_the_query():
    baskets = np.random.default_rng(0).integers(20, size=(100, 6))
    items = Word2Vec(baskets, window="all", vector_size=8, epochs=1, seed=1).wv
    assert 7 not in dict(items.likely_contexts(7, items, topn=400))


def test_window_all_spans_the_document():
    rng = np.random.default_rng(0)
    sessions = [[f"first{n % 6}", *rng.integers(20, size=30).tolist(), f"last{n % 6}"] for n in range(600)]
    model = Word2Vec(sessions, window="all", vector_size=24, epochs=30, seed=1)
    ends = [f"last{n}" for n in range(6)]
    assert [model.wv.likely_contexts(f"first{n}", model.cv, 1, allow=ends)[0][0] for n in range(6)] == ends


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "nce"}, {"loss": "hierarchical"}, {"architecture": "cbow"}, {"negative": 20}], ids=str
)
@pytest.mark.parametrize("window", [5, "all"])
def test_defaults_converge_on_four_ids(settings, window):
    sessions = np.random.default_rng(0).integers(2, size=(1000, 30)) + np.arange(1000)[:, None] % 2 * 2
    model = Word2Vec(sessions, window=window, epochs=10, workers=2, **settings)
    assert model.wv.norms.max() < 20
    assert model.history[-1].loss < (0.7 if model.loss == "hierarchical" else 3)  # the baseline is at least twice that


def test_max_vocabulary_keeps_most_frequent_words(topics):
    assert Word2Vec(topics, max_vocabulary=17, **FAST_SETTINGS).wv.index_to_key == topics.keys[:17]


def test_supplied_vocabulary_selects_keys():
    supplied = Word2Vec(["Rare words", "rare and new words"], vocabulary=["Rare", "new", "absent"], sample=0)
    assert supplied.wv.index_to_key == ["rare", "new"]
    assert supplied.corpus == {"documents": 2, "tokens": 6, "dropped": 3}


def test_combined_adds_word_and_context_vectors(topics):
    model = Word2Vec(topics, **FAST_SETTINGS)
    assert np.array_equal(model.combined().vectors, model.wv.vectors + model.cv.vectors)


def test_combined_raises_with_hierarchical_softmax(topics):
    with pytest.raises(FirthError, match="no context vectors"):
        Word2Vec(topics, loss="hierarchical", **FAST_SETTINGS).combined()


def test_callback_receives_each_epoch_and_can_stop(topics):
    snapshots = []
    model = Word2Vec(
        topics, callback=lambda snapshot: snapshots.append(snapshot) or len(snapshots) == 3, workers=2, **FAST_SETTINGS
    )
    assert [len(snapshot.history) for snapshot in snapshots] == [1, 2, 3]
    assert np.array_equal(snapshots[-1].wv.vectors, model.wv.vectors)
    assert not np.array_equal(snapshots[0].wv.vectors, model.wv.vectors)


def iter_failing_corpus():
    yield ["a", "b"]
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("corpus", "settings", "error", "message"),
    [
        ("no/such/corpus.txt", {}, FirthError, "no/such/corpus.txt"),
        (iter_failing_corpus(), {}, ZeroDivisionError, None),
        ([["a", "b"]], {}, FirthError, "min_count=5 removed every word: the highest count is 1"),
        ([["a"] * 9], {}, FirthError, "fewer than two distinct"),
        ([["a"], ["b"]] * 9, {}, FirthError, "nothing to learn from: no document has two words"),
        (["cat", "dog"] * 50, {}, FirthError, "every document is a single token"),
        (["1437,1423,1500"] * 50, {}, FirthError, "--tokenizer commas"),
        ([["a", "b"]] * 9, {"sample": 1e-12}, FirthError, "thinned out every pair"),
        (np.arange(30_000)[None], {"min_count": 1, "loss": "softmax"}, FirthError, "limited to 20,000"),
        (np.arange(6_000)[None], {"min_count": 1, "window": "all"}, FirthError, "document 1 has 6,000"),
        ([["a", "b"]], {"vocabulary": ["x", "y"]}, FirthError, "0 of the supplied"),
    ],
)
def test_untrainable_corpus_raises(corpus, settings, error, message):
    with pytest.raises(error, match=message):
        Word2Vec(corpus, **settings)


@pytest.mark.parametrize("execution", [{"workers": 1}, {"workers": 2}, {"workers": 2, "seed": 1}], ids=str)
@pytest.mark.parametrize(
    "settings", [{}, {"architecture": "cbow"}, {"loss": "hierarchical"}, {"loss": "softmax"}], ids=str
)
def test_divergence_stops_early_and_keeps_the_model(topics, execution, settings):
    model = Word2Vec(topics, vector_size=24, epochs=1, **execution, **settings)
    epochs = []
    before = model.wv.vectors.copy()
    with pytest.raises(FirthError, match=r"diverged.*lower"):
        model.update(topics, alpha=50, epochs=100, callback=epochs.append)
    assert len(epochs) < 3
    assert np.array_equal(model.wv.vectors, before)


def test_model_exceeding_memory_raises(topics, monkeypatch):
    monkeypatch.setattr("firth.utils.resources.get_memory_limit", lambda: 10**7)
    with pytest.raises(FirthError, match=r"needs .* GB"):
        Word2Vec(topics, vector_size=10_000)


def test_untrained_model_raises(tmp_path):
    with pytest.raises(FirthError, match="not trained"):
        Word2Vec().save(tmp_path / "m.firth")
    assert not hasattr(Word2Vec(), "wv")


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C there")
def test_sigint_stops_training_threads(topics, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with pytest.raises(KeyboardInterrupt):
        Word2Vec(topics, epochs=1_000, workers=2, callback=lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("firth")]


def test_progress_is_silent_when_not_interactive(topics, capsys):
    Word2Vec(topics, **FAST_SETTINGS)
    assert capsys.readouterr() == ("", "")


def test_progress_is_shown_in_a_notebook(topics, capsys, monkeypatch):
    monkeypatch.setattr("firth.utils.messages.in_notebook", lambda: True)
    Word2Vec(topics, **FAST_SETTINGS)
    stderr = capsys.readouterr().err
    assert "words/s" in stderr
    assert "epochs=6" in stderr


def test_defaults_learn_neighbors_in_alice(data):
    corpus = firth.Corpus(data / "text/alice.txt")
    hits = []
    for seed in 1, 2, 3:
        words = Word2Vec(corpus, seed=seed).wv
        hits.append("hare" in dict(words.most_similar("March", topn=3)))
        hits.append(not {"gryphon", "mock"}.isdisjoint(dict(words.most_similar("Turtle", topn=3))))
    assert np.mean(hits) == 1
