"""`Options`: what a `Session` reads."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import attrs
from google.protobuf.message import DecodeError

from tfmonad import proto
from tfmonad.errors import BuildError


def _parse_config(config: Any) -> Any:
    try:
        if config is None or isinstance(config, Mapping):
            return proto.ConfigProto(**config or {})
        if getattr(getattr(config, "DESCRIPTOR", None), "name", "") == "ConfigProto":
            config = config.SerializeToString()
        return proto.ConfigProto.FromString(bytes(memoryview(config)))
    except (DecodeError, TypeError, ValueError) as error:
        raise BuildError(
            f"config must be a ConfigProto, its bytes, or a dict of its fields: {error}"
        ) from None


@attrs.frozen
class Options:
    """Where and how a session runs.

    `target` is empty for this process, or ``grpc://host:port``. `config` is a ``ConfigProto``,
    its bytes, or a dict of its fields. `tracer` is called with a line of text for each extension
    and each run. `timeout` is in seconds per run.

    >>> tm.run_session(tm.run(ops.constant(1)), tm.Options(tracer=print))
    extend: 1 node: Const
    run: fetch Const:0
    np.int32(1)
    """

    target: str = ""
    config: Any = None
    tracer: Callable[[str], object] | None = None
    timeout: float | None = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.target, str) or not re.fullmatch(r"(grpc://\S+)?", self.target):
            raise BuildError(f"target must be '' or 'grpc://host:port', not {self.target!r:.100}.")
        if self.tracer is not None and not callable(self.tracer):
            raise BuildError(f"tracer must be a function such as print, not {self.tracer!r:.100}.")
        timeout: Any = self.timeout
        if timeout is not None and not (
            isinstance(timeout, Real) and 0 < float(timeout) <= math.inf
        ):
            raise BuildError(f"timeout must be a positive number of seconds, not {timeout!r:.100}.")
        if self.config is not None:
            _parse_config(self.config)


def session_config(options: Options) -> bytes:
    """A session's serialized ``ConfigProto``: the user's, and our defaults where it is silent."""
    config = _parse_config(options.config)
    graph = config.graph_options
    if not graph.HasField("rewrite_options"):
        graph.rewrite_options.disable_meta_optimizer = True
    if not graph.HasField("optimizer_options"):
        graph.optimizer_options.opt_level = -1
        graph.optimizer_options.do_function_inlining = True
    return bytes(config.SerializeToString())
