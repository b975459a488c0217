"""One run of each checker, with no plugin, over the lines beside this file and the examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REJECTED = Path("tests/typing/rejected.py")
EXAMPLES = sorted(path.relative_to(ROOT) for path in (ROOT / "examples").rglob("*.py"))
FILES = [Path("tests/typing/accepted.py"), REJECTED, *EXAMPLES]


def run(*arguments):
    command = [sys.executable, "-m", *arguments, *map(str, FILES)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy():
    output = run("mypy", "--follow-imports=silent")
    found = re.findall(r"^(.+?):(\d+): error: (.*)", output, re.MULTILINE)
    return {(Path(file), int(line)): message for file, line, message in found}


def pyright():
    output = run("pyright", "--outputjson", "--pythonpath", sys.executable)
    return {
        (Path(d["file"]).relative_to(ROOT), d["range"]["start"]["line"] + 1): d["message"]
        for d in json.loads(output)["generalDiagnostics"]
        if d["severity"] == "error"
    }


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_rejects_the_marked_lines_and_no_others(checker):
    errors = checker()
    lines = (ROOT / REJECTED).read_text().splitlines()
    marked = {(REJECTED, i): line for i, line in enumerate(lines, 1) if line.endswith("# rejected")}
    assert len(marked) > 20
    problems = [f"accepted {line.strip()}" for place, line in marked.items() if place not in errors]
    problems += [
        f"{f}:{i}: {message}" for (f, i), message in errors.items() if (f, i) not in marked
    ]
    assert not problems, "\n".join(problems)
