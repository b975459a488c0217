"""`Tensor`, its operators, and `apply`, the one function that makes an expression of an op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, NoReturn, TypeAlias

import numpy as np

from tfmonad import dtypes, origins
from tfmonad.data import MAX_RANK, Data, Shape, as_shape, to_array
from tfmonad.dtypes import D, DType
from tfmonad.errors import BuildError
from tfmonad.graph import binding, habits
from tfmonad.graph.kinds import Expr, K_co, Value
from tfmonad.graph.node import ControlNode, check_name
from tfmonad.native import operation as operations
from tfmonad.native.operation import Operation
from tfmonad.native.registry import OpInfo, op_info
from tfmonad.native.specs import Spec, spec
from tfmonad.origins import Origin, here


class Tensor(Generic[K_co, D]):
    """A tensor of kind `Expr`, `Value` or `Ref`. Its operators follow NumPy's.

    >>> x = ops.constant([[1.0, 2.0]])
    >>> x.T @ x + 1
    <Expr Add: float32[2, 2]>
    """

    __slots__ = ("spec",)
    __array_priority__: ClassVar[int] = 100
    __pandas_priority__: ClassVar[int] = 5000

    kind: ClassVar[type[Expr]]
    spec: Spec

    @property
    def dtype(self) -> DType[D]:
        """The type of the elements."""
        return self.spec.dtype

    @property
    def shape(self) -> Shape:
        """The sizes, with None for each unknown one; None if even their number is unknown."""
        return self.spec.shape

    @property
    def ndim(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return None if self.spec.shape is None else len(self.spec.shape)

    @property
    def name(self: Tensor[Value, Any]) -> str:
        """``scope/node:index``."""
        return "{}:{}".format(*self._address())

    @property
    def node_name(self: Tensor[Value, Any]) -> str:
        """The name of the node whose output this is."""
        return self._address()[0]

    def _address(self) -> tuple[str, int]:
        raise AttributeError(f"{self!r} is in no graph, so it has no name yet. Use tm.render.")

    def _definition(self) -> Definition:
        raise NotImplementedError

    def __add__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("AddV2" if self.spec.dtype.kind == "u" else "Add", self, other)

    def __radd__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("AddV2" if self.spec.dtype.kind == "u" else "Add", other, self)

    def __sub__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("Sub", self, other)

    def __rsub__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("Sub", other, self)

    def __mul__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("Mul", self, other)

    def __rmul__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("Mul", other, self)

    def __truediv__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, Any]:
        return divide(self, other)

    def __rtruediv__(self, other: Data) -> Tensor[Expr, Any]:
        return divide(other, self)

    def __floordiv__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("FloorDiv", self, other)

    def __rfloordiv__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("FloorDiv", other, self)

    def __mod__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("FloorMod", self, other)

    def __rmod__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("FloorMod", other, self)

    def __pow__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("Pow", self, other)

    def __rpow__(self, other: Data) -> Tensor[Expr, D]:
        return _binary("Pow", other, self)

    def __matmul__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return matmul(self, other)

    def __rmatmul__(self, other: Data) -> Tensor[Expr, D]:
        return matmul(other, self)

    def __neg__(self) -> Tensor[Expr, D]:
        return apply("Neg", self)

    def __pos__(self) -> Tensor[Expr, D]:
        return self

    def __abs__(self) -> Tensor[Expr, D]:
        return absolute(self)

    def __lt__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, np.bool_]:
        return _binary("Less", self, other)

    def __le__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, np.bool_]:
        return _binary("LessEqual", self, other)

    def __gt__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, np.bool_]:
        return _binary("Greater", self, other)

    def __ge__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, np.bool_]:
        return _binary("GreaterEqual", self, other)

    def __eq__(self, other: object) -> Tensor[Expr, np.bool_]:  # type: ignore[override]
        return _compare("Equal", self, other)

    def __ne__(self, other: object) -> Tensor[Expr, np.bool_]:  # type: ignore[override]
        return _compare("NotEqual", self, other)

    def __hash__(self) -> int:
        return hash(self._address())

    def __and__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("LogicalAnd" if self.dtype.kind == "b" else "BitwiseAnd", self, other)

    def __or__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("LogicalOr" if self.dtype.kind == "b" else "BitwiseOr", self, other)

    def __xor__(self, other: Tensor[Expr, D] | Data) -> Tensor[Expr, D]:
        return _binary("NotEqual" if self.dtype.kind == "b" else "BitwiseXor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Tensor[Expr, D]:
        return apply("LogicalNot" if self.dtype.kind == "b" else "Invert", self)

    @property
    def T(self) -> Tensor[Expr, D]:
        """The tensor with its axes reversed."""
        if self.shape is None:
            axes = apply("Range", apply("Rank", self) - 1, -1, -1)
        else:
            axes = tuple(reversed(range(len(self.shape))))
        return apply("Transpose", self, axes)

    def __getitem__(self, key: Any) -> Tensor[Expr, D]:
        from tfmonad.graph.indexing import index  # It is written with these operators.

        return index(self, key)

    def __iter__(self) -> Iterator[Tensor[Expr, D]]:
        if origins.is_yield_from(here()):
            raise BuildError(
                f"Drop this `yield from`: a tensor is not an action. To add {self!r} to the "
                "graph, use tm.render; for its value, tm.run."
            )
        if not self.shape or self.shape[0] is None:
            raise BuildError(
                f"Cannot iterate over {self!r}: it has no first axis of known size. Loop over rows "
                "with tm.scan."
            )
        return (self[i] for i in range(self.shape[0]))

    def __setitem__(self, key: Any, value: NoReturn) -> NoReturn:
        raise BuildError(
            "A tensor cannot be changed in place. Make a new one with ops.where, or write to a "
            "variable with tm.assign or tm.scatter_add."
        )

    def __bool__(self) -> bool:
        raise BuildError(
            f"{self!r} has no value until it is run, so Python cannot branch on it. Branch in the "
            "graph with tm.cond or ops.where; combine conditions with &, | and ~."
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        habits.no_value(self)

    def __deepcopy__(self, _: Any) -> Tensor[K_co, D]:
        return self


for _name, _method in habits.methods().items():
    setattr(Tensor, _name, _method)

AnyTensor: TypeAlias = Tensor[Expr, Any]
TensorLike: TypeAlias = Tensor[Expr, Any] | Data
Definition: TypeAlias = tuple[tuple[Any, ...], tuple[AnyTensor, ...]]
"""What tells a tensor from others of its kind: plain values, and the tensors that it is made of."""

LITERAL, CONSTANT, VIEW = range(3)
"""Tags of unnamed terms: data used as an operand; what the user made as a constant; and a
rendered tensor seen as an `Expr`, which renders to that tensor again."""

UNLOWERED = (None, None)
_NOTHING = (spec(dtypes.variant, None),)  # The spec of a Term whose op has no outputs.


class Term(Tensor[Expr, D], Expr):
    """One output of an operation on other tensors."""

    __slots__ = ("_hash", "args", "index", "lowered", "operation", "origin", "tag")
    kind = Expr
    _hash: int

    def __init__(
        self,
        operation: Operation,
        args: tuple[AnyTensor, ...],
        origin: Origin | None,
        tag: str | int | None = None,
        index: int = 0,
    ) -> None:
        self.operation = operation
        self.args = args
        self.origin = origin
        self.tag = tag
        """The name that the user chose, one of the tags above, or None."""
        self.index = index
        self.spec = (operation.outputs or _NOTHING)[index]
        self.lowered: tuple[Any, Any] = UNLOWERED
        """Where it was last rendered, and as what. Only a cache: it spares the next walk."""

    def __hash__(self) -> int:
        stack: list[Term[Any]] = [self]
        while not hasattr(self, "_hash"):
            term = stack[-1]
            waiting = [x for x in term.args if isinstance(x, Term) and not hasattr(x, "_hash")]
            stack += waiting
            if not waiting:
                stack.pop()._hash = hash((term.operation.wire, term.index, *term.args))
        return self._hash

    def _definition(self) -> Definition:
        return (self.operation.wire, self.index, self.tag), self.args

    def __repr__(self) -> str:
        name = f" {self.tag!r}" if isinstance(self.tag, str) else ""
        return f"<Expr {self.operation.type}{name}: {self.spec}>"


# --- Sameness ---


class _Comparison(Term[np.bool_]):
    """``a == b`` between tensors. As a `bool` it says whether they are the same tensor.

    ``v in params`` compares tensors of any dtypes and shapes, so a mismatch is raised only when
    the comparison is used as a tensor, which reads a slot that was never set.
    """

    __slots__ = ("failure", "sides")
    sides: tuple[str, AnyTensor, AnyTensor]
    failure: BuildError

    def __bool__(self) -> bool:
        op, a, b = self.sides
        return same(a, b) == (op == "Equal")

    def __repr__(self) -> str:
        return "<Expr {}({!r}, {!r})>".format(self.sides[0], *(x.spec for x in self.sides[1:]))

    def __getattr__(self, name: str) -> Any:
        if name in ("spec", *Term.__slots__[1:]):
            raise self.failure
        raise AttributeError(name)


def _compare(op: str, a: AnyTensor, b: Any) -> Any:
    if b is None or isinstance(b, ControlNode):
        return NotImplemented
    if not isinstance(b, Tensor):
        return _binary(op, a, b)
    result = _Comparison.__new__(_Comparison)
    result.sides = op, a, b
    try:
        term = _binary(op, a, b)
        Term.__init__(result, term.operation, term.args, term.origin)
    except BuildError as error:
        result.failure = error.with_traceback(None)
    return result


def same(first: AnyTensor, second: AnyTensor) -> bool:
    """Whether two tensors are of one kind and have one definition."""
    stack: list[tuple[Any, Any]] = [(first, second)]
    seen = set()
    while stack:
        a, b = stack.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        (values, parts), (other_values, other_parts) = a._definition(), b._definition()
        if a.kind is not b.kind or values != other_values:
            return False
        stack += zip(parts, other_parts, strict=True)
    return True


# --- Applying ops ---

_SPLICE, _HANDLE = object(), object()
_MAX_SEEN = 20_000
# For the operands' specs and small values: the operation, and how its inputs come from them.
_SEEN: dict[tuple[Any, ...], tuple[Operation, tuple[Any, ...] | None]] = {}


def _token(x: Any) -> Any:
    """What stands for a non-tensor operand in a key of `_SEEN`; unhashable if nothing can."""
    kind = x.__class__
    if kind is float:
        return x if x else str(x)  # 0.0 and -0.0 are equal, but not the same.
    if kind is int or kind is bool or (kind is str and len(x) < 100):
        return kind, x
    if (kind is tuple or kind is list) and len(x) <= MAX_RANK:
        return tuple([y.spec if isinstance(y, Tensor) else y if type(y) is int else [] for y in x])
    return []


def apply(op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """The expression for `op`, given one operand per input (a list, for a list input).

    Several outputs come as a named tuple. For an op with state or effects this is only a
    description, which `Draft.effect` turns into a node.

    >>> apply("Sum", [[1.0, 2.0]], [1], keep_dims=True)
    <Expr Sum: float32[1, 1]>
    """
    key: tuple[Any, ...] = (op,)
    for x in inputs:
        key += (x.spec if isinstance(x, Tensor) else _token(x),)
    if attrs:
        for attr, value in attrs.items():
            key += attr, tuple(value) if value.__class__ is list else value
    try:
        operation, recipe = _SEEN[key]
    except (KeyError, TypeError):
        operation, args = _first_application(op_info(op), inputs, attrs, key)
    else:
        args = inputs if recipe is None else _assemble(recipe, inputs)
    if name is not None:
        check_name(name)
    if op in _SINGLE:
        return Term(operation, args, here(), name)
    origin = here()
    if operation.stateful and not operation.outputs:
        return Term(operation, args, origin, name)
    terms: list[AnyTensor] = [
        Term(operation, args, origin, name, i) for i in range(len(operation.outputs))
    ]
    return binding.structured(operation, terms)


def _binary(op: str, a: Any, b: Any) -> Any:
    """`apply` for an operator, whose caller is nearly always the user."""
    try:
        operation, recipe = _SEEN[
            op,
            a.spec if isinstance(a, Tensor) else _token(a),
            b.spec if isinstance(b, Tensor) else _token(b),
        ]
    except (KeyError, TypeError):
        return apply(op, a, b)
    return Term(operation, (a, b) if recipe is None else _assemble(recipe, (a, b)), here(3))


_SINGLE: set[str] = set()
"""The ops seen so far that give exactly one tensor."""


def _assemble(recipe: tuple[Any, ...], inputs: Sequence[Any]) -> tuple[Any, ...]:
    args: tuple[Any, ...] = ()
    for i, step in enumerate(recipe):
        if step is None:
            args += (inputs[i],)
        elif step is _SPLICE:
            args += tuple(inputs[i])
        else:
            args += (inputs[i].handle if step is _HANDLE else step,)
    return args


def _first_application(
    info: OpInfo, inputs: Sequence[Any], attrs: dict[str, Any], key: tuple[Any, ...]
) -> tuple[Operation, tuple[Any, ...]]:
    if len(inputs) != len(info.inputs):
        names = ", ".join(arg.name for arg in info.inputs)
        raise BuildError(f"{info.name} takes the inputs ({names}), but got {len(inputs)}.")
    groups = []
    for arg, x in zip(info.inputs, inputs, strict=True):
        if arg.is_list and not isinstance(x, list | tuple):
            raise BuildError(f"{info.name}: {arg.name} must be a list of tensors, not {x!r:.100}.")
        group = x if arg.is_list else [x]
        groups.append([convert(y, arg.dtype) if holds_tensor(y) else y for y in group])
    operands = [[x.spec if isinstance(x, Tensor) else x for x in group] for group in groups]
    operation, constants = binding.bind(info, operands, attrs)
    supply = iter(constants)
    args: list[Any] = []
    recipe: list[Any] = []
    reusable = len(operation.wire) < 4096 and not operation.functions
    for arg, given, group in zip(info.inputs, inputs, groups, strict=True):
        for x, constant in zip(group, supply, strict=False):
            if constant is not None:
                args.append(Term(constant, (), None, LITERAL))
            elif arg.is_ref or arg.dtype is dtypes.resource:
                args.append(getattr(x, "handle", x))  # A variable itself, and not its value.
            else:
                args.append(x)
        if arg.is_list:
            reusable &= all(
                x is y for x, y in zip(given, args[len(args) - len(given) :], strict=True)
            )
            recipe.append(_SPLICE)
        elif isinstance(given, Tensor):
            recipe.append(None if args[-1] is given else _HANDLE)
        else:
            reusable &= given is group[0]
            recipe.append(args[-1])
    if len(info.outputs) == 1 and not info.outputs[0].is_list:
        _SINGLE.add(info.name)
    if len(_SEEN) >= _MAX_SEEN:
        _SEEN.clear()
    try:
        if reusable:
            _SEEN[key] = operation, None if all(step is None for step in recipe) else tuple(recipe)
    except TypeError:
        pass
    return operation, tuple(args)


def holds_tensor(x: Any, depth: int = 0) -> bool:
    """Whether `x` is a list with a tensor somewhere in it."""
    if not isinstance(x, list | tuple) or depth > MAX_RANK:
        return False
    kinds = set(map(type, x))
    if any(issubclass(kind, Tensor) for kind in kinds):
        return True
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return nested and any(holds_tensor(item, depth + 1) for item in x)


def convert(x: Any, dtype: DType[Any] | None = None, tag: str | int = LITERAL) -> AnyTensor:
    """`x` as a tensor. Data takes `dtype`; a tensor is left alone; a list of both is stacked."""
    if isinstance(x, Tensor):
        return x
    if holds_tensor(x):
        return apply("Pack", x)
    array = to_array(x, dtype)
    return Term(operations.constant(array, dtype or dtypes.as_dtype(array.dtype)), (), here(), tag)


def convert_together(*operands: Any) -> list[AnyTensor]:
    """Operands as tensors, where data takes the dtype of the first tensor among them."""
    items = [convert(x) if holds_tensor(x) else x for x in operands]
    tensors = [x for x in items if isinstance(x, Tensor)]
    dtype = tensors[0].dtype if tensors else binding.natural_dtype(items)
    return [convert(x, dtype) for x in items]


def assume(term: Term[D], shape: Any) -> Tensor[Expr, D]:
    """`term`, for a caller who is sure of more of its shape than the runtime can infer."""
    outputs = list(term.operation.outputs)
    outputs[term.index] = spec(term.dtype, as_shape(shape))
    operation = term.operation.with_outputs(tuple(outputs))
    return Term(operation, term.args, term.origin, term.tag, term.index)


# --- The operators that are more than one op ---


def divide(x: Any, y: Any, name: str | None = None) -> AnyTensor:
    """``x / y``. Integers become float64, or float32 if they have at most 16 bits."""
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        x, y = convert_together(x, y)
    tensors = [t for t in (x, y) if isinstance(t, Tensor)]
    dtype = tensors[0].dtype
    if dtype.is_integer and tensors[-1].dtype is dtype:
        wider = dtypes.float32 if dtype.dtype.itemsize <= 2 else dtypes.float64
        x, y = (apply("Cast", t, DstT=wider) if isinstance(t, Tensor) else t for t in (x, y))
    return apply("RealDiv", x, y, name=name)


def absolute(x: AnyTensor, name: str | None = None) -> AnyTensor:
    """``abs(x)``, which is real for complex numbers."""
    if x.dtype.is_complex:
        return apply("ComplexAbs", x, Tout=x.dtype.real, name=name)
    return apply("Identity" if x.dtype.kind == "u" else "Abs", x, name=name)


def matmul(a: Any, b: Any, name: str | None = None) -> AnyTensor:
    """``a @ b``: batches broadcast, and a vector is a row on the left or a column on the right."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = convert_together(a, b)
    m, n = a.ndim, b.ndim
    if m == n == 2:
        return apply("MatMul", a, b, name=name)
    if m != 1 and n != 1:
        return apply("BatchMatMulV2", a, b, name=name)
    try:
        product = matmul(
            apply("ExpandDims", a, 0) if m == 1 else a, apply("ExpandDims", b, 1) if n == 1 else b
        )
    except BuildError as error:
        raise BuildError(f"{a.spec} @ {b.spec} is not defined. {error.message}") from None
    return apply("Squeeze", product, squeeze_dims=[-2] * (m == 1) + [-1] * (n == 1), name=name)
