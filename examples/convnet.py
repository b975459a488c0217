"""A convolutional network with batch norm and dropout.

The layers are made once and called twice, so training and evaluation share their weights.

    python examples/convnet.py --data fashion-mnist
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import image_data
import numpy as np
from image_data import Dataset
from tqdm import tqdm

import tfmonad as tm
from tfmonad import nn, ops, optim

BATCH_SIZE = 64
CHANNELS = (16, 32)

Tensor: TypeAlias = tm.Tensor[tm.Expr, Any]
Network: TypeAlias = Callable[[Tensor, bool], tm.Build[Tensor]]


@tm.Build.do
def make_network(height: int, width: int, classes: int) -> tm.BuildDo[Network]:
    """Make the variables, and give the function from images to logits that uses them."""
    blocks, depth = [], 1
    for channels in CHANNELS:
        conv = yield from nn.conv(depth, channels, 3, use_bias=False)
        norm = yield from nn.batch_norm(channels)
        blocks.append((conv, norm))
        height, width, depth = (height + 1) // 2, (width + 1) // 2, channels
    hidden = yield from nn.dense(height * width * depth, 128, activation=ops.relu)
    output = yield from nn.dense(128, classes)

    # An action, since batch norm writes its moving statistics and dropout draws random numbers.
    @tm.Build.do
    def network(images: Tensor, training: bool) -> tm.BuildDo[Tensor]:
        x = images[..., None]
        for conv, norm in blocks:
            # Pooling first leaves batch norm a quarter of the numbers.
            x = ops.relu((yield from norm(nn.max_pool2d(conv(x), 2, 2, "SAME"), training)))
        x = hidden(ops.reshape(x, [-1, height * width * depth]))
        return output((yield from nn.dropout(x, 0.2, training)))

    return network


@tm.Session.do
def train(data: Dataset, epochs: int) -> tm.SessionDo[float]:
    """Train for `epochs`, and give the accuracy on the test set."""
    count, height, width = data.train.images.shape
    images = yield from tm.placeholder(tm.float32, [None, height, width])
    labels = yield from tm.placeholder(tm.int32, [None])
    network = yield from make_network(height, width, data.classes)

    logits = yield from network(images, True)
    loss = ops.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    rate = optim.cosine_decay(0.003, max(1, epochs * (count // BATCH_SIZE)))
    step = yield from tm.minimize_with(optim.adam(rate), loss)
    guess = ops.argmax((yield from network(images, False)), axis=1)

    for epoch in range(epochs):
        batches = image_data.shuffled_batches(count, BATCH_SIZE, epoch)
        with tqdm(batches, desc=f"epoch {epoch + 1}", unit="batch") as bar:
            for rows in bar:
                feeds = {images: data.train.images[rows], labels: data.train.labels[rows]}
                batch_loss, _ = yield from tm.run((loss, step), feeds)
                bar.set_postfix(loss=f"{batch_loss:.3f}", refresh=False)

    chunks = np.array_split(data.test.images, len(data.test.images) // 500 + 1)
    guesses = yield from tm.traverse(lambda chunk: tm.run(guess, {images: chunk}), chunks)
    return float(np.mean(np.concatenate(guesses) == data.test.labels))


def main() -> None:
    parser = image_data.parser(__doc__)
    parser.set_defaults(epochs=3)
    flags = parser.parse_args()
    try:
        data = image_data.load(flags.data)
    except image_data.DataError as error:
        sys.exit(f"error: {error}")
    print(f"test accuracy: {tm.run_session(tm.with_seed(0, train(data, flags.epochs))):.4f}")


if __name__ == "__main__":
    main()
