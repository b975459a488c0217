"""Fetches, feeds, initializers and errors of plain runs."""

import collections
import dataclasses

import attrs
import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops

Pair = collections.namedtuple("Pair", "left right")


@attrs.frozen
class Record:
    x: object = attrs.field(validator=attrs.validators.instance_of(tm.Tensor))


@dataclasses.dataclass(frozen=True)
class Row:
    y: object


def test_a_nest_comes_back_in_its_own_shape(tf_session):
    one, node = ops.constant(1, name="one"), tf_session.perform(tm.no_op())
    got = tf_session.perform(
        tm.run({"a": Pair(one, None), "b": [Record(one), Row("one"), node, ()]})
    )
    assert (got["a"].left, got["b"][0].x, got["b"][1:]) == (1, 1, [Row(1), None, ()])
    assert tf_session.perform(tm.run([])) == []


@pytest.mark.parametrize("size", [2, 300_000])
def test_fetched_and_fed_arrays_are_the_callers(size):
    start = np.arange(size, dtype=np.float32)
    fed = np.full(size, 10, np.float32)
    with tm.open_session() as session:
        do = session.perform
        v, x = do(tm.initialized_variable(start)), do(tm.placeholder(tm.float32))
        first, twin, fresh, constant = do(tm.run((v, v, v + 0, ops.constant(start))))
        do(tm.assign_add(v, x).bind(lambda write: tm.run(write, {x: fed})))
        second, echo = do(tm.run((v, x), {x: fed}))
        for array in (twin, constant, echo, fed):
            array[:] = -1
        assert (do(tm.run(v)) == start + 10).all()
        assert (do(tm.run(ops.constant(start))) == start).all()
    assert (first == start).all()
    assert (fresh == start).all()
    assert (second == start + 10).all()


def test_a_variable_keeps_a_feed_that_a_later_run_replaces(tf_session):
    do = tf_session.perform
    v, x = do(tm.initialized_variable([0.0])), do(tm.placeholder(tm.float32, [1]))
    write = do(tm.assign(v, x))
    assert [do(tm.run((v, write), {x: [n]}))[0] for n in range(1, 6)] == [0, 1, 2, 3, 4]


def test_a_fresh_expression_adds_no_node(tf_session):
    x = tf_session.perform(tm.placeholder(tm.float32))
    sizes = set()
    for n in range(20):
        assert tf_session.perform(tm.run(x * 2, {x: n})) == 2 * n
        sizes.add(len(tf_session.state.nodes))
    assert sizes == {3}


def test_a_node_fetched_twice_runs_once(tf_session):
    v = tf_session.perform(tm.initialized_variable(0))
    tf_session.perform(tm.assign_add(v, 1).bind(lambda w: tm.run([w, w, w.name])))
    assert tf_session.perform(tm.run(v)) == 1


def test_any_rendered_tensor_can_be_fed(tf_session):
    do = tf_session.perform
    x, v = do(tm.placeholder(tm.int32, [])), do(tm.initialized_variable(3))
    hidden = do(tm.render(x + 1))
    assert do(tm.run((hidden * v, hidden), {hidden: 5})) == (15, 5)
    assert do(tm.run(hidden * v, [tm.feed(x, 1), tm.feed(v, 10)])) == 20
    assert do(tm.run(v, {x: 1})) == 3
    size = do(tm.render(ops.constant([2])))
    with pytest.raises(tm.BuildError, match="has fixed the shape"):
        do(tm.run(ops.zeros(size + 1), {size: [3]}))


@pytest.mark.parametrize(
    ("dtype", "data", "message"),
    [
        (tm.float32, np.ones((3, 2)), r"\[None, 3\].*\[3, 2\]"),
        (tm.float32, np.ones(3), r"\[None, 3\].*\[3\]"),
        (tm.int32, [[1.5] * 3], "float64 to int32"),
        (tm.int32, [[2**40] * 3], "int64 to int32"),
        (tm.int32, [["a"] * 3], "strings"),
        (tm.int32, None, "None"),
    ],
)
def test_a_bad_feed_names_the_placeholder(dtype, data, message):
    action = tm.placeholder(dtype, [None, 3], name="pixels").bind(lambda x: tm.run(x, {x: data}))
    with pytest.raises(tm.BuildError, match=f"pixels.*{message}"):
        tm.run_session(action)


