"""Reads and writes have one order, in plain runs, under jit and in run_many."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmonad as tm
from tfmonad import ops, optim

index = st.integers(0, 2)
statements = st.lists(
    st.tuples(
        st.sampled_from(["set", "add", "maybe", "loop"]), index, index, st.booleans(), st.booleans()
    ),
    min_size=1,
    max_size=6,
)
ROWS = np.array([1, -2, 3, 0], np.int64)


@tm.Build.do
def build(program, x):
    """The fetches for a program, and a model of one run of them in Python."""
    variables = yield from tm.traverse(tm.initialized_variable, np.array([1, 2, 3]))
    writes, later = [], []
    for kind, target, source, _, _ in program:
        v, operand = variables[target], variables[source] + x
        if kind == "set":
            write = yield from tm.assign(v, operand * 2)
        elif kind == "add":
            write = yield from tm.assign_add(v, operand)
        else:
            operand = yield from tm.render(operand)
            add = tm.assign_add(v, operand)
            twice = tm.scan(lambda c, _, add=add: add.map(lambda _: (c, None)), 0, length=2)
            write = yield from (
                tm.cond(x > 0, add, tm.no_op()) if kind == "maybe" else twice.bind(tm.group)
            )
        writes.append(write)
        later.append((yield from tm.with_control_dependencies([write], v)))
    chosen = [i for i, statement in enumerate(program) if statement[3]]
    fetched = [later[i] if program[i][4] else writes[i] for i in reversed(chosen)]
    return variables, [variables, fetched]


def model(program, values, x):
    before, fetched = list(values), []
    for kind, target, source, run, fetch in program:
        if run:
            operand = before[source] + x
            times = {"set": 0, "add": 1, "maybe": x > 0, "loop": 2}[kind]
            values[target] = operand * 2 if kind == "set" else values[target] + times * operand
            fetched.insert(0, values[target] if fetch else None)
    return [before, fetched]


def outcome(program, mode, jit):
    with tm.open_session() as session:
        do = session.perform
        x = do(tm.placeholder(tm.int64, []))
        variables, fetches = do(build(program, x))
        if mode == "many":
            columns = do(tm.run_many(fetches, over={x: ROWS}, jit=jit))
            runs = [
                [[c if c is None else c[i] for c in part] for part in columns] for i in range(4)
            ]
        else:
            runs = [do(tm.run(fetches, {x: row}, jit=jit)) for row in ROWS]
        return runs, do(tm.run(variables))


def check(program, jit):
    values = [1, 2, 3]
    expected = [model(program, values, x) for x in ROWS], values
    assert outcome(program, "loop", jit) == expected
    assert outcome(program, "many", jit) == expected


@given(statements)
def test_runs_and_run_many_follow_the_model(program):
    check(program, jit=False)


@settings(max_examples=20)
@given(statements)
def test_compiled_runs_follow_the_model(program):
    check(program, jit=True)


def test_reads_that_each_wait_for_the_others_write_do_not_deadlock(tf_session):
    do = tf_session.perform
    a, b = do(tm.traverse(tm.initialized_variable, [1, 2]))
    set_a, set_b = do(tm.sequence([tm.assign(a, 10), tm.assign(b, 20)]))
    reads = do(
        tm.sequence([tm.with_control_dependencies(w, v) for w, v in ((set_a, b), (set_b, a))])
    )
    assert do(tm.run(reads)) == [2, 10]


def test_a_descent_step_uses_the_old_values_in_every_session():
    @tm.Session.do
    def step():
        a, b = yield from tm.traverse(tm.initialized_variable, [2.0, 3.0])
        update = yield from tm.minimize_with(optim.gradient_descent(0.5), a * b)
        loss, _ = yield from tm.run((a * b, update))
        return loss, *(yield from tm.run((a, b)))

    assert {tm.run_session(step()) for _ in range(200)} == {(6, 0.5, 2)}


def test_the_order_holds_on_the_thread_pool(tf_session):
    do = tf_session.perform
    v, n = do(tm.initialized_variable(0)), do(tm.placeholder(tm.int32, []))
    slow = ops.reduce_min(ops.range(n))  # Its size is fed, so this plan never runs inline.
    first, second = do(tm.sequence([tm.assign(v, v + 1 + slow), tm.assign_add(v, 1)]))
    seen = [do(tm.run((second, v, first), {n: 5000}))[1] for _ in range(500)]
    assert seen == list(range(0, 1000, 2))


def test_jit_does_only_what_the_run_asks(tf_session):
    do = tf_session.perform
    w = do(tm.initialized_variable(3.0))
    update = do(tm.minimize_with(optim.gradient_descent(0.25), w * w))
    assert do(tm.replicate(2, tm.run(w * w, jit=True))) == [9, 9]
    assert do(tm.run((w * w, update), jit=True).then(tm.run(w, jit=True))) == 1.5


def test_jit_follows_the_shapes_and_values_of_its_feeds(tf_session):
    x, n = tf_session.perform(tm.replicate(2, tm.placeholder(tm.int32)))
    for size in (1, 3, 1):
        got = tf_session.perform(tm.run((x, ops.tile(x, n)), {x: [7] * size, n: [size]}, jit=True))
        assert [a.tolist() for a in got] == [[7] * size, [7] * size**2]


def test_run_many_equals_the_loop_for_random_ops_and_queues():
    @tm.Session.do
    def program(many):
        noise = yield from tm.with_seed(0, ops.random_normal([2]))
        queue = yield from tm.make_queue([tm.int32], shapes=[[]])
        yield from tm.enqueue_many(queue, [np.arange(9, dtype=np.int32)]).bind(tm.run)
        fetches = noise, *(yield from tm.dequeue(queue))
        if many:
            first = yield from tm.run_many(fetches, times=5)
        else:
            first = map(np.stack, zip(*(yield from tm.replicate(5, tm.run(fetches))), strict=True))
        return [a.tolist() for a in (*first, *(yield from tm.run(fetches)))]

    assert tm.run_session(program(True)) == tm.run_session(program(False))


@pytest.mark.parametrize("jit", [False, True])
def test_run_many_zero_times_and_with_shared_feeds(tf_session, jit):
    do = tf_session.perform
    x, k = do(tm.placeholder(tm.float32, [2])), do(tm.placeholder(tm.float32, []))
    assert do(tm.run_many(x * k, {k: 2}, over={x: np.zeros((0, 2))}, jit=jit)).shape == (0, 2)
    scaled, same = do(tm.run_many((x * k, k), {k: 2}, over={x: [[1, 2], [3, 4]]}, jit=jit))
    assert (scaled.tolist(), same.tolist()) == ([[2, 4], [6, 8]], [2, 2])
    assert do(tm.run_many([], times=3, jit=jit)) == []


def test_run_many_checks_its_lengths(tf_session):
    a, b = tf_session.perform(tm.replicate(2, tm.placeholder(tm.int32, [])))
    for arguments, message in [
        ({"over": {a: [1, 2], b: [1, 2, 3]}}, "has 2 rows.*has 3 rows"),
        ({"feeds": {b: 1}, "over": {a: [1]}, "times": 2}, "has 1 rows, times is 2"),
        ({"feeds": {a: 1, b: 1}}, "needs over"),
        ({"feeds": {a: 1, b: 1}, "times": -1}, "times is a count"),
    ]:
        with pytest.raises(tm.BuildError, match=message):
            tf_session.perform(tm.run_many(a + b, **arguments))
    with pytest.raises(tm.errors.InvalidArgument, match="shapes"):
        tf_session.perform(tm.run_many(ops.range(a), over={a: [1, 2]}))
