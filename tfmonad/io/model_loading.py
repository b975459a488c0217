"""Loading a SavedModel: import the nodes that serve, restore their state, fill their tables."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs
from google.protobuf.message import DecodeError

from tfmonad import dtypes, errors
from tfmonad.action import Action, is_function, require
from tfmonad.errors import BuildError, suggest
from tfmonad.execution.cluster import VARIABLE_OPS
from tfmonad.execution.live import Context
from tfmonad.execution.options import Options
from tfmonad.execution.plan import Plan, scratch, select
from tfmonad.graph.draft import Draft
from tfmonad.graph.export import called_by
from tfmonad.graph.importing import import_graph
from tfmonad.graph.kinds import Ref, Value
from tfmonad.graph.node import Node, check_name
from tfmonad.graph.outputs import Output
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import Tensor, convert
from tfmonad.graph.thawed import Graph
from tfmonad.io import checkpoint_files, checkpoint_ops, folders, saved_graph
from tfmonad.io.checkpoints import check_match
from tfmonad.io.saved_graph import SavedGraph, Write, node_of, renamed
from tfmonad.io.system import Path
from tfmonad.native.registry import op_info
from tfmonad.session import Session, effect, run_session

A = TypeVar("A")

INITIALIZERS = "the initializers of loaded models"
"""The key, among a session's services, of the nodes that have filled their tables."""
_ATTEMPTS = "the number of loads begun"


class UnknownName(BuildError, KeyError):
    """A model has nothing of that name."""


class Named(dict[str, A]):
    """A dict whose error for an unknown key lists the real ones."""

    def __missing__(self, key: str) -> A:
        known = ", ".join(map(repr, list(self)[:50])) or "none"
        raise UnknownName(
            f"The model has no {key!r} here. It has {known}.{suggest(str(key), self)}"
        )


@attrs.frozen
class Signature:
    """One way to call a model: feed `inputs`, and fetch `outputs`."""

    inputs: dict[str, Tensor[Value, Any]]
    outputs: dict[str, Tensor[Value, Any]]


@attrs.frozen
class SavedModel:
    """A loaded model. The keys of `variables` are their names within it, without the prefix."""

    signatures: dict[str, Signature]
    variables: dict[str, Tensor[Ref, Any]]


def load_saved_model(
    path: Path,
    prefix: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    tags: Iterable[str] = ("serve",),
) -> Session[SavedModel]:
    """Add the model in a folder to the session, with its variables frozen. A failure adds nothing.

    Its nodes go under `prefix`: by default ``model``, ``model_1`` and so on; "" keeps their own
    names. `inputs` gives tensors of ours to take the place of its signatures' inputs.

    >>> x = tm.placeholder(tm.float32, [])
    >>> tm.run_session(x.bind(lambda x: tm.export_saved_model("m", {"x": x}, {"y": 2 * x})))
    >>> loaded = tm.load_saved_model("m", inputs={"x": 4.0})
    >>> tm.run_session(loaded.bind(lambda m: tm.run(m.signatures["serving_default"].outputs)))
    {'y': np.float32(8.0)}
    """
    folder = folders.path_text(path, "load_saved_model")
    if os.path.basename(folder) in saved_graph.FILES and os.path.isfile(folder):
        folder = os.path.dirname(folder) or "."
    if not isinstance(inputs, Mapping | None):
        raise BuildError(f"inputs must be a dict from names to tensors, not {inputs!r:.100}.")
    wanted = (tags,) if isinstance(tags, str) else tuple(tags)

    def load(context: Context) -> SavedModel:
        context.initialize()
        draft, real = context.draft, os.path.realpath(folder)
        with (
            folders.explained(f"load the SavedModel {folder!r}"),
            folders.locked(os.path.dirname(real)),
        ):
            saved = SavedGraph(saved_graph.read_meta_graph(folder, wanted))
            with draft.lock:
                # The session's graph can only grow, so all that may fail is done on a branch.
                branch = Draft(Graph(draft.freeze()))
                branch.origin = draft.origin
                branch.enter(draft.scope._replace(tables=branch.graph, control=()))
                model, initializers = _load(context, branch, saved, real, prefix, inputs or {})
                draft.graph.advance(branch.freeze())
                context.live.services.setdefault(INITIALIZERS, []).extend(initializers)
        return model

    return effect(load)


