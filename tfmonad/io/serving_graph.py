"""The part of a session that an exported model needs: nodes, their state, and their assets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfmonad import dtypes, origins, proto
from tfmonad.errors import BuildError
from tfmonad.execution.cluster import VARIABLE_OPS
from tfmonad.execution.feeds import fed_output
from tfmonad.graph import export
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output, Stored
from tfmonad.graph.subgraph import Subgraph, extract
from tfmonad.graph.tensor import AnyTensor, apply
from tfmonad.io import checkpoint_ops
from tfmonad.io.checkpoint_ops import Load, Source
from tfmonad.io.saved_graph import holds_state
from tfmonad.native.registry import PLACEHOLDERS


class ServingGraph:
    """Works out an export on the scratch draft `side`, whose lock must be held."""

    def __init__(
        self,
        side: Draft,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        initializers: Sequence[Node],
    ) -> None:
        self.side = side
        self._cuts: dict[int, Output[Any]] = {}
        self.inputs = {key: self._input(key, x) for key, x in inputs.items()}
        results = [self._output(key, x) for key, x in outputs.items()]
        served = self._extract(results, [x.node for x in self.inputs.values()], self._cuts)
        self._check_fed(served.nodes)
        self.outputs = dict(zip(outputs, served.outputs, strict=True))
        self.served = {node.serial for node in served.nodes}
        # The present content of a mutable table is saved, so that needs no initializer.
        fixed = {x.serial for x in served.nodes if _is_table(x) and not _mutable_types(x)}
        fills = self._extract((), [x for x in _ungrouped(initializers) if _uses(x) & fixed], {})
        nodes = {node.serial: node for node in (*fills.nodes, *served.nodes)}
        self.state: dict[str, AnyTensor] = {}
        """What the model's checkpoint holds, by key."""
        with side.within(prefix="save/"):
            loads = [load for node in nodes.values() for load in self._save(node)]
            self.init = side.effect(apply("NoOp", name="init_all"), tuple(fills.targets))
            self.saver = self._saver(loads) if loads else ()
            self.reads = {k: side.lower(x) for k, x in self.state.items() if isinstance(x, Stored)}
        added = [self.init, *self.saver, *(x.node for x in self.reads.values())]
        added = ancestors(added, lambda x: () if x.serial in nodes else x.parents())
        self.nodes = list(({node.serial: node for node in added} | nodes).values())
        self.names = self._distinct_names()

    def _extract(self, outputs: Any, targets: Any, cuts: Mapping[int, Output[Any]]) -> Subgraph:
        return extract(outputs, targets, cuts=cuts, by_name=lambda x: self.side.find(x)[0])

    def _input(self, key: str, x: Any) -> Output[Any]:
        """The placeholder that stands for one of the inputs."""
        fed = stand_in = fed_output(self.side, x)
        if fed.dtype.kind == "V" or fed.node.op in VARIABLE_OPS:
            raise BuildError(f"The input {key!r} must be a placeholder or a tensor, not {x!r}.")
        if fed.key in self._cuts:
            raise BuildError(f"{fed.name!r} is among the inputs twice.")
        self.side.check_distinct(fed, "make an input of")
        if fed.node.op not in PLACEHOLDERS or fed.node.control:
            operation = apply("Placeholder", dtype=fed.dtype, shape=fed.shape).operation
            stand_in = Output(self.side.add(operation, (), f"input/{fed.node.name}"))
        self._cuts[fed.key] = stand_in
        return stand_in

    def _output(self, key: str, x: Any) -> Output[Any]:
        output = self.side.find_tensor(x) if isinstance(x, str) else self.side.lower(x)
        if output.spec.held or output.spec.mutability:
            return self.side.lower(Stored(output))
        if output.dtype.kind == "V":
            raise BuildError(f"The output {key!r} is a {output.dtype}, which cannot be served.")
        # The runtime refuses to fetch what is fed.
        return self.side.lower(apply("Identity", output)) if output.key in self._cuts else output

    def _check_fed(self, nodes: Iterable[Node]) -> None:
        fed = {x.key for x in self.inputs.values()}
        for node in nodes:
            if node.op in PLACEHOLDERS and node.serial not in fed:
                raise BuildError(
                    f"The outputs need the placeholder {node.name!r}, made at "
                    f"{origins.describe(node.origin)}\nAdd it to the inputs."
                )

    def _save(self, node: Node) -> Iterable[Load]:
        """Put the state of `node`, if it has any, into the checkpoint. Gives how it comes back."""
        if node.op in VARIABLE_OPS:
            self.state[node.name] = Stored(Output(node))
            yield checkpoint_ops.variable_load(Output(node), node.name)
        elif _is_table(node) and (kinds := _mutable_types(node)):
            table: Output[Any] = Output(node)
            op = "LookupTableExport" + "V2" * (table.dtype is dtypes.resource)
            content = self.side.effect(apply(op, table, Tkeys=kinds[0], Tvalues=kinds[1])[0])
            keys = f"{node.name}:keys", f"{node.name}:values"
            self.state.update({key: Output(content, i) for i, key in enumerate(keys)})
            yield checkpoint_ops.table_load(table, list(map(Source, keys, kinds)))

    def _saver(self, loads: Sequence[Load]) -> tuple[Node, ...]:
        """The nodes that a ``SaverDef`` names: the file name, what saves, and what restores."""
        side = self.side
        prefix = side.lower(apply("PlaceholderWithDefault", "model", shape=(), name="filename"))
        saving = checkpoint_ops.save_node(side, prefix, self.state)
        writes = checkpoint_ops.restore_nodes(side, prefix, loads, split=False)
        return (
            prefix.node,
            side.effect(apply("Identity", prefix, name="saved"), (saving,)),
            side.effect(apply("NoOp", name="restore_all"), tuple(writes)),
        )

    def _distinct_names(self) -> dict[int, str]:
        """A name for each serial. The graph's own nodes keep theirs."""
        own = self.side.graph.nodes
        names = {x.serial: x.name for x in self.nodes if own.get(x.name, x).serial == x.serial}
        taken = set(names.values())
        for node in self.nodes:
            if node.serial not in names:
                name = node.name
                while name in taken:
                    name += "_"
                names[node.serial] = name
                taken.add(name)
        return names

    def name(self, x: Output[Any]) -> str:
        """The name of a tensor in the exported graph."""
        return f"{self.names[x.node.serial]}:{x.index}"


def _is_table(node: Node) -> bool:
    """Whether `node` gives a resource that is no variable, be it from inside a function."""
    made = not node.args and [x.dtype for x in node.operation.outputs] == [dtypes.resource]
    return node.op not in VARIABLE_OPS and (made or holds_state(node.op))


def _mutable_types(table: Node) -> list[Any]:
    """The dtypes of the keys and values of a mutable table; empty for any other."""
    inner = [x for f in export.called_by([table]) for x in f.definition.node_def]
    for message in (proto.NodeDef.FromString(table.operation.wire), *inner):
        if message.op.startswith("Mutable"):
            return [dtypes.from_number(message.attr[x].type) for x in ("key_dtype", "value_dtype")]
    return []


def _ungrouped(initializers: Sequence[Node]) -> list[Node]:
    return ancestors(initializers, lambda x: x.control if x.op in ("NoOp", "Identity") else ())


def _uses(node: Node) -> set[int]:
    """The serials of the nodes whose outputs `node` takes, directly or through ``Identity``."""
    sources = [x.node for x in node.args]
    return {x.serial for x in ancestors(sources, lambda x: x.parents() * (x.op == "Identity"))}
