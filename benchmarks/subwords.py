"""Compare subword vectors with fastText, which must be installed.

    python benchmarks/subwords.py [race] [defaults] [queries]

fastText takes ten minutes on wiki8, so Firth's result is the mean of one run before it and one after it.
"""

import struct
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

import numpy as np
from defaults import ENGLISH_DATASETS, GERMAN_DATASETS, METRIC_NAMES, compute_scores
from harness import (
    WORKERS,
    get_corpus_path,
    get_temp_directory,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    time_call,
    time_median,
)

import firth

FASTTEXT_SETTINGS = {"architecture": "skipgram", "window": 5, "negative": 5, "ns_exponent": 0.5, "sample": 1e-4}
FASTTEXT_SETTINGS |= {"epochs": 5, "alpha": 0.05, "own_share": 0}
PRINT_PEAK_MEMORY = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def train_model(corpus: Path, output: Path, settings: dict | None) -> None:
    if settings is None:
        import fasttext

        fasttext.train_unsupervised(str(corpus), thread=WORKERS, verbose=0).save_model(str(output))
    else:
        firth.Word2Vec(corpus, subwords=True, workers=WORKERS, **settings).save(output)


def measure_training(corpus: Path, settings: dict | None, files: list[str]) -> list[float]:
    output = Path(get_temp_directory().name, "fasttext.bin" if settings is None else "model.firth")
    seconds, (_, peak_megabytes) = time_call(run_in_subprocess, train_model, corpus, output, settings)
    vectors = firth.Vectors.load(output)
    word_vectors = vectors.with_matrix(vectors.vectors)  # drops the n-grams, to score only in-vocabulary words
    return [seconds, peak_megabytes, *compute_scores(word_vectors, files)]


def compare_with_fasttext() -> None:
    corpus = get_corpus_path("wiki8.txt")
    before = measure_training(corpus, FASTTEXT_SETTINGS, ENGLISH_DATASETS)
    fasttext_result = measure_training(corpus, None, ENGLISH_DATASETS)
    after = measure_training(corpus, FASTTEXT_SETTINGS, ENGLISH_DATASETS)
    firth_result = list(map(mean, zip(before, after, strict=True)))
    print_header("At fastText's settings", "Seconds", "Speed-up", "Peak MB", *METRIC_NAMES)
    for name, (seconds, peak_megabytes, *dataset_scores) in ("fastText", fasttext_result), ("Firth", firth_result):
        print_row(
            name, f"{seconds:.1f}", f"{fasttext_result[0] / seconds:.1f}×", round(peak_megabytes), *dataset_scores
        )


def measure_defaults() -> None:
    for corpora, files, measures in (
        (("text/emma.txt", "movies.txt", "wiki8.txt"), ENGLISH_DATASETS, METRIC_NAMES),
        (("german/novels.txt",), GERMAN_DATASETS, ("Analogies", "SimLex", "WordSim")),
    ):
        print_header("`subwords=True`", "Seconds", "Peak MB", *measures)
        for name in corpora:
            seconds, peak_megabytes, *dataset_scores = measure_training(get_corpus_path(name), {}, files)
            print_row(name, f"{seconds:.1f}", round(peak_megabytes), *dataset_scores)


def make_random_words(count: int, seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    letters = rng.integers(ord("a"), ord("z") + 1, (count, 12), np.uint8)
    lengths = rng.integers(6, 13, count)
    words = [bytes(word[:length]).decode() for word, length in zip(letters, lengths, strict=True)]
    return list(dict.fromkeys(words))


def write_random_model(path: Path, words: list[str], buckets: int = 1_500_000, vector_size: int = 300) -> None:
    """Write random weights in fastText's binary format: header, vocabulary, input matrix and output matrix."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(struct.pack("<14id", 793712314, 12, vector_size, 5, 5, 5, 5, 1, 2, 2, buckets, 3, 6, 100, 1e-4))
        file.write(struct.pack("<3i2q", len(words), len(words), 0, 10 * len(words), -1))
        file.writelines(word.encode() + struct.pack("<xqx", 10) for word in words)
        for row_count in len(words) + buckets, len(words):
            file.write(struct.pack("<x2q", row_count, vector_size))
            for start in range(0, row_count, 10_000):
                file.write(rng.random((min(10_000, row_count - start), vector_size), np.float32) - np.float32(0.5))


def measure_queries() -> None:
    import fasttext

    path = Path(get_temp_directory().name, "large.bin")
    write_random_model(path, make_random_words(100_000, 0))
    print_header(f"A model of {path.stat().st_size / 1e9:.1f} GB, and one unknown word", "Seconds", "Peak MB")
    for name, code in {
        "fastText": f"import fasttext; fasttext.load_model({str(path)!r}).get_word_vector('unseenword')",
        "Firth": f"import firth; firth.Vectors.load({str(path)!r})['unseenword']",
    }.items():
        runs = [time_call(subprocess.check_output, [sys.executable, "-c", code + PRINT_PEAK_MEMORY]) for _ in range(3)]
        print_row(name, f"{median(seconds for seconds, _ in runs):.2f}", round(int(runs[0][1]) * 1024 / 1e6))

    trained_vectors = firth.Word2Vec(get_corpus_path("movies.txt"), subwords=True, epochs=1).wv
    small_path = Path(get_temp_directory().name, "small.bin")
    trained_vectors.save(small_path, "fasttext-binary")
    words = [key + other[:2] for key in trained_vectors.index_to_key[:10_000] for other in make_random_words(10, 1)]
    print_header("100,000 unknown words, in seconds", "fastText", "Firth, as a list", "Firth, one by one")
    for name, file, vectors in (
        ("That model", path, firth.Vectors.load(path)),
        ("One of Firth's, 100 dimensions", small_path, trained_vectors),
    ):
        peer_model = fasttext.load_model(str(file))
        unknown_words = [word for word in words if word not in vectors]
        jobs = (
            lambda peer_model=peer_model, unknown_words=unknown_words: [
                peer_model.get_word_vector(word) for word in unknown_words
            ],
            lambda vectors=vectors, unknown_words=unknown_words: vectors.gather(unknown_words, skip_unknown=True),
            lambda vectors=vectors, unknown_words=unknown_words: [
                vectors.gather(word, skip_unknown=True) for word in unknown_words[::10]
            ],
        )
        scales = 1, 1, 10  # the last job times a tenth of the words
        print_row(name, *(f"{time_median(job)[0] * scale:.2f}" for job, scale in zip(jobs, scales, strict=True)))


if __name__ == "__main__":
    parts = {"race": compare_with_fasttext, "defaults": measure_defaults, "queries": measure_queries}
    run_parts(parts, __doc__)
