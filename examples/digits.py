"""Teach a network with 500 hidden units to read handwritten digits.

python examples/digits.py
python examples/digits.py --data fashion-mnist --epochs 5 --jit --checkpoint saved
"""

import argparse
import sys
from pathlib import Path
from typing import Any, NamedTuple

import image_data
import numpy as np
from image_data import Dataset, Examples
from tqdm import tqdm

import tfmonad as tm
from tfmonad import nn, ops, optim

BATCH_SIZE = 100


class Model(NamedTuple):
    """The parts of the graph that the rest of the program feeds, fetches and runs."""

    pixels: tm.Tensor[tm.Value, np.float32]
    labels: tm.Tensor[tm.Value, np.int32]
    logits: tm.Tensor[tm.Value, Any]
    loss: tm.Tensor[tm.Value, Any]
    step: tm.ControlNode


@tm.Build.do
def build_model(pixel_count: int, classes: int) -> tm.BuildDo[Model]:
    """A Build only adds to a graph. It computes nothing, and needs no session."""
    pixels = yield from tm.placeholder(tm.float32, [None, pixel_count], name="pixels")
    labels = yield from tm.placeholder(tm.int32, [None], name="labels")
    hidden = yield from nn.dense(pixel_count, 500, activation=ops.relu, name="hidden")
    output = yield from nn.dense(500, classes, name="output")
    logits = yield from tm.render(output(hidden(pixels)))
    errors = nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    loss = yield from tm.render(ops.reduce_mean(errors))
    step = yield from tm.minimize_with(optim.adam(), loss)
    return Model(pixels, labels, logits, loss, step)


@tm.Session.do
def train_epoch(model: Model, data: Examples, epoch: int, jit: bool) -> tm.SessionDo[float]:
    """Take a step on each batch, and give the mean loss."""
    batches = image_data.shuffled_batches(len(data.labels), BATCH_SIZE, epoch)
    pixels = data.images.reshape(len(data.images), -1)

    def feeds(rows: Any) -> dict[Any, Any]:
        return {model.pixels: pixels[rows], model.labels: data.labels[rows]}

    if jit:
        # One call for the whole epoch: XLA compiles the loop over the batches too.
        losses, _ = yield from tm.run_many((model.loss, model.step), over=feeds(batches), jit=True)
    else:
        losses = []
        for rows in batches:
            loss, _ = yield from tm.run((model.loss, model.step), feeds(rows))
            losses.append(loss)
    return float(np.mean(losses))


def accuracy(model: Model, data: Examples) -> tm.Session[float]:
    """The share of `data` that the model gets right."""
    feeds = {model.pixels: data.images.reshape(len(data.images), -1)}
    guesses = tm.run(ops.argmax(model.logits, axis=1), feeds)
    return guesses.map(lambda guessed: float(np.mean(guessed == data.labels)))


@tm.Session.do
def train(data: Dataset, epochs: int, flags: argparse.Namespace) -> tm.SessionDo[float]:
    """Train until `epochs` are done, and give the accuracy on the test set."""
    model = yield from tm.with_seed(0, build_model(data.train.images[0].size, data.classes))

    # As a variable, the number of finished epochs is saved and restored with the weights.
    finished = yield from tm.initialized_variable(0, name="epochs", trainable=False)
    finish_epoch = yield from tm.assign_add(finished, 1)
    if flags.checkpoint and (latest := tm.latest_checkpoint(flags.checkpoint)):
        yield from tm.restore_checkpoint(latest)
    start = int((yield from tm.run(finished)))
    if start:
        print(f"resuming after epoch {start}")

    writer = None
    if flags.logdir:
        writer = yield from tm.event_writer(flags.logdir)
        yield from tm.log_graph(writer)

    with tqdm(range(start, epochs), initial=start, total=max(start, epochs), unit="epoch") as bar:
        for epoch in bar:
            loss = yield from train_epoch(model, data.train, epoch, flags.jit)
            yield from tm.run_(finish_epoch)
            bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
            if writer is not None:
                score = yield from accuracy(model, data.test)
                yield from tm.log_summary(writer, epoch + 1, {"loss": loss, "accuracy": score})
            if flags.checkpoint:
                yield from tm.save_checkpoint(flags.checkpoint / "digits")

    if flags.export:
        inputs, outputs = {"pixels": model.pixels}, {"probabilities": ops.softmax(model.logits)}
        yield from tm.export_saved_model(flags.export, inputs, outputs, overwrite=True)
    return (yield from accuracy(model, data.test))


def main() -> None:
    parser = image_data.parser(__doc__)
    parser.add_argument("--jit", action="store_true", help="compile a whole epoch with XLA")
    for flag, meaning in {
        "--logdir": "log the graph, the loss and the accuracy for TensorBoard",
        "--checkpoint": "save here after each epoch, and resume from here",
        "--export": "write the trained network as a SavedModel",
    }.items():
        parser.add_argument(flag, type=Path, metavar="DIR", help=meaning)
    flags = parser.parse_args()
    epochs = (5 if flags.data else 60) if flags.epochs is None else flags.epochs
    try:
        score = tm.run_session(train(image_data.load(flags.data), epochs, flags))
    except (image_data.DataError, tm.Error, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"test accuracy: {score:.4f}")


if __name__ == "__main__":
    main()
