"""Measure long and large runs.

    python benchmarks/scale.py [billion] [documents] [replicas] [others] [memory] [serial] [kills]

`billion` writes a text file of 6 GB to the temporary directory.
"""

import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    WORKERS,
    compute_word_scores,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    time_call,
)
from synthetic import write_text

import firth
from firth.storage.store import Store

WORD_COUNT = 1_200_000
REPLICA_SETTINGS = {"architecture": "skipgram", "alpha": 0.05, "sample": 1e-4, "epochs": 5}


def train_one_epoch(path: Path) -> tuple[float, float, int]:
    read_seconds, corpus = time_call(firth.Corpus, path, workers=WORKERS)
    model = firth.Word2Vec(corpus, architecture="skipgram", epochs=1, workers=WORKERS)
    model.save(path.with_suffix(".firth"))
    return read_seconds, model.history[0].seconds, len(model.wv)


def measure_billion_tokens() -> None:
    print_header("Tokens", "Words", "Reading, s", "One epoch, s", "ns a token", "Weights, MB", "Peak MB")
    path = Path(get_temp_directory().name, "large.txt")
    for token_count in 10**8, 10**9:
        write_text(path, token_count, WORD_COUNT)
        (read_seconds, seconds, word_count), peak_megabytes = run_in_subprocess(train_one_epoch, path)
        print_row(
            f"{token_count:,}",
            f"{word_count:,}",
            f"{read_seconds:.0f}",
            f"{seconds:.0f}",
            f"{seconds / token_count * 1e9:.0f}",
            f"{word_count * 800 / 1e6:.0f}",
            f"{peak_megabytes:,.0f}",
        )
    path.unlink()


def train_and_count_weight_bytes(model_type: str, path: Path) -> int:
    model = getattr(firth, model_type)(path, tokenizer="whitespace", epochs=1, workers=WORKERS)
    row_bytes = 400  # 100 float32 components
    return row_bytes * (len(model.dv) + 2 * len(model.wv))


def measure_documents() -> None:
    path = Path(get_temp_directory().name, "million.txt")
    np.savetxt(path, np.random.default_rng(0).zipf(1.2, (10**6, 8)) % 50_000, "w%d")
    print_header("A million documents of eight words", "Weights, MB", "Peak MB")
    for model_type in "Spherical", "Doc2Vec":
        weight_bytes, peak_megabytes = run_in_subprocess(train_and_count_weight_bytes, model_type, path)
        print_row(model_type, round(weight_bytes / 1e6), round(peak_megabytes))


def measure_replicas() -> None:
    corpus = firth.Corpus(get_corpus_path("wiki8.txt"))
    print_header("Skip-gram on wiki8", "Analogies", "MEN")
    print_row("One shared model", *compute_word_scores(firth.Word2Vec(corpus, workers=WORKERS, **REPLICA_SETTINGS).wv))
    for workers in 8, 32:
        print_row(
            f"{workers} replicas",
            *compute_word_scores(firth.Word2Vec(corpus, workers=workers, seed=1, **REPLICA_SETTINGS).wv),
        )


def measure_other_replica_models() -> None:
    corpus = firth.Corpus(get_corpus_path("wiki8.txt"))
    print_header("Analogies and MEN", "One shared model", "Replicas", "Merged")
    shared_options = {"workers": WORKERS}
    cases = [
        ("CBOW", corpus, 8, {"architecture": "cbow", "epochs": 2}),
        ("NCE", corpus, 8, {"loss": "nce", "epochs": 2}),
        ("Hierarchical softmax", corpus, 8, {"loss": "hierarchical", "epochs": 1}),
        (
            "Skip-gram, 20 epochs on a million tokens",
            corpus.take(range(1_000)),
            40,
            {"architecture": "skipgram", "epochs": 20},
        ),
    ]
    for name, case_corpus, workers, settings in cases:
        replica_options = {"workers": workers, "seed": 1}
        models = (
            firth.Word2Vec(case_corpus, **options, **settings).wv for options in (shared_options, replica_options)
        )
        shared_scores, merged_scores = ("{:.3f}, {:.3f}".format(*compute_word_scores(vectors)) for vectors in models)
        print_row(name, shared_scores, workers, merged_scores)
    news = firth.Corpus(get_corpus_path("news20.txt"))
    models = (firth.Spherical(news, epochs=10, **options) for options in (shared_options, {"workers": 8, "seed": 1}))
    results = (firth.evaluate_documents(model, get_data_path("news20.labels"), train=11_314) for model in models)
    shared_scores, merged_scores = (
        f"{result['kmeans']['nmi']:.3f}, {result['knn']['macro_f1']:.3f}" for result in results
    )
    print_row("Spherical on 20 Newsgroups: NMI and F1", shared_scores, 8, merged_scores)


