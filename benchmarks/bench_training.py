"""Adam steps whose loss is fetched: one model text, run by each library in its own best way."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tensorflow as tf
import torch
from harness import compare, repeat

import tfmonad as tm
from tfmonad import nn, ops, optim

F = torch.nn.functional


def written_out(softmax, transpose):
    def attention(q, k, v):
        mask = np.triu(np.full((q.shape[1],) * 2, -1e9, "f"), 1)
        return softmax(q @ transpose(k) * q.shape[-1] ** -0.5 + mask) @ v

    return attention


OURS = SimpleNamespace(
    relu=ops.relu,
    reshape=ops.reshape,
    conv=lambda x, w: nn.conv2d(x, w, 1, "SAME"),
    pool=lambda x: nn.max_pool2d(x, 2, 2, "VALID"),
    attention=lambda q, k, v: nn.attention(q, k, v, causal=True),
    loss=lambda y, z: ops.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(y, z)),
)
TF = SimpleNamespace(
    relu=tf.nn.relu,
    reshape=tf.reshape,
    conv=lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"),
    pool=lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"),
    attention=written_out(tf.nn.softmax, tf.linalg.matrix_transpose),
    loss=lambda y, z: tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)),
)
JAX = SimpleNamespace(
    relu=jax.nn.relu,
    reshape=jnp.reshape,
    conv=lambda x, w: jax.lax.conv_general_dilated(
        x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    ),
    pool=lambda x: jax.lax.reduce_window(
        x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
    ),
    attention=written_out(jax.nn.softmax, jnp.matrix_transpose),
    loss=lambda y, z: optax.softmax_cross_entropy_with_integer_labels(z, y).mean(),
)
TORCH = SimpleNamespace(
    relu=torch.relu,
    reshape=torch.reshape,
    conv=lambda x, w: F.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding=1).permute(
        0, 2, 3, 1
    ),
    pool=lambda x: F.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1),
    attention=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    loss=lambda y, z: F.cross_entropy(z, y),
)


def dense(lib, x, w1, b1, w2, b2):
    return lib.relu(x @ w1 + b1) @ w2 + b2


def convolutional(lib, x, f1, f2, w, b):
    for filters in (f1, f2):
        x = lib.pool(lib.relu(lib.conv(x, filters)))
    return lib.reshape(x, (x.shape[0], -1)) @ w + b


def transformer(lib, x, *weights):
    shape = tuple(x.shape)
    h = lib.reshape(x, (-1, shape[-1]))
    for q, k, v, o, up, down in (weights[:6], weights[6:12]):
        mixed = lib.attention(*(lib.reshape(h @ w, shape) for w in (q, k, v)))
        h = h + lib.reshape(mixed, (-1, shape[-1])) @ o
        h = h + lib.relu(h @ up) @ down
    return h @ weights[12]


class Task:
    """A model, its weights and one batch."""

    def __init__(self, model, batch, labels, shapes):
        rng = np.random.default_rng(0)
        self.model = model
        self.x, self.y = rng.normal(size=batch).astype("f"), rng.integers(0, 10, labels)
        self.weights = [rng.normal(0, 0.05, shape).astype("f") for shape in shapes]

    def loss(self, lib, weights, x, y):
        return lib.loss(y, self.model(lib, x, *weights))

    def rows(self, n):
        return np.stack([self.x] * n), np.stack([self.y] * n)

    def _our_graph(self):
        session = tm.open_session()
        x, y = (session.perform(tm.placeholder(a.dtype, a.shape)) for a in (self.x, self.y))
        weights = session.perform(tm.traverse(tm.initialized_variable, self.weights))
        loss = session.perform(tm.render(self.loss(OURS, weights, x, y)))
        return session, x, y, (loss, session.perform(tm.minimize_with(optim.adam(), loss)))

    def ours(self, n, jit=False):
        session, x, y, fetches = self._our_graph()

        @tm.Session.do
        def steps():
            for _ in range(n):
                yield from tm.run(fetches, {x: self.x, y: self.y}, jit=jit)

        return lambda: session.perform(steps())

    def ours_in_one_call(self, n):
        session, x, y, fetches = self._our_graph()
        over = dict(zip((x, y), self.rows(n), strict=True))
        return lambda: session.perform(tm.run_many(fetches, over=over, jit=True))

    def session_run(self, n):
        with tf.Graph().as_default():
            x, y = (tf.compat.v1.placeholder(a.dtype, a.shape) for a in (self.x, self.y))
            loss = self.loss(TF, [tf.Variable(w) for w in self.weights], x, y)
            fetches = loss, tf.compat.v1.train.AdamOptimizer().minimize(loss)
            session = tf.compat.v1.Session()
            session.run(tf.compat.v1.global_variables_initializer())
        return repeat(n, lambda: session.run(fetches, {x: self.x, y: self.y}))

    def tf_function(self, n, xla=False):
        weights = [tf.Variable(w) for w in self.weights]
        adam = tf.compat.v1.train.AdamOptimizer()  # Its fused kernel beats Keras's separate ops.

        @tf.function(jit_compile=xla)
        def step(x, y):
            with tf.GradientTape() as tape:
                loss = self.loss(TF, weights, x, y)
            adam.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return loss

        return repeat(n, lambda: step(self.x, self.y).numpy())

    def jax(self, n, scan=False):
        adam = optax.adam(1e-3)
        weights = [jnp.asarray(w) for w in self.weights]
        state = weights, adam.init(weights)

        def step(state, batch):
            loss, gradients = jax.value_and_grad(lambda w: self.loss(JAX, w, *batch))(state[0])
            updates, moments = adam.update(gradients, state[1])
            return (optax.apply_updates(state[0], updates), moments), loss

        whole = (lambda state, rows: jax.lax.scan(step, state, rows)) if scan else step
        function = jax.jit(whole, donate_argnums=0)
        x, y = self.rows(n) if scan else (self.x, self.y)
        data = x, y.astype(np.int32)

        def call():
            nonlocal state
            state, loss = function(state, data)
            return np.asarray(loss)

        return call if scan else repeat(n, call)

    def torch(self, n):
        weights = [torch.tensor(w, requires_grad=True) for w in self.weights]
        adam = torch.optim.Adam(weights, fused=True)

        def step():
            adam.zero_grad()
            loss = self.loss(TORCH, weights, torch.from_numpy(self.x), torch.from_numpy(self.y))
            loss.backward()
            adam.step()
            return loss.item()

        return repeat(n, step)

    def peers(self, n):
        return {
            "Session.run": self.session_run(n),
            "tf.function": self.tf_function(n),
            "tf.function, XLA": self.tf_function(n, xla=True),
            "JAX": self.jax(n),
            "PyTorch": self.torch(n),
        }


SMALL = Task(dense, (32, 64), 32, [(64, 64), 64, (64, 10), 10])
BLOCK = [(64, 64)] * 4 + [(64, 256), (256, 64)]
LARGER = {
    "784-500-10 network, batch 100": Task(dense, (100, 784), 100, [(784, 500), 500, (500, 10), 10]),
    "small CNN": Task(
        convolutional, (32, 28, 28, 1), 32, [(3, 3, 1, 16), (3, 3, 16, 32), (1568, 10), 10]
    ),
    "small transformer": Task(transformer, (8, 32, 64), 256, [*BLOCK, *BLOCK, (64, 64)]),
}


def main():
    n = 500
    peers = SMALL.peers(n)
    compare("Adam step, 64-64-10 network, batch 32", {"tfmonad": SMALL.ours(n)} | peers, per=n)
    compare("The same with `jit`", {"tfmonad": SMALL.ours(n, jit=True)} | peers, per=n)
    for n in (500, 5000):
        loops = {"JAX": SMALL.jax(n), "lax.scan": SMALL.jax(n, scan=True)}
        title = f"The same with `run_many` and `jit`, {n:,} steps a call"
        compare(title, {"tfmonad": SMALL.ours_in_one_call(n)} | loops, per=n)
    n = 30
    for title, task in LARGER.items():
        ours = {"tfmonad": task.ours(n), "tfmonad, `jit`": task.ours(n, jit=True)}
        compare(f"Adam step, {title}", ours | task.peers(n), per=n)


if __name__ == "__main__":
    main()
