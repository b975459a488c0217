"""Examples of every op that has a gradient rule.

Arrays of floats are what is differentiated by. Any other operand is a constant, except that the
integer ones are fed when the test hides all that it can.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfmonad import dtypes
from tfmonad.graph.tensor import apply

_rng = np.random.default_rng(0)


class Row(NamedTuple):
    op: str
    operands: tuple
    attrs: dict
    via: Callable | None
    """Computes the results from the operands, where they are not simply the op's."""
    outputs: Any
    """The outputs to differentiate, if not all those of floats."""
    second: bool
    estimate: bool
    """Whether the gradient is a convention, which TensorFlow must then confirm."""
    modes: str
    """The states of knowledge about shapes to try."""
    jit: bool
    """Whether only XLA has a kernel."""


ROWS: list[Row] = []
_DEFAULTS = {
    "via": None,
    "outputs": None,
    "second": True,
    "estimate": False,
    "modes": "static batch sizes nothing",
    "jit": False,
}


def row(ops, *operands, **attrs):
    settings = {name: attrs.pop(name, default) for name, default in _DEFAULTS.items()}
    ROWS.extend(Row(op, operands, attrs, **settings) for op in ops.split())


UNMIXED = "static nothing"
"""For ops whose shape function goes wrong when only some sizes are known."""


def r(*shape, low=-2.0, high=2.0):
    """Evenly spaced values in a random order: no two tie, and none is at a kink."""
    count = int(np.prod(shape))
    places = (_rng.permutation(count) + _rng.uniform(0.15, 0.35)) / max(count, 1)
    return (low + (high - low) * places).reshape(shape)


def pos(*shape):
    return r(*shape, low=0.5, high=2.5)


def unit(*shape):
    return r(*shape, low=0.1, high=0.9)


def f(*shape):
    return r(*shape).astype(np.float32)


def c(*shape):
    return r(*shape) + 1j * r(*shape)


def regular(x):
    return x + 6 * np.eye(x.shape[-1])


def i64(values):
    return np.array(values, np.int64)


def with_zeros(x, *places):
    x.flat[list(places)] = 0
    return x


def adjoint(x):
    return apply("Einsum", [apply("Conj", x) if x.dtype.is_complex else x], equation="...ij->...ji")


# --- Passing ---

row("Identity Snapshot DeepCopy DebugGradientIdentity", r(2, 3))
row("EnsureShape PlaceholderWithDefault", r(2, 3), shape=(None, 3))
row("CheckNumerics CheckNumericsV2", r(3), message="x")
row("AddN", [r(2, 3), r(2, 3), r(2, 3)])
row("AccumulateNV2", [r(2), r(2)], shape=(2,))
row("Cast", f(3), DstT=dtypes.float64)
row("Cast", r(3), DstT=dtypes.complex128)
row("Cast", c(3), DstT=dtypes.float64)

# --- Element-wise ---

ANALYTIC = "Neg Square Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Sigmoid Atan Asinh Reciprocal Inv Sign"
row(ANALYTIC + " Abs Softplus Softsign Erf Erfc Dawsn FresnelCos FresnelSin", r(2, 3))
row("BesselI0 BesselI1 BesselI0e BesselI1e BesselJ0 BesselJ1", r(2, 3))
row("Relu Elu Selu L2Loss Softmax LogSoftmax", r(2, 3))
row("Relu6", r(8, low=-3, high=9))
row("LeakyRelu", r(2, 3), alpha=0.25)
row("Sqrt Rsqrt Log Log1p Lgamma Digamma Expint Spence", pos(2, 3))
row("BesselK0 BesselK1 BesselK0e BesselK1e BesselY0 BesselY1", pos(2, 3))
row("Asin Acos Atanh Erfinv Ndtri", unit(2, 3))
row("Acosh", pos(3) + 1)
row(ANALYTIC + " Sqrt Rsqrt Log Log1p Asin Acos Acosh Atanh Conj", c(3))
row("Real Imag Angle ComplexAbs", c(2, 2), Tout=dtypes.float64)
row("Complex", r(2, 1), r(3), Tout=dtypes.complex128)
row("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad", pos(3), r(3))
row("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad", c(3), c(3))
row("ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad", r(4), r(4))
row("LeakyReluGrad", r(4), r(4), alpha=0.25)

