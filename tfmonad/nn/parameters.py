"""How a layer's variables start, and what they are called."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from tfmonad import dtypes, ops
from tfmonad.action import is_function
from tfmonad.build import Build, BuildDo, step
from tfmonad.data import as_shape, compatible, is_static
from tfmonad.dtypes import DType, DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Ref, Value
from tfmonad.graph.node import check_name
from tfmonad.graph.tensor import AnyTensor, Tensor, apply, convert
from tfmonad.ops.variables import new_variable
from tfmonad.scopes import scoped

Parameter: TypeAlias = Tensor[Ref, Any]
Initializer: TypeAlias = Callable[[tuple[int, ...], DType[Any]], Any]
"""Maps a shape and a dtype to a tensor, an array, or an action that gives a tensor."""


def _sizes(shape: Any) -> Any:
    sizes = as_shape(shape)
    if not is_static(sizes):
        raise BuildError(f"An initializer needs every size of its shape, but got {shape}.")
    return sizes


def glorot_uniform(
    shape: tuple[int, ...], dtype: DTypeLike = dtypes.float32
) -> Build[Tensor[Value, Any]]:
    """Uniform weights of variance ``2 / (fan_in + fan_out)``, for ``[..., in, out]`` filters.

    >>> bool(abs(tm.evaluate(nn.glorot_uniform((4, 2)))).max() <= 1)
    True
    """
    sizes = _sizes(shape)
    limit = math.sqrt(6 / (math.prod(sizes[:-2]) * sum(sizes[-2:]) or 1))
    return ops.random_uniform(sizes, -limit, limit, dtype=dtype)


def he_normal(
    shape: tuple[int, ...], dtype: DTypeLike = dtypes.float32
) -> Build[Tensor[Value, Any]]:
    """Normal weights of variance ``2 / fan_in``, which suit deep stacks of ReLUs.

    >>> tm.eval_build(nn.dense(4, 2, initializer=nn.he_normal))
    <Dense dense: 4 -> 2>
    """
    sizes = _sizes(shape)
    return ops.random_normal(sizes, stddev=math.sqrt(2 / (math.prod(sizes[:-1]) or 1)), dtype=dtype)


class Wanted(NamedTuple):
    """A variable that a layer asks for."""

    name: str
    shape: tuple[int, ...]
    dtype: DType[Any]
    initializer: Initializer
    trainable: bool = True


def float_dtype(dtype: DTypeLike) -> DType[Any]:
    """The dtype of a layer."""
    found = dtypes.as_dtype(dtype)
    if not found.is_floating:
        raise BuildError(f"A layer's dtype must be a float, not {found}.")
    return found


def parameters(kind: str, name: str | None, *wanted: Wanted) -> Build[list[Parameter]]:
    """Make a layer's variables in the name scope `name`, or the first free one for its `kind`."""
    if name is not None:
        check_name(name)
    if not is_function(given := wanted[0].initializer):
        raise BuildError(
            f"An initializer is a function of a shape and a dtype, not {given!r:.100}. "
            "For given values, write lambda shape, dtype: values."
        )

    def scope(draft: Draft) -> dict[str, Any]:
        with draft.at_top():
            if name is not None:
                draft.claim_name(f"{name}/{wanted[0].name}")
                return {**draft.scope._asdict(), "prefix": f"{draft.scope.prefix}{name}/"}
            prefix = draft.fresh_name(kind) + "/"
            while prefix + wanted[0].name in draft.graph.nodes:
                prefix = draft.fresh_name(kind) + "/"
            return {**draft.scope._asdict(), "prefix": prefix}

    return scoped(scope, _create(wanted, name is not None))


@Build.do
def _create(wanted: tuple[Wanted, ...], named: bool) -> BuildDo[list[Parameter]]:
    made = []
    for each in wanted:
        start = each.initializer(each.shape, each.dtype)
        start = convert((yield start) if isinstance(start, Build) else start, each.dtype)
        made.append((yield from _variable(each, start, named)))
    return made


def _variable(wanted: Wanted, start: AnyTensor, named: bool) -> Build[Parameter]:
    if start.dtype is not wanted.dtype or start.shape != wanted.shape:
        raise BuildError(
            f"The initializer of a {wanted.dtype}{list(wanted.shape)} {wanted.name} gave a "
            f"{start.spec} tensor."
        )
    return step(
        lambda draft: new_variable(
            draft, start, draft.claim_name(wanted.name), trainable=wanted.trainable, named=named
        )
    )


def describe(layer: object, first: Any, details: Callable[..., str]) -> str:
    """A layer's repr, from the shape of its `first` variable.

    Fetching a layer, or taking gradients by it, gives one that holds other things than variables.
    """
    scope = " " + first.node_name.rpartition("/")[0] if isinstance(first, Ref) else ""  # type: ignore[attr-defined]
    shape = getattr(first, "shape", None)
    return f"<{type(layer).__name__}{scope}{': ' + details(*shape) if shape else ''}>"


def input_of(layer: object, x: Any, like: AnyTensor, axis: int = 0) -> AnyTensor:
    """A layer's input, checked to have the dtype of `like`, and its size at `axis` as its last."""
    tensor = convert(x, like.dtype)
    width = (like.shape or ())[axis]
    if tensor.dtype is not like.dtype or not compatible(
        tensor.shape and tensor.shape[-1:], (width,)
    ):
        cure = " Use ops.cast, or give the layer a dtype." * (tensor.dtype is not like.dtype)
        raise BuildError(f"{layer!r} takes {like.dtype}[..., {width}], not {tensor.spec}.{cure}")
    if tensor.shape and tensor.shape[-1] is None:  # A last size of 1 would broadcast unnoticed.
        return apply("EnsureShape", tensor, shape=[*tensor.shape[:-1], width])
    return tensor
