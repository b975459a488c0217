"""Checkpoints against tf.train.Checkpoint, and a SavedModel's first prediction in a new process."""

import os
import tempfile

import numpy as np
from harness import compare, process

import tfmonad as tm

OURS = """
import numpy as np, tfmonad as tm
def predict(model):
    serve = model.signatures["serving_default"]
    return tm.run(serve.outputs, {{serve.inputs["x"]: np.ones((1, 784), np.float32)}})
tm.run_saved_model({path!r}, predict)
"""
THEIRS = """
import tensorflow as tf
model = tf.saved_model.load({path!r})
model.signatures["serving_default"](x=tf.ones([1, 784]))["output_0"].numpy()
"""


def checkpoints(title: str, count: int, size: int, folder: str) -> None:
    """Save and restore `count` variables of `size` floats, over the same prefix each time."""
    import tensorflow as tf

    values = np.random.default_rng(0).random(size, np.float32)
    checkpoint = tf.train.Checkpoint(v=[tf.Variable(values + i) for i in range(count)])
    ours, theirs = os.path.join(folder, "ours", "m"), os.path.join(folder, "theirs", "m")
    with tm.open_session() as session:
        fed = session.perform(tm.placeholder(tm.float32, [size]))
        variables = session.perform(tm.replicate(count, tm.zero_initialized_variable([size])))
        writes = session.perform(
            tm.sequence(tm.assign(v, fed + i) for i, v in enumerate(variables))
        )
        session.perform(tm.run(writes, {fed: values}))
        saving = {
            "tfmonad": lambda: session.perform(tm.save_checkpoint(ours)),
            "tf.train.Checkpoint": lambda: checkpoint.write(theirs),
        }
        restoring = {
            "tfmonad": lambda: session.perform(tm.restore_checkpoint(ours)),
            "tf.train.Checkpoint": lambda: checkpoint.read(theirs),
        }
        compare(f"Save {title}", saving, rounds=5)
        compare(f"Restore {title}", restoring, rounds=5)


def first_prediction(folder: str) -> None:
    import keras

    layers = [keras.layers.Dense(size, "relu") for size in (512, 256, 10)]
    path = os.path.join(folder, "model")
    keras.Sequential([keras.Input((784,), name="x"), *layers]).export(path, verbose=False)
    contenders = {
        "tfmonad": process(OURS.format(path=path)),
        "tf.saved_model.load": process(THEIRS.format(path=path)),
    }
    compare("Process start to a Keras model's first prediction", contenders, rounds=3)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        checkpoints("400 MB in 100 variables", 100, 1_000_000, folder)
        checkpoints("400 MB in one variable", 1, 100_000_000, folder)
        checkpoints("400 kB in 100 variables", 100, 1_000, folder)
        first_prediction(folder)


if __name__ == "__main__":
    main()
