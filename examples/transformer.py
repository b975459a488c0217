"""Train a small transformer to predict the next character of a text, and let it write.

python examples/transformer.py book.txt --steps 2000 --prompt "Once upon"
"""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from image_data import natural
from tqdm import tqdm

import tfmonad as tm
from tfmonad import nn, ops, optim

CONTEXT, WIDTH, HEADS, BLOCKS, BATCH_SIZE = 64, 64, 4, 2, 16

Tensor: TypeAlias = tm.Tensor[tm.Expr, Any]
Layer: TypeAlias = Callable[[Tensor], Tensor]


@tm.Build.do
def self_attention() -> tm.BuildDo[Layer]:
    """A layer in which each position gathers from itself and from those before it."""
    project = yield from nn.dense(WIDTH, 3 * WIDTH, name="project")
    mix = yield from nn.dense(WIDTH, WIDTH, name="mix")

    def layer(x: Tensor) -> Tensor:
        batch = ops.shape(x)[0]
        split = ops.reshape(project(x), [batch, -1, 3, HEADS, WIDTH // HEADS])
        q, k, v = ops.unstack(ops.transpose(split, [2, 0, 3, 1, 4]))  # [batch, head, time, depth]
        heads = nn.attention(q, k, v, causal=True)
        return mix(ops.reshape(ops.transpose(heads, [0, 2, 1, 3]), [batch, -1, WIDTH]))

    return layer


@tm.Build.do
def block() -> tm.BuildDo[Layer]:
    """Attention, then a two-layer network at each position. Each adds to what it was given."""
    first_norm, second_norm = yield from tm.replicate(2, nn.layer_norm(WIDTH))
    attend = yield from self_attention()
    widen = yield from nn.dense(WIDTH, 4 * WIDTH, activation=ops.relu, name="widen")
    narrow = yield from nn.dense(4 * WIDTH, WIDTH, name="narrow")

    def layer(x: Tensor) -> Tensor:
        x = x + attend(first_norm(x))
        return x + narrow(widen(second_norm(x)))

    return layer


@tm.Build.do
def language_model(symbols: int) -> tm.BuildDo[Layer]:
    """The function from ``[batch, time]`` ids to the logits of the id after each."""
    embed = yield from nn.embedding(symbols, WIDTH, name="symbols")
    place = yield from nn.embedding(CONTEXT, WIDTH, name="places")
    blocks = yield from tm.traverse(
        lambda i: tm.with_name_scope(f"block{i}", block()), range(BLOCKS)
    )
    norm = yield from nn.layer_norm(WIDTH)
    output = yield from nn.dense(WIDTH, symbols, name="output")

    def model(ids: Tensor) -> Tensor:
        x = embed(ids) + place(ops.range(ops.shape(ids)[1]))
        for layer in blocks:
            x = layer(x)
        return output(norm(x))

    return model


@tm.Session.do
def train(model: Layer, text: np.ndarray[Any, Any], steps: int) -> tm.SessionDo[None]:
    """Take `steps` steps, each on a batch of random passages of `text`."""
    length = min(CONTEXT + 1, len(text))
    passages = yield from tm.placeholder(tm.int32, [BATCH_SIZE, length])
    errors = nn.sparse_softmax_cross_entropy_with_logits(passages[:, 1:], model(passages[:, :-1]))
    loss = ops.reduce_mean(errors)
    rate = optim.warm_up(optim.cosine_decay(0.01, max(steps, 1)), steps // 20)
    adamw = optim.adamw(rate, weight_decay=0.01, mask=lambda variable: variable.ndim == 2)
    step = yield from tm.minimize_with(optim.chain(optim.clip_by_global_norm(1.0), adamw), loss)

    windows, random = (
        np.lib.stride_tricks.sliding_window_view(text, length),
        np.random.default_rng(0),
    )
    with tqdm(range(steps), unit="step") as bar:
        for _ in bar:
            batch = windows[random.integers(len(windows), size=BATCH_SIZE)]
            batch_loss, _ = yield from tm.run((loss, step), {passages: batch})
            bar.set_postfix(loss=f"{batch_loss:.3f}", refresh=False)


@tm.Session.do
def sample(
    model: Layer, prompt: list[int], count: int, context: int, temperature: float
) -> tm.SessionDo[list[int]]:
    """`prompt` and `count` more ids, each drawn from the model given the `context` before it."""
    recent = yield from tm.placeholder(tm.int32, [1, None])
    drawn = yield from ops.random_categorical(model(recent)[:, -1] / temperature)
    ids = list(prompt)
    for _ in range(count):
        ids.append((yield from tm.run(drawn, {recent: [ids[-context:]]})).item())
    return ids


@tm.Session.do
def learn_and_write(text: str, flags: argparse.Namespace) -> tm.SessionDo[str]:
    """Train a new model on `text`, and give its continuation of the prompt."""
    alphabet = sorted(set(text))
    id_of = {character: i for i, character in enumerate(alphabet)}
    model = yield from language_model(len(alphabet))
    yield from train(model, np.array([id_of[c] for c in text], np.int32), flags.steps)
    prompt, context = [id_of[c] for c in flags.prompt or text[0]], min(CONTEXT, len(text) - 1)
    ids = yield from sample(model, prompt, flags.length, context, flags.temperature)
    return "".join(alphabet[i] for i in ids)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path, help="a text file in UTF-8")
    parser.add_argument("--steps", type=natural, default=1000, help="how many batches to train on")
    parser.add_argument("--prompt", default="", help="the words to continue")
    parser.add_argument("--length", type=natural, default=400, help="how many characters to write")
    parser.add_argument("--temperature", type=float, default=0.7, help="lower is more cautious")
    flags = parser.parse_args()
    if not 0 < flags.temperature < math.inf:
        parser.error("--temperature must be above 0")
    try:
        text = flags.text.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"error: cannot read {flags.text} as UTF-8 text: {error}")
    if len(text) < 2:
        sys.exit(f"error: {flags.text} is too short to learn from.")
    if unknown := sorted(set(flags.prompt) - set(text)):
        sys.exit(f"error: the prompt has characters that {flags.text} lacks: {unknown}")
    print(tm.run_session(tm.with_seed(0, learn_and_write(text, flags))))


if __name__ == "__main__":
    main()
