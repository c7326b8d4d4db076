"""Compare the speed of this checkout with another, in alternating runs.

    python benchmarks/against.py OTHER_CHECKOUT [PART...]

The parts are files, training and million. Each run is a new process. Each checkout reads only the Firth files
that it wrote.
"""

import csv
import sys
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from harness import (
    WORKERS,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    time_python_process,
)
from synthetic import write_topic_corpus
from training import CBOW, SKIPGRAM

import firth

THIS_CHECKOUT = Path(__file__).parent.parent
WORKER_SETTINGS = {"workers": WORKERS}


def order_checkouts(run: int) -> list[Path]:
    """Alternate which checkout runs first, so that drift in the machine's speed affects both equally."""
    return [OTHER_CHECKOUT, THIS_CHECKOUT] if run % 2 else [THIS_CHECKOUT, OTHER_CHECKOUT]


def compare_script(title: str, code: str, run_count: int) -> None:
    """Time `code` in both checkouts. In it, {} is replaced by a separate output directory for each checkout."""
    times: dict[Path, list[float]] = {OTHER_CHECKOUT: [], THIS_CHECKOUT: []}
    for run in range(1 + run_count):  # run 0 warms the caches
        for checkout in order_checkouts(run):
            directory = Path(get_temp_directory().name, "this" if checkout == THIS_CHECKOUT else "other")
            directory.mkdir(exist_ok=True)
            script = f"import firth, numpy as np; from firth.cli import run; {code.replace('{}', str(directory))}"
            times[checkout].append(time_python_process("-c", script, PYTHONPATH=str(checkout / "src")))
    other_seconds, this_seconds = (median(durations[1:]) for durations in times.values())
    print_row(title, other_seconds, this_seconds, f"{this_seconds / other_seconds - 1:+.1%}")


def measure_files() -> None:
    wiki_path = get_corpus_path("wiki8.txt")
    raw_path = get_corpus_path("text/wikipedia-raw.txt")
    csv_path = Path(get_temp_directory().name, "raw.csv")
    with csv_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(raw_path.read_text("utf-8").split("\n"))])
    model = firth.Word2Vec(wiki_path, epochs=1)
    for name in "v.txt", "v.bin":
        model.wv.save(Path(get_temp_directory().name, name))
    matrix_path = Path(get_temp_directory().name, "million.npy")
    np.save(matrix_path, np.random.default_rng(0).random((10**6, 300), np.float32))
    print_header("Job", "The other, s", "This, s", "Change")
    compare_script("Read Alice", f"firth.Corpus('{get_data_path('text/alice.txt')}')", 15)
    compare_script("Read raw Wikipedia", f"firth.Corpus('{raw_path}')", 15)
    compare_script("Read it as CSV", f"firth.Corpus('{csv_path}')", 15)
    compare_script("Read wiki8 and save its ids", f"firth.Corpus('{wiki_path}').save('{{}}/c')", 15)
    compare_script("Open those", "firth.Corpus('{}/c')", 15)
    compare_script(
        "Train an epoch on those, and save", "firth.Word2Vec('{}/c', architecture='skipgram', epochs=1).save('{}/m')", 3
    )
    compare_script("Open that model and save it again", "firth.load('{}/m').save('{}/again')", 15)
    compare_script("`firth similar` on it", "run(['similar', '{}/m', 'king'])", 25)
    compare_script("Export it as text", "run(['export', '{}/m', '{}/v.txt'])", 15)
    compare_script("Read word2vec text", f"firth.Vectors.load('{get_temp_directory().name}/v.txt')", 15)
    compare_script("Read word2vec binary", f"firth.Vectors.load('{get_temp_directory().name}/v.bin')", 15)
    keys = "list(map(str, range(10**6)))"
    code = f"firth.Vectors({keys}, np.load('{matrix_path}', 'r')).save('{{}}/million')"
    compare_script("Save 1,000,000 × 300", code, 3)
    compare_script("`firth similar` on those", "run(['similar', '{}/million', '7'])", 15)


def compare_training(title: str, corpus: Path, settings: dict[str, Any]) -> None:
    times: dict[Path, list[float]] = {OTHER_CHECKOUT: [], THIS_CHECKOUT: []}
    output = Path(get_temp_directory().name, "trained.firth")
    for run in range(6):  # run 0 warms the caches, on a small corpus
        for checkout in order_checkouts(run):
            source = corpus if run else get_corpus_path("movies.txt")
            script = f"import firth; firth.Word2Vec('{source}', **{settings}).wv.save('{output}')"
            output.unlink(missing_ok=True)
            times[checkout].append(time_python_process("-c", script, PYTHONPATH=str(checkout / "src")))
    other_seconds, this_seconds = (median(durations[1:]) for durations in times.values())
    print_row(title, f"{other_seconds:.1f}", f"{this_seconds:.1f}", f"{other_seconds / this_seconds:.2f}×")


def measure_training() -> None:
    print_header("wiki8", "The other, s", "This, s", "Speed-up")
    for overrides in {}, {"loss": "hierarchical"}:
        for settings in SKIPGRAM, CBOW:
            compare_training(
                f"{settings['architecture']} {overrides or ''}",
                get_corpus_path("wiki8.txt"),
                settings | overrides | WORKER_SETTINGS,
            )


def measure_large_vocabulary() -> None:
    path = write_topic_corpus(10**6, 1000, 10**7)
    settings = SKIPGRAM | WORKER_SETTINGS | {"min_count": 1, "epochs": 1}
    print_header("A million words in 11 million tokens, one epoch", "The other, s", "This, s", "Speed-up")
    for size in 100, 300:
        compare_training(f"{size} dimensions", path, settings | {"vector_size": size})


if __name__ == "__main__":
    PARTS = {"files": measure_files, "training": measure_training, "million": measure_large_vocabulary}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(__doc__)
    OTHER_CHECKOUT = Path(sys.argv[1]).resolve()
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
