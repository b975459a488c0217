"""Train from a record file while a background thread reads, parses and shuffles it.

file -> producer thread -> parse_example -> shuffling queue -> batches -> training step

    python examples/queue_pipeline.py --logdir logs
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tfmonad as tm
from tfmonad import ops, optim, proto

SLOPES = np.array([2.0, -3.0, 0.5])
FEATURES = {"x": ops.FixedLenFeature([3], tm.float32), "y": ops.FixedLenFeature([], tm.float32)}
BATCH_SIZE = 32


def make_records(count: int) -> Iterator[bytes]:
    """Serialized ``tf.Example`` messages of points near a plane."""
    random = np.random.default_rng(0)
    for x in random.normal(size=(count, len(SLOPES))):
        values = {"x": x, "y": [x @ SLOPES + random.normal(scale=0.1)]}
        feature = {key: {"float_list": {"value": value}} for key, value in values.items()}
        yield proto.Example(features={"feature": feature}).SerializeToString()


@tm.Session.do
def batches(path: Path, epochs: int) -> tm.SessionDo[tuple[tm.Tensor[tm.Value, Any], ...]]:
    """Start the producer, and give the tensors that are a new batch at each run."""
    queue = yield from tm.make_shuffle_queue(
        [tm.float32, tm.float32], capacity=500, shapes=[[3], []], min_after_dequeue=200
    )
    record = yield from tm.placeholder(tm.string, [])
    parsed = ops.parse_example(record, FEATURES)
    put = yield from tm.enqueue(queue, (parsed["x"], parsed["y"]))
    close = yield from tm.close_queue(queue)
    # A generator: the file is read on the producer's thread, as the queue makes room.
    feeds = ({record: data} for _ in range(epochs) for data in tm.read_records(path))
    yield from tm.async_prod_nodes(put, feeds, then=close)
    return (yield from tm.dequeue_up_to(queue, BATCH_SIZE))


@tm.Session.do
def train(path: Path, epochs: int, logdir: Path) -> tm.SessionDo[tuple[int, Any]]:
    """Take steps until the data ends. Gives their number, and the slopes that were learned."""
    x, y = yield from batches(path, epochs)
    w = yield from tm.zero_initialized_variable([3], name="w")
    loss = ops.reduce_mean(ops.square(x @ w - y))
    update = yield from tm.minimize_with(optim.gradient_descent(0.05), loss)
    summary = yield from tm.scalar_summary("loss", loss)
    writer = yield from tm.event_writer(logdir)
    yield from tm.log_graph(writer)
    step = 0
    for step in itertools.count():
        try:
            _, logged = yield from tm.run((update, summary))
        except tm.errors.OutOfRange:  # The queue is closed and empty.
            break
        yield from tm.log_summary(writer, step, logged)
    return step, (yield from tm.run(w))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train from a record file, through a queue.")
    parser.add_argument("--epochs", type=int, default=3, help="how often to read the file")
    parser.add_argument("--logdir", type=Path, help="a folder to keep the log in, for TensorBoard")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.tfrecord")
        count = tm.write_records(path, make_records(2000))
        try:
            steps, w = tm.run_session(
                train(path, arguments.epochs, arguments.logdir or path.parent)
            )
        except tm.Error as error:
            parser.exit(1, f"{error.message}\n")
    print(f"{arguments.epochs} epochs of {count} records took {steps} steps")
    print("learned slopes:", *(f"{slope:.2f}" for slope in w))
    print("true slopes:   ", *(f"{slope:.2f}" for slope in SLOPES))


if __name__ == "__main__":
    main()
