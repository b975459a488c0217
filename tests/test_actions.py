"""Build and Session as monads: the laws, do-notation, the combinators and the classic slips."""

import copy
import os
import subprocess
import sys
import tracemalloc
import warnings

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from returns.io import IO, IOFailure, IOSuccess
from returns.iterables import Fold
from returns.maybe import Nothing, Some
from returns.pipeline import flow
from returns.pointfree import bind, map_
from returns.result import Failure, Success

import tfmonad as tm
from tfmonad import Build, Session, ops


def count_nodes(n):
    return tm.get_state().map(lambda state: n + len(state.nodes))


def build_step(kind, n):
    """An action that changes the state or depends on it, and gives an integer."""
    return [
        tm.render(ops.constant(n) + 1).then(count_nodes(n)),
        tm.initialized_variable(n).map(lambda v: n + len(v.name)),
        tm.with_name_scope("scope", tm.placeholder(tm.int32)).then(count_nodes(1)),
        tm.catch(tm.no_op().then(tm.fail(KeyError())), KeyError, lambda _: count_nodes(n)),
        tm.no_op().then(tm.fail(ValueError(n))) if n % 7 == 3 else Build.from_value(n),
    ][kind % 5]


def session_step(kind, n):
    def write(v):
        return tm.assign(v, v * 2 + n).bind(tm.run).then(tm.run(v)).map(int)

    return (
        tm.tensor_ref_from_name("total").bind(write) if kind > 4 else tm.lift(build_step(kind, n))
    )


def observe_build(action):
    return tm.run_build(tm.attempt(action).map(lambda result: result.alt(repr)))


def observe_session(action):
    with tm.open_session() as session:
        total = session.perform(tm.initialized_variable(1, name="total"))
        result = session.perform(tm.attempt(action)).alt(repr)
        return result, session.state, session.perform(tm.run(total))


@pytest.mark.parametrize(
    ("monad", "make", "observe"),
    [(Build, build_step, observe_build), (Session, session_step, observe_session)],
)
@given(kinds=st.lists(st.integers(0, 7), min_size=3, max_size=3), x=st.integers(0, 20))
def test_the_laws_hold_for_value_and_state(monad, make, observe, kinds, x):
    m = make(kinds[0], x)
    f, g = (lambda n: make(kinds[1], n)), (lambda n: make(kinds[2], n))
    functions = make(kinds[1], x).map(lambda a: lambda b: a - b)
    for left, right in [
        (monad.from_value(x).bind(f), f(x)),
        (m.bind(monad.from_value), m),
        (m.bind(f).bind(g), m.bind(lambda a: f(a).bind(g))),
        (m.map(abs).map(str), m.map(lambda a: str(abs(a)))),
        (m.apply(functions), m.bind(lambda a: functions.map(lambda h: h(a)))),
        (m.then(f(x)), m.bind(lambda _: f(x))),
    ]:
        assert observe(left) == observe(right)


def test_the_observers_tell_orders_apart():
    a, b = build_step(0, 1), build_step(1, 1)
    assert observe_build(a.then(b))[1] != observe_build(b.then(a))[1]
    a, b = session_step(5, 1), session_step(5, 2)
    assert observe_session(a.then(b))[2] != observe_session(b.then(a))[2]


@pytest.mark.parametrize(("monad", "run"), [(Build, tm.eval_build), (Session, tm.run_session)])
def test_returns_helpers_work(monad, run):
    one = monad.from_value(1)
    assert run(flow(one, map_(lambda n: n + 1), bind(lambda n: monad.from_value(n * 5)))) == 10
    assert run(Fold.collect([one, one.map(str)], monad.from_value(()))) == (1, "1")


def test_binds_need_no_python_stack():
    n = 100_000
    increment = lambda x: Build.from_value(x + 1)  # noqa: E731
    left = Build.from_value(0)
    for _ in range(n):
        left = left.bind(increment)

    def right(k):
        return increment(k).bind(right) if k < n else Build.from_value(k)

    @Build.do
    def recursive(k):
        return k and 1 + (yield from recursive(k - 1))

    assert [tm.eval_build(action) for action in (left, right(0), recursive(n))] == [n] * 3
    assert "Build action" in repr(left)


