import sys
from xml.etree import ElementTree

import pytest

import tfmonad as tm
from tfmonad import ops
from tfmonad.viz import graphviz

SVG = "{http://www.w3.org/2000/svg}"


def groups(picture, kind):
    return [
        g for g in ElementTree.fromstring(picture.svg).iter(SVG + "g") if g.get("class") == kind
    ]


def texts(element):
    return [text.text.strip() for text in element.iter(SVG + "text")]


def labels(picture, kind="node"):
    return [found for g in groups(picture, kind) if (found := texts(g))]


def chain(x, length):
    for _ in range(length):
        x = -x
    return x


@tm.Build.do
def model():
    x = yield from tm.placeholder(tm.float32, [None, 3], name="x")
    w = yield from tm.with_device("/cpu:0", tm.zero_initialized_variable([3, 2], name="w"))
    first = yield from tm.with_device("/gpu:0", tm.no_op(name="first"))
    inner = tm.with_name_scope("outer", tm.with_name_scope("inner", x @ w))
    return abs((yield from tm.with_control_dependencies([first], inner)))


def test_a_picture_shows_types_scopes_devices_and_control_edges():
    picture = tm.draw(model())
    for label in ("float32[None, 3]", "ref float32[3, 2]", "float32[None, 2]"):
        assert [label] in labels(picture, "edge")
    assert sorted(labels(picture, "cluster")) == [["inner/"], ["outer/"], ["w/"]]
    assert ["Abs"] in labels(picture)
    dashed = [g for g in groups(picture, "edge") if g.find(SVG + "path").get("stroke-dasharray")]
    assert len(dashed) == 2  # To the read of w, and to the product.
    fills = {texts(g)[0]: g[1].get("fill") for g in groups(picture, "node") if texts(g)}
    assert len({fills["x"], fills["w"], fills["first"]}) == 3
    assert fills["w"] == fills["initialize"]
    assert "/gpu:0" in picture.svg
    assert picture._repr_svg_() == picture.svg


def test_a_state_and_its_session_give_the_picture_of_the_action(tf_session):
    action = model().bind(tm.render)
    tf_session.perform(action)
    assert tm.draw(tf_session).dot == tm.draw(tf_session.state).dot == tm.draw(action).dot


def test_an_expression_is_drawn_with_equal_parts_shared():
    x = ops.constant([1.0, 2.0], name="x")
    picture = tm.draw(x * 2 + x * 2)
    assert sorted(labels(picture)) == [["Add"], ["Const", "= 2.0"], ["Mul"], ["x", "= [1.0, 2.0]"]]
    assert ["float32[2] (twice)"] in labels(picture, "edge")


def test_a_tensor_is_drawn_with_its_ancestors_only():
    a, _ = tm.eval_build(tm.sequence([tm.placeholder(tm.int8, [], name=n) for n in "ab"]))
    other = tm.eval_build(tm.initialized_variable(1, name="v"))
    assert [label[0] for label in labels(tm.draw(a))] == ["a"]
    found = {label[0] for label in labels(tm.draw({"one": -tm.expr(a), "two": other + other}))}
    assert found == {"a", "Neg", "v", "ReadVariableOp", "Add"}


@pytest.mark.parametrize("text", ["<script>x</script>", '"]; a -> b', r"\N\G\l\\", "&amp;é\0\n"])
def test_strings_stay_text(text):
    picture = tm.draw(ops.constant(text))
    assert labels(picture) == [["Const", f"= {text.encode()!r}"]]
    assert "<script" not in picture.svg
    assert repr(text.encode()) in groups(picture, "node")[0].find(SVG + "title").text


def test_names_that_are_words_of_dot_or_oddly_nested():
    names = ["node", "graph/edge", "a--b", "a//b", "a/", "a", "1.5", "/".join("s" * 2000)]
    picture = tm.draw(tm.traverse(lambda name: tm.no_op(name=name), names))
    assert len(groups(picture, "node")) == len(names)


def test_a_large_graph_folds_by_scope_and_one_scope_can_be_opened():
    def layer(x, i):
        return tm.with_name_scope(f"layer{i}", chain(x, 100 if i else 3))

    action = tm.placeholder(tm.float32, [5]).bind(lambda x: tm.fold(layer, x, range(30)))
    picture = tm.draw(action)
    assert ["layer7/", "100 nodes"] in labels(picture)
    assert labels(tm.draw(action, max_nodes=80), "cluster") == [["layer0/"]]
    assert len(labels(tm.draw(action, scope="layer7", max_nodes=101))) == 101
    with pytest.raises(tm.BuildError, match="Did you mean 'layer7'"):
        tm.draw(action, scope="Layer7")


@pytest.mark.parametrize("scope", [None, "all"])
def test_a_huge_flat_graph_shows_its_two_ends(scope):
    y = abs(chain(ops.constant(1.0, name="start"), 20_000))
    found = labels(tm.draw(tm.with_name_scope(scope, y) if scope else y))
    assert ["start", "= 1.0"] in found and ["Abs"] in found and ["...", "19,982 nodes"] in found


def test_a_dense_graph_is_folded_until_its_edges_are_few():
    action = tm.fold(lambda all, _: tm.group(all).map(lambda node: [*all, node]), [], range(58))
    assert 0 < len(groups(tm.draw(action), "edge")) <= 180


def test_an_empty_graph_says_so_and_nothing_is_printed(capfd):
    assert "an empty graph" in tm.draw(tm.GraphState()).svg
    assert capfd.readouterr() == ("", "")


def test_save(tmp_path):
    picture = tm.draw(tm.no_op())
    picture.save(tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == picture.svg
    with pytest.raises(tm.BuildError, match=r"with \.svg"):
        picture.save(tmp_path / "g.png")


@pytest.mark.parametrize(
    ("x", "cure"), [(tm.extend(), "Pass a Build"), (model, "Call it first"), ("x", "draw takes")]
)
def test_what_cannot_be_drawn(x, cure):
    with pytest.raises(tm.BuildError, match=cure):
        tm.draw(x)


def test_without_pygraphviz_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match=r"pip install 'tfmonad\[draw\]'"):
        tm.draw(tm.no_op())
    page = tm.steps(tm.no_op())._repr_html_()
    assert "NoOp" in page and "tfmonad[draw]" in page


def test_a_layout_that_takes_too_long_is_ended(monkeypatch):
    monkeypatch.setattr(graphviz, "TIMEOUT", 0.001)
    with pytest.raises(tm.Error, match="max_nodes"):
        tm.draw(model())


def test_the_bodies_of_a_loop_and_a_cond_are_boxes():
    def body(n):
        return tm.cond(n > 3, n * n, n + 1, name="choice")

    picture = tm.draw(tm.while_loop(lambda n: n < 9, body, 0, name="loop"))
    boxes = {label for (label,) in labels(picture, "cluster")}
    assert boxes == {"loop/", "cond/", "body/", "choice/", "then/", "else/"}
    tips = [g.find(SVG + "title").text for g in groups(picture, "node") if "choice" in texts(g)]
    assert "loop/body/choice/then/Mul:0, loop/body/choice/else/Add:0)" in tips[0]
