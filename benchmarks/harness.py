"""Shared benchmark utilities: data paths, timing, peak memory, scoring and Markdown tables."""

import lzma
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import psutil

import firth

WORKERS = 2
REFERENCE_SETTINGS = {"vector_size": 100, "window": 5, "negative": 5, "sample": 1e-3, "min_count": 5, "epochs": 5}


def get_data_path(name: str) -> Path:
    if not os.environ.get("FIRTH_DATA"):
        sys.exit("Set FIRTH_DATA to the data directory that docs/benchmarks.md describes.")
    return Path(os.environ["FIRTH_DATA"], name)


@cache
def get_temp_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def get_corpus_path(name: str) -> Path:
    """Return the path of a decompressed copy of the corpus `name` in FIRTH_DATA, creating it on first use."""
    path = Path(get_temp_directory().name, Path(name).name)
    if not path.exists():
        with lzma.open(get_data_path(f"{name}.xz")) as compressed_file, path.open("wb") as output_file:
            shutil.copyfileobj(compressed_file, output_file)
    return path


def get_peak_megabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    if sys.platform == "linux":  # getrusage would include the parent process's memory
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _run_with_peak_memory(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return job(*arguments), get_peak_megabytes()


def run_in_subprocess(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Run `job` in a new process. Return its result and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_run_with_peak_memory, job, *arguments).result()


def time_call(job: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """Return the wall-clock seconds and the result of one call of `job`."""
    start = time.perf_counter()
    result = job(*arguments, **options)
    return time.perf_counter() - start, result


def time_median(job: Callable[[], Any]) -> tuple[float, Any]:
    """Repeat `job` up to five times or for 1.5 s. Return the median seconds and the last result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1.5:
        seconds, result = time_call(job)
        times.append(seconds)
    return median(times), result


def time_python_process(*arguments: Any, **environment: str) -> float:
    """Return the wall-clock seconds of a Python process. Bytecode caching is enabled, as it is for a user."""
    command = [sys.executable, *map(str, arguments)]
    variables = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}
    return time_call(subprocess.run, command, env=variables, check=True, capture_output=True)[0]


def warm_up() -> None:
    """Fill the compile cache, and load the kernels into this process."""
    texts = [" ".join(f"w{word}" for word in range(start, start + 50)) for start in range(0, 1000, 50)] * 5
    for architecture, window in product(("skipgram", "cbow"), (1, 30)):
        for settings in {"loss": "hierarchical", "seed": 1}, {}:
            firth.Word2Vec(texts, epochs=1, workers=2, architecture=architecture, window=window, **settings)
    firth.Word2Vec(texts, epochs=1, workers=2, architecture="positional")
    firth.Word2Vec(texts, epochs=1, workers=2, subwords=True)
    firth.Doc2Vec(texts, epochs=1, workers=2).transform(texts)
    firth.Spherical(texts * 100, epochs=1, workers=2)  # large enough to use per-thread row replicas


def to_fasttext_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Translate Firth's settings to fastText's, with subwords disabled."""
    names = {"vector_size": "dim", "window": "ws", "negative": "neg", "epochs": "epoch", "min_count": "minCount"}
    names |= {"sample": "t", "workers": "thread", "architecture": "model", "alpha": "lr"}
    loss = {"hierarchical": "hs", "softmax": "softmax"}.get(settings.get("loss", ""), "ns")
    options = {names[name]: value for name, value in settings.items() if name in names}
    return options | {"maxn": 0, "bucket": 0, "loss": loss}


def to_gensim_options(settings: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in settings.items() if name not in ("architecture", "loss")}
    if "architecture" in settings:
        options["sg"] = int(settings["architecture"] == "skipgram")
    return options | ({"hs": 1, "negative": 0} if settings.get("loss") == "hierarchical" else {})


def compute_word_scores(vectors: firth.Vectors, *extra_datasets: str) -> list[float]:
    """Return the scores on Google's analogies (top 30,000 words), on MEN, and on each of `extra_datasets`."""
    analogy_score = firth.evaluate(vectors, get_data_path("eval/questions-words.txt"), restrict_vocab=30_000)[0].score
    paths = [get_data_path(f"eval/{name}.tsv") for name in ("men3000", *extra_datasets)]
    return [analogy_score, *(firth.evaluate(vectors, path)[0].score for path in paths)]


def print_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def print_row(*cells: Any) -> None:
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def run_parts(parts: dict[str, Callable[[], None]], usage: str | None) -> None:
    """Run the parts named on the command line, or all parts by default."""
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(usage)
    warm_up()
    for name in sys.argv[1:] or parts:
        parts[name]()
