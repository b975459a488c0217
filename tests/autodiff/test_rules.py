"""Every rule's first and second derivative, against finite differences or TensorFlow."""

from pathlib import Path

import numpy as np
import pytest

import tfmonad as tm
from tests.autodiff.table import ROWS
from tfmonad import nest
from tfmonad.autodiff.registry import RULES
from tfmonad.graph.tensor import apply
from tfmonad.testing import assert_close

TESTED_ELSEWHERE = {
    "tests/ops/test_control*.py": "tfmonad.autodiff.rules.control tfmonad.autodiff.rules.lists",
}
"""The modules of the rules for control flow, by the tests that check them."""

WITH_STATE = {
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "RefIdentity",
    "RandomGamma",
    "PreventGradient",
}
"""These need variables or effects, or only fail. test_gradients.py has them."""

# How much of an operand's shape the graph knows.
MODES = {
    "static": lambda shape: shape,
    "batch": lambda shape: (None, *shape[1:])[: len(shape)],
    "sizes": lambda shape: (None,) * len(shape),
    "nothing": lambda shape: None,
}


def is_varied(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def noise(rng, like):
    real, imaginary = rng.uniform(-1, 1, (2, *np.shape(like)))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


class Trial:
    """One row's op in a session, on placeholders."""

    def __init__(self, session, row, mode):
        self.perform, self.row, self.mode = session.perform, row, mode
        self.rng = np.random.default_rng(1)
        self.feeds = {}
        operands = [self.operand(x) for x in row.operands]
        self.sources = [x for x, array in self.feeds.items() if is_varied(array)]
        results = row.via(*operands) if row.via else apply(row.op, *operands, **row.attrs)
        self.results = self.perform(tm.render(self.chosen(nest.leaves(results))))
        self.narrow = any(x.dtype.real is tm.float32 for x in self.sources + self.results)

    def chosen(self, results):
        if self.row.outputs is not None:
            return [results[i] for i in self.row.outputs]
        return [y for y in results if y.dtype.name.startswith(("float", "complex"))]

    def operand(self, x):
        if isinstance(x, list) and x and isinstance(x[0], np.ndarray):
            return [self.operand(item) for item in x]
        if is_varied(x):
            return self.fed(x, MODES[self.mode](x.shape))
        if self.mode == "nothing" and np.asarray(x).dtype.kind == "i":
            return self.fed(x if isinstance(x, np.ndarray) else np.int32(x), np.shape(x))
        return x

    def fed(self, array, shape):
        x = self.perform(tm.placeholder(array.dtype, shape))
        self.feeds[x] = array
        return x

    def run(self, fetches, changes=(), jit=False):
        return self.perform(
            tm.run(fetches, {**self.feeds, **dict(changes)}, jit=jit or self.row.jit)
        )

    def pull_back(self, ys):
        """Random weights for `ys`, and the gradients of the weighted sum."""
        weights = [
            self.fed(noise(self.rng, value), y.shape)
            for y, value in zip(ys, self.run(ys), strict=True)
        ]
        terms = [
            apply("Real", y * apply("Conj", w), Tout=y.dtype.real) if y.dtype.is_complex else y * w
            for y, w in zip(ys, weights, strict=True)
        ]
        return weights, self.perform(tm.gradients(terms, self.sources))

    def compare(self, ys, weights, gradients):
        """Along a random direction for each source, the gradient must predict the change."""
        step, tolerance = (2e-3, 4e-3) if self.narrow else (1e-6, 1e-6)
        for i, (x, gradient) in enumerate(zip(self.sources, self.run(gradients), strict=True)):
            array = self.feeds[x]
            assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
            direction = noise(self.rng, array)
            above, below = (self.run(ys, {x: array + h * direction}) for h in (step, -step))
            changes = zip(weights, above, below, strict=True)
            expected = sum(np.vdot(self.feeds[w], a - b).real for w, a, b in changes) / (2 * step)
            slack = tolerance * float(1 + np.linalg.norm(gradient))
            assert np.vdot(gradient, direction).real == pytest.approx(expected, abs=slack), i

    def compare_with_tensorflow(self, tf, weights, gradients):
        raw = getattr(tf.raw_ops, self.row.op)
        dtype = self.sources[0].dtype.dtype
        operands = [tf.constant(x, dtype if type(x) is float else None) for x in self.row.operands]
        watched = [t for t, x in zip(operands, self.row.operands, strict=True) if is_varied(x)]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            y = raw.__wrapped__(*operands, **self.row.attrs)
        expected = tape.gradient(y, watched, tf.constant(self.feeds[weights[0]]))
        for found, wanted in zip(self.run(gradients), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


def cases():
    counts = {}
    for row in ROWS:
        counts[row.op] = counts.get(row.op, 0) + 1
        for mode in row.modes.split():
            yield pytest.param(row, mode, id=f"{row.op}-{counts[row.op]}-{mode}")


@pytest.mark.parametrize(("row", "mode"), list(cases()))
def test_derivatives(tf_session, request, row, mode):
    trial = Trial(tf_session, row, mode)
    assert row.op in {node.op for node in tf_session.state.nodes.values()}
    weights, gradients = trial.pull_back(trial.results)
    for x, gradient in zip(trial.sources, gradients, strict=True):
        assert x.shape is None or all(
            n in (None, m) for n, m in zip(x.shape, gradient.shape, strict=True)
        )
    if row.estimate:
        trial.compare_with_tensorflow(request.getfixturevalue("tf"), weights, gradients)
    else:
        trial.compare(trial.results, weights, gradients)
    if row.second:
        trial.sources += weights
        trial.compare(gradients, *trial.pull_back(gradients))


def first_rows():
    """The first row of each op, and those on which XLA is known to be fragile."""
    firsts = {row.op: row for row in reversed(ROWS)}.values()
    return [*firsts, *[row for row in ROWS if row.attrs.get("padding") == "EXPLICIT"]]


@pytest.mark.parametrize("row", first_rows(), ids=lambda row: row.op)
def test_xla_compiles_the_gradient_of_what_it_compiles(tf_session, row):
    trial = Trial(tf_session, row, "batch" if "batch" in row.modes else "static")
    _, gradients = trial.pull_back(trial.results)
    try:
        compiled = trial.run(gradients, jit=True)
    except tm.Error:
        with pytest.raises(tm.Error):
            trial.run(trial.results, jit=True)
    else:
        if "Random" not in row.op:  # XLA draws other samples.
            assert_close(compiled, trial.run(gradients), rtol=1e-3, atol=1e-4)


def test_every_rule_has_a_row():
    tm.differentiable_ops()
    elsewhere = " ".join(TESTED_ELSEWHERE.values()).split()
    modules = {op: rule.function.__module__ for op, rule in RULES.items()}
    assert all(any(Path(__file__).parents[2].glob(tests)) for tests in TESTED_ELSEWHERE)
    own = {op for op, name in modules.items() if name.startswith("tfmonad.autodiff.rules.")}
    assert len(own) > 300
    assert {op for op in own if modules[op] not in elsewhere} - WITH_STATE <= {
        row.op for row in ROWS
    }