def run_saved_model(
    path: Path,
    action: Action[A] | Callable[[SavedModel], Action[A]],
    options: Options | None = None,
    *,
    prefix: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    tags: Iterable[str] = ("serve",),
) -> A:
    """`run_session`, with a model loaded first. `action` may be a function of that model.

    A plain action can reach the model only by name, so then its nodes keep their own names.

    >>> x = tm.placeholder(tm.float32, [], name="x")
    >>> y = lambda x: {"y": ops.square(x, name="y")}
    >>> tm.run_session(x.bind(lambda x: tm.export_saved_model("m", {"x": x}, y(x))))
    >>> tm.run_saved_model("m", tm.run("y", {"x": 3}))
    np.float32(9.0)
    """
    __tracebackhide__ = True
    if is_function(action):
        return run_session(load_saved_model(path, prefix, inputs, tags).bind(action), options)
    require(action, "run_saved_model")
    return run_session(load_saved_model(path, prefix or "", inputs, tags).then(action), options)


def _load(
    context: Context,
    draft: Draft,
    saved: SavedGraph,
    folder: str,
    prefix: str | None,
    inputs: Mapping[str, Any],
) -> tuple[SavedModel, list[Node]]:
    """The model, added to `draft` and ready to run, and the node that has filled its tables."""
    try:
        ports = {
            name: (dict(_tensor_names(each.inputs)), dict(_tensor_names(each.outputs)))
            for name, each in sorted(saved.meta.signature_def.items())
            if not name.startswith("__saved_model_")
        }
        writes, assets, init = saved.writes(), saved.embed_assets(folder), saved.init_op()
        roots = [x for pair in ports.values() for side in pair for x in side.values()]
        # A model with no signatures is of use only for its variables, or by the names of nodes.
        by_name = [] if saved.meta.HasField("object_graph_def") else saved.nodes
        kept = saved.needed([*(roots or [*writes, *by_name]), *filter(None, [init])])
    except (LookupError, ValueError, AttributeError, RecursionError, DecodeError) as error:
        raise errors.DataLoss(f"its graph is malformed ({error!r:.200}).") from None
    for name in kept & assets.keys():
        if not os.path.exists(assets[name]):
            raise errors.NotFound(f"its asset {assets[name]!r} is missing.")
    names = saved.readable_names(kept, writes)
    saved.isolate(_container(context))
    given = _mapped_inputs(draft, ports, inputs, saved)
    scope = _free_scope(draft) if prefix is None else prefix and check_name(prefix)
    try:
        mapped = {renamed(name, names): x for name, x in given.items()}
        nodes = import_graph(draft, saved.pruned(kept, names), scope, mapped)
        for function in called_by(list(nodes.values())):
            for op in {node.op for node in function.definition.node_def}:
                op_info(op)
    except BuildError as error:
        raise BuildError(f"Cannot load the SavedModel {folder!r}. {error.message}") from None

    def tensor(name: str) -> Output[Any]:
        node, _, index = renamed(name, names).partition(":")
        if int(index or 0) >= len(nodes[node].operation.outputs):
            raise errors.DataLoss(f"it names the tensor {name!r}, which its graph lacks.")
        return given[name] if name in given else Output(nodes[node], int(index or 0))

    restored = [(tensor(name), write) for name, write in writes.items() if name in kept]
    _restore(context, draft, folder, restored)
    initializers = [nodes[init]] if init else []
    if init and (nodes[init].op != "NoOp" or nodes[init].control):
        job = select(scratch(draft), initializers, ())
        Plan(context.live.runtime, job, initializers, (), context.options).run((), context.options)

    def tensors(side: Mapping[str, str]) -> dict[str, Tensor[Value, Any]]:
        return Named({key: tensor(name) for key, name in side.items()})

    signatures = {name: Signature(*map(tensors, pair)) for name, pair in ports.items()}
    return SavedModel(Named(signatures), _variables(draft, nodes, restored)), initializers


