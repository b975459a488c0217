"""The cost of writing everyday ops into a graph, shapes checked: nothing is run."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness import compare

import tfmonad as tm
from tfmonad import ops

REPEATS = 200
SHAPE = (8, 8)


def blocks(lib: Any, total: Any, join: Any) -> dict[str, Callable[[Any], Any]]:
    """Steps that keep the shape, in the spelling of one library."""
    return {
        "tanh(x @ x + 1)": lambda x: lib.tanh(x @ x + 1.0),
        "x - sum(x, axis)": lambda x: x - total(x, axis=1, keepdims=True),
        "slice and concat": lambda x: join([x[:, 4:], x[:, :4]], 1),
        "reshape and transpose": lambda x: lib.transpose(lib.reshape(x, SHAPE), (1, 0)),
    }


def chain(block: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def chained(x: Any) -> Any:
        for _ in range(REPEATS):
            x = block(x)
        return x

    return chained


def main() -> None:
    import jax
    import jax.numpy as jnp
    import tensorflow as tf

    ours = blocks(ops, ops.reduce_sum, ops.concat)
    in_tensorflow = blocks(tf, tf.reduce_sum, tf.concat)
    in_jax = blocks(jnp, jnp.sum, jnp.concatenate)

    def with_tfmonad(title: str) -> None:
        tm.run_build(tm.placeholder(tm.float32, SHAPE).map(chain(ours[title])).bind(tm.render))

    def with_tensorflow(title: str) -> None:
        with tf.Graph().as_default():
            chain(in_tensorflow[title])(tf.compat.v1.placeholder(tf.float32, SHAPE))

    def with_jax(title: str) -> None:
        jax.make_jaxpr(chain(in_jax[title]))(jax.ShapeDtypeStruct(SHAPE, jnp.float32))

    for title in ours:
        builders = {"tfmonad": with_tfmonad, "TensorFlow": with_tensorflow, "JAX": with_jax}
        contenders = {name: partial(build, title) for name, build in builders.items()}
        compare(f"Build {title}", contenders, per=REPEATS, rounds=5)


if __name__ == "__main__":
    main()
