"""The one order of reads and writes, as control edges among the nodes of a run or a function.

A read comes before every write to its variable, except the writes that it depends on. Writes
to one variable come in the order they were built. These edges cannot be added while building:
they would pull a write into runs that did not ask for it.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from tfmonad.graph.node import Node
from tfmonad.graph.outputs import uncopied

Channels = list[list[tuple[int, bool]]]
"""For each resource: the positions of the nodes that use it, and whether each changes it."""


def order_effects(nodes: Sequence[Node], as_built: bool = False) -> Sequence[Node]:
    """`nodes`, sorted so that each follows its parents, with the control edges that they lack.

    With `as_built`, a read also follows the writes that were built before it.
    """
    channels = _contested(nodes)
    if not channels:
        return nodes
    position = {node.serial: i for i, node in enumerate(nodes)}
    parents = [
        [position[p.serial] for p in node.parents() if p.serial in position] for node in nodes
    ]
    bit = {i: 1 << n for n, i in enumerate({i for uses in channels for i, _ in uses})}
    upstream: list[int] = []  # For each node, the bits of the uses that it is or depends on.
    for i, sources in enumerate(parents):
        mask = bit.get(i, 0)
        for source in sources:
            mask = mask | upstream[source] if mask else upstream[source]
        upstream.append(mask)
    schedule = range(len(nodes)) if as_built else _schedule(parents, channels, upstream, bit)
    turn = {i: n for n, i in enumerate(schedule)}
    extra: dict[int, dict[int, Node]] = defaultdict(dict)
    for uses in channels:
        write: list[int] = []
        reads: list[int] = []
        for i, changes in sorted(uses, key=lambda use: turn[use[0]]):
            for earlier in (reads or write) if changes else write:
                if not upstream[i] & bit[earlier]:
                    extra[i][earlier] = nodes[earlier]
            if changes:
                write, reads = [i], []
            else:
                reads.append(i)
    ordered = list(nodes)
    for i, edges in extra.items():
        node = nodes[i]
        ordered[i] = node.changed(node.operation, node.args, (*node.control, *edges.values()))
    return [ordered[i] for i in schedule]


def _contested(nodes: Sequence[Node]) -> Channels:
    """The uses of each resource that one of `nodes` changes and another uses."""
    uses: dict[tuple[int, str], dict[int, bool]] = defaultdict(dict)
    for i, node in enumerate(nodes):
        for argument, channel, changes in node.operation.accesses:
            handle = uncopied(node.args[argument])
            users = uses[handle.key, channel]
            users[i] = changes or users.get(i, False)
    return [list(u.items()) for u in uses.values() if len(u) > 1 and any(u.values())]


def _schedule(
    parents: list[list[int]], channels: Channels, upstream: list[int], bit: dict[int, int]
) -> list[int]:
    """An order of all nodes that keeps the promise wherever the dependencies allow it."""
    edges = [(source, i) for i, sources in enumerate(parents) for source in sources]
    for uses in channels:
        writes = [i for i, changes in uses if changes]
        edges += pairwise(writes)
        passed = 0
        for i, changes in uses:
            passed += changes
            if not changes:
                seen = passed
                while seen and not upstream[i] & bit[writes[seen - 1]]:
                    seen -= 1
                edges += [(i, write) for write in writes[seen : seen + 1]]
    waiting = [0] * len(parents)
    followers: list[list[int]] = [[] for _ in parents]
    for source, target in edges:
        waiting[target] += 1
        followers[source].append(target)
    ready = [i for i, count in enumerate(waiting) if not count]
    schedule: list[int] = []
    oldest = 0
    while len(schedule) < len(parents):
        if not ready:
            # Two reads each depend on a write that the other should precede. The older one goes.
            while waiting[oldest] <= 0:
                oldest += 1
            waiting[oldest] = 0
            ready.append(oldest)
        i = heapq.heappop(ready)
        schedule.append(i)
        for follower in followers[i]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return schedule
