"""What a case means. A case is one line of Python over the names in this module."""

import random
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tfmonad as tm
from tfmonad import nest, nn, ops, proto


class T(NamedTuple):
    """A tensor: `values`, repeated to fill `shape`."""

    dtype: str
    shape: tuple[int, ...]
    values: list[Any]

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(self)}"

    def array(self) -> Any:
        values = np.array(self.values, object if self.dtype == "string" else None)
        with np.errstate(all="ignore"):
            return np.resize(values.astype(getattr(tm, self.dtype).dtype), self.shape)


class V(T):
    """A variable that holds such a tensor."""


class L(T):
    """A variant: the list of the rows of such a tensor."""


def _operand(x: Any, mode: str, feeds: list[Any]) -> Any:
    if type(x) is list:
        items = []
        for item in x:
            items.append((yield from _operand(item, mode, feeds)))  # noqa: PERF401
        return items
    if not isinstance(x, T):
        return x
    dtype = getattr(tm, x.dtype)
    if isinstance(x, V):
        return (yield from tm.initialized_variable(x.array()))
    if isinstance(x, L):
        return ops.raw.TensorListFromTensor(x.array(), -1)
    if mode == "static":
        return (yield from tm.render(ops.constant(x.array(), dtype)))
    shape = [None] * len(x.shape) if mode != "unknown" else None
    tensor = yield from tm.placeholder(dtype, shape)
    feeds.append(tm.feed(tensor, x.array()))
    return tensor


def call(function: Any, mode: str, gradient: bool, /, *args: Any, **kwargs: Any) -> None:
    """Build and run. Tensors are constants ("static"), or fed ("ranked", "unknown", "jit")."""

    @tm.Session.do
    def program() -> Any:
        feeds: list[Any] = []
        given = yield from _operand([*args, *kwargs.values()], mode, feeds)
        result = function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
        if isinstance(result, tm.Action):
            result = yield from result
        results = [x for x in nest.leaves(result) if isinstance(x, tm.Tensor | tm.ControlNode)]
        ys, xs = (
            [x for x in group if isinstance(x, tm.Tensor) and x.dtype.is_floating]
            for group in (results, given)
        )
        if gradient and xs and ys:
            results += yield from tm.gradients(ys[0], xs)
        results = [x for x in results if x is not None]
        # XLA would drop what is not fetched.
        yield from tm.run(results, feeds, jit=True) if mode == "jit" else tm.run_(results, feeds)

    tm.run_session(program())


def _damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 3])):
        at = rng.randrange(len(data) + 1)
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        patch = rng.choice([flipped, flipped, flipped, rng.randbytes(1), b"\xff" * 8, b"\0" * 4])
        before, after = data[:at], data[at + len(patch) :]
        data = rng.choice([before + patch + after] * 6 + [before, before + after])
    return data


@tm.Session.do
def _model() -> Any:
    x = yield from tm.placeholder(tm.float32, [None, 4], name="x")
    w = yield from tm.initialized_variable(np.ones((4, 4), np.float32), name="w")
    yield from tm.initialized_variable([b"one", b"two"], name="words")
    return x, w


@tm.Build.do
def _graph() -> Any:
    x = yield from tm.placeholder(tm.float32, [None, 4], name="x")
    w = yield from tm.initialized_variable(np.ones((4, 4), np.float32), name="w")
    image = ops.reshape(ops.concat(ops.split(x @ w, 2, axis=1), 1), [-1, 2, 2, 1])
    y = ops.reduce_sum(nn.max_pool2d(nn.conv2d(image, ops.ones([1, 1, 1, 2]), 1, "SAME"), 2))
    z = yield from tm.cond(y > 0, lambda: tm.assign_add(w, w * y).map(lambda _: y), lambda: -y)
    yield from tm.render(ops.identity(z, name="y"))


def _miswrite(graph_def: Any, rng: random.Random) -> None:
    """Change one node, and leave the encoding sound."""
    nodes = rng.choice([graph_def.node] * 2 + [f.node_def for f in graph_def.library.function])
    node = rng.choice(list(nodes) or list(graph_def.node))
    number = rng.choice([-2, -1, 0, 1, 2, 3, 300, 2**31 - 1, 2**62])
    if node.input and rng.random() < 0.3:
        i = rng.randrange(len(node.input))
        edges = [edge for other in nodes for edge in other.input]
        node.input[i : i + 1] = rng.sample(edges, min(len(edges), rng.choice([0, 1, 1, 1, 2])))
    elif node.attr:
        key = rng.choice(sorted(node.attr))
        value = node.attr[key]
        kind = value.WhichOneof("value")
        if rng.random() < 0.1:
            del node.attr[key]
        elif kind == "type":
            value.type = rng.choice([0, 1, 2, 3, 7, 9, 20, 21, 101])
        elif kind in ("shape", "tensor"):
            (value.shape if kind == "shape" else value.tensor.tensor_shape).dim.add(size=number)
        elif value.list.i:
            value.list.i[rng.randrange(len(value.list.i))] = number
        else:
            value.i = number


def damaged_graph_def(seed: int) -> None:
    """Import a damaged GraphDef, and run it."""
    rng = random.Random(seed)
    graph_def = proto.GraphDef.FromString(tm.as_graph_def(_graph()).SerializeToString())
    if seed % 2:
        _miswrite(graph_def, rng)
    data = graph_def.SerializeToString(deterministic=True)
    starts = [n.name for n in graph_def.node if n.op == "AssignVariableOp"]
    with tm.open_session() as session:
        session.perform(tm.add_graph_def(data if seed % 2 else _damaged(data, rng)))
        session.perform(tm.traverse(tm.node_from_name, starts).bind(tm.run_))
        session.perform(tm.run("y", {"x": np.ones((3, 4), np.float32)}))


def damaged_checkpoint(seed: int) -> None:
    """Save, damage one of the files, and restore."""
    rng = random.Random(seed)
    for old in Path("run").glob("*"):
        old.unlink()
    with tm.open_session() as session:
        session.perform(_model().then(tm.save_checkpoint("run/a")))
        file = rng.choice(sorted(Path("run").iterdir()))
        file.write_bytes(_damaged(file.read_bytes(), rng))
        tm.latest_checkpoint("run")
        session.perform(tm.restore_checkpoint("run/a"))


def damaged_records(seed: int) -> None:
    """Write records, damage the file, and read it."""
    rng = random.Random(seed)
    file, compression = Path("records"), rng.choice([None, "gzip", "zlib"])
    tm.write_records(file, [rng.randbytes(rng.randrange(40)) for _ in range(4)], compression)
    file.write_bytes(_damaged(file.read_bytes(), rng))
    list(tm.read_records(file, compression))


NAMES = {**globals(), "nan": np.nan, "inf": np.inf}
