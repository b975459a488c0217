"""Nests: tuples, lists, mappings, named tuples, attrs classes and dataclasses, to any depth.

A dict's ``values()`` count as a list. Anything else is a leaf. A field whose metadata is `STATIC`
is carried along, not entered.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from functools import lru_cache
from typing import Any

from tfmonad.errors import BuildError

MAX_DEPTH = 100
STATIC = {"static": True}


@lru_cache(maxsize=1024)
def _layout(kind: Any) -> type | tuple[str, ...] | None:
    """`list` for sequences, `dict` for mappings, field names for records, None for leaves."""
    if issubclass(kind, tuple | list | ValuesView):
        return list
    if issubclass(kind, Mapping):
        return dict
    if hasattr(kind, "__attrs_attrs__"):
        fields = kind.__attrs_attrs__
    elif hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        fields = dataclasses.fields(kind)
    else:
        return None
    return tuple(field.name for field in fields if not field.metadata.get("static")) or None


def is_leaf(x: Any) -> bool:
    """Whether `x` has no parts."""
    return _layout(x.__class__) is None


def _parts(x: Any, layout: Any, depth: int) -> Iterable[Any]:
    if depth > MAX_DEPTH:
        raise BuildError(f"A nest is over {MAX_DEPTH} levels deep. Does it contain itself?")
    if layout is list:
        return x
    return x.values() if layout is dict else [getattr(x, name) for name in layout]


def leaves(x: Any, depth: int = 0) -> list[Any]:
    """The leaves of `x`, in order.

    >>> leaves({"a": (1, 2), "b": [3]})
    [1, 2, 3]
    """
    layout = _layout(x.__class__)
    if layout is None:
        return [x]
    found = []
    for part in _parts(x, layout, depth):
        if _layout(part.__class__) is None:
            found.append(part)
        else:
            found += leaves(part, depth + 1)
    return found


def map_leaves(function: Callable[[Any], Any], x: Any, depth: int = 0) -> Any:
    """A nest like `x`, with `function` applied to each leaf.

    >>> map_leaves(str, {"a": (1, 2)})
    {'a': ('1', '2')}
    """
    kind = x.__class__
    layout: Any = _layout(kind)
    if layout is None:
        return function(x)
    parts = [map_leaves(function, part, depth + 1) for part in _parts(x, layout, depth)]
    if layout is list:
        if not isinstance(x, (tuple, list)):  # A view cannot be made anew.
            return parts
        return kind._make(parts) if hasattr(kind, "_make") else kind(parts)
    if layout is dict:
        rebuilt = copy.copy(x) if isinstance(x, dict) else {}
        for key, part in zip(x, parts, strict=True):
            rebuilt[key] = part
        return rebuilt
    # No __init__ runs: its validators expect the leaves that the record was made with.
    record = copy.copy(x)
    for name, part in zip(layout, parts, strict=True):
        object.__setattr__(record, name, part)
    return record


def pack(like: Any, new_leaves: Iterable[Any]) -> Any:
    """A nest shaped like `like` that holds `new_leaves`.

    >>> pack((0, [0, 0]), "abc")
    ('a', ['b', 'c'])
    """
    supply = iter(new_leaves)
    return map_leaves(lambda _: next(supply), like)


def labelled_parts(x: Any, depth: int = 0) -> list[tuple[str, Any]]:
    """Each part of a container, with the subscript that leads to it."""
    layout: Any = _layout(x.__class__)
    if layout is list or layout is dict:
        steps = [f"[{key!r}]" for key in (x if layout is dict else range(len(x)))]
    else:
        steps = [f".{name}" for name in layout]
    return list(zip(steps, _parts(x, layout, depth), strict=True))


def with_paths(x: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each leaf of `x` with the subscripts that lead to it.

    >>> list(with_paths({"a": (1, 2)}))
    [("['a'][0]", 1), ("['a'][1]", 2)]
    """
    if is_leaf(x):
        yield path, x
    else:
        for step, part in labelled_parts(x, depth):
            yield from with_paths(part, path + step, depth + 1)
