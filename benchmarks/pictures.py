"""Measure the explorer page, and print two Markdown tables: its speed and size, and its retrieval quality.

    python benchmarks/pictures.py [DIRECTORY]

It reads wiki8, 20 Newsgroups and Cranfield from FIRTH_DATA, and needs Playwright and a chromium on PATH. The models
are cached in DIRECTORY, if it is given.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

import firth

DATA_DIRECTORY = Path(os.environ["FIRTH_DATA"])
MODELS = {  # speed does not depend on the epochs, so the first two train briefly
    "wiki8": lambda: firth.Word2Vec(DATA_DIRECTORY / "wiki8.txt.xz", epochs=3, seed=1),
    "news20": lambda: firth.Spherical(DATA_DIRECTORY / "news20.txt.xz", epochs=10, seed=1),
    "Spherical": lambda: firth.Spherical(DATA_DIRECTORY / "cranfield/documents.txt.xz", seed=1),
    "DBOW": lambda: firth.Doc2Vec(DATA_DIRECTORY / "cranfield/documents.txt.xz", seed=1),
    "DM": lambda: firth.Doc2Vec(DATA_DIRECTORY / "cranfield/documents.txt.xz", architecture="dm", seed=1),
}
DOCUMENT_QUERIES = [
    "moon landing",
    "my hard disk will not boot",
    "migraine treatment",
    "used motorcycle for sale",
    "pianno",
]
OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SEARCH_SCRIPT = """async (text) => {
  const input = document.getElementById("search");
  const start = performance.now();
  input.value = text;
  input.dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const milliseconds = performance.now() - start;
  const results = [...document.querySelectorAll("#result li span")].slice(0, 10);
  return [milliseconds, results.map((element) => element.textContent)];
}"""


def ensure_model(directory: Path, name: str) -> Path:
    path = directory / f"{name}.firth"
    if not path.exists():
        MODELS[name]().save(path)
    return path


def open_page(browser: Browser, model: Path, fragment: str, *flags: object) -> tuple[Page, list[str]]:
    """Write and open the page of `model`. Return the tab, and cells for the write time, size and load time."""
    path = model.with_suffix(".html")
    tab = browser.new_page()
    start = time.perf_counter()
    command = [sys.executable, "-m", "firth", "explore", model, "-o", path, *flags]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    written = time.perf_counter()
    tab.goto(path.resolve().as_uri() + fragment)
    tab.wait_for_selector("body[data-ready]")
    ready = time.perf_counter()
    return tab, [f"{written - start:.1f} s", f"{path.stat().st_size / 1e6:.1f} MB", f"{ready - written:.1f} s"]


def time_searches(tab: Page, texts: list[str]) -> tuple[str, list[list[str]]]:
    results = []
    for text in texts:
        tab.wait_for_timeout(500)  # let the map zoom to the previous result
        results.append(tab.evaluate(SEARCH_SCRIPT, text))
    tab.close()
    times = [milliseconds for milliseconds, _ in results]
    return f"{np.median(times):.0f} ms, {max(times):.0f} ms", [page_rankings for _, page_rankings in results]


def measure_speed(browser: Browser, directory: Path) -> Iterator[list[str]]:
    yield ["Page", "Written in", "Size", "Opens in", "A search until it is painted: median, slowest"]
    yield ["---"] * 5
    model = ensure_model(directory, "wiki8")
    vectors = firth.Vectors.load(model, 10_000)
    tab, cells = open_page(browser, model, "")
    words = vectors.index_to_key[::500]
    times, rankings = time_searches(tab, words)
    expected_rankings = [[key for key, _ in vectors.most_similar(word)] for word in words]
    match_count = sum(actual == expected for actual, expected in zip(rankings, expected_rankings, strict=True))
    yield [f"10,000 words; {match_count} of {len(words)} lists equal Python's", *cells, times]
    for name, flags in {
        "With 3,000 documents": [],
        "With their texts": ["--corpus", DATA_DIRECTORY / "news20.txt.xz"],
    }.items():
        tab, cells = open_page(browser, ensure_model(directory, "news20"), "#map=documents", *flags)
        yield [name, *cells, time_searches(tab, DOCUMENT_QUERIES * 2)[0]]


def measure_quality(browser: Browser, directory: Path) -> Iterator[list[str]]:
    queries = (DATA_DIRECTORY / "cranfield/queries.txt").read_text().splitlines()
    relevant = defaultdict(set)
    for query, document in np.loadtxt(DATA_DIRECTORY / "cranfield/relevant.tsv", int).tolist():
        relevant[query].add(document)
    discounts = 1 / np.log2(np.arange(2, 12))

    def format_ndcg(rankings: list[list[int]]) -> str:
        scores = [
            discounts @ np.isin(rankings[query], list(documents)) / discounts[: len(documents)].sum()
            for query, documents in relevant.items()
        ]
        return f"{np.mean(scores):.3f}"

    yield ["nDCG@10 on Cranfield", "The page", "`similar_documents`"]
    yield ["---"] * 3
    for name in "Spherical", "DBOW", "DM":
        path = ensure_model(directory, name)
        tab, _ = open_page(browser, path, "#map=documents")
        page_rankings = [[int(hit.split()[1]) for hit in tab.evaluate(SEARCH_SCRIPT, query)[1]] for query in queries]
        tab.close()
        model = firth.load(path)
        with warnings.catch_warnings(action="ignore"):  # about out-of-vocabulary words
            python_rankings = [[key for key, _ in model.similar_documents(text=query)] for query in queries]
        yield [name, format_ndcg(page_rankings), format_ndcg(python_rankings)]


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as driver:
        directory = Path(sys.argv[1] if sys.argv[1:] else temp_directory)
        directory.mkdir(parents=True, exist_ok=True)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        for measure in measure_speed, measure_quality:
            print(*(f"| {' | '.join(row)} |" for row in measure(browser, directory)), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