def test_a_do_block_mixes_both_monads_and_runs_again():
    log = []

    @Session.do
    def program():
        w = yield from tm.initialized_variable(1, name="w")
        try:
            yield from tm.run(w // 0)
        except tm.errors.InvalidArgument:
            log.append("caught")
        finally:
            yield from tm.assign_add(w, 1).bind(tm.run)
        return (yield from tm.run(w))

    action = program()
    assert log == []
    assert [tm.run_session(action) for _ in range(3)] == [2, 2, 2]
    assert log == ["caught"] * 3


def test_a_session_is_refused_in_a_pure_build():
    for action in (tm.no_op().bind(tm.run), Session.from_value(1)):
        with pytest.raises(tm.BuildError, match="run_session"):
            tm.run_build(action)


def test_states_are_values_and_can_branch():
    x, base = tm.run_build(tm.placeholder(tm.float32, name="x"))
    _, left = tm.run_build(tm.render(x + 1), base)
    _, right = tm.run_build(tm.render(-x), base)
    assert [list(s.nodes) for s in (base, left, right)] == [
        ["x"],
        ["x", "Const", "Add"],
        ["x", "Neg"],
    ]
    again = tm.run_build(tm.placeholder(tm.float32, name="x").bind(lambda y: tm.render(y + 1)))[1]
    assert again == left != right
    assert hash(again) == hash(left)
    assert copy.deepcopy(left) == left
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        left.device = "/cpu:0"


def test_from_function_is_the_state_primitive():
    placed = Build.from_function(lambda state: (None, attrs.evolve(state, device="/cpu:0")))
    inner = Build.from_function(lambda state: tm.run_build(tm.initialized_variable(4), state))
    v, state = tm.run_build(placed.then(inner))
    assert state.nodes[v.node_name].device == "/cpu:0"
    assert tm.run_session(inner.bind(tm.run)) == 4


def test_a_session_cannot_go_back_to_an_old_state(tf_session):
    old = tf_session.state
    v = tf_session.perform(tm.initialized_variable(1))
    pending = tf_session.state
    with pytest.raises(tm.BuildError, match="must extend"):
        tf_session.perform(Build.from_function(lambda _: (None, old)))
    tf_session.perform(tm.extend().then(tm.run(v)))
    assert (len(pending.initializers), tf_session.state.initializers) == (1, ())


def test_the_bytes_of_a_graph_are_the_same_in_any_process():
    code = """
import hashlib, tfmonad as tm
@tm.Build.do
def model():
    layer = yield from tm.nn.dense(3, 3)
    x = yield from tm.placeholder(tm.float32, [None, 2, 3])
    y, _ = yield from tm.scan(lambda h, x: (layer(h + x), None), tm.ops.zeros([2, 3]), x)
    return (yield from tm.minimize_with(tm.optim.adam(), y))
print(hashlib.sha1(tm.as_graph_def(model()).SerializeToString(deterministic=True)).hexdigest())
"""
    runs = [
        subprocess.run(
            [sys.executable, "-c", "\n" * seed + code],
            env={**os.environ, "PYTHONHASHSEED": str(seed)},
            capture_output=True,
            check=True,
        )
        for seed in (1, 2)
    ]
    assert runs[0].stdout == runs[1].stdout
    assert (len(runs[0].stdout), runs[0].stderr) == (41, b"")


def test_failure_keeps_the_state_and_restores_the_scope():
    inside = tm.render(ops.constant(1, name="sum")).then(tm.fail(KeyError()))
    scoped = tm.no_op().bind(
        lambda first: tm.with_control_dependencies(
            [first],
            tm.with_device(
                "/cpu:0", tm.with_name_scope("outer", tm.with_name_scope("inner", inside))
            ),
        )
    )
    last, state = tm.run_build(tm.catch(scoped, KeyError, lambda _: tm.no_op("last")))
    assert list(state.nodes) == ["NoOp", "outer/inner/sum", "last"]
    assert (last.node.device, last.node.control_inputs) == ("", ())


@pytest.mark.parametrize("failure", [None, ValueError, KeyboardInterrupt])
def test_bracket_always_releases(failure):
    log = []
    note = lambda word: tm.lift_io(lambda: log.append(word))  # noqa: E731
    use = tm.fail(failure) if failure else note("used")
    action = tm.bracket(note("acquired"), lambda _: note("released"), lambda _: use)
    tm.run_session(tm.catch(action, BaseException, lambda error: note(type(error))))
    assert log == ["acquired", "released", failure] if failure else log[1:] == ["used", "released"]


def test_combinators():
    square = lambda n: Build.from_value(n * n)  # noqa: E731
    assert tm.eval_build(tm.traverse(square, range(4))) == [0, 1, 4, 9]
    assert tm.eval_build(tm.fold(lambda a, n: square(a + n), 0, [1, 2])) == 9
    assert tm.eval_build(tm.replicate(0, square(1))) == []
    assert isinstance(tm.sequence([square(1), tm.extend()]), Session)


def test_the_underscore_forms_take_constant_memory():
    tracemalloc.start()
    tm.eval_build(tm.replicate_(50_000, Build.from_value(0).map(lambda _: [0] * 20)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_iterables_and_feeds_are_read_when_run(tf_session):
    items, data = [1], np.zeros(1, np.float32)
    x = tf_session.perform(tm.placeholder(tm.float32))
    action = tm.sequence([tm.traverse(Build.from_value, items), tm.run(x, {x: data})])
    items.append(2)
    data += 5
    assert tf_session.perform(action) == [[1, 2], 5]
    once = tm.traverse(Build.from_value, iter(items))
    assert tm.eval_build(once) == [1, 2]
    with pytest.raises(tm.BuildError, match="spent"):
        tm.eval_build(once)


def test_lift():
    for container in (IO(1), Success(1), IOSuccess(1), Some(1), Build.from_value(1)):
        assert tm.run_session(tm.lift(container)) == 1
    for container in (Failure(KeyError()), IOFailure(KeyError())):
        with pytest.raises(KeyError):
            tm.run_session(tm.lift(container))
    with pytest.raises(tm.Error, match="Nothing"):
        tm.run_session(tm.lift(Nothing))


def test_local_changes_options_for_one_action():
    lines = []
    traced = tm.local(lambda o: attrs.evolve(o, tracer=lines.append), tm.run(ops.constant(1)))
    tm.run_session(traced.then(tm.run(ops.constant(2))))
    assert lines == ["extend: 1 node: Const", "run: fetch Const:0"]
    with pytest.raises(tm.BuildError, match="new session"):
        tm.run_session(tm.local(lambda _: tm.Options(config={}), tm.ask()))


@pytest.mark.parametrize(
    "slip",
    [
        lambda a: a + 1,
        lambda a: a(1.0),
        lambda a: ops.constant(1.0) * a,
        lambda a: np.ones(2) @ a,
        lambda a: ops.square(a),
        lambda a: ops.stack([a, a]),
        lambda a: tm.evaluate([a]),
        lambda a: tm.assign(a, 1.0),
        lambda a: tm.eval_build(tm.render(a)),
        lambda a: tm.eval_build(tm.gradients(ops.constant(1.0), a)),
        lambda a: tm.run_session(tm.run(ops.constant(1), {a: 1})),
    ],
)
def test_an_action_used_as_a_tensor_says_yield_from(slip):
    with pytest.raises(tm.BuildError, match="yield from") as caught:
        slip(tm.placeholder(tm.float32))
    assert "test_actions.py" in str(caught.value)


def test_dropped_actions_and_writes_warn_with_their_line():
    @Session.do
    def careless():
        v = yield from tm.initialized_variable(1)
        tm.run(v)
        yield from tm.assign(v, 2)

    with pytest.warns(UserWarning, match="dropped") as caught:
        tm.run_session(careless())
    first = careless.__wrapped__.__code__.co_firstlineno
    assert [(w.filename, w.lineno - first) for w in caught] == [(__file__, 3), (__file__, 4)]


def test_careful_code_raises_no_alarm():
    @Build.do
    def body(v):
        yield from tm.assign(v, 3)

    @Session.do
    def careful():
        v = yield from tm.initialized_variable(1)
        unused = tm.run(v)
        yield from tm.assign(v, 2).bind(tm.run)
        yield from tm.assign(v, 2, name="found_by_name")
        yield from tm.cond(True, body(v), tm.no_op()).bind(tm.run)
        tm.evaluate(ops.constant(1))
        tm.as_graph_def(tm.no_op())
        return unused

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tm.run_session(careful())
    assert caught == []
