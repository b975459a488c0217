"""Building gradients: the cost per forward op, with the forward graph already built."""

import jax
import numpy as np
import tensorflow as tf
from harness import compare

import tfmonad as tm
from tfmonad import ops

ROUNDS = 5


def dense(lib, x, w, b):
    return lib.tanh(x @ w + b)


def gated(lib, x, w, b):
    return x * lib.tanh(x * b) - lib.exp(x) / b


def ours(layer, depth, batch):
    @tm.Build.do
    def forward():
        x = yield from tm.placeholder(tm.float32, [batch, 8])
        ws = yield from tm.replicate(depth, tm.zero_initialized_variable([8, 8]))
        bs = yield from tm.replicate(depth, tm.zero_initialized_variable([8]))
        for w, b in zip(ws, bs, strict=True):
            x = layer(ops, x, w, b)
        return (yield from tm.render(ops.reduce_mean(x))), [*bs, *ws * (layer is dense)]

    (loss, params), state = tm.run_build(forward())
    return lambda: tm.run_build(tm.gradients(loss, params), state)


def tensorflow(layer, depth, batch):
    def forward():
        with tf.Graph().as_default():
            x = tf.compat.v1.placeholder(tf.float32, [batch, 8])
            ws = [tf.compat.v1.placeholder(tf.float32, [8, 8]) for _ in range(depth)]
            bs = [tf.compat.v1.placeholder(tf.float32, [8]) for _ in range(depth)]
            for w, b in zip(ws, bs, strict=True):
                x = layer(tf, x, w, b)
            return tf.reduce_mean(x), [*bs, *ws * (layer is dense)]

    graphs = [forward() for _ in range(ROUNDS + 1)]

    def backward():
        loss, params = graphs.pop()
        with loss.graph.as_default():
            tf.gradients(loss, params)

    return backward


def traced(layer, depth):
    """JAX has no forward graph to start from, so its time includes tracing the forward pass."""
    x = np.zeros((32, 8), np.float32)
    params = [(np.zeros((8, 8), np.float32), np.zeros(8, np.float32))] * depth

    def loss(params, x):
        for w, b in params:
            x = layer(jax.numpy, x, w, b)
        return x.mean()

    return lambda: jax.make_jaxpr(jax.grad(loss))(params, x)


def main():
    for layer, count, depth in [(dense, 3, 300), (gated, 6, 150)]:
        for batch in (32, None):
            contenders = {
                "tfmonad": ours(layer, depth, batch),
                "tf.gradients": tensorflow(layer, depth, batch),
                "JAX make_jaxpr(grad)": traced(layer, depth),
            }
            title = f"Gradients of {depth} {layer.__name__} layers, batch {batch}, per forward op"
            compare(title, contenders, per=count * depth, rounds=ROUNDS)


if __name__ == "__main__":
    main()
