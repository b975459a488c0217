import gc
import subprocess
import sys
import threading

import attrs
import numpy as np
import pytest

import tfmonad as tm
from tfmonad import errors


def run(session, action, feeds=None):
    return session.perform(action.bind(lambda x: tm.run(x, feeds)))


def filled(session, items, make=tm.make_queue, **options):
    q = session.perform(make([tm.int32], shapes=[[]], **options))
    run(session, tm.enqueue_many(q, [np.array(items, np.int32)]))
    return q


def drain(session, q):
    run(session, tm.close_queue(q))
    return run(session, tm.dequeue_up_to(q, 1000))[0].tolist()


def impatient(action):
    return tm.local(lambda options: attrs.evolve(options, timeout=0.05), action)


def test_components_leave_together_and_in_order(tf_session):
    q = tf_session.perform(tm.make_queue([tm.int64, tm.string]))
    for pair in [(1, "one"), (2, "two"), (3, "three")]:
        run(tf_session, tm.enqueue(q, pair))
    number, word = tf_session.perform(tm.dequeue(q))
    assert tf_session.perform(tm.run((number, word, number + 1))) == (1, b"one", 2)
    assert tf_session.perform(tm.run(word)) == b"two"
    assert run(tf_session, tm.queue_size(q)) == 1


def test_each_run_of_an_action_makes_a_new_queue_or_dequeue(tf_session):
    first, second = filled(tf_session, [1, 2]), filled(tf_session, [3])
    assert run(tf_session, tm.replicate(2, tm.dequeue(first))) == [(1,), (2,)]
    assert drain(tf_session, second) == [3]


def test_a_shared_name_makes_one_queue(tf_session):
    filled(tf_session, [1], shared_name="work")
    assert drain(tf_session, filled(tf_session, [2], shared_name="work")) == [1, 2]


def test_a_fed_string_outlives_its_feed(tf_session):
    q = tf_session.perform(tm.make_queue([tm.string]))
    x = tf_session.perform(tm.placeholder(tm.string))
    for count, size in [(1, 1000), (100, 3), (100, 100)]:
        run(tf_session, tm.enqueue(q, [x]), {x: [b"%0*d" % (size, n) for n in range(count)]})
        gc.collect()
        tf_session.perform(tm.run(x, {x: [b"x" * size] * count}))
        expected = [b"%0*d" % (size, n) for n in range(count)]
        assert run(tf_session, tm.dequeue(q))[0].tolist() == expected


def test_batches_and_closing(tf_session):
    q = filled(tf_session, range(5))
    run(tf_session, tm.close_queue(q))
    assert run(tf_session, tm.dequeue_many(q, 3))[0].tolist() == [0, 1, 2]
    with pytest.raises(errors.OutOfRange):
        run(tf_session, tm.dequeue_many(q, 3))
    assert run(tf_session, tm.dequeue_up_to(q, 3))[0].tolist() == [3, 4]
    with pytest.raises(errors.OutOfRange):
        run(tf_session, tm.dequeue(q))
    with pytest.raises(errors.Cancelled, match="closed"):
        run(tf_session, tm.enqueue(q, [1]))


def test_a_batch_size_may_be_fed(tf_session):
    q, n = filled(tf_session, range(5)), tf_session.perform(tm.placeholder(tm.int64))
    (batch,) = tf_session.perform(tm.dequeue_many(q, n))
    assert batch.shape == (None,)
    assert tf_session.perform(tm.run(batch, {n: 2})).tolist() == [0, 1]
    for bad in (-1, [1, 1]):
        with pytest.raises(errors.InvalidArgument):
            tf_session.perform(tm.run(batch, {n: bad}))
    with pytest.raises(errors.DeadlineExceeded):
        tf_session.perform(impatient(tm.run(batch, {n: 4})))
    assert drain(tf_session, q) == [2, 3, 4]


def test_one_run_may_fill_a_queue_and_take_a_batch(tf_session):
    q = filled(tf_session, [])
    both = tm.sequence([tm.dequeue_many(q, 2), tm.enqueue_many(q, [[7, 8]])])
    assert run(tf_session, both)[0][0].tolist() == [7, 8]


