"""Rendering, sharing, names, scopes and the identity of tensors."""

import pickle

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops


def test_fifty_doublings_are_fifty_nodes(tf_session):
    x = y = tf_session.perform(tm.placeholder(tm.float64, []))
    for _ in range(50):
        y = y + y
    tf_session.perform(tm.render(y))
    assert list(tf_session.state.nodes)[1:3] == ["Add", "Add_1"]
    assert len(tf_session.state.nodes) == 51
    both = tm.gradients(y, x).bind(lambda g: tm.run((y, g), {x: 1}))
    assert tf_session.perform(both) == (2.0**50, 2.0**50)


def test_a_deep_expression_needs_no_python_stack():
    def chain(x, n):
        for _ in range(n):
            x = x + 1.0
        return x

    x, state = tm.run_build(tm.placeholder(tm.float32, []))
    a, b = chain(x, 100_000), chain(x, 100_000)
    assert bool(a == b)
    assert (hash(a), repr(a)) == (hash(b), "<Expr Add: float32[]>")
    first, second = (tm.run_build(tm.gradients(chain(x, 5000), x), state)[1] for _ in "ab")
    assert first == second
    assert tm.evaluate(chain(ops.constant(0.0), 5000)) == 5000


def test_each_run_of_an_action_makes_a_new_node():
    def subtract(pair):
        return tm.run(pair[0] - pair[1], dict(zip(pair, (7, 2), strict=True)))

    assert tm.run_session(tm.replicate(2, tm.placeholder(tm.int32)).bind(subtract)) == 5


def test_constants_that_python_calls_equal_stay_apart():
    one = ops.constant(1.0)
    assert tm.evaluate([one / 0.0, one / -0.0, 1 / ops.constant(-0.0)]) == [
        np.inf,
        -np.inf,
        -np.inf,
    ]
    values = tm.evaluate([ops.identity(x) for x in (1, 1.0, True)])
    assert [x.dtype for x in values] == [np.int32, np.float32, np.bool_]


def test_an_operand_never_shares_with_a_constant():
    gradient = tm.render(ops.constant(2.0)).bind(lambda x: tm.gradients(x * 2, x))
    assert tm.evaluate(gradient) == 2


def test_a_node_for_two_constants_cannot_be_singled_out(tf_session):
    do = tf_session.perform
    a = do(tm.render(ops.constant(2.0)))
    assert do(tm.run(a * a, {a: 3})) == 9
    b, c = do(tm.render((ops.constant(2.0), ops.constant(2.0, name="c"))))
    for action in (tm.gradients(a * b, a), tm.run(a * b, {a: 3})):
        with pytest.raises(tm.BuildError, match="name="):
            do(action)
    assert do(tm.run(a * c, {c: 3})) == 6


def test_a_constant_is_a_snapshot():
    for size in (2, 100_000):
        array = np.ones(size)
        x = ops.constant(array) + array
        array[:] = 5
        assert (tm.evaluate(x) == 2).all()


def test_a_huge_variable_is_small_and_a_huge_constant_is_refused():
    assert tm.as_graph_def(tm.zero_initialized_variable([600_000_000])).ByteSize() < 10_000
    with pytest.raises(tm.BuildError, match="feed"):
        ops.constant(np.broadcast_to(np.float32(1), [600_000_000]))


def test_names():
    x = ops.constant(1, name="x")
    assert [t.name for t in tm.eval_build(tm.render([x, x, ops.constant(1, name="x")]))] == [
        "x:0"
    ] * 3
    with pytest.raises(tm.BuildError, match="'x' is taken"):
        tm.eval_build(tm.render([x, ops.constant(2, name="x")]))
    with pytest.raises(tm.BuildError, match="cannot be a name"):
        ops.constant(1, name="two words")
    assert tm.eval_build(tm.no_op("NoOp").then(tm.no_op())).name == "NoOp_1"
    with pytest.raises(tm.BuildError, match="Did you mean 'a/weights'"):
        tm.eval_build(tm.no_op("a/weights").then(tm.node_from_name("weights")))
    with pytest.raises(tm.BuildError, match="has 1 outputs"):
        tm.run_session(tm.render(x).then(tm.run("x:1")))


def test_a_tensor_is_valid_only_where_its_node_is_the_same():
    make = lambda n: tm.render(ops.square(ops.constant(n), name="y"))  # noqa: E731
    y = tm.eval_build(make(3))
    assert tm.run_session(make(3).then(tm.run(y + 1))) == 10
    with pytest.raises(tm.BuildError, match="different node of that name"):
        tm.run_session(make(4).then(tm.run(y)))
    with pytest.raises(tm.BuildError, match="no such node"):
        tm.evaluate(y + 1)


def test_scopes_always_do_something(tf_session):
    do = tf_session.perform
    x, v = do(tm.placeholder(tm.float32)), do(tm.initialized_variable(1.0))
    for i, thing in enumerate((x, v, x + 1, tm.Build.from_value(x + 1))):
        assert do(tm.with_name_scope(f"s{i}", thing)).name.startswith(f"s{i}/")
    assert do(tm.with_name_scope("s", tm.initialized_variable(1))).kind is tm.Ref
    cleared = do(tm.with_device("/cpu:0", tm.with_device(None, -x)))
    assert tf_session.state.nodes[cleared.node_name].device == ""
    with pytest.raises(tm.BuildError, match="not a device"):
        tm.with_device("cpu", x)


def test_changes_of_kind_add_no_node(tf_session):
    do = tf_session.perform
    x, v = do(tm.placeholder(tm.float32)), do(tm.initialized_variable(1.0))
    assert do(tm.render(tm.expr(x))).name == x.name
    assert do(tm.run((tm.value(v), tm.expr(v)))) == (1, 1)
    with pytest.raises(tm.BuildError, match="writes to a variable"):
        tm.assign(tm.value(v), 2.0)


def test_tensors_as_keys_and_members():
    a, b = tm.eval_build(tm.traverse(tm.initialized_variable, [[1, 2], [1.0, 2.0, 3.0]]))
    assert a in [None, b, a]
    assert b not in [a]
    assert {a: 1, a + 1: 2}[a + 1] == 2
    with pytest.raises(tm.BuildError, match="must be int32"):
        ops.reduce_all(a == b)
    for condition in (a, a > 0, a == 1):
        with pytest.raises(tm.BuildError, match=r"tm\.cond"):
            bool(condition)


def test_errors_are_raised_at_the_line_with_the_shapes():
    with pytest.raises(tm.BuildError) as caught:
        ops.zeros([2, 3]) @ ops.zeros([4, 5])
    message = str(caught.value)
    assert "MatMul(float32[2, 3], float32[4, 5])" in message
    assert "ops.zeros([2, 3]) @ ops.zeros([4, 5])" in message
    assert str(pickle.loads(pickle.dumps(caught.value))) == message


def test_shapes_follow_partly_known_values():
    x = tm.eval_build(tm.placeholder(tm.float32, [None, 3, 4]))
    size = ops.shape(x)
    assert ops.reshape(x, [size[0], size[1] * size[2]]).shape == (None, 12)
    assert ops.zeros(ops.concat([size[1:], size[:1]], 0)).shape == (3, 4, None)
