"""What `test_cluster.py` runs inside its network namespace, which has nothing but loopback."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmonad as tm
from examples.parameter_server import servers
from tfmonad import ops, optim
from tfmonad.execution import cluster

WHOLE = {"ps": ["localhost:2220"], "worker": ["localhost:2221"]}
HALF = {"ps": ["localhost:2230"], "worker": ["localhost:2231"]}
DOOMED = {"ps": ["localhost:2240"], "worker": ["localhost:2241"]}
WORKER = tm.Options("grpc://localhost:2221", timeout=60)


@pytest.fixture(scope="module", autouse=True)
def processes():
    tasks = [(DOOMED, "ps", 0), (DOOMED, "worker", 0), (HALF, "worker", 0)]
    with servers([*tasks, (WHOLE, "ps", 0), (WHOLE, "worker", 0)]) as started:
        yield started


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 1.0)
    monkeypatch.setattr(cluster, "_PULSE", 0.2)


def on_ps(action):
    return tm.with_device("/job:ps/task:0", action)


def variable(initial, name=None):
    return on_ps(tm.initialized_variable(initial, name))


def test_a_named_variable_is_shared_and_an_automatic_one_is_not():
    both = tm.sequence([variable(1, "named"), variable(1)])
    with tm.open_session(WORKER) as first:
        for v in first.perform(both):
            first.perform(tm.assign(v, 5).bind(tm.run))
        assert tm.run_session(both.bind(tm.run), WORKER) == [5, 1]
        assert first.perform(tm.variables().bind(tm.run)) == {"named": 5, "Variable": 5}


def test_a_latecomer_keeps_the_optimizer_state_too():
    @tm.Session.do
    def three_steps():
        w = yield from variable(np.float64(1), "w")
        yield from variable(w * 2, "derived")
        step = yield from tm.minimize_with(optim.adam(0.1), w * w)
        yield from tm.replicate_(3, tm.run(step))
        return (yield from tm.run(("w", "derived")))

    tm.run_session(three_steps(), WORKER)
    assert tm.run_session(three_steps(), WORKER) == pytest.approx((0.41424, 2), abs=1e-5)


def test_a_client_that_is_overtaken_while_it_initializes_resets_nothing():
    bump = variable(0, "raced").bind(lambda v: tm.assign_add(v, 1).bind(tm.run).then(tm.run(v)))
    rivals = []

    def overtake(line):
        if line.startswith("run: target raced/initialize"):
            rivals.append(tm.run_session(bump, WORKER))

    assert tm.run_session(bump, tm.Options(WORKER.target, tracer=overtake)) == 2
    assert rivals == [1]


def test_many_clients_initialize_many_variables_at_once():
    @tm.Session.do
    def join(turn):
        shared = yield from tm.sequence(variable(i, f"crowd{turn}/{i}") for i in range(5))
        return (yield from tm.run(shared))

    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda i: tm.run_session(join(i // 3), WORKER), range(60)):
            assert found == [0, 1, 2, 3, 4]


def test_a_shared_variable_of_another_form_is_an_error():
    tm.run_session(variable([1, 2], "pair").then(tm.extend()), WORKER)
    with pytest.raises(tm.BuildError, match=r"'pair' is int32\[3\] here.*shape \[2\]"):
        tm.run_session(variable([1, 2, 3], "pair").then(tm.extend()), WORKER)
    with pytest.raises(tm.errors.InvalidArgument, match="dtype"):
        tm.run_session(variable([1.0, 2.0], "pair").then(tm.extend()), WORKER)


def test_private_variables_are_released_with_their_session():
    with tm.open_session(WORKER) as owner, tm.open_session(WORKER) as witness:
        owner.perform(variable(1).bind(tm.run))
        name = f"Variable>{owner._live.runtime.token}"
        handle = on_ps(ops.raw.VarHandleOp(dtype=tm.int32, shape=[], shared_name=name))
        is_there = handle.bind(lambda x: ops.raw.VarIsInitializedOp(resource=x)).bind(tm.run)
        assert witness.perform(is_there)
        owner.close()
        assert not witness.perform(is_there)


def test_a_queue_is_shared_only_by_name():
    queues = on_ps(tm.traverse(lambda x: tm.make_queue([tm.int32], shared_name=x), ["jobs", ""]))
    with tm.open_session(WORKER) as first:
        for queue in first.perform(queues):
            first.perform(tm.enqueue(queue, (7,)).bind(tm.run))
        sizes = queues.bind(lambda both: tm.traverse(tm.queue_size, both)).bind(tm.run)
        assert tm.run_session(sizes, WORKER) == [1, 0]


def test_checkpoints_and_models_work_across_tasks(tmp_path):
    @tm.Session.do
    def program(number):
        near = yield from tm.with_device("/job:worker", tm.initialized_variable(number))
        far = yield from variable(10 * number)
        yield from tm.export_saved_model(tmp_path / f"model{number}", {}, {"y": near + far})
        yield from tm.save_checkpoint(tmp_path / f"m{number}")
        yield from tm.restore_checkpoint(tmp_path / "m1")
        return (yield from tm.run([near, far]))

    assert [tm.run_session(program(number), WORKER) for number in (1, 2)] == [[1, 10]] * 2
    assert tm.run_saved_model(tmp_path / "model2", tm.run("Variable_1")) == 20
    with tm.open_session(WORKER) as first, tm.open_session(WORKER) as second:
        one = first.perform(on_ps(tm.load_saved_model(tmp_path / "model1")))
        two = second.perform(on_ps(tm.load_saved_model(tmp_path / "model2")))
        assert first.perform(tm.run(one.signatures["serving_default"].outputs)) == {"y": 11}
        assert second.perform(tm.run(two.signatures["serving_default"].outputs)) == {"y": 22}


def test_threads_that_start_together_get_one_session():
    for _ in range(10):
        with tm.open_session(WORKER) as session, ThreadPoolExecutor(4) as pool:
            runs = [tm.run(ops.constant(n) + 1) for n in range(4)]
            assert list(pool.map(session.perform, runs * 2)) == [1, 2, 3, 4] * 2


def test_a_task_that_does_not_exist_fails_only_its_run():
    with tm.open_session(WORKER) as session:
        with pytest.raises(tm.errors.InvalidArgument, match="task:7"):
            session.perform(tm.with_device("/job:ps/task:7", ops.constant(1)).bind(tm.run))
        assert session.perform(tm.run(ops.constant(2))) == 2


@pytest.mark.parametrize("action", [tm.run(ops.constant(1)), tm.no_op().then(tm.extend())])
@pytest.mark.parametrize("port", [2299, 2231], ids=["no server", "absent peer"])
def test_what_cannot_be_reached_is_an_error(impatient, action, port):
    target = f"grpc://localhost:{port}"
    with pytest.raises(tm.errors.DeadlineExceeded, match=f"{target}.*device_filters"):
        tm.run_session(action, tm.Options(target, timeout=0.2))
    with ThreadPoolExecutor() as pool, pytest.raises(tm.errors.Unavailable, match=target):
        pool.submit(tm.run_session, action, tm.Options(target)).result()


def test_device_filters_leave_out_an_absent_peer():
    options = tm.Options("grpc://localhost:2231", {"device_filters": ["/job:worker"]}, timeout=60)
    assert tm.run_session(tm.run(ops.constant(1)), options) == 1


def test_a_long_wait_on_a_live_server_is_no_error(monkeypatch):
    queue = on_ps(tm.make_queue([tm.int32], shared_name="slow"))
    put = queue.bind(lambda q: tm.enqueue(q, (7,))).bind(tm.run)
    with tm.open_session(tm.Options(WORKER.target)) as session:
        take = session.perform(queue.bind(tm.dequeue))
        session.perform(tm.extend())
        monkeypatch.setattr(cluster, "PATIENCE", 1.0)
        monkeypatch.setattr(cluster, "_PULSE", 0.2)
        threading.Timer(2, tm.run_session, (put, WORKER)).start()
        assert session.perform(tm.run(take)) == (7,)


def test_servers_that_die_are_errors(processes, request):
    ps, worker, *_ = processes
    with tm.open_session(tm.Options("grpc://localhost:2241")) as session:
        read = tm.run(session.perform(variable(1)))
        assert session.perform(read) == 1
        request.getfixturevalue("impatient")
        os.kill(ps, signal.SIGKILL)
        with pytest.raises(tm.errors.Unavailable, match="job:ps"):
            session.perform(read)
        os.kill(worker, signal.SIGKILL)
        for _ in range(2):  # The first may fail in flight; the second has nobody to be sent to.
            with pytest.raises(tm.errors.Unavailable):
                session.perform(read)
