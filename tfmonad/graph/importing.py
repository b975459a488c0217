"""``NodeDef`` messages as nodes: those of a GraphDef, or of an imported function's body."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from tfmonad import dtypes, proto
from tfmonad.data import compatible
from tfmonad.errors import BuildError, suggest
from tfmonad.graph.binding import structured
from tfmonad.graph.draft import Draft
from tfmonad.graph.library import Library
from tfmonad.graph.node import Node, check_name
from tfmonad.graph.outputs import Output, Stored, Variable
from tfmonad.graph.tensor import convert
from tfmonad.graph.thawed import Tables
from tfmonad.native.functions import BRANCHES, CALLS, LOOPS, Function, references
from tfmonad.native.node_defs import operation_of
from tfmonad.native.operation import Operation
from tfmonad.native.registry import op_info
from tfmonad.native.specs import Spec, spec

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared_name by which TensorFlow asks for a resource that is shared with nothing."""
_LAST_PRODUCER_WITHOUT_SCALARS = 21
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


def parse_graph_def(graph_def: Any) -> Any:
    """Our own message for a GraphDef, ours or TensorFlow's, or for its bytes."""
    if getattr(getattr(graph_def, "DESCRIPTOR", None), "name", "") == "GraphDef":
        graph_def = graph_def.SerializeToString()
    if not isinstance(graph_def, bytes | bytearray | memoryview):
        raise BuildError(
            f"Expected a GraphDef or its bytes, not {graph_def!r:.100}. For a file, pass "
            "Path(name).read_bytes(); for a SavedModel, use tm.load_saved_model."
        )
    try:
        message = proto.GraphDef.FromString(bytes(graph_def))
    except DecodeError:
        message = None
    empty = message is not None and not message.node and not message.HasField("versions")
    if message is None or (empty and len(graph_def)) or not all(n.op for n in message.node):
        raise BuildError(
            "These bytes are not a binary GraphDef. The file may be cut short, a text .pbtxt, or "
            "a saved_model.pb, which tm.load_saved_model reads."
        )
    return message


def import_graph(
    draft: Draft, graph_def: Any, prefix: str | None = None, inputs: Mapping[str, Any] | None = None
) -> dict[str, Node]:
    """Add a GraphDef, all or nothing. Gives the new node for each of its names.

    `inputs` maps names of its tensors to tensors of ours, which their consumers get instead.
    """
    graph = draft.graph
    if draft.scope.tables is not graph:
        raise BuildError("A graph cannot be imported inside a cond or a loop. Import it outside.")
    start = draft.scope.prefix + (check_name(prefix).rstrip("/") + "/" if prefix else "")
    for message in graph_def.node:
        if start + check_name(message.name) in graph.nodes:
            raise BuildError(
                f"The GraphDef has a node {message.name!r}, and this graph has "
                f"{start + message.name!r} already. Import it under a prefix= of its own."
            )
    library = Library(graph_def.library)
    owners: dict[tuple[Any, ...], str] = {}

    def prepare(message: Any) -> tuple[Function, ...]:
        old = graph_def.versions.producer <= _LAST_PRODUCER_WITHOUT_SCALARS
        if old and message.op == "Placeholder" and not message.attr["shape"].shape.dim:
            message.attr["shape"].shape.unknown_rank = True
        called = library.link(message)
        _own_resource(message, start, owners)
        return called

    staged = Tables(graph)
    with draft.within(tables=staged, prefix=start + "mapped_inputs/"):
        nodes = _Importer(draft, graph_def.node, prepare, start).run(dict(inputs or {}))
    _check_calls(draft, nodes.values(), set())
    for name in staged.nodes:
        if name in graph.nodes:
            raise BuildError(f"The name {name!r} is taken. Import under a prefix= of its own.")
    graph.nodes.update(staged.nodes)
    graph.newest = staged.newest or graph.newest
    for node in nodes.values():
        if node.op in _VARIABLES and node.attrs["shared_name"] == node.name:
            graph.variables = graph.variables.set(len(graph.variables), Variable(Output(node)))
    return nodes


