import json
import lzma
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "firth", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("firth")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")
    parser.addoption("--fuzz", type=int, default=1, help="damage this many times more files in tests/fuzz")
    parser.addoption("--rebuild", action="store_true", help="also rerun the kernel tests for other compilation targets")
    parser.addoption("--record-passed", type=Path, help="write the ids of the tests that pass to this file")
    parser.addoption("--deselect-passed", type=Path, help="leave out the tests that --record-passed listed")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("record_passed"):
        path.write_text(json.dumps([report.nodeid for report in terminalreporter.stats.get("passed", [])]))


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("deselect_passed"):
        passed = set(json.loads(path.read_text()))
        items[:] = [item for item in items if item.nodeid not in passed]
    if not config.getoption("rebuild"):
        for item in items:
            if item.get_closest_marker("rebuild"):
                item.add_marker(pytest.mark.skip("it recompiles every kernel, which takes minutes: pass --rebuild"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nSome tests were skipped, which --no-skips does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def fixed_entropy(monkeypatch):
    """A run with no seed still races, but starts from the same numbers each time."""
    monkeypatch.setattr("secrets.randbits", lambda bits: 12345)


@pytest.fixture(scope="session")
def data():
    """The directory of outside data. Tests that use it are skipped when FIRTH_DATA is not set."""
    if not os.environ.get("FIRTH_DATA"):
        pytest.skip("it needs outside data: set FIRTH_DATA to its directory (docs/benchmarks.md#data)")
    return Path(os.environ["FIRTH_DATA"]).resolve()


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    """`unpacked("news20.txt")` is the path of that corpus, decompressed once."""
    directory = tmp_path_factory.mktemp("unpacked")

    def unpack(name):
        path = directory / Path(name).name
        if not path.exists():
            path.write_bytes(lzma.decompress((data / f"{name}.xz").read_bytes()))
        return path

    return unpack


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(working_directory):
    """`write(name, content)` creates the file with its line ends as given, and returns its relative path."""

    def write_file(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def text_path(write):
    """A small corpus with topics, as the file text8 in the working directory."""
    from samples import make_topic_corpus

    return write("text8", "".join(" ".join(document) + "\n" for document in make_topic_corpus(200)))


@pytest.fixture
def saved_model(text_path):
    """A small spherical model of `text_path`, also saved as m.firth."""
    from firth import Spherical

    model = Spherical(text_path, vector_size=8, epochs=1, seed=1)
    model.save("m.firth")
    return model


@pytest.fixture
def retry_with_advice():
    """`retry_with_advice(call)` adds each error's first advised option until `call` succeeds.

    It returns the result and the options. An option that the advice gives no value takes it from the keywords.
    """
    from firth import FirthError

    def retry(call, **values):
        options = {}
        for _ in range(3):
            try:
                return call(**options), options
            except FirthError as error:
                advice = re.findall(r"\(in Python, (\w+)=([^)]*)\)", str(error))
                name, value = next((name, value) for name, value in advice if value or name in values)
                options[name] = eval(value) if value else values[name]
        raise AssertionError(f"The call still fails with the advised options {options}")

    return retry


@pytest.fixture
def run(cli):
    """`run("train a.txt -o m")` is `cli` for a command line as it is typed."""
    return lambda line: cli(*shlex.split(line))


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """`cli("similar", path, "alice")` runs the command line in this process."""
    from firth.cli import run

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return call
