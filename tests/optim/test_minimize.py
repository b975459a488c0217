"""What `minimize_with` trains, the state that it keeps, and where it can be used."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops, optim
from tfmonad.graph.node import ancestors

DESCENT = optim.gradient_descent(0.5)


def test_every_gradient_sees_the_values_from_before_the_step():
    @tm.Session.do
    def program():
        a, b = yield from tm.traverse(tm.initialized_variable, [2.0, 3.0])
        step = yield from tm.minimize_with(DESCENT, a * b, [a, b])
        loss, _ = yield from tm.run((a * b, step))
        return loss, *(yield from tm.run((a, b)))

    assert {tm.run_session(program()) for _ in range(200)} == {(6, 0.5, 2)}


def test_adam_resumes_from_a_checkpoint(tmp_path):
    @tm.Session.do
    def three_steps(before):
        w = yield from tm.initialized_variable(np.float64(1), name="w")
        step = yield from tm.minimize_with(optim.adam(0.1), w * w)
        yield from before
        yield from tm.replicate_(3, tm.run(step))
        yield from tm.save_checkpoint(tmp_path / "model")
        return (yield from tm.run(w))

    tm.run_session(three_steps(tm.no_op()))
    resumed = tm.run_session(three_steps(tm.restore_checkpoint(tmp_path / "model")))
    assert resumed == pytest.approx(0.41424, abs=1e-5)


def test_by_default_the_trainable_floats_that_matter_are_trained(tf_session):
    do = tf_session.perform
    used, unused, whole = do(tm.traverse(tm.initialized_variable, [1.0, 1.0, 2]))
    frozen = do(tm.initialized_variable(1.0, trainable=False))
    loss = used * frozen * ops.cast(whole, tm.float32)
    do(tm.minimize_with(optim.adamw(0.5, weight_decay=0.5), loss).bind(tm.run))
    assert do(tm.run([used, unused, frozen, whole])) == pytest.approx([0.25, 1, 1, 2], abs=1e-4)
    do(tm.minimize_with(DESCENT, frozen, frozen).bind(tm.run))
    assert do(tm.run(frozen)) == 0.5


def test_params_is_any_nest_and_a_repeat_counts_once(tf_session):
    do = tf_session.perform
    layer, w = (
        do(nn.dense(1, 1, initializer=ops.ones, use_bias=False)),
        do(tm.initialized_variable(1.0)),
    )
    do(tm.minimize_with(DESCENT, layer([[1.0]]) + w, {"a": (layer, w), "b": [w]}).bind(tm.run))
    assert do(tm.run([layer.kernel, w])) == [[[0.5]], 0.5]


def test_each_call_owns_its_state_which_lives_beside_the_variable():
    @tm.Build.do
    def build():
        w = yield from tm.with_device("/job:ps", tm.initialized_variable([1.0], name="w"))
        anonymous = yield from tm.initialized_variable(1.0)
        for _ in range(2):
            yield from tm.with_device("/job:worker", tm.minimize_with(optim.adam(), w * anonymous))
        return (yield from tm.variables(trainable=False))

    slots, state = tm.run_build(build())
    of_w = {f"w/{adam}/{slot}" for adam in ("adam", "adam_1") for slot in "mv"}
    counts = {"w/update_count", "w/update_count_1"}
    assert set(slots) == of_w | counts | {name.replace("w/", "Variable/") for name in of_w}
    for name, slot in slots.items():
        shared = name.startswith("w/")
        assert (slot.named, state.nodes[name].device) == (shared, "/job:ps" * shared)


def test_the_rate_can_be_fed_or_stored_in_another_dtype(tf_session):
    do = tf_session.perform
    w, fed = do(tm.initialized_variable(np.float64(0))), do(tm.placeholder(tm.float32))
    stored = do(tm.initialized_variable(np.float16(2), trainable=False))
    do(tm.run(do(tm.minimize_with(optim.momentum(fed), w)), {fed: 0.25}))
    do(tm.minimize_with(optim.gradient_descent(stored), w).bind(tm.run))
    assert do(tm.run(w)) == -2.25


def test_a_step_that_fails_changes_nothing(tf_session):
    do = tf_session.perform
    a, table = do(tm.traverse(tm.initialized_variable, [1.0, [1.0, 2.0]]))
    i = do(tm.placeholder(tm.int32, []))
    step = do(tm.minimize_with(optim.adam(), a + ops.square(ops.gather(table, i))))
    before = do(tm.variables().bind(tm.run))
    with pytest.raises(tm.errors.InvalidArgument):
        do(tm.run(step, {i: 7}))
    np.testing.assert_equal(do(tm.variables().bind(tm.run)), before)


def test_an_empty_batch_of_lookups_changes_nothing(tf_session):
    do = tf_session.perform
    table, ids = do(tm.initialized_variable([[1.0], [2.0]])), do(tm.placeholder(tm.int32, [None]))
    clipped = optim.chain(optim.clip_by_global_norm(1.0), optim.adagrad(0.1))
    do(tm.run(do(tm.minimize_with(clipped, ops.gather(table, ids))), {ids: []}))
    assert do(tm.run(table)).tolist() == [[1], [2]]


@pytest.mark.parametrize("jit", [False, True])
def test_steps_in_a_loop_and_a_branch_equal_steps_in_turn(tf_session, jit):
    do = tf_session.perform
    inside, outside = do(tm.replicate(2, tm.initialized_variable([1.0, -2.0])))
    adam = optim.adam(optim.exponential_decay(0.1, 2, 0.5))

    def body(i):
        train = tm.minimize_with(adam, ops.square(inside)).map(lambda _: i + 1)
        return tm.cond(i % 2 == 0, train, i + 1)

    do(tm.run(do(tm.while_loop(lambda i: i < 8, body, 0)), jit=jit))
    do(tm.replicate_(4, tm.run(do(tm.minimize_with(adam, ops.square(outside))))))
    np.testing.assert_allclose(*do(tm.run((inside, outside))), rtol=1e-5)


def test_ref_variables_of_an_imported_graph_are_trained(tf, tf_session):
    with tf.Graph().as_default() as graph:
        w = tf.compat.v1.Variable([1.0, 2.0], name="w", use_resource=False)
    do = tf_session.perform
    do(tm.add_graph_def(graph.as_graph_def()).then(tm.run(w.initializer.name)))
    ref, ours = do(tm.tensor_ref_from_name("w")), do(tm.initialized_variable([1.0, 2.0]))
    for optimizer in (optim.adam(0.1), optim.adagrad(0.1)):
        loss = ops.square(ops.gather(ref, [0, 0])) + ops.square(ops.gather(ours, [0, 0]))
        do(tm.minimize_with(optimizer, loss, [ref, ours]).bind(tm.run))
    found, expected = do(tm.run((ref, ours)))
    assert expected[0] < 0.85
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_adam_adds_three_nodes_per_variable_to_a_step():
    def size(count, finish):
        made = tm.replicate(count, tm.initialized_variable([1.0]))
        built = made.bind(lambda ws: finish(ops.add_n([ops.square(w) for w in ws]), ws))
        return len(ancestors([tm.eval_build(built).node]))

    def train(loss, ws):
        return tm.minimize_with(optim.adam(), loss)

    def differentiate(loss, ws):
        return tm.gradients(loss, ws).bind(tm.group)

    assert size(9, train) - size(8, train) - (size(9, differentiate) - size(8, differentiate)) == 3


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda w, n: tm.minimize_with(DESCENT, ops.constant(1.0)), "does not depend"),
        (lambda w, n: tm.minimize_with(DESCENT, ops.stop_gradient(w)), "does not depend"),
        (lambda w, n: tm.minimize_with(DESCENT, w, []), "does not depend"),
        (lambda w, n: tm.minimize_with(DESCENT, w, [w, n]), "not a float"),
        (lambda w, n: tm.minimize_with(DESCENT, n), "Only floats"),
        (lambda w, n: tm.minimize_with(DESCENT, w, [w * 2]), "Only variables"),
        (lambda w, n: tm.minimize_with(DESCENT, w, nn.dense(1, 1)), "yield from"),
        (lambda w, n: tm.minimize_with(DESCENT, tm.render(w)), "yield from"),
        (lambda w, n: tm.minimize_with(optim.adam, w), "Call it"),
        (lambda w, n: tm.minimize_with(w, DESCENT), "optimizer first"),
    ],
)
def test_slips_name_their_cause_and_line(slip, words):
    with pytest.raises(tm.BuildError, match=words) as caught:
        tm.eval_build(tm.traverse(tm.initialized_variable, [1.0, 1]).bind(lambda vs: slip(*vs)))
    assert "tm.minimize_with(" in str(caught.value)
