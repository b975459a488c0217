"""Graph functions as the runtime takes them, and what ops and functions do to resources."""

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfmonad import dtypes, proto
from tfmonad.native.registry import op_info

Access = tuple[int, str, bool]
"""An input's position, the channel of its resource that is used, and whether that changes it."""

READS = frozenset(
    {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp"}
)
_WRITES = re.compile(r"Assign\w*VariableOp|Resource\w+|DestroyResourceOp")
CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})
# Stateful, yet sure to finish by themselves.
_PROMPT = re.compile(
    r"VarHandleOp|Variable(V2)?|Assert|CheckNumerics\w*|Print\w*|Random(?!Shuffle\w*Queue)\w+"
    r"|TruncatedNormal|Multinomial|Placeholder\w*|NoOp|\w*HashTable\w*|LookupTable\w+"
    r"|(Assign|Apply|Scatter)\w*"
)


class Function:
    """A serialized ``FunctionDef``, named after its content, with the functions that it calls."""

    def __init__(self, definition: Any, called: Mapping[str, "Function"], body: Any = None) -> None:
        """Take over the message `definition`, and rename it. `body` is kept for upper layers."""
        stem = re.sub(r"_[0-9a-f]{16}$", "", definition.signature.name)
        definition.signature.name = stem
        digest = hashlib.blake2b(definition.SerializeToString(deterministic=True), digest_size=8)
        # A session keeps functions for good, so a name must never mean two bodies.
        self.name = definition.signature.name = f"{stem}_{digest.hexdigest()}"
        self.definition = definition
        self.called = called
        self.body = body

    @functools.cached_property
    def wire(self) -> bytes:
        """This function as a piece of a serialized GraphDef."""
        data = self.definition.SerializeToString(deterministic=True)
        return proto.field(2, proto.field(1, data))

    def _called_by(self, node: Any) -> list["Function"]:
        return [self.called[reference.name] for reference in references(node.attr)]

    @functools.cached_property
    def accesses(self) -> frozenset[Access]:
        """What a call does to each resource argument."""
        arguments = self.definition.signature.input_arg
        source = {a.name: i for i, a in enumerate(arguments) if a.type == dtypes.resource.number}
        aliases = {n.name: n.input[0] for n in self.definition.node_def if n.op == "Identity"}
        found = set()
        for node in self.definition.node_def if source else ():
            for position, channel, changes in accesses(node.op, self._called_by(node)):
                name = node.input[position].partition(":")[0]
                for _ in aliases:
                    if name not in aliases:
                        break
                    name = aliases[name].partition(":")[0]
                if name in source:
                    found.add((source[name], channel, changes))
        return frozenset(found)

    @functools.cached_property
    def may_block(self) -> bool:
        """Whether a call might wait or loop for ever."""
        return any(may_block(node.op, self._called_by(node)) for node in self.definition.node_def)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<function {self.name}>"


def references(attrs: Any) -> Iterator[Any]:
    """Each ``NameAttrList`` in a node's attribute map."""
    for key in sorted(attrs):
        value = attrs[key]
        if value.HasField("func"):
            yield value.func
        else:
            yield from value.list.func


def closure(functions: Iterable[Function]) -> list[Function]:
    """`functions` and all that they call, sorted by name."""
    found: dict[str, Function] = {}
    stack = list(functions)
    while stack:
        function = stack.pop()
        if function.name not in found:
            found[function.name] = function
            stack += function.called.values()
    return [found[name] for name in sorted(found)]


@functools.cache
def _own_accesses(op: str) -> tuple[Access, ...]:
    if op in READS:
        return ((0, "variable", False),)
    if _WRITES.fullmatch(op):
        handles = [i for i, arg in enumerate(op_info(op).inputs) if arg.dtype is dtypes.resource]
        return tuple((i, "variable", True) for i in handles)
    # A queue's two ends are ordered apart: a dequeue may be waiting for a later enqueue.
    if op.startswith(("QueueEnqueue", "QueueClose")):
        return ((0, "tail", True),)
    return ((0, "head", True),) if op.startswith("QueueDequeue") else ()


def accesses(op: str, functions: Iterable[Function]) -> tuple[Access, ...]:
    """What a node of `op`, with these functions in its attributes, does to resources."""
    if op in CALLS or op in LOOPS or op in BRANCHES:
        skip = int(op in BRANCHES)
        return tuple(sorted({(i + skip, c, w) for f in functions for i, c, w in f.accesses}))
    return _own_accesses(op)


@functools.cache
def _may_block(op: str) -> bool:
    if op in LOOPS or op.endswith("NextIteration"):
        return True
    prompt = op in CALLS or op in BRANCHES or op in READS
    return op_info(op).stateful and not (prompt or _WRITES.fullmatch(op) or _PROMPT.fullmatch(op))


def may_block(op: str, functions: Iterable[Function]) -> bool:
    """Whether a node of `op`, with these functions, might wait or loop for ever."""
    return _may_block(op) or any(function.may_block for function in functions)
