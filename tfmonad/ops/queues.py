"""Queues of tuples of tensors, which carry data from one run or thread to another."""

import hashlib
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

from tfmonad import nest
from tfmonad.action import Action
from tfmonad.build import Build, step
from tfmonad.data import Shape, ShapeLike, as_int, as_shape, compatible, is_static, show_shape
from tfmonad.dtypes import DType, DTypeLike, as_dtype, int32
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.node import ControlNode
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, Term, apply, convert
from tfmonad.native.specs import spec

Element: TypeAlias = tuple[Tensor[Value, Any], ...]
_MAX_COUNT = 2**31 - 1


@attrs.frozen(repr=False)
class Queue:
    """A queue, with the dtype and the static shape of each component of its elements.

    >>> tm.eval_build(tm.make_queue([tm.int64, tm.string], shapes=[[2], []], name="q"))
    <Queue q: int64[2], string[]>
    """

    handle: Tensor[Value, Any]
    dtypes: tuple[DType[Any], ...] = attrs.field(metadata=nest.STATIC)
    shapes: tuple[Shape, ...] = attrs.field(metadata=nest.STATIC)

    def __repr__(self) -> str:
        parts = ", ".join(map(repr, map(spec, self.dtypes, self.shapes)))
        return f"<Queue {self.handle.node_name}: {parts}>"


def _count(n: Any, least: int, what: str) -> int:
    count = as_int(n)
    if isinstance(n, bool) or count is None or not least <= count <= _MAX_COUNT:
        raise BuildError(f"{what} must be an integer from {least} to 2**31 - 1, not {n!r:.100}.")
    return count


