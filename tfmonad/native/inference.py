"""Output dtypes and shapes, from the runtime's own shape functions on a scratch graph."""

import ctypes
import functools
import re
from typing import Any

import numpy as np

from tfmonad import dtypes, errors, ffi, proto
from tfmonad.data import as_shape, is_static
from tfmonad.ffi import checked, lib
from tfmonad.native import literals, registry
from tfmonad.native.specs import IMMUTABLE, REF, Spec, spec

_PRODUCT = " A product needs the shapes [n, k] and [k, m]: see ops.transpose and ops.reshape."

# Without values these can guess a static shape, which the values would contradict.
_CHECKS_VALUES = frozenset({"Reshape", "BroadcastTo", "ExpandDims", "SplitV", "Transpose"})


def infer(op: str, wire: bytes, inputs: tuple[Spec, ...]) -> tuple[Spec, ...]:
    """The output specs of a node, given its serialized op and attributes and its inputs' specs."""
    if op in ("MatrixDiagV2", "MatrixDiagV3") and (diagonal := _open_diagonal(inputs)):
        return (diagonal,)
    # Most ops ignore their inputs' values. Asking without them first lets those share one answer.
    plain = tuple([x if x.value is None else x.plain for x in inputs])
    outputs = _ask(wire, plain)
    if plain != inputs and (
        op in _CHECKS_VALUES
        or isinstance(outputs, str)
        or not all(is_static(x.shape) for x in outputs)
    ):
        outputs = _ask(wire, inputs)
    if isinstance(outputs, str):
        hint = _PRODUCT * ("MatMul" in op and outputs.startswith("Dimensions must be equal"))
        raise errors.BuildError(f"{op}({', '.join(map(repr, inputs))}): {outputs}.{hint}")
    if op == "ExtractVolumePatches" and len(shape := outputs[0].shape or ()) == 4:
        # Where a spatial size is unknown, the runtime leaves out an axis.
        return (spec(outputs[0].dtype, (shape[0], None, None, None, shape[-1])),)
    return outputs


def _open_diagonal(inputs: tuple[Spec, ...]) -> Spec | None:
    """The matrix around diagonals of unknown length, which the runtime takes for a length of -1."""
    shape, k = (inputs[0].shape, inputs[1].value) if len(inputs) == 5 else (None, None)
    if not shape or shape[-1] is not None or not k or None in k or set(k) == {0}:
        return None
    return spec(inputs[0].dtype, (*shape[: -len(set(k))], None, None))


def _node(name: str, op: str, inputs: Any = (), **attrs: Any) -> bytes:
    attr = {key: proto.AttrValue(**value) for key, value in attrs.items()}
    return proto.field(
        1, proto.NodeDef(name=name, op=op, input=inputs, attr=attr).SerializeToString()
    )


@functools.lru_cache(maxsize=4096)
def _stand_in(name: str, x: Spec) -> bytes:
    """Nodes whose output, called `name`, the runtime knows as much about as we know of `x`."""
    dtype, shape = x.held or (x.dtype, x.shape)
    kind = {"type": dtype.number}
    if x.value is None:
        op = "VarHandleOp" if x.held else "VariableV2" if x.mutability == REF else "Placeholder"
        return _node(name, op, dtype=kind, shape={"shape": literals.shape_to_proto(shape)})
    if None not in x.value:
        array = np.array(x.value, dtype.dtype).reshape(shape)  # type: ignore[arg-type]
        tensor = proto.TensorProto.FromString(b"".join(literals.tensor_parts(array, dtype)))
        return _node(name, "Const", dtype=kind, value={"tensor": tensor})
    if shape is None or len(shape) != 1:
        return _stand_in(name, x.plain)
    names = [f"{name}_{i}" for i in range(len(x.value))]
    scalars = [spec(dtype, (), None if item is None else (item,)) for item in x.value]
    packed = _node(name, "Pack", names, T=kind, N={"i": len(names)})
    return b"".join([*map(_stand_in, names, scalars), packed])


@functools.lru_cache(maxsize=16384)
def _ask(wire: bytes, inputs: tuple[Spec, ...]) -> tuple[Spec, ...] | str:
    """The output specs, or the runtime's reason for refusing the node."""
    names = {x: f"x{i}" for i, x in enumerate(dict.fromkeys(inputs))}
    node = proto.NodeDef(name="node", input=[names[x] for x in inputs]).SerializeToString() + wire
    parts = [_stand_in(name, x) for x, name in names.items()]
    graph_def = b"".join([*parts, proto.field(1, node), registry.versions_field()])
    graph = ffi.Graph()
    try:
        checked(lib.TF_GraphImportGraphDef, graph, ffi.Buffer.of(graph_def), ffi.ImportOptions())
    except errors.TensorFlowError as error:
        return re.split(r" for '\{\{node |; NodeDef: |\n\t", error.message)[0].rstrip(". ")
    operation = lib.TF_GraphOperationByName(graph, b"node")
    count = lib.TF_OperationNumOutputs(operation)
    return tuple(_read(graph, ffi.TF_Output(operation, i)) for i in range(count))


def _read(graph: ffi.Graph, output: ffi.TF_Output) -> Spec:
    number = lib.TF_OperationOutputType(output)
    dtype = dtypes.from_number(number)
    rank = checked(lib.TF_GraphGetTensorNumDims, graph, output)
    shape = held = None
    if rank >= 0:
        sizes = (ctypes.c_int64 * rank)()
        checked(lib.TF_GraphGetTensorShape, graph, output, sizes, rank)
        shape = as_shape([None if size == -1 else size for size in sizes])
    if dtype is dtypes.resource and (pointer := lib.TF_GetHandleShapeAndType(graph, output)):
        handle = proto.CppShapeInferenceResult.HandleData.FromString(bytes(ffi.Buffer(pointer)))
        if len(handle.shape_and_type) == 1:
            (entry,) = handle.shape_and_type
            held = dtypes.from_number(entry.dtype), literals.shape_from_proto(entry.shape)
    return spec(dtype, shape, None, held, REF if number > dtypes.REF_OFFSET else IMMUTABLE)
