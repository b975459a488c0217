"""What differs on a server, which may be absent, and whose variables outlive a session."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from tfmonad import dtypes, errors, proto
from tfmonad.execution.workers import Job, Workers
from tfmonad.graph import export
from tfmonad.graph.node import Node
from tfmonad.graph.thawed import Graph
from tfmonad.native import operation, registry
from tfmonad.native.connection import Connection, Request, run_options
from tfmonad.native.functions import Function

A = TypeVar("A")

VARIABLE_OPS = frozenset({"VarHandleOp", "Variable", "VariableV2"})
PATIENCE = 15.0
"""The seconds for which a server may stay silent, in a session that has no timeout."""
_PULSE = 1.0
"""The seconds between two looks at a server that a call is waiting for."""
# An HTTP/2 client's greeting, with empty settings (RFC 9113, 3.4). A live server replies at once.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


class Link(Workers):
    """The threads that wait for a server. gRPC would wait for ever, so these keep watch."""

    def __init__(self, connection: Connection, graph: Graph, target: str, token: str) -> None:
        super().__init__()
        self._connection = connection
        self._graph = graph
        self._target = target
        self._token = token
        self._greeting: Job | None = None
        self._meeting = threading.Lock()
        self._met = False
        self._private: list[str] = []
        """The nodes on the server whose resources are this session's alone."""

    def call(
        self,
        function: Callable[[], A],
        timeout: float | None,
        cancel: Callable[[], object] | None = None,
    ) -> A:
        """`Workers.call`, which also ends if the server cannot be reached, or goes silent."""
        if not self._met:
            self._meet(timeout)
        return super().call(function, timeout, cancel)

    def _wait(self, job: Job, timeout: float | None) -> bool:
        if timeout is not None:
            return job.wait(timeout)
        heard = time.monotonic()
        while not job.wait(_PULSE):
            look = self.start(self._answers)
            if not job.wait(_PULSE) and look.result:
                heard = time.monotonic()
            elif not job.done and time.monotonic() - heard > PATIENCE:
                raise errors.Unavailable(
                    f"The server {self._target} has not answered for {PATIENCE:g} s."
                )
        return True

    def _meet(self, timeout: float | None) -> None:
        """Have the server open the session, which it does once all its peers have answered it."""

        def greet() -> None:
            self._connection.extend(registry.versions_field())
            self._met = True

        # A second greeting would open a second session, which would take the place of the first.
        with self._meeting:
            if self._greeting is None or self._greeting.error is not None:
                self._greeting = self.start(greet)
            greeting, seconds = self._greeting, timeout or PATIENCE
        if not greeting.wait(seconds):
            raise (errors.DeadlineExceeded if timeout else errors.Unavailable)(
                f"The server {self._target} did not open a session within {seconds:g} s. Either "
                "it cannot be reached, or it is waiting for another task of its cluster. Start "
                "them all, or name those that you need in config={'device_filters': [...]}. "
                "To wait longer, set a longer timeout."
            )
        if greeting.error is not None:
            raise greeting.error

    def _answers(self) -> bool:
        import socket

        host, _, port = self._target.partition("://")[2].rpartition(":")
        address = host.strip("[]"), int(port)
        with suppress(OSError), socket.create_connection(address, _PULSE) as probe:
            probe.sendall(_GREETING)
            return bool(probe.recv(1))
        return False

    def extend(self, nodes: list[Node], names: dict[int, str], library: Sequence[Function]) -> None:
        """Send nodes. A variable that the user did not name gets a name that only we use."""
        if any(node.op in VARIABLE_OPS for node in nodes):
            everything = (*self._graph.variables.values(), *self._graph.streams.values())
            private = {v.handle.key for v in everything if not v.named}
            nodes = [self._hidden(node) if node.serial in private else node for node in nodes]
        self._connection.extend(export.serialize(nodes, names, library))
        self._private += [
            names[node.serial]
            for node in nodes
            if [x.dtype for x in node.operation.outputs] == [dtypes.resource]
            and self._token.encode() in node.operation.wire
        ]

    def _hidden(self, node: Node) -> Node:
        if self._token.encode() in node.operation.wire:
            return node  # That of a loaded model, whose container is ours alone.
        attrs = {**node.attrs, "shared_name": f"{node.name}>{self._token}"}
        hidden = operation.make(node.op, attrs, node.operation.outputs)
        return node.changed(hidden, node.args, node.control)

    def release(self) -> None:
        """Free our private variables on the server, and close the session, without waiting long."""
        if self._private:
            self.start(self._destroy_private).wait(2)
        self.start(self._connection.close).wait(1)

    def _destroy_private(self) -> None:
        graph_def = proto.GraphDef()
        for i, name in enumerate(self._private):
            graph_def.node.add(name=f"release>{i}", op="DestroyResourceOp", input=[name])
        self._connection.extend(graph_def.SerializeToString() + registry.versions_field())
        targets = [node.name for node in graph_def.node]
        self._connection.run(Request([], [], targets), [], run_options())


def unless_initialized(initializer: Node) -> Node:
    """A variable's initializer, made to do nothing if another session has got there first."""
    dtype = initializer.args[1].dtype
    attrs = {"Tin": [dtypes.resource, dtype], "Tout": [], "f": _first_write(dtype.number)}
    call = operation.make("StatefulPartitionedCall", attrs, ())
    return initializer.changed(call, initializer.args, initializer.control)


@functools.cache
def _first_write(dtype: int) -> Function:
    """The function that tests and sets a variable on its own task, with no round trip between.

    It takes no lock: the runtime's ``MutexLock`` can deadlock when calls contend for it, and would
    then stop every client of the server.
    """
    kind = {"type": dtype}
    nodes: list[Any] = [
        ("ready", "Identity", ["value"], {"T": kind}),
        ("late", "VarIsInitializedOp", ["handle", "^ready"], {}),
        ("fork", "Switch", ["value", "late:is_initialized:0"], {"T": kind}),
        ("write", "AssignVariableOp", ["handle", "fork:output_false:0"], {"dtype": kind}),
        ("written", "Identity", ["fork:output_false:0", "^write"], {"T": kind}),
        ("join", "Merge", ["written:output:0", "fork:output_true:0"], {"T": kind, "N": {"i": 2}}),
        ("done", "NoOp", ["^join"], {}),
    ]
    arguments = [{"name": "handle", "type": dtypes.resource.number}, {"name": "value", **kind}]
    signature = {"name": "initialize", "input_arg": arguments, "control_output": ["done"]}
    definition = proto.FunctionDef(signature=signature, control_ret={"done": "done"})
    definition.signature.is_stateful = True
    for name, op, inputs, attrs in nodes:
        attr = {key: proto.AttrValue(**value) for key, value in attrs.items()}
        definition.node_def.add(name=name, op=op, input=inputs, attr=attr)
    return Function(definition, {})
