"""The kinds of tensor. Each is a subtype of the one before, so it is accepted in its place."""

from typing import TypeVar


class Expr:
    """The kind of a pure expression, which belongs to no graph.

    >>> ops.square(3.0).kind is tm.Expr
    True
    """

    __slots__ = ()


class Value(Expr):
    """The kind of an output of a node in a graph. It has a name, and can be fed.

    >>> tm.eval_build(tm.render(ops.square(3.0))).kind is tm.Value
    True
    """

    __slots__ = ()


class Ref(Value):
    """The kind of a mutable tensor: a variable, or a reference output of an imported graph.

    >>> tm.eval_build(tm.initialized_variable(0.0)).kind is tm.Ref
    True
    """

    __slots__ = ()


K_co = TypeVar("K_co", bound=Expr, covariant=True)
