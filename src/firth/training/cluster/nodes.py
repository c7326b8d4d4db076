"""The Ray actors of a run: their placement on machines, remote calls to them, and the translation of their errors."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import NamedTuple, TypeVar

from firth.training.cluster.connection import connect_to_cluster, make_full_store_error
from firth.training.cluster.exchange import FULL_SYNC_MAX_PENDING
from firth.training.cluster.node import Node
from firth.utils.errors import FirthError

T = TypeVar("T")

RESERVED_CPUS = 0.01  # per actor: so little that the surviving machines can always host a replacement


class LostNodeError(Exception):
    """A node's process or machine has died."""


class Machine(NamedTuple):
    """What Ray calls a node. In this package, a node is an actor, and a machine may host several."""

    id: str
    address: str
    cpus: float


@contextmanager
def open_node_pool(address: str) -> Iterator["NodePool"]:
    """Connect to the cluster at `address`, and yield a pool whose actors are stopped on exit."""
    with connect_to_cluster(address) as ray:
        pool = NodePool(ray)
        try:
            yield pool
        finally:
            pool.stop()


def _call_actor(actors: list[object], node: int, method: str, *arguments: object) -> Future:
    return getattr(actors[node], method).remote(*arguments).future()


class NodePool:
    """Call `start` before any method that addresses a node, and again after `stop` to replace the nodes."""

    call: Callable[..., Future]
    """`call(node, method, *arguments)` calls a method of `Node`. It is picklable, so that nodes can call each other."""

    def __init__(self, ray: ModuleType) -> None:
        self._ray = ray
        self._actors: list[object] = []
        self._placements: list[Machine] = []  # of each node

    def _list_machines(self) -> list[Machine]:
        """Return the live machines that have a CPU, those with the most CPUs first."""
        machines = [
            Machine(info["NodeID"], info["NodeManagerAddress"], info["Resources"]["CPU"])
            for info in self._ray.nodes()
            if info["Alive"] and info["Resources"].get("CPU", 0) >= 1
        ]
        if not machines:
            raise FirthError("No node of this Ray cluster has a CPU.")
        return sorted(machines, key=lambda machine: (-machine.cpus, machine.address, machine.id))

    def get_core_counts(self) -> list[int]:
        return [int(machine.cpus) for machine in self._list_machines()]

    def start(self, thread_counts: tuple[int, ...]) -> None:
        """Start one actor for each item of `thread_counts`, and assign them to the machines round-robin."""
        machines = self._list_machines()
        self._placements = [machines[node % len(machines)] for node in range(len(thread_counts))]
        affinity = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        node_options = [
            {"num_cpus": RESERVED_CPUS, "scheduling_strategy": affinity(machine.id, soft=True)}
            for machine in self._placements
        ]
        self._check_versions(node_options)
        # Each pending `reduce_deltas` call blocks one of the actor's threads, and the driver's call needs another.
        max_pending_calls = len(thread_counts) * (FULL_SYNC_MAX_PENDING + 2)
        actor_class = self._ray.remote(max_concurrency=max_pending_calls + 1)(Node)
        self._actors = [
            actor_class.options(**options).remote(node, thread_counts) for node, options in enumerate(node_options)
        ]
        self.call = partial(_call_actor, self._actors)

    def _check_versions(self, node_options: list[dict[str, object]]) -> None:
        def describe_installation() -> str:
            """Ray pickles a nested function by value, so this one runs even where Firth is not installed."""
            import hashlib
            import importlib.util
            import pathlib

            spec = importlib.util.find_spec("firth")
            if not spec or not spec.origin:
                return "no Firth"
            sources = sorted(pathlib.Path(spec.origin).parent.rglob("*.py"))
            digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
            return f"Firth {importlib.import_module('firth').__version__} (code {digest[:8]})"

        probe = self._ray.remote(describe_installation)
        futures = [probe.options(**options).remote().future() for options in node_options]
        local_version = describe_installation()
        for machine, remote_version in zip(self._placements, self.gather_results(futures), strict=True):
            if remote_version != local_version:
                raise FirthError(
                    f"The node {machine.address} has {remote_version}, and this machine has {local_version}. "
                    "Install the same version on every node."
                )

    def count_colocated_nodes(self) -> list[int]:
        """Return, for each node, the number of nodes on its machine, including itself."""
        counts = Counter(machine.id for machine in self._placements)
        return [counts[machine.id] for machine in self._placements]

    def find_local_nodes(self) -> list[int]:
        """Return the indices of the nodes on the driver's machine."""
        local_id = self._ray.get_runtime_context().get_node_id()
        return [node for node, machine in enumerate(self._placements) if machine.id == local_id]

    def put_object(self, value: object) -> object:
        """Store `value` once in Ray's object store. Return a reference, which a call resolves to the value."""
        return self._ray.put(value)

    def gather_results(self, futures: Iterable[Future[T]], nodes: Iterable[int] | None = None) -> list[T]:
        """Wait for `futures`, which belong to `nodes`, or by default to each node in order.

        The first failure ends the wait, because the other nodes may block forever on the failed one.
        """
        futures = list(futures)
        wait(futures, return_when=FIRST_EXCEPTION)
        for node, future in zip(nodes or range(len(futures)), futures, strict=True):
            error = future.exception() if future.done() else None
            if error:
                raise self._translate_error(error, self._placements[node].address)
        return [future.result() for future in futures]

    def _translate_error(self, error: BaseException, address: str) -> BaseException:
        """Return a `FirthError` for a permanent failure, and a `LostNodeError` for one that a restart may fix."""
        exceptions = self._ray.exceptions
        cause = error
        while isinstance(cause, exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, FirthError):
            return FirthError(f"On the node {address}: {cause}")
        if isinstance(cause, exceptions.OutOfMemoryError | MemoryError):
            return FirthError(f"The node {address} ran out of memory. Lower vector_size or max_vocabulary.")
        if isinstance(cause, exceptions.ObjectStoreFullError | exceptions.OutOfDiskError):
            return make_full_store_error(self._ray, cause, f"the node {address}")
        if isinstance(cause, exceptions.RuntimeEnvSetupError):
            return FirthError(f"Ray cannot set up the runtime_env on the node {address}: {cause}")
        if isinstance(cause, exceptions.RayError):
            first_line = str(cause).strip().partition("\n")[0]
            return LostNodeError(first_line)
        return error

    def stop(self) -> None:
        while self._actors:
            self._ray.kill(self._actors.pop())
