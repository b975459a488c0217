"""A `GraphState` while steps are run on it.

Nobody can see the states between two steps unless a step asks for one, so the interpreter does
not make them. It thaws the state's persistent maps, which copies nothing, lets the steps add to
them, and freezes them when a state is wanted. Old states are never touched.
"""

import threading
from typing import Any, NamedTuple

from tfmonad.errors import BuildError
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.state import GraphState


class Tables:
    """The nodes of the graph itself, or of the body of one of its functions."""

    def __init__(self, parent: "Tables | None" = None, label: str = "") -> None:
        self.parent = parent
        self.label = label
        self.depth: int = parent.depth + 1 if parent else 0
        self.nodes: Any = {}
        self.newest: Node | None = None
        self.shared: Any = {}
        """The output for each pure expression in each scope, so that equal ones are one node."""
        self.counts: Any = {}
        """For each automatic name, the next suffix to try."""
        self.effects: list[Node] = []
        """In a body, the nodes that run whether or not its result needs them."""
        self.tokens: dict[str, object] = {}
        """An object per scope, by which a `Term` remembers where it was last rendered."""


class Scope(NamedTuple):
    """Where new nodes go, and what they inherit."""

    tables: Tables
    prefix: str = ""
    device: str = ""
    control: tuple[Node, ...] = ()
    seed: int | None = None


class Graph(Tables):
    """A thawed `GraphState`, less its scope. The threads of a session share one."""

    def __init__(self, state: GraphState) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.live = False
        """Whether a session runs this graph, so that it can only grow."""
        self.initialized = self.flushed = self.serial = 0
        self.advance(state)

    def advance(self, state: GraphState) -> None:
        """Go on from `state`."""
        if not self.live:
            self.initialized, self.flushed = state._initialized, state._flushed
        elif not self._is_extended_by(state):
            raise BuildError(
                "In a session a new state must extend the old one, because the runtime cannot "
                "forget a node. Derive it from the state that the function was given."
            )
        self.serial = max(self.serial, state._serial)
        self.newest = state._newest
        self.tokens = {}
        self.variables, self.streams = state._variables, state._streams
        self.initializers, self.summaries = state._initializers, state._summaries
        self._thaw(state._nodes, state._shared, state._counts)

    def _is_extended_by(self, state: GraphState) -> bool:
        # A node is only ever in the states that descend from the one it was added to.
        newest = self.newest
        if newest is not None and state._nodes.get(newest.name) is not newest:
            return False
        return len(state._initializers) >= len(self.initializers)

    def freeze(self, scope: Scope) -> GraphState:
        """The state as it is now."""
        try:
            nodes, shared, counts = self.nodes.finish(), self.shared.finish(), self.counts.finish()
            self._thaw(nodes, shared, counts)
        except BaseException:
            # A finished map takes no more changes, so a Ctrl-C must not leave one in place.
            self._thaw(self.nodes.finish(), self.shared.finish(), self.counts.finish())
            raise
        return GraphState(
            device=scope.device,
            name_scope=scope.prefix[:-1],
            control_inputs=tuple(map(ControlNode, scope.control)),
            seed=scope.seed,
            nodes=nodes,
            variables=self.variables,
            streams=self.streams,
            initializers=self.initializers,
            summaries=self.summaries,
            initialized=self.initialized,
            flushed=self.flushed,
            shared=shared,
            counts=counts,
            serial=self.serial,
            newest=self.newest,
        )

    def _thaw(self, nodes: Any, shared: Any, counts: Any) -> None:
        self.nodes, self.shared, self.counts = nodes.mutate(), shared.mutate(), counts.mutate()
