"""The default settings that are chosen from the corpus, and that training converges with them."""

from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest
from samples import start_run

import firth
from firth import Corpus, FirthError, Word2Vec
from firth.training.objectives.word2vec import POSITIONAL_DEFAULTS

FAST_SETTINGS = {"vector_size": 24, "epochs": 6}


def make_word(prefix, number):
    return prefix + "".join("abcdefghij"[int(digit)] for digit in str(number))


def generate_sentences(count=4000, seed=0):
    """A little language: "the NOUN will VERB a NOUN", with several words for each of the fixed ones."""
    rng = np.random.default_rng(seed)
    parts = [("the", 5), ("noun", 200), ("will", 5), ("verb", 200), ("the", 5), ("noun", 200), ("so", 5), ("on", 5)]
    return [[make_word(prefix, rng.integers(size)) for prefix, size in parts] for _ in range(count)]


def generate_groups(keys, count, rows, length, seed):
    """Each row's ids are from one group, which is the id modulo `count`."""
    rng = np.random.default_rng(seed)
    return rng.integers(keys // count, size=(rows, length)) * count + rng.integers(count, size=(rows, 1))


@pytest.fixture(scope="module")
def language():
    return Corpus(generate_sentences())


@pytest.fixture(scope="module")
def model(language):
    return Word2Vec(language, seed=1, workers=2, **FAST_SETTINGS)


def resolve_settings(corpus, **settings):
    return start_run(Word2Vec, corpus, **{"min_count": 5, "sample": None} | settings).objective.settings


def test_language_selects_positional_and_ids_select_skipgram(language):
    assert resolve_settings(language).architecture == "positional"
    unordered = [np.random.default_rng(row).permutation(words).tolist() for row, words in enumerate(language)]
    numbered = [[f"sku{language.keys.index(word)}" for word in words] for words in language]
    for ids in unordered, numbered, generate_groups(1000, 10, 3000, 8, 0):
        assert (resolve_settings(ids).architecture, resolve_settings(ids).window, resolve_settings(ids).negative) == (
            "skipgram",
            5,
            10,
        )


@pytest.mark.parametrize("overrides", [{"loss": "hierarchical"}, {"window": "all"}, {"shared_negatives": False}])
def test_settings_unsupported_by_positional_select_skipgram(language, overrides):
    assert resolve_settings(language, **overrides).architecture == "skipgram"


def test_explicit_settings_are_kept(language):
    overrides = {"window": 3, "negative": 2, "alpha": 0.01, "epochs": 2, "sample": 0.1, "dropout": 0, "blend": 0}
    assert overrides.items() <= asdict(resolve_settings(language, ns_exponent=0, **overrides)).items()


def test_dropout_selects_positional():
    assert resolve_settings([[1, 2, 3]] * 9, dropout=0.1).architecture == "positional"


def test_settings_that_conflict_with_positional_raise():
    for conflicting in {"architecture": "cbow", "dropout": 0.1}, {"architecture": "positional", "loss": "nce"}:
        with pytest.raises(FirthError, match=r"osition"):
            Word2Vec(**conflicting)


def test_positional_defaults_vary_smoothly_with_size():
    text = generate_sentences(40_000)
    steps = [asdict(resolve_settings(text[:size])) for size in (2500, 5000, 10_000, 20_000, 40_000)]
    for before, after in pairwise(steps):
        assert all(0.65 < after[name] / before[name] < 1.5 for name in POSITIONAL_DEFAULTS)
    assert steps[0]["epochs"] > steps[-1]["epochs"]


def test_only_positional_distinguishes_left_from_right_context():
    """Adjectives and suffixes have the same neighbour, on opposite sides."""
    rows = np.random.default_rng(0).integers([20, 20, 2], size=(20_000, 3))
    text = [[f"adj{word}", f"noun{noun}"] if first else [f"noun{noun}", f"suf{word}"] for word, noun, first in rows]
    text = [["start", *words, "stop"] for words in text]

    def compute_side_gap(architecture):
        wv = Word2Vec(
            text, architecture=architecture, window=3, shrink_windows=False, seed=1, workers=1, **FAST_SETTINGS
        ).wv
        return np.mean([wv.similarity("adj0", f"adj{n}") - wv.similarity("adj0", f"suf{n}") for n in range(1, 20)])

    assert compute_side_gap("positional") > 0.2 > abs(compute_side_gap("cbow"))


def test_chosen_architecture_survives_saving_and_updates(model, tmp_path):
    model.save(tmp_path / "m.firth")
    loaded = firth.load(tmp_path / "m.firth")
    assert loaded.settings == model.settings
    np.testing.assert_array_equal(loaded.state.arrays["positions"], model.state.arrays["positions"])
    loaded.update([["new", "nounb"]] * 20, epochs=1)
    assert (loaded.architecture, loaded.window) == ("positional", model.window)
    np.testing.assert_array_equal(loaded.wv["verbb"], model.wv["verbb"])
    for window in 2, 9:
        positions = loaded.update(generate_sentences(50), window=window, epochs=1).state.arrays["positions"]
        assert len(positions) == 2 * window
    with pytest.raises(FirthError, match="cannot change architecture"):
        loaded.update(generate_sentences(50), architecture="skipgram")


@pytest.mark.parametrize("execution", [{"workers": 1}, {"workers": 2}, {"workers": 2, "seed": 1}])
def test_frozen_vectors_are_unchanged(model, language, execution):
    continued = Word2Vec(language, initial=model, freeze=["nounb", "thea"], **FAST_SETTINGS, **execution)
    assert [np.array_equal(continued.wv[key], model.wv[key]) for key in ("nounb", "thea", "nounc")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("saved", [False, True])
def test_initial_model_supplies_positions_and_is_not_blended_again(model, language, saved, tmp_path):
    model.save(tmp_path / "m.firth")
    continued = Word2Vec(
        language, initial=tmp_path / "m.firth" if saved else model, alpha=1e-9, epochs=1, vector_size=24
    )
    np.testing.assert_allclose(continued.wv.vectors, model.wv.vectors, atol=1e-4)
    np.testing.assert_allclose(continued.state.arrays["positions"], model.state.arrays["positions"], atol=1e-4)


def test_seeded_run_resumes_to_identical_vectors(model, language, tmp_path):
    def stop(snapshot):
        if len(snapshot.history) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Word2Vec(
            language,
            seed=1,
            workers=2,
            checkpoint=tmp_path / "run",
            checkpoint_seconds=0,
            callback=stop,
            **FAST_SETTINGS,
        )
    np.testing.assert_array_equal(firth.resume(tmp_path / "run").wv.vectors, model.wv.vectors)


def test_blend_adds_centered_context_vector(model, language):
    plain = Word2Vec(language, seed=1, workers=2, blend=0, **FAST_SETTINGS)
    contexts = (plain.cv.vectors - plain.cv.vectors.mean(axis=0)) * plain.state.arrays["positions"].mean(axis=0)
    added = model.blend * contexts * (plain.wv.norms / np.linalg.norm(contexts, axis=1))[:, None]
    np.testing.assert_allclose(model.wv.vectors, plain.wv.vectors + added, atol=1e-4)


def test_likely_contexts_finds_adjacent_word():
    pairs = [
        [*words[:3], make_word("verb", n % 200), make_word("object", n % 200)]
        for n, words in enumerate(generate_sentences())
    ]
    model = Word2Vec(pairs, architecture="positional", vector_size=48, seed=1, workers=1)
    assert model.wv.likely_contexts("verbb", model.cv, 1)[0][0] == "objectb"


GROUPED_CORPORA = {
    "ten keys": (2, lambda seed: generate_groups(10, 2, 2000, 8, seed)),
    "twelve keys": (3, lambda seed: generate_groups(12, 3, 2000, 8, seed)),
    "thirty keys": (3, lambda seed: generate_groups(30, 3, 2000, 8, seed)),
    "sixty keys": (2, lambda seed: generate_groups(60, 2, 2000, 8, seed)),
    "repeats": (10, lambda seed: np.repeat(generate_groups(300, 10, 1000, 6, seed), 3, axis=1)),
    "long repeats": (5, lambda seed: np.repeat(generate_groups(100, 5, 1000, 4, seed), 8, axis=1)),
    "alternating": (5, lambda seed: np.tile(generate_groups(100, 5, 1500, 2, seed), 6)),
}


@pytest.mark.parametrize("shape", GROUPED_CORPORA)
@pytest.mark.parametrize(("workers", "seed"), [(1, 1), (8, 2), (40, 3), (8, None)])
def test_groups_are_recovered_with_any_worker_count(shape, workers, seed):
    count, make = GROUPED_CORPORA[shape]
    wv = Word2Vec(make(workers), workers=workers, seed=seed, epochs=12).wv
    rankings = zip(wv.index_to_key, wv.neighbors(wv.index_to_key, 3), strict=True)
    assert np.mean([other % count == key % count for key, ranking in rankings for other, _ in ranking]) > 0.97


@pytest.mark.parametrize("architecture", [None, "cbow", "positional"])
@pytest.mark.parametrize("repeats", [2, 3, 20])
def test_repeated_ids_do_not_diverge(architecture, repeats):
    ids = np.repeat(np.random.default_rng(repeats).integers(1000, size=(3000 // repeats, 6)), repeats, axis=1)
    history = Word2Vec(ids, architecture=architecture, workers=1, seed=1, vector_size=32).history
    assert history[-1].loss < history[0].loss
