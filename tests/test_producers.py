import itertools
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

import tfmonad as tm
from tfmonad import errors
from tfmonad.build import step
from tfmonad.graph.tensor import apply

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def session():
    """A session in which a consumer that hangs fails its test, rather than the whole suite."""
    with tm.open_session(tm.Options(timeout=20)) as opened:
        yield opened


@tm.Build.do
def pipe(capacity=4):
    q = yield from tm.make_queue([tm.int32], capacity, shapes=[[]])
    x = yield from tm.placeholder(tm.int32, [])
    put = yield from tm.enqueue(q, [x])
    close = yield from tm.close_queue(q)
    (get,) = yield from tm.dequeue(q)
    return SimpleNamespace(q=q, x=x, put=put, close=close, get=get)


def produce(session, items, capacity=4):
    p = session.perform(pipe(capacity))
    session.perform(tm.async_prod_nodes(p.put, ({p.x: n} for n in items), then=p.close))
    return p


def consume(session, fetch):
    found = []
    try:
        while True:
            found.append(session.perform(tm.run(fetch)).tolist())
    except errors.OutOfRange:
        return found


def producers():
    return {thread for thread in threading.enumerate() if thread.name == "tfmonad producer"}


def wait_for_producers():
    for thread in producers():
        thread.join(20)
        assert not thread.is_alive()


def failing(count=2):
    yield from range(count)
    raise KeyError("bad record")


def test_items_arrive_in_order_and_then_the_queue_closes(session):
    assert consume(session, produce(session, range(100)).get) == list(range(100))


def test_a_batch_may_be_larger_than_the_queue(session):
    (batch,) = session.perform(tm.dequeue_up_to(produce(session, range(10), 2).q, 6))
    assert consume(session, batch) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9]]


def test_feeds_come_in_every_form(session):
    p = session.perform(pipe())
    feeds = [{p.x: 1}, {p.x.name: 2}, [tm.feed(p.x, 3)], tm.feed(p.x, 4)]
    session.perform(tm.async_prod_nodes(p.put, feeds, p.close))
    assert consume(session, p.get) == [1, 2, 3, 4]


def test_with_no_feeds_it_runs_until_its_queue_is_closed(session):
    q = session.perform(tm.make_queue([tm.int32], 2, shapes=[[]]))
    n = session.perform(tm.initialized_variable(0))
    session.perform(
        tm.sequence([tm.enqueue(q, [n]), tm.assign_add(n, 1)]).bind(tm.async_prod_nodes)
    )
    assert session.perform(tm.dequeue_many(q, 5).bind(tm.run))[0].tolist() == [0, 1, 2, 3, 4]
    session.perform(tm.close_queue(q, cancel_pending_enqueues=True).bind(tm.run))
    wait_for_producers()


def test_a_timeout_does_not_apply_to_a_producer_that_waits_for_room():
    with tm.open_session(tm.Options(timeout=0.3)) as session:
        p = produce(session, range(4), capacity=1)
        time.sleep(0.5)
        patient = tm.local(lambda _: tm.Options(timeout=20), tm.replicate(4, tm.run(p.get)))
        assert session.perform(patient) == [0, 1, 2, 3]


def test_a_failed_assertion_reaches_the_consumer(session):
    p = session.perform(pipe())
    check = step(lambda draft: draft.effect(apply("Assert", p.x < 2, ["bad record"])))
    checked = tm.ControlNode(session.perform(check))
    put = session.perform(tm.with_control_dependencies([checked], tm.enqueue(p.q, [p.x])))
    session.perform(tm.async_prod_nodes(put, ({p.x: n} for n in itertools.count())))
    assert session.perform(tm.replicate(2, tm.run(p.get))) == [0, 1]
    with pytest.raises(errors.InvalidArgument, match="bad record"):
        session.perform(tm.run(p.get))
    assert session.perform(tm.queue_size(p.q).bind(tm.run)) == 0


def in_a_loop(p):
    body = lambda total: tm.dequeue(p.q).map(lambda element: total + element[0])  # noqa: E731
    return tm.while_loop(lambda total: total < 100, body, 0).bind(tm.run)


@pytest.mark.parametrize(
    "consumer",
    [
        lambda p: tm.replicate(3, tm.run(p.get)),
        lambda p: tm.dequeue_many(p.q, 3).bind(tm.run),
        lambda p: tm.replicate(2, tm.dequeue_up_to(p.q, 3).bind(tm.run)),
        lambda p: tm.run_many(p.get, times=3),
        in_a_loop,
    ],
)
def test_an_exception_in_the_generator_reaches_every_kind_of_consumer(session, consumer):
    p = produce(session, failing())
    with pytest.raises(KeyError, match="bad record") as caught:
        session.perform(consumer(p))
    assert "failing" in [entry.name for entry in caught.traceback]
    assert "tm.async_prod_nodes(" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("item", "message"),
    [(lambda x: {x: 1.5}, "fraction"), (lambda _: {}, "needs a feed"), (lambda _: 3, "Feeds are")],
)
def test_a_bad_feed_names_the_line_of_the_producer(session, item, message):
    p = session.perform(pipe())
    session.perform(tm.async_prod_nodes(p.put, [item(p.x)]))
    with pytest.raises(tm.BuildError, match=message) as caught:
        session.perform(tm.run(p.get))
    assert "tm.async_prod_nodes(p.put, [item(p.x)])" in str(caught.value)


