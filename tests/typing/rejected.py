"""Both checkers reject exactly the lines that are marked. It is never run."""

import tfmonad as tm
from tfmonad import Build, BuildDo, Session, SessionDo, ops


@Session.do
def feeding_an_expression() -> SessionDo[None]:
    x = yield from tm.placeholder(tm.float32)
    doubled = x * 2
    tm.feed(doubled, 1.0)  # rejected
    yield from tm.run(x, {doubled: 1.0})  # rejected
    feeds = {doubled: 1.0}
    yield from tm.run_(x, feeds)  # rejected
    print(doubled.name)  # rejected


@Build.do
def assigning_to_what_is_no_variable() -> BuildDo[None]:
    x = yield from tm.placeholder(tm.float32)
    v = yield from tm.zero_initialized_variable([], tm.float32)
    yield from tm.assign(x, 1.0)  # rejected
    yield from tm.assign_add(tm.value(v), 1.0)  # rejected
    yield from tm.assign(v + 1, 1.0)  # rejected


@Build.do
def a_session_in_a_build() -> BuildDo[None]:
    node = yield from tm.no_op()
    yield from tm.run(node)  # rejected
    yield from tm.lift_io(print)  # rejected
    yield from tm.with_name_scope("a", tm.extend())  # rejected
    yield from tm.replicate_(2, tm.extend())  # rejected
    yield from tm.no_op().bind(tm.run_)  # rejected


@Build.do
def an_action_as_a_tensor() -> BuildDo[None]:
    x = yield from tm.placeholder(tm.float32)
    action = tm.placeholder(tm.float32)
    print(action * 2)  # rejected
    print(x + action)  # rejected
    print(action.shape)  # rejected
    print(ops.square(action))  # rejected
    yield from tm.initialized_variable(ops.random_normal([2]))  # rejected
    yield from tm.assign(tm.initialized_variable(0.0), 1.0)  # rejected


@Build.do
def mixing_dtypes() -> BuildDo[None]:
    x = yield from tm.placeholder(tm.float32)
    n = yield from tm.placeholder(tm.int32)
    v = yield from tm.zero_initialized_variable([], tm.float32)
    print(x + n)  # rejected
    print(n * (x + 1))  # rejected
    print(ops.square(x) + n)  # rejected
    print(ops.constant(1.0) + ops.constant(1))  # rejected
    print(ops.zeros([2]) + ops.constant([1, 2], tm.int32))  # rejected
    yield from tm.assign(v, n)  # rejected


@Build.do
def returning_another_type() -> BuildDo[int]:
    return (yield from tm.no_op())  # rejected


tm.eval_build(tm.extend())  # rejected
tm.run_session(mixing_dtypes)  # rejected
tm.run_session(ops.constant(1))  # rejected
