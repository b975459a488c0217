"""Fit a line on a cluster: the variables on one task, and two workers that share a queue.

    python examples/parameter_server.py

TensorFlow's servers listen on every interface, and run whatever anybody sends them. So this
program first moves into a network namespace of its own, which has nothing but loopback.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from subprocess import PIPE
from typing import Any, NamedTuple

import numpy as np

import tfmonad as tm
from tfmonad import ops, optim

CLUSTER = {"ps": ["localhost:2220"], "worker": ["localhost:2221", "localhost:2222"]}
BATCHES, BATCH_SIZE = 400, 32

# --- The program that every client runs ---


class Model(NamedTuple):
    """What the clients share. Each part has an explicit name, by which the server knows it."""

    w: tm.Tensor[tm.Ref, Any]
    b: tm.Tensor[tm.Ref, Any]
    batches: tm.Queue


@tm.Build.do
def shared() -> tm.BuildDo[Model]:
    w = yield from tm.initialized_variable(0.0, name="w")
    b = yield from tm.initialized_variable(0.0, name="b")
    batches = yield from tm.make_queue([tm.float32, tm.float32], 16, shared_name="batches")
    return Model(w, b, batches)


model = tm.with_device("/job:ps/task:0", shared())


@tm.Session.do
def produce() -> tm.SessionDo[None]:
    """Put batches of points on the line y = 3x + 8 into the queue, and close it."""
    _, _, batches = yield from model
    x = yield from ops.random_normal([BATCH_SIZE])
    put = yield from tm.enqueue(batches, (x, 3 * x + 8))
    yield from tm.replicate_(BATCHES, tm.run(put))
    yield from tm.close_queue(batches).bind(tm.run)


@tm.Session.do
def train() -> tm.SessionDo[int]:
    """Take a step for each batch until the queue is spent, and give the number of steps."""
    w, b, batches = yield from model
    x, y = yield from tm.dequeue(batches)
    loss = ops.reduce_mean(ops.square(w * x + b - y))
    step = yield from tm.minimize_with(optim.gradient_descent(0.05), loss, [w, b])
    steps = 0
    try:
        while True:
            yield from tm.run(step)
            steps += 1
    except tm.errors.OutOfRange:
        return steps


def on_worker(task: int, action: tm.Action[Any]) -> Any:
    """Run `action` in a session of its own, with one of the workers as its default device."""
    options = tm.Options(target=f"grpc://{CLUSTER['worker'][task]}", timeout=60)
    return tm.run_session(tm.with_device(f"/job:worker/task:{task}", action), options)


def fit() -> None:
    with servers([(CLUSTER, "ps", 0), (CLUSTER, "worker", 0), (CLUSTER, "worker", 1)]):
        on_worker(0, model.then(tm.extend()))  # The first client initializes the variables.
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(on_worker, task, train()) for task in (0, 1)]
            on_worker(0, produce())
            for task, worker in enumerate(workers):
                print(f"worker {task} took {worker.result()} steps")
        w, b = on_worker(1, model.bind(lambda shared: tm.run((shared.w, shared.b))))
        print(f"a latecomer finds w = {w:.3f}, b = {b:.3f}")
        np.testing.assert_allclose([w, b], [3, 8], atol=0.01)


# --- Servers, on a private network ---

Task = tuple[Mapping[str, Sequence[str]], str, int]
"""A cluster, and the job and index of one of its tasks."""

# Importing TensorFlow takes seconds, so it is done once, and each task is forked from that.
SERVE = """
import json, os, sys
import tensorflow as tf
for number, (cluster, job, index) in enumerate(json.loads(sys.argv[1])):
    if os.fork() == 0:
        server = tf.distribute.Server(cluster, job, index)
        os.write(1, f"{number} {os.getpid()}\\n".encode())
        os.close(1)
        sys.stdin.read()  # A server cannot be stopped, so its process ends when this pipe does.
        os._exit(0)
os.close(1)
for _ in range(number + 1):
    os.wait()
os._exit(0)
"""


def unshare() -> list[str]:
    """The start of a command that runs in a new network namespace. Raises OSError if none can."""
    if shutil.which("unshare") is None:
        raise OSError("the unshare program, from util-linux, is not installed")
    # Only root may make one directly. Anybody else is root in a new user namespace.
    for command in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        trial = subprocess.run([*command, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            return command
    raise OSError(trial.stderr.strip() or "unshare failed")


def start_loopback() -> None:
    """Check that this namespace has no interface but loopback, and bring that one up."""
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        raise OSError(f"the network namespace has other interfaces: {', '.join(others)}")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP, from the kernel's headers.
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


@contextmanager
def servers(tasks: Sequence[Task]) -> Iterator[list[int]]:
    """Serve each task from a child process for the length of the block. Gives their ids."""
    start_loopback()
    command = [sys.executable, "-c", SERVE, json.dumps(tasks)]
    env = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, env=env) as child,
    ):
        assert child.stdout is not None
        started = sorted(tuple(map(int, line.split())) for line in child.stdout)
        if len(started) < len(tasks):
            log.seek(0)
            raise OSError(f"a server did not start:\n{log.read()}")
        yield [process for _, process in started]


def main() -> None:
    try:
        if sys.argv[1:] != ["--inside"]:
            os.execvp("unshare", [*unshare(), sys.executable, __file__, "--inside"])
        start_loopback()
    except OSError as error:
        sys.exit(
            "Stopping: TensorFlow's servers have no authentication, so this example starts them "
            f"only in a private network namespace, and it cannot have one here: {error}"
        )
    fit()


if __name__ == "__main__":
    main()
