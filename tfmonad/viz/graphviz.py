"""Graphviz, in a process of its own.

Its layout cannot be interrupted, is not safe for threads, and writes to standard error. Apart
from us, it can neither hang nor end a notebook's kernel and the session in it.
"""

import html
import importlib
import json
import re
import subprocess
import sys
from collections.abc import Sequence

from tfmonad.errors import Error
from tfmonad.viz.dot import Diagram

TIMEOUT = 30
"""In seconds. A folded graph takes a fraction of one."""

_PROGRAM = """
import json, sys
sys.path[:], sources = json.load(sys.stdin)
from pygraphviz import AGraph
json.dump([AGraph(string=s).draw(format="svg", prog="dot").decode() for s in sources], sys.stdout)
"""


class MissingGraphviz(Error, ImportError):
    """The optional dependency for pictures is not installed."""


def to_svg(diagrams: Sequence[Diagram]) -> list[str]:
    """Each diagram as an ``svg`` element."""
    try:
        importlib.import_module("pygraphviz")
    except ImportError as error:
        raise MissingGraphviz(
            "Pictures need pygraphviz, which brings Graphviz with it. Install it with: "
            "pip install 'tfmonad[draw]'"
        ) from error
    request = json.dumps([list(map(str, sys.path)), [diagram.source for diagram in diagrams]])
    advice = "Draw less: pass a smaller max_nodes=, or one scope=."
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-c", _PROGRAM],
            input=request.encode(),
            capture_output=True,
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise Error(f"Graphviz found no layout in {TIMEOUT} seconds. {advice}") from None
    if done.returncode:
        raise Error(f"Graphviz failed. {advice}\n{done.stderr.decode(errors='replace')[-500:]}")
    return list(map(_finished, json.loads(done.stdout), diagrams))


def _finished(svg: str, diagram: Diagram) -> str:
    """Graphviz's file as an element of a page: no identifiers that could clash, and our tips."""

    def tip(match: re.Match[str]) -> str:
        text = diagram.tips.get(match[1])
        return f"<title>{html.escape(text)}</title>" if text else ""

    svg = re.sub(r"<!--.*?-->\n", "", svg[svg.index("<svg") :])
    svg = re.sub(r'<g id="\w+"', "<g", svg)
    return re.sub(r"<title>(.*?)</title>\n", tip, svg)
