"""A process that is killed while it writes leaves something whole behind."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import tfmonad as tm

SIZE = 300_000
# Forks once the runtime is loaded, so each victim starts quickly. Given a number, the victim
# kills itself before that change to the file system; given 0, it writes until it is killed.
WRITER = f"""
import os, signal, sys
import tfmonad as tm
from tfmonad import ffi
ffi.lib.TF_Version()  # Only loads it: building a graph would start a thread, which a fork loses.
kind, path = sys.argv[1:]

@tm.Session.do
def write(left):
    a, b = yield from tm.traverse(lambda x: tm.zero_initialized_variable([{SIZE}], name=x), "ab")
    bump = yield from tm.sequence([tm.assign_add(a, 1), tm.assign_add(b, 1)])
    save = tm.save_checkpoint(path)
    if kind == "model":
        save = tm.export_saved_model(path, {{}}, {{"a": a, "b": b}}, overwrite=True)
    yield from tm.run(bump).then(save)
    changes = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "open")
    def count(event, _):
        nonlocal left
        left -= event in changes
        if left == 0:
            left = -1
            os.kill(os.getpid(), signal.SIGKILL)
    if left:
        sys.addaudithook(count)
    print(os.getpid(), flush=True)
    while True:
        yield from tm.run(bump).then(save)

for line in sys.stdin:
    if os.fork() == 0:
        signal.alarm(30)  # A victim that is stuck fails the test, and does not hang it.
        tm.run_session(write(int(line)))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@tm.Session.do
def from_checkpoint(path):
    both = yield from tm.traverse(lambda x: tm.zero_initialized_variable([SIZE], name=x), "ab")
    yield from tm.restore_checkpoint(tm.latest_checkpoint(path.parent))
    return (yield from tm.run(both))


def from_model(path):
    return tm.load_saved_model(path).bind(lambda model: tm.run([*model.variables.values()]))


@pytest.mark.parametrize(("kind", "read"), [("checkpoint", from_checkpoint), ("model", from_model)])
def test_a_kill_at_any_moment_leaves_a_whole_one(tmp_path, kind, read):
    path, pipe, seen = tmp_path / "m", subprocess.PIPE, set()
    command = [sys.executable, "-c", WRITER, kind, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        for step, delay in [*((n, 0) for n in range(1, 37)), *((0, n / 900) for n in range(15))]:
            print(step, file=writer.stdin, flush=True)
            victim = int(writer.stdout.readline())
            assert victim > 1, "the writer failed before it was to be killed"
            if not step:
                time.sleep(delay)
                os.kill(victim, signal.SIGKILL)
            assert int(writer.stdout.readline()) == -signal.SIGKILL
            a, b = tm.run_session(read(path))
            assert a[0] >= 1 and np.all(a == a[0]) and np.all(b == a[0])
            seen.add(a[0])
    assert {1, 2} <= seen
    tm.run_session(tm.initialized_variable(1).then(tm.save_checkpoint(path)))
    assert not list(tmp_path.glob(".*")), "the next save sweeps up"