for left, right in [((2, 1, 3), (4, 1)), ((2, 3), (3,)), ((), (2,)), ((1, 3), (2, 3))]:
    row("Add Sub Mul RealDiv Maximum", r(*left), pos(*right))
row("AddV2 Div DivNoNan MulNoNan Xdivy Xlogy Xlog1py SquaredDifference", r(2, 1), pos(3))
row("Minimum Atan2 FloorMod Mod TruncateMod", r(2, 1) * 3, pos(3))
row("Pow", pos(2, 1), r(3))
row("Pow", np.array([-1.5, 0.0, 2.0]), 2.0)
row("Pow", np.array([-1.5, 0.0, 2.0]), 0.0)
row("Xlogy Xlog1py Xdivy", np.array([0.0, 1.0]), pos(2))
row("Mul RealDiv Pow DivNoNan MulNoNan Xdivy Xlogy Xlog1py SquaredDifference", c(2, 1), c(3))
row("NextAfter", r(2, 1), r(3))
row("ClipByValue", r(2, 4), np.array(-0.95), np.array(0.95))
row("ClipByValue", r(6), -unit(6), unit(6))
row("SelectV2", [[True], [False]], r(3), r(2, 1))
row("Select", [True, False], r(2, 3), r(2, 3))
row("Igamma Igammac", pos(2, 1), pos(3), second=False)
row("Igamma Igammac IgammaGradA", 1.5, pos(3))
row("Betainc", 1.5, 2.5, unit(3))
row("Zeta Polygamma", 2.0, pos(3))
row("BiasAdd BiasAddV1", r(2, 4, 3), r(3))
row("BiasAdd", r(2, 3, 2, 4), r(3), data_format="NCHW")
row("BiasAddGrad", r(2, 3, 2, 4), data_format="NCHW")
row("BiasAddGrad", r(2, 3))

# --- Losses ---

row("SoftmaxCrossEntropyWithLogits", r(2, 3), np.array([[0.2, 0.3, 0.5], [0.0, 1.0, 0.0]]))
row("SoftmaxCrossEntropyWithLogits", r(2, 3), np.array([[0.2, 0.3, 0.5]]), outputs=[0])
row("SparseSoftmaxCrossEntropyWithLogits", r(2, 3), [2, 0])
LABELS = i64([[0, 0], [0, 1], [1, 0]]), [1, 2, 1], [4, 3]
row("CTCLoss", f(4, 2, 4), *LABELS, outputs=[0], second=False)

# --- Reductions, scans and segments ---

for axes, keep in [(-1, False), ([0, -1], False), ([1], True), ([0, 1, 2], False), (0, False)]:
    row("Sum Mean Max Prod", r(2, 3, 2), axes, keep_dims=keep)
row("Min EuclideanNorm", r(2, 3, 2), [-2])
row("Sum Mean Max Prod", r(2), np.zeros(0, np.int32))
row("Mean Prod EuclideanNorm", c(2, 3), i64(1))
row("Prod", with_zeros(r(3, 3), 0, 3, 4), 1)
for exclusive, reverse in [(False, False), (True, False), (True, True)]:
    scan = {"exclusive": exclusive, "reverse": reverse}
    row("Cumsum Cumprod", r(2, 4), -1, **scan)
    row("Cumprod", with_zeros(r(2, 5), 1, 5, 7, 8), 1, **scan)
row("Cumprod", c(3, 2), 0, reverse=True)
row("CumulativeLogsumexp", r(3, 2) * 20, 0)
row(
    "CumulativeLogsumexp",
    r(2, 4),
    via=lambda x: apply("CumulativeLogsumexp", x, -1, exclusive=True, reverse=True)[:, :3],
)
row("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", r(5, 2), [0, 0, 2, 2, 2])
row("SegmentSumV2 SegmentProdV2", r(4, 2), [0, 0, 2, 2], 4, jit=True, modes="batch")
row("SegmentMaxV2 SegmentMinV2", r(4, 2), [0, 0, 1, 1], 2, jit=True, modes="batch")
for kind in ("Sum", "Max", "Min", "Prod"):
    row("UnsortedSegment" + kind, r(2, 3, 2), [[1, -1, 0], [0, 1, 1]], 2)
