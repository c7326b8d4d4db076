"""Connecting to a Ray cluster, or starting a private one on this machine."""

import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType, SimpleNamespace
from urllib.parse import urlsplit

import psutil

from firth.jit.compiler import get_cache_root
from firth.utils.errors import FirthError, import_optional

_TOKEN = secrets.token_hex(32)  # one for the process, because Ray reads it only once
_TIMEOUT_SECONDS = 5
_SOCKET_FLAG = "--raylet_socket_name="


@contextmanager
def connect_to_cluster(address: str) -> Iterator[ModuleType]:
    """Connect to `address`, which is HOST:PORT, "auto" or "local", and yield the `ray` module.

    If Ray is initialized already, that connection is used and left open.
    """
    ray = import_optional("ray", "ray")
    with ExitStack() as stack:
        if not ray.is_initialized():
            _initialize_ray(ray, address, stack)
        try:
            yield ray
        except (ray.exceptions.ObjectStoreFullError, ray.exceptions.OutOfDiskError) as error:
            raise make_full_store_error(ray, error, "this machine") from error  # from `ray.put`, or a large argument


def _initialize_ray(ray: ModuleType, address: str, cleanup: ExitStack) -> None:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as in `ray.init`, so that it is checked too
    environment = {}
    options = {}
    if address == "local":
        home_directory = Path(cleanup.enter_context(TemporaryDirectory()))
        environment = make_private_environment(home_directory)
        options = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        cleanup.enter_context(_restrict_to_loopback())
    try:
        _check_reachable(address)
        _check_membership(ray, address)
        with _set_environment(environment):  # only the processes that Ray starts keep these variables
            ray.init(address, logging_level="ERROR", log_to_driver=False, **options)
    except FirthError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise FirthError(
            f'Cannot reach a Ray cluster at {address!r}: {error}. Give its HOST:PORT, or "local".'
        ) from error
    cleanup.callback(ray.shutdown)


def make_full_store_error(ray: ModuleType, error: BaseException, location: str) -> FirthError:
    """Translate Ray's `ObjectStoreFullError` or `OutOfDiskError` on the machine `location`."""
    if isinstance(error, ray.exceptions.OutOfDiskError):
        return FirthError(
            f"Ray's object store on {location} is full, and so is the disk that it spills to. "
            "Free some disk space there, or start Ray there with a larger --object-store-memory."
        )
    return FirthError(
        f"Ray's object store on {location} is full. Start Ray there with a larger --object-store-memory, "
        "or stop the jobs that fill it, which `ray memory` lists."
    )


@contextmanager
def _restrict_to_loopback() -> Iterator[None]:
    """Disable ENABLE_RAY_CLUSTER, with which Ray replaces 127.0.0.1 by the machine's external address.

    Ray sets that constant on import, so the environment variable is too late for this process.
    """
    constants = sys.modules.get("ray._private.ray_constants", SimpleNamespace(ENABLE_RAY_CLUSTER=False))
    previous = constants.ENABLE_RAY_CLUSTER
    constants.ENABLE_RAY_CLUSTER = False  # type: ignore[union-attr]
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = previous  # type: ignore[union-attr]


@contextmanager
def _set_environment(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables, and restore their previous values on exit."""
    previous = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(previous)


def make_private_environment(home_directory: Path) -> dict[str, str]:
    """Return the environment variables for a cluster that makes no connection outside this machine.

    Even with usage reports disabled, Ray queries cloud metadata services, unless a file in the home directory names the
    provider. The cluster therefore gets `home_directory` as its home, and explicit paths to packages and caches.
    """
    (home_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray to the loopback address, on any system
        "RAY_AUTH_MODE": "token",  # other users of this machine must not run code on it
        "RAY_AUTH_TOKEN": _TOKEN,
        "HOME": str(home_directory),
        "USERPROFILE": str(home_directory),
        "PYTHONUSERBASE": site.getuserbase(),
        "NUMBA_CACHE_DIR": str(get_cache_root()),
    }


def _check_reachable(address: str) -> None:
    """Fail fast: `ray.init` would retry an unreachable address for minutes."""
    if address not in ("local", "auto"):
        url = urlsplit(address if "//" in address else f"//{address}")
        if url.port is None:
            raise ValueError("it has no port")
        socket.create_connection((url.hostname, url.port), timeout=_TIMEOUT_SECONDS).close()


def _check_membership(ray: ModuleType, address: str) -> None:
    """A driver needs a raylet of the cluster on its own machine. Without one, `ray.init` waits for a long time."""
    if address in ("local", "auto") or "://" in address:  # Ray Client needs none
        return
    local_sockets = _list_local_raylet_sockets()
    if local_sockets:
        try:
            nodes = ray._raylet.GcsClient(address=address).get_all_node_info(timeout=_TIMEOUT_SECONDS)
        except ray.exceptions.RayError:  # such as a missing token, which `ray.init` explains
            return
        if local_sockets & {node.raylet_socket_name for node in nodes.values()}:
            return
    raise FirthError(
        f"This machine is not a node of a Ray cluster at {address!r}. Join the cluster first, with "
        f"`ray start --address={address}` (add --num-cpus=0 to train only on the other nodes), or run on one of them."
    )


def _list_local_raylet_sockets() -> set[str]:
    """Parse the raylets' command lines, as Ray does. A socket path contains its cluster's start time."""
    return {
        argument.removeprefix(_SOCKET_FLAG)
        for process in psutil.process_iter(["cmdline"])
        for argument in process.info["cmdline"] or ()
        if argument.startswith(_SOCKET_FLAG)
    }
