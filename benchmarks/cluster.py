"""Measure a Ray cluster: python benchmarks/cluster.py [speed] [quality] [estimate]

`speed` needs Linux, two cores, root, `ip` and `tc`, and 8 GB in the temporary directory. Its two nodes lie in network
namespaces of their own, which have no route to anywhere else. `quality` simulates nodes in threads.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from defaults import ENGLISH_DATASETS, METRIC_NAMES, compute_scores
from harness import get_corpus_path, get_temp_directory, print_header, print_row, run_parts, time_call
from synthetic import write_text
from training import SKIPGRAM

import firth
from firth.training.cluster.connection import make_private_environment
from firth.training.cluster.driver import RayBackend
from firth.training.cluster.exchange import MIN_MESSAGE_BYTES
from firth.training.cluster.sync_schedule import compute_period_exponents, plan_sync_intervals
from firth.training.request import TrainingRequest
from firth.training.run import Run

TOKEN_COUNT = 500_000_000
WORD_COUNT = 1_000_000
FILE_COUNT = 10
EPOCHS = 3, 1  # the default at this size, and the worst case
LINK_RATE = "600mbit"
PORT = 6379
RUN_COUNT = 3
NAMESPACES = [f"firth{os.getpid()}{side}" for side in "ab"]
ADDRESSES = ["10.0.0.1", "10.0.0.2"]

# The estimate's inputs. Times were measured on one core.
READING_SECONDS = 130e-9  # per token
TRAINING_SECONDS = 390e-9  # per token
MESSAGE_SECONDS = 1e-3
START_SECONDS = 10
PACKING_SECONDS = 0.5e-6  # per merged row; it blocks training
MERGING_SECONDS = 1.7e-6  # per merged row; it runs on other threads
NODE_CORES = 16
NODE_SPEEDUP = 11  # of training on those cores, against one. An assumption, not a measurement
READER_THREADS = 8
BANDWIDTH = 10e9 / 8  # bytes per second
ROW_BYTES = 122  # of a quantized row of 100 values


def run_command(line: str) -> str:
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def make_node_command(node: int, *command: Any) -> list[str]:
    """Wrap `command` to run in the namespace of `node`, on its core."""
    return ["ip", "netns", "exec", NAMESPACES[node], "taskset", "-c", str(node), *map(str, command)]


def remove_namespace(name: str) -> None:
    for process in run_command(f"ip netns pids {name}").split():
        subprocess.run(["kill", "-9", process], capture_output=True, check=False)
    run_command(f"ip netns delete {name}")


@contextmanager
def start_two_nodes() -> Iterator[dict[str, str]]:
    """Yields the environment for a driver, once the cluster is up."""
    home = Path(get_temp_directory().name)
    environment = os.environ | make_private_environment(home) | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    environment["PYTHONDONTWRITEBYTECODE"] = ""
    with ExitStack() as stack:
        for name in NAMESPACES:
            run_command(f"ip netns add {name}")
            stack.callback(remove_namespace, name)
        run_command(f"ip link add wire netns {NAMESPACES[0]} type veth peer name wire netns {NAMESPACES[1]}")
        for name, address in zip(NAMESPACES, ADDRESSES, strict=True):
            for line in f"address add {address}/24 dev wire", "link set wire up", "link set lo up":
                run_command(f"ip -n {name} {line}")
            run_command(f"tc -n {name} qdisc add dev wire root tbf rate {LINK_RATE} burst 256kb latency 50ms")
        head = ["--head", f"--port={PORT}", "--include-dashboard=false", f"--temp-dir={home}/ray"]
        for node, role in enumerate((head, [f"--address={ADDRESSES[0]}:{PORT}"])):
            start = make_node_command(
                node, Path(sys.executable).with_name("ray"), "start", "--num-cpus=1", "--disable-usage-stats"
            )
            start += [f"--node-ip-address={ADDRESSES[node]}", "--object-store-memory=1000000000", *role]
            subprocess.run(start, env=environment, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        yield environment


def count_link_bytes() -> int:
    """Return the bytes transferred over the link in both directions, including headers."""
    (counts,) = (link["stats64"] for link in json.loads(run_command(f"ip -n {NAMESPACES[0]} -s -j link show wire")))
    return counts["rx"]["bytes"] + counts["tx"]["bytes"]


def measure_speed() -> None:
    directory = Path(get_temp_directory().name, "text")
    directory.mkdir()
    for number in range(FILE_COUNT):
        write_text(directory / f"{number}.txt", TOKEN_COUNT // FILE_COUNT, WORD_COUNT, seed=number)
    os.sync()
    output = directory.with_name("model.firth")
    train = [sys.executable, "-m", "firth", "train", directory, "-o", output]
    train += [f"--{name.replace('_', '-')}={value}" for name, value in SKIPGRAM.items() if name != "epochs"]
    start_time = time.perf_counter()
    with start_two_nodes() as environment:
        ray_start_seconds = time.perf_counter() - start_time

        def time_training(*flags: str) -> float:
            output.unlink(missing_ok=True)
            return time_call(subprocess.run, make_node_command(0, *train, *flags), env=environment, check=True)[0]

        print_header(
            "Epochs", "One core, s", "Two nodes, s", "Speed-up", "With `ray start`", "Bytes a token, all epochs"
        )
        for epochs in EPOCHS:
            initial_bytes = count_link_bytes()
            cluster_seconds = time_training(f"--epochs={epochs}", f"--ray={ADDRESSES[0]}:{PORT}")
            bytes_per_token = (count_link_bytes() - initial_bytes) / TOKEN_COUNT
            core_seconds = time_training(f"--epochs={epochs}", "--workers=1")
            speedups = core_seconds / cluster_seconds, core_seconds / (cluster_seconds + ray_start_seconds)
            print_row(epochs, *(f"{x:.3g}" for x in (core_seconds, cluster_seconds, *speedups, bytes_per_token)))


def train_on_nodes(corpus: firth.Corpus, nodes: int, **settings: Any) -> firth.Word2Vec:
    sys.path.append(str(Path(__file__).parent.with_name("tests")))
    from simulated import Simulated

    request = TrainingRequest.from_keywords(firth.Word2Vec.settings_class, settings)
    run = Run.start(RayBackend(Simulated([1] * nodes), -1), firth.Word2Vec.load_objective(), corpus, request)
    return firth.Word2Vec.from_state(run.finish())


def measure_quality() -> None:
    corpus = firth.Corpus(get_corpus_path("wiki8.txt"))
    print_header(f"Skip-gram on wiki8, means of {RUN_COUNT} runs", *METRIC_NAMES)
    for nodes in 0, 8, 32:
        models = (
            train_on_nodes(corpus, nodes, **SKIPGRAM) if nodes else firth.Word2Vec(corpus, **SKIPGRAM)
            for _ in range(RUN_COUNT)
        )
        mean_scores = np.mean([compute_scores(model.wv, ENGLISH_DATASETS) for model in models], axis=0)
        print_row(f"{nodes} nodes" if nodes else "One machine", *mean_scores.tolist())


def estimate_run(tokens: float, nodes: int) -> tuple[float, float]:
    """Return the seconds, and the bytes through one node, for skip-gram on a million words that follow Zipf's law."""
    single_node_seconds = tokens * (READING_SECONDS / READER_THREADS + EPOCHS[0] * TRAINING_SECONDS / NODE_SPEEDUP)
    if nodes == 1:
        return single_node_seconds, 0
    alpha = SKIPGRAM["alpha"]
    counts = 1 / np.arange(1, WORD_COUNT + 1)
    frequencies = counts / counts.sum()
    negative_frequencies = counts**0.75 / (counts**0.75).sum()
    access_counts = np.append(frequencies, (frequencies + 5 * negative_frequencies) / 6) * tokens * EPOCHS[0]

    intervals = plan_sync_intervals(int(tokens), 2 * WORD_COUNT, (NODE_CORES,) * nodes, EPOCHS[0], alpha)
    interval_rounds = intervals.rounds_per_interval
    full_sync_count = intervals.intervals_per_epoch * EPOCHS[0]
    periods = 2.0 ** compute_period_exponents(access_counts, full_sync_count * interval_rounds, nodes, alpha)
    periodic_rows = np.sum((interval_rounds - 1) / periods[periods < interval_rounds])
    merged_rows = full_sync_count * (2 * WORD_COUNT + periodic_rows)

    bytes_per_merge = ROW_BYTES * 2 * (nodes - 1) / nodes  # a row's deltas and results, in one direction
    message_count = max(full_sync_count * interval_rounds, merged_rows * ROW_BYTES / MIN_MESSAGE_BYTES)
    compute_seconds = single_node_seconds / nodes + merged_rows * MERGING_SECONDS / NODE_CORES
    transfer_seconds = merged_rows * bytes_per_merge / BANDWIDTH
    full_sync_seconds = full_sync_count * 2 * WORD_COUNT * bytes_per_merge / BANDWIDTH
    blocked_seconds = merged_rows * PACKING_SECONDS + message_count * MESSAGE_SECONDS + full_sync_seconds
    return START_SECONDS + max(compute_seconds, transfer_seconds) + blocked_seconds, 2 * merged_rows * bytes_per_merge


def print_estimate() -> None:
    sizes = 1e9, 1e10, 1e11, 1e12
    print_header(
        "Nodes", *(f"{tokens:.0e} tokens" for tokens in sizes), "Bytes a token at 1e11", "One machine wins below"
    )
    for nodes in 2, 4, 8, 16, 32, 64:
        speedups = (f"{estimate_run(tokens, 1)[0] / estimate_run(tokens, nodes)[0]:.1f}×" for tokens in sizes)
        break_even = next(x for x in np.geomspace(3e8, 3e11, 16) if estimate_run(x, nodes)[0] < estimate_run(x, 1)[0])
        print_row(nodes, *speedups, f"{estimate_run(1e11, nodes)[1] / 1e11:.1f}", f"{break_even:.0e}")


if __name__ == "__main__":
    run_parts({"speed": measure_speed, "quality": measure_quality, "estimate": print_estimate}, __doc__)
