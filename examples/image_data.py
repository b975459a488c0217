"""Labelled images for the examples: scikit-learn's digits, or a folder of MNIST-format files."""

import argparse
import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class DataError(Exception):
    """The files are missing, damaged or at odds with each other."""


class Examples(NamedTuple):
    """Images as ``[count, height, width]`` with values from 0 to 1, and the class of each."""

    images: NDArray[np.float32]
    labels: NDArray[np.int32]


class Dataset(NamedTuple):
    """Examples to learn from, and others to be tested on."""

    train: Examples
    test: Examples

    @property
    def classes(self) -> int:
        """How many classes there are."""
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1


def load(folder: Path | None) -> Dataset:
    """The IDX files in `folder`, or else the digits."""
    if folder is None:
        return digits()
    train, test = read_examples(folder, "train"), read_examples(folder, "t10k")
    if train.images.shape[1:] != test.images.shape[1:]:
        raise DataError(
            f"The training images in {folder} have the size {train.images.shape[1:]}, but the "
            f"test images {test.images.shape[1:]}."
        )
    return Dataset(train, test)


def digits() -> Dataset:
    """The 1,797 handwritten digits that scikit-learn ships. A random fifth is kept for testing."""
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]

    found: Any = load_digits()
    images, labels = (found.images / 16).astype(np.float32), found.target.astype(np.int32)
    test, train = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    return Dataset(Examples(images[train], labels[train]), Examples(images[test], labels[test]))


def read_examples(folder: Path, part: str) -> Examples:
    """The images and labels whose files begin with `part`."""
    images, labels = read_idx(folder, f"{part}-images", 3), read_idx(folder, f"{part}-labels", 1)
    if len(images) != len(labels):
        raise DataError(f"{folder} has {len(images)} {part} images, but {len(labels)} labels.")
    return Examples(np.divide(images, 255, dtype=np.float32), labels.astype(np.int32))


def read_idx(folder: Path, stem: str, rank: int) -> NDArray[np.uint8]:
    """An IDX file of bytes. It holds 0, 0, 8, the rank, each size in four bytes, and the data."""
    names = [f"{stem}{dash}idx{rank}-ubyte{gz}" for dash in "-." for gz in ("", ".gz")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise DataError(f"There is no {names[0]} or {names[1]} in {folder}.")
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # Browsers unpack downloads and leave the name.
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from None
    start = 4 + 4 * rank
    if len(content) < start or not content.startswith(bytes([0, 0, 8, rank])):
        raise DataError(f"{path} is not an IDX file of bytes with {rank} axes: {content[:16]!r}")
    shape = struct.unpack(f">{rank}I", content[4:start])
    if len(content) - start != math.prod(shape):
        raise DataError(
            f"{path} is cut short or damaged: its shape {list(shape)} needs {math.prod(shape)} "
            f"bytes, but it has {len(content) - start}."
        )
    if 0 in shape:
        raise DataError(f"{path} is empty: its shape is {list(shape)}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def shuffled_batches(count: int, size: int, epoch: int) -> NDArray[Any]:
    """A row of example numbers per batch, in an order that depends only on the epoch.

    All batches have one size, so a few examples sit each epoch out.
    """
    size = min(size, count)
    return np.random.default_rng(epoch).permutation(count)[: count - count % size].reshape(-1, size)


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line with the options that the image examples share."""
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("--data", type=Path, metavar="DIR", help="IDX files, as MNIST names them")
    made.add_argument("--epochs", type=natural, help="how many passes to make over the data")
    return made


def natural(text: str) -> int:
    """A command-line argument that counts something."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 0, not {text!r}")
    return int(text)
