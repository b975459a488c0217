"""The pytest plugin, as a user's own suite meets it: through the installed entry point."""

import subprocess
import sys


def run_suite(folder, source, *options):
    (folder / "test_theirs.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


LAZY = """
import sys
import pytest

sessions = []

def test_nothing_is_loaded():
    assert "pytest_tfmonad" in sys.modules
    assert not [name for name in sys.modules if name.startswith(("tfmonad", "tensorflow"))]
    assert "libtensorflow" not in open("/proc/self/maps").read()

@pytest.mark.xfail(strict=True, raises=ZeroDivisionError)
def test_a_failing_test(tf_session):
    import tfmonad as tm
    sessions.append(tf_session)
    tf_session.perform(tm.initialized_variable(1, name="v"))
    1 / 0

def test_the_next_has_a_fresh_session_and_the_last_is_closed(tf_session):
    assert "libtensorflow" in open("/proc/self/maps").read()
    assert not tf_session.state.nodes
    assert "closed" in repr(sessions[0])
"""

PARALLEL = """
import pathlib
import pytest
import tfmonad as tm

@pytest.mark.parametrize("i", range(8))
def test_variable(tf_session, worker_id, i):
    pathlib.Path(worker_id).touch()
    v = tf_session.perform(tm.initialized_variable(i, name="v"))
    assert tf_session.perform(tm.run(v + 1)) == i + 1
"""


def test_nothing_loads_until_a_test_asks_and_each_session_is_fresh(tmp_path):
    assert "2 passed, 1 xfailed" in run_suite(tmp_path, LAZY)


def test_it_works_under_xdist(tmp_path):
    assert "8 passed" in run_suite(tmp_path, PARALLEL, "-n", "2")
    assert sorted(path.name for path in tmp_path.glob("gw*")) == ["gw0", "gw1"]
