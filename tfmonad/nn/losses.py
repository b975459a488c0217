"""Cross entropies. They take logits, so that no probability is rounded to 0 or 1 on the way."""

from tfmonad import ops
from tfmonad.data import compatible, is_static
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply
from tfmonad.nn.operands import as_matrix, floats, from_matrix, integers, wide
from tfmonad.ops.arguments import named
from tfmonad.ops.array import cast


def _alike(what: str, labels: TensorLike, logits: TensorLike) -> tuple[AnyTensor, AnyTensor]:
    """Labels and logits of one dtype and shape. Broadcasting them would hide a slip."""
    dtype = labels.dtype if isinstance(labels, Tensor) and not isinstance(logits, Tensor) else None
    x = floats(f"{what}: logits", logits, dtype)
    hint = " For class numbers, use sparse_softmax_cross_entropy_with_logits." * ("soft" in what)
    shape = labels.shape if isinstance(labels, Tensor) else floats(what, labels, x.dtype).shape
    if not compatible(shape, x.shape):
        raise BuildError(
            f"{what}: the labels have shape {list(shape or ())}, but the logits are {x.spec}. "
            f"They must have one shape.{hint}"
        )
    z = floats(f"{what}: labels", labels, x.dtype)
    if x.shape is not None and not is_static(z.shape) and z.shape != x.shape:
        z = apply("EnsureShape", z, shape=x.shape)
    return z, x


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: int = -1, name: str | None = None
) -> AnyTensor:
    """``-sum(labels * log_softmax(logits), axis)``. A logit may be -inf where its label is 0.

    >>> tm.evaluate(nn.softmax_cross_entropy_with_logits([[0, 1]], [[1000.0, 0.0]]))
    array([1000.], dtype=float32)
    """
    z, x = _alike("softmax_cross_entropy_with_logits", labels, logits)
    dtype = wide(x.dtype)
    terms = apply("MulNoNan", ops.log_softmax(cast(x, dtype), axis), cast(z, dtype))
    return named(cast(-apply("Sum", terms, axis), x.dtype), name)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> AnyTensor:
    """The cross entropy where each label is the number of a class, along the last axis of `logits`.

    >>> tm.evaluate(nn.sparse_softmax_cross_entropy_with_logits([1], [[1000.0, 0.0]]))
    array([1000.], dtype=float32)
    """
    what = "sparse_softmax_cross_entropy_with_logits"
    x, classes = floats(f"{what}: logits", logits), integers(f"{what}: labels", labels)
    if x.shape is not None and not (x.shape and compatible(classes.shape, x.shape[:-1])):
        raise BuildError(
            f"{what}: the labels are {classes.spec} and the logits {x.spec}, but the logits must "
            "have the labels' shape and one more axis. For one-hot labels, use "
            "softmax_cross_entropy_with_logits."
        )
    flat = classes if x.ndim == 2 else apply("Reshape", classes, [-1])
    losses = apply("SparseSoftmaxCrossEntropyWithLogits", as_matrix(cast(x, wide(x.dtype))), flat)
    return named(cast(from_matrix(losses.loss, x), x.dtype), name)


def sigmoid_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> AnyTensor:
    """The cross entropy of each element by itself, where the probability is ``sigmoid(logits)``.

    >>> tm.evaluate(nn.sigmoid_cross_entropy_with_logits([0, 1], [1000.0, 1000.0]))
    array([1000.,    0.], dtype=float32)
    """
    z, x = _alike("sigmoid_cross_entropy_with_logits", labels, logits)
    if_true = apply("MulNoNan", apply("Softplus", -x), z)
    return apply("AddV2", if_true, apply("MulNoNan", apply("Softplus", x), 1 - z), name=name)
