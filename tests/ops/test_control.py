"""cond, while_loop and scan: values, effects and mistakes."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops

both = pytest.mark.parametrize("jit", [False, True], ids=["plain", "jit"])


@both
def test_only_the_taken_branch_writes(tf_session, jit):
    do = tf_session.perform
    counter, flag = do(tm.initialized_variable(0)), do(tm.placeholder(tm.bool, []))
    write = do(tm.cond(flag, tm.assign_add(counter, 1), tm.assign_add(counter, 100)))
    for value in (True, True, False):
        assert do(tm.run(write, {flag: value}, jit=jit)) is None
    assert do(tm.run(counter)) == 102


@both
def test_an_effect_runs_though_the_result_ignores_it(tf_session, jit):
    do = tf_session.perform
    counter, flag = do(tm.initialized_variable(0)), do(tm.placeholder(tm.bool, []))

    @tm.Build.do
    def noisy():
        yield from tm.assign_add(counter, 1)
        return 1.0

    y = do(tm.cond(flag, noisy(), 2.0))
    assert [do(tm.run(y, {flag: v}, jit=jit)) for v in (True, False, True)] == [1, 2, 1]
    assert do(tm.run(counter)) == 2


def test_an_expression_is_computed_inside_and_a_value_outside(tf_session):
    do = tf_session.perform
    n = do(tm.placeholder(tm.int32, []))
    assert do(tm.cond(n != 0, 6 // n, 0).bind(lambda y: tm.run(y, {n: 0}))) == 0
    outside = do(tm.render(6 // n))
    with pytest.raises(tm.errors.InvalidArgument, match="division by zero"):
        do(tm.cond(n != 0, outside, 0).bind(lambda y: tm.run(y, {n: 0})))


def test_branches_are_nests_matched_by_key():
    y = tm.cond(False, {"a": 1, "b": (2.0, None)}, {"b": (3.0, None), "a": 4})
    assert tm.evaluate(y) == {"a": 4, "b": (3.0, None)}


@both
def test_nested_loops_and_branches_equal_python(tf_session, jit):
    def steps(n):
        def halve(s):
            return tm.cond(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1).map(lambda m: (m, s[1] + 1))

        return tm.while_loop(lambda s: s[0] > 1, halve, (n, 0)).map(lambda s: s[1])

    def python_steps(n):
        return 0 if n == 1 else 1 + python_steps(n // 2 if n % 2 == 0 else 3 * n + 1)

    xs = tf_session.perform(tm.placeholder(tm.int32, [None]))
    loop = tm.scan(lambda total, n: steps(n).map(lambda k: (total + k, k)), 0, xs)
    total, counts = tf_session.perform(loop.bind(lambda r: tm.run(r, {xs: range(1, 12)}, jit=jit)))
    assert counts.tolist() == [python_steps(n) for n in range(1, 12)]
    assert total == counts.sum()


@both
def test_each_iteration_reads_afresh_and_before_its_writes(tf_session, jit):
    do = tf_session.perform
    v = do(tm.initialized_variable(1.0))

    @tm.Build.do
    def double(carry, _):
        write = yield from tm.assign(v, v * 2)
        after = yield from tm.with_control_dependencies([write], v)
        return carry, (v, after)

    _, ys = do(tm.scan(double, None, length=4))
    (before, after), outside = do(tm.run((ys, v), jit=jit))
    assert (before.tolist(), after.tolist(), outside) == ([1, 2, 4, 8], [2, 4, 8, 16], 1)
    assert do(tm.run(v)) == 16


@both
def test_each_iteration_draws_afresh(jit):
    loop = tm.scan(lambda c, _: ops.random_normal([]).map(lambda r: (c, r)), None, length=5)
    runs = tm.run_session(loop.bind(lambda r: tm.replicate(2, tm.run(r[1], jit=jit))))
    assert len(set(np.concatenate(runs))) == 10


def test_a_variable_made_in_a_body_belongs_outside(tf_session):
    @tm.Build.do
    def body(total, x):
        start = yield from ops.random_uniform([], 1.0, 2.0)
        w = yield from tm.initialized_variable(start, name="w")
        return total + w * x, None

    total, _ = tf_session.perform(tm.scan(body, 0.0, [1.0, 2.0]))
    assert list(tf_session.state.variables) == ["w"]
    w, got = tf_session.perform(tm.run(("w", total)))
    assert 1 <= w < 2
    assert got == pytest.approx(3 * w)


@both
def test_zero_iterations(tf_session, jit):
    do = tf_session.perform
    xs = do(tm.placeholder(tm.float32, [None, 3]))
    loop = do(tm.scan(lambda c, x: (c + x, 2 * x), ops.ones([3]), xs))
    carry, ys = do(tm.run(loop, {xs: np.zeros((0, 3))}, jit=jit))
    assert (carry.tolist(), ys.shape) == ([1, 1, 1], (0, 3))
    never = do(tm.while_loop(lambda n: n < 0, lambda n: n + 1, 5))
    assert do(tm.run(never, jit=jit)) == 5


def test_zero_iterations_over_rows_of_unknown_size(tf_session):
    xs = tf_session.perform(tm.placeholder(tm.float32, [None, None]))
    _, ys = tf_session.perform(tm.scan(lambda c, x: (c, -x), None, xs))
    assert tf_session.perform(tm.run(ys, {xs: np.zeros((0, 3))})).shape[0] == 0
    assert tf_session.perform(tm.run(ys, {xs: np.ones((2, 3))})).tolist() == [[-1] * 3] * 2


def test_max_iterations_stops_a_loop():
    assert tm.evaluate(tm.while_loop(lambda _: True, lambda n: n + 1, 0, max_iterations=7)) == 7


def test_strings_go_through_a_scan():
    _, ys = tm.evaluate(tm.scan(lambda c, x: (c + x, c + x), "", np.array(["a", "b"])))
    assert ys.tolist() == [b"a", b"ab"]


def test_a_failure_inside_a_loop_names_its_line(tf_session):
    loop = tm.while_loop(lambda s: s[0] > -5, lambda s: (s[0] - 1, 1 // s[0]), (2, 0))
    with pytest.raises(tm.errors.InvalidArgument, match=r"(?s)division by zero.*FloorDiv.*1 // s"):
        tf_session.perform(loop.bind(tm.run))
    assert tf_session.perform(tm.run(ops.constant(1))) == 1


def test_lengths_that_differ_at_run_time_are_an_error(tf_session):
    a, b = tf_session.perform(tm.replicate(2, tm.placeholder(tm.int32, [None])))
    total, _ = tf_session.perform(tm.scan(lambda c, x: (c + x[0] * x[1], None), 0, (a, b)))
    with pytest.raises(tm.errors.InvalidArgument, match="differ in length"):
        tf_session.perform(tm.run(total, {a: [1, 2], b: [1, 2, 3]}))


def escape():
    leaked = []
    loop = tm.while_loop(lambda n: n < 3, lambda n: leaked.append(n) or n + 1, 0)
    return loop.bind(lambda _: tm.render(leaked[0] + 1))


def nested(depth):
    return tm.cond(True, lambda: nested(depth - 1), 0) if depth else 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tm.cond(True, ops.zeros([2]), ops.zeros([3])), r"(?s)shape.*\[2\].*\[3\]"),
        (lambda: tm.cond(True, ops.zeros([]), ops.constant(1)), r"(?s)dtype.*float32.*int32"),
        (lambda: tm.cond(True, (1, 2), 1), "structure"),
        (lambda: tm.cond(ops.zeros([2]) > 0, 1, 2), r"one bool, not bool\[2\]"),
        (lambda: tm.no_op().bind(lambda n: tm.cond(True, n, tm.no_op())), "built outside"),
        (lambda: tm.cond(True, tm.run(ops.zeros([])), 1.0), "Session"),
        (
            lambda: tm.while_loop(lambda _: True, lambda x: ops.concat([x, x], 0), ops.zeros([2])),
            r"(?s)shape.*float32\[2\].*float32\[4\]",
        ),
        (lambda: tm.while_loop(lambda _: True, lambda n: n / 2, 4), r"(?s)dtype.*int32.*float64"),
        (lambda: tm.scan(lambda c, x: c, 0, [1]), r"\(carry, y\)"),
        (lambda: tm.scan(lambda c, x: (c, x), 0), "length"),
        (lambda: tm.scan(lambda c, x: (c, x), 0, (np.ones(2), np.ones(3))), r"\[2\].*\[3\]"),
        (lambda: tm.scan(lambda c, x: tm.initialized_variable(x), 0, [1]), "arguments of the body"),
        (escape, "escaped"),
        (lambda: nested(40), "nest at most"),
    ],
)
def test_mistakes_name_the_line(make, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        tm.run_session(make())
    assert "test_control.py" in str(caught.value)


def test_the_deepest_nesting_runs():
    assert tm.evaluate(nested(32)) == 1
