"""Detection of corrupt files, and of files from a newer release."""

from pathlib import Path

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import Corpus, FirthError, Phrases, Vectors
from firth.storage import store

TEXT = "".join(" ".join(document) + "\n" for document in make_topic_corpus(200))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in its own directory, with the corpus file "text8"."""
    monkeypatch.chdir(tmp_path)
    Path("text8").write_text(TEXT)


@pytest.fixture(scope="module")
def trained_model():
    return firth.Spherical(TEXT.splitlines(), vector_size=8, epochs=1, seed=1)


@pytest.fixture
def model(trained_model, working_directory):
    """A small spherical model, which is also saved as m.firth."""
    trained_model.save("m.firth")
    return trained_model


@pytest.fixture(params=["small", "read", "mapped"])
def any_file_size(request, monkeypatch):
    """Repeat a test for each way to read: verified on opening, read on access, and memory-mapped."""
    if request.param != "small":
        monkeypatch.setattr(store, "MAX_EAGER_VERIFY_BYTES", 0)
    if request.param == "mapped":
        monkeypatch.setattr(store, "MAX_READ_BYTES", 1000)


def replace_bytes(path, old, new):
    Path(path).write_bytes(Path(path).read_bytes().replace(old, new))


def zero_rows(path, entry_name):
    """Overwrite rows 20 to 39 of an array in the file, without updating its checksum."""
    rows = store.Store(path)[entry_name][20:40].tobytes()
    replace_bytes(path, rows, bytes(len(rows)))


@pytest.mark.parametrize(
    "command",
    [
        "similar m.firth the0",
        "verify m.firth",
        "export m.firth v.txt",
        "export m.firth v.firth --limit 30",
        "neighbors m.firth -o n.csv",
        "update m.firth text8 -o n.firth",
        "embed m.firth text8 -o n.npy",
        "train text8 --initial m.firth --vector-size 8 -o n.firth",
    ],
)
def test_command_detects_zeroed_vectors(model, any_file_size, cli, command):
    assert cli("verify", "m.firth").status == 0
    zero_rows("m.firth", "vectors")
    assert "m.firth is truncated or corrupt" in cli(*command.split()).err


def test_verify_reports_valid_file(model, any_file_size, cli):
    assert cli("verify", "m.firth").out == "m.firth is valid.\n"


def test_save_does_not_copy_corrupt_entry(model, any_file_size):
    zero_rows("m.firth", "contexts")
    with pytest.raises(FirthError, match="corrupt"):
        firth.load("m.firth").save("copy.firth")


def test_wrong_dtype_in_header_is_rejected(model, any_file_size):
    replace_bytes("m.firth", b'"vectors":{"dtype":"F32"', b'"vectors":{"dtype":"I32"')
    with pytest.raises(
        FirthError, match=r"'vectors' has the wrong type or shape: found I32 .*, expected an array of F32"
    ):
        Vectors.load("m.firth")


@pytest.mark.parametrize("open_file", [Corpus, firth.verify])
def test_corpus_checksum_detects_reordered_ids(any_file_size, open_file):
    Corpus("text8").save("c.firth")
    ids = store.Store("c.firth")["ids"][:9]
    replace_bytes("c.firth", ids.tobytes(), ids[::-1].tobytes())
    with pytest.raises(FirthError, match="checksum"):
        open_file("c.firth")


def test_phrases_checksum_detects_changed_word(any_file_size):
    Phrases([["a", "b"], ["c"]] * 9).save("p.firth")
    replace_bytes("p.firth", b'"a"', b'"x"')
    with pytest.raises(FirthError, match="checksum"):
        Phrases.load("p.firth")


@pytest.mark.parametrize("name", ["v.bin.zst", "v.bin.gz", "v.bin.xz", "v.bin.bz2", "v.bin.zip", "v.parquet"])
def test_flipped_bit_in_compressed_vectors_is_detected(name):
    Vectors(list(map(str, range(200))), np.random.default_rng(0).normal(size=(200, 50))).save(name)
    data = bytearray(Path(name).read_bytes())
    data[len(data) // 2] ^= 1
    Path(name).write_bytes(data)
    with pytest.raises(FirthError):
        Vectors.load(name)


@pytest.mark.parametrize("history", [7, [{"epoch": 1, "loss": float("nan"), "seconds": 1.0}]])
@pytest.mark.parametrize("command", ["info bad", "update bad text8 -o new", "explore bad -o p.html"])
def test_invalid_history_error_names_entry(model, any_file_size, cli, history, command):
    store.write("bad", "spherical", model.state.to_entries() | {"history": history})
    assert "bad is truncated or corrupt: its entry 'history'" in cli(*command.split()).err


@pytest.mark.parametrize(
    ("file_type", "new_entries"), [("spherical", {"novelty": np.ones((3, 8), np.float32)}), ("other", {})]
)
def test_unknown_entry_or_model_type_suggests_upgrade(model, file_type, new_entries):
    store.write("newer", file_type, model.state.to_entries() | new_entries)
    with pytest.raises(FirthError, match="Upgrade Firth"):
        firth.load("newer")
