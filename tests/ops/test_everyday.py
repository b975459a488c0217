"""Each everyday op against TensorFlow's function of the same name."""

import inspect

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nest, ops
from tfmonad.data import compatible

RNG = np.random.default_rng(1)


def uniform(*shape):
    return RNG.uniform(0.1, 0.9, shape).astype(np.float32)


def ints(items):
    return np.array(items, np.int32)


P, Q, ROW, CUBE, PHOTO = (
    uniform(3, 4),
    uniform(3, 4),
    uniform(4),
    uniform(2, 3, 4),
    uniform(2, 4, 6, 4),
)
S = (P - 0.5) * 8
SQUARE = uniform(2, 3, 3) + 2 * np.eye(3, dtype=np.float32)
SYMMETRIC = SQUARE @ SQUARE.mT
C = (CUBE + 1j * uniform(2, 3, 4)).astype(np.complex64)
N, HEADS = ints([[7, -3, 2, 2], [4, 9, -8, 0]]), P > 0.5
TEXT = np.array([[b" aB", b"c1 "], [b"\xc3\xa9", b"xyz"]], object)
PIXELS = (PHOTO[0, ..., :3] * 255).astype(np.uint8)
WILD = np.array([[-np.inf, -np.inf], [np.inf, 1], [1000, 1000], [np.nan, 0]], np.float32)


def cases(names, *args, **kwargs):
    return [(name, args, kwargs) for name in names.split()]


