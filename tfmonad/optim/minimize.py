"""`minimize_with`: the node that takes one step of an optimizer."""

from collections.abc import Sequence
from typing import Any

from tfmonad import dtypes, nest
from tfmonad.action import Action
from tfmonad.autodiff.cotangents import Cotangent, Rows, shape_of
from tfmonad.autodiff.gradients import differentiate, source_of
from tfmonad.autodiff.sweep import dependents
from tfmonad.build import Build, step
from tfmonad.data import to_array
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import ControlNode, Node, ancestors, check_name
from tfmonad.graph.outputs import Output, Variable
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import AnyTensor, Tensor, Term, apply, convert
from tfmonad.ops.array import cast
from tfmonad.ops.variables import new_variable
from tfmonad.optim.arithmetic import map_values, working_dtype
from tfmonad.optim.base import Entry, Optimizer, Part, require_optimizer


def minimize_with(
    optimizer: Optimizer, loss: AnyTensor, params: Any = None, name: str | None = None
) -> Build[ControlNode]:
    """The node that moves `params` one step towards a smaller ``sum(loss)`` each time it runs.

    `params` is a nest of variables or layers, and by default holds every trainable variable.
    Those that the loss does not depend on are left alone.

    >>> @tm.Session.do
    ... def fit():
    ...     w = yield from tm.initialized_variable(0.0)
    ...     step = yield from tm.minimize_with(optim.gradient_descent(0.25), (w - 3) ** 2)
    ...     yield from tm.replicate_(50, tm.run(step))
    ...     return (yield from tm.run(w))
    >>> tm.run_session(fit())
    np.float32(3.0)
    """
    parts = require_optimizer(optimizer, "minimize_with").parts
    if not isinstance(loss, Tensor):
        hint = " Bind it first: loss = yield from action." * isinstance(loss, Action)
        raise BuildError(f"The loss must be one tensor, not {loss!r:.100}.{hint}")
    given = None if params is None else _variables_in(params)
    if name is not None:
        check_name(name)

    def make(draft: Draft) -> ControlNode:
        if name is not None:
            draft.claim_name(name)  # Fail before any slot is made.
        result = draft.lower(loss)
        gradients = _gradients(draft, result, given)
        effects = _effects_on_the_way(draft, result, list(gradients))
        with draft.within(prefix=draft.fresh_name("minimize") + "/"):
            writes = _commit(draft, _Step(draft, gradients).writes(parts), effects)
        full = draft.fresh_name("step") if name is None else draft.claim_name(name)
        return ControlNode(draft.add(apply("NoOp").operation, (), full, control=writes))

    return step(make)


def _variables_in(params: Any) -> list[Variable[Any]]:
    leaves = [x for x in nest.leaves(params) if x is not None]
    for x in leaves:
        if not isinstance(x, Variable):
            hint = "Pass a list or dict of variables or layers."
            if isinstance(x, Action):
                hint = "Bind it first: x = yield from action."
            raise BuildError(f"Only variables can be trained, and params holds {x!r:.100}. {hint}")
    return leaves


def _gradients(
    draft: Draft, loss: Output[Any], given: list[Variable[Any]] | None
) -> dict[Variable[Any], Cotangent]:
    """The rendered gradient by each distinct variable that has one, the oldest variable first."""
    candidates = given
    if candidates is None:
        every = in_order(draft.graph.variables)
        candidates = [v for v in every if v.trainable and v.dtype.is_inexact]
    by_key = {source_of(draft, v).key: v for v in candidates}
    variables = [by_key[key] for key in sorted(by_key)]
    found = differentiate(draft, loss, [draft.own(v.handle) for v in variables])
    if all(g is None for g in found):
        which = "any trainable float variable" if given is None else f"any of {given!r:.300}"
        raise BuildError(
            f"The loss {loss!r} does not depend on {which}, so there is nothing to train. No "
            "gradient flows through integers, comparisons, ops.argmax or ops.stop_gradient."
            + " Name frozen or imported variables in params."
            * (given is None)
        )
    with draft.within(prefix=draft.scope.prefix + "gradients/"):
        pairs = zip(variables, found, strict=True)
        return {v: _rendered(draft, g) for v, g in pairs if g is not None}


def _rendered(draft: Draft, update: Cotangent) -> Cotangent:
    if isinstance(update, Rows):
        update = update._replace(indices=draft.lower(update.indices))
    return map_values(draft.lower, update)


def _effects_on_the_way(
    draft: Draft, loss: Output[Any], trained: list[Variable[Any]]
) -> list[Node]:
    """The control inputs between the variables and the loss, such as batch norm's updates.

    A step runs them even where the gradients happen not to need the tensor that carries them.
    """
    nodes = ancestors([loss.node], control=False)
    carriers = [node for node in nodes if node.control]
    active = dependents(nodes, [draft.own(v.handle) for v in trained]) if carriers else ()
    return [effect for node in carriers if node.serial in active for effect in node.control]


