"""One step of an optimizer, on the rows of a large table."""

import numpy as np
from harness import compare, repeat

import tfmonad as tm
from tfmonad import nn, ops, optim

STEPS = 300
RANDOM = np.random.default_rng(0)


def large_table(tf, title, optimizer, reference):
    rows = RANDOM.integers(1_000_000, size=256)

    @tm.Build.do
    def build():
        table = yield from tm.zero_initialized_variable([1_000_000, 32])
        ids = yield from tm.placeholder(tm.int64, [256])
        loss = ops.square(nn.embedding_lookup(table, ids) - 1)
        return (yield from tm.minimize_with(optimizer, loss)), {ids: rows}

    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as theirs, tm.open_session() as ours:
        table, ids = tf.Variable(tf.zeros([1_000_000, 32])), v1.placeholder(tf.int64, [256])
        train = reference.minimize(tf.square(tf.nn.embedding_lookup(table, ids) - 1))
        theirs.run(table.initializer)
        theirs.run(v1.variables_initializer(reference.variables()))
        step, feeds = ours.perform(build())
        contenders = {
            "tfmonad": lambda: ours.perform(tm.run(step, feeds)),
            "TensorFlow's Session": lambda: theirs.run(train, {ids: rows}),
        }
        race(f"{title} step on 256 of a million rows", contenders)


def race(title, contenders):
    compare(title, {name: repeat(STEPS, work) for name, work in contenders.items()}, per=STEPS)


def main():
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    train = tf.compat.v1.train
    large_table(tf, "Descent", optim.gradient_descent(0.01), train.GradientDescentOptimizer(0.01))
    large_table(tf, "Adagrad", optim.adagrad(0.01), train.AdagradOptimizer(0.01))


if __name__ == "__main__":
    main()
