"""Lines that both checkers accept, with the types that they must infer. It is never run."""

from typing import Any, assert_type

import numpy as np
from returns.io import IOResult

import tfmonad as tm
from tfmonad import Build, BuildDo, Expr, Ref, Session, SessionDo, Tensor, Value, ops

F32 = np.float32
I32 = np.int32


@Build.do
def scaled(factor: float) -> BuildDo[Tensor[Value, F32]]:
    x = yield from tm.placeholder(tm.float32, [None])
    assert_type(x, Tensor[Value, F32])
    w = yield from tm.zero_initialized_variable([], tm.float32)
    assert_type(w, Tensor[Ref, F32])
    assert_type(w * x + factor, Tensor[Expr, F32])
    assert_type(2 * x, Tensor[Expr, F32])
    assert_type(x > 0, Tensor[Expr, np.bool_])
    assert_type(tm.value(w), Tensor[Value, F32])
    assert_type((yield from tm.assign(w, 1.0)), tm.ControlNode)
    assert_type((yield from tm.gradients(w * x, w)), Tensor[Value, F32])
    assert_type((yield from tm.get_state()), tm.GraphState)
    assert_type((yield from tm.with_name_scope("a", x + 1)), Tensor[Value, F32])
    return (yield from tm.render(w * x))


@Session.do
def program() -> SessionDo[int]:
    x = yield from scaled(2.0)
    assert_type(x, Tensor[Value, F32])
    n = yield from tm.placeholder(np.int32)
    assert_type(n, Tensor[Value, I32])
    assert_type((yield from tm.lift_io(lambda: "text")), str)
    assert_type((yield from tm.replicate(2, tm.no_op())), list[tm.ControlNode])
    assert_type((yield from tm.ask()), tm.Options)
    yield from tm.run(x, {x: [1.0], n: 2, "name": 3})
    yield from tm.run(x, [tm.feed(x, [1.0])])
    by_tensor, by_name = {x: np.zeros(3)}, {"x": 1.0}
    yield from tm.run(x, by_tensor)
    yield from tm.run(x, by_name)
    of_two_dtypes = {x: np.zeros(3), n: 1}
    yield from tm.run(x, of_two_dtypes)
    return int((yield from tm.run(n)))


assert_type(scaled(2.0), Build[Tensor[Value, F32]])
assert_type(tm.eval_build(scaled(2.0)), Tensor[Value, F32])
assert_type(tm.run_build(tm.no_op()), tuple[tm.ControlNode, tm.GraphState])
assert_type(tm.no_op().map(lambda node: node.name), Build[str])
assert_type(tm.no_op().bind(lambda node: tm.group([node])), Build[tm.ControlNode])
assert_type(tm.no_op().bind(tm.run_), Session[None])
assert_type(tm.render([ops.constant(1)]).bind(tm.run), Session[Any])
assert_type(tm.no_op().then(program()), Session[int])
assert_type(tm.with_name_scope("a", program()), Session[int])
assert_type(tm.run_session(program()), int)
assert_type(tm.run_session(tm.no_op()), tm.ControlNode)
assert_type(tm.run_session_result(program()), IOResult[int, Exception])
assert_type(ops.constant(1.0), Tensor[Expr, F32])
assert_type(ops.constant([1], tm.int32) + ops.constant(1), Tensor[Expr, I32])
assert_type(ops.zeros([2]) + ops.ones([2], tm.float32), Tensor[Expr, F32])
assert_type(ops.cast(ops.constant(1), tm.float32) + ops.constant(1.0), Tensor[Expr, F32])
assert_type(ops.square(ops.constant(1.0)), Tensor[Expr, F32])
