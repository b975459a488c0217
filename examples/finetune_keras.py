"""Teach a Keras model digits that it has never seen, by training a new head on its features.

    python examples/finetune_keras.py [--export DIR]

Keras trains a network on the digits 0 to 4 and exports its hidden layers. tfmonad loads those,
frozen, and fits a head that tells 5 to 9 apart.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits  # type: ignore[import-untyped]

import tfmonad as tm
from tfmonad import nn, ops, optim

PIXELS, FEATURES, CLASSES = 64, 128, 5
Digits = tuple[NDArray[Any], NDArray[Any]]


def pretrain(digits: Digits, path: Path) -> None:
    """The part that is done elsewhere: any SavedModel would serve."""
    import keras  # type: ignore[import-untyped]

    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(FEATURES, "relu") for _ in range(2)]
    base = keras.Sequential([keras.Input((PIXELS,), name="pixels"), *hidden])
    whole = keras.Sequential([base, keras.layers.Dense(CLASSES, "softmax")])
    whole.compile("adam", "sparse_categorical_crossentropy")
    whole.fit(*digits, epochs=3, verbose=0)
    base.export(path, verbose=False)


@tm.Session.do
def finetune(path: Path, train: Digits, test: Digits, export: Path | None) -> tm.SessionDo[float]:
    """Train a head on the model at `path`, and give its accuracy on `test`."""
    pixels = yield from tm.placeholder(tm.float32, [None, PIXELS], name="pixels")
    labels = yield from tm.placeholder(tm.int64, [None], name="labels")
    base = yield from tm.load_saved_model(path, "base", inputs={"pixels": pixels})
    (features,) = base.signatures["serving_default"].outputs.values()

    head = yield from nn.dense(FEATURES, CLASSES, name="head")
    logits = head(features)
    loss = ops.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    step = yield from tm.minimize_with(optim.adam(0.03), loss)  # The base is frozen.
    yield from tm.replicate_(300, tm.run(step, {pixels: train[0], labels: train[1]}))

    if export is not None:  # One model, of the base and the head together.
        digit = ops.argmax(logits, axis=1) + CLASSES
        yield from tm.export_saved_model(
            export, {"pixels": pixels}, {"digit": digit}, overwrite=True
        )
    guesses = yield from tm.run(ops.argmax(logits, axis=1), {pixels: test[0]})
    return float(np.mean(guesses == test[1]))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Fine-tune a head on a Keras model.")
    parser.add_argument("--export", type=Path, metavar="DIR", help="write the tuned model there")
    export = parser.parse_args(arguments).export

    images, digits = map(np.asarray, load_digits(return_X_y=True))
    order = np.random.default_rng(0).permutation(len(digits))
    images, digits = (images[order] / 16).astype(np.float32), digits[order]
    old = digits < CLASSES
    x, y = images[~old], digits[~old] - CLASSES
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "base"
        pretrain((images[old], digits[old]), path)
        program = finetune(path, (x[200:], y[200:]), (x[:200], y[:200]), export)
        print(f"accuracy on the new digits: {tm.run_session(tm.with_seed(0, program)):.3f}")


if __name__ == "__main__":
    main()
