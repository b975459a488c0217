"""An op of the registry as a Python function."""

import functools
import inspect
import keyword
from typing import Any

from tfmonad import dtypes, nest
from tfmonad.build import Build, step
from tfmonad.data import to_array
from tfmonad.errors import BuildError, suggest
from tfmonad.graph.binding import structured
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.outputs import Stored, Variable, outputs_of
from tfmonad.graph.tensor import Term, apply
from tfmonad.native import attributes, operation
from tfmonad.native.functions import Function
from tfmonad.native.registry import PLACEHOLDERS, Arg, Attr, op_info, op_names
from tfmonad.native.specs import REF
from tfmonad.ops import raw_docs

_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
# Where TensorFlow's Python departs from the registry, which does not record it.
_RENAMED = {
    **{op: {"reduction_indices": "axis"} for op in _REDUCTIONS},
    "ExpandDims": {"dim": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Split": {"split_dim": "axis"},
    "SplitV": {"split_dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Where": {"input": "condition"},
}
_DEFAULTS = {"SdcaOptimizer": {"adaptative": True}, "SdcaOptimizerV2": {"adaptive": True}}
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


class UnknownOp(BuildError, AttributeError):
    """The registry has no op of this name."""


class RawOp:
    # It has no docstring of its own, because each instance shows that of its op.

    def __init__(self, op: str) -> None:
        self.__name__ = self.__qualname__ = op
        self.info = info = op_info(op)
        free = [attr for attr in info.attrs.values() if attr.name not in info.inferred]
        required: list[Arg | Attr] = [*info.inputs, *(a for a in free if a.default is None)]
        optional = [attr for attr in free if attr.default is not None]
        self.parameters = {_python_name(op, x.name): x for x in [*required, *optional]}
        """The inputs and attributes, by their names in Python, in order."""
        self._required = len(required)
        self._callee = next((attr.name for attr in free if "func" in attr.kind), "")
        self._names = (*self.parameters, "name")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        op = self.__name__
        given = self._matched(args, kwargs)
        inputs = []
        attrs: dict[str, Any] = dict(_DEFAULTS.get(op, ()))
        for position, (name, parameter) in enumerate(self.parameters.items()):
            value = given.get(name)
            if position < self._required and name not in given:
                raise BuildError(f"{op} needs the argument {name}. {self._usage()}")
            if isinstance(parameter, Arg):
                inputs.append(value)
            elif value is not None or position < self._required:
                attrs[parameter.name] = value
        if op in ("Const", "HostConst") and not hasattr(attrs["value"], "SerializeToString"):
            attrs["value"] = to_array(attrs["value"], dtypes.as_dtype(attrs["dtype"]))
        if self._callee in attrs:
            inputs = [_with_handles(x, attrs[self._callee]) for x in inputs]
        result = apply(op, *inputs, name=given.get("name"), **attrs)
        return _action(nest.leaves(result)[0]) if self.info.stateful else result

    def _matched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        op = self.__name__
        if len(args) > len(self._names):
            raise BuildError(f"{op} got {len(args)} arguments, which is too many. {self._usage()}")
        given = dict(zip(self._names, args, strict=False))
        for name in kwargs:
            if name in given:
                raise BuildError(f"{op} got the argument {name} twice. {self._usage()}")
            if name not in self._names:
                inferred = name in self.info.inferred
                hint = " It follows from the inputs." if inferred else suggest(name, self._names)
                raise BuildError(f"{op} has no argument {name!r}.{hint} {self._usage()}")
        return given | kwargs

    def _usage(self) -> str:
        return f"It takes {self.__signature__}."

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        make = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        listed = [make(name, default=self._default(x)) for name, x in self.parameters.items()]
        return inspect.Signature([*listed, make("name", default=None)])

    def _default(self, parameter: Arg | Attr) -> Any:
        if isinstance(parameter, Arg) or parameter.default is None:
            return inspect.Parameter.empty
        if "func" in parameter.kind or parameter.kind == "tensor":
            return None
        value = attributes.decode(parameter.default, {})
        if parameter.kind == "float":
            value = float(f"{value:.7g}")  # The registry keeps it as a float32.
        return _DEFAULTS.get(self.__name__, {}).get(parameter.name, value)

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return raw_docs.docstring(self.info, self.parameters)

    def __repr__(self) -> str:
        return f"<ops.raw.{self.__name__}{self.__signature__}>"


def _python_name(op: str, name: str) -> str:
    return _RENAMED.get(op, {}).get(name, name + "_" * keyword.iskeyword(name))


def _with_handles(operands: Any, functions: Any) -> Any:
    """The operands that end a function's arguments, with variables unread where it wants them."""
    function = next(iter(nest.leaves(functions)), None)
    if not isinstance(operands, list | tuple) or not isinstance(function, Function):
        return operands
    wanted = [arg.type for arg in function.definition.signature.input_arg]
    unread = {
        i for i, number in enumerate(wanted, -len(wanted)) if number == dtypes.resource.number
    }
    return [
        x.handle if isinstance(x, Stored) and i in unread else x
        for i, x in enumerate(operands, -len(operands))
    ]


def look_up(name: str) -> RawOp:
    """The op called `name`."""
    # Python's own tools probe modules for special names. That must not load the runtime.
    if name.endswith("__"):
        raise AttributeError(name)
    try:
        return RawOp(name)
    except BuildError as error:
        spelled = [op for op in op_names() if op.lower() == name.replace("_", "").lower()]
        message = f"The op is spelled {spelled[0]}, not {name}." if spelled else error.message
        raise UnknownOp(message) from None


def _action(term: Term[Any]) -> Build[Any]:
    def make(draft: Draft) -> Any:
        if _belongs_at_top(term):
            with draft.at_top():
                node = _resource(draft, term)
        else:
            node = draft.effect(term)
        outputs = [Variable(x) if x.spec.mutability == REF else x for x in outputs_of(node)]
        return structured(node.operation, outputs) if outputs else ControlNode(node)

    return step(make)


def _belongs_at_top(term: Term[Any]) -> bool:
    """Whether it makes a placeholder or a resource, which is the outer graph's even in a loop."""
    info = op_info(term.operation.type)
    handles = any(x.is_ref or x.dtype is dtypes.resource for x in info.outputs)
    return info.name in PLACEHOLDERS or (
        handles and not info.inputs and "shared_name" in info.attrs
    )


def _resource(draft: Draft, term: Term[Any]) -> Node:
    made = term.operation
    if made.type not in _VARIABLES or made.attrs["shared_name"]:
        return draft.effect(term)
    # With no shared_name, it would be the same variable as every other that has none.
    name = draft.claim_name(term.tag) if isinstance(term.tag, str) else draft.fresh_name(made.type)
    own = operation.make(made.type, {**made.attrs, "shared_name": name}, made.outputs)
    return draft.add(own, (), name, term.origin)
