"""The training examples, run as scripts on small data."""

import gzip
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import tfmonad as tm

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs an example in this process, and gives what it printed."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def accuracy(output):
    return float(output.splitlines()[-1].removeprefix("test accuracy: "))


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    """Noisy 5x6 images whose class is their bright row, under each of the usual kinds of name."""
    random, folder = np.random.default_rng(0), tmp_path / "data"
    folder.mkdir()
    for part, count, dash in [("train", 450, "-"), ("t10k", 50, ".")]:
        labels = random.integers(5, size=count, dtype=np.uint8)
        images = random.integers(100, size=(count, 5, 6), dtype=np.uint8)
        images[np.arange(count), labels] = 255
        (folder / f"{part}-images{dash}idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (folder / f"{part}-labels{dash}idx1-ubyte").write_bytes(idx(labels))
    return folder


def test_linear_regression(script):
    assert script("linear_regression") == "y = 3.000 x + 8.000\n"


def test_digits(script):
    assert accuracy(script("digits")) >= 0.97


def test_digits_with_every_flag_resumes_where_it_stopped(script, folder, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def train(place, epochs, *flags):
        outputs = [f"--{flag}={place / flag}" for flag in ("logdir", "checkpoint", "export")]
        return script("digits", "--data", folder, "--epochs", epochs, *outputs, *flags)

    def predict(place):
        def serve(model):
            (signature,) = model.signatures.values()
            return tm.run(signature.outputs, {signature.inputs["pixels"]: np.eye(30)})

        return tm.run_session(tm.load_saved_model(place / "export").bind(serve))["probabilities"]

    straight, resumed = tmp_path / "straight", tmp_path / "resumed"
    train(straight, 4)
    train(resumed, 2)
    output = train(resumed, 4, "--jit")
    assert "resuming after epoch 2" in output
    assert accuracy(output) > 0.95
    np.testing.assert_allclose(predict(resumed), predict(straight), atol=1e-3)
    events = EventAccumulator(str(resumed / "logdir")).Reload()
    assert [point.step for point in events.Scalars("loss")] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("train-labels-idx1-ubyte", None, "no train-labels-idx1-ubyte or"),
        ("train-labels-idx1-ubyte", lambda old: old[:-1], "cut short"),
        ("train-labels-idx1-ubyte", lambda old: b"<html>Not found</html>", "not an IDX file"),
        ("train-labels-idx1-ubyte", lambda old: idx(np.zeros(3, np.uint8)), "but 3 labels"),
        ("train-labels-idx1-ubyte", lambda old: idx(np.zeros(0, np.uint8)), "empty"),
        ("train-images-idx3-ubyte.gz", lambda old: old[:99], "Cannot read .*train-images"),
        ("t10k-images.idx3-ubyte.gz", lambda old: idx(np.zeros((50, 2, 2), np.uint8)), "size"),
    ],
)
def test_bad_files_are_named(script, folder, name, damage, words):
    path = folder / name
    if damage is None:
        path.unlink()
    else:
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SystemExit, match=words):
        script("digits", "--data", folder)


def test_convnet(script, folder):
    assert accuracy(script("convnet", "--data", folder, "--epochs", 6)) > 0.95


def test_the_transformer_learns_a_text_by_heart(script, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("one, two, thrée. " * 20, encoding="utf-8")
    flags = "--steps", 60, "--prompt", "one, t", "--length", 27, "--temperature", 0.1
    assert script("transformer", text, *flags) == "one, two, thrée. one, two, thrée.\n"
    with pytest.raises(SystemExit, match="lacks"):
        script("transformer", text, "--prompt", "six")
    with pytest.raises(SystemExit, match="cannot read"):
        script("transformer", tmp_path / "absent.txt")
