"""TensorFlow as pure, typed `Build` and `Session` computations.

>>> import tfmonad as tm
>>> @tm.Session.do
... def program():
...     w = yield from tm.initialized_variable(3.0)
...     slope = yield from tm.gradients(w * w, w)
...     return (yield from tm.run(slope))
>>> tm.run_session(program())
np.float32(6.0)
"""

from typing import Any

from tfmonad import errors, nn, ops, optim
from tfmonad.action import Action
from tfmonad.autodiff.gradients import gradients
from tfmonad.autodiff.registry import differentiable_ops, register_gradient
from tfmonad.build import Build, BuildDo, as_graph_def, eval_build, get_state, render, run_build
from tfmonad.combinators import (
    attempt,
    bracket,
    catch,
    fail,
    fold,
    replicate,
    replicate_,
    sequence,
    traverse,
    traverse_,
)
from tfmonad.dtypes import (
    DType,
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from tfmonad.dtypes import bool_ as bool
from tfmonad.errors import BuildError, Error, TensorFlowError
from tfmonad.execution.feeds import Feed, feed
from tfmonad.execution.options import Options
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.state import GraphState
from tfmonad.graph.tensor import Expr, Ref, Tensor, Value
from tfmonad.ops.basics import (
    expr,
    group,
    no_op,
    node_from_name,
    placeholder,
    tensor_from_name,
    tensor_ref_from_name,
    value,
)
from tfmonad.ops.variables import (
    add_initializer,
    assign,
    assign_add,
    assign_sub,
    initialized_variable,
    scatter_add,
    variables,
    zero_initialized_variable,
)
from tfmonad.scopes import (
    colocate_with,
    with_control_dependencies,
    with_device,
    with_name_scope,
    with_seed,
)
from tfmonad.session import (
    OpenSession,
    Session,
    SessionDo,
    ask,
    evaluate,
    extend,
    lift,
    lift_io,
    local,
    open_session,
    run,
    run_,
    run_session,
    run_session_result,
    run_with_feeds,
    run_with_feeds_,
)

__all__ = [
    "Action",
    "Build",
    "BuildDo",
    "BuildError",
    "ControlNode",
    "DType",
    "Error",
    "Expr",
    "Feed",
    "GraphState",
    "Node",
    "OpenSession",
    "Options",
    "Ref",
    "Session",
    "SessionDo",
    "Tensor",
    "TensorFlowError",
    "Value",
    "add_initializer",
    "as_graph_def",
    "ask",
    "assign",
    "assign_add",
    "assign_sub",
    "attempt",
    "bfloat16",
    "bool",
    "bool_",
    "bracket",
    "catch",
    "colocate_with",
    "complex64",
    "complex128",
    "differentiable_ops",
    "errors",
    "eval_build",
    "evaluate",
    "expr",
    "extend",
    "fail",
    "feed",
    "float16",
    "float32",
    "float64",
    "fold",
    "get_state",
    "gradients",
    "group",
    "initialized_variable",
    "int8",
    "int16",
    "int32",
    "int64",
    "lift",
    "lift_io",
    "local",
    "nn",
    "no_op",
    "node_from_name",
    "open_session",
    "ops",
    "optim",
    "placeholder",
    "qint8",
    "qint16",
    "qint32",
    "quint8",
    "quint16",
    "register_gradient",
    "render",
    "replicate",
    "replicate_",
    "resource",
    "run",
    "run_",
    "run_build",
    "run_session",
    "run_session_result",
    "run_with_feeds",
    "run_with_feeds_",
    "scatter_add",
    "sequence",
    "string",
    "tensor_from_name",
    "tensor_ref_from_name",
    "traverse",
    "traverse_",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value",
    "variables",
    "variant",
    "with_control_dependencies",
    "with_device",
    "with_name_scope",
    "with_seed",
    "zero_initialized_variable",
]

_SERVICES = {
    "tfmonad.ops.queues": "Queue make_queue make_shuffle_queue enqueue enqueue_many close_queue "
    "dequeue dequeue_many dequeue_up_to queue_size",
    "tfmonad.ops.summaries": "SummaryTensor scalar_summary histogram_summary image_summary "
    "add_summary collect_all_summaries merge_all_summaries",
    "tfmonad.ops.control": "cond while_loop scan",
    "tfmonad.ops.importing": "add_graph_def",
    "tfmonad.autodiff.custom": "custom_gradient",
    "tfmonad.optim": "minimize_with",
    "tfmonad.producers": "async_prod_nodes",
    "tfmonad.profiling": "profile",
    "tfmonad.session": "run_many",
    "tfmonad.io.events": "event_writer log_summary log_graph",
    "tfmonad.io.records": "read_records write_records",
    "tfmonad.io.checkpoints": "save_checkpoint restore_checkpoint latest_checkpoint",
    "tfmonad.io.model_loading": "load_saved_model run_saved_model",
    "tfmonad.io.model_export": "export_saved_model",
    "tfmonad.viz": "draw steps",
}


def __getattr__(name: str) -> "Any":
    import importlib

    for module, names in _SERVICES.items():
        if name in names.split():
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'tfmonad' has no attribute {name!r}")
