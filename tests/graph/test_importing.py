"""GraphDefs, both ways with TensorFlow."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops, proto


def graph_def(tf, build):
    with tf.Graph().as_default() as graph:
        build(tf.compat.v1.placeholder(tf.float32, [None], name="x"))
    return graph.as_graph_def()


@pytest.fixture(scope="module")
def affine(tf):
    return graph_def(tf, lambda x: tf.identity(tf.function(lambda x: 3 * x + 1)(x), name="y"))


def test_a_library_function_survives_a_round_trip(tf, tf_session, affine):
    do = tf_session.perform
    do(tm.run(ops.constant(1)))
    do(tm.add_graph_def(affine))
    exported = tm.as_graph_def(tf_session.state)
    do(tm.add_graph_def(exported.SerializeToString(), prefix="again"))
    for prefix in ("", "again/"):
        assert do(tm.run(prefix + "y", {prefix + "x": [1, 2]})).tolist() == [4, 7]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(exported.SerializeToString()), name="")
        assert session.run("y:0", {"x:0": [1, 2]}).tolist() == [4, 7]


def test_two_functions_of_one_name_stay_apart(tf_session, affine):
    other = proto.GraphDef.FromString(affine.SerializeToString())
    next(node for node in other.library.function[0].node_def if node.op == "Mul").op = "Sub"
    for name, source in (("a", affine), ("b", other)):
        tf_session.perform(tm.add_graph_def(source, name, {"x:0": [2.0]}))
    assert tf_session.perform(tm.run(["a/y", "b/y"])) == [7, 2]


def test_a_function_used_as_an_op(affine):
    old = proto.GraphDef.FromString(affine.SerializeToString())
    call = next(node for node in old.node if "Call" in node.op)
    call.op = call.attr["f"].func.name
    call.ClearField("attr")
    assert tm.run_session(tm.add_graph_def(old).then(tm.run("y", {"x": [1]}))) == 4


@pytest.mark.parametrize("jit", [False, True])
def test_gradients_cross_calls_branches_and_loops(tf, tf_session, jit):
    def build(x):
        w = tf.Variable(2.0, name="w")
        inner = tf.function(lambda x: tf.cond(x[0] > 0, lambda: w * x, lambda: x))

        @tf.function
        def outer(x):
            return tf.while_loop(
                lambda _: True, lambda y: [inner(y) * x], [x], maximum_iterations=2
            )[0]

        tf.identity(outer(x), name="y")

    do = tf_session.perform
    x = do(tm.placeholder(tm.float32, [None]))
    do(tm.add_graph_def(graph_def(tf, build), "m", {"x": x}).then(tm.run("m/w/Assign")))
    y, w = do(tm.tensor_from_name("m/y")), do(tm.tensor_ref_from_name("m/w"))
    first = do(tm.gradients(y, [x, w]))
    second = do(tm.gradients(first[0], x))
    assert do(tm.run([y, *first, second], {x: [3]}, jit=jit)) == [108, 108, 108, 72]


def test_old_loops_and_reference_variables(tf, tf_session):
    def build(x):
        v = tf.compat.v1.Variable([1.0], name="v", use_resource=False)
        tf.identity(tf.while_loop(lambda y: y[0] < 50, lambda y: y * 2, [x * v])[0], name="y")

    tf.compat.v1.disable_control_flow_v2()
    try:
        old = graph_def(tf, build)
    finally:
        tf.compat.v1.enable_control_flow_v2()
    do = tf_session.perform
    do(tm.add_graph_def(old, "old").then(tm.run("^old/v/Assign")))
    v = do(tm.tensor_ref_from_name("old/v"))
    do(tm.assign_add(v, [2.0]).bind(tm.run))
    assert do(tm.run(["old/y", v], {"old/x": [1]})) == [96, 3]
    assert do(tm.run("old/y", {"old/mul": [5]})) == 80
    with pytest.raises(tm.BuildError, match="old-style reference"):
        do(tm.run(v + 1, jit=True))


def test_imported_variables_are_not_ours(tf_session):
    do = tf_session.perform
    theirs = tm.as_graph_def(tm.initialized_variable(1, name="w"))
    ours = do(tm.initialized_variable(2, name="w"))
    do(tm.add_graph_def(theirs, "m").then(tm.run("m/w/initialize")))
    assert do(tm.run([ours, "m/w"])) == [2, 1]


def edited(change):
    graph = tm.as_graph_def(ops.square(ops.constant(np.ones(200, np.float32), name="a"), name="b"))
    change(graph)
    return graph


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"hello, world", "not a binary GraphDef"),
        (lambda: "model.pb", "read_bytes"),
        (lambda: edited(lambda g: None).SerializeToString()[:-40], "not a binary GraphDef"),
        (lambda: edited(lambda g: setattr(g.node[1], "op", "Sqare")), "Square"),
        (lambda: edited(lambda g: g.node[1].input.append("c")), "'c', which the GraphDef lacks"),
        (lambda: edited(lambda g: g.node[0].input.append("^b")), "cycle"),
        (lambda: edited(lambda g: g.node[1].input.__setitem__(0, "a:3")), "no tensor 'a:3'"),
        (lambda: edited(lambda g: setattr(g.node[1], "name", "taken")), "prefix="),
        (
            lambda: edited(
                lambda g: setattr(g.node[0].attr["value"].tensor, "tensor_content", b"1")
            ),
            "1 bytes",
        ),
    ],
)
def test_a_bad_graph_adds_nothing(tf_session, make, message):
    tf_session.perform(tm.no_op("taken"))
    before = tf_session.state
    with pytest.raises(tm.BuildError, match=message):
        tf_session.perform(tm.add_graph_def(make()))
    assert tf_session.state == before


def test_mapped_inputs_are_checked(affine):
    with pytest.raises(tm.BuildError, match="Did you mean 'x'"):
        tm.eval_build(tm.add_graph_def(affine, inputs={"xx": [1.0]}))
    with pytest.raises(tm.BuildError, match=r"float32\[None\], to a int32\[1\]"):
        tm.eval_build(tm.add_graph_def(affine, inputs={"x": ops.constant([1])}))
