"""Benchmark event logs and graphs.

    python benchmarks/sequences.py [retail] [log] [histories] [blogcatalog] [pecanpy] [large]

PecanPy needs a separate environment. Set PECANPY to the path of its executable.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import (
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
)
from pyarrow import csv

import firth

COLUMNS = {"column": "item", "group_by": "invoice", "order_by": "time"}


def measure_retail() -> None:
    report = firth.evaluate_recommendations(get_data_path("sessions/retail.csv.xz"), **COLUMNS)
    print_header(f"{report.cases:,} held-out events", "Hit rate at 10", "NDCG")
    for method, score in report.scores.items():
        print_row(method, *score)


def read_with_firth(path: Path) -> int:
    return len(firth.Corpus(path, **COLUMNS))


def read_with_pandas(path: Path) -> int:
    import pandas as pd

    table = pd.read_csv(path, dtype={"item": str}, parse_dates=["time"])
    return len(table.sort_values("time", kind="stable").groupby("invoice", sort=False)["item"].agg(list))


def measure_event_log() -> None:
    rng = np.random.default_rng(0)
    path = Path(get_temp_directory().name, "log.csv")
    event_count = 10**7
    times = (1_700_000_000 + rng.integers(3 * 10**7, size=event_count)).astype("M8[s]")
    items = np.char.add("sku", (rng.zipf(1.2, event_count) % 50_000).astype(str))
    csv.write_csv(pa.table({"invoice": rng.integers(10**6, size=event_count), "time": times, "item": items}), path)
    print_header("Ten million unsorted events, from CSV", "Seconds", "Peak MB")
    for name, job in ("pandas", read_with_pandas), ("Firth", read_with_firth):
        seconds, (_, peak_megabytes) = time_call(run_in_subprocess, job, path)
        print_row(name, f"{seconds:.1f}", round(peak_megabytes))


def time_recommendations() -> tuple[float, float]:
    rng = np.random.default_rng(0)
    model = firth.Word2Vec(rng.integers(50_000, size=(100_000, 10)), epochs=1, min_count=1)
    histories = rng.integers(50_000, size=(100_000, 5)).tolist()
    queries = model.wv.vectors[rng.integers(50_000, size=1000)]
    scores = np.empty((1000, len(model.wv)), np.float32)
    matmul_seconds = time_call(lambda: [np.matmul(queries, model.cv.vectors.T, out=scores).size for _ in range(100)])[0]
    scores.resize(0, refcheck=False)  # free the buffer, so that it does not count toward the peak memory
    return matmul_seconds, time_call(model.recommend, histories)[0]


def measure_histories() -> None:
    (matmul_seconds, firth_seconds), peak_megabytes = run_in_subprocess(time_recommendations)
    print_header("Top ten among 50,000 items", "The matrix product alone, s", "`recommend`, s", "Ratio", "Peak MB")
    print_row(
        "100,000 histories",
        f"{matmul_seconds:.1f}",
        f"{firth_seconds:.1f}",
        f"{firth_seconds / matmul_seconds:.2f}",
        round(peak_megabytes),
    )


def compute_node_scores(vectors: firth.Vectors) -> list[float]:
    """Return micro and macro F1 under DeepWalk's protocol.

    Train on half of the nodes. For each other node, predict its top k labels, where k is its true label count.
    """
    from sklearn import linear_model, metrics, multiclass, preprocessing

    lines = get_data_path("graphs/blogcatalog.labels").read_text().splitlines()
    labels = preprocessing.MultiLabelBinarizer().fit_transform(map(str.split, lines))
    features = 3 * vectors.get_unit_vectors(vectors.get_rows(range(len(labels))))
    order = np.random.default_rng(0).permutation(len(labels))
    train_rows = order[: len(order) // 2]
    test_rows = order[len(order) // 2 :]
    classifier = multiclass.OneVsRestClassifier(linear_model.LogisticRegression()).fit(
        features[train_rows], labels[train_rows]
    )
    ranks = (-classifier.decision_function(features[test_rows])).argsort().argsort()
    predictions = ranks < labels[test_rows].sum(axis=1, keepdims=True)
    return [
        metrics.f1_score(labels[test_rows], predictions, average=average, zero_division=0)
        for average in ("micro", "macro")
    ]


def train_graph(*flags: object) -> list[object]:
    edges = get_corpus_path("graphs/blogcatalog.edges")
    output = Path(get_temp_directory().name, "graph.firth")
    seconds = time_python_process("-m", "firth", "train-graph", edges, "-o", output, "--vector-size", 128, *flags)
    return [seconds, *compute_node_scores(firth.Vectors.load(output))]


def measure_blogcatalog() -> None:
    firth.Corpus.from_graph([(1, 2)])
    print_header("BlogCatalog, 128 dimensions", "Seconds", "Micro F1", "Macro F1")
    print_row("Firth's defaults", *train_graph())


def measure_pecanpy() -> None:
    """Run both with PecanPy's defaults (gensim's, for one epoch), and p = 0.25 and q = 4."""
    common_flags = ["--p", 0.25, "--q", 4, "--workers", WORKERS]
    output = Path(get_temp_directory().name, "pecanpy.txt")
    edges = get_corpus_path("graphs/blogcatalog.edges")
    command = [
        os.environ["PECANPY"],
        "--input",
        edges,
        "--output",
        output,
        "--mode",
        "SparseOTF",
        "--delimiter",
        " ",
        *common_flags,
    ]
    print_header("BlogCatalog, 10 walks of 80", "Seconds", "Micro F1", "Macro F1")
    seconds = time_call(subprocess.run, list(map(str, command)), check=True, capture_output=True)[0]
    print_row("PecanPy", seconds, *compute_node_scores(firth.Vectors.load(output)))
    print_row(
        "Firth",
        *train_graph(*common_flags, "--walks", 10, "--window", 10, "--epochs", 1, "--negative", 5, "--sample", 1e-3),
    )


def walk_and_train(path: Path) -> tuple[float, float]:
    seconds, walks = time_call(firth.Corpus.from_graph, path, walks=2, p=0.5, q=2)
    return seconds, time_call(firth.Word2Vec, walks, vector_size=128, epochs=1)[0]


def measure_large_graph() -> None:
    rng = np.random.default_rng(0)
    path = Path(get_temp_directory().name, "large.csv")
    endpoints = (10**6 * rng.random((2, 2 * 10**7), np.float32) ** np.float32([[1], [2]])).astype(np.int32)
    csv.write_csv(pa.table({"source": endpoints[0], "target": endpoints[1]}), path)
    print_header("Two walks from each node, and one epoch", "Reading and walking, s", "Training, s", "Peak MB")
    seconds, peak_megabytes = run_in_subprocess(walk_and_train, path)
    print_row("A million nodes, 20 million edges", *map(round, seconds), round(peak_megabytes))


if __name__ == "__main__":
    parts = {
        "retail": measure_retail,
        "log": measure_event_log,
        "histories": measure_histories,
        "blogcatalog": measure_blogcatalog,
        "pecanpy": measure_pecanpy,
        "large": measure_large_graph,
    }
    run_parts(parts, __doc__)
