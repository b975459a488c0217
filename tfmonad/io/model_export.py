"""Exporting a SavedModel: a folder that appears whole, or not at all."""

import os
import shutil
from collections.abc import Mapping
from typing import Any

from tfmonad import errors
from tfmonad.errors import BuildError
from tfmonad.execution.live import Context
from tfmonad.execution.plan import scratch
from tfmonad.graph.state import in_order
from tfmonad.io import checkpoint_ops, folders, meta_graph
from tfmonad.io.model_loading import INITIALIZERS
from tfmonad.io.saved_graph import FILES
from tfmonad.io.serving_graph import ServingGraph
from tfmonad.io.system import Path
from tfmonad.session import Session, effect

_OWN = (*FILES, "variables", "assets", "debug", "fingerprint.pb", "keras_metadata.pb")


def export_saved_model(
    path: Path, inputs: Mapping[str, Any], outputs: Mapping[str, Any], overwrite: bool = False
) -> Session[None]:
    """Write what `outputs` need, with the variables' present values, as a SavedModel.

    The keys of the two dicts are those of its signature, ``serving_default``. With `overwrite`
    it replaces a SavedModel that is at `path`, and never anything else.

    >>> @tm.Session.do
    ... def ship():
    ...     x = yield from tm.placeholder(tm.float32, [None])
    ...     w = yield from tm.initialized_variable(3.0, name="w")
    ...     yield from tm.export_saved_model("scaler", {"x": x}, {"scaled": w * x})
    >>> tm.run_session(ship())
    >>> tm.run_saved_model("scaler", lambda model: tm.run(model.variables))
    {'w': np.float32(3.0)}
    """
    folder = folders.path_text(path, "export_saved_model")

    def export(context: Context) -> None:
        for what, given in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(given, Mapping) or not all(x and isinstance(x, str) for x in given):
                raise BuildError(
                    f"{what} must be a dict from names to tensors, as in {{'x': x}}, not "
                    f"{given!r:.100}."
                )
        if not outputs:
            raise BuildError("A SavedModel needs at least one output.")
        context.initialize()
        draft, target = context.draft, os.path.realpath(folder)
        with draft.lock:
            initializers = [x.node for x in in_order(draft.graph.initializers)]
            initializers += context.live.services.get(INITIALIZERS, ())
            serving = ServingGraph(scratch(draft), inputs, outputs, initializers)
        with (
            folders.explained(f"export a SavedModel to {folder!r}"),
            folders.staging(os.path.dirname(target)) as stage,
        ):
            replacing = _check_place(target, overwrite)
            new = os.path.join(stage, "model")
            _write(context, serving, new, stage)
            if replacing:
                _carry_over(target, new)
                folders.swap(new, target)
            else:
                os.rename(new, target)

    return effect(export)


def _check_place(target: str, overwrite: bool) -> bool:
    """Whether a model is to be replaced. Raises if anything else would be."""
    if not os.path.exists(target) or (os.path.isdir(target) and not os.listdir(target)):
        return False
    if not any(os.path.isfile(os.path.join(target, name)) for name in FILES):
        raise errors.AlreadyExists(
            "something that is not a SavedModel is there, which even overwrite=True leaves "
            "alone. Choose another path."
        )
    if not overwrite:
        raise errors.AlreadyExists("one exists there already. Pass overwrite=True to replace it.")
    return True


def _write(context: Context, serving: ServingGraph, folder: str, stage: str) -> None:
    variables, assets = (os.path.join(folder, name) for name in ("variables", "assets"))
    os.makedirs(variables)
    content, files = meta_graph.saved_model(serving)
    for source, name in files.items():
        os.makedirs(assets, exist_ok=True)
        copy: Any = shutil.copytree if os.path.isdir(source) else shutil.copyfile
        copy(source, os.path.join(assets, name))
    if serving.state:
        plan = checkpoint_ops.saving_plan(context, serving.side, serving.state)
        checkpoint_ops.write(context, plan, os.path.join(variables, "variables"), stage)
    with open(os.path.join(folder, FILES[0]), "wb") as stream:
        stream.write(content)


def _carry_over(old: str, new: str) -> None:
    """Keep the files that the user has put beside the old model."""

    def of_the_model(folder: str, _: list[str]) -> tuple[str, ...]:
        return _OWN if folder == old else ()

    shutil.copytree(old, new, symlinks=True, ignore=of_the_model, dirs_exist_ok=True)
