import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from firth.utils.errors import import_optional
from firth.utils.messages import escape_control

pytestmark = pytest.mark.usefixtures("working_directory")


def test_intel_mac_gets_a_numba_that_has_a_wheel_and_ray_has_tokens():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    numba = [Requirement(line) for line in project["dependencies"] if line.startswith("numba")]

    def allows(version, machine):
        system = {"sys_platform": "darwin", "platform_machine": machine}
        return all(version in one.specifier for one in numba if not one.marker or one.marker.evaluate(system))

    assert [allows("0.62.1", "x86_64"), allows("0.63", "x86_64"), allows("0.63", "arm64")] == [True, False, True]
    assert "2.51" not in Requirement(*project["optional-dependencies"]["ray"]).specifier


def test_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        import_optional("no_such_module", "plot")


def test_control_characters_are_spelled_out():
    assert escape_control("a\x1b[2Jé\n") == r"a\x1b[2Jé\n"
