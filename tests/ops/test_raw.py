"""How raw ops are found, described, called and misused, and what the stateful ones give."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops
from tfmonad.ops import raw


def test_every_op_of_tensorflow_has_its_signature(tf):
    names = [name for name in dir(tf.raw_ops) if name[0].isupper()]
    assert len(names) > 1400
    for name in names:
        theirs = inspect.signature(getattr(tf.raw_ops, name)).parameters
        ours = inspect.signature(getattr(raw, name)).parameters
        assert list(ours) == list(theirs), name
        for key, parameter in theirs.items():
            if isinstance(parameter.default, int | float | str | type):
                default = parameter.default
                wanted = pytest.approx(default, 1e-4) if isinstance(default, float) else default
                assert ours[key].default == wanted, (name, key)


def test_the_stub_matches_the_registry():
    if not tm.ffi.lib.TF_Version().startswith(b"2.22."):
        pytest.skip("the stub is made from the newest release that is supported")
    stub = ast.parse(Path(raw.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    declared = {
        node.name: [argument.arg for argument in node.args.args]
        for node in stub.body
        if isinstance(node, ast.FunctionDef)
    }
    public = [name for name in dir(raw) if not name.startswith("_")]
    assert declared == {n: list(inspect.signature(getattr(raw, n)).parameters) for n in public}


def test_documentation():
    assert "Multiply the matrix" in inspect.getdoc(raw.MatMul)
    assert "Build action" in inspect.getdoc(raw.RandomUniform)
    assert "num_outs: int" in inspect.getdoc(raw._SwitchN)


@pytest.mark.parametrize("name", ["Matmul", "mat_mul", "MatMull"])
def test_an_unknown_op_suggests_the_right_one(name):
    assert not hasattr(raw, name)
    with pytest.raises(tm.BuildError, match=r"MatMul\b"):
        getattr(raw, name)


M = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raw.MatMul(a=M, b=M, transpose=True), r"MatMul has no .*'transpose_a'.*\(a, b, "),
        (lambda: raw.MatMul(M), r"MatMul needs the argument b.*\(a, b, "),
        (lambda: raw.MatMul(M, M, a=M), "MatMul got the argument a twice"),
        (lambda: raw.Neg(M, "n", M), r"Neg got 3 arguments.*\(x, name=None\)"),
        (lambda: raw.Neg(M, M), "cannot be a name"),
        (lambda: raw.Neg(M, T=tm.float32), "Neg has no argument 'T'. It follows from the inputs"),
        (lambda: raw.Neg(None), "Neg.*NoneType"),
        (lambda: raw.Sum(input=M, reduction_indices=0), r"Sum has no .*\(input, axis, "),
        (lambda: raw.MirrorPad(M, M, mode="WRAP"), "MirrorPad"),
        (lambda: raw.MirrorPad([1], [[0, 0]], "WRAP"), "MirrorPad: mode .*'REFLECT', 'SYMMETRIC'"),
        (lambda: raw.MatMul(M, M, transpose_a="yes"), "MatMul: transpose_a must be True or False"),
        (lambda: raw.Cast(M, DstT="floaty"), "Cast: DstT must be a dtype"),
        (lambda: raw.Cast(M, DstT=None), "Cast: DstT must be a dtype"),
        (lambda: raw.Split(0, M, num_split=0), "Split: num_split must be at least 1"),
        (lambda: raw.Sqrt(ops.constant(4)), "Sqrt.*cannot be int32. The op accepts.*float32"),
        (lambda: raw.Add(ops.constant(1), ops.constant(1.0)), "Add.*must be int32, not float32"),
        (lambda: raw.AddN([]), "AddN: inputs needs at least 1"),
        (lambda: raw.AddN(ops.constant(M)), "AddN: inputs must be a list"),
        (lambda: raw.DynamicStitch([[0], [1]], [M]), "DynamicStitch: data has 1 tensors"),
        (lambda: raw.MaxPool(M, [1], [1], "SAME"), "MaxPool: ksize must be at least 4 items"),
        (lambda: raw.Const([1.5], tm.int32), "fraction"),
        (lambda: raw.PartitionedCall([M], [tm.float32], f=abs), "f must be a graph function"),
        (lambda: raw.Neg(raw.RandomUniform([1], tm.float32)), "yield from"),
        (lambda: raw.RandomUniform([1], tm.string), "RandomUniform: dtype must be one of"),
    ],
)
def test_a_wrong_call_names_the_op_and_the_line(call, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        call()
    assert f"test_raw.py:{call.__code__.co_firstlineno}:" in str(caught.value)


def test_pure_ops_share_a_node_and_stateful_ones_do_not():
    assert raw.Neg(x=1.0).kind is tm.Expr
    first, second = tm.eval_build(tm.render([raw.Neg(1.0), raw.Neg(x=1.0)]))
    assert first.name == second.name
    first, second = tm.evaluate(tm.replicate(2, raw.RandomUniform([4], tm.float32)))
    assert not np.array_equal(first, second)


def test_each_variable_handle_is_a_variable_of_its_own(tf_session):
    perform = tf_session.perform
    handles = perform(tm.replicate(2, raw.VarHandleOp(dtype=tm.int32, shape=[])))
    writes = [perform(raw.AssignVariableOp(handle, i + 5)) for i, handle in enumerate(handles)]
    assert all(isinstance(write, tm.ControlNode) for write in writes)
    perform(tm.run(writes))
    reads = [perform(raw.ReadVariableOp(handle, tm.int32)) for handle in handles]
    assert perform(tm.run(reads)) == [5, 6]


def test_raw_ops_take_our_variables(tf_session):
    perform = tf_session.perform
    v = perform(tm.initialized_variable([1.0, 2.0]))
    perform(raw.ResourceApplyGradientDescent(var=v, alpha=0.5, delta=[2, 2]).bind(tm.run))
    assert perform(tm.run(v)).tolist() == [0, 1]
    with pytest.raises(tm.BuildError, match="float32"):
        raw.ResourceApplyGradientDescent(v, ops.constant(1, tm.float64), [2, 2])


def test_reference_outputs_are_refs(tf_session):
    perform = tf_session.perform
    ref, other = perform(tm.replicate(2, raw.VariableV2(shape=[2], dtype=tm.int32)))
    assert ref.kind is tm.Ref
    perform(tm.sequence([raw.Assign(ref, [1, 2]), raw.Assign(other, [0, 0])]).bind(tm.run))
    added = perform(raw.ScatterAdd(ref, [1], [10]))
    assert added.kind is tm.Ref
    assert perform(tm.run(added)).tolist() == [1, 12]
    perform(tm.assign_add(ref, [1, 1]).bind(tm.run))
    assert perform(tm.run(ref + other)).tolist() == [2, 13]


def test_a_table(tf_session):
    perform = tf_session.perform
    table = perform(raw.HashTableV2(key_dtype=tm.string, value_dtype=tm.int32))
    perform(raw.LookupTableImportV2(table, ["a", "b"], [1, 2]).bind(tm.add_initializer))
    assert perform(raw.LookupTableFindV2(table, ["b", "z"], -1).bind(tm.run)).tolist() == [2, -1]
    exported = perform(raw.LookupTableExportV2(table, tm.string, tm.int32).bind(tm.run))
    assert dict(zip(exported.keys, exported.values, strict=True)) == {b"a": 1, b"b": 2}


def test_a_dataset_with_a_function(tf_session):
    perform = tf_session.perform
    elements = {"output_types": [tm.int64], "output_shapes": [[]]}
    numbers = perform(raw.RangeDataset(1, 4, 1, **elements))
    squares = raw.MapDataset(numbers, [], ops.graph_function(ops.square, tm.int64), **elements)
    iterator = perform(raw.IteratorV2("", "", **elements))
    perform(raw.MakeIterator(squares, iterator).bind(tm.run))
    (item,) = perform(raw.IteratorGetNext(iterator, **elements))
    assert perform(tm.replicate(3, tm.run(item))) == [1, 4, 9]
    with pytest.raises(tm.errors.OutOfRange):
        perform(tm.run(item))


def test_a_function_with_only_an_effect(tf_session):
    v = tf_session.perform(tm.initialized_variable(1))
    bump = ops.graph_function(lambda counter: tm.assign_add(counter, 10), v)
    tf_session.perform(raw.StatefulPartitionedCall([v], [], bump).bind(tm.run))
    assert tf_session.perform(tm.run(v)) == 11


def test_a_function_cannot_own_state():
    with pytest.raises(tm.BuildError, match="Pass it in as a parameter"):
        ops.graph_function(lambda: tm.initialized_variable(1.0))


def test_a_resource_made_in_a_loop_belongs_to_the_outer_graph():
    def body(i):
        return raw.VarHandleOp(tm.int32, [], name="cell").map(lambda _: i + 1)

    _, state = tm.run_build(tm.while_loop(lambda i: i < 3, body, 0))
    assert state.nodes["cell"].attrs["shared_name"] == "cell"
