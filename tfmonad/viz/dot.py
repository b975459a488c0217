"""An outline of a graph in Graphviz's DOT language.

The user's text enters only through `_text`, in HTML-like labels; all identifiers are our own.
"""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from tfmonad import listing
from tfmonad.graph.node import Node
from tfmonad.native.registry import PLACEHOLDERS
from tfmonad.tables import count, shorten, source_line
from tfmonad.viz.folding import Box, Edge, fold
from tfmonad.viz.gathering import UNRENDERED

_DEVICE_COLOURS = ("#cfe5f7", "#fde0b8", "#cdebd3", "#f5d0e0", "#e0d8f5", "#f7f2b5", "#c8eeee")
_INK, _FAINT, _NEW = "#24292f", "#57606a", "#d1480f"
_DEFAULTS = f"""
graph [fontname=Helvetica fontsize=11 fontcolor="{_INK}" ranksep=0.2 nodesep=0.25 pad=0.1
       labeljust=l newrank=true]
node [fontname=Helvetica fontsize=12 fontcolor="{_INK}" color="{_FAINT}" shape=box
      style="rounded,filled" fillcolor=white height=0.3 width=0.5 margin="0.1,0.05"]
edge [fontname=Helvetica fontsize=10 fontcolor="#0a4f9e" color="{_FAINT}" arrowsize=0.7]
"""


def _text(text: str, width: int = 44) -> str:
    # Graphviz expands \N and its like even here, and takes an empty element for an error.
    return html.escape(shorten(text, width)).replace("\\", "\\\\") or " "


def _label(title: str, *details: str) -> str:
    small = [f'<font point-size="10" color="{_FAINT}">{_text(x)}</font>' for x in details if x]
    return "<" + "<br/>".join([_text(title), *small]) + ">"


class Diagram:
    """`source` is the DOT text, and `tips` what to show over each of its identifiers."""

    def __init__(self, nodes: Sequence[Node], limit: int, new: Collection[Node] = ()) -> None:
        root, edges = fold(nodes, limit)
        self.tips: dict[str, str] = {}
        self._new = {id(node) for node in new}
        self._names = {box: f"n{i}" for i, box in enumerate(root.closed())}
        devices = list(dict.fromkeys(node.device for node in nodes if node.device))
        self._colours = {
            d: _DEVICE_COLOURS[i % len(_DEVICE_COLOURS)] for i, d in enumerate(devices)
        }
        lines = [
            *self._contents(root),
            *(self._arrow(edge, sources) for edge, sources in edges.items()),
            *self._loose_ends({edge.tail for edge in edges if not edge.control}),
            self._legend() if nodes else f"label={_label('an empty graph')}",
        ]
        self.source = "digraph {" + _DEFAULTS + "\n".join(lines) + "\n}\n"

    def _contents(self, scope: Box) -> Iterator[str]:
        for box in scope.inside or ():
            if box.inside is None:
                yield self._closed(box, scope.scope)
                continue
            name = f"cluster{len(self.tips)}"
            self.tips[name] = box.scope
            yield (
                f"subgraph {name} {{ label=<<b>{_text(box.scope[len(scope.scope) :])}</b>> "
                'style="rounded,filled" color="#afb8c1" fillcolor="#8090a014"'
            )
            yield from self._contents(box)
            yield "}"

    def _closed(self, box: Box, prefix: str) -> str:
        name, node = self._names[box], box.nodes[0]
        if box.scope or len(box.nodes) > 1:
            size = count(len(box.nodes), "node")
            ops = Counter(node.op for node in box.nodes).most_common(8)
            self.tips[name] = "\n".join([f"{box.scope} {size}", *(f"{n} {op}" for op, n in ops)])
            label = _label(box.scope[len(prefix) :] or "...", size)
            look = f"label={label} shape=box3d style=filled"
        else:
            tip = [repr(node)[6:-1], *listing.settings(node), source_line(node.origin)]
            self.tips[name] = "\n".join(shorten(line, 200) for line in tip)
            look = _appearance(node, node.name[len(prefix) :] or node.name.rpartition("/")[2])
        devices = {node.device for node in box.nodes}
        if len(devices) == 1 and node.device:
            look += f' fillcolor="{self._colours[node.device]}"'
        if any(id(node) in self._new for node in box.nodes):
            look += f' color="{_NEW}" penwidth=2'
        return f"{name} [{look}]"

    def _arrow(self, edge: Edge, sources: list[tuple[Node, int]]) -> str:
        ends = f"{self._names[edge.tail]} -> {self._names[edge.head]}"
        if edge.control:
            return f"{ends} [style=dashed arrowhead=empty]"
        tensors = {(id(node), index) for node, index in sources}
        label = _carried(*sources[0]) if len(tensors) == 1 else count(len(tensors), "tensor")
        if len(sources) > 1 and len(tensors) == len(edge.head.nodes) == 1:
            label += " (twice)" if len(sources) == 2 else f" ({len(sources)} times)"
        return f"{ends} [label=< {_text(label)} >]"

    def _loose_ends(self, used: set[Box]) -> Iterator[str]:
        """An arrow to nowhere from each result, so that its dtype and shape show too."""
        for box, name in self._names.items():
            node = box.nodes[0]
            outputs = range(len(node.operation.outputs))
            if box not in used and len(box.nodes) == 1 and outputs:
                label = _text(", ".join(listing.output_type(node, i) for i in outputs[:10]))
                yield f'{name}end [shape=none style="" label="" height=0 width=0 margin=0]'
                yield f"{name} -> {name}end [label=< {label} >]"

    def _legend(self) -> str:
        rows = [
            f'<tr><td bgcolor="{colour}" align="left">on {_text(device, 60)}</td></tr>'
            for device, colour in list(self._colours.items())[:20]
        ]
        return f'label=<<table border="0" cellpadding="3">{"".join(rows)}</table>>' if rows else ""


def _carried(node: Node, index: int) -> str:
    several = len(node.operation.outputs) > 1
    return f"{index}: " * several + listing.output_type(node, index)


def _appearance(node: Node, name: str) -> str:
    detail = "" if re.fullmatch(rf"{node.op}(_\d+)?", name) else node.op
    if node.op == "Const":
        value = node.attrs["value"]
        small = value.size <= 6
        detail = f"= {listing.show_array(value)}" if small else detail
    look = f"label={_label(name, detail)}"
    if node.body == UNRENDERED:
        return f'{look} style="rounded,filled,dashed"'
    if node.op in PLACEHOLDERS:
        return f'{look} shape=ellipse margin="0.03,0.02"'
    if node.op in ("VarHandleOp", "VariableV2"):
        return f"{look} shape=cylinder style=filled"
    return look
