"""`profile`: where the time of one run went, by the runtime's own step statistics."""

import functools
import html
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from tfmonad import ffi, listing, nest, proto, tables
from tfmonad.execution.feeds import Feeds, split
from tfmonad.execution.live import Context
from tfmonad.execution.program import Program
from tfmonad.graph.node import Node
from tfmonad.session import Session, effect

_SHOWN_ROWS = 15
_HEADER = ("time", "share", "calls", "node", "op", "line")
_NUMERIC = (0, 1, 2)


@attrs.frozen
class NodeTime:
    """The time of one node in one run, over all its `calls`, with the `line` that made it."""

    name: str
    op: str
    device: str
    line: str
    seconds: float
    calls: int


@attrs.frozen
class _Event:
    """One execution of a node. Times are in nanoseconds."""

    name: str
    node: Node
    partial: bool
    device: str
    thread: int
    start: int
    duration: int


@attrs.frozen(repr=False, eq=False)
class Profile:
    """The time that each node took in one run. It shows as a table of the slowest.

    >>> _, profile = tm.run_session(tm.profile(ops.constant(2.0) * 3))
    >>> sorted(row.name for row in profile.nodes)
    ['Const', 'Const_1', 'Mul']
    >>> profile.save_chrome_trace("trace.json")
    """

    nodes: tuple[NodeTime, ...] = attrs.field(metadata=nest.STATIC)
    """The slowest first."""
    _events: tuple[_Event, ...] = attrs.field(metadata=nest.STATIC)

    @property
    def seconds(self) -> float:
        """The sum over all nodes. Where they ran side by side, the run took less."""
        return sum(row.seconds for row in self.nodes)

    def table(self, limit: int | None = None) -> str:
        """The `limit` slowest nodes, or all of them, as text."""
        return f"{tables.as_text(_HEADER, self._rows(limit), _NUMERIC)}\n{self._total(limit)}"

    def chrome_trace(self) -> str:
        """The run as a timeline, in the JSON format that Perfetto and ``chrome://tracing`` open."""
        zero = min((event.start for event in self._events), default=0)
        lines = {row.name: row.line for row in self.nodes}
        devices = {d: i for i, d in enumerate(sorted({event.device for event in self._events}))}
        threads = {t: i for i, t in enumerate(sorted({event.thread for event in self._events}))}
        records: list[dict[str, Any]] = [
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device}}
            for device, pid in devices.items()
        ]
        records += [
            {
                "ph": "X",
                "name": event.name,
                "cat": event.node.op,
                "pid": devices[event.device],
                "tid": threads[event.thread],
                "ts": (event.start - zero) / 1e3,
                "dur": event.duration / 1e3,
                "args": {"op": event.node.op, "line": lines[event.name]},
            }
            for event in self._events
        ]
        return json.dumps({"traceEvents": records})

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write `chrome_trace` to a file."""
        with open(path, "w", encoding="utf-8") as file:
            file.write(self.chrome_trace())

    def _rows(self, limit: int | None) -> list[list[str]]:
        total = self.seconds or 1
        return [
            [_duration(r.seconds), f"{r.seconds / total:.0%}", str(r.calls), r.name, r.op, r.line]
            for r in self.nodes[:limit]
        ]

    def _total(self, limit: int | None) -> str:
        total = f"{_duration(self.seconds)} in {tables.count(len(self.nodes), 'node')}."
        shown = len(self.nodes[:limit])
        if shown < len(self.nodes):
            total += f" These are the {shown} slowest; .table() has all."
        return total

    def __repr__(self) -> str:
        return self.table(_SHOWN_ROWS)

    def _repr_html_(self) -> str:
        rows = [
            [time, _bar(share), *map(html.escape, plain), tables.code(line)]
            for time, share, *plain, line in self._rows(_SHOWN_ROWS)
        ]
        return tables.as_html(_HEADER, rows, _NUMERIC, self._total(_SHOWN_ROWS))


def _bar(share: str) -> str:
    shade = f"linear-gradient(to right,#f0883e88 {share},transparent {share})"
    return f'<div style="width:5em;background:{shade}">{share}</div>'


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.1f} {unit}"


def _find(name: str, nodes: Mapping[str, Node]) -> tuple[str, Node, bool] | None:
    """The node for one of the runtime's names: what to call it, and whether it is only a part.

    The runtime inlines a branch or a loop under the name of its node, between switches and
    merges that count as parts of that node. What it adds for feeds and fetches is left out.
    """
    outer = name = name if name in nodes else name.removeprefix("Func/")
    while outer and outer not in nodes:
        outer = outer.rpartition("/")[0]
    if not outer:
        return None
    node = nodes[outer]
    label, partial = node.name, False
    for part in name[len(outer) :].split("/")[1:]:
        partial = True
        for function in node.operation.functions:
            if function.body is not None and part in function.body.named:
                node, partial = function.body.named[part], False
                label += f"/{listing.role(function)}/{node.name}"
                break
    return label, node, partial


def _events(metadata: Any, program: Program) -> Iterator[_Event]:
    nodes = {program.names[node.serial]: node for node in program.nodes}
    find = functools.cache(lambda name: _find(name, nodes))
    for device in metadata.step_stats.dev_stats:
        for stats in device.node_stats:
            found = find(stats.node_name)
            if found:
                start = stats.all_start_nanos or stats.all_start_micros * 1000
                duration = stats.all_end_rel_nanos or stats.all_end_rel_micros * 1000
                yield _Event(*found, device.device, stats.thread_id, start, duration)


def _summarize(events: tuple[_Event, ...]) -> Profile:
    groups: dict[str, list[_Event]] = {}
    for event in events:
        groups.setdefault(event.name, []).append(event)
    rows = []
    for name, group in groups.items():
        node, seconds = group[0].node, sum(event.duration for event in group) / 1e9
        line = tables.source_line(node.origin)
        calls = sum(not event.partial for event in group) or 1
        rows.append(NodeTime(name, node.op, group[0].device, line, seconds, calls))
    return Profile(tuple(sorted(rows, key=lambda row: -row.seconds)), events)


def profile(fetches: Any, feeds: Feeds = None) -> Session[tuple[Any, Profile]]:
    """`run`, once, with the time that each node took. The first run of a node is its slowest.

    >>> result, profile = tm.run_session(tm.profile(ops.constant(2) + 3))
    >>> result, "Add" in profile.table()
    (np.int32(5), True)
    """

    def traced(context: Context) -> tuple[Any, Profile]:
        fed, data = split(feeds)
        plan = context.plan(nest.leaves(fetches), fed)
        buffer = ffi.Buffer()
        results = context.execute(plan, data, buffer)
        metadata = proto.RunMetadata.FromString(bytes(buffer))
        events = tuple(_events(metadata, plan.program)) if plan.program else ()
        return nest.pack(fetches, results), _summarize(events)

    return effect(traced)
