"""Time a sample of many settings and corpora against gensim, and against fastText without subwords if it is installed.

    python benchmarks/grid.py [SEED]

Every value of every axis occurs in at least one configuration, and SEED determines the combinations. Each corpus is
sized to take gensim several seconds. Times cover reading and training, and exclude imports except in the last two rows.
Quality is the topic purity on the synthetic corpus.
"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    REFERENCE_SETTINGS,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    time_median,
    time_python_process,
    to_fasttext_options,
    to_gensim_options,
    warm_up,
)
from synthetic import compute_purity, write_topic_corpus

import firth

# By vocabulary size, chosen so that one short epoch can learn the topics.
TOPIC_PROBABILITIES = {500: 0.25, 30_000: 0.5, 10**6: 1}
AXES: dict[str, list[Any]] = {
    "vector_size": [32, 100, 128, 300],
    "window": [2, 5, 15],
    "negative": [1, 5, 20],
    "architecture": ["skipgram", "cbow"],
    "loss": ["negative", "hierarchical", "nce", "negative"],
    "workers": [1, 2],
    "words": list(TOPIC_PROBABILITIES),
    "length": [5, 1_000, 100_000],
}
CONFIGURATION_COUNT = 16


def time_gensim(path: Path, settings: dict[str, Any]) -> tuple[float, firth.Vectors]:
    from gensim.models import Word2Vec

    seconds, model = time_median(lambda: Word2Vec(corpus_file=str(path), **to_gensim_options(settings)))
    return seconds, firth.Vectors.from_gensim(model)


def time_fasttext(path: Path, settings: dict[str, Any], timeout: float) -> float | None:
    """Return the training time, or None after `timeout` seconds: some inputs take fastText many minutes."""
    call = f"fasttext.train_unsupervised({str(path)!r}, **{to_fasttext_options(settings)})"
    script = f"import fasttext, time; start = time.time(); {call}; print(time.time() - start)"
    try:
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return None
    return float(process.stdout)


def time_firth(path: Path, settings: dict[str, Any]) -> tuple[float, firth.Vectors]:
    return time_median(lambda: firth.Word2Vec(path, tokenizer="whitespace", **settings).wv)


def measure_configuration(
    title: str, path: Path, settings: dict[str, Any], process_seconds: tuple[float, float] | None = None
) -> None:
    """Print one row. `process_seconds` holds Firth's and gensim's times if they were already measured."""
    vectors = peer_vectors = peer_seconds = None
    if process_seconds:
        firth_seconds, peer_seconds = process_seconds
    else:
        firth_seconds, vectors = time_firth(path, settings)
        if settings["loss"] != "softmax":  # gensim has no softmax. For NCE, it uses negative sampling
            peer_seconds, peer_vectors = time_gensim(path, settings)
    quality = [compute_purity(result) if path.name == "generated.txt" else "" for result in (vectors, peer_vectors)]
    setting_cells = [f"{settings['architecture']}, {settings['loss']}", settings["vector_size"], settings["window"]]
    setting_cells += [settings["negative"] if settings["loss"] in ("negative", "nce") else "", settings["workers"]]
    fasttext_cell = ""
    timeout = max(3, 3 * firth_seconds + 0.5)
    if find_spec("fasttext"):
        seconds = time_fasttext(path, settings, timeout)
        fasttext_cell = f"{seconds / firth_seconds:.1f}×" if seconds else f"over {(timeout - 0.5) / firth_seconds:.0f}×"
    gensim_cells = (f"{peer_seconds:.2f}", f"{peer_seconds / firth_seconds:.1f}×") if peer_seconds else ("", "")
    print_row(title, *setting_cells, f"{firth_seconds:.2f}", *gensim_cells, fasttext_cell, *quality)


def measure_random_configurations(seed: int) -> None:
    rng = np.random.default_rng(seed)
    columns = {
        name: [values[index % len(values)] for index in rng.permutation(CONFIGURATION_COUNT)]
        for name, values in AXES.items()
    }
    for values in zip(*columns.values(), strict=True):
        settings = dict(zip(columns, values, strict=True), epochs=1, min_count=1, sample=1e-3, alpha=0.025)
        word_count = settings.pop("words")
        line_length = settings.pop("length")
        path = write_topic_corpus(
            word_count,
            line_length,
            estimate_token_count(settings, word_count, line_length),
            TOPIC_PROBABILITIES[word_count],
        )
        measure_configuration(f"{word_count:,} words, lines of {line_length:,}", path, settings)


def estimate_token_count(settings: dict[str, Any], word_count: int, line_length: int) -> int:
    """Estimate the number of tokens that gensim trains on in ten seconds."""
    output_row_count = np.log2(word_count) * 0.7 if settings["loss"] == "hierarchical" else 1 + settings["negative"]
    input_row_count = min(settings["window"] + 1, line_length - 1)
    dot_product_count = (
        input_row_count * output_row_count
        if settings["architecture"] == "skipgram"
        else input_row_count / 2 + output_row_count + 4
    )
    token_count = 2.5e10 * settings["workers"] / dot_product_count / (settings["vector_size"] + 100)
    return int(np.clip(token_count * (2 if word_count < 1000 else 1), 100_000, 2e6 if word_count == 10**6 else 1.2e7))


def measure_fixed_configurations() -> None:
    alice = get_data_path("text/alice.txt")
    sample_path = Path(get_temp_directory().name, "part.txt")
    with get_corpus_path("wiki8.txt").open() as file:
        sample_path.write_text("".join(line for line, _ in zip(file, range(3_000), strict=False)))
    base_settings = REFERENCE_SETTINGS | {"architecture": "skipgram", "loss": "negative", "alpha": 0.025, "workers": 2}
    for overrides in (
        {},
        {"architecture": "cbow", "workers": 1},
        {"loss": "softmax"},
        {"loss": "softmax", "architecture": "cbow"},
    ):
        measure_configuration("Alice", alice, base_settings | overrides)
    single_epoch_settings = base_settings | {"epochs": 1}
    measure_configuration("3 million tokens of wiki8", sample_path, single_epoch_settings)
    for title, path, settings in (
        ("The same, whole command", sample_path, single_epoch_settings),
        ("Alice, whole command", alice, base_settings),
    ):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        firth_seconds = time_python_process(
            "-m", "firth", "train", path, "-o", Path(get_temp_directory().name, "m"), *flags
        )
        options = to_gensim_options(settings)
        script = f"import gensim; gensim.models.Word2Vec(corpus_file={str(path)!r}, **{options})"
        measure_configuration(title, path, settings, (firth_seconds, time_python_process("-c", script)))


if __name__ == "__main__":
    warm_up()
    result_columns = "Firth, s", "gensim, s", "Speed-up", "fastText", "Purity: Firth", "gensim"
    print_header("Corpus", "Model", "Size", "Window", "Negative", "Threads", *result_columns)
    measure_random_configurations(int(sys.argv[1]) if sys.argv[1:] else 0)
    measure_fixed_configurations()
