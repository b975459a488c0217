"""A beginner's mistakes. Each message must name the line marked ``# here``, and the cure."""

import inspect
import re

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops, optim

MISTAKES = []


def mistake(cure):
    """Register a do-block, or a plain function, that should fail with `cure` in its message."""

    def register(function):
        MISTAKES.append(pytest.param(function, cure, id=function.__name__))
        return function

    return register


def commit(function):
    if inspect.isgeneratorfunction(function):
        tm.run_session(tm.Session.do(function)())
    else:
        function()


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    (number,) = [i for i, line in enumerate(lines, first) if line.rstrip().endswith("# here")]
    return number


def vector():
    return tm.placeholder(tm.float32, [3], name="x")


# --- Actions ---


@mistake("yield from")
def arithmetic_on_an_action():
    return vector() * 2  # here


@mistake("yield from")
def an_action_passed_to_an_op():
    return ops.reduce_sum(vector())  # here


@mistake("yield from")
def a_random_action_as_an_initial_value():
    yield from tm.initialized_variable(ops.random_normal([2]))  # here


@mistake("yield from")
def fetching_an_action():
    v = yield from tm.initialized_variable(0)
    yield from tm.run(tm.assign(v, 1))  # here


@mistake("takes float32[..., 3]")
def a_layer_of_the_wrong_width():
    layer = yield from nn.dense(3, 2)
    return layer(ops.zeros([1, 4]))  # here


@mistake("tensor is not an action")
def yield_from_a_scalar():
    yield from ops.constant(1.0) * 2  # here


@mistake("tensor is not an action")
def yield_from_a_vector():
    x = yield from vector()
    yield from ops.square(x)  # here


@mistake("@tm.Session.do")
def forgetting_the_decorator():
    def program():
        yield from vector()

    tm.run_session(program())  # here


@mistake("Call it")
def forgetting_to_call_a_do_function():
    tm.run_session(vector)  # here


@mistake("drop the decorator")
def a_do_function_that_binds_nothing():
    tm.Build.do(lambda: 1)  # here


@mistake(".map")
def binding_a_plain_function():
    action = vector().bind(lambda x: x * 2)  # here
    tm.eval_build(action)


@mistake(".then")
def binding_an_action():
    vector().bind(tm.no_op())  # here


@mistake("tm.run_session")
def running_inside_a_build():
    action = tm.run(ops.constant(1))  # here
    tm.eval_build(action)


@mistake("tm.run")
def a_tensor_for_a_session():
    tm.run_session(ops.constant(1) + 1)  # here


# --- Tensors ---


@mistake("tm.cond")
def branching_on_a_tensor():
    return 1 if ops.constant(1) > 0 else 2  # here


@mistake("ops.cast")
def adding_a_float_and_an_integer():
    return ops.constant(1.0) + ops.constant(1)  # here


@mistake("ops.cast")
def a_numpy_constant_is_float64():
    x = yield from vector()
    return x * ops.constant(np.ones(3))  # here


@mistake("ops.cast")
def halving_an_integer():
    return ops.constant(3) * 0.5  # here


@mistake("ops.cast")
def the_root_of_an_integer():
    return ops.sqrt(ops.constant(4))  # here


@mistake("ops.transpose")
def multiplying_matrices_that_do_not_fit():
    return ops.zeros([5, 3]) @ ops.zeros([5, 2])  # here


@mistake("ops.")
def numpy_on_a_tensor():
    return np.sum(ops.zeros([3]))  # here


@mistake("ops.")
def a_numpy_function_of_each_element():
    return np.exp(ops.zeros([3]))  # here


@mistake("ops.")
def adding_a_tensor_into_an_array():
    total = np.zeros(3)
    total += ops.zeros([3])  # here


@mistake("tm.run")
def printing_a_loss_that_was_not_run():
    return f"{ops.constant(1.0):.3f}"  # here


@mistake("tm.run")
def counting_up_to_a_tensor():
    return range(ops.constant(3))  # here


@mistake("ops.shape")
def the_length_of_a_tensor():
    return len(ops.zeros([3]))  # here


@mistake("ops.round")
def rounding_with_python():
    return round(ops.constant(1.5))  # here


@mistake("tm.assign_add")
def writing_with_a_method():
    v = yield from tm.initialized_variable(0)
    v.assign_add(1)  # here


@mistake("tm.run")
def float_of_a_tensor():
    return float(ops.constant(1.0))  # here


@mistake("tm.evaluate")
def asking_a_tensor_for_its_array():
    return ops.constant(1.0).numpy()  # here


@mistake("ops.reshape")
def calling_an_op_as_a_method():
    return ops.zeros([4]).reshape(2, 2)  # here


@mistake("tm.assign")
def setting_an_element():
    v = yield from tm.initialized_variable([1, 2])
    v[0] = 5  # here