row("UnsortedSegmentProd", with_zeros(r(6), 0, 3, 4), i64([0, 0, 0, 1, 1, 1]), 2)
for kind in ("Sum", "Mean", "SqrtN"):
    row("SparseSegment" + kind, r(4, 2), [3, 0, 3, 1], [0, 0, 0, 2])
    row(f"SparseSegment{kind}WithNumSegments", r(4, 2), [3, 0, 3], [0, 0, 2], 4)
row("Unique UniqueWithCounts", r(4))
row("Bincount DenseBincount", [1, 5, 1, 0], 3, r(4))
row("DenseBincount", [[1, 5], [0, 0]], 3, r(2, 2))

# --- Rearranging ---

row("Reshape", r(2, 3), [3, -1])
row("ExpandDims", r(2, 3), -2)
row("Squeeze", r(2, 1, 1), squeeze_dims=[-1])
row("Transpose", r(2, 3, 4), [1, 2, 0])
row("ConjugateTranspose", c(2, 3, 2), i64([2, 0, 1]))
row("Fill", [2, 3], r())
row("Range", np.array(0.3), np.array(2.0), np.array(0.5))
row("BroadcastTo", r(3, 1), [2, 3, 2])
row("Tile", r(2, 3), i64([3, 2]))
row("Tile", r(2, 1, 2, 1, 2), [1, 2, 2, 2, 2])
row("Pack", [r(2, 3), r(2, 3)], axis=-1)
row("Unpack", r(2, 3), num=3, axis=-1)
row("Unpack", r(2, 3), num=2, outputs=[1])
row("ConcatV2", [r(2, 1), r(2, 2), r(2, 3)], -1)
row("Concat", 0, [r(1, 2), r(2, 2)])
row("Split", -1, r(2, 4), num_split=2)
row("SplitV", r(2, 4), [1, -1], 1, num_split=2, outputs=[1])
row("Slice", r(3, 4), i64([1, 1]), i64([-1, 2]))
row("StridedSlice", r(4, 5), [3, 1], [0, 5], [-2, 2])
MASKS = {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4}
row("StridedSlice", r(2, 3), i64([0, 0, -1]), i64([0, 0, 0]), i64([1, 1, 1]), **MASKS)
row("StridedSliceGrad", [4, 3], [1], [0], [2], r(2, 3), end_mask=1)
row("TensorStridedSliceUpdate", r(4, 3), [1], [4], [2], r(2, 3))
row("Pad", r(2, 3), [[1, 0], [2, 1]])
row("PadV2", r(2, 3), i64([[0, 0], [2, 1]]), r())
for mode in ("REFLECT", "SYMMETRIC"):
    row("MirrorPad", r(2, 3), [[1, 0], [2, 1]], mode=mode)
row("MirrorPadGrad", r(3, 6), [[1, 0], [2, 1]], mode="REFLECT")
row("Reverse", r(2, 3), [False, True])
row("ReverseV2", r(2, 3), [-1])
row("ReverseSequence", r(3, 2), i64([2, 3]), seq_dim=0, batch_dim=1)
row("Roll", r(3, 4), [1, -3], [0, -1])
row("SpaceToDepth", r(1, 2, 4, 2), block_size=2)
row("DepthToSpace", r(1, 2, 1, 8), block_size=2)
row("SpaceToBatch", r(1, 3, 2, 1), [[1, 0], [0, 2]], block_size=2)
row("BatchToSpace", r(4, 2, 2, 1), [[1, 0], [0, 2]], block_size=2)
row("SpaceToBatchND", r(2, 5, 1), [3], [[1, 0]])
row("BatchToSpaceND", r(6, 2, 1), [3], [[1, 0]])
row("Diag", r(2, 2))
row("DiagPart", r(3, 3))
row("MatrixBandPart", r(2, 3, 4), 1, 0)
row("MatrixDiag MatrixDiagPart", r(2, 3, 2))
row("MatrixSetDiag", r(2, 3, 2), r(2, 2))
for version, align in [("V2", {}), ("V3", {"align": "RIGHT_LEFT"})]:
    row("MatrixDiag" + version, r(2, 3, 3), [-1, 1], 3, 3, r(), modes=UNMIXED + " batch", **align)
    row("MatrixDiagPart" + version, r(2, 3, 4), [-1, 2], r(), **align)
    row("MatrixSetDiag" + version, r(3, 3), r(3, 3), [-1, 1], modes=UNMIXED, **align)
