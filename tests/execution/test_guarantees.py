"""No hang, no leak, no race: Ctrl-C, timeouts, exits, forks and threads."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfmonad as tm
from tfmonad import ops


def child(*arguments):
    """A hang fails by this timeout: each scenario's runs would last for minutes, or for ever."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("ctrl_c", 0),
        ("timeouts", 0),
        ("interrupts_anywhere", 0),
        ("exit_while_running", 3),
        ("fork", 0),
        pytest.param("leaks", 0, marks=pytest.mark.skipif(sys.platform != "linux", reason="/proc")),
    ],
)
def test_scenario(name, status):
    code, output = child(Path(__file__).with_name("scenarios.py"), name)
    assert code == status, output
    assert output == "" or name == "interrupts_anywhere"  # Python reports one that hits a __del__.


def test_tensorflow_is_never_imported_and_may_come_later():
    code = """
import sys, tfmonad as tm
assert tm.evaluate(tm.ops.constant(2) * 3) == 6 and "tensorflow" not in sys.modules
import tensorflow as tf
assert tf.constant(2) * 3 == 6 and tm.evaluate(tm.ops.constant(tf.constant(4)) * 3) == 12
"""
    assert child("-c", code)[0] == 0


def test_threads_build_and_run_on_one_session(tf_session):
    total = tf_session.perform(tm.initialized_variable(0))

    @tm.Session.do
    def work(i):
        for k in range(10):
            v = yield from tm.initialized_variable(i + k)
            yield from tm.assign_add(total, v).bind(tm.run)
            yield from tm.get_state()
        return v.node_name

    with ThreadPoolExecutor(6) as pool:
        names = pool.map(
            lambda i: tf_session.perform(tm.with_name_scope(f"t{i}", work(i))), range(6)
        )
        assert list(names) == [f"t{i}/Variable_9" for i in range(6)]
    assert tf_session.perform(tm.run(total)) == sum(i + k for i in range(6) for k in range(10))


def test_threads_share_a_plan_but_not_its_feeds(tf_session):
    x = tf_session.perform(tm.placeholder(tm.int32, []))

    def double_all(start):
        numbers = range(start, start + 2000)
        results = tf_session.perform(tm.traverse(lambda n: tm.run(x * 2, {x: n}), numbers))
        return results == [2 * n for n in numbers]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(double_all, range(0, 40_000, 10_000)))


@pytest.mark.parametrize("round_", range(5))
def test_closing_ends_the_runs_of_other_threads(round_):
    session = tm.open_session()
    running = threading.Barrier(4)
    actions = [
        tm.make_queue([tm.int32]).bind(tm.dequeue).bind(tm.run),
        tm.while_loop(lambda x: x < 2, ops.sin, 1.0).bind(tm.run),
        tm.replicate_(10**9, tm.run(ops.constant(1) + 1)),
    ]
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(session.perform, tm.lift_io(running.wait).then(a)) for a in actions]
        running.wait()
        threading.Event().wait(0.02 * round_)
        session.close()
        for future in futures:
            assert isinstance(future.exception(timeout=60), tm.TensorFlowError)
