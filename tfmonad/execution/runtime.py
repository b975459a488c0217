"""A connection, and the record of what has been sent over it.

Only the nodes that a run needs are sent, so one with no kernel or device fails no other run.
"""

import itertools
import os
import threading
from collections.abc import Sequence

from tfmonad import proto
from tfmonad.errors import TensorFlowError
from tfmonad.execution import cluster, explain
from tfmonad.execution.options import Options, session_config
from tfmonad.execution.workers import Workers
from tfmonad.graph import export
from tfmonad.graph.node import Node
from tfmonad.graph.subgraph import back_edges
from tfmonad.graph.thawed import Graph
from tfmonad.native.connection import Connection
from tfmonad.native.operation import Operation

_LARGE = 5000


class Runtime:
    """The runtime's side of one session."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.connection = Connection(options.target, session_config(options))
        self.remote = bool(options.target)
        self.token = os.urandom(8).hex()
        """Tells this session from all others."""
        self.link = (
            cluster.Link(self.connection, graph, options.target, self.token)
            if self.remote
            else None
        )
        self.workers = self.link or Workers()
        self.turns: dict[object, threading.Lock] = {}
        """A lock per queue, by which consumers take turns at its gate."""
        self._graph = graph
        self._size = 0
        self._sent: set[int] = set()
        self._functions: set[str] = set()
        self._lock = threading.Lock()
        self._counter = itertools.count()

    @property
    def is_large(self) -> bool:
        """Whether a new plan, which costs the whole graph, may need interrupting."""
        return self._size > _LARGE

    def private_name(self, stem: str) -> str:
        """A name that no other node has: users' names cannot contain ``>``."""
        return f"{stem}>{next(self._counter)}"

    def send(self, nodes: Sequence[Node], options: Options) -> dict[int, str]:
        """Make sure that the runtime has `nodes`. Gives the name that each has there, by serial.

        A node of the graph is sent once. One that a plan has changed or made, and all that
        follows it, is sent as that plan's private copy.
        """
        names: dict[int, str] = {}
        private: set[int] = set()
        own = self._graph.nodes.get
        for node in nodes:
            if (
                own(node.name) is node
                and not (private and any(parent.serial in private for parent in node.parents()))
                and not back_edges(node)
            ):
                names[node.serial] = node.name
            else:
                private.add(node.serial)
                names[node.serial] = self.private_name(node.name)
        if private:
            renamed = {node.name: names[node.serial] for node in nodes if not node.body}
            nodes = [_reconnected(n, renamed) if back_edges(n) else n for n in nodes]

        def unsent() -> list[Node]:
            return [n for n in nodes if n.serial in private or n.serial not in self._sent]

        def extend() -> list[Node]:
            with self._lock:
                new = unsent()
                if new:
                    self._extend(new, names)
                    self._sent.update(node.serial for node in new if node.serial not in private)
                return new

        self.connection.check()
        try:
            # On a worker, no Ctrl-C can come between sending nodes and noting that they were sent.
            new = self.workers.call(extend, options.timeout) if unsent() else []
        except TensorFlowError as error:
            raise explain.located(error, nodes, names) from None
        if new and options.tracer is not None:
            shown = ", ".join(node.name for node in new[:20]) + ", ..." * (len(new) > 20)
            options.tracer(f"extend: {len(new)} node{'s' * (len(new) > 1)}: {shown}")
        return names

    def _extend(self, nodes: list[Node], names: dict[int, str]) -> None:
        library = [f for f in export.called_by(nodes) if f.name not in self._functions]
        if self.link:
            self.link.extend(nodes, names, library)
        else:
            self.connection.extend(export.serialize(nodes, names, library))
        self._size += len(nodes)
        self._functions.update(function.name for function in library)

    def extend_privately(self, graph_def: bytes) -> None:
        """Send nodes that are no part of the graph, named by `private_name`."""
        with self._lock:
            self.connection.extend(graph_def)

    def close(self) -> None:
        """Cancel what runs, and free the session once nothing does."""
        if self.link:
            self.link.release()
        else:
            self.connection.close()
        self.workers.close()


def _reconnected(node: Node, names: dict[str, str]) -> Node:
    """An old-style loop's ``Merge``, with its back edges led to the nodes as they are sent."""
    message = proto.NodeDef.FromString(node.operation.wire)
    edges = [edge.partition(":") for edge in message.input]
    message.input[:] = [names[name] + colon + index for name, colon, index in edges]
    operation = Operation(node.op, message.SerializeToString(), node.operation.outputs)
    return node.changed(operation, node.args, node.control)
