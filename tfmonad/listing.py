"""Graphs as text that people read: what pictures and snapshots both show of a node."""

import hashlib
from typing import Any

import numpy as np

from tfmonad import proto
from tfmonad.action import Action
from tfmonad.build import Build, render_expressions, run_build
from tfmonad.errors import BuildError
from tfmonad.graph.node import Node
from tfmonad.graph.state import GraphState
from tfmonad.native.functions import Function
from tfmonad.native.registry import op_info
from tfmonad.native.specs import spec

_LISTED_ELEMENTS = 16


def built_state(action: Action[Any] | GraphState) -> GraphState:
    """The state after a Build, with the expressions in its result rendered."""
    if isinstance(action, GraphState):
        return action
    if not isinstance(action, Build):
        raise BuildError(
            "A Session has no graph until it is run. Pass a Build, the `.state` of an open "
            "session, or the result of `yield from tm.get_state()`."
        )
    return run_build(action.bind(render_expressions))[1]


def show_array(array: Any) -> str:
    """All of a small array, with every digit that tells it apart; a digest of a large one."""
    if array.size > _LISTED_ELEMENTS:
        # An imported constant may be one value, repeated more often than memory could hold.
        stored = array if any(array.strides) else array.flat[:1]
        content = repr(stored.tolist()).encode() if array.dtype == object else stored.tobytes()
        return f"<{array.size} values #{hashlib.blake2b(content, digest_size=6).hexdigest()}>"
    if array.ndim and array.size:
        return f"[{', '.join(show_array(array[i, ...]) for i in range(len(array)))}]"
    # NumPy's own text for arrays follows its print options, which would change snapshots.
    return str(array[()]) if array.size else "[]"


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return show_array(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_show, value))}]"
    return str(np.float32(value)) if isinstance(value, float) else repr(value)


def settings(node: Node) -> list[str]:
    """``name=value`` for each attribute that neither is a default nor shows in its tensors."""
    info = op_info(node.op)
    messages = proto.NodeDef.FromString(node.operation.wire).attr
    evident = info.inferred | {arg.type_attr for arg in info.outputs}
    if node.op in ("Placeholder", "VarHandleOp"):
        evident |= {"dtype", "shape"}
    return [
        f"{name}={_show(value)}"
        for name, value in node.attrs.items()
        if name not in evident
        and not (name in info.attrs and messages[name] == info.attrs[name].default)
        and not (name == "shared_name" and value == node.name)
    ]


def output_type(node: Node, index: int) -> str:
    """The dtype and shape of an output; for a variable's handle, those of the variable."""
    output = node.operation.outputs[index]
    return f"ref {spec(*output.held)}" if output.held else str(output)


def role(function: Function) -> str:
    """A function's name without its digest, such as ``then`` or ``body``."""
    return function.name.rpartition("_")[0]
