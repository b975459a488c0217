"""The runs that move tensors between a session and checkpoint files, with no copy in Python.

Their nodes belong to a plan, not to the graph, and the prefix is fed, so a plan serves for good.
"""

import heapq
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfmonad import dtypes
from tfmonad.dtypes import DType
from tfmonad.execution.feeds import Slot
from tfmonad.execution.live import Context
from tfmonad.execution.plan import Plan, scratch, select
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output, Stored, outputs_of
from tfmonad.graph.tensor import AnyTensor, Term, apply
from tfmonad.io import checkpoint_files

T = TypeVar("T")

SHARD_BYTES = 16 << 20
"""Below this, one more file and thread cost more than they gain."""
_MAX_SHARDS = 8
_LOCAL_PART = re.compile(r"/?(device|cpu|gpu):[^/]*", re.IGNORECASE)


class Source(NamedTuple):
    """A tensor in a checkpoint. `part` is TensorFlow's text for a slice of it, or empty."""

    key: str
    dtype: DType[Any]
    part: str = ""


class Load(NamedTuple):
    """How one variable or table is restored: `write` takes a tensor for each of `sources`."""

    target: Output[Any]
    sources: Sequence[Source]
    write: Callable[..., Term[Any]]


def variable_load(handle: Output[Any], key: str, part: str = "") -> Load:
    """The `Load` that sets a variable, of the resource or the old reference kind."""
    if handle.spec.held:
        source = Source(key, handle.spec.held[0], part)
        return Load(handle, [source], lambda x: apply("AssignVariableOp", handle, x))
    source = Source(key, handle.dtype, part)
    return Load(handle, [source], lambda x: apply("Assign", handle, x, validate_shape=False))


def table_load(table: Output[Any], sources: Sequence[Source]) -> Load:
    """The `Load` that fills a mutable table from its keys and values."""
    op = "LookupTableImportV2" if table.dtype is dtypes.resource else "LookupTableImport"
    return Load(table, sources, lambda keys, values: apply(op, table, keys, values))


def _shards(items: Sequence[tuple[T, Output[Any]]]) -> list[tuple[str, list[T]]]:
    """Items in groups of about equal size, each with the task on which its tensors lie."""
    tasks: dict[str, list[tuple[int, T]]] = defaultdict(list)
    for item, x in items:
        dtype, shape = x.spec.held or (x.dtype, x.shape)
        width = 1 if dtype.kind == "V" else dtype.dtype.itemsize
        size = width * math.prod(size or 1 for size in shape or ())
        tasks[_LOCAL_PART.sub("", x.node.device)].append((size, item))
    found = []
    for task, sized in tasks.items():
        wanted = sum(size for size, _ in sized) // SHARD_BYTES
        count = max(1, min(wanted, len(sized), os.cpu_count() or 1, _MAX_SHARDS))
        groups: list[list[T]] = [[] for _ in range(count)]
        totals = [(0, i) for i in range(count)]
        for size, item in sorted(sized, key=lambda pair: -pair[0]):
            total, i = totals[0]
            heapq.heapreplace(totals, (total + size, i))
            groups[i].append(item)
        found += [(task, group) for group in groups]
    return found


def _strings(texts: Sequence[str]) -> Any:
    return np.array([text.encode(errors="surrogateescape") for text in texts], object)


def _prefix(side: Draft) -> Output[Any]:
    return Output(side.effect(apply("Placeholder", dtype=dtypes.string, shape=())))


def save_node(side: Draft, prefix: AnyTensor, tensors: Mapping[str, AnyTensor]) -> Node:
    """The node that writes `tensors` as a checkpoint of one shard."""
    keys, whole = _strings(list(tensors)), _strings([""] * len(tensors))
    return side.effect(apply("SaveV2", prefix, keys, whole, list(tensors.values())))


def restore_nodes(side: Draft, prefix: AnyTensor, loads: Sequence[Load], split: bool) -> list[Node]:
    """The nodes that carry out `loads`. None runs before all the data has been read and checked."""
    groups = _shards([(x, x.target) for x in loads]) if split else [("", list(loads))]
    readers = []
    for task, group in groups:
        keys, kinds, parts = zip(*(x for load in group for x in load.sources), strict=True)
        reading = apply("RestoreV2", prefix, _strings(keys), _strings(parts), dtypes=kinds)
        with side.within(device=task):
            readers.append(side.effect(reading[0]))
    all_read = side.effect(apply("NoOp"), tuple(readers))
    writes = []
    for reader, (_, group) in zip(readers, groups, strict=True):
        values = iter(outputs_of(reader))
        for load in group:
            write = load.write(*[next(values) for _ in load.sources])
            with side.within(device=load.target.node.device):
                writes.append(side.effect(write, (all_read,)))
    return writes


def _side_draft(draft: Draft) -> Draft:
    """A scratch draft that also sees the nodes of `draft`, should that be one too."""
    side = scratch(draft)
    side.scope.tables.parent = draft.scope.tables
    return side


def _plan(context: Context, side: Draft, nodes: list[Node], prefixes: list[Output[Any]]) -> Plan:
    with side.lock:
        job = select(side, nodes, prefixes)
    slots = [Slot(x) for x in prefixes]
    return Plan(context.live.runtime, job, nodes, slots, context.options)


def saving_plan(context: Context, draft: Draft, tensors: Mapping[str, AnyTensor]) -> Plan:
    """The plan that writes `tensors` in shards, side by side. It is fed a prefix for each."""
    with draft.lock:
        side = _side_draft(draft)
        homes = [
            (key, x.handle if isinstance(x, Stored) else side.lower(x))
            for key, x in tensors.items()
        ]
        prefixes, nodes = [], []
        for task, keys in _shards(homes):
            with side.within(device=task):
                prefixes.append(_prefix(side))
                nodes.append(save_node(side, prefixes[-1], {key: tensors[key] for key in keys}))
    return _plan(context, side, nodes, prefixes)


def restoring_plan(context: Context, draft: Draft, loads: Sequence[Load]) -> Plan:
    """The plan that carries out `loads`. It is fed the prefix."""
    with draft.lock:
        side = _side_draft(draft)
        prefix = _prefix(side)
        nodes = [side.effect(apply("NoOp"), tuple(restore_nodes(side, prefix, loads, True)))]
    return _plan(context, side, nodes, [prefix])


def write(context: Context, plan: Plan, prefix: str, stage: str) -> None:
    """Run a `saving_plan` into the folder `stage`, and commit the result to `prefix`."""
    parts = [os.path.join(stage, f"part{i}") for i in range(len(plan.slots))]
    plan.run([os.fsencode(part) for part in parts], context.options)
    checkpoint_files.commit(parts, prefix, stage)


def read(context: Context, plan: Plan, contents: checkpoint_files.Contents) -> None:
    """Run a `restoring_plan` on a checkpoint."""
    with checkpoint_files.plain_prefix(contents) as prefix:
        plan.run([os.fsencode(prefix)], context.options)
