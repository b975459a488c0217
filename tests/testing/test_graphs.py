import textwrap

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops
from tfmonad.testing import assert_same_graph, graph_text


@tm.Build.do
def model(scale=2.0):
    x = yield from tm.placeholder(tm.float32, [None, 1], name="x")
    w = yield from tm.with_device("/cpu:0", tm.initialized_variable([[0.1]], name="w"))
    ready = yield from tm.no_op(name="ready")
    y = yield from tm.with_control_dependencies([ready], ops.matmul(x, w, transpose_b=True))
    return y * scale


SNAPSHOT = """\
x: float32[None, 1] = Placeholder()
Const: float32[1, 1] = Const(value=[[0.1]]) on /cpu:0
w: ref float32[1, 1] = VarHandleOp() on /cpu:0
w/initialize = AssignVariableOp(w, Const) on /cpu:0
ready = NoOp()
ReadVariableOp: float32[1, 1] = ReadVariableOp(w, ^ready)
MatMul: float32[None, 1] = MatMul(x, ReadVariableOp, ^ready, transpose_b=True)
Const_1: float32[] = Const(value=2.0)
Mul: float32[None, 1] = Mul(MatMul, Const_1)
# trainable: w
# initializers: w/initialize"""


def test_the_text_of_a_graph():
    assert graph_text(model()) == SNAPSHOT
    assert graph_text(tm.run_build(model().bind(tm.render))[1]) == SNAPSHOT


def test_a_snapshot_may_be_indented_or_come_from_another_editor():
    assert_same_graph(model(), f"\n{textwrap.indent(SNAPSHOT, '    ')}\n  ")
    assert_same_graph(model(), "\ufeff" + SNAPSHOT.replace("\n", "\r\n"))


def test_print_options_do_not_change_the_text():
    x = ops.constant([1 / 3, 1e-9])
    with np.printoptions(precision=2, suppress=True, threshold=1):
        assert graph_text(x) == "Const: float32[2] = Const(value=[0.33333334, 1e-09])"


def branch(number):
    return tm.cond(ops.constant(1) > 0, ops.constant(number) + 1, ops.constant(0))


@pytest.mark.parametrize(
    "make",
    [
        lambda i: ops.constant(np.arange(5000) * (np.arange(5000) != 2500 * i)),
        lambda i: ops.constant(["a"] * 50 + ["b" * i]),
        lambda i: ops.constant(1 + i * 2e-16, tm.float64),
        lambda i: ops.constant([0.0, -0.0][i]),
        lambda i: tm.initialized_variable(1.0, trainable=bool(i)),
        branch,
    ],
)
def test_any_change_changes_the_text(make):
    assert graph_text(make(0)) == graph_text(make(0)) != graph_text(make(1))


def test_the_bodies_of_functions_are_listed():
    assert "Const(4321)" in graph_text(branch(4321))


def test_a_failure_shows_the_lines_that_differ_and_who_made_them():
    with pytest.raises(AssertionError) as failure:
        assert_same_graph(model(3.0), SNAPSHOT)
    message = str(failure.value)
    assert "\n- Const_1: float32[] = Const(value=2.0)\n+ Const_1: float32[] = Const(" in message
    assert "value=3.0)    # test_graphs.py:" in message
    assert "Placeholder" not in message


def test_the_failure_for_large_graphs_is_short():
    def nodes(last):
        return tm.replicate_(3000, tm.no_op()).then(tm.replicate_(3000, last))

    with pytest.raises(AssertionError, match=r"\n- NoOp_3000 = NoOp") as failure:
        assert_same_graph(nodes(tm.placeholder(tm.int8)), nodes(tm.no_op()))
    assert len(str(failure.value).splitlines()) < 70