def train_first_epoch(path: Path, settings: dict[str, Any]) -> None:
    firth.Word2Vec(path, callback=lambda _: True, **settings)


def measure_memory() -> None:
    print_header("Peak MB on wiki8, default settings", "Racing", "Seeded")
    for workers in 2, 64:
        peaks = (
            run_in_subprocess(train_first_epoch, get_corpus_path("wiki8.txt"), {"workers": workers, "seed": seed})[1]
            for seed in (None, 1)
        )
        print_row(f"{workers} workers", *(f"{peak_megabytes:.0f}" for peak_megabytes in peaks))


def measure_serial_fraction() -> None:
    """Measure the serial fraction of a default run's CPU time."""
    print_header("A default run on wiki8", "Processor seconds", "Reading", "Main thread afterwards")
    path = get_corpus_path("wiki8.txt")
    for name, seed in ("Racing", None), ("Seeded", 1):
        start = time.process_time()
        corpus = firth.Corpus(path, workers=WORKERS)
        read_seconds = time.process_time() - start
        thread_start = time.thread_time()
        firth.Word2Vec(corpus, architecture="skipgram", workers=WORKERS, seed=seed)
        main_thread_seconds = time.thread_time() - thread_start
        total_seconds = time.process_time() - start
        print_row(
            name,
            f"{total_seconds:.1f}",
            f"{read_seconds / total_seconds:.1%}",
            f"{main_thread_seconds / total_seconds:.1%}",
        )


def measure_crash_recovery() -> None:
    """Kill a checkpointed run 20 times, resume it, and compare the result with an uninterrupted run."""
    directory = Path(get_temp_directory().name, "run")
    rng = np.random.default_rng(0)
    output = directory.with_name("killed.firth")
    command = [sys.executable, "-m", "firth"]
    flags = ["--checkpoint-seconds", "0.02"]
    arguments = [
        "train",
        get_corpus_path("movies.txt"),
        "-o",
        output,
        "--checkpoint",
        directory,
        "--seed=1",
        "--workers=2",
        "--epochs=30",
    ]
    interrupted_save_count = 0
    for _ in range(20):
        with subprocess.Popen([*command, *arguments, *flags], stderr=subprocess.PIPE, text=True) as process:
            next(message for message in process.stderr or () if message.startswith("Settings"))
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert np.isfinite(firth.load(directory).wv.vectors).all()
        interrupted_save_count += len(list(directory.iterdir())) > 2
        arguments = ["resume", directory]
    run_state = Store(directory / "checkpoint.firth")["run"]["standing"]
    subprocess.run([*command, *arguments], check=True, capture_output=True)
    uninterrupted_model = firth.Word2Vec(get_corpus_path("movies.txt"), seed=1, workers=2, epochs=30)
    print_header("Kills", "During a save", "Epochs done by the last", "Identical to an unbroken run")
    print_row(
        20,
        interrupted_save_count,
        f"{run_state['done'] / run_state['rounds']:.1f} of 30",
        np.array_equal(firth.load(output).wv.vectors, uninterrupted_model.wv.vectors),
    )


if __name__ == "__main__":
    parts = {
        "billion": measure_billion_tokens,
        "documents": measure_documents,
        "replicas": measure_replicas,
        "others": measure_other_replica_models,
        "memory": measure_memory,
        "serial": measure_serial_fraction,
        "kills": measure_crash_recovery,
    }
    run_parts(parts, __doc__)
