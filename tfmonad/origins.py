"""The user's line that made a tensor or an action."""

import contextlib
import dis
import functools
import linecache
import os
import sys
import warnings
from sys import _getframe
from types import CodeType, FrameType

import numpy
import returns

Origin = tuple[CodeType, int]
"""A code object and an offset in it. The line is only worked out when it is shown."""

_PACKAGE = os.path.dirname(__file__) + os.sep
_LIBRARIES = (
    _PACKAGE,
    contextlib.__file__,
    *(os.path.dirname(str(module.__file__)) + os.sep for module in (returns, numpy)),
)
# Code that these files call runs on behalf of an action, whose own origin is the better answer.
_DRIVERS = frozenset({_PACKAGE + "interpreter.py", _PACKAGE + os.path.join("autodiff", "sweep.py")})
_DELEGATION = frozenset(
    {"LOAD_CONST", "SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND"}
)


def here(skip: int = 2) -> Origin | None:
    """The innermost line of user code on the stack; `skip` frames are known to be ours."""
    try:
        frame: FrameType | None = _getframe(skip)
    except ValueError:
        return None
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_LIBRARIES):
            return code, frame.f_lasti
        if code.co_filename in _DRIVERS:
            break
        frame = frame.f_back
    return None


def location(origin: Origin) -> tuple[str, int]:
    """The file name and line number of `origin`."""
    code, offset = origin
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno


def place(origin: Origin) -> str:
    """``file:line``, or ``Cell In[3], line 2`` in a notebook."""
    file, line = location(origin)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return f"{' '.join(cell)}, line {line}" if cell else f"{file}:{line}"


def describe(origin: Origin | None) -> str:
    """``file:line: source``, for a message."""
    if origin is None:
        return "an unknown line"
    source = linecache.getline(*location(origin)).strip()
    return f"{place(origin)}: {source}" if source else place(origin)


@functools.lru_cache(maxsize=1024)
def following(origin: Origin) -> tuple[str, ...]:
    """The first two things that the user's code does with the result of the call at `origin`.

    They are instruction names: ``POP_TOP`` drops the result, and ``GET_YIELD_FROM_ITER`` stands
    for a whole ``yield from``.
    """
    code, offset = origin
    names = [step.opname for step in dis.get_instructions(code) if step.offset > offset]
    if names[:1] == ["CALL"] and dis.opname[code.co_code[offset]] == "PRECALL":
        del names[0]
    if names[:1] == ["GET_YIELD_FROM_ITER"]:
        names[1:] = [name for name in names[1:9] if name not in _DELEGATION]
    return tuple(names[:2])


def is_yield_from(origin: Origin | None) -> bool:
    """Whether the user's code at `origin` is starting a ``yield from``."""
    return origin is not None and dis.opname[origin[0].co_code[origin[1]]] == "GET_YIELD_FROM_ITER"


def warn(message: str, origin: Origin) -> None:
    """Issue a `UserWarning` that points at `origin`."""
    warnings.warn_explicit(message, UserWarning, *location(origin))
