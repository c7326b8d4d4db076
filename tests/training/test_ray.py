"""Training on real Ray clusters, all on the loopback interface."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from samples import compute_purity, make_topic_corpus
from simulated import Simulated

import firth
from firth import FirthError
from firth.jit.compiler import get_cache_root
from firth.training.cluster.connection import connect_to_cluster, make_private_environment

ray = pytest.importorskip("ray")
SETTINGS = {"vector_size": 16, "epochs": 4, "seed": 1, "workers": 2}


@pytest.fixture(scope="module")
def corpus():
    return firth.Corpus(make_topic_corpus())


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def two_nodes(tmp_path, monkeypatch):
    for name, value in make_private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)  # the driver too stays on loopback
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    port, directory, nodes = (
        find_free_port(),
        tempfile.mkdtemp(),
        [],
    )  # pytest's own folders are too long for a socket's name
    start = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    start += [
        "--object-store-memory=200000000",
        "--min-worker-port=0",
        "--max-worker-port=0",
    ]
    start += ["--dashboard-agent-listen-port=0"]
    head = [
        "--head",
        "--node-ip-address=127.0.0.2",
        f"--port={port}",
        "--include-dashboard=false",
        f"--temp-dir={directory}",
    ]
    try:
        for flags in head, ["--node-ip-address=127.0.0.3", f"--address=127.0.0.2:{port}"]:
            with Path(directory, f"node{len(nodes)}.log").open("w") as log:
                nodes.append(subprocess.Popen(start + flags, stdout=log, stderr=log, env=environment))
            while "Ray runtime started" not in Path(log.name).read_text():
                assert nodes[-1].poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
        yield f"127.0.0.2:{port}", [psutil.Process(node.pid) for node in nodes]
    finally:
        # Not `ray stop`, which would also end any other cluster on this machine
        for node in nodes:
            if node.poll() is None:
                for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            node.wait()
        shutil.rmtree(directory, ignore_errors=True)


def list_node_actors(node):
    actors = []
    for process in node.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            actors += [process] * "".join(process.cmdline()).startswith("ray::Node")
    return actors


@pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters of several nodes only on Linux")
def test_two_node_run_is_reproducible_after_kill_and_resume(two_nodes, tmp_path, monkeypatch):
    (address, nodes), actor_counts = two_nodes, []
    (directory := tmp_path / "texts").mkdir()
    for part in range(4):
        (directory / f"{part}.txt").write_text("\n".join(map(" ".join, make_topic_corpus(400, seed=part))))

    def kill_a_node_then_stop(model):
        if len(model.history) == 1:
            actor_counts.extend(len(list_node_actors(node)) for node in nodes)
            list_node_actors(nodes[1])[0].kill()
        if len(model.history) == 3:
            raise KeyboardInterrupt

    options = {"checkpoint": tmp_path / "run", "checkpoint_seconds": 0, "callback": kill_a_node_then_stop}
    with pytest.raises(KeyboardInterrupt):
        firth.Word2Vec(directory, ray=address, **SETTINGS, **options)
    assert actor_counts == [1, 1]
    assert len(firth.load(tmp_path / "run").history) == 2
    model = firth.resume(tmp_path / "run", ray=address)
    assert not ray.is_initialized()
    Simulated([1, 1]).install(monkeypatch)
    assert np.array_equal(model.wv.vectors, firth.Word2Vec(directory, ray="simulated", **SETTINGS).wv.vectors)
    assert compute_purity(model.wv) > 0.5


def test_local_cluster_trains_spherical_model(cli, corpus, tmp_path, monkeypatch):
    corpus.save(tmp_path / "corpus")
    flags = "--vector-size", 16, "--epochs", 4, "--seed", 1, "--workers", 2, "--ray", "local"
    assert cli("train-spherical", tmp_path / "corpus", "-o", tmp_path / "m", *flags).status == 0
    Simulated([2]).install(monkeypatch)
    expected = firth.Spherical(corpus, ray="simulated", **SETTINGS)
    assert np.array_equal(firth.load(tmp_path / "m").dv.vectors, expected.dv.vectors)


OTHER_VERSION = """
import ray, sys, firth