def _own_resource(message: Any, prefix: str, owners: dict[tuple[Any, ...], str]) -> None:
    """Keep an imported variable or table apart from every other that has its shared_name."""
    shared = message.attr["shared_name"].s if "shared_name" in message.attr else b""
    # Even an empty one is filled in: it means the node's name, which a plan's copy would change.
    is_table = "use_node_name_sharing" in op_info(message.op).attrs
    if message.op in _VARIABLES or is_table or (shared and "Queue" not in message.op):
        name = prefix + message.name
        if shared and shared != _ANONYMOUS:
            container = message.attr["container"].s if "container" in message.attr else b""
            # One variable under two dtypes would abort the process.
            dtype = message.attr["dtype"].type if "dtype" in message.attr else None
            name = owners.setdefault((container, shared, dtype), name)
        message.attr["shared_name"].s = name.encode()


def import_body(
    draft: Draft, function: Function, args: Sequence[Output[Any]]
) -> tuple[list[Output[Any]], list[Node]]:
    """Add the body of an imported function, applied to `args`. Gives its results and effects."""
    definition = function.definition
    signature = definition.signature

    def prepare(message: Any) -> tuple[Function, ...]:
        return tuple(function.called[reference.name] for reference in references(message.attr))

    importer = _Importer(draft, definition.node_def, prepare, draft.fresh_name("call") + "/")
    importer.arguments = {a.name: x for a, x in zip(signature.input_arg, args, strict=True)}
    nodes = importer.run({})
    results = [importer.output(definition.ret[argument.name]) for argument in signature.output_arg]
    return results, [nodes[name] for name in sorted(definition.control_ret.values())]


def _check_calls(draft: Draft, nodes: Iterable[Node], seen: set[tuple[Any, ...]]) -> None:
    """Try the bodies of the functions that `nodes` call. The runtime trusts them, or aborts."""
    for node in nodes:
        for function in node.operation.functions:
            if not _can_be_tried(function):
                continue
            try:
                inputs = _arguments(node, function)
                if (function.name, inputs) not in seen:
                    seen.add((function.name, inputs))
                    _try_body(draft, function, inputs, seen)
            except (BuildError, IndexError, KeyError) as error:
                reason = error.message if isinstance(error, BuildError) else "It is malformed."
                raise BuildError(f"Cannot import the function of {node.name!r}. {reason}") from None


def _can_be_tried(function: Function) -> bool:
    """Whether its dtypes are fixed and its ops known. If not, only runs that need it may fail."""
    try:
        for node in function.definition.node_def:
            op_info(node.op)
    except BuildError:
        return False
    return not function.definition.signature.attr


def _arguments(node: Node, function: Function) -> tuple[Spec, ...]:
    """What `node` passes to `function`: dtypes and variables, but no shapes, as a loop's vary."""
    signature = function.definition.signature
    takes = [dtypes.from_number(argument.type) for argument in signature.input_arg]
    if node.op not in CALLS | BRANCHES | LOOPS:
        return tuple(spec(dtype, None) for dtype in takes)
    args = node.args[node.op in BRANCHES :]
    gives = [dtypes.from_number(argument.type) for argument in signature.output_arg]
    is_test = node.op in LOOPS and function is not node.attrs["body"] and len(gives) == 1
    wanted = (
        [x.dtype for x in args],
        gives if is_test else [x.dtype for x in node.operation.outputs],
    )
    if (takes, gives) != wanted:
        raise BuildError(f"It maps {takes} to {gives}, but must map {wanted[0]} to {wanted[1]}.")
    return tuple(spec(x.dtype, None, None, x.spec.held and (x.spec.held[0], None)) for x in args)


def _try_body(
    draft: Draft, function: Function, inputs: Sequence[Spec], seen: set[tuple[Any, ...]]
) -> None:
    side, tables = Draft(draft.graph), Tables(draft.graph)
    side.enter(side.scope._replace(tables=tables))
    stand_ins = [Operation("Placeholder", b"", (x,)) for x in inputs]
    args: list[Output[Any]] = [Output(side.add(x, (), side.fresh_name("in"))) for x in stand_ins]
    results, _ = import_body(side, function, args)
    for x, declared in zip(results, function.definition.signature.output_arg, strict=True):
        if x.dtype.number != declared.type:
            raise BuildError(
                f"Its result {declared.name!r} is {x.dtype}, which is not as declared."
            )
    _check_calls(draft, list(tables.nodes.values()), seen)


