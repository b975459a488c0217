"""`cond`, `while_loop` and `scan`: branches and loops that run inside the runtime."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tfmonad import dtypes, nest
from tfmonad.action import Action, is_function
from tfmonad.build import Build, step
from tfmonad.data import compatible, covering
from tfmonad.errors import BuildError
from tfmonad.graph import flow
from tfmonad.graph.draft import Draft
from tfmonad.graph.flow import Outputs
from tfmonad.graph.function import Frame
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.graph.scanning import add_scan
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert, convert_together
from tfmonad.interpreter import interpret
from tfmonad.native.specs import spec


def _built(draft: Draft, x: Any) -> Any:
    """`x`, or what it gives if it is an action."""
    if not isinstance(x, Action):
        return x
    origin = draft.origin
    try:
        return interpret(x, draft)
    finally:
        draft.origin = origin


def _is_absent(x: object) -> bool:
    return x is None or isinstance(x, ControlNode)


def _show(x: Any) -> str:
    return f"{nest.map_leaves(lambda t: t.spec if isinstance(t, Tensor) else t, x)!r:.300}"


def _scalar(x: Any, dtype: dtypes.DType[Any], what: str) -> AnyTensor:
    tensor = convert(x, dtype)
    if dtype.is_integer and tensor.dtype.is_integer and tensor.dtype is not dtype:
        tensor = apply("Cast", tensor, DstT=dtype)
    if tensor.dtype is not dtype or tensor.shape not in ((), None):
        hint = " Reduce it with ops.reduce_all, or choose per element with ops.where."
        raise BuildError(
            f"{what} must be one {dtype}, not {tensor.spec}.{hint * (dtype.kind == 'b')}"
        )
    if dtype.is_integer and tensor.spec.value and (tensor.spec.value[0] or 0) < 0:
        raise BuildError(f"{what} must not be negative, and is {tensor.spec.value[0]}.")
    return tensor if tensor.shape == () else apply("EnsureShape", tensor, shape=())


def _aligned(
    first: Any, second: Any, mismatch: Callable[[str], BuildError]
) -> list[tuple[str, Any, Any]]:
    """The leaves of two nests of one structure, side by side, with their paths."""
    mine, theirs = dict(nest.with_paths(first)), dict(nest.with_paths(second))
    if mine.keys() != theirs.keys() or any(
        _is_absent(mine[k]) != _is_absent(theirs[k]) for k in mine
    ):
        raise mismatch("structure")
    return [(path, mine[path], theirs[path]) for path in mine]


def _filled(like: Any, tensors: Sequence[AnyTensor], node: Node | None = None) -> Any:
    """`like`, with `tensors` for its tensors and `node` for its control nodes."""
    supply = iter(tensors)
    return nest.map_leaves(
        lambda x: (x and node and ControlNode(node)) if _is_absent(x) else next(supply), like
    )


def _runnable(result: Any, node: Node) -> Any:
    """`result`; or the node, if that is the only way to run its effects."""
    return ControlNode(node) if all(x is None for x in nest.leaves(result)) else result


def _keep_effects(draft: Draft, result: Any, what: str) -> None:
    """Refuse a control node from outside: it cannot run only when the body does."""
    for x in nest.leaves(result):
        if isinstance(x, ControlNode) and draft.scope.tables.nodes.get(x.name) is not x.node:
            raise BuildError(
                f"{what} gives {x!r}, which was built outside it. Pass the action that makes it, "
                "as in tm.cond(p, tm.assign(v, 1), tm.no_op())."
            )


def cond(pred: TensorLike, if_true: Any, if_false: Any, name: str | None = None) -> Build[Any]:
    """One of two nests of tensors, or of Builds that give them. Only the taken branch runs.

    An `Expr` is computed inside its branch, and every effect built in the taken one happens.

    >>> x = ops.constant(-4.0)
    >>> tm.evaluate(tm.cond(x > 0, ops.sqrt(x), -x))
    np.float32(4.0)
    """
    predicate = _scalar(pred, dtypes.bool_, "The predicate of cond")

    def make(draft: Draft) -> Any:
        chooser = draft.lower(predicate)
        frames, results = [], []
        for branch, side in ((if_true, "true"), (if_false, "false")):
            with Frame(draft, f"the {side} branch of a cond") as frame:
                results.append(
                    _built(draft, branch() if isinstance(branch, FunctionType) else branch)
                )
                _keep_effects(draft, results[-1], f"The {side} branch")
            frames.append(frame)

        def mismatch(what: str) -> BuildError:
            return BuildError(
                f"The branches of cond differ in {what}.\n  if_true gives:  {_show(results[0])}\n"
                f"  if_false gives: {_show(results[1])}"
            )

        sides: list[list[Output[Any]]] = [[], []]
        for path, a, b in _aligned(results[0], results[1], mismatch):
            if not _is_absent(a):
                a, b = pair = convert_together(a, b)
                if a.dtype is not b.dtype or not compatible(a.shape, b.shape):
                    what = "shape" if a.dtype is b.dtype else "dtype"
                    raise mismatch(f"{what} at {path}" if path else what)
                for frame, outputs, x in zip(frames, sides, pair, strict=True):
                    with frame:
                        outputs.append(draft.lower(x))
        node = flow.add_if(draft, chooser, dict(zip(frames, sides, strict=True)), name)
        return _runnable(_filled(results[0], outputs_of(node), node), node)

    return step(make)


def _as_state(initial: Any) -> Any:
    return nest.map_leaves(lambda x: None if x is None else convert(x), initial)


def _tensors(x: Any) -> list[Any]:
    return [leaf for leaf in nest.leaves(x) if not _is_absent(leaf)]


def _next_state(state: Any, result: Any, what: str) -> list[AnyTensor]:
    """The tensors of `result`, checked to be fit to take the place of those of `state`."""

    def mismatch(aspect: str) -> BuildError:
        return BuildError(
            f"The state of {what} must keep its {aspect}.\n  it starts as:    {_show(state)}\n"
            f"  the body gives: {_show(result)}"
        )

    tensors = []
    for path, old, given in _aligned(state, result, mismatch):
        if old is not None:
            new = convert(given, old.dtype)
            if new.dtype is not old.dtype or not compatible(old.shape, new.shape):
                aspect = "shape" if new.dtype is old.dtype else "dtype"
                raise mismatch(f"{aspect} at {path}" if path else aspect)
            sure = covering(old.shape, new.shape) == old.shape
            tensors.append(new if sure else apply("EnsureShape", new, shape=old.shape))
    return tensors


def _require_function(x: object, what: str) -> None:
    if not is_function(x):
        raise BuildError(f"{what} must be a function, such as a lambda, not {x!r:.100}.")


def while_loop(
    condition: Callable[[Any], Any],
    body: Callable[[Any], Any],
    initial: Any,
    max_iterations: TensorLike | None = None,
    name: str | None = None,
) -> Build[Any]:
    """Replace a nest of tensors by ``body(state)`` while ``condition(state)``, and give the last.

    Either function may return a Build. Under `jit`, a gradient needs `max_iterations`.

    >>> tm.evaluate(tm.while_loop(lambda n: n < 100, lambda n: n * 2, 1))
    np.int32(128)
    """
    _require_function(condition, "The condition of while_loop")
    _require_function(body, "The body of while_loop")
    state = _as_state(initial)
    limit = (
        None if max_iterations is None else _scalar(max_iterations, dtypes.int32, "max_iterations")
    )

    def make(draft: Draft) -> Any:
        def test(_: object, current: Outputs) -> AnyTensor:
            verdict = _built(draft, condition(_filled(state, current)))
            return _scalar(verdict, dtypes.bool_, "The condition of while_loop")

        def advance(_: object, current: Outputs) -> list[AnyTensor]:
            result = _built(draft, body(_filled(state, current)))
            _keep_effects(draft, result, "The body")
            return _next_state(state, result, "while_loop")

        node, last = flow.add_while(
            draft, _tensors(state), test, advance, limit, "a while_loop", name
        )
        return _runnable(_filled(state, last), node)

    return step(make)


def _length(rows: Sequence[AnyTensor], length: Any) -> tuple[AnyTensor, list[Any]]:
    """The number of iterations, and the run-time checks that every sequence is that long."""
    if any(x.shape == () for x in rows):
        raise BuildError(f"scan steps along the first axis, which one of {_show(rows)} lacks.")
    counts = [
        convert(x.shape[0]) if x.shape and x.shape[0] is not None else apply("Shape", x)[0]
        for x in rows
    ]
    if length is not None:
        counts.append(_scalar(length, dtypes.int32, "length"))
    if not counts:
        raise BuildError("scan needs xs to step over, or a length.")
    known = {count.spec.value[0]: count for count in counts if count.spec.value}
    if len(known) > 1:
        also = "" if length is None else f", and length is {_show(length)}"
        raise BuildError(f"The sequences of scan differ in length: xs is {_show(rows)}{also}.")
    first = next(iter(known.values()), counts[0])
    doubtful = [count for count in counts if count is not first and not count.spec.value]
    message = "The sequences of scan differ in length:"
    return first, [apply("Assert", apply("Equal", first, n), [message, first, n]) for n in doubtful]


def scan(
    f: Callable[[Any, Any], Any],
    initial: Any,
    xs: Any = None,
    length: TensorLike | None = None,
    name: str | None = None,
) -> Build[tuple[Any, Any]]:
    """Thread a carry through ``carry, y = f(carry, x)`` for each row `x` of the nest `xs`.

    Gives the last carry and the stacked `y`s. `f` may return a Build. With no `xs`, `x` is None
    and `length` is the number of steps.

    >>> tm.evaluate(tm.scan(lambda total, x: (total + x, total), 0, ops.constant([1, 2, 3])))
    (np.int32(6), array([0, 1, 3], dtype=int32))
    """
    _require_function(f, "The first argument of scan")
    # A list of plain numbers is one sequence, not a nest of scalars.
    numbers = isinstance(xs, list) and all(isinstance(x, int | float) for x in nest.leaves(xs))
    state, sequences = _as_state(initial), _as_state(convert(xs) if numbers else xs)
    carried, rows = _tensors(state), _tensors(sequences)
    count, checks = _length(rows, length)
    elements = [spec(x.dtype, x.shape and x.shape[1:]) for x in rows]

    def make(draft: Draft) -> tuple[Any, Any]:
        outputs = None

        def advance(_: object, current: Outputs) -> tuple[list[AnyTensor], list[AnyTensor]]:
            nonlocal outputs
            popped = list(map(flow.pop, current[len(carried) :], elements))
            x = _filled(sequences, [draft.lower(row) for _, row in popped])
            result = _built(draft, f(_filled(state, current), x))
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise BuildError(f"The function of scan must give (carry, y), not {_show(result)}.")
            _keep_effects(draft, result, "The function of scan")
            outputs = result[1]
            following = _next_state(state, result[0], "scan") + [rest for rest, _ in popped]
            return following, [convert(y) for y in _tensors(outputs)]

        start = [draft.lower(x) for x in (*carried, *map(flow.stack_of_rows, rows))]
        steps = draft.lower(count)
        with draft.within(control=(*draft.scope.control, *map(draft.effect, checks))):
            node, last, stacked = add_scan(draft, start, advance, steps, "a scan", name)
        carry, ys = _filled(state, last), _filled(outputs, [draft.lower(y) for y in stacked], node)
        return (carry, ys) if carried or stacked else (_runnable(carry, node), ys)

    return step(make)
