"""Fuzzing of Firth's file format. A corrupt file must give a result or a FirthError, and no other exception."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import firth
from firth.storage import store
from firth.vectors.summary import describe_file

STORED = Path(__file__).parents[1] / "stored"
NAMES = ["nce", "hierarchical", "spherical", "vectors", "corpus", "phrases", "run/checkpoint"]
for_each_file = pytest.mark.parametrize(
    ("version", "name"), [(version, f"{name}.firth") for version in "12" for name in NAMES]
)
INVALID_VALUES = [None, True, -1, 0, 7, 2**70, 0.5, float("nan"), "", "x", "\ud83d", [], [[1]], ["x"], {}, {"x": 1}]


def load_and_use(path):
    """Return the results of loading, querying and training: some corrupt entries have an effect only in training."""
    if path.stem == "corpus":
        corpus = firth.Corpus.load(path)
        model = firth.Word2Vec(corpus, vector_size=2, epochs=1, seed=1)
        return list(corpus), corpus.document_ids, model.wv.vectors.tolist()
    if path.stem == "phrases":
        phrases = firth.Phrases.load(path)
        return list(phrases), phrases.apply("New York")
    if path.stem == "checkpoint":
        return firth.resume(path.parent, callback=lambda _: True).wv.vectors.tolist()
    vectors = firth.Vectors.load(path)
    results = [describe_file(path, vectors)["first_keys"], vectors.neighbors(), vectors.find("New York")]
    if path.stem == "vectors":
        return results
    model = firth.load(path)
    results += [model.settings, model.history, model.corpus]
    if path.stem == "spherical":
        results += [model.previews, model.transform(["new york"]).tolist()]
    updated = model.update(["new york t0w1 t0w0"] * 9, epochs=1, seed=1, workers=1)
    return [*results, updated.wv.vectors.tolist()]


@pytest.fixture
def path(version, name, tmp_path):
    return shutil.copytree(STORED / version, tmp_path, dirs_exist_ok=True) / name


@for_each_file
def test_corrupt_bytes_give_original_result_or_error(version, name, path, write_variants, try_call):
    original = path.read_bytes()
    expected = load_and_use(path)
    for _ in write_variants(name, original, 30):
        result = try_call(lambda: load_and_use(path))
        if result is not None and version != "1":  # version 1 had no checksums
            assert result == expected


def mutate_json(value, rng):
    """Return a copy of `value` in which one element, at any depth, is deleted or replaced."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.15:
        return rng.choice(INVALID_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = mutate_json(value[key], rng)
    if rng.random() < 0.2:
        del copy[key]
    return copy


def mutate_array(array, rng):
    corrupted = array.copy()
    if array.size:
        invalid_values = [-1, 0, 2**30]
        if array.dtype.kind == "f":
            invalid_values += [np.nan, 1e30]
        corrupted.flat[rng.randrange(array.size)] = rng.choice(invalid_values)
    wrong_layouts = array[1:], array[:0], array[::-1], array[None], array.astype(np.int32), array.astype(np.float64)
    return rng.choice([corrupted, corrupted, corrupted, rng.choice(wrong_layouts)])


@for_each_file
def test_mutated_entry_gives_result_or_error(version, name, path, try_call, request):
    """Each entry is mutated in turn and gets a valid checksum, so that only validation can detect the change."""
    tensors = load_file(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    for entry in sorted(tensors):
        for seed in range(6 * request.config.getoption("fuzz")):
            rng = random.Random(f"{entry} {seed}")
            mutated = dict(tensors)
            if seed == 0:
                del mutated[entry]
            elif entry.endswith(".json"):
                value = mutate_json(json.loads(tensors[entry].tobytes()), rng)
                mutated[entry] = np.frombuffer(json.dumps(value).encode(), np.uint8)
            else:
                mutated[entry] = np.ascontiguousarray(mutate_array(tensors[entry], rng))
            if version == "1":
                save_file(mutated, path, metadata)
            else:
                store.write_tensors(path, metadata["kind"], mutated)
            try_call(lambda: load_and_use(path))
