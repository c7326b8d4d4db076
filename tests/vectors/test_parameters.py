"""The keyword options that `help` and type checkers show."""

import inspect
from dataclasses import fields

import pytest

from firth import Vectors
from firth.options.reading import SOURCE_OPTIONS
from firth.options.vectors import NAME_OPTIONS, VectorOptions
from firth.vectors.filters import Filters


def test_load_signature_matches_vector_options():
    _, *parameters = inspect.signature(Vectors.load).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    assert defaults == {field.name: field.default for field in fields(VectorOptions)}


def test_with_names_signature_lists_its_options(words):
    assert set(inspect.signature(words.with_names).parameters) == {"names", *NAME_OPTIONS}


@pytest.mark.parametrize("method", ["most_similar", "similar_by_vector", "analogy", "neighbors", "search"])
def test_search_signature_lists_filters(method):
    assert inspect.signature(getattr(Vectors, method)).parameters.keys() >= Filters.__annotations__.keys()


def test_mean_vectors_signature_lists_reader_options():
    assert inspect.signature(Vectors.mean_vectors).parameters.keys() >= {*SOURCE_OPTIONS}
