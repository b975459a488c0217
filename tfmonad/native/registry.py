"""The runtime's op registry: each op's arguments, attributes and purity."""

import functools
from typing import Any, NamedTuple

from tfmonad import dtypes, errors, ffi, proto
from tfmonad.dtypes import DType
from tfmonad.ffi import lib

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
# The registry does not flag these as stateful, yet two of them are never the same tensor.
_UNFLAGGED = PLACEHOLDERS | {"PlaceholderWithDefault", "ReadFile", "MatchingFiles"}


class Arg(NamedTuple):
    """An input or output of an op. Its dtype is fixed, or comes from an attribute."""

    name: str
    dtype: DType[Any] | None
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool

    @property
    def is_list(self) -> bool:
        """Whether it stands for several tensors."""
        return bool(self.number_attr or self.type_list_attr)


class Attr(NamedTuple):
    """An attribute of an op. `default` and `allowed` are ``AttrValue`` messages, or None."""

    name: str
    kind: str
    default: Any
    allowed: Any
    minimum: int | None


class OpInfo(NamedTuple):
    """An op's definition."""

    name: str
    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    attrs: dict[str, Attr]
    inferred: frozenset[str]
    """The attributes that follow from the inputs' dtypes and lengths."""
    stateful: bool
    """Whether it has state or effects, so that two equal nodes must stay two."""


@functools.cache
def _blank_graph() -> ffi.Graph:
    return ffi.Graph()


@functools.cache
def producer_version() -> int:
    """The GraphDef version that this runtime writes."""
    buffer = ffi.Buffer()
    ffi.checked(lib.TF_GraphVersions, _blank_graph(), buffer)
    return int(proto.VersionDef.FromString(bytes(buffer)).producer)


@functools.cache
def versions_field() -> bytes:
    """The serialized end of a GraphDef. Without it, a scalar's shape would read as unknown."""
    return bytes(proto.GraphDef(versions={"producer": producer_version()}).SerializeToString())


@functools.cache
def op_names() -> tuple[str, ...]:
    """The name of every registered op, sorted."""
    ops = proto.OpList.FromString(bytes(ffi.Buffer(lib.TF_GetAllOpList()))).op
    return tuple(sorted(op.name for op in ops))


def _arg(arg: Any) -> Arg:
    dtype = dtypes.from_number(arg.type) if arg.type else None
    return Arg(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)


def _attr(attr: Any) -> Attr:
    return Attr(
        attr.name,
        attr.type,
        attr.default_value if attr.HasField("default_value") else None,
        attr.allowed_values if attr.HasField("allowed_values") else None,
        attr.minimum if attr.has_minimum else None,
    )


@functools.cache
def op_info(name: str) -> OpInfo:
    """The definition of the op called `name`.

    >>> [arg.name for arg in op_info("MatMul").inputs]
    ['a', 'b']
    """
    buffer = ffi.Buffer()
    try:
        ffi.checked(lib.TF_GraphGetOpDef, _blank_graph(), name.encode(), buffer)
    except errors.NotFound:
        hint = errors.suggest(name, op_names())
        raise errors.BuildError(f"The runtime has no op called {name!r}.{hint}") from None
    op = proto.OpDef.FromString(bytes(buffer))
    inputs, outputs = tuple(map(_arg, op.input_arg)), tuple(map(_arg, op.output_arg))
    inferred = {a for arg in inputs for a in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    stateful = op.is_stateful or name in _UNFLAGGED or not outputs
    stateful = stateful or any(arg.is_ref for arg in inputs)
    attrs = {attr.name: _attr(attr) for attr in op.attr}
    return OpInfo(name, inputs, outputs, attrs, frozenset(inferred - {""}), stateful)
