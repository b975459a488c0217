import re
import urllib.parse
from xml.etree import ElementTree

import pytest

import tfmonad as tm
from tfmonad import ops


@tm.Build.do
def program():
    x = yield from tm.placeholder(tm.float32, [], name="x")
    w = yield from tm.with_name_scope("layer", tm.initialized_variable(1.0, name="w"))
    y = yield from tm.render(x * w)
    yield from tm.render(x * w)
    yield from tm.add_initializer(w)
    return y


def test_each_step_has_its_state_its_nodes_and_its_line():
    steps = tm.steps(program())
    assert [[node.name for node in step.added] for step in steps] == [
        ["x"],
        ["layer/Const", "layer/w", "layer/w/initialize"],
        ["ReadVariableOp", "Mul"],
        [],
    ]
    assert [len(step.state.nodes) for step in steps] == [1, 4, 6, 6]
    assert steps[1].state.name_scope == "layer"
    assert steps[1].registered == ("variable layer/w", "initializer layer/w/initialize")
    assert re.fullmatch(r"test_steps.py:\d+: y = yield from tm.render\(x \* w\)", steps[2].line)
    assert steps[-1].state == tm.run_build(program())[1]


def test_a_function_of_the_state_is_one_step():
    _, start = tm.run_build(tm.no_op())
    action = tm.Build.from_function(lambda state: tm.run_build(tm.replicate(2, tm.no_op()), state))
    (step,) = tm.steps(action, start)
    assert [node.name for node in step.added] == ["NoOp_1", "NoOp_2"]


def test_a_branch_is_part_of_the_step_that_builds_its_cond():
    action = tm.cond(ops.constant(1) > 0, tm.render(ops.constant(1) + 2), ops.constant(0))
    steps = tm.steps(action)
    assert [node for step in steps for node in step.added] == list(steps[-1].state.nodes.values())
    assert steps[-1].state == tm.run_build(action)[1]


def test_the_table_has_a_picture_per_step_and_keeps_source_as_text():
    page = tm.steps(program().then(tm.render(ops.constant("</td><script>'#%"))))._repr_html_()
    sources = re.findall(r"src='data:image/svg\+xml,([^'#]*)'>", page)
    pictures = [ElementTree.fromstring(urllib.parse.unquote(source)) for source in sources]
    assert len(pictures) == 5
    assert "</td><script>'#%" in "".join(pictures[-1].itertext())
    assert "<script" not in page


def test_many_steps_show_as_a_short_table():
    steps = tm.steps(tm.replicate_(5000, tm.no_op()))
    assert len(steps) == 5000
    assert "20 of 5,000 steps" in repr(steps)
    assert len(repr(steps).splitlines()) == 22
    assert "NoOp_4999" in steps[-1]._repr_html_()


def test_a_session_has_no_steps():
    with pytest.raises(tm.BuildError, match="run_session"):
        tm.steps(tm.extend())
