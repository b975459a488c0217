"""The runtime's errors, retold with the user's line for the node that failed."""

import re
from collections.abc import Mapping, Sequence

from tfmonad import origins
from tfmonad.errors import TensorFlowError
from tfmonad.graph.node import Node
from tfmonad.native.functions import closure

_MENTION = re.compile(r"\{\{node ([^}\s]+)\}\}")
_NOISE = re.compile(
    r"\s*(Python Code Location|Stack trace for op definition):(?s:.*)"
    r"|\{\{function_node [^}]*\}\} ?|\s*\[\[.*?\]\]+|(?<=\w)>\d+"
)


def _inner(node: Node, mentions: Sequence[str]) -> Node | None:
    """The node inside the functions of `node` that the first known mention stands for."""
    local: dict[str, Node] = {}
    for function in closure(node.operation.functions):
        if function.body is not None:
            local.update(function.body.named)
    parts = (part for name in mentions for part in reversed(name.split("/")))
    return next((local[part] for part in parts if part in local), None)


def located(
    error: TensorFlowError, nodes: Sequence[Node], names: Mapping[int, str]
) -> TensorFlowError:
    """`error`, with a message that names the failing node and the line that made it."""
    mentions = _MENTION.findall(error.message)
    by_name = {names[node.serial]: node for node in nodes}
    culprit = None
    for name in mentions:
        # The runtime names what it inlines after the node that called it.
        while name and name not in by_name:
            name = name.rpartition("/")[0]
        if name:
            culprit = by_name[name]
            break
    for caller in [culprit] if culprit else nodes:
        culprit = (_inner(caller, mentions) if caller.operation.functions else None) or culprit
    message = _MENTION.sub(r"'\1'", _NOISE.sub("", error.message)).strip()
    if len(message) > 1500:
        message = message[:1500] + " ..."
    if culprit is not None:
        where = origins.describe(culprit.origin)
        message += f"\nThe failing node is {culprit.name!r} ({culprit.op}), made at {where}"
    return type(error)(message, error.origin)
