"""The install command in the message about a missing dependency must install that dependency."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

import firth
from firth.utils.errors import MissingExtraError

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
DISTRIBUTION_NAMES = {"ot": "pot", "sklearn": "scikit-learn"}  # where they differ from the import name


def iter_optional_imports():
    for path in sorted((ROOT / "src").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "import_optional":
                yield pytest.param(node, id=f"{path.name}:{ast.unparse(node)}")


def list_possible_values(node):
    """Return the values of a literal, or of a lookup in a literal dict. Any other expression raises."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Dict(values=values), attr="get"), args=[_, default]):
            return [ast.literal_eval(value) for value in (*values, default)]
    return [ast.literal_eval(node)]


OPTIONAL_IMPORTS = list(iter_optional_imports())


def test_optional_imports_are_discovered():
    assert OPTIONAL_IMPORTS


@pytest.mark.parametrize("call", OPTIONAL_IMPORTS)
def test_required_module_is_in_the_named_extra(call):
    packages = {module.partition(".")[0] for module in list_possible_values(call.args[0])}
    extra = ast.literal_eval(call.args[1])
    distributions = {re.match(r"[\w.-]+", requirement)[0].lower() for requirement in EXTRAS[extra]}
    assert {DISTRIBUTION_NAMES.get(package, package) for package in packages} <= distributions


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_names_the_extra_of_its_library(monkeypatch, library):
    model = firth.Doc2Vec([["a", "b", "c"]] * 20, epochs=1, sample=0).set_output(transform=library)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=rf"pip install .*\[{library}\]"):
        model.transform([["a", "b"]])
