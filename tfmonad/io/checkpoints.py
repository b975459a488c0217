"""Saving and restoring a session's state, in TensorFlow's checkpoint format."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from tfmonad import dtypes, nest
from tfmonad.action import Action
from tfmonad.data import compatible, show_shape
from tfmonad.errors import BuildError
from tfmonad.execution.live import Context
from tfmonad.execution.plan import Plan
from tfmonad.graph.draft import Draft
from tfmonad.graph.outputs import Output, Stored, Variable
from tfmonad.graph.state import in_order
from tfmonad.io import checkpoint_files, checkpoint_ops, folders
from tfmonad.io.checkpoint_files import Contents
from tfmonad.io.system import Path
from tfmonad.session import Session, effect

Handles = dict[str, Output[Any]]
"""For each key of a checkpoint, the handle of its variable."""

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_LISTED = 40


def save_checkpoint(prefix: Path, variables: Any = None) -> Session[str]:
    """Write the state to the files ``prefix.*``, and give the prefix.

    By default that is every variable, optimizer slot and random stream, keyed by node name.
    `variables` chooses a part: any nest of variables, or ``{key: variable}``. If the process is
    killed meanwhile, the earlier checkpoint stays restorable, even under the same prefix.

    >>> tm.run_session(tm.initialized_variable(1.0, name="w").then(tm.save_checkpoint("run/a")))
    'run/a'
    """
    path = folders.path_text(prefix, "save_checkpoint")
    if os.path.basename(path) in ("", ".", ".."):
        raise BuildError(
            f"A prefix is the start of file names, but {path!r} is a folder. Add a name, as in "
            f"{os.path.join(path, 'model')!r}."
        )

    def save(context: Context) -> str:
        from tfmonad.io import checkpoint_list  # Its text format is slow to import.

        handles = _chosen(context.draft, variables)
        if not handles:
            raise BuildError("There are no variables to save. Build the model first.")

        def plan() -> Plan:
            tensors: dict[str, Any] = {key: Stored(x) for key, x in handles.items()}
            return checkpoint_ops.saving_plan(context, context.draft, tensors)

        context.initialize()
        target = os.path.abspath(path)
        with (
            folders.explained(f"save the checkpoint {path!r}"),
            folders.staging(os.path.dirname(target)) as stage,
        ):
            checkpoint_ops.write(context, _cached(context, "save", handles, plan), target, stage)
            checkpoint_list.add(target, stage)
        return path

    return effect(save)


def restore_checkpoint(prefix: Path, variables: Any = None) -> Session[None]:
    """Set the state from a checkpoint, ours or TensorFlow's. A failure changes nothing.

    By default the checkpoint and the session must have exactly the same keys. `variables`
    chooses a part: any nest of variables, or ``{key: variable}``.

    >>> _ = tm.run_session(tm.initialized_variable(7, name="w").then(tm.save_checkpoint("a")))
    >>> resume = lambda v: tm.restore_checkpoint("a", {"w": v}).then(tm.run(v))
    >>> tm.run_session(tm.initialized_variable(0).bind(resume))
    np.int32(7)
    """
    if prefix is None:
        raise BuildError(
            "There is no checkpoint to restore: the prefix is None. tm.latest_checkpoint gives "
            "that for a folder that has none."
        )
    path = folders.path_text(prefix, "restore_checkpoint")

    def restore(context: Context) -> None:
        handles = _chosen(context.draft, variables)
        keys = {x.key: key for key, x in handles.items()}
        for key, x in handles.items():
            if keys[x.key] != key:
                raise BuildError(f"{key!r} and {keys[x.key]!r} would both set {x.node.name!r}.")

        def plan() -> Plan:
            loads = [checkpoint_ops.variable_load(x, key) for key, x in handles.items()]
            return checkpoint_ops.restoring_plan(context, context.draft, loads)

        context.initialize()
        with (
            folders.explained(f"restore the checkpoint {path!r}"),
            folders.locked(os.path.dirname(path) or "."),
        ):
            contents = checkpoint_files.read_contents(path)
            check_match(contents, handles, whole=variables is None)
            if handles:
                checkpoint_ops.read(context, _cached(context, "restore", handles, plan), contents)

    return effect(restore)


def latest_checkpoint(directory: Path) -> str | None:
    """The prefix of the checkpoint that was saved last in a folder, or None if it has none.

    >>> _ = tm.run_session(tm.initialized_variable(1).then(tm.save_checkpoint("run/step-9")))
    >>> tm.latest_checkpoint("run"), tm.latest_checkpoint("elsewhere")
    ('run/step-9', None)
    """
    from tfmonad.io import checkpoint_list

    folder = folders.path_text(directory, "latest_checkpoint")
    with folders.explained(f"find the latest checkpoint in {folder!r}"):
        return checkpoint_list.newest(folder)


def _chosen(draft: Draft, variables: Any) -> Handles:
    """The variables that a call means."""
    with draft.lock:
        if variables is None:
            state = (*in_order(draft.graph.variables), *in_order(draft.graph.streams))
            return {v.node_name: v.handle for v in state}
        found: Handles = {}
        for place, x in nest.with_paths(variables):
            if isinstance(x, Variable):
                found[x.node_name] = draft.own(x.handle)
            elif x is not None:
                hint = " Bind it first: v = yield from action." * isinstance(x, Action)
                raise BuildError(f"variables{place} must be a variable, not {x!r:.100}.{hint}")
        if not found:
            raise BuildError("variables holds no variable. For all of the state, leave it out.")
        if not isinstance(variables, Mapping) or not all(
            isinstance(key, str) and isinstance(x, Variable) for key, x in variables.items()
        ):
            return found
        for key in variables:
            if key[:1] in ("", "\0"):
                raise BuildError(f"{key!r} cannot be a key: the format keeps it for itself.")
        return {key: found[x.node_name] for key, x in variables.items()}


def _cached(context: Context, purpose: str, handles: Handles, make: Callable[[], Plan]) -> Plan:
    key = (__name__, purpose, *[(key, x.key) for key, x in handles.items()])
    services = context.live.services
    return services.get(key) or services.setdefault(key, make())


def check_match(contents: Contents, handles: Handles, whole: bool) -> None:
    """Refuse a checkpoint that lacks a key, has it in another form, or, if `whole`, has more."""
    entries = contents.entries
    missing = [repr(key) for key in handles if key not in entries]
    unused = [repr(key) for key in entries if key not in handles and key != _OBJECT_GRAPH]
    misshapen = []
    for key, x in handles.items():
        dtype, shape = x.spec.held or (x.dtype, x.shape)
        entry = entries.get(key)
        if entry and (entry.dtype != dtype.number or not compatible(entry.shape, shape)):
            stored = dtypes.from_number(entry.dtype) if dtypes.known(entry.dtype) else "unknown"
            misshapen.append(
                f"{key!r} is {stored}{list(entry.shape)} there, and {dtype}{show_shape(shape)} here"
            )
    if not (missing or misshapen or (whole and unused)):
        return
    lines = [f"The checkpoint {contents.prefix!r} does not match, so nothing was restored."]
    for title, items in (
        ("missing from it", missing),
        ("unused in it", unused if whole or missing else []),
        ("misshapen", misshapen),
    ):
        more = f"; and {len(items) - _LISTED} more" * (len(items) > _LISTED)
        lines += [f"  {title}: {'; '.join(items[:_LISTED])}{more}"] * bool(items)
    if missing or (whole and unused):
        lines.append("To restore a part, or other names, pass variables or {key: variable}.")
    raise BuildError("\n".join(lines))
