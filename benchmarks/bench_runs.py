"""Feeding and fetching: NumPy data in, one addition, NumPy data out."""

import jax
import numpy as np
import tensorflow as tf
import torch
from harness import compare, repeat

import tfmonad as tm


def feed_and_fetch(title, size, times):
    data = np.ones(size, np.float32)
    session = tm.open_session()
    x = session.perform(tm.placeholder(tm.float32, [size]))
    y = session.perform(tm.render(x + 1))

    @tm.Session.do
    def loop():
        for _ in range(times):
            yield from tm.run(y, {x: data})

    with tf.Graph().as_default():
        their_x = tf.compat.v1.placeholder(tf.float32, [size])
        their_y = their_x + 1
        theirs = tf.compat.v1.Session()
    traced, jitted = tf.function(lambda x: x + 1, autograph=False), jax.jit(lambda x: x + 1)
    contenders = {
        "tfmonad": lambda: session.perform(loop()),
        "Session.run": repeat(times, lambda: theirs.run(their_y, {their_x: data})),
        "tf.function": repeat(times, lambda: traced(data).numpy()),
        "JAX": repeat(times, lambda: np.asarray(jitted(data))),
        "PyTorch": repeat(times, lambda: (torch.from_numpy(data) + 1).numpy()),
    }
    compare(f"Feed and fetch, {title}", contenders, per=times)
    if size == 1:
        one = {"tfmonad": repeat(times, lambda: session.perform(tm.run(y, {x: data})))}
        compare(
            "The same, one `perform` each",
            one | {"Session.run": contenders["Session.run"]},
            per=times,
        )


def wide_nest(width=1000, times=10):
    data = np.ones(4, np.float32)
    session = tm.open_session()
    x = session.perform(tm.placeholder(tm.float32, [4]))
    ys = session.perform(tm.render({i: x + i for i in range(width)}))
    with tf.Graph().as_default():
        their_x = tf.compat.v1.placeholder(tf.float32, [4])
        their_ys = {i: their_x + i for i in range(width)}
        theirs = tf.compat.v1.Session()
    contenders = {
        "tfmonad": repeat(times, lambda: session.perform(tm.run(ys, {x: data}))),
        "Session.run": repeat(times, lambda: theirs.run(their_ys, {their_x: data})),
    }
    compare(f"A dict of {width:,} fetches", contenders, per=times)


def main():
    feed_and_fetch("4 B", 1, 2000)
    feed_and_fetch("4 KiB", 1024, 2000)
    feed_and_fetch("4 MiB", 1024**2, 100)
    wide_nest()


if __name__ == "__main__":
    main()
