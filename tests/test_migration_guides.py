"""The tables that lead readers here from other libraries name only what exists."""

import functools
import re
from pathlib import Path

import pytest

import tfmonad as tm
from tfmonad import ffi

DOCS = Path(__file__).parents[1] / "docs"
ROOTS = {"tm": tm, "tfmonad": tm, "ops": tm.ops, "nn": tm.nn, "optim": tm.optim, "ffi": ffi}


@pytest.mark.parametrize("page", ["from-haskell.md", "from-tensorflow.md"])
def test_every_name_in_the_tables_exists(page):
    rows = re.findall(r"^\|.*\|(.*)\|$", (DOCS / page).read_text(), re.MULTILINE)
    names = re.findall(r"`([^`]+)`", "".join(rows))
    assert len(names) > 40
    for name in names:
        root, *path = name.split(".")
        assert functools.reduce(getattr, path, ROOTS[root]) is not None
