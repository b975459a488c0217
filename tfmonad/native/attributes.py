"""Attribute values: from Python to checked ``AttrValue`` messages, and back."""

import operator
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfmonad import dtypes, proto
from tfmonad.data import as_shape, to_array
from tfmonad.errors import BuildError
from tfmonad.native import literals
from tfmonad.native.functions import Function
from tfmonad.native.registry import Attr


def _text(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def _number(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError
    return bool(value)


def _tensor(value: Any) -> Any:
    if hasattr(value, "SerializeToString"):
        return proto.TensorProto.FromString(value.SerializeToString())
    array = to_array(value)
    parts = literals.tensor_parts(array, dtypes.as_dtype(array.dtype))
    return proto.TensorProto.FromString(b"".join(parts))


def _function(value: Any) -> Any:
    if not isinstance(value, Function):
        raise TypeError
    return proto.NameAttrList(name=value.name)


def _decode_text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


# kind: (the message's field, how to fill it, what to call it in an error)
_KINDS: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    "string": ("s", _text, "a string"),
    "int": ("i", _integer, "an integer"),
    "float": ("f", _number, "a number"),
    "bool": ("b", _flag, "True or False"),
    "type": ("type", lambda value: dtypes.as_dtype(value).number, "a dtype"),
    "shape": ("shape", lambda value: literals.shape_to_proto(as_shape(value)), "a shape"),
    "tensor": ("tensor", _tensor, "an array"),
    "func": ("func", _function, "a graph function"),
}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": _decode_text,
    "type": dtypes.from_number,
    "shape": literals.shape_from_proto,
    "tensor": literals.tensor_from_proto,
}
_PRIVATE_KINDS = {bool: "bool", int: "int", str: "string", bytes: "string", Function: "func"}


def private(name: str, value: Any) -> Attr:
    """The definition of an attribute that starts with an underscore, which no op declares."""
    return Attr(name, _PRIVATE_KINDS[type(value)], None, None, None)


def allowed_values(attr: Attr) -> tuple[Any, ...]:
    """The dtypes or strings that `attr` is limited to; empty if it is not."""
    if attr.allowed is None:
        return ()
    types = (dtypes.from_number(n) for n in attr.allowed.list.type if dtypes.known(n))
    return (*types, *map(_decode_text, attr.allowed.list.s))


def encode(op: str, attr: Attr, value: Any) -> Any:
    """The message for `value`, or a `BuildError` that says what `op` accepts."""
    is_list = attr.kind.startswith("list(")
    field, convert, wanted = _KINDS[attr.kind[5:-1] if is_list else attr.kind]
    detail = ""
    try:
        if is_list and isinstance(value, str | bytes):
            raise TypeError
        items = [convert(item) for item in value] if is_list else [convert(value)]
        message = proto.AttrValue(**{"list": {field: items}} if is_list else {field: items[0]})
    except (TypeError, ValueError, OverflowError) as error:
        wanted = f"a list, each item {wanted}" if is_list else wanted
        detail = f" {error.message}" if isinstance(error, BuildError) else ""
    else:
        if attr.allowed is not None and not set(items) <= set(getattr(attr.allowed.list, field)):
            wanted = "one of " + ", ".join(map(repr, allowed_values(attr)))
        elif attr.minimum is not None and (len(items) if is_list else items[0]) < attr.minimum:
            wanted = f"at least {attr.minimum}" + " items long" * is_list
        else:
            return message
    raise BuildError(f"{op}: {attr.name} must be {wanted}, not {reprlib.repr(value)}.{detail}")


def decode(message: Any, functions: Mapping[str, Function]) -> Any:
    """The Python value of a message. A list comes as a tuple."""
    field = message.WhichOneof("value")
    if field is None:
        return None
    if field != "list":
        return _decode_item(field, getattr(message, field), functions)
    filled = message.list.ListFields()
    return tuple(_decode_item(f.name, item, functions) for f, items in filled for item in items)


def _decode_item(field: str, item: Any, functions: Mapping[str, Function]) -> Any:
    if field == "func":
        return functions[item.name]
    return _DECODERS[field](item) if field in _DECODERS else item