def test_partly_known_shapes_are_kept_and_enforced(tf_session):
    q = tf_session.perform(tm.make_queue([tm.float32], shapes=[[None, 2]]))
    x = tf_session.perform(tm.placeholder(tm.float32))
    put, (y,) = tf_session.perform(tm.sequence([tm.enqueue(q, x), tm.dequeue(q)]))
    assert y.shape == (None, 2)
    with pytest.raises(errors.InvalidArgument, match="not compatible"):
        tf_session.perform(tm.run(put, {x: np.ones((2, 3))}))
    tf_session.perform(tm.run(put, {x: np.ones((3, 2))}))
    assert tf_session.perform(tm.run(y)).shape == (3, 2)


@pytest.mark.parametrize("shapes", [None, [[]]])
def test_a_scalar_fed_as_many_elements_is_refused(tf_session, shapes):
    q = tf_session.perform(tm.make_queue([tm.int32], shapes=shapes))
    x = tf_session.perform(tm.placeholder(tm.int32))
    with pytest.raises(errors.InvalidArgument):
        run(tf_session, tm.enqueue_many(q, [x]), {x: 1})
    run(tf_session, tm.enqueue_many(q, [x]), {x: [1, 2]})
    assert run(tf_session, tm.queue_size(q)) == 2


def shuffled(seed):
    with tm.open_session() as session:
        make = lambda *a, **k: tm.with_seed(seed, tm.make_shuffle_queue(*a, **k))  # noqa: E731
        return [drain(session, filled(session, range(50), make)) for _ in range(2)]


def test_a_seed_fixes_each_shuffle():
    first, second = shuffled(0)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert shuffled(0) == [first, second] != shuffled(1)
    assert shuffled(None) != shuffled(None)


def test_a_shuffle_queue_keeps_its_reserve_until_it_is_closed(tf_session):
    q = filled(tf_session, range(5), tm.make_shuffle_queue, min_after_dequeue=3)
    with pytest.raises(errors.DeadlineExceeded):
        tf_session.perform(impatient(tm.dequeue_many(q, 3).bind(tm.run)))
    assert sorted(drain(tf_session, q)) == list(range(5))


def test_a_queue_made_in_a_loop_belongs_to_the_graph(tf_session):
    made = []

    @tm.Build.do
    def body(i):
        made.append((yield from tm.make_queue([tm.int32], shapes=[[]])))
        yield from tm.enqueue(made[0], [i * i])
        return i + 1

    run(tf_session, tm.while_loop(lambda i: i < 4, body, 0))
    assert drain(tf_session, made[0]) == [0, 1, 4, 9]


def test_run_many_takes_from_the_same_queue(tf_session):
    q = filled(tf_session, range(5))
    (x,) = tf_session.perform(tm.dequeue(q))
    assert tf_session.perform(tm.run_many(x, times=3)).tolist() == [0, 1, 2]
    assert drain(tf_session, q) == [3, 4]


