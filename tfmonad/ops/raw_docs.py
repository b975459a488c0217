"""The raw ops' documentation. The registry has none, so it is read from the wheel's sources."""

import functools
import importlib.util
import inspect
import re
from collections.abc import Mapping
from pathlib import Path

from tfmonad.native import attributes
from tfmonad.native.registry import Arg, Attr, OpInfo

_EXPORT = re.compile(r'tf_export\("raw_ops\.(\w+)"\)\(_ops\.to_raw_op\((\w+)\)\)')
_DOCUMENTED = re.compile(r'\ndef (\w+)\(.*\n  r"""((?s:.*?))"""')
_FOLDERS = ("python/ops", "python/ops/linalg/sparse", "compiler/tf2xla/ops")


@functools.cache
def _texts() -> dict[str, str]:
    spec = importlib.util.find_spec("tensorflow")
    root = Path(spec.origin or "" if spec else "").parent
    texts = {}
    for path in (path for folder in _FOLDERS for path in root.glob(f"{folder}/gen_*.py")):
        source = path.read_text(encoding="utf-8")
        docstrings = dict(_DOCUMENTED.findall(source))
        texts.update({op: docstrings[function] for op, function in _EXPORT.findall(source)})
    return texts


def tensorflow_text(op: str) -> str:
    """What TensorFlow's Python says of `op`; empty if it says nothing."""
    text = inspect.cleandoc(_texts().get(op, ""))
    return "" if text.startswith("TODO") else text


def docstring(info: OpInfo, parameters: Mapping[str, Arg | Attr]) -> str:
    """TensorFlow's text, or else what the registry tells, and then what a call gives."""
    listing = "".join(f"\n  {name}: {_accepted(info, x)}" for name, x in parameters.items())
    text = tensorflow_text(info.name) or f"The runtime's {info.name} op.\n\nArgs:{listing}"
    outputs = ", ".join(arg.name for arg in info.outputs) or "a ControlNode"
    if info.stateful:
        return f"{text}\n\nIt has state or effects, so it is a Build action, which gives {outputs}."
    return f"{text}\n\nIt is pure, so it gives expressions: {outputs}."


def _accepted(info: OpInfo, parameter: Arg | Attr) -> str:
    if isinstance(parameter, Attr):
        kind, allowed = parameter.kind, attributes.allowed_values(parameter)
    else:
        kind = "tensors" if parameter.is_list else "tensor"
        attr = info.attrs.get(parameter.type_attr or parameter.type_list_attr)
        allowed = attributes.allowed_values(attr) if attr else (parameter.dtype,)
    return f"{kind} ({', '.join(map(repr, allowed))})" if allowed else kind
