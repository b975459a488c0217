"""The file called ``checkpoint``, in which TensorFlow lists the checkpoints of a folder."""

import os
from typing import Any

from google.protobuf import text_format

from tfmonad import errors, proto
from tfmonad.io import checkpoint_files, folders

_NAME = "checkpoint"


def _read(folder: str) -> Any:
    path = os.path.join(folder, _NAME)
    state = proto.CheckpointState()
    if os.path.isfile(path):
        try:
            with open(path, encoding="utf-8") as stream:
                text_format.Merge(stream.read(), state)
        except (text_format.ParseError, UnicodeDecodeError):
            raise errors.DataLoss(
                f"the file {path!r} is corrupt, or is no list of checkpoints. Move it away."
            ) from None
    return state


def _existing(folder: str, state: Any) -> list[str]:
    """The listed checkpoints that are there, oldest first, by names relative to `folder` if so."""
    found = []
    for listed in (*state.all_model_checkpoint_paths, state.model_checkpoint_path):
        # An absolute path is out of date once the folder has been moved or copied.
        names = (os.path.basename(listed), listed) if os.path.isabs(listed) else (listed,)
        found += [x for x in names if x and checkpoint_files.exists(os.path.join(folder, x))][:1]
    return found


def newest(folder: str) -> str | None:
    """The prefix of the last listed checkpoint that is there, or else of the youngest."""
    listed = [os.path.join(folder, name) for name in _existing(folder, _read(folder))]
    return next(reversed(listed or checkpoint_files.prefixes_in(folder)), None)


def add(prefix: str, stage: str) -> None:
    """List `prefix` as the newest in its folder, unless something else has the list's name."""
    folder, name = os.path.split(prefix)
    path = os.path.join(folder, _NAME)
    try:
        earlier = dict.fromkeys(x for x in _existing(folder, _read(folder)) if x != name)
    except errors.DataLoss:
        return
    if not os.path.isdir(path):
        state = proto.CheckpointState(
            model_checkpoint_path=name, all_model_checkpoint_paths=[*earlier, name]
        )
        folders.write_file(path, text_format.MessageToString(state).encode(), stage)
