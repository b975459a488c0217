"""The function library of an imported GraphDef, renamed by content as its functions are needed."""

from typing import Any

from tfmonad import proto
from tfmonad.errors import BuildError
from tfmonad.native.functions import Function, references

MAX_CALL_DEPTH = 100


class Library:
    """Two imports may use one name for two functions, so no function keeps its own."""

    def __init__(self, message: Any) -> None:
        self._definitions = {function.signature.name: function for function in message.function}
        self._adopted: dict[str, Function] = {}

    def link(self, node: Any, callers: tuple[str, ...] = ()) -> tuple[Function, ...]:
        """Point a ``NodeDef`` at the renamed functions, and give those."""
        if node.op in self._definitions:
            signature = self._definitions[node.op].signature
            node.attr["f"].func.name, node.op = node.op, "StatefulPartitionedCall"
            for key, arguments in (("Tin", signature.input_arg), ("Tout", signature.output_arg)):
                node.attr[key].list.SetInParent()
                node.attr[key].list.type[:] = [argument.type for argument in arguments]
        found = []
        for reference in references(node.attr):
            found.append(self._adopt(reference.name, callers))
            reference.name = found[-1].name
        return tuple(found)

    def _adopt(self, name: str, callers: tuple[str, ...]) -> Function:
        if name in self._adopted:
            return self._adopted[name]
        if name not in self._definitions:
            raise BuildError(
                f"It calls the function {name!r}, which is not in the graph's library."
            )
        if name in callers or len(callers) >= MAX_CALL_DEPTH:
            raise BuildError(
                f"The function {name!r} is recursive, or over {MAX_CALL_DEPTH} calls deep."
            )
        definition = proto.FunctionDef()
        definition.CopyFrom(self._definitions[name])
        moved = {
            f"{node.name}:{argument.name}:0": f"{node.name}:output:{i}"
            for node in definition.node_def
            if node.op in self._definitions
            for i, argument in enumerate(self._definitions[node.op].signature.output_arg)
        }
        called = {}
        for node in definition.node_def:
            called.update({f.name: f for f in self.link(node, (*callers, name))})
            if moved:
                node.input[:] = [moved.get(x, x) for x in node.input]
        for key, source in dict(definition.ret).items():
            definition.ret[key] = moved.get(source, source)
        function = self._adopted[name] = Function(definition, called)
        return function