CASES = [
    *cases("sqrt rsqrt log log1p asin acos atanh erfinv ndtri lgamma digamma reciprocal", P),
    *cases("abs negative sign square floor ceil round exp expm1 sin cos tan atan sinh cosh", S),
    *cases("tanh asinh erf erfc bessel_i0e bessel_i1e relu relu6 elu selu softplus softsign", S),
    *cases("sigmoid log_sigmoid leaky_relu silu swish gelu softmax log_softmax identity", S),
    *cases("stop_gradient zeros_like ones_like shape size rank transpose convert_to_tensor", S),
    *cases("real imag conj angle argmax argmin sort argsort cumsum cumprod top_k unstack", S),
    *cases("cumulative_logsumexp l2_normalize norm diag count_nonzero", S),
    *cases("acosh", P + 1),
    *cases("abs negative sign square round invert sort argsort reduce_mean count_nonzero", N),
    *cases("is_nan is_inf is_finite", WILD),
    *cases("reduce_logsumexp", WILD, 1),
    *cases("gelu", S, approximate=True),
    *cases("silu", S, 2.0),
    *cases("leaky_relu", S, alpha=0.5),
    *cases("softmax log_softmax argmax argmin sort argsort expand_dims", CUBE * 30, axis=1),
    *cases("sort argsort", N, 0, "DESCENDING"),
    *cases("add subtract multiply divide truediv maximum minimum squared_difference pow", P, ROW),
    *cases("atan2 xlogy xlog1py xdivy divide_no_nan multiply_no_nan igamma igammac complex", P, Q),
    *cases("add divide floordiv floormod mod truncatediv truncatemod bitwise_and", N, ints(3)),
    *cases("bitwise_or bitwise_xor left_shift right_shift equal not_equal less", N, ints(2)),
    *cases("less_equal greater greater_equal", N, 2),
    *cases("logical_and logical_or logical_xor", HEADS, HEADS[0]),
    *cases("logical_not reduce_any reduce_all where", HEADS),
    *cases("zeta polygamma", np.full_like(P, 2), Q),
    *cases("betainc", P, Q, P),
    *cases("clip_by_value", S, -1, ROW),
    *cases("clip_by_norm", S, 4.0, axes=[1]),
    *cases("add_n stack global_norm", [P, Q, S]),
    *cases("concat stack", [P, Q], axis=-1),
    *cases("concat", [P], 0),
    *[
        case
        for options in ({}, {"axis": -1}, {"axis": [0, 2], "keepdims": True}, {"axis": []})
        for kind in ["sum", "mean", "prod", "max", "min", "logsumexp", "variance", "std"]
        for case in cases(f"reduce_{kind}", CUBE, **options)
    ],
    *cases("reduce_sum reduce_logsumexp", CUBE, ints([2, 0])),
    *cases("reduce_variance abs real imag conj angle fft ifft fft2d ifft2d l2_normalize", C),
    *cases("cumsum cumprod", P, 1, exclusive=True, reverse=True),
    *cases("cast", S, np.int8),
    *cases("bitcast", S, np.uint16),
    *cases("constant", [1, 2, 3, 4], np.float64, [2, 2]),
    *cases("zeros ones", ints([2, 3]), np.int8),
    *cases("fill", [2, ints(3)], 1.5),
    *cases("range", 5),
    *cases("range", 1, 0, -0.25),
    *cases("range", ints(7), dtype=np.float64),
    *cases("linspace", ROW, ROW * 3, 4),
    *cases("linspace", 0.1, 0.7, 1),
    *cases("linspace", ROW, 0.7, ints(3), axis=-1),
    *cases("meshgrid", ROW, ROW[:2], ROW[:3]),
    *cases("meshgrid", ROW, ROW[:2], indexing="ij"),
    *cases("eye", 3),
    *cases("eye", 2, 3, ints([2]), np.int32),
    *cases("one_hot", N, 5),
    *cases("one_hot", N, ints(5), 3, -1, axis=0),
    *cases("sequence_mask", ints([[1, 3], [0, 2]]), 4, np.float32),
    *cases("sequence_mask", ints([1, 3])),
    *cases("reshape", CUBE, [ints(4), -1]),
    *cases("ensure_shape", CUBE, [2, None, 4]),
    *cases("transpose", C, [2, 0, 1], conjugate=True),
    *cases("moveaxis", CUBE, -1, 0),
    *cases("squeeze", CUBE[:1, :, :1], 2),
    *cases("squeeze", CUBE[:1, :, :1]),
    *cases("broadcast_to tile", P[:1], [3, 4]),
    *cases("broadcast_dynamic_shape", [3, 1], [4]),
    *cases("split", P, 2, axis=1),
    *cases("split", P, [1, -1]),
    *cases("slice", P, [1, 0], [-1, 2]),
    *cases("repeat", P, 2),
    *cases("repeat", P, ints(2), axis=-1),
    *cases("repeat", P, ints([2, 0, 1]), axis=0),
    *cases("pad", P, [[1, 0], [2, 1]]),
    *cases("pad", P, [[1, 0], [2, 1]], "symmetric"),
    *cases("pad", TEXT, [[1, 0], [0, 1]], constant_values="?"),
    *cases("reverse", CUBE, [0, -1]),
    *cases("reverse_sequence", P, ints([2, 4, 0]), 1, 0),
    *cases("roll", P, [1, -1], [0, 1]),
    *cases("gather", P, ints([[2, 0], [1, 1]]), axis=-1),
    *cases("gather", CUBE, ints([[2], [0]]), batch_dims=1),
    *cases("gather", P, ints([[3], [0], [1]]), axis=1, batch_dims=-1),
    *cases("gather_nd", CUBE, ints([[1, 2], [0, 0]])),
    *cases("gather_nd", CUBE, ints([[[2], [1]], [[0], [0]]]), batch_dims=1),
    *cases("where", HEADS, ROW, 0.0),
    *cases("boolean_mask", CUBE, HEADS, axis=1),
    *cases("scatter_nd", ints([[2], [0], [2]]), P, [5, 4]),
    *[
        case
        for kind in ("update", "add", "sub", "max", "min")
        for case in cases(f"tensor_scatter_nd_{kind}", P, ints([[2], [0]]), Q[:2])
    ],
    *cases("dynamic_partition", P, ints([1, 0, 1]), 2),
    *cases("dynamic_stitch", [ints([1]), ints([2, 0])], [P[:1], Q[:2]]),
    *cases("in_top_k", ints([0, 1, 3]), P, 2),
    *cases("searchsorted", np.sort(CUBE), CUBE[..., :2], "right"),
    *cases("searchsorted", np.sort(ROW), Q[0]),
    *cases("unique unique_with_counts", N[0]),
    *cases("invert_permutation bincount", ints([2, 0, 1])),
    *cases("bincount", ints([2, 0, 2, 7]), ROW, minlength=4, maxlength=4),
    *cases("segment_sum segment_mean segment_prod segment_max segment_min", P, ints([0, 0, 2])),
    *[
        case
        for kind in ("sum", "mean", "prod", "max", "min")
        for case in cases(f"unsorted_segment_{kind}", P, ints([2, 0, 2]), 4)
    ],
    *cases("matmul", CUBE, P.T),
    *cases("matmul", P, Q, transpose_a=True),
    *cases("matmul", C, C, transpose_b=True),
    *cases("matmul", C[0], C[1], adjoint_a=True),
    *cases("matvec", CUBE, P[:2]),
    *cases("cross", P.T, Q.T),
    *cases("einsum", "...ij, kj", CUBE, P),
    *cases("einsum", "bij,kj,kl,l->bi", CUBE, P, Q, ROW),
    *cases("einsum", "bii->b", SQUARE),
    *cases("tensordot", CUBE, P, 2),
    *cases("tensordot", CUBE, P, [[-1], [1]]),
    *cases("tensordot", ROW, P, 0),
    *cases("matrix_transpose diag_part trace inv det slogdet qr svd", SQUARE),
    *cases("cholesky eigh eigvalsh", SYMMETRIC),
    *cases("svd", C, compute_uv=False),
    *cases("set_diag", SQUARE, CUBE[..., 0]),
    *cases("band_part", SQUARE, 0, 1),
    *cases("solve triangular_solve cholesky_solve lstsq", SQUARE, CUBE),
    *[case for p in (1, 2, 3, np.inf) for case in cases("norm", S, p, axis=1)],
    *[case for p in ("fro", 1, 2, np.inf) for case in cases("norm", CUBE, p, (2, 0), True)],
    *cases("rfft rfft2d", CUBE),
    *cases("irfft irfft2d", C),
    *cases("rfft", CUBE, [9]),
    *cases("irfft", C, [9]),
    *cases("rfft2d", CUBE, [2, 6]),
    *cases("string_lower string_upper string_strip string_length encode_base64 reduce_join", TEXT),
    *cases("reduce_join", TEXT, 0, separator=", "),
    *cases("string_join", [TEXT, TEXT], "-"),
    *cases("string_split", np.array(b"a,b,,c", object), ","),
    *cases("substr", TEXT, 0, 1, unit="UTF8_CHAR"),
    *cases("regex_replace", TEXT, "[a-z]", "_", replace_global=False),
    *cases("regex_full_match", TEXT, "x.*"),
    *cases("string_to_hash_bucket_fast", TEXT, 10),
    *cases("as_string", S, precision=1, width=6),
    *cases("string_to_number", ["1", "-20"], np.int64),
    *cases("decode_base64", ["aGk"]),
    *cases("decode_raw", ["abcd"], np.int16),
    *cases("decode_csv", ["1,", "2,b"], [0.0, "a"]),
    *[
        case
        for method in ("bilinear", "nearest", "bicubic", "area")
        for case in cases("resize", PHOTO, [3, 9], method)
    ],
    *cases("resize", PIXELS, [8, 2]),
    *cases("flip_left_right flip_up_down", PHOTO),
    *cases("space_to_depth depth_to_space", PHOTO, 2),
    *cases("encode_png encode_jpeg", PIXELS),
    *cases("check_numerics", P, "fine"),
]
# Their shapes depend on values that are not followed while building.
DYNAMIC = [
    "where",
    "boolean_mask",
    "unique",
    "unique_with_counts",
    "bincount",
    "dynamic_partition",
    "string_split",
    "decode_raw",
    "sequence_mask",
    "segment_sum",
    "segment_mean",
    "segment_prod",
    "segment_max",
    "segment_min",
]
# It needs a size while building, to count its outputs.
NEED_SIZES = ["unstack"]
table = pytest.mark.parametrize(("name", "args", "kwargs"), CASES, ids=[c[0] for c in CASES])


