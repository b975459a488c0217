"""A gated recurrent network, built on `scan`, that reads each handwritten digit row by row."""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import load_digits  # type: ignore[import-untyped]

import tfmonad as tm
from tfmonad import nn, ops, optim

Tensor = tm.Tensor[tm.Expr, Any]
WIDTH, BATCH, HELD_OUT = 64, 50, 297


@tm.Build.do
def classifier(images: Tensor) -> tm.BuildDo[Tensor]:
    """The logits for a batch of 8 by 8 images."""
    gate = yield from nn.dense(8 + WIDTH, WIDTH, activation=ops.sigmoid, name="gate")
    candidate = yield from nn.dense(8 + WIDTH, WIDTH, activation=ops.tanh, name="candidate")
    readout = yield from nn.dense(WIDTH, 10, name="readout")

    def read_row(memory: Tensor, row: Tensor) -> tuple[Tensor, None]:
        seen = ops.concat([row, memory], 1)
        return memory + gate(seen) * (candidate(seen) - memory), None

    blank = ops.zeros([ops.shape(images)[0], WIDTH])
    memory, _ = yield from tm.scan(read_row, blank, ops.transpose(images, [1, 0, 2]))
    return readout(memory)


@tm.Session.do
def train(epochs: int, jit: bool) -> tm.SessionDo[float]:
    """Train, an epoch per call to the runtime, and give the accuracy on held-out digits."""
    digits: Any = load_digits()
    rng = np.random.default_rng(0)
    pixels, labels = digits.images / 16, digits.target
    held_out, training = np.split(rng.permutation(len(labels)), [HELD_OUT])

    x = yield from tm.placeholder(tm.float32, [None, 8, 8])
    y = yield from tm.placeholder(tm.int64, [None])
    logits = yield from tm.with_seed(0, classifier(x))
    loss = ops.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(y, logits))
    step = yield from tm.minimize_with(optim.adam(0.01), loss)
    for epoch in range(1, epochs + 1):
        batches = rng.permutation(training).reshape(-1, BATCH)
        over = {x: pixels[batches], y: labels[batches]}
        losses, _ = yield from tm.run_many((loss, step), over=over, jit=jit)
        print(f"epoch {epoch}: loss {losses.mean():.4f}")
    guesses = yield from tm.run(ops.argmax(logits, 1), {x: pixels[held_out]})
    return float(np.mean(guesses == labels[held_out]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--jit", action="store_true", help="compile each epoch with XLA")
    arguments = parser.parse_args()
    print(f"test accuracy: {tm.run_session(train(arguments.epochs, arguments.jit)):.4f}")


if __name__ == "__main__":
    main()
