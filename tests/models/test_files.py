import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import FirthError


@pytest.mark.parametrize(
    ("model_class", "settings"),
    [(firth.Word2Vec, {"loss": loss}) for loss in ("negative", "nce", "hierarchical")] + [(firth.Spherical, {})],
)
def test_loaded_and_pickled_models_update_like_the_original(topics, tmp_path, model_class, settings):
    model = model_class(topics, vector_size=10, epochs=2, seed=1, min_count=30, rare_counts=True, **settings)
    model.save(tmp_path / "m.firth")
    loaded = firth.load(tmp_path / "m.firth")
    assert (type(loaded), loaded.settings, loaded.history) == (model_class, model.settings, model.history)
    copied = pickle.loads(pickle.dumps(model))
    for instance in model, loaded, copied:
        instance.update(make_topic_corpus(300, seed=5))
    for name, value in model.state.to_entries().items():
        if name != "history":
            np.testing.assert_equal(loaded.state.to_entries()[name], value)
            np.testing.assert_equal(copied.state.to_entries()[name], value)


def test_file_omits_rare_tokens(tmp_path):
    documents = make_topic_corpus(200)
    documents[0].insert(0, "hunter2secret")
    firth.Spherical(documents, epochs=1).save(tmp_path / "m")
    assert b"hunter2secret" not in (tmp_path / "m").read_bytes()


@pytest.fixture(scope="module")
def saved(topics, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.firth"
    firth.Spherical(topics.take(range(60)), vector_size=4, epochs=1, seed=0).save(path)
    return path


def test_load_rejects_other_files(saved, tmp_path):
    (tmp_path / "truncated").write_bytes(saved.read_bytes()[:-9])
    (tmp_path / "pickle").write_bytes(pickle.dumps({"a": 1}))
    (tmp_path / "newer").write_bytes(saved.read_bytes().replace(b'"version":"2"', b'"version":"9"'))
    firth.load(saved).wv.save(tmp_path / "vectors")
    causes = {"truncated": "truncated", "pickle": "not a Firth model", "newer": "Upgrade", "vectors": "holds vectors"}
    for name, cause in causes.items():
        with pytest.raises(FirthError, match=cause):
            firth.load(tmp_path / name)


def test_loading_and_querying_do_not_import_numba(saved):
    script = f"""
import json, sys, firth
from firth.cli import run
firth.load({str(saved)!r}).wv.most_similar("the0")
run(["--help"]), run(["similar", {str(saved)!r}, "the0"]), run(["documents", {str(saved)!r}, "--like", "1"])
print(json.dumps([name for name in ("numba", "pyarrow", "scipy") if name in sys.modules]))
"""
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert json.loads(stdout.splitlines()[-1]) == []
