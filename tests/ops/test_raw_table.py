"""Raw ops of every kind of attribute and argument, against ``tf.raw_ops``."""

import inspect

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nest, ops
from tfmonad.data import compatible
from tfmonad.native.registry import op_info

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.uniform(0.1, 0.9, shape).astype(np.float32)


def longs(*items):
    return np.array(items, np.int64)


X, Y, V, IMAGE, VOLUME = (
    floats(2, 3),
    floats(2, 3),
    floats(4),
    floats(1, 4, 4, 4),
    floats(1, 3, 3, 3, 1),
)
SPD = floats(3, 3) @ floats(3, 3).T * 0.1 + np.eye(3, dtype=np.float32)
INTS, FLAGS = np.array([[7, -3, 2], [4, 9, -8]], np.int32), X > 0.5
Z = (floats(2, 4, 4) + 1j * floats(2, 4, 4)).astype(np.complex64)
WORDS = np.array([b" Ab c", b"d\x00e "], object)
SPARSE = (longs([0, 1], [1, 0], [1, 2]), floats(3), longs(2, 3))
ONES, WINDOW = [1, 1, 1, 1], [1, 2, 2, 1]


def each(names, *args, **kwargs):
    return [(name, args, kwargs) for name in names.split()]


CASES = [
    *each("Abs Acos Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0", X),
    *each("BesselJ1 BesselK0 BesselY0 Ceil Cos Cosh Dawsn Digamma Elu Erf Erfc Erfinv Exp", X),
    *each("Expint Expm1 Floor FresnelCos FresnelSin Identity Inv IsFinite IsInf IsNan L2Loss", X),
    *each("Lgamma Log Log1p LogSoftmax Ndtri Neg OnesLike Rank Reciprocal Relu Relu6 Rint", X),
    *each("Round Rsqrt Selu Shape Sigmoid Sign Sin Sinh Size Snapshot Softmax Softplus", X),
    *each("Softsign Spence Sqrt Square StopGradient Tan Tanh ZerosLike MatrixDiag", X),
    *each("Add AddV2 Atan2 Complex Cross Div DivNoNan Equal Greater GreaterEqual Igamma", X, Y),
    *each("Igammac Less LessEqual Maximum Minimum Mul MulNoNan NextAfter NotEqual Pow", X, Y),
    *each("RealDiv SquaredDifference Sub Xdivy Xlog1py Xlogy ReluGrad SigmoidGrad TanhGrad", X, Y),
    *each("SoftmaxCrossEntropyWithLogits", features=X, labels=Y),
    *each("BitwiseAnd BitwiseOr BitwiseXor FloorDiv FloorMod LeftShift Mod RightShift", INTS, 3),
    *each("TruncateDiv TruncateMod", x=INTS, y=2),
    *each("Invert PopulationCount", INTS),
    *each("LogicalAnd LogicalOr", FLAGS, ~FLAGS[0]),
    *each("LogicalNot", FLAGS),
    *each("Where", condition=FLAGS),
    *each("Select", condition=FLAGS, x=X, y=Y),
    *each("SelectV2", condition=FLAGS, t=X, e=0.0),
    *each("Sum Mean Max Min Prod EuclideanNorm", input=X, axis=[1], keep_dims=True),
    *each("All Any", input=FLAGS, axis=0, keep_dims=None),
    *each("ArgMax ArgMin", X, dimension=1, output_type=np.int32),
    *each("Cumsum Cumprod CumulativeLogsumexp", X, 1, exclusive=False, reverse=True),
    *each("Angle ComplexAbs Conj Real Imag FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", Z),
    *each("RFFT", V, [4]),
    *each("IRFFT", Z, [6]),
    *each("Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant Lu Qr Svd", SPD),
    *each("SelfAdjointEigV2 MatrixSquareRoot DiagPart MatrixDiagPart", SPD),
    *each("MatrixSolve MatrixTriangularSolve", SPD, X.T, adjoint=True),
    *each("MatMul", X, Y, transpose_b=True),
    *each("BatchMatMul BatchMatMulV2", Z, Z, adj_x=True),
    *each("MatrixBandPart", SPD, 1, 0),
    *each("Einsum", [X, Y], "ij,kj->ik"),
    *each("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", V, [0, 0, 1, 2]),
    *each("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentProd", V, [1, 0, 1, 0], 2),
    *each("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", V, [0, 3, 1], [0, 0, 1]),
    *each("TensorScatterAdd TensorScatterSub TensorScatterUpdate", V, [[2], [0]], V[:2]),
    *each("ScatterNd", [[2], [0]], V[:2], [5]),
    *each("Gather", V, [3, 0]),
    *each("GatherV2", X, [[0], [2]], 1, batch_dims=1),
    *each("GatherNd", X, [[1, 2]]),
    *each("Reshape Tile", X, [3, 2]),
    *each("Transpose ConjugateTranspose", Z, [2, 0, 1]),
    *each("ExpandDims", input=X, axis=-1),
    *each("Squeeze", input=IMAGE, axis=[0]),
    *each("ReverseV2", X, axis=[1]),
    *each("Roll", X, 1, 1),
    *each("Pad", X, [[1, 0], [0, 2]]),
    *each("PadV2", X, [[1, 0], [0, 2]], 9.0),
    *each("MirrorPad", X, [[1, 0], [0, 2]], mode="REFLECT"),
    *each("Slice", X, [0, 1], [2, 1]),
    *each("StridedSlice", X, [0, 2], [0, 0], [1, -1], end_mask=1),
    *each("BroadcastTo", V, [2, 4]),
    *each("BroadcastArgs BroadcastGradientArgs", [2, 1], [3]),
    *each("Fill", [2], b"x"),
    *each("Range", 1, 9, 3),
    *each("LinSpace", 0.0, 1.0, 3),
    *each("OneHot", [1, 0], 3, 5.0, -1.0, axis=0),
    *each("TopKV2", X, 2),
    *each("Unique UniqueWithCounts", [4, 1, 4], out_idx=np.int64),
    *each("ListDiff", [1, 2, 3], [2]),
    *each("LowerBound UpperBound", [[1, 3, 3]], [[3, 0]]),
    *each("InvertPermutation", [2, 0, 1]),
    *each("ClipByValue", X, 0.3, 0.6),
    *each("HistogramFixedWidth", X, [0.0, 1.0], 4),
    # Lists in and out.
    *each("AddN Pack ShapeN", [X, Y, X]),
    *each("Concat", 1, [X, Y]),
    *each("ConcatV2", values=(X, Y), axis=0),
    *each("ConcatOffset", 0, [[2, 3], [4, 3]]),
    *each("IdentityN", [X, INTS, WORDS]),
    *each("Unpack", X, num=3, axis=1),
    *each("Split", axis=0, value=V, num_split=2),
    *each("SplitV", value=V, size_splits=longs(1, 3), axis=0, num_split=2),
    *each("DynamicPartition", V, [1, 0, 1, 1], 2),
    *each("DynamicStitch", [[1], [0]], [X[:1], Y[:1]]),
    *each("DecodeCSV", [b"1,,a"], [[0], [2.5], [b""]], select_cols=[0, 1, 2]),
    *each("RaggedRange", [0, 2], [2, 5], 1),
    *each("RaggedGather", [longs(0, 1, 4)], V, [1, 0], OUTPUT_RAGGED_RANK=1),
    # Attributes of every kind.
    *each("Cast", X * 9, DstT=np.uint8),
    *each("Bitcast", X, type=np.int16),
    *each("EnsureShape", X, shape=[None, 3]),
    *each("PlaceholderWithDefault", X, shape=None),
    *each("Empty", [2], np.int64, init=True),
    *each("LeakyRelu", X - 0.5, alpha=0.3),
    *each("Bucketize", X, boundaries=[0.3, 0.6]),
    *each("FakeQuantWithMinMaxArgs", X, min=0.0, max=1.0, num_bits=2),
    *each("QuantizeV2", X, 0.0, 1.0, T="quint8"),
    *each("LRN", IMAGE, depth_radius=1, bias=2.0),
    *each("Conv2D DepthwiseConv2dNative", IMAGE, floats(2, 2, 4, 2), ONES, "SAME"),
    *each("Conv3D", VOLUME, floats(2, 2, 2, 1, 2), [1] * 5, "VALID"),
    *each("MaxPool AvgPool MaxPoolWithArgmax", IMAGE, WINDOW, WINDOW, padding="VALID"),
    *each("ExtractImagePatches", IMAGE, WINDOW, ONES, ONES, "VALID"),
    *each("SpaceToDepth DepthToSpace", IMAGE, block_size=2),
    *each("ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor", IMAGE, [3, 5]),
    *each("RGBToHSV HSVToRGB", X),
    *each("BiasAdd", IMAGE, V),
    *each("NonMaxSuppressionV3", floats(4, 4), V, 2, 0.5, 0.0),
    *each("ParseExample", [b""], [], [], [b"a"], [V], sparse_types=[], dense_shapes=[[4]]),
    *each(
        "ParseSingleExample",
        b"",
        [V[:2]],
        num_sparse=1,
        sparse_keys=["s"],
        dense_keys=["d"],
        sparse_types=[np.int64],
        dense_shapes=[[2]],
    ),
    *each("SparseReorder", *SPARSE),
    *each("SparseFillEmptyRows", *SPARSE, 0.0),
    *each("SparseTensorDenseMatMul", *SPARSE, SPD),
    *each("SparseToDense", SPARSE[0], SPARSE[2], SPARSE[1], 0.0),
    *each("StringLower StringUpper StringStrip StringLength EncodeBase64", WORDS),
    *each("StringJoin", [WORDS, WORDS], separator="é"),
    *each("StringSplitV2", WORDS, " "),
    *each("StringToHashBucketStrong", WORDS, 100, key=[1, 2]),
    *each("StaticRegexReplace", WORDS, "[a-c]", b"_"),
    *each("StringFormat", [INTS], template="<%s>"),
    *each("AsString", X, precision=2),
    *each("StringToNumber", [b"12"], out_type=np.int64),
    *each("UnicodeDecode", ["né"], "UTF-8"),
    *each("SerializeTensor", INTS),
    *each("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", [3], [1, 2]),
    *each("CheckNumerics", X, "fine"),
]


