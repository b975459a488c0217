"""An op with its attributes fixed: all of a node but its name, inputs and device."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from tfmonad import proto
from tfmonad.data import Array
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError, suggest
from tfmonad.native import attributes, folding, functions, guards, inference, literals
from tfmonad.native.functions import Function
from tfmonad.native.registry import op_info
from tfmonad.native.specs import Spec, spec

MAX_CONSTANT_BYTES = proto.MAX_BYTES - 2**20


class Operation:
    """Immutable, and shared by every node that applies the op to inputs of the same specs."""

    __slots__ = ("_attrs", "accesses", "functions", "outputs", "stateful", "type", "wire")

    def __init__(
        self, op: str, wire: bytes, outputs: tuple[Spec, ...], called: tuple[Function, ...] = ()
    ) -> None:
        self.type = op
        self.wire = wire
        """A serialized ``NodeDef`` with only the op and the attributes set."""
        self.outputs = outputs
        self.functions = called
        self.stateful = op_info(op).stateful
        self.accesses = functions.accesses(op, called)
        self._attrs: dict[str, Any] | None = None

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Every attribute as a Python value, the inferred and default ones too."""
        found = self._attrs
        if found is None:
            named = {function.name: function for function in self.functions}
            messages = proto.NodeDef.FromString(self.wire).attr
            found = {key: attributes.decode(messages[key], named) for key in sorted(messages)}
            if len(self.wire) < 65536:  # Do not keep a second copy of a large constant.
                self._attrs = found
        return MappingProxyType(found)

    def with_outputs(self, outputs: tuple[Spec, ...]) -> "Operation":
        """The same operation, for a caller who knows more about its outputs than the runtime."""
        return Operation(self.type, self.wire, outputs, self.functions)

    def __repr__(self) -> str:
        return f"<{self.type} -> {', '.join(map(repr, self.outputs))}>"


def serialize(op: str, attrs: Mapping[str, Any]) -> bytes:
    """The `Operation.wire` of `op` with these Python attribute values, checked and completed."""
    declared = op_info(op).attrs
    messages = {name: attr.default for name, attr in declared.items()}
    for name, value in attrs.items():
        if name not in declared and not name.startswith("_"):
            raise BuildError(f"{op} has no attribute {name!r}.{suggest(name, declared)}")
        attr = declared.get(name) or attributes.private(name, value)
        messages[name] = attributes.encode(op, attr, value)
    for name, message in messages.items():
        if message is None:
            raise BuildError(f"{op} needs the attribute {name}, of type {declared[name].kind}.")
    return bytes(proto.NodeDef(op=op, attr=messages).SerializeToString(deterministic=True))


def make(op: str, attrs: Mapping[str, Any], outputs: tuple[Spec, ...]) -> Operation:
    """An operation whose outputs the caller knows."""
    items = [x for v in attrs.values() for x in (v if isinstance(v, list | tuple) else (v,))]
    called = tuple(x for x in items if isinstance(x, Function))
    return Operation(op, serialize(op, attrs), outputs, called)


def infer(operation: Operation, inputs: tuple[Spec, ...]) -> tuple[Spec, ...]:
    """All that is known of the outputs of `operation` on `inputs`, unless it must be refused."""
    guards.check(operation.type, lambda: operation.attrs, inputs)
    outputs = inference.infer(operation.type, operation.wire, inputs)
    return folding.fold(operation.type, lambda: operation.attrs, inputs, outputs)


def complete(operation: Operation, inputs: tuple[Spec, ...]) -> Operation:
    """Give a new `operation` the outputs that the runtime infers from `inputs`."""
    operation.outputs = infer(operation, inputs)
    return operation


@functools.cache
def _constant_start(dtype: DType[Any]) -> bytes:
    node = proto.NodeDef(op="Const", attr={"dtype": proto.AttrValue(type=dtype.number)})
    return bytes(node.SerializeToString())


def constant(array: Array, dtype: DType[Any]) -> Operation:
    """The ``Const`` that holds a snapshot of a clean array, made with one copy."""
    if array.nbytes > MAX_CONSTANT_BYTES:
        raise too_large(array.nbytes)
    preamble, content = literals.tensor_parts(array, dtype)
    size = len(preamble) + len(content)
    if size > MAX_CONSTANT_BYTES:
        raise too_large(size)
    tensor = proto.header(8, size)
    entry = b"\n\x05value" + proto.header(2, len(tensor) + size) + tensor
    start = _constant_start(dtype) + proto.header(5, len(entry) + size) + entry
    output = spec(dtype, array.shape)
    if dtype.is_integer and folding.carries_value(output):
        output = spec(dtype, array.shape, tuple(array.ravel().tolist()))
    return Operation("Const", b"".join((start, preamble, content)), (output,))


def too_large(size: int) -> BuildError:
    """The error for constants that no GraphDef can hold."""
    return BuildError(
        f"A graph holds at most 2 GB, and this needs {size / 1e9:.1f} GB of constants. "
        "Make a tm.placeholder for the large data, and feed it."
    )