def test_the_session_goes_on_after_any_failure(tf_session):
    do = tf_session.perform
    v, x = do(tm.initialized_variable(7)), do(tm.placeholder(tm.int32, name="unfed"))
    failures = [
        (tm.run(x), tm.BuildError, r"'unfed'.*tm\.placeholder\(tm\.int32"),
        (
            tm.run(x + np.array([1, 2]), {x: [1, 2, 3]}),
            tm.errors.InvalidArgument,
            r"x \+ np\.array",
        ),
        (tm.with_device("/gpu:7", v * 2).bind(tm.run), tm.errors.InvalidArgument, "gpu:7"),
        (tm.run(ops.raw.Inv(x=v)), tm.errors.InvalidArgument, r"(?s)No OpKernel.*ops\.raw\.Inv"),
        (tm.run(ops.raw.AsString(input=v), jit=True), tm.errors.InvalidArgument, "AsString"),
        (tm.initialized_variable(v // 0).then(tm.extend()), tm.errors.InvalidArgument, "v // 0"),
        (tm.run(x, {x: 1, "unfed": 2}), tm.BuildError, "fed twice"),
    ]
    for n, (action, error, message) in enumerate(failures):
        fresh = do(tm.initialized_variable(n))
        with pytest.raises(error, match=message):
            do(action)
        assert do(tm.extend().then(tm.run((v + 1, fresh)))) == (8, n)


def test_initializers_run_once_in_order(tf_session):
    do = tf_session.perform
    a = do(tm.initialized_variable(1))
    b = do(tm.initialized_variable(a * 2))
    do(tm.assign_add(a, 10).bind(tm.add_initializer))
    c = do(tm.initialized_variable(a + b))
    assert do(tm.replicate(2, tm.run((a, b, c)))) == [(11, 2, 13)] * 2


def test_a_failed_initializer_raises_once_and_spares_the_others(tf_session):
    do = tf_session.perform
    before, bad, after = do(tm.traverse(tm.initialized_variable, [1, ops.constant(1) // 0, 2]))
    with pytest.raises(tm.errors.InvalidArgument, match="division by zero"):
        do(tm.run(before))
    assert do(tm.run((before, after))) == (1, 2)
    assert do(tm.assign(bad, 3).bind(tm.run).then(tm.run(bad))) == 3


def test_an_initializer_cannot_need_a_feed():
    with pytest.raises(tm.BuildError, match="placeholder 'x'"):
        tm.eval_build(
            tm.placeholder(tm.int32, name="x").bind(lambda x: tm.initialized_variable(-x))
        )


def test_a_write_cannot_change_a_variables_shape(tf_session):
    do = tf_session.perform
    v, x = do(tm.initialized_variable([1, 2])), do(tm.placeholder(tm.int32))
    with pytest.raises(tm.BuildError, match=r"int32\[2\].*int32\[3\]"):
        tm.assign(v, [1, 2, 3])
    with pytest.raises(tm.errors.InvalidArgument):
        do(tm.assign(v, x).bind(lambda write: tm.run(write, {x: [1, 2, 3]})))
    assert do(tm.run(v)).tolist() == [1, 2]


def test_reset_and_close():
    session = tm.open_session()
    for _ in range(2):
        session.reset()
        assert session.perform(tm.initialized_variable(1, name="w").bind(tm.run)) == 1
    session.close()
    session.close()
    with pytest.raises(tm.errors.FailedPrecondition, match="closed"):
        session.perform(tm.no_op())


def test_a_config_in_each_of_its_forms(tf):
    theirs = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
    action = tm.with_device("/cpu:1", ops.constant(1) + 1).bind(tm.run)
    for config in (theirs, theirs.SerializeToString(), {"device_count": {"CPU": 2}}):
        assert tm.run_session(action, tm.Options(config=config)) == 2
    with pytest.raises(tm.errors.InvalidArgument, match="cpu:1"):
        tm.run_session(action)


@pytest.mark.parametrize(
    "options", [{"config": {"threads": 1}}, {"config": b"\xff"}, {"timeout": 0}, {"target": "host"}]
)
def test_bad_options(options):
    with pytest.raises(tm.BuildError, match=next(iter(options))):
        tm.Options(**options)