class _Step:
    """Makes the state of one `minimize_with`, and describes the writes of its step."""

    def __init__(self, draft: Draft, gradients: dict[Variable[Any], Cotangent]) -> None:
        self.draft = draft
        self.gradients = gradients
        self.counter: Variable[Any] | None = None

    def count(self) -> AnyTensor:
        """The number of updates so far, which is kept beside the oldest variable."""
        if self.counter is None:
            # On a server, sessions that share any of the slots must share the count too.
            owner = min(self.gradients, key=lambda v: not v.named)
            zero = convert(0, dtypes.int64)
            self.counter = self._beside(owner, owner.node_name, "update_count", zero)
        return self.counter.read

    def _beside(self, owner: Variable[Any], scope: str, stem: str, start: Any) -> Variable[Any]:
        draft = self.draft
        with draft.at_top(), draft.within(prefix=scope + "/", device=owner.handle.node.device):
            name = draft.fresh_name(stem)
            return new_variable(draft, start, name, trainable=False, named=owner.named)

    def _slots(self, part: Part, owner: Variable[Any]) -> dict[str, Variable[Any]]:
        if not part.slots:
            return {}
        with self.draft.at_top(), self.draft.within(prefix=owner.node_name + "/"):
            scope = self.draft.fresh_name(part.name)
        shape, dtype = shape_of(owner.handle), working_dtype(owner.dtype)
        return {
            key: self._beside(owner, scope, key, apply("Fill", shape, to_array(start, dtype)))
            for key, start in part.slots.items()
        }

    def writes(self, parts: Sequence[Part]) -> list[Term[Any]]:
        """Pass the gradients through `parts`, and subtract what comes out."""
        writes: list[Term[Any]] = []
        updates = {v: _as(g, working_dtype(v.dtype)) for v, g in self.gradients.items()}
        for place, part in enumerate(parts, 1):
            entries = []
            for variable, update in updates.items():
                entry = Entry(variable, update, self._slots(part, variable))
                if part.kernel and place == len(parts) and _fits_kernel(part, entry):
                    writes += part.kernel(entry, self.count)
                else:
                    entries.append(entry)
            updates = {}
            for old, new in zip(entries, part.transform(entries, self.count), strict=True):
                writes += [_store(slot, new.slots[key]) for key, slot in old.slots.items()]
                updates[old.variable] = new.update
        writes += [_subtract(v, _as(update, v.dtype)) for v, update in updates.items()]
        if self.counter is not None:
            writes.append(apply("AssignAddVariableOp", self.counter, to_array(1, dtypes.int64)))
        return writes


def _as(update: Cotangent, dtype: dtypes.DType[Any]) -> Cotangent:
    return map_values(lambda x: cast(x, dtype), update)


def _fits_kernel(part: Part, entry: Entry) -> bool:
    """The kernels are for resource variables, and abort the process on a mix of dtypes."""
    variable = entry.variable
    plain = variable.dtype in (dtypes.float32, dtypes.float64) and variable.handle.spec.held
    return bool(plain) and not (part.sparse and isinstance(entry.update, Rows))


def _store(slot: Variable[Any], new: Cotangent) -> Term[Any]:
    if isinstance(new, Rows):
        # An overwrite would let the padding of merged rows win. Adding increments would not
        # depend on the read of the old rows, and XLA would copy the slot to keep those.
        return apply("ResourceScatterMax", slot, new.indices, new.values)
    return apply("AssignVariableOp", slot, new)


def _subtract(variable: Variable[Any], update: Cotangent) -> Term[Any]:
    resource = variable.handle.spec.held
    if isinstance(update, Rows):
        op = "ResourceScatterSub" if resource else "ScatterSub"
        return apply(op, variable, update.indices, update.values)
    return apply("AssignSubVariableOp" if resource else "AssignSub", variable, update)


def _commit(draft: Draft, writes: list[Term[Any]], effects: list[Node]) -> tuple[Node, ...]:
    """Add `writes`, each on its variable's device, to run once all their operands are ready.

    So a step that fails changes nothing; and no write finds its variable still being read, which
    would make it copy the whole of it.
    """
    homes = [draft.lower(write.args[0]).node.device or draft.scope.device for write in writes]
    needed = list(effects)
    for home, write in zip(homes, writes, strict=True):
        with draft.within(device=home):
            needed += [draft.lower(x).node for x in write.args[1:]]
    local = draft.scope.tables.nodes
    waits = {n.serial: n for n in needed if n.op not in _AT_HAND and local.get(n.name) is n}
    ready = tuple(waits.values())
    if len(ready) > 1 and len(writes) > 2:
        ready = (draft.add(apply("NoOp").operation, (), draft.fresh_name("ready"), control=ready),)
    done = []
    for home, write in zip(homes, writes, strict=True):
        with draft.within(device=home):
            done.append(draft.effect(write, ready))
    return tuple(done)


_AT_HAND = ("Const", "VarHandleOp", "Placeholder")
