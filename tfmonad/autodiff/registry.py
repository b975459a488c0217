"""The table of gradient rules, and what a rule is told about its node."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.native.registry import op_info

F = TypeVar("F", bound=Callable[..., Any])


class Site:
    """The node that a rule differentiates."""

    __slots__ = ("draft", "inputs", "memo", "needs", "node")

    def __init__(
        self, node: Node, needs: Sequence[bool], draft: Draft, memo: dict[Any, Any]
    ) -> None:
        self.node = node
        self.inputs = node.args
        self.needs = needs
        """For each input, whether its gradient is wanted. A rule may give None for the others."""
        self.draft = draft
        self.memo = memo
        """What the rules of one sweep have worked out about the graph."""

    @property
    def outputs(self) -> list[Output[Any]]:
        """The node's outputs."""
        return outputs_of(self.node)

    @property
    def output(self) -> Output[Any]:
        """The node's first output."""
        return Output(self.node)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The node's attributes."""
        return self.node.operation.attrs

    def by_first(self, gradient: Any) -> list[Any]:
        """A rule's result, for an op whose other inputs only say what to do."""
        return [gradient] + [None] * (len(self.inputs) - 1)

    def options(self, *names: str) -> dict[str, Any]:
        """Those of the named attributes that the node has, to hand on to a related op."""
        attrs = self.node.operation.attrs
        return {name: attrs[name] for name in names if name in attrs}


class Rule(NamedTuple):
    """A rule's function, and the forms of gradient that it can take besides dense tensors."""

    function: Callable[..., Any]
    takes_none: bool
    takes_rows: bool


RULES: dict[str, Rule] = {}
NO_GRADIENT: set[str] = set()
"""The ops whose outputs are constant almost everywhere, as far as their inputs go."""


def rule(*ops: str, takes_none: bool = False, takes_rows: bool = False) -> Callable[[F], F]:
    """Enter one of the package's own rules. It is called as ``rule(site, *output_gradients)``.

    An output with no gradient gets zeros, or None if the rule `takes_none`. A sparse gradient is
    made dense, unless the rule `takes_rows`.
    """

    def enter(function: F) -> F:
        for op in ops:
            RULES[op] = Rule(function, takes_none, takes_rows)
            NO_GRADIENT.discard(op)
        return function

    return enter


def no_gradient(*ops: str) -> None:
    """Declare that no gradient flows through these ops."""
    NO_GRADIENT.update(ops)


def load_rules() -> None:
    """Fill the table with the package's own rules. A program that needs none never pays."""
    import tfmonad.autodiff.rules  # noqa: F401


def register_gradient(op: str) -> Callable[[F], F]:
    """Register the gradient rule of an op, in place of any that it has, for the whole process.

    The rule is called with the node and the gradient of each of its outputs. The node has
    `inputs`, `outputs` and `attrs`. The rule returns one gradient per input, or None for none.

    >>> @tm.register_gradient("Snapshot")
    ... def snapshot_gradient(node, gradient):
    ...     return [gradient]
    """
    if not isinstance(op, str):
        raise BuildError('Name the op that the rule is for: @tm.register_gradient("OpName").')
    load_rules()
    outputs = op_info(op).outputs

    def enter(function: F) -> F:
        if not callable(function):
            raise BuildError(f"The rule for {op} is a function, not {function!r:.100}.")
        if not any(output.is_list for output in outputs):
            try:
                inspect.signature(function).bind(None, *outputs)
            except TypeError:
                raise BuildError(
                    f"The rule for {op} is called with the node and one gradient per output, "
                    f"as in def rule(node, {', '.join('d_' + output.name for output in outputs)})."
                ) from None
        return rule(op)(function)

    return enter


def differentiable_ops() -> frozenset[str]:
    """The names of the ops that have a gradient rule.

    >>> "Mul" in tm.differentiable_ops()
    True
    """
    load_rules()
    return frozenset(RULES)
