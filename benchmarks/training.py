"""Run Firth and gensim side by side, from a text file to vectors, and print time, peak memory and quality.

    python benchmarks/training.py [skipgram] [cbow] [skipgram-hs] [cbow-hs] [seeded] [million] [lists] [start]

Each run is a new process with two threads, and its time includes imports and saving. The machine's speed may drift
during gensim's run of several minutes, so Firth's result is the mean of one run before it and two after it.
"""

import tempfile
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from defaults import ENGLISH_DATASETS, METRIC_NAMES, compute_scores
from harness import (
    REFERENCE_SETTINGS,
    WORKERS,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    time_call,
    time_python_process,
    to_fasttext_options,
    to_gensim_options,
)
from synthetic import write_topic_corpus

import firth

SKIPGRAM = REFERENCE_SETTINGS | {"architecture": "skipgram", "alpha": 0.025}
CBOW = REFERENCE_SETTINGS | {"architecture": "cbow", "alpha": 0.05}
SEEDED = {"seed": 1}
HIERARCHICAL = {"loss": "hierarchical"}


def train_firth(corpus: Path, settings: dict[str, Any], output: Path) -> None:
    firth.Word2Vec(corpus, workers=WORKERS, **settings).wv.save(output)


def train_gensim(corpus: Path, settings: dict[str, Any], output: Path) -> None:
    from gensim.models import Word2Vec

    model = Word2Vec(corpus_file=str(corpus), workers=WORKERS, **to_gensim_options(settings))
    model.wv.save_word2vec_format(str(output), binary=True)


def measure_training(train_function: Any, settings: dict[str, Any]) -> list[float]:
    output = Path(get_temp_directory().name, "vectors.bin")
    seconds, (_, megabytes) = time_call(
        run_in_subprocess, train_function, get_corpus_path("wiki8.txt"), settings, output
    )
    return [seconds, megabytes, *compute_scores(firth.Vectors.load(output), ENGLISH_DATASETS)]


def compare_with_gensim(title: str, settings: dict[str, Any], variants: dict[str, dict[str, Any]]) -> None:
    before = measure_training(train_firth, settings)
    gensim_result = measure_training(train_gensim, settings)
    after = [measure_training(train_firth, settings) for _ in range(2)]
    results = {"gensim": gensim_result, "Firth": list(map(mean, zip(before, *after, strict=True)))}
    results |= {
        f"Firth, {name}": measure_training(train_firth, settings | overrides) for name, overrides in variants.items()
    }
    print_header(title, "Seconds", "Speed-up", "Peak MB", *METRIC_NAMES)
    for name, (seconds, megabytes, *dataset_scores) in results.items():
        print_row(name, f"{seconds:.1f}", f"{gensim_result[0] / seconds:.1f}×", f"{megabytes:.0f}", *dataset_scores)


def time_scripts(*scripts: str, run_count: int) -> list[float]:
    """Run the scripts in alternation, each in a new process, and return the median seconds of each."""
    times = [[time_python_process("-c", script) for script in scripts] for _ in range(run_count)]
    return list(map(median, zip(*times, strict=True)))


def make_training_script(corpus: Path, settings: dict[str, Any]) -> str:
    return f"import firth; firth.Word2Vec({str(corpus)!r}, workers={WORKERS}, **{settings})"


def measure_seeding() -> None:
    print_header("wiki8, medians of five", "Unseeded, s", "Seeded, s", "Share of the speed")
    for settings in SKIPGRAM, CBOW:
        scripts = [
            make_training_script(get_corpus_path("wiki8.txt"), settings | overrides) for overrides in ({}, SEEDED)
        ]
        unseeded_seconds, seeded_seconds = time_scripts(*scripts, run_count=5)
        print_row(
            settings["architecture"],
            f"{unseeded_seconds:.1f}",
            f"{seeded_seconds:.1f}",
            f"{unseeded_seconds / seeded_seconds:.0%}",
        )


def measure_large_vocabulary() -> None:
    """Compare with fastText, which must be installed, with subwords disabled."""
    path = write_topic_corpus(10**6, 1000, 10**7)
    print_header("A million words in 11 million tokens, one epoch", "fastText, s", "Firth, s", "Speed-up")
    for vector_size in 100, 300:
        settings = SKIPGRAM | {"min_count": 1, "epochs": 1, "vector_size": vector_size}
        options = to_fasttext_options(settings | {"workers": WORKERS})
        call = f"fasttext.train_unsupervised({str(path)!r}, **{options})"
        peer_seconds, firth_seconds = time_scripts(
            f"import fasttext; {call}", make_training_script(path, settings), run_count=1
        )
        print_row(
            f"{vector_size} dimensions",
            f"{peer_seconds:.1f}",
            f"{firth_seconds:.1f}",
            f"{peer_seconds / firth_seconds:.1f}×",
        )


def measure_list_input() -> None:
    from gensim.models import Word2Vec

    with get_corpus_path("wiki8.txt").open() as file:
        lines = [line.split() for line, _ in zip(file, range(3_000), strict=False)]
    item_ids = np.random.default_rng(0).zipf(1.2, (10**6, 5)) % 50_000
    sessions = [[f"item{item_id}" for item_id in session] for session in item_ids.tolist()]
    print_header("From Python lists, skip-gram", "gensim, s", "Firth, s", "Speed-up")
    for name, corpus in ("3 million tokens of wiki8", lines), ("A million 5-token sequences", sessions):
        peer_seconds, _ = time_call(Word2Vec, corpus, workers=WORKERS, **to_gensim_options(SKIPGRAM))
        firth_seconds, _ = time_call(firth.Word2Vec, corpus, workers=WORKERS, **SKIPGRAM)
        print_row(name, f"{peer_seconds:.1f}", f"{firth_seconds:.1f}", f"{peer_seconds / firth_seconds:.1f}×")


def measure_startup() -> None:
    def time_command(*arguments: Any, **environment: str) -> float:
        return time_python_process("-m", "firth", *arguments, **environment)

    print_header("Command", "Seconds")
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "alice.firth")
        train_arguments = "train", get_data_path("text/alice.txt"), "-o", model, "--workers", WORKERS
        print_row(
            "`firth train` on Alice, compiling", f"{time_command(*train_arguments, NUMBA_CACHE_DIR=directory):.1f}"
        )
        print_row(
            "`firth train` on Alice, compiled", f"{time_command(*train_arguments, NUMBA_CACHE_DIR=directory):.1f}"
        )
        print_row("`firth --help`", f"{median(time_command('--help') for _ in range(5)):.2f}")
        print_row("`firth similar`", f"{median(time_command('similar', model, 'Alice') for _ in range(5)):.2f}")


PARTS = {
    "skipgram": partial(compare_with_gensim, "Skip-gram", SKIPGRAM, {"seeded": SEEDED, "NCE": {"loss": "nce"}}),
    "cbow": partial(compare_with_gensim, "CBOW", CBOW, {"seeded": SEEDED}),
    "skipgram-hs": partial(compare_with_gensim, "Skip-gram, hierarchical softmax", SKIPGRAM | HIERARCHICAL, {}),
    "cbow-hs": partial(compare_with_gensim, "CBOW, hierarchical softmax", CBOW | HIERARCHICAL, {}),
    "seeded": measure_seeding,
    "million": measure_large_vocabulary,
    "lists": measure_list_input,
    "start": measure_startup,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
