"""Draw docs/graph.svg: the graph of `model` in the first Python block of README.md."""

import re
from pathlib import Path
from typing import Any

import tfmonad as tm

ROOT = Path(__file__).parents[1]


def main() -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    program = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0]
    names: dict[str, Any] = {}
    exec(compile(program, "README.md", "exec"), names)
    model = names["model"]
    tm.draw(model if isinstance(model, tm.Build) else model()).save(ROOT / "docs" / "graph.svg")


if __name__ == "__main__":
    main()
