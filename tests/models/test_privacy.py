"""A saved model reveals no corpus text unless that is requested, and cannot set the run options of its user."""

import pickle
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import Corpus, FirthError, Spherical, Word2Vec
from firth.storage import store

SMALL_MODEL = {"vector_size": 8, "epochs": 1, "seed": 1}
RARE_TOKEN = "4711"
TEXTS = [f"my pin is {RARE_TOKEN} the0", *map(" ".join, make_topic_corpus(200))]
PRIVATE_TEXT = TEXTS[6]
UPDATE_TEXTS = [f"{RARE_TOKEN} the0 the1"] * 4  # reaches min_count=5 only with the occurrence in TEXTS
PHRASE_TEXTS = ["zebedee quux the0 t1w1"] * 6 + ["new york, the2"] * 40 + TEXTS


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def default_model():
    return Spherical(TEXTS, **SMALL_MODEL)


@pytest.fixture(scope="module")
def phrase_model():
    """The phrase "zebedee quux" is learned, but is too rare to get a vector."""
    return Spherical(PHRASE_TEXTS, phrases=True, min_count=10, lexical_weight=0, **SMALL_MODEL)


def contains_rare_token(data):
    """Whether `data` contains RARE_TOKEN, or the hash under which its count is stored."""
    digest = blake2b(ascii(RARE_TOKEN).encode(), digest_size=8).digest()
    return RARE_TOKEN.encode() in data or digest in data


@pytest.mark.parametrize("model_type", [Word2Vec, Spherical])
def test_files_and_pickles_omit_tokens_without_vectors(model_type):
    model = model_type(TEXTS, checkpoint="run", **SMALL_MODEL)
    model.save("m.firth")
    model.wv.save("v.firth")
    for name in "m.firth", "v.firth", "run/checkpoint.firth":
        assert not contains_rare_token(Path(name).read_bytes()), name
    assert not contains_rare_token(pickle.dumps(model))
    assert "rare" not in store.Store("m.firth")


@pytest.mark.parametrize(
    ("model_options", "save_options", "expected"),
    [({}, {}, False), ({}, {"rare_counts": True}, True), ({"rare_counts": True}, {}, True)],
)
def test_rare_counts_accumulate_after_loading_only_on_request(model_options, save_options, expected):
    Word2Vec(TEXTS, **model_options, **SMALL_MODEL).save("m.firth", **save_options)
    updated = firth.load("m.firth").update(UPDATE_TEXTS, sample=0)
    assert (RARE_TOKEN in updated.wv) == expected


def test_rare_counts_accumulate_in_memory_after_saving():
    model = Word2Vec(TEXTS, **SMALL_MODEL)
    model.save("m.firth")
    assert RARE_TOKEN in model.update(UPDATE_TEXTS, sample=0).wv


def test_rare_counts_setting_persists_until_overridden():
    Word2Vec(TEXTS, rare_counts=True, **SMALL_MODEL).save("m.firth")
    firth.load("m.firth").update(TEXTS[1:]).save("updated")
    firth.load("m.firth").save("stripped", rare_counts=False)
    assert contains_rare_token(Path("updated").read_bytes())
    assert not contains_rare_token(Path("stripped").read_bytes())


def test_files_omit_phrases_without_vectors(phrase_model):
    phrase_model.save("m.firth")
    phrase_model.wv.subset(["the0"]).save("v.firth")
    assert b"zebedee" not in Path("m.firth").read_bytes()
    assert b"york" not in Path("v.firth").read_bytes()
    assert firth.load("m.firth").wv.tokenizer("New York") == ["new_york"]


def test_omitted_phrases_do_not_change_transform(phrase_model):
    phrase_model.save("m.firth")
    for model in phrase_model, firth.load("m.firth"):
        assert np.array_equal(model.transform(PHRASE_TEXTS), phrase_model.dv.vectors)
        assert np.array_equal(model.transform(Corpus(PHRASE_TEXTS, phrases=True)), phrase_model.dv.vectors)


def test_previews_are_not_kept_by_default(default_model):
    default_model.save("m.firth")
    assert not any(default_model.previews)
    assert not any(firth.load("m.firth").previews)
    assert PRIVATE_TEXT not in Path("m.firth").read_text("latin-1")
    assert PRIVATE_TEXT not in firth.explore(default_model, 9).html


def test_requesting_missing_previews_raises(default_model):
    with pytest.raises(FirthError, match=r"no previews.*previews=True"):
        firth.explore(default_model, previews=True)
    with pytest.raises(FirthError, match=r"no previews.*previews=True"):
        default_model.save("m.firth", previews=True)


def test_requested_previews_persist_until_stripped():
    Spherical(TEXTS, previews=True, **SMALL_MODEL).save("m.firth")
    assert PRIVATE_TEXT in firth.explore("m.firth", 9).html
    updated = firth.load("m.firth").update([PRIVATE_TEXT])
    assert updated.previews[6] == updated.previews[-1] == PRIVATE_TEXT
    updated.save("stripped", previews=False)
    assert PRIVATE_TEXT not in Path("stripped").read_text("latin-1")


@pytest.mark.parametrize("option", [{"checkpoint": "directory"}, {"ray": "local"}, {"initial": "other.firth"}])
def test_load_rejects_stored_run_option(default_model, option):
    default_model.save("m.firth")
    entries = dict(store.Store("m.firth"))
    entries["asked"]["settings"] |= option
    store.write("bad.firth", "spherical", entries)
    with pytest.raises(FirthError, match="corrupt"):
        firth.load("bad.firth")