row("MatrixDiagV3", r(2), 1, -1, -1, r(), modes=UNMIXED)

# --- Gathering and scattering ---

row("Gather", r(4, 2), [[3, 0], [3, 1]])
row("GatherV2", r(4, 2), [3, 0, 3], 0)
row("GatherV2", r(4, 2), 1, -2)
row("GatherV2", r(2, 4, 2), i64([[3, 0], [3, 1]]), 1)
row("GatherV2", r(2, 4), [3, 3], -1)
row("GatherV2", r(2, 3, 4, 2), [[3, 0, 3], [1, 1, 2]], 2, batch_dims=1)
row("GatherV2", r(2, 4), [[3, 0, 3], [1, 1, 2]], 1, batch_dims=-1)
PLACES = [[2, 1], [0, 0], [2, 1]]
row("GatherNd", r(3, 2, 2), i64(PLACES))
row("ScatterNd", PLACES, r(3, 2), [3, 2, 2])
row("TensorScatterAdd TensorScatterSub ScatterNdNonAliasingAdd", r(3, 2), PLACES, r(3))
row("TensorScatterUpdate TensorScatterMax TensorScatterMin", r(3, 2, 2), PLACES, r(3, 2))
row("SparseToDense", [[0, 1], [2, 0]], [3, 2], r(2), r())
row("SparseToDense", [0, 2], [4], r(), r())
row("OneHot", [[0, 2], [-1, 1]], 3, r(), r(), axis=1)
row("TopKV2", r(2, 2, 4), 2)
row("TopKV2", r(4), 3)
row("NthElement", r(2, 4), 1, reverse=True)
row("DynamicPartition", r(2, 2, 3), [[1, 0], [1, 1]], num_partitions=3)
row("DynamicStitch", [np.int32([[2], [0]]), np.int32([1, 2])], [r(2, 1, 2), r(2, 2)])
row("ParallelDynamicStitch", [np.int32([2, 0]), np.array(1, np.int32)], [r(2, 2), r(2)])

# --- Products and linear algebra ---

for a, b in [(False, False), (True, False), (False, True), (True, True)]:
    first, second = (3, 2) if a else (2, 3), (4, 3) if b else (3, 4)
    row("MatMul", c(*first), c(*second), transpose_a=a, transpose_b=b)
    row("BatchMatMulV2", c(2, 1, *first), c(3, *second), adj_x=a, adj_y=b)
    row("BatchMatMulV2", r(2, *first), r(*second), adj_x=a, adj_y=b)
row("MatMul", r(2, 3), r(3, 4))
row("BatchMatMul", r(2, 2, 3), r(2, 3, 2))
row("BatchMatMulV3", r(2, 3), r(2, 3, 2), Tout=dtypes.float64)
row("Cross", r(2, 3), r(2, 3))
for equation, *shapes in [
    ("ab,bc->ca", (2, 3), (3, 4)),
    ("abd,bc->c", (2, 3, 2), (3, 4)),
    ("...ab,...bc->...ac", (2, 1, 2, 3), (3, 3, 2)),
    ("a...b,b...->...a", (2, 1, 3), (3, 2, 2)),
    ("...a,ab->b...", (2, 2, 3), (3, 2)),
    ("aab->b", (2, 2, 3)),
    ("aab,a->ab", (2, 2, 3), (2,)),
    ("a...b->...", (2, 3, 2)),
    ("a,b->", (2,), (3,)),
]:
    row("Einsum", [r(*shape) for shape in shapes], equation=equation)