def assert_same(tensors, theirs):
    values = tm.evaluate(tensors)
    if isinstance(tensors, tm.Build):
        tensors = tm.eval_build(tensors)
    assert getattr(values, "_fields", None) == getattr(theirs, "_fields", None)
    for tensor, actual, expected in zip(*map(nest.leaves, (tensors, values, theirs)), strict=True):
        assert tensor.dtype == expected.dtype
        assert compatible(tensor.shape, tuple(expected.shape))
        assert np.shape(actual) == tuple(expected.shape)
        if tensor.dtype.is_inexact:
            np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-5, atol=1e-6)
        else:
            assert (
                np.asarray(actual, object).tolist() == np.asarray(expected.numpy(), object).tolist()
            )


@pytest.mark.parametrize(("name", "args", "kwargs"), CASES, ids=[case[0] for case in CASES])
def test_an_op_gives_what_tensorflow_gives(tf, name, args, kwargs):
    theirs = getattr(tf.raw_ops, name)
    keywords = inspect.signature(theirs).bind(*args, **kwargs).arguments
    assert_same(getattr(ops.raw, name)(*args, **kwargs), theirs(**keywords))


def test_a_tensor_attribute(tf):
    message = tf.make_tensor_proto(INTS)
    expected = tf.function(lambda: tf.raw_ops.Const(value=message, dtype=tf.int32))()
    assert_same(ops.raw.Const(value=message, dtype=tf.int32), expected)
    assert_same(ops.raw.Const(value=INTS.tolist(), dtype=tm.int8), tf.cast(expected, tf.int8))


def test_function_attributes(tf):
    bodies = [lambda x: x + 1, lambda x: x * x]
    ours = [ops.graph_function(body, (tm.float32, [4])) for body in bodies]
    theirs = [tf.function(body).get_concrete_function(tf.TensorSpec([4])) for body in bodies]

    def calls(raw, functions):
        return [
            raw.PartitionedCall(args=[V], Tout=[tf.float32], f=functions[0]),
            raw.StatelessCase(branch_index=1, input=[V], Tout=[tf.float32], branches=functions),
        ]

    assert_same(calls(ops.raw, ours), tf.function(lambda: calls(tf.raw_ops, theirs))())


def test_the_table_covers_every_kind_of_argument():
    infos = [op_info(name) for name in {case[0] for case in CASES}]
    assert len(infos) >= 250
    kinds = {attr.kind for info in infos for attr in info.attrs.values()}
    plain = {"string", "int", "float", "type", "shape"}
    assert kinds >= plain | {"bool"} | {f"list({kind})" for kind in plain}
    for side in ("inputs", "outputs"):
        args = [arg for info in infos for arg in getattr(info, side)]
        for field in ("dtype", "type_attr", "number_attr", "type_list_attr"):
            assert any(getattr(arg, field) for arg in args)
