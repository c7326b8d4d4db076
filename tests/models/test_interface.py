"""The signatures of the public calls, and the interface for adding a model type."""

import inspect
from dataclasses import dataclass, fields

import numpy as np
import pytest
from sklearn.base import clone

import firth
from firth.models.loading import MODEL_TYPES, get_model_class
from firth.models.model import Model
from firth.options.reading import SOURCE_OPTIONS
from firth.training.objectives.word2vec import Word2VecObjective
from firth.training.request import NON_SETTING_OPTIONS
from firth.training.settings import Word2VecSettings


def list_parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.fixture(params=MODEL_TYPES)
def model_class(request):
    return get_model_class(request.param)


def test_training_calls_list_every_option(model_class):
    expected = {*(field.name for field in fields(model_class.settings_class)), *NON_SETTING_OPTIONS}
    assert set(list_parameters(model_class)) == {"corpus", *expected}
    assert set(list_parameters(model_class().update)) == {"corpus", *expected}
    assert set(list_parameters(model_class().set_params)) == expected


def test_constructor_signature_has_the_defaults_of_the_settings(model_class):
    parameters = inspect.signature(model_class).parameters
    expected = model_class().get_params()
    assert {name: parameters[name].default for name in expected} == expected


def test_resume_lists_its_options():
    assert list_parameters(firth.resume) == ["folder", "callback", "checkpoint_seconds", "device", "ray"]


def test_transform_lists_its_options():
    assert list_parameters(firth.Spherical().transform) == ["texts", *SOURCE_OPTIONS, "workers"]


def test_clone_copies_settings_and_options(model_class):
    model = model_class(vector_size=7, column="body")
    assert clone(model).get_params() == model.get_params()


def test_unknown_package_attribute_suggests_the_replacement():
    with pytest.raises(AttributeError, match=r"Use firth\.Vectors"):
        _ = firth.KeyedVectors


def test_exception_in_on_ready_cancels_training(topics):
    def cancel(info):
        raise ZeroDivisionError

    epochs = []
    model = firth.Word2Vec(callback=epochs.append)
    with pytest.raises(ZeroDivisionError):
        model.run_fit(topics, on_ready=cancel)
    assert epochs == []
    assert not model.trained


@dataclass(frozen=True, kw_only=True)
class ScaledSettings(Word2VecSettings):
    kind = "scaled"
    objective_path = f"{__name__}:ScaledObjective"
    limits = Word2VecSettings.limits | {"scale": (0.0, 10.0)}

    scale: float | None = None


class ScaledObjective(Word2VecObjective):
    settings_class = ScaledSettings

    @classmethod
    def choose_defaults(cls, settings, stats, is_continued):
        return super().choose_defaults(settings, stats, is_continued) | {"scale": 2}

    def postprocess_weights(self, matrix, frozen):
        matrix *= self.settings.scale


class Scaled(Model):
    settings_class = ScaledSettings


def test_new_model_type_needs_one_module_and_one_registry_entry(topics, tmp_path, monkeypatch):
    monkeypatch.setitem(MODEL_TYPES, "scaled", f"{__name__}:Scaled")
    options = {"vector_size": 8, "epochs": 1, "seed": 1, "workers": 1}
    Scaled(topics, **options).save(tmp_path / "m.firth")
    loaded = firth.load(tmp_path / "m.firth")
    assert type(loaded) is Scaled
    np.testing.assert_array_equal(loaded.wv.vectors, 2 * firth.Word2Vec(topics, **options).wv.vectors)