row("Einsum", [c(2, 3), c(3)], equation="ab,b->a")
for x in (r, c):
    row("MatrixDeterminant LogMatrixDeterminant MatrixSquareRoot", regular(x(2, 3, 3)))
    row("Cholesky", regular(x(2, 3, 3)), via=lambda a: apply("Cholesky", a @ adjoint(a)))
    for flip in (False, True):
        row("MatrixInverse", regular(x(2, 3, 3)), adjoint=flip)
        row("MatrixSolve", regular(x(2, 3, 3)), x(2, 3, 2), adjoint=flip)
        for low in (True, False):
            sides = {"adjoint": flip, "lower": low}
            row("MatrixTriangularSolve", regular(x(3, 3)), x(2, 3, 2), **sides)
    row("BandedTriangularSolve", x(2, 2, 4) + 5, x(2, 4, 2), lower=x is r, adjoint=x is c)
    row("TridiagonalMatMul", x(2, 1, 3), x(2, 1, 3), x(2, 1, 3), x(2, 3, 2))
    row("TridiagonalSolve", x(2, 3, 4) + np.array([[0], [8], [0]]), x(2, 4, 2))
    for shape in [(4, 2), (2, 2, 3)]:
        row("MatrixSolveLs", x(*shape), x(*shape[:-1], 2), np.array(0.5))
        row("Qr", x(*shape))
        row("Svd", x(*shape), compute_uv=False, outputs=[0])
    row("SelfAdjointEigV2", x(2, 3, 3), compute_v=False, outputs=[0])
row("BandedTriangularSolve", r(1, 3) + 5, r(3, 2))
row("MatrixSolveLs", r(4, 2), r(4, 2), 0.0, fast=False)
row("MatrixSolveLs", r(2, 4), r(2, 2), 0.0, fast=False)
row("Qr", r(4, 2), full_matrices=True, outputs=[1])
row("Svd", r(4, 2), full_matrices=True, outputs=[0])
row("Svd", r(2, 4, 2))
row("Svd", r(2, 3))
row("SelfAdjointEigV2", r(2, 3, 3))


def phase_free(op, left, right, **attrs):
    """A function of a decomposition that is blind to the phase of each vector."""

    def results(a):
        parts = apply(op, a, **attrs)
        return parts[0], (parts[left] * np.array([1.0, 2.0, 4.0])) @ adjoint(parts[right])

    return results


row("Svd", c(4, 3), via=phase_free("Svd", 1, 2))
row("SelfAdjointEigV2", c(3, 3), via=phase_free("SelfAdjointEigV2", 1, 1))
row("Eig", c(3, 3), via=phase_free("Eig", 1, 1, Tout=dtypes.complex128))
SPREAD = r(3, 3) / 4 + np.diag([1, 4, 9])
row("Eig", SPREAD, Tout=dtypes.complex128, compute_v=False, outputs=[0])

# --- Fourier transforms ---

row("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", c(2, 3, 2, 4))
for end, lengths in [("", [4]), ("", [5]), ("", [3]), ("2D", [3, 4]), ("3D", [2, 2, 5])]:
    row("RFFT" + end, r(2, 3, 5), lengths, Tcomplex=dtypes.complex128)
    row("IRFFT" + end, c(2, 3, 3), lengths, Treal=dtypes.float64)

# --- Convolutions and pooling ---

EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}
ONES, DILATED = [1, 1, 1, 1], [1, 2, 3, 1]
for options in [{"padding": "SAME"}, {"padding": "VALID"}, EXPLICIT]:
    row(
        "Conv2D DepthwiseConv2dNative",
        r(2, 5, 4, 2),
        r(3, 2, 2, 3),
        strides=[1, 2, 2, 1],
        **options,
    )
    row("Conv2D", r(2, 6, 5, 2), r(3, 2, 2, 3), strides=ONES, dilations=DILATED, **options)
    row("Conv2D", r(1, 8, 7, 1), r(2, 2, 1, 2), strides=[1, 3, 2, 1], dilations=DILATED, **options)
    row("MaxPool", r(2, 5, 4, 2), ksize=[1, 3, 2, 1], strides=[1, 2, 1, 1], **options)
