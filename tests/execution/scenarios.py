"""Programs that `test_guarantees` runs in processes of their own: ``python scenarios.py NAME``."""

import gc
import multiprocessing
import os
import random
import signal
import sys
import threading
import time

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops


def interrupt_after(seconds):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()


def endless_loop(jit=False):
    loop = tm.while_loop(lambda x: x < 2, ops.sin, 1.0)
    return loop.bind(lambda y: tm.run(y, jit=jit))


def empty_dequeue():
    return tm.make_queue([tm.int32]).bind(tm.dequeue).bind(tm.run)


@tm.Session.do
def long_after_short(jit=False):
    """A plan that has proved quick, and then gets a value that makes it last for minutes."""
    n = yield from tm.placeholder(tm.int32, [])
    m = ops.ones([n, n]) / 3000
    for _ in range(500):
        m = m @ m
    for size in (2, 2, 2, 2, 3000):
        yield from tm.run(m[0, 0], {n: size}, jit=jit)


@tm.Session.do
def large_after_small():
    m = x = yield from tm.placeholder(tm.float32, [None, None])
    for _ in range(500):
        m = m @ m
    for size in (2, 2, 2, 2, 3000):
        yield from tm.run(m, {x: np.zeros((size, size), "f")})


NEVER_ENDING = [endless_loop(), empty_dequeue(), endless_loop(jit=True)]


def survives(actions, options, error, before):
    with tm.open_session(options) as session:
        v = session.perform(tm.initialized_variable(7))
        for action in actions:
            released = []
            release = tm.lift_io(lambda released=released: released.append(True))
            before()
            with pytest.raises(error):
                session.perform(
                    tm.bracket(tm.no_op(), lambda _, r=release: r, lambda _, a=action: a)
                )
            assert released
            assert session.perform(tm.run(v + 1)) == 8


def ctrl_c():
    survives(
        [*NEVER_ENDING, long_after_short()], None, KeyboardInterrupt, lambda: interrupt_after(1)
    )


def timeouts():
    actions = [*NEVER_ENDING, large_after_small()]
    survives(actions, tm.Options(timeout=0.5), tm.errors.DeadlineExceeded, lambda: None)


def interrupts_anywhere():
    """Wherever Ctrl-C strikes a busy session, it goes on."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    chance = random.Random(0)
    session = tm.open_session()
    shared = session.perform(tm.initialized_variable(1.0))
    for i in range(150):
        y = ops.square(shared + i)
        action = tm.initialized_variable(i).then(tm.get_state()).then(tm.run(y))
        try:
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 4e-3))
            session.perform(action)
            time.sleep(0.02)
        except KeyboardInterrupt:
            pass
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert session.perform(action) == (1 + i) ** 2


def exit_while_running():
    for action in NEVER_ENDING:
        session = tm.open_session()
        threading.Thread(target=session.perform, args=(tm.attempt(action),), daemon=True).start()
    time.sleep(1)
    sys.exit(3)


def _in_child(action, session, results):
    for run in (tm.run_session, session.perform):
        with pytest.raises(tm.Error, match="spawn"):
            run(action)
    results.put(tm.eval_build(tm.render(ops.ones([3]) @ ops.ones([3, 2]))).shape)


def fork():
    action = tm.run(ops.ones([500, 500]) @ ops.ones([500, 500]))
    session = tm.open_session()
    session.perform(action)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=_in_child, args=(action, session, results))
    child.start()
    assert results.get(timeout=30) == (2,)
    child.join()
    assert session.perform(action)[0, 0] == 500


def usage():
    gc.collect()
    time.sleep(0.1)  # Closed sessions' threads end by themselves, a moment later.
    with open("/proc/self/statm") as statm:
        megabytes = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return np.array(
        [megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))]
    )


def stays_flat(times, work, megabytes=5):
    for _ in range(times // 10 + 5):
        work()
    before = usage()
    for _ in range(times):
        work()
    growth = usage() - before
    assert (growth <= [megabytes, 1, 0]).all(), f"{work}: MB, threads and files grew by {growth}"


def leaks():
    session = tm.open_session()
    do = session.perform
    x, n, text = do(tm.traverse(tm.placeholder, [tm.float32, tm.int32, tm.string]))
    large, string = np.ones(250_000, "f"), b"x" * 1_000_000
    queue = do(tm.make_queue([tm.int32]))
    item = do(tm.close_queue(queue).bind(tm.run).then(tm.dequeue(queue)))

    def failing(action):
        return lambda: do(tm.attempt(action)).failure()

    stays_flat(100_000, lambda: do(tm.run(x * 2, {x: 1.0})))
    stays_flat(10_000, lambda: do(tm.run(x * 2, {x: large})), megabytes=20)
    stays_flat(10_000, failing(tm.run((x * 2, 1 // n), {x: large, n: 0})), megabytes=20)
    stays_flat(2_000, failing(tm.run(item)))
    stays_flat(2_000, failing(tm.run(ops.raw.Inv(x=n), {n: 0})))
    stays_flat(5_000, lambda: do(tm.run(text, {text: string})), megabytes=20)
    stays_flat(2_000, lambda: tm.evaluate(tm.initialized_variable([1.0]).map(ops.square)))
    constants = iter(range(1000))
    stays_flat(30, lambda: tm.evaluate(ops.constant(np.full(10**6, next(constants))) + 1), 40)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