def _tensor_names(infos: Any) -> Iterator[tuple[str, str]]:
    """Each key of a signature with its tensor. A sparse or ragged one is listed by its parts."""
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                yield f"{key}/{part}", getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            parts = info.composite_tensor.components
            yield from _tensor_names({f"{key}/{i}": part for i, part in enumerate(parts)})
        else:
            yield key, f"{node_of(info.name)}:{int(info.name.partition(':')[2] or 0)}"


def _container(context: Context) -> str:
    """A home for variables and tables that no other load has, whether it succeeded or not."""
    services, runtime = context.live.services, context.live.runtime
    services[_ATTEMPTS] = services.get(_ATTEMPTS, 0) + 1
    return f"model-{services[_ATTEMPTS]}" + f"-{runtime.token}" * runtime.remote


def _free_scope(draft: Draft) -> str:
    start = draft.scope.prefix
    names = (name for name in draft.freeze().nodes if name.startswith(start))
    taken = {name[len(start) :].partition("/")[0] for name in names}
    while (scope := draft.fresh_name("model")[len(start) :]) in taken:
        pass
    return scope


def _mapped_inputs(
    draft: Draft, ports: Mapping[str, Any], inputs: Mapping[str, Any], saved: SavedGraph
) -> dict[str, Output[Any]]:
    """Our tensor for each of the model's that `inputs` names, by a signature's key or its own."""
    found = {}
    for key, x in inputs.items():
        names = [fed[key] for fed, _ in ports.values() if key in fed]
        if not names and isinstance(key, str) and node_of(key) in saved.nodes:
            names = [key if ":" in key else f"{key}:0"]
        if not names:
            known = sorted({name for fed, _ in ports.values() for name in fed})
            raise BuildError(f"inputs names {key!r}, but the model's inputs are {known}.")
        for name in names:
            attr = saved.nodes[node_of(name)].attr
            dtype = dtypes.from_number(attr["dtype"].type) if "dtype" in attr else None
            found[name] = draft.lower(convert(x, dtype))
    return found


def _restore(
    context: Context, draft: Draft, folder: str, writes: list[tuple[Output[Any], Write]]
) -> None:
    loads, whole = [], {}
    for target, (op, sources) in writes:
        if op in saved_graph.TABLE_WRITES:
            loads.append(checkpoint_ops.table_load(target, sources))
        elif op and len(sources) == 1 and target.node.op in VARIABLE_OPS:
            ((key, _, part),) = sources
            loads.append(checkpoint_ops.variable_load(target, key, part))
            whole.update({} if part else {key: target})
        else:
            raise errors.Unimplemented(
                f"{target.node.name!r} ({target.node.op}) is restored by custom code. Only "
                "variables and tables that are saved as they are can be loaded."
            )
    if loads:
        contents = checkpoint_files.read_contents(os.path.join(folder, "variables", "variables"))
        check_match(contents, whole, whole=False)
        checkpoint_ops.read(context, checkpoint_ops.restoring_plan(context, draft, loads), contents)


def _variables(
    draft: Draft, nodes: Mapping[str, Node], restored: list[tuple[Output[Any], Write]]
) -> dict[str, Tensor[Ref, Any]]:
    """The model's variables, in the order in which it saves them."""
    names = {node.serial: name for name, node in nodes.items()}
    variables = {v.handle.key: v for v in in_order(draft.graph.variables) if v.handle.key in names}
    for variable in variables.values():
        variable.named = False  # On a server, its optimizer's slots are as private as it is.
    order = [*(x.key for x, _ in restored if x.key in variables), *variables]
    return Named({names[key]: variables[key] for key in order})
