"""Write docs/reference.md from the docstrings of all public names."""

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tfmonad as tm
from tfmonad import nn, ops, optim, testing

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MODULES = {"tm": tm, "ops": ops, "nn": nn, "optim": optim, "testing": testing}
INTRODUCTION = """\
# API reference

`python tools/make_reference.py` makes this page from the docstrings. The examples assume:

```pycon
>>> import numpy as np
>>> import tfmonad as tm
>>> from tfmonad import nn, ops, optim
```
"""


def markdown(docstring: str) -> str:
    """A docstring, with its examples in fences."""
    paragraphs = [
        f"```pycon\n{text}\n```" if text.startswith(">>>") else text.replace("``", "`")
        for text in re.split(r"\n\s*\n", docstring)
    ]
    return "\n\n".join(paragraphs).replace("\n```\n\n```pycon\n", "\n")


def signature(function: Any) -> str:
    """The parameters as the source has them, less their annotations, and the result's type."""
    source = textwrap.dedent(inspect.getsource(function))
    definition: Any = ast.parse(source).body[0]
    parameters = definition.args
    for group in (parameters.posonlyargs, parameters.args):
        group[:] = [p for p in group if p.arg not in ("self", "cls")]
    for parameter in ast.walk(parameters):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    result = f" -> {ast.unparse(definition.returns)}" if definition.returns else ""
    return f"({ast.unparse(parameters)}){result}".replace("dtypes.", "tm.")


def members(name: str, kind: type) -> Iterator[str]:
    """The entries for the documented methods and properties that a class defines."""
    for attribute, member in vars(kind).items():
        getter = member.func if isinstance(member, functools.cached_property) else None
        getter = member.fget if isinstance(member, property) else getter
        function = getter or getattr(member, "__func__", member)
        # A function under another name than its own is an alias, or a trap for a common slip.
        own = inspect.isfunction(function) and function.__name__ == attribute
        if own and function.__doc__ and not attribute.startswith("_"):
            text = markdown(inspect.cleandoc(function.__doc__))
            yield f"**`{name}.{attribute}{'' if getter else signature(function)}`**: {text}"


def entry(prefix: str, name: str, thing: Any) -> Iterator[str]:
    """The paragraphs for one function, class or module."""
    yield f"### {prefix}.{name}"
    if inspect.isfunction(thing):
        yield f"`{name}{signature(thing)}`"
    if not thing.__doc__:
        raise SystemExit(f"{prefix}.{name} has no docstring.")
    yield markdown(inspect.cleandoc(thing.__doc__))
    if inspect.isclass(thing):
        yield from members(name, thing)
    if thing is tm.errors:
        kinds = [k for k in vars(thing).values() if k in tm.TensorFlowError.__subclasses__()]
        yield "\n".join(f"- `{k.__name__}` (code {k.code}): {markdown(k.__doc__)}" for k in kinds)


def section(prefix: str, module: ModuleType) -> Iterator[str]:
    """The paragraphs for one module: an index, then an entry per name."""
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    documented = {
        name: x
        for name, x in things.items()
        if (inspect.isfunction(x) or isinstance(x, type | ModuleType)) and x not in MODULES.values()
    }
    others = [name for name, x in things.items() if not (name in documented or name in MODULES)]
    yield f"## {module.__name__}"
    yield " · ".join(f"[{name}](#{prefix}{name.lower()})" for name in documented)
    if others:
        yield "Constants and type aliases: " + ", ".join(f"`{name}`" for name in others) + "."
    for name, thing in documented.items():
        yield from entry(prefix, name, thing)


def page() -> str:
    """The whole reference."""
    contents = " · ".join(
        f"[{m.__name__}](#{m.__name__.replace('.', '')})" for m in MODULES.values()
    )
    paragraphs = [text for prefix, module in MODULES.items() for text in section(prefix, module)]
    return "\n\n".join([INTRODUCTION.rstrip(), contents, *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
