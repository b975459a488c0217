import subprocess
import sys
import threading

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfmonad as tm
from tfmonad import errors, ops, proto


def board(folder):
    """What TensorBoard's own reader finds."""
    return EventAccumulator(str(folder), {"scalars": 0, "histograms": 0}).Reload()


def points(folder, tag="loss"):
    return [(event.step, event.value) for event in board(folder).Scalars(tag)]


def test_what_was_logged_before_a_failure_is_found(tmp_path):
    folder, writers = tmp_path / "runs" / "café 1", []

    @tm.Session.do
    def train():
        writers.append((yield from tm.event_writer(folder)))
        x = yield from tm.placeholder(tm.float32, [])
        summary = yield from tm.scalar_summary("loss", x)
        for step, loss in enumerate([4, 2, 1]):
            yield from tm.log_summary(writers[0], step, (yield from tm.run(summary, {x: loss})))
        raise RuntimeError("diverged")

    with pytest.raises(RuntimeError, match="diverged"):
        tm.run_session(train())
    assert points(folder) == [(0, 4), (1, 2), (2, 1)]
    with pytest.raises(errors.FailedPrecondition, match="closed"):
        tm.run_session(tm.log_summary(writers[0], 3, {"loss": 0}))


def test_every_kind_is_visible_while_the_session_is_open(tf_session, tmp_path):
    @tm.Session.do
    def log():
        writer = yield from tm.event_writer(tmp_path)
        w = yield from tm.initialized_variable([1.0, 2.0, 6.0], name="w")
        yield from tm.histogram_summary("weights", w)
        yield from tm.image_summary("inputs", ops.ones([4, 5, 6, 3]), max_images=2)
        merged = yield from tm.merge_all_summaries().bind(tm.run)
        numbers = {"précision": np.float32(0.5), "done": True, "n": np.array([3])}
        yield from tm.log_summary(writer, np.int32(7), [merged, numbers])
        yield from tm.log_graph(writer)

    tf_session.perform(log())
    found = board(tmp_path)
    assert [found.Scalars(tag)[0].value for tag in ("précision", "done", "n")] == [0.5, 1, 3]
    (histogram,) = found.Histograms("weights")
    assert (histogram.step, histogram.histogram_value.sum) == (7, 9)
    assert found.Tags()["images"] == ["inputs/image/0", "inputs/image/1"]
    (image,) = found.Images("inputs/image/0")
    assert (image.height, image.width) == (5, 6)
    assert [node.name for node in found.Graph().node] == list(tf_session.state.nodes)


def test_two_writers_in_one_folder_keep_all_their_events(tf_session, tmp_path):
    first, second = tf_session.perform(tm.replicate(2, tm.event_writer(tmp_path)))
    for writer, step in [(first, 5), (second, 0), (first, 6)]:
        tf_session.perform(tm.log_summary(writer, step, {"loss": step}))
    assert points(tmp_path) == [(5, 5), (6, 6), (0, 0)]


def test_threads_may_share_a_writer(tf_session, tmp_path):
    writer = tf_session.perform(tm.event_writer(tmp_path))
    log = tm.traverse_(lambda step: tm.log_summary(writer, step, {"loss": 1}), range(100))
    threads = [threading.Thread(target=tf_session.perform, args=(log,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    events = map(proto.Event.FromString, tm.read_records(writer.path))
    assert sorted(event.step for event in events if event.summary.value) == sorted(
        [*range(100)] * 3
    )


@pytest.mark.parametrize(
    ("step", "data", "message"),
    [
        (0.5, {"loss": 1}, "integer step"),
        (2**63, {"loss": 1}, "64 bits"),
        (0, {"ok": 1, "loss": ops.constant(1.0)}, "tm.run"),
        (0, ops.constant("a"), "tm.run"),
        (0, {"loss": "1"}, "one real number"),
        (0, {"loss": np.ones(2)}, "one real number"),
        (0, {"loss": None}, "one real number"),
        (0, {1: 1}, "A tag is a string"),
        (0, 0.5, "tag: number"),
        (0, b"no summary", "bytes of a Summary"),
    ],
)
def test_a_bad_entry_writes_nothing(tf_session, tmp_path, step, data, message):
    writer = tf_session.perform(tm.event_writer(tmp_path))
    with pytest.raises(tm.BuildError, match=message):
        tf_session.perform(tm.log_summary(writer, step, data))
    assert len(list(tm.read_records(writer.path))) == 1


def test_a_bad_folder_or_writer_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(errors.AlreadyExists, match="file"):
        tm.run_session(tm.event_writer(tmp_path / "file"))
    with pytest.raises(tm.BuildError, match="yield from"):
        tm.log_graph(tm.event_writer(tmp_path))


FULL_DISK = """
import resource, sys
import tfmonad as tm

with tm.open_session() as session:
    writer = session.perform(tm.event_writer(sys.argv[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    for step, data in enumerate([{"loss": 1}, {"long" * 200: 2}, {"loss": 3}]):
        outcome = session.perform(tm.attempt(tm.log_summary(writer, step, data)))
        print(outcome.alt(type))
"""


def test_an_event_that_does_not_fit_on_the_disk_hides_no_later_one(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path]
    child = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert "ResourceExhausted" in child.stdout.splitlines()[1]
    assert points(tmp_path) == [(0, 1), (2, 3)]
