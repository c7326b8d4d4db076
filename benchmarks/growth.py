"""Measure how time and memory scale on pathological inputs, at one size and at ten times that size.

    python benchmarks/growth.py [walks] [vectors] [row] [recommendations] [refusals]

Each run is a new process. Times are CPU times, excluding imports. Linear growth gives a ratio of 10 or less.
"""

import gzip
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from harness import WORKERS, get_temp_directory, print_header, print_row, run_in_subprocess, run_parts
from pyarrow import csv

import firth

Writer = Callable[[int], Path]
Job = Callable[[Path], Any]

HUB_SHAPES = ("star", "wheel", "joined hubs", "joined hubs, shared leaves", "bipartite core")
EVENT_COLUMNS = {"column": "item", "group_by": "user", "order_by": "time"}
ITEM_COUNT = 50_000


def write_table(name: str, **columns: np.ndarray) -> Path:
    path = Path(get_temp_directory().name, name)
    csv.write_csv(pa.table(columns), path)
    return path


def write_hub_graph(shape: str, degree: int) -> Path:
    """Write an edge list whose hubs are nodes 0 to 3. A hub-to-hub edge has weight `degree`, so most walks use it."""
    leaves = range(4, 4 + degree)
    star = [(0, leaf) for leaf in leaves]
    edges = {
        "star": star,
        "wheel": star + [(leaf, 4 + (leaf - 3) % degree) for leaf in leaves],
        "joined hubs": [(0, 1), *((leaf % 2, leaf) for leaf in leaves)],
        "joined hubs, shared leaves": [(0, 1), *star, *((1, leaf) for leaf in leaves)],
        "bipartite core": [(hub, leaf) for hub in range(4) for leaf in leaves],
    }[shape]
    sources, targets = np.array(edges).T
    return write_table("graph.csv", source=sources, target=targets, weight=np.where(targets < 4, degree, 1))


def write_wide_vectors(column_count: int) -> Path:
    path = Path(get_temp_directory().name, "vectors.csv")
    values = np.random.default_rng(0).normal(size=(20, column_count))
    lines = [",".join(["word", *(f"d{column}" for column in range(column_count))])]
    lines += [",".join([f"w{index}", *(f"{value:.4f}" for value in vector)]) for index, vector in enumerate(values)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_long_row(megabytes: int) -> Path:
    path = Path(get_temp_directory().name, "row.csv.gz")
    with gzip.open(path, "wb") as file:
        file.write(b"id,text\n1,")
        for _ in range(megabytes):
            file.write(b"some more " * 100_000)
        file.write(b"\n2,a short row\n")
    return path


def write_events(session_length: int | None, event_count: int) -> Path:
    """Items follow Zipf's law. Without `session_length`, all events belong to one session."""
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(10, 10 + ITEM_COUNT)
    items = rng.choice(ITEM_COUNT, event_count, p=weights / weights.sum())
    users = np.arange(event_count) // (session_length or event_count)
    return write_table("events.csv", user=users, time=rng.permutation(event_count), item=items)


def sample_walks(path: Path, **options: Any) -> None:
    firth.Corpus.from_graph(path, seed=1, workers=WORKERS, **options)


def load_vectors(path: Path) -> None:
    firth.Vectors.load(path)


def read_corpus(path: Path) -> None:
    firth.Corpus(path, column="text")


def evaluate_events(path: Path) -> None:
    firth.evaluate_recommendations(path, **EVENT_COLUMNS, epochs=1, workers=WORKERS)


def time_job(job: Job, path: Path) -> tuple[float, str]:
    """Return the CPU seconds and the outcome of `job`."""
    for name in "Corpus", "Vectors", "evaluate_recommendations":
        getattr(firth, name)  # triggers the lazy import
    start_time = time.process_time()
    try:
        job(path)
        outcome = "done"
    except firth.FirthError:
        outcome = "refused"
    except MemoryError:
        outcome = "MemoryError"
    return time.process_time() - start_time, outcome


def print_growth_header(unit: str) -> None:
    print_header("Input", unit, "Seconds", "Ratio", "Peak MB", "Ratio", "Outcome")


def compare_sizes(name: str, write: Writer, job: Job, size: int) -> None:
    (small_seconds, small_outcome), small_peak = run_in_subprocess(time_job, job, write(size))
    (large_seconds, large_outcome), large_peak = run_in_subprocess(time_job, job, write(10 * size))
    print_row(
        name,
        f"{size:,} → {10 * size:,}",
        f"{small_seconds:.2f} → {large_seconds:.2f}",
        f"{large_seconds / max(small_seconds, 1e-6):.1f}",
        f"{small_peak:,.0f} → {large_peak:,.0f}",
        f"{large_peak / small_peak:.1f}",
        f"{small_outcome} → {large_outcome}",
    )


def measure_walks() -> None:
    run_in_subprocess(time_job, partial(sample_walks, q=10), write_hub_graph("star", 10))  # fills the compile cache
    print_growth_header("Leaves")
    for shape in HUB_SHAPES:
        for p, q in (1, 10), (1e6, 1e6), (1e6, 1e-6):
            job = partial(sample_walks, walks=1, length=40, p=p, q=q)
            compare_sizes(f"{shape}; p={p:g}, q={q:g}", partial(write_hub_graph, shape), job, 10_000)


def measure_vectors() -> None:
    print_growth_header("Columns")
    compare_sizes("CSV vectors", write_wide_vectors, load_vectors, 6_000)
    compare_sizes("CSV vectors, past the limit", write_wide_vectors, load_vectors, 7_000)


def measure_row() -> None:
    print_growth_header("MB")
    compare_sizes("A gzipped CSV with one long row", write_long_row, read_corpus, 20)


def measure_recommendations() -> None:
    run_in_subprocess(time_job, evaluate_events, write_events(20, 20_000))  # fills the compile cache
    print_growth_header("Events")
    compare_sizes("Sessions of 20 events", partial(write_events, 20), evaluate_events, 200_000)
    compare_sizes("One session", partial(write_events, None), evaluate_events, 200_000)


def measure_refusals() -> None:
    print_growth_header("Leaves")
    write_star = partial(write_hub_graph, "star")
    compare_sizes("walks=100000, length=100000", write_star, partial(sample_walks, walks=100_000, length=100_000), 300)
    job = partial(sample_walks, walks=100_000, length=1000)  # 40 TB and 400 TB
    compare_sizes("walks=100000, length=1000: more than the free space", write_star, job, 100_000)


if __name__ == "__main__":
    parts = {
        "walks": measure_walks,
        "vectors": measure_vectors,
        "row": measure_row,
        "recommendations": measure_recommendations,
        "refusals": measure_refusals,
    }
    run_parts(parts, __doc__)
