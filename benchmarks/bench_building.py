"""Building graphs: the cost per node, and how it grows."""

import gc
import time
import tracemalloc

import jax
import numpy as np
import tensorflow as tf
from harness import compare, duration, medians

import tfmonad as tm

NODES = 3000


def chain(x, n):
    y = x
    for _ in range(n // 3):
        y = (y * x + x) - y
    return y


def as_expression(n):
    return tm.placeholder(tm.float32, [8]).bind(lambda x: tm.render(chain(x, n)))


@tm.Build.do
def as_binds(n):
    x = y = yield from tm.placeholder(tm.float32, [8])
    for _ in range(n // 3):
        z = yield from tm.render(y * x)
        z = yield from tm.render(z + x)
        y = yield from tm.render(z - y)
    return y


def with_tensorflow():
    with tf.Graph().as_default():
        chain(tf.compat.v1.placeholder(tf.float32, [8]), NODES)


def with_jax():
    jax.make_jaxpr(lambda x: chain(x, NODES))(np.zeros(8, "f"))


def timed(session, action):
    gc.collect()
    start = time.perf_counter()
    result = session.perform(action)
    return result, time.perf_counter() - start


def growth(n):
    with tm.open_session() as session:
        y, building = timed(session, as_expression(n))
        _, sending = timed(session, tm.extend())
        gradient = tm.tensor_from_name("Placeholder").bind(lambda x: tm.gradients(y, x))
        _, differentiating = timed(session, gradient)
    tracemalloc.start()
    state = tm.run_build(as_expression(n))[1]
    memory = tracemalloc.get_traced_memory()[0] / len(state.nodes)
    tracemalloc.stop()
    costs = (duration(seconds / n) for seconds in (building, differentiating, sending))
    print(f"| {n:,} | {' | '.join(costs)} | {memory:.0f} B |", flush=True)


def one_more_node():
    data = np.zeros(8, "f")
    session = tm.open_session()
    y = session.perform(as_expression(10_000))
    x = session.perform(tm.tensor_from_name("Placeholder"))
    session.perform(tm.run(y, {x: data}))
    with tf.Graph().as_default():
        their_x = tf.compat.v1.placeholder(tf.float32, [8])
        theirs = tf.compat.v1.Session()
        theirs.run(chain(their_x, 10_000), {their_x: data})
        numbers = iter(range(1000))
        contenders = {
            "tfmonad": lambda: session.perform(tm.run(x + next(numbers), {x: data})),
            "TensorFlow": lambda: theirs.run(their_x + next(numbers), {their_x: data}),
        }
        compare("Add one node to 10,000, and run it", contenders)


def main():
    peers = {"tf.Graph": with_tensorflow, "JAX tracing": with_jax}
    for title, make in (("one expression", as_expression), ("one bind each", as_binds)):
        ours = {"tfmonad": lambda make=make: tm.run_build(make(NODES))}
        compare(f"Building, per node: {title}", ours | peers, per=NODES)
    one_more_node()
    print("\n| nodes | building | differentiating | sending | memory |\n|---|---|---|---|---|")
    medians({"warm-up": lambda: tm.run_session(as_expression(30).then(tm.extend()))}, rounds=1)
    for n in (5_000, 50_000, 500_000):
        growth(n)
    print()


if __name__ == "__main__":
    main()