class _Importer:
    """Adds messages as nodes, each after its parents."""

    def __init__(
        self,
        draft: Draft,
        messages: Any,
        prepare: Callable[[Any], tuple[Function, ...]],
        prefix: str,
    ) -> None:
        self.draft, self.prepare, self.prefix = draft, prepare, prefix
        self.messages = {message.name: message for message in messages}
        if len(self.messages) < len(messages):
            raise BuildError("Two nodes of the GraphDef have the same name.")
        self.nodes: dict[str, Node] = {}
        self.arguments: dict[str, Output[Any]] = {}
        self.replaced: dict[int, Output[Any]] = {}

    def run(self, inputs: dict[str, Any]) -> dict[str, Node]:
        mapped: dict[str, list[str]] = {}
        for name in inputs:
            stem = str(name).partition(":")[0]
            if stem not in self.messages:
                hint = suggest(stem, self.messages)
                raise BuildError(f"inputs names {name!r}, which the GraphDef does not have.{hint}")
            mapped.setdefault(stem, []).append(name)
        for message in self._parents_first():
            try:
                self.nodes[message.name] = self._add(message)
            except (BuildError, IndexError, KeyError) as error:
                reason = error.message if isinstance(error, BuildError) else "It is malformed."
                raise BuildError(f"Cannot import the node {message.name!r}. {reason}") from None
            for name in mapped.get(message.name, ()):
                self._replace(name, inputs[name])
        return self.nodes

    def _is_back_edge(self, message: Any, edge: str) -> bool:
        source = self.messages.get(edge.partition(":")[0]) if message.op.endswith("Merge") else None
        return source is not None and source.op.endswith("NextIteration")

    def _parents_first(self) -> Iterator[Any]:
        entered = set()
        stack = list(reversed(self.messages.values()))
        while stack:
            message = stack[-1]
            if message.name in self.nodes:
                stack.pop()
                continue
            edges = [x for x in message.input if not self._is_back_edge(message, x)]
            names = [x.lstrip("^").partition(":")[0] for x in edges]
            late = [name for name in names if name not in self.nodes and name not in self.arguments]
            if not late:
                yield stack.pop()
                continue
            for name in late:
                if name not in self.messages:
                    raise BuildError(f"{message.name!r} needs {name!r}, which the GraphDef lacks.")
            if message.name in entered:
                raise BuildError(f"The GraphDef has a cycle through {message.name!r}.")
            entered.add(message.name)
            stack += [self.messages[name] for name in reversed(late)]

    def output(self, edge: str) -> Output[Any]:
        """The tensor for ``node``, ``node:index`` or, in a function, ``node:output:index``."""
        name, *place = edge.split(":")
        if name in self.arguments:
            return self.arguments[name]
        node = self.nodes[name]
        indices: Any = range(len(node.operation.outputs))
        if len(place) == 2:
            names = [argument.name for argument in op_info(node.op).outputs]
            groups = structured(node.operation, indices)
            group = dict(zip(names, groups if len(names) > 1 else [groups], strict=True))[place[0]]
            indices = group if isinstance(group, list) else [group]
        digits = place[-1] if place else "0"
        if not (digits.isascii() and digits.isdigit()) or int(digits) >= len(indices):
            raise BuildError(
                f"There is no tensor {edge!r}: that {node.op} has {len(indices)} outputs."
            )
        output: Output[Any] = Output(node, indices[int(digits)])
        return self.replaced.get(output.key, output)

    def _replace(self, name: str, tensor: Any) -> None:
        theirs = self.output(name)
        is_handle = isinstance(tensor, Stored) and theirs.dtype is dtypes.resource
        ours = self.draft.lower(tensor.handle if is_handle else convert(tensor, theirs.dtype))
        if ours.dtype is not theirs.dtype or not compatible(ours.shape, theirs.shape):
            raise BuildError(f"inputs maps {name!r}, which is {theirs.spec}, to a {ours.spec}.")
        self.replaced[theirs.key] = ours

    def _add(self, source: Any) -> Node:
        message = proto.NodeDef()
        message.CopyFrom(source)
        called = self.prepare(message)
        edges = list(message.input)
        back = [self.prefix + x for x in edges if self._is_back_edge(message, x)]
        data = [x for x in edges if not x.startswith("^") and not self._is_back_edge(message, x)]
        args = tuple(map(self.output, data))
        waits = [x[1:] for x in edges if x.startswith("^")]
        control = tuple(self.nodes[name] for name in waits if name not in self.arguments)
        name, device = self.prefix + message.name, message.device
        made = operation_of(message, called, tuple(x.spec for x in args), back)
        if not device:
            return self.draft.add(made, args, name, None, control)
        with self.draft.within(device=device):
            return self.draft.add(made, args, name, None, control)