start = ray.init
ray.init = lambda *given, **options: start(*given, **options, runtime_env={"env_vars": {"PYTHONPATH": sys.argv[1]}})
firth.Word2Vec("never read.txt", ray="local")
"""


def test_version_mismatch_fails_before_reading(tmp_path):
    (package := tmp_path / "other/firth").mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '0.0.7'")
    process = subprocess.run([sys.executable, "-c", OTHER_VERSION, package.parent], capture_output=True, text=True)
    assert "The node 127.0.0.1 has Firth 0.0.7" in process.stderr


PRIVATE = """
import os, ray, firth, psutil
from ray._private.authentication.authentication_utils import is_token_auth_enabled
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER  # the private name that keeps a cluster to the loopback address
before = dict(os.environ)

def inspect_model(model):
    model.save("~/epoch.firth")
    assert all(os.environ.get(name) == before.get(name) for name in ("HOME", "RAY_AUTH_TOKEN", "NUMBA_CACHE_DIR"))
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] and is_token_auth_enabled()
    (server,) = (child for child in psutil.Process().children(True) if child.name() == "gcs_server")
    assert server.environ()["RAY_AUTH_MODE"] == "token"
    listening = {port.laddr.ip for port in server.net_connections() if port.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1"}, listening

firth.Word2Vec([["a", "b", "c"]] * 99, ray="local", workers=1, epochs=2, sample=0, callback=inspect_model)
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
"""


def test_local_cluster_is_private_when_ray_is_already_imported(tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(get_cache_root())}
    process = subprocess.run([sys.executable, "-c", PRIVATE], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert len(firth.load(tmp_path / "epoch.firth").history) == 2


def test_unreachable_cluster_fails_before_reading():
    for address in f"127.0.0.1:{find_free_port()}", "127.0.0.1", "127.0.0.1:port":
        with pytest.raises(FirthError, match="Cannot reach a Ray cluster"):
            firth.Word2Vec("no-such-corpus.txt", ray=address)


LIST_SOCKETS = "firth.training.cluster.connection._list_local_raylet_sockets"


@pytest.mark.parametrize("from_environment", [False, True])
def test_driver_without_raylet_fails_before_connecting(monkeypatch, from_environment):
    monkeypatch.setattr(LIST_SOCKETS, set)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("ray.init would wait"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(FirthError, match=f"^This machine is not a node.*`ray start --address={address}`"):
            firth.Word2Vec("no-such-corpus.txt", ray="auto" if from_environment else address)


@pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters of several nodes only on Linux")
def test_driver_in_another_cluster_is_rejected(two_nodes, monkeypatch):
    """The training test on `two_nodes` follows the advice: that fixture runs `ray start --address`."""
    monkeypatch.setattr(LIST_SOCKETS, lambda: {"another-cluster/sockets/raylet"})
    with pytest.raises(FirthError, match="Join the cluster first"):
        firth.Word2Vec("no-such-corpus.txt", ray=two_nodes[0])


FULL_STORE_ERRORS = [(ray.exceptions.ObjectStoreFullError, "is full. Start"), (ray.exceptions.OutOfDiskError, "disk")]


@pytest.mark.parametrize(
    ("error_type", "message"), [*FULL_STORE_ERRORS, (ray.exceptions.RuntimeEnvSetupError, "runtime_env")]
)
@pytest.mark.parametrize("in_task", [False, True])
def test_permanent_node_failure_raises_without_restart(corpus, monkeypatch, error_type, message, in_task):
    def fail(node, method):
        error = error_type("details")
        raise ray.exceptions.RayTaskError(method, "traceback", error) if in_task else error

    cluster = Simulated([2], fail).install(monkeypatch)
    with pytest.raises(FirthError, match=message) as caught:
        firth.Word2Vec(corpus, ray="simulated", **SETTINGS)
    assert "the node n0" in str(caught.value)
    assert cluster.calls == ["prepare_task"]


@pytest.mark.parametrize(("error_type", "message"), FULL_STORE_ERRORS)
def test_full_object_store_on_driver_raises(monkeypatch, error_type, message):
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    with pytest.raises(FirthError, match=f"object store on this machine.*{message}"), connect_to_cluster("auto"):
        raise error_type("details")
