"""Containers that users hand to the functions that take nests."""

import tfmonad as tm
from tfmonad import optim


def test_the_values_of_a_dict_are_a_list(tf_session, tmp_path):
    perform = tf_session.perform
    a, b = perform(tm.traverse(tm.initialized_variable, [2.0, 3.0]))
    both = perform(tm.variables()).values()
    assert perform(tm.gradients(a * b, both).bind(tm.run)) == [3, 2]
    perform(tm.save_checkpoint(tmp_path / "start", both))
    perform(tm.minimize_with(optim.gradient_descent(1.0), a * b, both).bind(tm.run))
    assert perform(tm.run(both)) == [-1, 1]
    perform(tm.restore_checkpoint(tmp_path / "start", both))
    assert perform(tm.run(both)) == [2, 3]
