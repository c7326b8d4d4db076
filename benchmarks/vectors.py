"""Time queries, vector files and evaluation against gensim and FAISS.

    python benchmarks/vectors.py [files] [search] [analogies] [large] [packed]

The vectors are random, and `large` writes 1.2 GB of them to the temporary directory.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import faiss
import numpy as np
from defaults import ENGLISH_DATASETS, METRIC_NAMES, compute_scores
from harness import (
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_parts,
    time_median,
    time_python_process,
)

from firth import Vectors, Word2Vec, evaluate
from firth.evaluation import datasets

COLUMNS = "Firth, ms", "Peer, ms", "Speed-up"


def compare_speed(
    title: str, firth_job: Callable[[], Any], peer_job: Callable[[], Any], results_match: Callable[..., bool]
) -> None:
    seconds, firth_result = time_median(firth_job)
    peer_seconds, peer_result = time_median(peer_job)
    if not results_match(firth_result, peer_result):
        sys.exit(f"{title}: Firth's result differs from the other library's.")
    print_row(title, f"{seconds * 1e3:,.1f}", f"{peer_seconds * 1e3:,.1f}", f"{peer_seconds / seconds:.1f}×")


def make_random_vectors(row_count: int, vector_size: int) -> Vectors:
    matrix = np.random.default_rng(0).standard_normal((row_count, vector_size), np.float32)
    matrix *= 0.2
    return Vectors([f"word{index}" for index in range(row_count)], matrix)


def are_vectors_equal(firth_vectors: Any, gensim_vectors: Any) -> bool:
    return firth_vectors.index_to_key == gensim_vectors.index_to_key and np.array_equal(
        firth_vectors.vectors, gensim_vectors.vectors
    )


def measure_files() -> None:
    print_header("Files, against gensim", *COLUMNS)
    for row_count, vector_size in (43_981, 300), (1_000, 100):
        firth_vectors = make_random_vectors(row_count, vector_size)
        gensim_vectors = firth_vectors.to_gensim()
        for file_type, name in ("text", "v.txt"), ("binary", "v.bin"):
            path = Path(get_temp_directory().name, name)
            binary = file_type == "binary"
            write = partial(gensim_vectors.save_word2vec_format, str(path), binary=binary)
            read = partial(gensim_vectors.load_word2vec_format, path, binary=binary)
            compare_speed(
                f"Write {row_count:,} × {vector_size}, {file_type}",
                partial(firth_vectors.save, path),
                write,
                lambda *_: True,
            )
            compare_speed(
                f"Read {row_count:,} × {vector_size}, {file_type}", partial(Vectors.load, path), read, are_vectors_equal
            )


def get_scores(rankings: list[list[tuple[Any, float]]]) -> list[list[float]]:
    return [[score for _, score in ranking] for ranking in rankings]


QUERIES: dict[str, Callable[[Any, list[Any]], Any]] = {
    "most_similar": lambda vectors, keys: get_scores([vectors.most_similar(key) for key in keys]),
    "similarity": lambda vectors, keys: [vectors.similarity(key, keys[0]) for key in keys],
    "wv[key]": lambda vectors, keys: [vectors[key] for key in keys],
}


def measure_search() -> None:
    print_header("Queries, against gensim", *COLUMNS)
    is_close = partial(np.allclose, atol=1e-5)
    for row_count in 2_000, 67_884:
        firth_vectors = make_random_vectors(row_count, 100)
        keys = firth_vectors.index_to_key[:2000]
        gensim_vectors = firth_vectors.to_gensim()
        for name, query in QUERIES.items():
            jobs = (partial(query, vectors, keys[:500]) for vectors in (firth_vectors, gensim_vectors))
            compare_speed(f"`{name}` 500 times in {row_count:,} × 100", *jobs, is_close)
    index = faiss.IndexFlatIP(100)
    unit_vectors = firth_vectors.get_normed_vectors()
    index.add(unit_vectors)
    compare_speed(
        "Top 10 for 2,000 words in 67,884 × 100, against FAISS's flat index",
        partial(firth_vectors.neighbors, keys),
        partial(index.search, unit_vectors[:2000], 11),  # each word's first result is the word itself
        lambda a, b: is_close(get_scores(a), b[0][:, 1:]),
    )


def measure_analogies() -> None:
    path = get_data_path("eval/questions-words.txt")
    random_vectors = make_random_vectors(67_884, 100)
    pairs = dict.fromkeys((item[0].lower(), item[1].lower()) for item in datasets.read_dataset(path).words)
    word_rows = {word: index for index, word in enumerate(dict.fromkeys(word for pair in pairs for word in pair))}
    matrix = random_vectors.vectors.copy()
    for first, second in pairs:  # correlate related words, so that the accuracy is above zero
        matrix[word_rows[second]] += 0.7 * matrix[word_rows[first]]
    firth_vectors = Vectors([*word_rows, *random_vectors.index_to_key[len(word_rows) :]], matrix)
    print_header("Evaluation, against gensim", *COLUMNS)
    compare_speed(
        "Google's analogies over 67,884 × 100",
        partial(evaluate, firth_vectors, path),
        partial(firth_vectors.to_gensim().evaluate_word_analogies, path),
        lambda a, b: a[0].score == b[0] > 0,
    )


def measure_large_files() -> None:
    print_header("Whole command", "Seconds")
    path = Path(get_temp_directory().name, "v.firth")
    for row_count, vector_size in (67_884, 100), (1_000_000, 300):
        make_random_vectors(row_count, vector_size).save(path)
        seconds = median(time_python_process("-m", "firth", "similar", path, f"word{row_count - 1}") for _ in range(5))
        print_row(f"`firth similar` on {row_count:,} × {vector_size}", seconds)


def measure_quantization() -> None:
    vectors = Word2Vec(get_corpus_path("wiki8.txt"), architecture="cbow").wv
    path = Path(get_temp_directory().name, "p.firth")
    print_header("Saved as", "MB", "`most_similar`, ms", *METRIC_NAMES)
    for dtype in "float32", "float16", "int8":
        vectors.save(path, dtype=dtype)
        stored = Vectors.load(path)
        seconds = time_median(lambda stored=stored: [stored.most_similar(key) for key in stored.index_to_key[:100]])[0]
        print_row(
            dtype, f"{path.stat().st_size / 1e6:.1f}", f"{10 * seconds:.1f}", *compute_scores(stored, ENGLISH_DATASETS)
        )


if __name__ == "__main__":
    parts = {
        "files": measure_files,
        "search": measure_search,
        "analogies": measure_analogies,
        "large": measure_large_files,
        "packed": measure_quantization,
    }
    run_parts(parts, __doc__)
