"""What an optimizer is: a sequence of parts, each a pure function from updates to updates.

The first part is given the gradients. What the last one gives is subtracted from the variables.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from tfmonad import nest
from tfmonad.action import is_function
from tfmonad.autodiff.cotangents import Cotangent, dense
from tfmonad.data import compatible, is_static
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.graph.node import check_name
from tfmonad.graph.outputs import Variable
from tfmonad.graph.tensor import AnyTensor, Tensor, Term, apply
from tfmonad.ops.array import cast
from tfmonad.optim.arithmetic import working_dtype

Count: TypeAlias = Callable[[], AnyTensor]
"""Gives the number of updates so far. A step that never asks for it does not keep it."""
State: TypeAlias = Mapping[str, AnyTensor]


class Entry(NamedTuple):
    """What one part sees of one variable."""

    variable: Variable[Any]
    update: Cotangent
    slots: Mapping[str, Any]
    """Coming in, the part's own variables. Going out, their new values, or the `Rows` that grew."""

    @property
    def dtype(self) -> DType[Any]:
        """The dtype of the update and the slots."""
        return working_dtype(self.variable.dtype)

    @property
    def value(self) -> AnyTensor:
        """The variable, in that dtype."""
        return cast(self.variable, self.dtype)


class Part(NamedTuple):
    """One stage of an optimizer."""

    name: str
    transform: Callable[[Sequence[Entry], Count], Sequence[Entry]]
    slots: Mapping[str, float] = {}
    """The variables that it keeps beside each trained one, and the number that each starts at."""
    kernel: Callable[[Entry, Count], Sequence[Term[Any]]] | None = None
    """Writes that do the work of `transform` and apply its result."""
    sparse: bool = False
    """Whether `transform` keeps `Rows` sparse, so that `kernel` is only for dense updates."""


@attrs.frozen(repr=False)
class Optimizer:
    """A way to turn gradients into updates. It holds no state, so one can serve many losses.

    >>> optim.chain(optim.clip_by_global_norm(1.0), optim.adam())
    <Optimizer clip_by_global_norm, adam>
    """

    parts: tuple[Part, ...] = attrs.field(metadata=nest.STATIC)

    def __repr__(self) -> str:
        return f"<Optimizer {', '.join(part.name for part in self.parts)}>"


def entrywise(
    name: str,
    transform: Callable[[Entry, Count], Entry],
    slots: Mapping[str, float] = {},
    kernel: Callable[[Entry, Count], Sequence[Term[Any]]] | None = None,
    sparse: bool = False,
) -> Optimizer:
    """The optimizer of one part that treats each variable by itself."""

    def each(entries: Sequence[Entry], count: Count) -> list[Entry]:
        return [transform(entry, count) for entry in entries]

    return Optimizer((Part(name, each, slots, kernel, sparse),))


def require_optimizer(x: object, where: str) -> Optimizer:
    """`x`, if it is an optimizer; `where` names what needs one."""
    if isinstance(x, Optimizer):
        return x
    hint = "Call it to get one" if is_function(x) else "Pass one"
    raise BuildError(
        f"{where} takes an optimizer first, not {x!r:.100}. {hint}, such as optim.adam(0.001)."
    )


def chain(*optimizers: Optimizer) -> Optimizer:
    """The optimizer that passes the gradients through each of these in turn.

    >>> optim.chain(optim.clip_by_value(-1.0, 1.0), optim.momentum(0.1))
    <Optimizer clip_by_value, momentum>
    """
    parts = [part for each in optimizers for part in require_optimizer(each, "chain").parts]
    if not parts:
        raise BuildError("chain needs at least one optimizer.")
    return Optimizer(tuple(parts))


def per_variable(
    rule: Callable[[AnyTensor, AnyTensor, State, AnyTensor], tuple[AnyTensor, State]],
    slots: Mapping[str, float] = {},
    name: str = "optimizer",
) -> Optimizer:
    """An optimizer of your own. ``rule(gradient, value, state, count)`` gives ``(update, state)``.

    The update is subtracted from the variable. `state` has a tensor like the variable for each
    key of `slots`, which gives the number that it starts at. `count` is the updates so far.

    >>> def smoothed(gradient, value, state, count):
    ...     average = 0.9 * state["average"] + 0.1 * gradient
    ...     return average, {"average": average}
    >>> optim.chain(optim.per_variable(smoothed, {"average": 0.0}, "smooth"), optim.adagrad(0.1))
    <Optimizer smooth, adagrad>
    """
    if not isinstance(slots, Mapping):
        raise BuildError(f'slots maps names to numbers, as in {{"m": 0.0}}. Got {slots!r:.100}.')

    def transform(entry: Entry, count: Count) -> Entry:
        result = rule(dense(entry.update), entry.value, dict(entry.slots), count())
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise BuildError(f"The rule of {name!r} must give (update, state): {result!r:.200}.")
        update, state = result
        if set(state) != set(entry.slots):
            raise BuildError(
                f"The rule of {name!r} has the slots {list(entry.slots)}, but gave {list(state)}."
            )
        state = {key: _fitted(name, entry, x) for key, x in state.items()}
        return Entry(entry.variable, _fitted(name, entry, update), state)

    return entrywise(check_name(name), transform, {check_name(k): x for k, x in slots.items()})


def across_variables(
    rule: Callable[[list[AnyTensor], list[AnyTensor], AnyTensor], Sequence[AnyTensor]],
    name: str = "optimizer",
) -> Optimizer:
    """An optimizer of your own that sees all variables: ``rule(gradients, values, count)``.

    The rule gives a list with one update per variable.

    >>> def by_largest(gradients, values, count):
    ...     largest = ops.reduce_max(ops.stack([ops.reduce_max(abs(g)) for g in gradients]))
    ...     return [g / largest for g in gradients]
    >>> optim.across_variables(by_largest, "by_largest")
    <Optimizer by_largest>
    """

    def transform(entries: Sequence[Entry], count: Count) -> list[Entry]:
        updates = rule([dense(e.update) for e in entries], [e.value for e in entries], count())
        if not isinstance(updates, list | tuple) or len(updates) != len(entries):
            raise BuildError(
                f"The rule of {name!r} must give a list of {len(entries)} updates, one per "
                f"variable, not {updates!r:.200}."
            )
        pairs = zip(entries, updates, strict=True)
        return [entry._replace(update=_fitted(name, entry, x)) for entry, x in pairs]

    return Optimizer((Part(check_name(name), transform),))


def _fitted(name: str, entry: Entry, x: Any) -> AnyTensor:
    """What a user's rule gave for a variable, checked now and, if need be, when it runs."""
    shape = entry.variable.shape
    if not (isinstance(x, Tensor) and x.dtype is entry.dtype and compatible(x.shape, shape)):
        raise BuildError(
            f"The rule of {name!r} gave {x!r:.100} for {entry.variable!r}, which needs a "
            f"{entry.dtype} tensor of the variable's shape."
        )
    return x if is_static(x.shape) or shape is None else apply("EnsureShape", x, shape=shape)