def second_stage(session, first, workers):
    q = session.perform(tm.make_queue([tm.int32], 4))
    move = session.perform(tm.enqueue(q, [first.get * 10]))
    session.perform(tm.replicate_(workers, tm.async_prod_nodes(move)))
    return session.perform(tm.dequeue(q))[0]


def test_the_end_of_the_input_passes_through_a_stage(session):
    get = second_stage(session, produce(session, range(200)), workers=3)
    assert sorted(consume(session, get)) == list(range(0, 2000, 10))


def test_a_failure_passes_through_a_stage(session):
    get = second_stage(session, produce(session, failing()), workers=2)
    with pytest.raises(KeyError, match="bad record"):
        consume(session, get)


def test_a_batch_is_not_starved_by_a_consumer_of_single_elements(session):
    def slow():
        for n in itertools.count():
            time.sleep(0.002)
            yield n

    p = produce(session, slow(), capacity=100)
    session.perform(tm.async_prod_nodes(p.get))
    assert len(session.perform(tm.dequeue_many(p.q, 5).bind(tm.run))[0]) == 5


def test_a_failure_does_not_disturb_the_end_of_another_queue(session):
    broken, sound = produce(session, failing(0)), produce(session, range(2))
    with pytest.raises(KeyError):
        session.perform(tm.run(broken.get))
    assert consume(session, sound.get) == [0, 1]


def test_the_last_of_several_producers_closes_their_queue(session):
    p = session.perform(pipe(capacity=1))
    for items in (range(3), range(3, 50)):
        session.perform(tm.async_prod_nodes(p.put, [{p.x: n} for n in items], p.close))
    assert sorted(consume(session, p.get)) == list(range(50))


def test_items_cut_off_by_another_producer_are_not_lost_silently(session):
    p = produce(session, [])
    wait_for_producers()
    session.perform(tm.async_prod_nodes(p.put, [{p.x: 1}]))
    wait_for_producers()
    with pytest.raises(tm.Error, match="had items left"):
        session.perform(tm.run(p.get))


def test_a_failure_that_nobody_met_is_a_warning_at_the_close(session):
    produce(session, failing())
    wait_for_producers()
    with pytest.warns(UserWarning, match="bad record") as caught:
        session.close()
    assert caught[0].filename == __file__


def test_a_failure_with_no_queue_is_a_warning_at_once(session):
    with pytest.warns(UserWarning, match="division by zero"):
        session.perform(tm.async_prod_nodes(tm.ops.constant(1) // 0))
        wait_for_producers()


def test_closing_ends_a_blocked_producer_and_its_generator(session):
    started, ended = threading.Event(), threading.Event()
    p = session.perform(pipe(capacity=1))

    def endless():
        try:
            while True:
                yield {p.x: 1}
                started.set()
        finally:
            ended.set()

    feeds = endless()
    session.perform(tm.async_prod_nodes(p.put, feeds))
    assert started.wait(20)
    session.close()
    wait_for_producers()
    assert ended.is_set()


def test_closing_does_not_wait_for_a_stuck_generator(session):
    entered, release = threading.Event(), threading.Event()
    produce(session, iter(lambda: entered.set() or release.wait(), None))
    assert entered.wait(20)
    session.close()
    assert producers()
    release.set()
    wait_for_producers()


def test_mistakes_are_caught_before_a_thread_starts(session):
    p = session.perform(pipe())
    with pytest.raises(tm.BuildError, match=r"itertools\.repeat"):
        tm.async_prod_nodes(p.put, {p.x: 1})
    for nodes, message in [(p.put, "needs a feed"), ([], "needs a node"), (pipe(), "yield from")]:
        with pytest.raises(tm.BuildError, match=message):
            session.perform(tm.async_prod_nodes(nodes))
    once = tm.async_prod_nodes(p.put, iter([]))
    with pytest.raises(tm.BuildError, match="spent"):
        session.perform(once.then(once))


LEFT_OPEN = """
import threading
import tfmonad as tm

session = tm.open_session()
q = session.perform(tm.make_queue([tm.int32], 1))
put = session.perform(tm.enqueue(q, [1]))
count = session.perform(tm.initialized_variable(0).bind(lambda n: tm.assign_add(n, 1)))
session.perform(tm.async_prod_nodes(put))
session.perform(tm.async_prod_nodes(count))
session.perform(tm.async_prod_nodes(put, iter(threading.Event().wait, None)))
print(session.perform(tm.dequeue(q).bind(tm.run))[0])
"""


def test_a_process_exits_with_producers_blocked_busy_and_stuck():
    child = subprocess.run(
        [sys.executable, "-c", LEFT_OPEN], capture_output=True, text=True, timeout=60
    )
    assert (child.returncode, child.stdout, child.stderr) == (0, "1\n", "")
