import numpy as np
import pytest

import tfmonad as tm
from tfmonad import errors, ops, proto


def example(**features):
    kinds = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
    feature = {key: {kinds[type(xs[0])]: {"value": xs}} for key, xs in features.items()}
    return proto.Example(features={"feature": feature}).SerializeToString(deterministic=True)


BATCH = [
    example(label=[1], box=[1.0, 2.0, 3.0, 4.0], words=[b"a", b"b\0"], path=[1, 2, 3, 4]),
    example(label=[2**40], name=[b"second"], ids=[7]),
]


def described(kinds, types):
    return {
        "words": kinds.VarLenFeature(types.string),
        "label": kinds.FixedLenFeature([], types.int64),
        "box": kinds.FixedLenFeature([2, 2], types.float32, [9, 8, 7, 6]),
        "name": kinds.FixedLenFeature((), types.string, "none"),
        "ids": kinds.VarLenFeature(types.int64),
        "path": kinds.FixedLenSequenceFeature([2], types.int64, True, -1),
    }


@pytest.mark.parametrize("serialized", [BATCH, BATCH[0], np.array([], object)], ids=[2, 1, 0])
@pytest.mark.parametrize("theirs", [False, True])
def test_it_agrees_with_tensorflow(tf, serialized, theirs):
    expected = tf.io.parse_example(tf.constant(serialized, tf.string), described(tf.io, tf))
    features = described(tf.io, tf) if theirs else described(ops, tm)
    found = tm.evaluate(ops.parse_example(serialized, features))
    assert list(found) == list(features)
    for key, value in expected.items():
        if isinstance(value, tf.SparseTensor):
            for field in ops.Sparse._fields:
                np.testing.assert_array_equal(getattr(found[key], field), getattr(value, field))
        else:
            assert np.array(found[key], object).tolist() == np.array(value.numpy(), object).tolist()


def test_static_shapes_and_dense_forms(tf_session):
    x = tf_session.perform(tm.placeholder(tm.string, [None]))
    features = {**described(ops, tm), "gap": ([2], tm.int64, 5)}
    parsed = ops.parse_example(x, features)
    assert [parsed[key].shape for key in ("label", "box")] == [(None,), (None, 2, 2)]
    dense = parsed["words"].to_dense(), parsed["ids"].to_dense(-1), parsed["gap"]
    assert [a.tolist() for a in tf_session.perform(tm.run(dense, {x: BATCH}))] == [
        [[b"a", b"b\0"], [b"", b""]],
        [[-1], [7]],
        [[5, 5], [5, 5]],
    ]


@pytest.mark.parametrize(
    ("serialized", "feature", "message"),
    [
        (BATCH, ([], tm.string), "name.*required"),
        (BATCH[1], ([], tm.int64), "name"),
        (b"\xff no example", ([], tm.string), "Could not parse"),
    ],
)
def test_a_record_that_does_not_fit_fails_the_run(serialized, feature, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        tm.evaluate(ops.parse_example(serialized, {"name": feature}))


@pytest.mark.parametrize(
    ("serialized", "features", "message"),
    [
        ([BATCH], {"a": ([], tm.int64)}, "vector"),
        (BATCH, {}, "takes a dict"),
        (BATCH, {"a": tm.int64}, "'a': Describe it"),
        (BATCH, {"a": ([], tm.int32)}, "no int32"),
        (BATCH, {"a": ([None], tm.int64)}, "VarLenFeature"),
        (BATCH, {"a": ([3], tm.int64, [1, 2])}, "default has 2"),
        (BATCH, {"a": ([], tm.int64, 0.5)}, "fraction"),
        (BATCH, {"a": ([], tm.int64, ops.constant(0.5))}, "default is float32"),
    ],
)
def test_mistakes(serialized, features, message):
    with pytest.raises(tm.BuildError, match=message):
        ops.parse_example(serialized, features)
