import json

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops


def rows(profile):
    return {row.name: row for row in profile.nodes}


def test_it_gives_what_run_gives_and_runs_effects_once(tf_session):
    x = tf_session.perform(tm.placeholder(tm.int32, []))
    v = tf_session.perform(tm.initialized_variable(10))
    write = tf_session.perform(tm.assign_add(v, x, name="write"))
    result, profile = tf_session.perform(tm.profile({"old": v, "write": write}, {x: 5}))
    assert result == {"old": 10, "write": None}
    assert tf_session.perform(tm.run(v)) == 15
    assert set(rows(profile)) == {"Variable", "ReadVariableOp", "write"}


def test_each_node_has_its_time_and_its_line():
    a = ops.constant(np.eye(50))
    product = a @ a  # <b>the product</b>
    _, profile = tm.run_session(tm.profile(product + 1))
    row = rows(profile)["MatMul"]
    assert (row.op, row.calls) == ("MatMul", 1) and row.seconds > 0
    assert row.line.startswith("test_profiling.py:") and "product = a @ a" in row.line
    times = [row.seconds for row in profile.nodes]
    assert times == sorted(times, reverse=True) and profile.seconds == sum(times)
    assert row.line in repr(profile)
    page = profile._repr_html_()
    assert "&lt;b&gt;the product" in page and "<b>" not in page


def test_nodes_in_nested_bodies_count_each_call():
    def body(n):
        return tm.cond(n % 2 == 0, n + 1, ops.add(n, 1, name="odd"))

    result, profile = tm.run_session(tm.while_loop(lambda n: n < 7, body, 0).bind(tm.profile))
    assert result == 7
    odd = rows(profile)["While/body/If/else/odd"]
    assert odd.calls == 3 and "ops.add(n, 1" in odd.line
    assert rows(profile)["While/cond/Less"].calls == 8
    assert rows(profile)["While"].calls == 1


def test_the_chrome_trace_has_an_event_per_execution(tmp_path):
    _, profile = tm.run_session(tm.profile(-abs(ops.constant(1.0))))
    profile.save_chrome_trace(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    events = sorted((r for r in records if r["ph"] == "X"), key=lambda r: r["ts"])
    assert [event["name"] for event in events] == ["Const", "Abs", "Neg"]
    assert sum(event["dur"] for event in events) == pytest.approx(profile.seconds * 1e6)
    assert "CPU:0" in records[0]["args"]["name"]


def test_a_long_table_is_cut_and_an_empty_run_has_none():
    x = ops.constant(1.0)
    _, profile = tm.run_session(tm.profile([x + i for i in range(20)]))
    assert len(repr(profile).splitlines()) == 17
    assert len(profile.table().splitlines()) == len(profile.nodes) + 2
    result, empty = tm.run_session(tm.profile([]))
    assert (result, empty.nodes, json.loads(empty.chrome_trace())) == ([], (), {"traceEvents": []})


def test_a_failure_is_that_of_run():
    with pytest.raises(tm.errors.InvalidArgument, match="division by zero"):
        tm.run_session(tm.profile(ops.constant(1) // 0))
