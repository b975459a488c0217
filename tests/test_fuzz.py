"""A short run of the fuzzer, and proof that it notices what it looks for."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tfmonad.native.registry import op_names

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The fuzzer reads /proc.")


def fuzz(*arguments):
    command = [sys.executable, ROOT / "tools/fuzz.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_short_run_finds_nothing():
    done = fuzz("--cases", "6", "--only", r"^(?!ops\.raw)|raw\.(Conv|Resource|Matrix|.*Pool)")
    assert done.returncode == 0, done.stdout + done.stderr
    ran, refused = map(int, re.search(r"(\d+) ran, (\d+) refused", done.stdout).groups())
    assert ran > 500
    assert refused > 500


def test_crashes_hangs_and_foreign_errors_are_findings():
    faults = ["__import__('os').abort()", "any(iter(int, 1))", "1 / 0"]
    done = fuzz("--timeout", "1", "--replay", *faults, "tm.evaluate(ops.constant(1))")
    assert done.returncode == 1
    kinds = [line.split()[0] for line in done.stdout.splitlines()[:6:2]]
    assert kinds == ["crash", "hang", "exception"]
    assert '--replay "1 / 0"' in done.stdout
    assert "4 cases: 1 ran" in done.stdout


def test_the_docs_list_the_ops_that_the_fuzzer_skips():
    skipped = runpy.run_path(str(ROOT / "tools/fuzzing/aborts.py"))["ABORTS"]
    page = (ROOT / "docs/raw-op-aborts.md").read_text()
    rows = "".join(line for line in page.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`(\w+)`", rows)) == skipped
    assert skipped <= set(op_names())
