"""Compatibility with every format version. `stored/N` has files of version N, and must never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import firth
from firth.storage.store import FORMAT_VERSION, Store

STORED = Path(__file__).parents[1] / "stored"
NEW_YORK_VECTORS = {
    "nce.firth": [-0.013352035, 0.003805403, 0.128148347, 0.222679749],
    "hierarchical.firth": [-0.020318210, -0.001002272, 0.136240453, 0.251879662],
    "spherical.firth": [0.026159238, -0.151215643, -0.573647082, 0.804598391],
    "run": [-0.032026522, 0.038574100, 0.159061030, 0.316574216],
}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def directory(request, tmp_path):
    return shutil.copytree(STORED / str(request.param), tmp_path / "stored")


@pytest.mark.parametrize("name", NEW_YORK_VECTORS)
def test_stored_model_loads(directory, name):
    model = firth.load(directory / name)
    np.testing.assert_allclose(model.wv["new_york"], NEW_YORK_VECTORS[name], atol=1e-8)
    assert (len(model.wv), model.corpus) == (50, {"documents": 60, "tokens": 300, "dropped": 55})
    assert model.wv.tokenizer("New York") == ["new_york"]


@pytest.mark.parametrize("name", NEW_YORK_VECTORS)
def test_stored_model_can_be_updated(directory, name):
    model = firth.load(directory / name)
    negative = model.negative
    model.update(["new york is new"] * 9)
    assert (model.negative, model.corpus["documents"], "is" in model.wv) == (negative, 69, True)


def test_stored_model_keeps_documents(directory):
    model = firth.load(directory / "spherical.firth")
    assert (len(model.dv), model.previews[0]) == (60, "t0w1 t0w0 t0w0 new_york")
    assert model.transform(model.previews[:1])[0] @ model.dv[0] > 0.99


def test_version_1_previews_are_not_shown_by_default():
    model = firth.load(STORED / "1/spherical.firth")
    assert "t0w1" in model.previews[0]
    assert "t0w1 t0w0" not in firth.explore(model).html


def test_version_1_previews_and_rare_counts_are_not_saved_by_default(tmp_path):
    firth.load(STORED / "1/spherical.firth").save(tmp_path / "m")
    assert "previews" not in Store(tmp_path / "m")
    assert "rare" not in Store(tmp_path / "m")


def test_version_1_entries_survive_saving(tmp_path):
    firth.load(STORED / "1/spherical.firth").save(tmp_path / "m", previews=True, rare_counts=True)
    original = Store(STORED / "1/spherical.firth")
    saved = Store(tmp_path / "m")
    for name in set(original) - {"settings", "asked"}:
        np.testing.assert_equal(saved[name], original[name])


def edit_version_1_model(path, entry_name, edit_value):
    """Write a version 1 model to `path`, with `edit_value` applied to one JSON entry."""
    source = STORED / "1/nce.firth"
    tensors = load_file(source)
    value = json.loads(tensors[f"{entry_name}.json"].tobytes())
    tensors[f"{entry_name}.json"] = np.frombuffer(json.dumps(edit_value(value)).encode(), np.uint8)
    with safe_open(source, "numpy") as file:
        save_file(tensors, path, file.metadata())


def test_version_1_key_with_dotted_i_is_found(tmp_path):
    edit_version_1_model(tmp_path / "m", "keys", lambda keys: ["İzmir".lower(), *keys[1:]])
    assert firth.load(tmp_path / "m").wv.find("İzmir") == 0


def test_version_1_model_supplies_reader_options_but_no_run_options(tmp_path):
    stored_options = {"checkpoint": str(tmp_path / "checkpoint"), "column": "body"}
    edit_version_1_model(tmp_path / "m", "asked", lambda options: options | stored_options)
    model = firth.load(tmp_path / "m").fit([{"body": "a b c"}] * 99)
    assert len(model.wv) == 3
    assert not (tmp_path / "checkpoint").exists()


def test_version_1_zeroed_vector_is_detected_by_its_norm(tmp_path):
    row = firth.load(STORED / "1/nce.firth").wv.vectors[3].tobytes()
    (tmp_path / "m").write_bytes((STORED / "1/nce.firth").read_bytes().replace(row, bytes(len(row))))
    with pytest.raises(firth.FirthError, match="corrupt"):
        firth.Vectors.load(tmp_path / "m")


def test_stored_checkpoint_resumes(directory):
    assert [epoch.epoch for epoch in firth.resume(directory / "run").history] == [1, 2, 3, 4]


def test_stored_corpus_loads(directory):
    corpus = firth.Corpus.load(directory / "corpus.firth")
    assert (len(corpus), len(corpus.ids), corpus[0]) == (60, 300, ["t0w7", "t0w1", "t0w0", "t0w0", "new_york"])


def test_stored_phrases_load(directory):
    assert list(firth.Phrases.load(directory / "phrases.firth")) == [(("new", "york"), 60, 1.0)]


def test_stored_vectors_load(directory):
    vectors = firth.Vectors.load(directory / "vectors.firth")
    assert (list(vectors), vectors.vectors.tolist(), vectors.counts.tolist()) == (["a", 7], [[1, 2], [3, 4]], [5, 1])