@mistake("None for unknown")
def minus_one_for_an_unknown_size():
    return tm.placeholder(tm.float32, [-1, 3])  # here


@mistake("tm.float32")
def the_shape_before_the_dtype():
    return tm.placeholder([None, 3], tm.float32)  # here


@mistake("reset()")
def a_name_used_twice():
    yield from tm.initialized_variable(0.0, name="w")
    yield from tm.initialized_variable(0.0, name="w")  # here


@mistake("Did you mean 'weights'")
def a_misspelt_name():
    yield from tm.initialized_variable(0.0, name="weights")
    yield from tm.run("wieghts")  # here


# --- Running ---


@mistake("{placeholder: data}")
def a_missing_feed():
    x = yield from tm.placeholder(tm.float32)  # here
    yield from tm.run(x + 1)


@mistake("needs the shape [3]")
def a_feed_of_the_wrong_shape():
    x = yield from vector()
    yield from tm.run(x, {x: [1, 2]})  # here


@mistake("tm.render")
def feeding_an_expression():
    x = ops.constant(1.0)
    yield from tm.run(x + 1, {x: 2.0})  # here


@mistake("{tensor: data}")
def feeds_as_bare_data():
    x = yield from vector()
    yield from tm.run(x, [1, 2, 3])  # here


@mistake("tm.run((a, b))")
def two_fetches_without_brackets():
    x = ops.constant(1)
    yield from tm.run(x, x + 1)  # here


@mistake("Run the action that made it in this one")
def a_variable_of_another_session():
    w = tm.run_session(tm.initialized_variable(1.0))
    tm.run_session(tm.run(w))  # here


@mistake("Open another")
def a_closed_session():
    with tm.open_session() as session:
        pass
    session.perform(tm.no_op())  # here


# --- Training ---


@mistake("tm.initialized_variable")
def assigning_to_a_placeholder():
    x = yield from vector()
    yield from tm.assign(x, [1, 2, 3])  # here


@mistake("Write 2.0 for 2")
def the_gradient_by_an_integer():
    w = yield from tm.initialized_variable(2)
    yield from tm.gradients(w * w, w)  # here


@mistake("tm.render")
def the_gradient_by_an_expression():
    x = ops.constant(2.0)
    yield from tm.gradients(x * x, x)  # here


@mistake("Call it")
def an_optimizer_that_was_not_called():
    w = yield from tm.initialized_variable(2.0)
    yield from tm.minimize_with(optim.adam, w * w)  # here


@mistake("No gradient flows through integers, comparisons, ops.argmax")
def training_on_the_accuracy():
    w = yield from tm.initialized_variable([1.0, 2.0])
    accuracy = ops.cast(ops.argmax(w) == 0, tm.float32)
    yield from tm.minimize_with(optim.adam(), -accuracy)  # here


@mistake("ops.where")
def a_cond_on_a_vector():
    x = yield from vector()
    yield from tm.cond(x > 0, x, -x)  # here


@mistake("must keep its dtype")
def a_loop_that_changes_its_dtype():
    yield from tm.while_loop(lambda n: n > 1, lambda n: n / 2, 8)  # here


@pytest.mark.parametrize(("function", "cure"), MISTAKES)
def test_the_message_names_the_line_and_the_cure(function, cure):
    with pytest.raises((tm.Error, AttributeError)) as failure:
        commit(function)
    message = str(failure.value)
    assert f"test_mistakes.py:{marked_line(function)}:" in message, message
    assert cure in message, message


@pytest.mark.parametrize("count", [np.array(2.5), np.array([2, 3]), ops.constant(2)], ids=repr)
@pytest.mark.parametrize(
    ("use", "cure"),
    [
        (lambda n: tm.run_many(ops.constant(1), times=n), "times is a count"),
        (lambda n: tm.replicate(n, tm.no_op()), "takes a count"),
        (lambda n: tm.with_seed(n, tm.no_op()), "seed is an integer"),
        (lambda n: tm.make_queue([tm.int32], n), "capacity must be an integer"),
    ],
)
def test_only_an_integer_is_a_count(use, cure, count):
    with pytest.raises(tm.BuildError, match=cure):
        tm.run_session(use(count))


def a_dropped_action():
    yield from tm.no_op()
    tm.run(ops.constant(1))  # here


def a_write_that_is_never_run():
    v = yield from tm.initialized_variable(0)
    yield from tm.assign(v, 1)  # here


@pytest.mark.parametrize(
    ("function", "cure"), [(a_dropped_action, "yield from"), (a_write_that_is_never_run, "tm.run")]
)
def test_what_would_silently_do_nothing_warns(function, cure):
    with pytest.warns(UserWarning, match=re.escape(cure)) as caught:
        commit(function)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, marked_line(function))]
