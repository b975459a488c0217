"""`GraphState`: everything that has been built so far, as an immutable value."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import attrs
from immutables import Map

from tfmonad.errors import suggest
from tfmonad.graph.kinds import Ref, Value
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.outputs import Variable
from tfmonad.graph.tensor import Tensor


class Nodes(Mapping[str, Node]):
    """A state's nodes by name, in the order they were built."""

    def __init__(self, table: Map[str, Node]) -> None:
        self._table = table

    def __getitem__(self, name: str) -> Node:
        if name not in self._table:
            raise KeyError(f"There is no node {name!r}.{suggest(str(name), self._table)}")
        return self._table[name]

    def __contains__(self, name: object) -> bool:
        return name in self._table

    def get(self, name: str, default: Any = None) -> Any:
        return self._table.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return (node.name for node in sorted(self._table.values(), key=attrgetter("serial")))

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        names = list(self)
        return f"<{len(names)} nodes: {', '.join(names[:20])}{', ...' * (len(names) > 20)}>"


def in_order(log: Map[int, Any], start: int = 0) -> tuple[Any, ...]:
    """The entries of a log, which is a persistent list kept as a map from position to entry."""
    return tuple([log[i] for i in range(start, len(log))])


@attrs.frozen(eq=False, repr=False, kw_only=True)
class GraphState:
    """The state of `Build`. A step makes a new one that shares all it can with the old.

    >>> _, state = tm.run_build(tm.initialized_variable(1.0, name="w"))
    >>> state
    <GraphState: 3 nodes (3 buffered), 1 variable, 1 initializer, 0 summaries>
    >>> list(state.nodes), state == tm.GraphState()
    (['Const', 'w', 'w/initialize'], False)
    """

    device: str = ""
    name_scope: str = ""
    """The enclosing name scopes, joined by slashes."""
    control_inputs: tuple[ControlNode, ...] = ()
    seed: int | None = None

    _nodes: Map[str, Node] = Map()
    _variables: Map[int, Variable[Any]] = Map()
    _streams: Map[int, Variable[Any]] = Map()
    _initializers: Map[int, ControlNode] = Map()
    _summaries: Map[int, Tensor[Value, Any]] = Map()
    _initialized: int = 0
    _flushed: int = 0
    # What follows is bookkeeping: `tfmonad.graph.thawed.Graph` describes it.
    _shared: Map[Any, Any] = Map()
    _counts: Map[str, int] = Map()
    _serial: int = 0
    _newest: Node | None = None

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Every node by name, in the order they were built."""
        return Nodes(self._nodes)

    @property
    def node_buffer(self) -> tuple[Node, ...]:
        """The nodes built since the last `extend` or run."""
        fresh = [node for node in self._nodes.values() if node.serial >= self._flushed]
        return tuple(sorted(fresh, key=attrgetter("serial")))

    @property
    def initializers(self) -> tuple[ControlNode, ...]:
        """What will run, once, before the next run."""
        return in_order(self._initializers, self._initialized)

    @property
    def summaries(self) -> tuple[Tensor[Value, Any], ...]:
        """The summary tensors that were added."""
        return in_order(self._summaries)

    @property
    def variables(self) -> Mapping[str, Tensor[Ref, Any]]:
        """The variables by name, in the order they were made."""
        return {variable.node_name: variable for variable in in_order(self._variables)}

    def _summary(self) -> tuple[Any, ...]:
        scope = self.device, self.name_scope, self.control_inputs, self.seed
        variables = [(v.name, v.trainable) for v in in_order(self._variables)]
        lists = [[x.name for x in xs] for xs in (self.initializers, self.summaries)]
        return scope, variables, lists, len(self.node_buffer), list(self.nodes.values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GraphState):
            return NotImplemented
        return self is other or self._summary() == other._summary()

    def __hash__(self) -> int:
        return hash((len(self._nodes), len(self._variables), self.device, self.name_scope))

    def __deepcopy__(self, _: Any) -> "GraphState":
        return self

    def __repr__(self) -> str:
        def count(n: int, one: str, many: str = "") -> str:
            return f"{n} {one if n == 1 else many or one + 's'}"

        parts = [
            f"{count(len(self._nodes), 'node')} ({len(self.node_buffer)} buffered)",
            count(len(self._variables), "variable"),
            count(len(self.initializers), "initializer"),
            count(len(self._summaries), "summary", "summaries"),
        ]
        scope = {"name_scope": self.name_scope, "device": self.device}
        parts += [f"{key}={value!r}" for key, value in scope.items() if value]
        return f"<GraphState: {', '.join(parts)}>"
