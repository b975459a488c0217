"""Gradients through control flow equal those of the same program unrolled in Python."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops

both = pytest.mark.parametrize("jit", [False, True], ids=["plain", "jit"])
XS = np.linspace(-1, 1, 12).reshape(4, 3)
W = np.linspace(-0.7, 0.9, 9).reshape(3, 3)
START = np.array([0.1, 0.2, -0.3])


def python_scan(f, initial, xs):
    def advance(state, i):
        return as_action(f(state[0], xs[i])).map(lambda r: (r[0], [*state[1], r[1]]))

    return tm.fold(advance, (initial, []), range(4)).map(lambda r: (r[0], ops.stack(r[1])))


def as_action(x):
    return x if isinstance(x, tm.Action) else tm.Build.from_value(x)


def python_repeat(n, f, initial):
    return tm.fold(lambda state, _: as_action(f(state)), initial, range(n))


def graph_repeat(n, f, initial):
    body = lambda s: as_action(f(s[1])).map(lambda y: (s[0] + 1, y))  # noqa: E731
    return tm.while_loop(lambda s: s[0] < n, body, (0, initial), 10).map(lambda s: s[1])


def python_cond(p, a, b):
    return tm.sequence([as_action(a), as_action(b)]).map(lambda r: ops.where(p, *r))


GRAPH, PYTHON = (tm.scan, graph_repeat, tm.cond), (python_scan, python_repeat, python_cond)


def recurrent(scan, repeat, cond, w, xs):
    step = lambda h, x: (ops.tanh(h @ w + x), h * x)  # noqa: E731
    return scan(step, START, xs).map(lambda r: ops.reduce_sum(r[0]) + ops.reduce_sum(r[1] * r[1]))


def power(scan, repeat, cond, w, xs):
    return repeat(3, lambda m: ops.tanh(m @ w), xs)


def branch(scan, repeat, cond, w, xs):
    choose = lambda p: cond(p, ops.exp(xs @ w), xs * xs * xs)  # noqa: E731
    return tm.traverse(choose, [w[0, 0] < 0, w[0, 0] > 0]).map(lambda r: r[0] * r[1])


def branch_in_scan(scan, repeat, cond, w, xs):
    step = lambda h, x: cond(x[0] > 0, ops.tanh(h @ w), h * x).map(lambda y: (y + x, y))  # noqa: E731
    return scan(step, START, xs).map(lambda r: r[1] * r[1])


def loop_in_scan(scan, repeat, cond, w, xs):
    step = lambda h, x: repeat(2, lambda y: ops.tanh(y @ w + x), h).map(lambda y: (y, y))  # noqa: E731
    return scan(step, START, xs).map(lambda r: r[1])


def loop_in_branch(scan, repeat, cond, w, xs):
    return cond(w[0, 0] < 0, repeat(2, lambda m: ops.tanh(m @ w), xs), xs)


def lookup_in_scan(scan, repeat, cond, w, xs):
    step = lambda h, x: (ops.tanh(h * ops.gather(w, ops.argmax(x * x)) + x), h)  # noqa: E731
    return scan(step, START, xs).map(lambda r: r[0])


@tm.Session.do
def derivatives(model, forms, shape, jit):
    w = yield from tm.initialized_variable(W)
    xs = yield from tm.placeholder(tm.float64, shape)
    y = yield from model(*forms, w, xs)
    first = yield from tm.gradients(y, [w, xs])
    second = yield from tm.gradients([ops.square(g) for g in first], [w, xs])
    return (yield from tm.run([y, *first, *second], {xs: XS}, jit=jit))


@pytest.mark.parametrize(("shape", "jit"), [([4, 3], False), ([None, 3], False), ([None, 3], True)])
@pytest.mark.parametrize(
    "model",
    [recurrent, power, branch, branch_in_scan, loop_in_scan, loop_in_branch, lookup_in_scan],
)
def test_first_and_second_derivatives(model, shape, jit):
    actual = tm.run_session(derivatives(model, GRAPH, shape, jit))
    expected = tm.run_session(derivatives(model, PYTHON, shape, False))
    for got, wanted in zip(actual, expected, strict=True):
        assert np.abs(wanted).max() > 0
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)


def test_a_scan_agrees_with_tensorflow(tf):
    w, xs = tf.constant(W), tf.constant(XS)
    with tf.GradientTape() as tape:
        tape.watch([w, xs])
        hs = tf.scan(lambda h, x: tf.tanh(tf.linalg.matvec(w, h, True) + x), xs, tf.constant(START))
        before = tf.concat([[START], hs[:-1]], 0)
        y = tf.reduce_sum(hs[-1]) + tf.reduce_sum((before * xs) ** 2)
    actual = tm.run_session(derivatives(recurrent, GRAPH, [4, 3], False))
    for got, wanted in zip(actual, [y, *tape.gradient(y, [w, xs])], strict=False):
        np.testing.assert_allclose(got, wanted, rtol=1e-9)


def in_scan(body, x):
    return tm.scan(lambda y, _: body(y).map(lambda z: (z, None)), x, length=3).map(lambda r: r[0])


def in_cond(body, x):
    return tm.cond(x > 0, python_repeat(3, body, x), x)


def in_cond_in_scan(body, x):
    return in_scan(lambda y: tm.cond(x > 0, body(y), y), x)


def in_loops_of_varying_length(body, x):
    inner = lambda y, n: graph_repeat(n, body, y).map(lambda z: (z, None))  # noqa: E731
    return tm.scan(inner, x, [1, 0, 2]).map(lambda r: r[0])


def in_scan_in_cond(body, x):
    return tm.cond(x > 0, in_scan(body, x), x)


@both
@pytest.mark.parametrize(
    "form", [in_scan, in_cond, in_cond_in_scan, in_loops_of_varying_length, in_scan_in_cond]
)
def test_a_gradient_reuses_draws_and_repeats_no_write(tf_session, form, jit):
    do = tf_session.perform
    count, x = do(tm.initialized_variable(0)), do(tm.placeholder(tm.float32, []))

    @tm.Build.do
    def body(y):
        yield from tm.assign_add(count, 1)
        return y * (yield from ops.random_uniform([], 1.0, 2.0))

    y = do(form(body, x))
    first, again = do(tm.replicate(2, tm.gradients(y * y, x)))
    second = do(tm.gradients(first, x))
    y, first, again, second = do(tm.run((y, first, again, second), {x: 2.0}, jit=jit))
    assert [first, again, second] == pytest.approx([y * y, y * y, y * y / 2], rel=1e-5)
    assert do(tm.run(count)) == 3


@both
def test_a_gradient_uses_the_values_that_each_iteration_read(tf_session, jit):
    do = tf_session.perform
    v, x = do(tm.initialized_variable(2.0)), do(tm.render(ops.constant(1.0)))
    y = do(in_scan(lambda y: tm.assign_add(v, 1.0).map(lambda _: y * v), x))
    assert do(tm.gradients(y, x).bind(lambda g: tm.run(g, jit=jit))) == 2 * 3 * 4
    assert do(tm.run(v)) == 5


@both
def test_the_gradient_of_zero_iterations(tf_session, jit):
    do = tf_session.perform
    xs, start = do(tm.placeholder(tm.float32, [None, 2])), do(tm.render(ops.ones([2])))
    result = do(tm.scan(lambda c, x: (c * x, c), start, xs))
    gradients = do(tm.gradients(result, (start, xs)))
    by_start, by_xs = do(tm.run(gradients, {xs: np.zeros((0, 2))}, jit=jit))
    assert (by_start.tolist(), by_xs.shape) == ([1, 1], (0, 2))


def test_a_loop_state_off_the_path_needs_no_rule():
    def body(state, x):
        product, other = state
        return (product * x, ops.raw.RandomGammaGrad(alpha=x, sample=other)), None

    @tm.Build.do
    def program(which):
        xs = yield from tm.render(ops.constant([2.0, 3.0]))
        last, _ = yield from tm.scan(body, (1.0, 1.0), xs)
        return (yield from tm.gradients(last[which], xs))

    assert tm.evaluate(program(0)).tolist() == [3, 2]
    with pytest.raises(tm.BuildError, match="no gradient rule for the RandomGammaGrad"):
        tm.evaluate(program(1))


def test_an_exported_gradient_runs_its_loop_once(tf):
    @tm.Build.do
    def program():
        count, x = yield from tm.sequence(
            [tm.initialized_variable(0, "n"), tm.render(ops.constant(3.0))]
        )
        y = yield from in_scan(lambda y: tm.assign_add(count, 1).map(lambda _: y * x), x)
        g = yield from tm.gradients(y, x)
        return (
            ops.identity(y, name="y"),
            ops.identity(g, name="g"),
            ops.identity(count, name="count"),
        )

    graph_def = tf.compat.v1.GraphDef.FromString(tm.as_graph_def(program()).SerializeToString())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run("n/initialize")
        assert session.run(["y:0", "g:0"]) == [81, 108]
        assert session.run("count:0") == 3


@tm.custom_gradient
def softplus(x, scale=1.0):
    e = ops.exp(x)
    return ops.log(1 + e), lambda dy: scale * dy * (1 - 1 / (1 + e))


@both
def test_a_custom_gradient_is_used_and_can_be_differentiated(tf_session, jit):
    do = tf_session.perform
    x = do(tm.render(ops.constant([0.0, 100.0])))
    first, doubled = do(tm.traverse(lambda s: tm.gradients(softplus(x, scale=s), x), [1.0, 2.0]))
    second = do(tm.gradients(first, x))
    first, doubled, second = do(tm.run((first, doubled, second[0]), jit=jit))
    assert (first.tolist(), doubled.tolist(), second) == ([0.5, 1], [1, 2], 0.25)


def test_a_custom_gradient_may_close_over_variables(tf_session):
    do = tf_session.perform
    w, x = do(tm.traverse(tm.initialized_variable, [3.0, 2.0]))
    scaled = tm.custom_gradient(lambda x: (w * x, lambda dy: -dy * w))
    assert do(tm.gradients(scaled(x), (x, w)).bind(tm.run)) == (-3, 2)
    size = len(tf_session.state.nodes)
    do(tm.run(scaled(x)))
    assert len(tf_session.state.nodes) == size


def test_a_wrong_custom_gradient_is_refused():
    with pytest.raises(tm.BuildError, match="2 gradients for 1 arguments"):
        tm.custom_gradient(lambda x: (x, lambda dy: (dy, dy)))(1.0)
    with pytest.raises(tm.BuildError, match=r"float32\[2\] for argument 0"):
        tm.custom_gradient(lambda x: (x, lambda dy: ops.stack([dy, dy])))(1.0)