def oracle(tf, name):
    homes = [tf.math, tf, tf.nn, tf.linalg, tf.signal, tf.bitwise, tf.strings, tf.io, tf.image]
    found = (
        getattr(home, spelling, None)
        for spelling in (name, name.removeprefix("string_"))
        for home in (
            [tf.strings] if "string_" in name else [*homes, tf.debugging, tf.experimental.numpy]
        )
    )
    return next(function for function in found if function)


def check(tensors, values, expected):
    for tensor, value, theirs in zip(*map(nest.leaves, (tensors, values, expected)), strict=True):
        assert tensor.kind is tm.Expr
        assert np.shape(value) == tuple(theirs.shape)
        assert compatible(tensor.shape, np.shape(value))
        # For real results, TensorFlow's composite functions at times keep a complex dtype.
        assert tensor.dtype == theirs.dtype or tensor.dtype == theirs.dtype.real_dtype
        if tensor.dtype.is_inexact:
            np.testing.assert_allclose(value, theirs.numpy(), rtol=2e-5, atol=2e-6)
        else:
            np.testing.assert_array_equal(value, theirs.numpy())


@table
def test_on_data(tf, name, args, kwargs):
    tensors = getattr(ops, name)(*args, **kwargs, name="result")
    values = tm.evaluate(tensors)
    check(tensors, values, oracle(tf, name)(*args, **kwargs))
    assert {x.node_name for x in nest.leaves(tm.eval_build(tm.render(tensors)))} == {"result"}
    if name not in DYNAMIC:
        assert [x.shape for x in nest.leaves(tensors)] == list(map(np.shape, nest.leaves(values)))


@table
def test_on_tensors_of_unknown_sizes(tf, tf_session, name, args, kwargs):
    feeds = {}

    def hidden(x):
        if not isinstance(x, np.ndarray) or name in NEED_SIZES:
            return x
        tensor = tf_session.perform(tm.placeholder(x.dtype, [None] * x.ndim))
        feeds[tensor] = x
        return tensor

    tensors = getattr(ops, name)(*nest.map_leaves(hidden, args), **kwargs)
    check(tensors, tf_session.perform(tm.run(tensors, feeds)), oracle(tf, name)(*args, **kwargs))


def test_every_op_takes_a_name_and_is_tested():
    functions = {n for n in ops.__all__ if inspect.isfunction(getattr(ops, n))} - {"graph_function"}
    assert all("name" in inspect.signature(getattr(ops, n)).parameters for n in functions)
    untested = functions - {case[0] for case in CASES}
    elsewhere = ("random_", "truncated_", "assert_", "parse_", "decode_png", "decode_jpeg")
    assert {name for name in untested if not name.startswith(elsewhere)} == set()