PAIRS = tm.eval_build(tm.make_queue([tm.int32, tm.float32], shapes=[[], [2]]))
LOOSE = tm.eval_build(tm.make_queue([tm.int32]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tm.make_queue([]), "at least one dtype"),
        (lambda: tm.make_queue(["float33"]), "not a tensor dtype"),
        (lambda: tm.make_queue([tm.int32], 0), "capacity 0"),
        (lambda: tm.make_queue([tm.int32], 2**31), "capacity must be"),
        (lambda: tm.make_queue([tm.int32], 1.5), "capacity must be"),
        (lambda: tm.make_queue([tm.int32], shapes=[2, 3]), "one shape for each"),
        (lambda: tm.make_queue([tm.int32], shapes=[3]), "A shape is a list"),
        (lambda: tm.make_queue([tm.int32], shared_name="_q"), "underscore"),
        (lambda: tm.make_shuffle_queue([tm.int32], 5, min_after_dequeue=5), "less than"),
        (lambda: tm.enqueue(tm.make_queue([tm.int32]), [1]), "yield from"),
        (lambda: tm.enqueue(PAIRS, [1]), "2, not 1"),
        (lambda: tm.enqueue(LOOSE, [1, 2]), "Wrap a single one"),
        (lambda: tm.enqueue(PAIRS, [1.5, [1, 2]]), "component 0.*fraction"),
        (lambda: tm.enqueue(PAIRS, [tm.ops.constant(1.0), [1, 2]]), r"int32\[\], not float32"),
        (lambda: tm.enqueue(PAIRS, [1, [1, 2, 3]]), r"float32\[2\], not float32\[3\]"),
        (lambda: tm.enqueue_many(PAIRS, [[1, 2], [[1, 2]]]), "as many rows"),
        (lambda: tm.enqueue_many(LOOSE, [1]), "scalar"),
        (lambda: tm.dequeue_many(LOOSE, 2), "shapes="),
        (lambda: tm.dequeue_many(PAIRS, -1), "n must be"),
        (lambda: tm.dequeue_up_to(PAIRS, tm.ops.constant(1.0)), "integer scalar"),
    ],
)
def test_mistakes_are_caught_at_their_line(mistake, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        mistake()
    assert f"test_queues.py:{mistake.__code__.co_firstlineno}" in str(caught.value)


def test_a_dequeue_that_times_out_takes_nothing(tf_session):
    q = filled(tf_session, [])
    with pytest.raises(errors.DeadlineExceeded):
        tf_session.perform(impatient(tm.dequeue(q).bind(tm.run)))
    run(tf_session, tm.enqueue_many(q, [[1, 2]]))
    empty = filled(tf_session, [])
    both = tm.sequence([tm.dequeue(q), tm.dequeue(empty)])
    for blocked in (tm.dequeue_many(q, 3), tm.dequeue_up_to(q, 3), both):
        with pytest.raises(errors.DeadlineExceeded):
            tf_session.perform(impatient(blocked.bind(tm.run)))
    assert drain(tf_session, q) == [1, 2]


def test_an_enqueue_that_times_out_adds_nothing(tf_session):
    q = filled(tf_session, [1], capacity=1)
    with pytest.raises(errors.DeadlineExceeded):
        tf_session.perform(impatient(tm.enqueue(q, [2]).bind(tm.run)))
    assert drain(tf_session, q) == [1]


def test_closing_the_session_ends_a_wait_for_a_batch():
    session, outcome = tm.open_session(), []
    q = filled(session, [1])
    waiting = tm.attempt(tm.dequeue_many(q, 2).bind(tm.run))
    thread = threading.Thread(target=lambda: outcome.append(session.perform(waiting)), daemon=True)
    thread.start()
    thread.join(0.1)
    session.close()
    thread.join(20)
    assert isinstance(outcome[0].failure(), tm.TensorFlowError)


INTERRUPTED = """
import os, signal, threading
import tfmonad as tm

signal.signal(signal.SIGINT, signal.default_int_handler)

@tm.Session.do
def interrupted(fetch):
    fetch = yield from fetch
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        yield from tm.run(fetch)
    except KeyboardInterrupt:
        print("interrupted")
    finally:
        print("finally")

@tm.Session.do
def main():
    q = yield from tm.make_queue([tm.int32], shapes=[[]])
    yield from interrupted(tm.dequeue(q))
    yield from tm.enqueue_many(q, [[1, 2]]).bind(tm.run)
    yield from interrupted(tm.dequeue_many(q, 3))
    yield from tm.close_queue(q).bind(tm.run)
    print((yield from tm.dequeue_up_to(q, 3).bind(tm.run))[0])

tm.run_session(main())
"""


def test_ctrl_c_leaves_a_blocked_dequeue_and_loses_no_element():
    child = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=60
    )
    assert (child.returncode, child.stderr) == (0, "")
    assert child.stdout == "interrupted\nfinally\n" * 2 + "[1 2]\n"
