"""Which settings device="cuda" accepts. These tests need neither PyTorch nor Triton."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import Doc2Vec, FirthError, Spherical, Word2Vec
from firth.analysis.next_item import TUNING_TRIALS
from firth.training import defaults
from firth.training.gpu.support import check_supported
from firth.training.settings import Word2VecSettings

CORPUS = make_topic_corpus(8, 10)
SETTINGS = {"vector_size": 8, "min_count": 1, "sample": 0, "epochs": 2, "workers": 1}


@pytest.fixture
def unreadable_corpus():
    return iter(lambda: pytest.fail("The corpus was read."), None)


@pytest.mark.parametrize(
    ("model_class", "options", "message"),
    [
        (Doc2Vec, {}, "Doc2Vec"),
        (Spherical, {}, "Spherical"),
        (Word2Vec, {"loss": "hierarchical"}, 'loss="hierarchical"'),
        (Word2Vec, {"loss": "nce"}, 'loss="nce"'),
        (Word2Vec, {"loss": "softmax"}, 'loss="softmax"'),
        (Word2Vec, {"subwords": True}, "subwords"),
        (Word2Vec, {"shared_negatives": False}, "shared_negatives=False"),
        (Word2Vec, {"window": 25}, "window=25, which is above 24"),
        (Word2Vec, {"window": "all"}, 'window="all"'),
        (Word2Vec, {"ray": "local"}, "ray"),
    ],
)
def test_unsupported_setting_is_refused_before_reading(model_class, options, message, unreadable_corpus):
    with pytest.raises(FirthError, match=f"does not support {message}"):
        model_class(unreadable_corpus, device="cuda", **options)


def test_unknown_device_is_refused():
    with pytest.raises(FirthError, match="one of 'cpu', 'cuda'"):
        Word2Vec(device="gpu")


def test_update_of_unsupported_model_is_refused_before_reading(unreadable_corpus, tmp_path):
    Word2Vec(CORPUS, loss="hierarchical", **SETTINGS).save(tmp_path / "model.firth")
    with pytest.raises(FirthError, match='does not support loss="hierarchical"'):
        firth.load(tmp_path / "model.firth").update(unreadable_corpus, device="cuda")


def test_resume_of_unsupported_run_is_refused(tmp_path):
    def interrupt(model):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Word2Vec(CORPUS, loss="hierarchical", checkpoint=tmp_path, callback=interrupt, **SETTINGS)
    with pytest.raises(FirthError, match='does not support loss="hierarchical"'):
        firth.resume(tmp_path, device="cuda")


@pytest.mark.parametrize("module", ["torch", "triton"])
def test_missing_extra_is_reported_before_reading(module, unreadable_corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FirthError, match=r"pip install .*\[gpu\]"):
        Word2Vec(unreadable_corpus, device="cuda")


def is_supported(settings):
    try:
        check_supported(settings)
    except FirthError:
        return False
    return True


@pytest.mark.parametrize("source", ["language", "ids", "walks"])
@pytest.mark.parametrize("is_update", [False, True])
@pytest.mark.parametrize("architecture", [None, "skipgram", "cbow", "positional"])
def test_chosen_settings_are_supported(source, is_update, architecture):
    """Event logs are sequences of ids."""
    corpus = SimpleNamespace(walks=10 if source == "walks" else 0, spans=np.array([0, 100]))
    chosen = []
    for token_count in np.logspace(2, 12, 21):
        stats = SimpleNamespace(
            token_count=token_count,
            counts=np.ones(500),
            corpus=corpus,
            is_language=source == "language",
            compute_mean_repeats=lambda _: 1,
        )
        fraction = 0.5 if is_update else 1.0
        chosen.append(
            defaults.resolve_settings(Word2VecSettings(architecture=architecture), stats, fraction, is_update)
        )
    assert [settings for settings in chosen if not is_supported(settings)] == []


@pytest.mark.parametrize("trial", TUNING_TRIALS, ids=str)
def test_tuning_candidate_is_supported(trial):
    assert is_supported(replace(Word2VecSettings(), **trial))
