import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import firth

pytest.importorskip("matplotlib")

OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def markup_keys():
    """Keys that would be interpreted as HTML, math, templates or terminal markup if they were not escaped."""
    return ["</script>", "<img src=x onerror=alert(1)>", "$x^$", "[bold]", "=1+1", "<!--", "$title", "a&amp;b", "_low"]


@pytest.fixture(scope="session")
def vectors(markup_keys):
    """400 keys in 8 clusters of 50 consecutive rows. The markup keys are each other's nearest neighbors."""
    rng = np.random.default_rng(0)
    keys = [*markup_keys, "alice", "new_york", "constructor", 2**60 + 1]
    keys += [f"word{row}" for row in range(len(keys), 400)]
    matrix = rng.normal(size=(8, 20)).repeat(50, axis=0) + 0.6 * rng.normal(size=(400, 20))
    matrix[: len(markup_keys)] += 3 * rng.normal(size=20)
    return firth.Vectors(keys, matrix, counts=np.arange(1400, 1000, -1))


@pytest.fixture(scope="session")
def corpus_directory(tmp_path_factory):
    """40 text files, of which file 3 is empty."""
    directory = tmp_path_factory.mktemp("private-corpus")
    rng = np.random.default_rng(0)
    for index in range(40):
        text = " ".join(f"{'abcd'[index % 4]}{word}" for word in rng.integers(12, size=60))
        (directory / f"letter{index:02}.txt").write_text(f"opening{index} {text}" if index != 3 else "\n")
    return directory


@pytest.fixture(scope="session")
def file_model(corpus_directory):
    """A model whose document keys are the paths of the files, relative to `corpus_directory`."""
    corpus = firth.Corpus(corpus_directory, document="file")
    return firth.Spherical(corpus, vector_size=12, min_count=1, epochs=4, seed=1, workers=1, previews=True)


@pytest.fixture(scope="session")
def file_model_path(file_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("private-models") / "letters.firth"
    file_model.save(path)
    return path


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    """A context manager that opens HTML in Chromium, and fails on any error, dialog or network request."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)

        @contextmanager
        def open_html(html, fragment="", **device_options):
            path = tmp_path_factory.mktemp("page") / "page.html"
            path.write_text(html, encoding="utf-8")
            errors = []

            def handle_console(message):
                if message.type == "error":
                    errors.append(message.text)

            def handle_dialog(dialog):
                errors.append(dialog.message)
                dialog.dismiss()

            def handle_request(request):
                if request.url != path.as_uri():
                    errors.append(request.url)

            page = browser.new_page(**device_options)
            page.on("console", handle_console)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("dialog", handle_dialog)
            page.on("request", handle_request)
            page.goto(path.as_uri() + fragment)
            page.frames[-1].wait_for_selector("body[data-ready]")
            yield page
            page.close()
            assert not errors

        yield open_html


@pytest.fixture(scope="session")
def word_page(vectors):
    return firth.explore(vectors, title="<b>$title</b>")