def _new_queue(op: str, dtypes: Any, capacity: int, shapes: Any, **options: Any) -> Build[Queue]:
    kinds = tuple(map(as_dtype, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not kinds:
        raise BuildError("A queue needs at least one dtype, as in tm.make_queue([tm.float32]).")
    if shapes is not None and not (isinstance(shapes, list | tuple) and len(shapes) == len(kinds)):
        raise BuildError(
            f"shapes needs one shape for each of the queue's {len(kinds)} dtypes, as in "
            f"shapes={[[]] * len(kinds)} for scalars. Got {shapes!r:.100}."
        )
    known = tuple(map(as_shape, shapes or [None] * len(kinds)))
    if _count(capacity, -1, "capacity") == 0:
        raise BuildError("Nothing could enter a queue of capacity 0. Pass -1 for no limit.")
    if str(options["shared_name"]).startswith("_"):
        raise BuildError("A shared_name cannot start with an underscore.")
    # The runtime takes whole shapes or none. With no shared_name, the queue is private to its node.
    whole = list(known) if all(map(is_static, known)) else []
    options.update(component_types=list(kinds), capacity=capacity, shapes=whole)
    unseeded = apply(op, **options)

    def make(draft: Draft) -> Queue:
        term, seed = unseeded, draft.scope.seed
        with draft.at_top():
            if seed is not None and op == "RandomShuffleQueueV2":
                key = f"{seed} {draft.fresh_name('shuffle_stream')}".encode()
                digest = hashlib.blake2b(key, digest_size=7).digest()
                # Two zeros would mean no seed.
                term = apply(op, seed=int.from_bytes(digest), seed2=1, **options)
            return Queue(Output(draft.effect(term)), kinds, known)

    return step(make)


def make_queue(
    dtypes: Sequence[DTypeLike] | DTypeLike,
    capacity: int = -1,
    shared_name: str = "",
    shapes: Sequence[ShapeLike] | None = None,
    name: str | None = None,
) -> Build[Queue]:
    """A first-in, first-out queue of tuples. At `capacity` an enqueue waits; -1 is no limit.

    Queues with the same `shared_name` are one queue, across sessions too if they are on a server.

    >>> put_and_get = lambda q: tm.enqueue(q, [7]).bind(tm.run).then(tm.dequeue(q)).bind(tm.run)
    >>> tm.run_session(tm.make_queue([tm.int32]).bind(put_and_get))
    (np.int32(7),)
    """
    return _new_queue("FIFOQueueV2", dtypes, capacity, shapes, shared_name=shared_name, name=name)


def make_shuffle_queue(
    dtypes: Sequence[DTypeLike] | DTypeLike,
    capacity: int = -1,
    shared_name: str = "",
    shapes: Sequence[ShapeLike] | None = None,
    min_after_dequeue: int = 0,
    name: str | None = None,
) -> Build[Queue]:
    """A queue whose elements leave in a random order, which `with_seed` fixes.

    Until it is closed, a dequeue waits rather than leave fewer than `min_after_dequeue` behind.

    >>> tm.eval_build(tm.make_shuffle_queue([tm.int32], 100, min_after_dequeue=50, name="q"))
    <Queue q: int32[...]>
    """
    reserve = _count(min_after_dequeue, 0, "min_after_dequeue")
    if 0 < _count(capacity, -1, "capacity") <= reserve:
        raise BuildError(f"min_after_dequeue ({reserve}) must be less than capacity ({capacity}).")
    options = {"shared_name": shared_name, "min_after_dequeue": reserve, "name": name}
    return _new_queue("RandomShuffleQueueV2", dtypes, capacity, shapes, **options)


def _handle(queue: Any, what: str) -> AnyTensor:
    if not isinstance(queue, Queue):
        hint = "Bind it first: q = yield from action." * isinstance(queue, Action)
        hint = hint or "Make one with tm.make_queue."
        raise BuildError(f"{what} takes a queue first, not {queue!r:.100}. {hint}")
    return queue.handle


def _component(queue: Queue, i: int, x: Any, many: bool) -> AnyTensor:
    """`x`, checked against component `i` now and, as far as its shape is unknown, when it runs."""
    dtype, shape = queue.dtypes[i], queue.shapes[i]
    tensor = convert(x, dtype)
    if many and shape is not None:
        shape = (None, *shape)
    if tensor.dtype is not dtype or not compatible(tensor.shape, shape):
        raise BuildError(f"It must be {dtype}{show_shape(shape)}, not {tensor.spec}.")
    if many and tensor.shape == ():
        raise BuildError("It must have one row per element, but it is a scalar. Use tm.enqueue.")
    if shape is None:
        # The runtime would read the first size of a scalar. This slice refuses one.
        vague = many and tensor.shape is None
        return apply("StridedSlice", tensor, [0], [0], [1], end_mask=1) if vague else tensor
    sure = tensor.shape is not None and all(
        size in (None, actual) for size, actual in zip(shape, tensor.shape, strict=True)
    )
    return tensor if sure else apply("EnsureShape", tensor, shape=shape)


def _put(what: str, queue: Queue, values: Any, name: str | None) -> Build[ControlNode]:
    handle, many = _handle(queue, what), what == "enqueue_many"
    items = values if isinstance(values, list | tuple) else [values]
    if len(items) != len(queue.dtypes):
        hint = " Wrap a single one in a list: [values]." * (len(queue.dtypes) == 1)
        raise BuildError(
            f"{what} needs one value for each component of {queue!r}: {len(queue.dtypes)}, "
            f"not {len(items)}.{hint}"
        )
    tensors = []
    for i, x in enumerate(items):
        try:
            tensors.append(_component(queue, i, x, many))
        except BuildError as error:
            raise BuildError(f"{what}, component {i} of {queue!r}: {error.message}") from None
    if many and len({x.shape[0] for x in tensors if x.shape} - {None}) > 1:
        shown = ", ".join(repr(x.spec) for x in tensors)
        raise BuildError(f"enqueue_many needs as many rows in each component, but got {shown}.")
    op = "QueueEnqueueManyV2" if many else "QueueEnqueueV2"
    return _control(apply(op, handle, tensors, name=name))


def _control(term: Term[Any]) -> Build[ControlNode]:
    return step(lambda draft: ControlNode(draft.effect(term)))


def enqueue(
    queue: Queue, values: Sequence[TensorLike] | TensorLike, name: str | None = None
) -> Build[ControlNode]:
    """The node that adds one element, a value per component. It waits while the queue is full.

    >>> tm.eval_build(tm.make_queue([tm.int32, tm.string]).bind(lambda q: tm.enqueue(q, (1, "a"))))
    <ControlNode QueueEnqueueV2: QueueEnqueueV2>
    """
    return _put("enqueue", queue, values, name)


def enqueue_many(
    queue: Queue, values: Sequence[TensorLike] | TensorLike, name: str | None = None
) -> Build[ControlNode]:
    """The node that adds an element for each row of the values.

    >>> fill = lambda q: tm.enqueue_many(q, [[1, 2, 3]]).bind(tm.run).then(tm.queue_size(q))
    >>> tm.run_session(tm.make_queue([tm.int32]).bind(fill).bind(tm.run))
    np.int32(3)
    """
    return _put("enqueue_many", queue, values, name)


def close_queue(
    queue: Queue, cancel_pending_enqueues: bool = False, name: str | None = None
) -> Build[ControlNode]:
    """The node that refuses further elements. Once the rest have left, dequeues raise `OutOfRange`.

    It takes its turn after the enqueues that are waiting for room, unless it cancels them.

    >>> close_and_get = lambda q: tm.close_queue(q).bind(tm.run).then(tm.dequeue(q)).bind(tm.run)
    >>> tm.run_session(tm.make_queue([tm.int32]).bind(close_and_get))
    Traceback (most recent call last):
    tfmonad.errors.OutOfRange: ...is closed and has insufficient elements...
    """
    handle, cancel = _handle(queue, "close_queue"), cancel_pending_enqueues
    return _control(apply("QueueCloseV2", handle, cancel_pending_enqueues=cancel, name=name))


def _take(terms: list[Term[Any]], shapes: Sequence[Shape]) -> Build[Element]:
    first = terms[0]
    outputs = tuple(spec(x.dtype, as_shape(shape)) for x, shape in zip(terms, shapes, strict=True))
    term: Term[Any] = Term(
        first.operation.with_outputs(outputs), first.args, first.origin, first.tag
    )
    return step(lambda draft: tuple(outputs_of(draft.effect(term))))


def dequeue(queue: Queue, name: str | None = None) -> Build[Element]:
    """The components of the next element. Each run that needs any of them takes one element.

    >>> tm.eval_build(tm.make_queue([tm.float32], shapes=[[3]]).bind(tm.dequeue))
    (<Value QueueDequeueV2:0: float32[3]>,)
    """
    handle = _handle(queue, "dequeue")
    terms = apply("QueueDequeueV2", handle, component_types=list(queue.dtypes), name=name)
    return _take(terms, queue.shapes)


def _take_batch(what: str, queue: Queue, n: Any, name: str | None) -> Build[Element]:
    handle, exact = _handle(queue, what), what == "dequeue_many"
    if not all(map(is_static, queue.shapes)):
        raise BuildError(
            f"{what} stacks elements, so it needs their whole shapes, which {queue!r} does not "
            "have. Pass them to make_queue: shapes=[...]."
        )
    count = n if isinstance(n, Tensor) else convert(_count(n, 0, f"{what}: n"))
    if not count.dtype.is_integer or count.ndim:
        raise BuildError(f"{what}: n must be an integer scalar, not {count.spec}.")
    rows = count.spec.value[0] if exact and count.spec.value else None
    if count.dtype is not int32:
        count = apply("Cast", count, DstT=int32)
    if count.shape is None:
        count = apply("EnsureShape", count, shape=[])
    op = "QueueDequeueManyV2" if exact else "QueueDequeueUpToV2"
    terms = apply(op, handle, count, component_types=list(queue.dtypes), name=name)
    return _take(terms, [(rows, *(shape or ())) for shape in queue.shapes])


def dequeue_many(queue: Queue, n: int | AnyTensor, name: str | None = None) -> Build[Element]:
    """The next `n` elements, stacked. If the queue is closed with fewer, it raises `OutOfRange`.

    >>> queue = tm.make_queue([tm.float32], shapes=[[3]])
    >>> tm.eval_build(queue.bind(lambda q: tm.dequeue_many(q, 32)))
    (<Value QueueDequeueManyV2:0: float32[32, 3]>,)
    """
    return _take_batch("dequeue_many", queue, n, name)


def dequeue_up_to(queue: Queue, n: int | AnyTensor, name: str | None = None) -> Build[Element]:
    """`dequeue_many`, except that the last batch of a closed queue may be smaller.

    >>> queue = tm.make_queue([tm.float32], shapes=[[3]])
    >>> tm.eval_build(queue.bind(lambda q: tm.dequeue_up_to(q, 32)))
    (<Value QueueDequeueUpToV2:0: float32[None, 3]>,)
    """
    return _take_batch("dequeue_up_to", queue, n, name)


def queue_size(queue: Queue, name: str | None = None) -> Build[Tensor[Value, Any]]:
    """The number of elements in the queue.

    >>> tm.evaluate(tm.make_queue([tm.int32]).bind(tm.queue_size))
    np.int32(0)
    """
    term = apply("QueueSizeV2", _handle(queue, "queue_size"), name=name)
    return _take([term], [()]).map(operator.itemgetter(0))
