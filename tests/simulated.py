"""A cluster whose nodes are threads of this process. It starts quickly, and can fail a node at any call."""

import copy
import threading
from concurrent.futures import Future
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from firth.training.cluster.node import Node
from firth.training.cluster.nodes import Machine, NodePool

ray_exceptions = pytest.importorskip("ray.exceptions")


class Simulated(NodePool):
    def __init__(self, cores, fails=lambda node, method: False):
        super().__init__(SimpleNamespace(exceptions=ray_exceptions, put=lambda value: value))
        self._cores = cores
        self.fails = fails
        self.calls = []

    def install(self, patch):
        """Make every run with the option `ray` use this pool."""
        patch.setattr("firth.training.cluster.nodes.open_node_pool", lambda _: nullcontext(self))
        return self

    def get_core_counts(self):
        return self._cores

    def find_local_nodes(self):
        return []

    def start(self, threads):
        self._placements = [Machine(f"n{node}", f"n{node}", count) for node, count in enumerate(threads)]
        self.nodes = nodes = [Node(node, threads) for node in range(len(threads))]

        def call(node, method, *arguments):
            future = Future()
            if method != "reduce_deltas":
                arguments = copy.deepcopy(arguments)  # as Ray's serialization would
            self.calls.append(method)

            def run_method():
                try:
                    if self.fails(node, method):
                        raise ray_exceptions.ActorDiedError
                    future.set_result(getattr(nodes[node], method)(*arguments))
                except Exception as error:
                    future.set_exception(error)

            threading.Thread(target=run_method, daemon=True).start()  # it may wait forever for a failed node
            return future

        self.call = call