row("Conv2D", r(2, 3, 3, 4), r(2, 2, 2, 6), strides=ONES, padding="SAME", modes="static")
FLAT = {"strides": [1, 2, 2, 1], "padding": "SAME"}
row("Conv2DBackpropInput", [1, 4, 3, 2], r(2, 2, 2, 3), r(1, 2, 2, 3), **FLAT)
row("Conv2DBackpropFilter", r(1, 4, 3, 2), [2, 2, 2, 3], r(1, 2, 2, 3), **FLAT)
row("DepthwiseConv2dNativeBackpropInput", [1, 4, 3, 2], r(2, 2, 2, 2), r(1, 2, 2, 4), **FLAT)
row("DepthwiseConv2dNativeBackpropFilter", r(1, 4, 3, 2), [2, 2, 2, 2], r(1, 2, 2, 4), **FLAT)
SOLID = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
VOLUME, POOLED = (1, 4, 2, 3, 2), (1, 2, 2, 2, 2)
row("Conv3D", r(*VOLUME), r(2, 2, 2, 2, 3), **SOLID)
row("Conv3DBackpropInputV2", list(VOLUME), r(2, 2, 2, 2, 2), r(*POOLED), **SOLID)
row("Conv3DBackpropFilterV2", r(*VOLUME), [2, 2, 2, 2, 2], r(*POOLED), **SOLID)
row("Conv2D", f(2, 5, 4, 2), f(2, 2, 2, 2), strides=ONES, padding="SAME", dilations=DILATED)
COMPILED = {"padding": "SAME", "jit": True, "modes": "batch"}
row(
    "DepthwiseConv2dNative",
    r(1, 5, 4, 2),
    r(2, 2, 2, 2),
    strides=ONES,
    dilations=DILATED,
    **COMPILED,
)
row("Conv3D", r(*VOLUME), r(2, 1, 2, 2, 1), strides=[1] * 5, dilations=[1, 2, 1, 2, 1], **COMPILED)
FIRST = {"data_format": "NCHW", "dilations": [1, 1, 2, 3], **COMPILED}
row("Conv2D", r(1, 2, 5, 4), r(2, 2, 2, 3), strides=[1, 1, 2, 1], **FIRST)
WINDOW, BOX = {"ksize": [1, 3, 2, 1], **FLAT}, {"ksize": [1, 2, 2, 3, 1], **SOLID}
row("AvgPool MaxPoolWithArgmax", r(2, 4, 3, 2), **WINDOW)
row("AvgPoolGrad", [1, 4, 3, 2], r(1, 2, 2, 2), **WINDOW)
row("AvgPool3D MaxPool3D", f(*VOLUME), **BOX)
row("AvgPool3DGrad", list(VOLUME), f(*POOLED), **BOX)
row("MaxPoolV2", r(2, 4, 3, 2), [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME")


def at_maxima(op, pool, *window, **attrs):
    return lambda x, g: apply(op, x, apply(pool, x, *window, **attrs), g, *window, **attrs)


for op, shape in [("MaxPoolGrad", (1, 2, 2, 2)), ("MaxPoolGradGrad", (1, 4, 3, 2))]:
    row(op, f(1, 4, 3, 2), f(*shape), via=at_maxima(op, "MaxPool", **WINDOW))
    moving = at_maxima(op + "V2", "MaxPoolV2", [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME")
    row(op + "V2", f(1, 4, 3, 2), f(*shape), via=moving)
for op, shape in [("MaxPool3DGrad", POOLED), ("MaxPool3DGradGrad", VOLUME)]:
    row(op, f(*VOLUME), f(*shape), via=at_maxima(op, "MaxPool3D", **BOX))
for overlapping in (False, True):
    cells = {"pooling_ratio": [1.0, 1.5, 1.7, 1.0], "deterministic": True, "seed": 1, "seed2": 2}
    row("FractionalAvgPool FractionalMaxPool", r(2, 5, 6, 2), overlapping=overlapping, **cells)
row(
    "FractionalMaxPoolGrad",
    r(1, 3, 3, 1),
    r(1, 2, 1, 1),
    via=lambda x, g: apply(
        "FractionalMaxPoolGrad",
        x,
        apply(
            "ConcatV2", [apply("Max", y, (1, 2), keep_dims=True) for y in (x[:, :1], x[:, 1:])], 1
        ),
        *(g, i64([0, 1, 3]), i64([0, 3])),
    ),
)
row("ExtractImagePatches", r(2, 5, 4, 2), ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1], **FLAT)
row("ExtractVolumePatches", r(*VOLUME), ksizes=[1, 2, 2, 3, 1], modes="static batch", **SOLID)
row("Dilation2D", r(2, 4, 3, 2), r(2, 2, 2) * 0.77, rates=ONES, second=False, **FLAT)
row("Dilation2D", r(2, 4, 3, 2), (r(2, 2, 2) * 0.77).tolist(), rates=ONES, modes="sizes", **FLAT)
SHAPED = {"rates": [1, 2, 1, 1], "modes": "static", **FLAT}
row("Dilation2D", r(2, 4, 3, 2), r(2, 2, 2) * 0.77, **SHAPED)
row(
    "Dilation2DBackpropInput Dilation2DBackpropFilter",
    r(1, 4, 3, 2),
    r(2, 2, 2) * 0.77,
    r(1, 2, 2, 2),
    **SHAPED,
)

# --- Normalization ---

LOCAL = {"depth_radius": 1, "bias": 1.5, "alpha": 0.5, "beta": 0.75}
row("LRN", f(1, 2, 2, 4), **LOCAL)
row("LRNGrad", f(1, 1, 2, 4), f(1, 1, 2, 4), f(1, 1, 2, 4), **LOCAL)
for training in (True, False):
    operands = f(2, 3, 2, 3), f(3), f(3), f(3), pos(3).astype(np.float32)
    norm = {"is_training": training, "epsilon": 0.1}
    row("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", *operands, outputs=[0], **norm)
    row("FusedBatchNormV3", *operands, outputs=[0], data_format="NCHW", **norm)
    row("FusedBatchNormV3", *operands, outputs=[0, 1, 2], exponential_avg_factor=0.25, **norm)
row("FusedBatchNormV3", f(*VOLUME), f(2), f(2), [], [], outputs=[0, 2], data_format="NDHWC")
row("FusedBatchNormV3", f(2, 1, 2, 2), f(2), f(2), [0.0, 1.0], [1.0, 2.0], outputs=[0], **norm)


def norm_backward(version):
    def results(dy, x, scale):
        saved = apply("FusedBatchNorm" + version, x, scale, scale, [], [])[3:]
        return apply("FusedBatchNormGrad" + version, dy, x, scale, *saved)[:3]

    return results


for version in ("", "V2", "V3"):
    row(
        "FusedBatchNormGrad" + version,
        f(2, 1, 3, 2),
        f(2, 1, 3, 2),
        f(2),
        via=norm_backward(version),
    )

# --- Images ---

for grid in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
    row("ResizeBilinear ResizeBicubic ResizeNearestNeighbor", f(2, 3, 4, 2), [5, 3], **grid)
row("ResizeNearestNeighbor", f(2, 2, 3, 2), [6, 6], half_pixel_centers=True)
row("ResizeNearestNeighbor", f(1, 2, 3, 1), [4, 9])
row("ResizeBilinear", r(1, 2, 2, 1), [3, 3])
row("ResizeArea", f(2, 5, 2, 2), [3, 3])
row("ResizeArea", f(1, 5, 4, 1), [3, 3], align_corners=True)
row("ResizeBilinearGrad ResizeBicubicGrad", f(1, 5, 3, 2), f(1, 3, 4, 2), half_pixel_centers=True)
row("ResizeNearestNeighborGrad", f(1, 5, 3, 2), [3, 4])
MOTION = [1.5, 0.7], [0.3, -0.2]
row("ScaleAndTranslate", f(1, 3, 4, 2), [5, 3], *MOTION, kernel_type="triangle")
row("ScaleAndTranslateGrad", f(1, 5, 3, 2), f(1, 3, 4, 2), *MOTION, antialias=False)
BOXES = np.array([[0.1, 0.2, 0.7, 0.9], [0.9, -0.3, 0.2, 0.6]], np.float32)
row("CropAndResize", f(2, 4, 3, 2), BOXES, [1, 1], [2, 3], extrapolation_value=2.0)
row("CropAndResize", f(2, 4, 3, 2), BOXES, [1, 0], [1, 2], method="nearest")
row("CropAndResizeGradImage", f(2, 2, 3, 1), BOXES, [1, 0], [2, 4, 3, 1], T=dtypes.float32)
row("CropAndResizeGradBoxes", f(2, 1, 3, 1), f(2, 4, 3, 1), BOXES, [1, 0])
row("AdjustContrastv2", f(2, 2, 3, 2), f())
row("RGBToHSV HSVToRGB", unit(7, 3))

# --- Sparse and ragged tensors ---

AT, SIZE = i64([[0, 0], [0, 2], [2, 1], [2, 2]]), i64([3, 4])
row("SparseReorder", AT[::-1], r(4), SIZE)
row("SparseSlice", AT, r(4), SIZE, i64([0, 1]), i64([3, 2]))
row("SparseFillEmptyRows", AT, r(4), SIZE, r())
row("RaggedFillEmptyRows", i64([0, 0, 2]), r(3), i64(4), r())
row("SparseSoftmax", AT, r(4), SIZE)
row("SparseReduceSum", AT, r(4), SIZE, [-2])
row("SparseTensorDenseAdd", AT, r(4), SIZE, r(3, 4))
row("SparseAdd", AT, r(4), SIZE, i64([[0, 2], [1, 1]]), r(2), SIZE, np.float64(0))
row("SparseTensorDenseMatMul", AT, c(4), SIZE, c(4, 2))
row("SparseTensorDenseMatMul", AT, c(4), SIZE, c(2, 3), adjoint_a=True, adjoint_b=True)
for shape in [(3, 1), (4,)]:
    row("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", AT, r(4), SIZE, pos(*shape))
SPLITS = [i64([0, 2, 2, 5])]
row("RaggedGather", SPLITS, r(5, 2), [2, 0, 2], OUTPUT_RAGGED_RANK=1)
row("RaggedTensorToSparse", SPLITS, r(5, 2))
row(
    "RaggedTensorToTensor",
    i64([3, 2, 2]),
    r(5, 2),
    r(2),
    SPLITS,
    row_partition_types=["ROW_SPLITS"],
)

# --- Tensor lists ---

DOUBLES = {"element_dtype": dtypes.float64}


def listed(x):
    return apply("TensorListFromTensor", x, [2])


def stacked(items):
    return apply("TensorListStack", items, [2], **DOUBLES)


def on_list(op, *operands, **attrs):
    return lambda x: apply(op, listed(x), *operands, **attrs)


row("TensorListGetItem", r(3, 2), via=on_list("TensorListGetItem", 1, [2], **DOUBLES))
row("TensorListGather", r(3, 2), via=on_list("TensorListGather", [2, 0, 2], [2], **DOUBLES))
row("TensorListConcat", r(3, 2), via=on_list("TensorListConcat", element_shape=(2,), **DOUBLES))
row("TensorListConcatV2", r(3, 2), via=on_list("TensorListConcatV2", [2], i64([]), **DOUBLES))
for length in (2, 4):
    resized = on_list("TensorListResize", length)
    row("TensorListResize", r(3, 2), via=lambda x, resized=resized: stacked(resized(x)))
for index in (1, 4):
    row(
        "TensorListSetItem",
        *(r(3, 2), index, r(2)),
        via=lambda x, i, item, grow=index > 2: stacked(
            apply("TensorListSetItem", listed(x), i, item, resize_if_index_out_of_bounds=grow)
        ),
    )
row("TensorListScatter", r(2, 2), via=lambda x: stacked(apply("TensorListScatter", x, [2, 0], [2])))
row(
    "TensorListScatterV2",
    r(2, 2),
    via=lambda x: stacked(apply("TensorListScatterV2", x, [2, 0], [2], 4)),
)
row(
    "TensorListScatterIntoExistingList",
    *(r(3, 2), r(2, 2)),
    via=lambda x, y: stacked(apply("TensorListScatterIntoExistingList", listed(x), y, [3, 0])),
)
row(
    "TensorListSplit",
    r(5),
    via=lambda x: apply(
        "TensorListGetItem", apply("TensorListSplit", x, [-1], i64([2, 3])), 1, [3], **DOUBLES
    ),
)

# --- Conventions ---

QUANTIZED = {"estimate": True, "num_bits": 4}
row("FakeQuantWithMinMaxArgs", f(8), min=-1.0, max=1.0, **QUANTIZED)
row("FakeQuantWithMinMaxVars", f(8), -unit().astype("f"), unit().astype("f"), **QUANTIZED)
LIMITS = -unit(2).astype("f"), unit(2).astype("f")
row("FakeQuantWithMinMaxVarsPerChannel", f(4, 2), *LIMITS, narrow_range=True, **QUANTIZED)
row(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV4",
    f(8),
    -1.0,
    1.0,
    range_given=True,
    **QUANTIZED,
)
row("QuantizeAndDequantizeV3", f(8), -1.0, 1.0, 4, estimate=True)
row("StatelessRandomGammaV2", [2, 3], [1, 2], pos(3), estimate=True, second=False)
COUNTER = np.array([1], np.uint64), np.array([2, 3], np.uint64), 1
row("StatelessRandomGammaV3", [2, 3], *COUNTER, pos(3), estimate=True, second=False)
