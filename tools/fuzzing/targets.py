"""What is fuzzed, and the stream of cases for each target."""

import inspect
import random
import re
from collections.abc import Generator
from typing import Any

from fuzzing.aborts import ABORTS
from fuzzing.arguments import Careless
from fuzzing.cases import NAMES
from tfmonad import errors, nn, ops
from tfmonad.native.registry import op_info, op_names

FILES = ("damaged_graph_def", "damaged_checkpoint", "damaged_records")
_REACHES_OUT = re.compile(
    r"^_|Rpc|Collective|Nccl|Send|Recv|Remote|Service|Distributed|DTensor|Mesh|Replica|AllToAll"
    r"|Debug|Abort|TPU|Tpu|Xla|SparseCore|Infeed|Outfeed|RegisterDataset|Snapshot|Sql|Db|Gcs"
    r"|BigQuery|Print|PyFunc|Preempt|Cluster|Task|KeyValue|Worker|Copy(Host)?$|SyncDevice|Ifrt"
)
_WAITS_BY_DESIGN = re.compile(r"Stage|Unstage|Peek|^Unbatch|^Batch$")
_CORE = (
    *("assign", "assign_add", "assign_sub", "scatter_add", "initialized_variable"),
    *("zero_initialized_variable", "scalar_summary", "histogram_summary", "image_summary"),
)
_RANKS = {"3[dD]": 5, "conv1d": 3, "(?i)conv|pool|2d|resize|image|_to_|LRN|BatchNorm": 4}


def everyday() -> list[str]:
    """The functions of `ops` and `nn`, and those of `tm` that take tensors."""
    return [f"tm.{name}" for name in _CORE] + [
        f"{prefix}.{name}"
        for prefix, module in (("ops", ops), ("nn", nn))
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) and name != "graph_function"
    ]


def raw() -> list[str]:
    """The raw ops that keep to their process and folder, and take no function."""
    names = [op for op in op_names() if not _REACHES_OUT.search(op) and op not in ABORTS]
    return [f"ops.raw.{op}" for op in names if not _WAITS_BY_DESIGN.search(op) and _is_plain(op)]


def _is_plain(op: str) -> bool:
    try:
        info = op_info(op)
    except errors.BuildError:  # It uses a dtype that the package does not have.
        return False
    takes_function = any("func" in attr.kind for attr in info.attrs.values())
    return not takes_function and not any(arg.is_ref for arg in info.inputs)


def _fresh(target: str, draw: Careless) -> dict[str, Any]:
    """Arguments by name. Those under "*" are positional."""
    function = eval(target, NAMES)
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("name", None)
    arguments = {}
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty or draw.rng.random() < 0.35:
            arguments["*" if parameter.kind is parameter.VAR_POSITIONAL else name] = (
                draw.raw(function.__name__, function.parameters[name])
                if ".raw." in target
                else draw.everyday(parameter)
            )
    return arguments


def cases(target: str, seed: int, jit: bool) -> Generator[str, bool, None]:
    """Endless cases. It is sent whether each ran, and then mostly spoils those that did."""
    rng = random.Random(f"{seed} {target}")
    while target in FILES:
        yield f"{target}({rng.randrange(2**32)})"
    rank = next((rank for pattern, rank in _RANKS.items() if re.search(pattern, target)), None)
    sound: list[dict[str, Any]] = []
    while True:
        draw = Careless(rng, rank if rng.random() < 0.8 else None)
        arguments = dict(rng.choice(sound)) if sound and rng.random() < 0.75 else {}
        if arguments:
            name = rng.choice(list(arguments))
            arguments[name] = draw.spoil(arguments[name])
        else:
            arguments = _fresh(target, draw)
        mode = "jit" if jit else rng.choice(["static", "static", "ranked", "unknown"])
        gradient = ".raw." not in target and rng.random() < 0.3
        named = [f"{name}={value!r}" for name, value in arguments.items() if name != "*"]
        shown = [repr(value) for value in arguments["*"]] if "*" in arguments else []
        if shown:
            before = list(arguments.values())[: list(arguments).index("*")]
            shown, named = [*map(repr, before), *shown], named[len(before) :]
        if (yield f"call({', '.join([target, repr(mode), str(gradient), *shown, *named])})"):
            sound.append(arguments)
