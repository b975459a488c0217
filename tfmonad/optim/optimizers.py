"""The usual optimizers.

Each is given twice: as a `transform` in plain ops, which works anywhere in a chain and for every
dtype, and as the runtime's `kernel`, which does the same in one node at the end of a chain.
"""

from collections.abc import Callable
from typing import Any

from tfmonad.autodiff.cotangents import Rows, dense
from tfmonad.graph.kinds import Ref
from tfmonad.graph.tensor import AnyTensor, Tensor, Term, apply
from tfmonad.ops.array import cast
from tfmonad.optim.arithmetic import map_values, merged, squared
from tfmonad.optim.base import Count, Entry, Optimizer, entrywise
from tfmonad.optim.schedules import Rate, as_rate, number


def _fused(op: str, entry: Entry, *operands: Any, **attrs: Any) -> list[Term[Any]]:
    """A kernel whose inputs are the variable, its slots in order, and `operands`."""
    return [apply("ResourceApply" + op, entry.variable, *entry.slots.values(), *operands, **attrs)]


def gradient_descent(lr: Rate) -> Optimizer:
    """Subtract ``lr * gradient``. After a lookup, only the rows that were used are touched.

    >>> train = lambda w: tm.minimize_with(optim.gradient_descent(0.25), w * w).bind(tm.run)
    >>> tm.run_session(tm.initialized_variable(1.0).bind(lambda w: train(w).then(tm.run(w))))
    np.float32(0.5)
    """
    rate = as_rate(lr)

    def transform(entry: Entry, count: Count) -> Entry:
        return entry._replace(update=map_values(lambda g: g * rate(count, g.dtype), entry.update))

    def kernel(entry: Entry, count: Count) -> list[Term[Any]]:
        return _fused("GradientDescent", entry, rate(count, entry.dtype), entry.update)

    return entrywise("gradient_descent", transform, kernel=kernel, sparse=True)


def momentum(lr: Rate, momentum: float = 0.9, nesterov: bool = False) -> Optimizer:
    """Subtract ``lr * velocity``, where ``velocity = momentum * velocity + gradient``.

    >>> optim.momentum(0.01, 0.95, nesterov=True)
    <Optimizer momentum>
    """
    rate, decay = as_rate(lr), number("momentum", momentum, below=1)

    def transform(entry: Entry, count: Count) -> Entry:
        g = dense(entry.update)
        velocity = decay * entry.slots["velocity"] + g
        direction = decay * velocity + g if nesterov else velocity
        return Entry(entry.variable, direction * rate(count, g.dtype), {"velocity": velocity})

    def kernel(entry: Entry, count: Count) -> list[Term[Any]]:
        operands = rate(count, entry.dtype), dense(entry.update), decay
        return _fused("Momentum", entry, *operands, use_nesterov=bool(nesterov))

    return entrywise("momentum", transform, {"velocity": 0.0}, kernel)


def adagrad(
    lr: Rate = 0.001, initial_accumulator_value: float = 0.1, epsilon: float = 1e-7
) -> Optimizer:
    """Divide each gradient by the root of `epsilon` plus the sum of its squares so far.

    After a lookup, only the rows that were used are touched.

    >>> optim.adagrad(0.1)
    <Optimizer adagrad>
    """
    rate = as_rate(lr)
    # The sum only grows, so epsilon can be added once, at the start.
    start = number("initial_accumulator_value", initial_accumulator_value)
    start += number("epsilon", epsilon, positive=not start)

    def transform(entry: Entry, count: Count) -> Entry:
        # Complex numbers have no order, which storing rows needs.
        update = dense(entry.update) if entry.dtype.is_complex else merged(entry.update)
        slot = entry.slots["accumulator"]
        stored: Any
        if isinstance(update, Rows):
            old = apply("ResourceGather", slot, update.indices, dtype=slot.dtype)
            total = old + squared(update.values)
            stored = update._replace(values=total)
        else:
            stored = total = slot + squared(update)
        scale = apply("Rsqrt", total) * rate(count, entry.dtype)
        return Entry(entry.variable, map_values(scale.__mul__, update), {"accumulator": stored})

    def kernel(entry: Entry, count: Count) -> list[Term[Any]]:
        return _fused("Adagrad", entry, rate(count, entry.dtype), entry.update)

    return entrywise("adagrad", transform, {"accumulator": start}, kernel, sparse=True)


