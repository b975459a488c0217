"""Graph functions, for the attributes of raw ops such as ``MapDataset`` and ``Case``."""

from collections.abc import Callable
from typing import Any

from tfmonad import dtypes, nest
from tfmonad.action import Action
from tfmonad.build import eval_build, step
from tfmonad.data import as_shape
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.function import Frame, define
from tfmonad.graph.node import ControlNode
from tfmonad.graph.outputs import Stored, Variable
from tfmonad.graph.tensor import Tensor
from tfmonad.interpreter import interpret
from tfmonad.native.functions import Function
from tfmonad.native.specs import Spec, spec


def graph_function(function: Callable[..., Any], *parameters: Any) -> Function:
    """A Python function from tensors to tensors, or to a Build, as the value of an attribute.

    Each parameter is a dtype, a pair ``(dtype, shape)``, or a tensor or variable like those that
    it will get. The function is called once, now, and can use no rendered tensor from outside.

    >>> double = ops.graph_function(lambda x: x * 2, tm.int32)
    >>> tm.evaluate(ops.raw.PartitionedCall(args=[21], Tout=[tm.int32], f=double))
    [np.int32(42)]
    """
    specs = list(map(_spec_of, parameters))

    def make(draft: Draft) -> Function:
        with Frame(draft, "a graph function") as frame:
            given = [Variable(x) if x.spec.held else x for x in map(frame.parameter, specs)]
            result = function(*given)
            leaves = nest.leaves(interpret(result, draft) if isinstance(result, Action) else result)
            tensors = [x for x in leaves if x is not None and not isinstance(x, ControlNode)]
            outputs = list(map(draft.lower, tensors))
        closure = frame.close(outputs)
        if closure.captured:
            raise BuildError(
                f"A graph function cannot own variables, placeholders or random streams, but this "
                f"one needs {closure.captured[0].node_name!r}. Pass it in as a parameter."
            )
        return define("function", frame.params, closure.subgraph)

    return eval_build(step(make))


def _spec_of(parameter: Any) -> Spec:
    if isinstance(parameter, Tensor):
        return (parameter.handle if isinstance(parameter, Stored) else parameter).spec.plain
    dtype, shape = parameter if isinstance(parameter, tuple) else (parameter, None)
    return spec(dtypes.as_dtype(dtype), as_shape(shape))
