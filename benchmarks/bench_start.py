"""From a new process to its first result, and from a new session to its first gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch
from harness import compare, process, repeat

import tfmonad as tm
from tfmonad import ops

FIRST_RESULT = {
    "tfmonad": "import tfmonad as tm; print(tm.evaluate(tm.ops.constant(2.0) * 3))",
    "TensorFlow": "import tensorflow as tf; print((tf.constant(2.0) * 3).numpy())",
    "JAX": "import jax.numpy as jnp; print(jnp.array(2.0) * 3)",
    "PyTorch": "import torch; print(torch.tensor(2.0) * 3)",
}
rng = np.random.default_rng(0)
X, *WEIGHTS = (rng.normal(size=s).astype("f") for s in [(8, 4), (4, 16), (16,), (16, 2), (2,)])


def loss(lib, mean, x, w1, b1, w2, b2):
    return mean(lib.square(lib.tanh(x @ w1 + b1) @ w2 + b2))


@tm.Session.do
def ours():
    x = yield from tm.placeholder(tm.float32, X.shape)
    weights = yield from tm.traverse(tm.initialized_variable, WEIGHTS)
    y = loss(ops, ops.reduce_mean, x, *weights)
    return (yield from tm.run((y, (yield from tm.gradients(y, weights))), {x: X}))


def with_tensorflow():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, X.shape)
        weights = [tf.Variable(w) for w in WEIGHTS]
        y = loss(tf, tf.reduce_mean, x, *weights)
        gradients = tf.gradients(y, weights)
        session.run([w.initializer for w in weights])
        return session.run((y, gradients), {x: X})


def with_jax():
    function = jax.jit(jax.value_and_grad(lambda weights, x: loss(jnp, jnp.mean, x, *weights)))
    return jax.device_get(function(WEIGHTS, X))


def with_torch():
    weights = [torch.tensor(w, requires_grad=True) for w in WEIGHTS]
    y = loss(torch, torch.mean, torch.from_numpy(X), *weights)
    return y.item(), [g.numpy() for g in torch.autograd.grad(y, weights)]


def main():
    starts = {name: process(code) for name, code in FIRST_RESULT.items()}
    compare("Process start to first result", starts, rounds=5)
    tests = {
        "tfmonad": lambda: tm.run_session(ours()),
        "TensorFlow": with_tensorflow,
        "JAX, jitted": with_jax,
        "PyTorch, eager": with_torch,
    }
    compare(
        "Fresh session: build, differentiate, run once",
        {name: repeat(10, work) for name, work in tests.items()},
        per=10,
    )


if __name__ == "__main__":
    main()
