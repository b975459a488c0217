"""Queues, summaries, string tensors and record files, against TensorFlow's Python."""

import os
import tempfile
import threading
from collections import deque
from functools import partial

import numpy as np
from harness import compare, repeat

import tfmonad as tm


def queue_items(tf, title: str, count: int, row: np.ndarray, batch: int | None = None) -> None:
    """A thread feeds `count` rows into a queue, and the main thread takes them out."""
    runs = count // (batch or 1)
    with tm.open_session() as session:
        q = session.perform(tm.make_queue([tm.float32], 64, shapes=[row.shape]))
        x = session.perform(tm.placeholder(tm.float32, row.shape))
        put = session.perform(tm.enqueue(q, [x]))
        (get,) = session.perform(tm.dequeue_many(q, batch) if batch else tm.dequeue(q))
        produce = tm.async_prod_nodes(put, [{x: row}] * count)
        ours = partial(session.perform, produce.then(tm.replicate_(runs, tm.run(get))))

        with tf.Graph().as_default(), tf.compat.v1.Session() as peer:
            their_q = tf.queue.FIFOQueue(64, [tf.float32], shapes=[row.shape])
            their_x = tf.compat.v1.placeholder(tf.float32, row.shape)
            their_put = their_q.enqueue([their_x])
            their_get = their_q.dequeue_many(batch) if batch else their_q.dequeue()

            def theirs() -> None:
                feed = repeat(count, lambda: peer.run(their_put, {their_x: row}))
                thread = threading.Thread(target=feed)
                thread.start()
                repeat(runs, lambda: peer.run(their_get))()
                thread.join()

            compare(title, {"tfmonad": ours, "TensorFlow": theirs}, per=count, rounds=5)


def summaries(tf, folder: str, count: int = 1000) -> None:
    """Log a number, and a summary that a run has fetched."""
    fetched = tm.evaluate(tm.histogram_summary("weights", np.linspace(-1, 1, 100)))
    with tf.Graph().as_default():
        old = tf.compat.v1.summary.FileWriter(folder)
    new = tf.summary.create_file_writer(folder)
    summary = tf.compat.v1.Summary

    def file_writer(make) -> None:
        for step in range(count):
            old.add_summary(make(), step)
        old.flush()

    def eager() -> None:
        with new.as_default():
            for step in range(count):
                tf.summary.write("loss", 0.5, step)
        new.flush()

    with tm.open_session() as session:
        writer = session.perform(tm.event_writer(folder))

        def ours(data) -> None:
            session.perform(tm.traverse_(lambda n: tm.log_summary(writer, n, data), range(count)))

        number = {
            "tfmonad": partial(ours, {"loss": 0.5}),
            "TensorFlow FileWriter": partial(
                file_writer, lambda: summary(value=[summary.Value(tag="loss", simple_value=0.5)])
            ),
            "tf.summary": eager,
        }
        compare("Log a number", number, per=count, rounds=5)
        histogram = {
            "tfmonad": partial(ours, fetched),
            "TensorFlow FileWriter": partial(file_writer, lambda: fetched),
        }
        compare("Log a fetched histogram", histogram, per=count, rounds=5)
    old.close()


def strings(tf) -> None:
    """Feed strings to an identity, and fetch them."""
    with tm.open_session() as session, tf.Graph().as_default(), tf.compat.v1.Session() as peer:
        x = session.perform(tm.placeholder(tm.string))
        y = session.perform(tm.with_name_scope("copy", x))
        their_x = tf.compat.v1.placeholder(tf.string)
        their_y = tf.identity(their_x)
        for count, size in [
            (1, 10),
            (100, 10),
            (10_000, 10),
            (100, 100),
            (10_000, 100),
            (1, 10**6),
        ]:
            data = np.array([b"%0*d" % (size, n) for n in range(count)], object)
            times = 300 if count * size <= 10_000 else 20
            contenders = {
                "tfmonad": partial(session.perform, tm.replicate_(times, tm.run(y, {x: data}))),
                "TensorFlow": repeat(times, partial(peer.run, their_y, {their_x: data})),
            }
            title = f"Feed and fetch {count:,} string{'s' * (count > 1)} of {size:,} bytes"
            compare(title, contenders, per=times)


def records(tf, folder: str) -> None:
    """Read and write files of small and of large records."""
    path = os.path.join(folder, "data.tfrecord")
    random = np.random.default_rng(0)
    for count, size in [(10_000, 100), (1000, 100_000), (50, 2_000_000)]:
        data = [random.bytes(size)] * count

        def their_write(data=data) -> None:
            with tf.io.TFRecordWriter(path + "2") as writer:
                for record in data:
                    writer.write(record)
            os.remove(path + "2")

        def our_write(data=data) -> None:
            tm.write_records(path + "2", data)
            os.remove(path + "2")

        tm.write_records(path, data)
        readers = {
            "tfmonad": lambda: deque(tm.read_records(path), 0),
            "TFRecordDataset": lambda: deque(tf.data.TFRecordDataset(path).as_numpy_iterator(), 0),
        }
        compare(f"Read a record of {size:,} bytes", readers, per=count, rounds=3)
        writers = {"tfmonad": our_write, "TFRecordWriter": their_write}
        compare(f"Write a record of {size:,} bytes", writers, per=count, rounds=3)


def main() -> None:
    import tensorflow as tf

    queue_items(tf, "An item from a producer, through a queue", 2000, np.zeros(4, np.float32))
    queue_items(tf, "The same for images, in batches of 32", 2048, np.zeros(784, np.float32), 32)
    strings(tf)
    with tempfile.TemporaryDirectory() as folder:
        summaries(tf, folder)
        records(tf, folder)


if __name__ == "__main__":
    main()
