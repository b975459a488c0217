"""Clusters. Servers have no authentication, so all of this runs in a private network namespace."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from examples import parameter_server


@pytest.fixture(scope="module")
def isolated():
    """Runs Python in a new network namespace that has nothing but loopback."""
    check = "from examples.parameter_server import start_loopback; start_loopback()"
    try:
        command = [*parameter_server.unshare(), sys.executable]
    except OSError as error:
        pytest.skip(f"there is no private network namespace: {error}")

    def run(*arguments):
        root = Path(__file__).parents[2]
        return subprocess.run(
            [*command, *arguments], cwd=root, capture_output=True, text=True, timeout=300
        )

    if (trial := run("-c", check)).returncode:
        pytest.skip(f"there is no private network namespace: {trial.stderr[-200:]}")
    return run


def test_sessions_on_servers(isolated):
    cases = Path(__file__).with_name("cluster_cases.py")
    result = isolated("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", cases)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_example_trains(isolated):
    result = isolated(parameter_server.__file__)
    assert result.returncode == 0, result.stderr
    *workers, last = result.stdout.splitlines()
    assert sum(int(line.split()[3]) for line in workers) == parameter_server.BATCHES
    assert last == "a latecomer finds w = 3.000, b = 8.000"


def test_the_example_says_why_it_stops(tmp_path):
    command = [sys.executable, parameter_server.__file__]
    env = {**os.environ, "PATH": str(tmp_path)}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert "no authentication" in result.stderr and "unshare program" in result.stderr


def test_no_server_starts_beside_another_interface(monkeypatch):
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(OSError, match="eth0"), parameter_server.servers([]):
        pass