def _average(old: AnyTensor, new: AnyTensor, decay: float) -> AnyTensor:
    return old + (new - old) * (1 - decay)


def rmsprop(
    lr: Rate = 0.001,
    decay: float = 0.9,
    momentum: float = 0.0,
    epsilon: float = 1e-7,
    centered: bool = False,
) -> Optimizer:
    """Divide each gradient by the root of `epsilon` plus a moving average of its square.

    If it is `centered`, the variance takes the place of the mean square.

    >>> optim.rmsprop(0.001, momentum=0.9)
    <Optimizer rmsprop>
    """
    rate, epsilon = as_rate(lr), number("epsilon", epsilon)
    decay, momentum = number("decay", decay, below=1), number("momentum", momentum, below=1)

    def transform(entry: Entry, count: Count) -> Entry:
        g, old = dense(entry.update), entry.slots
        new = {"square": _average(old["square"], squared(g), decay)}
        spread = new["square"]
        if centered:
            new["mean"] = _average(old["mean"], g, decay)
            spread -= squared(new["mean"])
        scaled = g * rate(count, g.dtype) * apply("Rsqrt", spread + epsilon)
        new["velocity"] = momentum * old["velocity"] + scaled
        return Entry(entry.variable, new["velocity"], new)

    def kernel(entry: Entry, count: Count) -> list[Term[Any]]:
        operands = rate(count, entry.dtype), decay, momentum, epsilon, dense(entry.update)
        return _fused("CenteredRMSProp" if centered else "RMSProp", entry, *operands)

    slots = ["mean"] * bool(centered) + ["square", "velocity"]
    return entrywise("rmsprop", transform, dict.fromkeys(slots, 0.0), kernel)


def adam(
    lr: Rate = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
) -> Optimizer:
    """Adam, as TensorFlow and Keras have it: `epsilon` is added before the bias is corrected.

    Update t subtracts ``lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)``.

    >>> train = lambda w: tm.minimize_with(optim.adam(0.25), w * w).bind(tm.run).then(tm.run(w))
    >>> round(float(tm.run_session(tm.initialized_variable(1.0).bind(train))), 4)
    0.75
    """
    return _adam("adam", lr, beta1, beta2, epsilon, lambda variable: 0.0)


def adamw(
    lr: Rate = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.004,
    mask: Callable[[Tensor[Ref, Any]], bool] | None = None,
) -> Optimizer:
    """`adam`, which also subtracts ``lr * weight_decay * variable`` where `mask` is true.

    >>> optim.adamw(weight_decay=0.1, mask=lambda variable: variable.ndim > 1)
    <Optimizer adamw>
    """
    decay = number("weight_decay", weight_decay)
    return _adam("adamw", lr, beta1, beta2, epsilon, lambda v: decay if not mask or mask(v) else 0)


def _adam(
    name: str,
    lr: Rate,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay_of: Callable[[Tensor[Ref, Any]], float],
) -> Optimizer:
    rate, epsilon = as_rate(lr), number("epsilon", epsilon)
    beta1, beta2 = number("beta1", beta1, below=1), number("beta2", beta2, below=1)

    def powers(entry: Entry, count: Count) -> tuple[AnyTensor, AnyTensor]:
        t = cast(count(), entry.dtype.real) + 1
        return beta1**t, beta2**t

    def shrinkage(entry: Entry, count: Count) -> list[AnyTensor]:
        decay = decay_of(entry.variable)
        return [entry.value * (rate(count, entry.dtype) * decay)] if decay else []

    def transform(entry: Entry, count: Count) -> Entry:
        g, (power1, power2) = dense(entry.update), powers(entry, count)
        m, v = _average(entry.slots["m"], g, beta1), _average(entry.slots["v"], squared(g), beta2)
        size = cast(apply("Sqrt", 1 - power2) / (1 - power1), g.dtype) * rate(count, g.dtype)
        update = sum(shrinkage(entry, count), size * m / (apply("Sqrt", v) + epsilon))
        return Entry(entry.variable, update, {"m": m, "v": v})

    def kernel(entry: Entry, count: Count) -> list[Term[Any]]:
        settings = *powers(entry, count), rate(count, entry.dtype), beta1, beta2, epsilon
        decays = [apply("AssignSubVariableOp", entry.variable, x) for x in shrinkage(entry, count)]
        return decays + _fused("Adam", entry, *settings, dense(entry.update))

    return entrywise(name, transform, {"m": 0.0, "v": 0.0}, kernel)
