import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops, proto


def entries(action):
    return proto.Summary.FromString(tm.evaluate(action)).value


def test_the_state_keeps_each_summary_once_and_an_old_state_keeps_its_own():
    loss, first = tm.run_build(tm.scalar_summary("loss", 1.0))
    more = tm.add_summary(loss).then(tm.scalar_summary("loss", 1.0)).then(tm.add_summary(b""))
    found, second = tm.run_build(more.then(tm.collect_all_summaries()), first)
    assert [x.name for x in first.summaries] == [loss.name]
    assert found == list(second.summaries)
    assert len(found) == 2


@pytest.mark.parametrize("x", [1, True, np.float16(1), np.uint8(1), np.float64(1), [[1.0]]])
def test_any_one_number_is_a_scalar(x):
    assert [(v.tag, v.simple_value) for v in entries(tm.scalar_summary("x", x))] == [("x", 1)]


def test_merging_by_scope():
    scopes = ["train", "train/inner", "training"]
    made = tm.traverse_(lambda s: tm.with_name_scope(s, tm.scalar_summary(s, 1)), scopes)
    assert [v.tag for v in entries(made.then(tm.merge_all_summaries()))] == scopes
    assert [v.tag for v in entries(made.then(tm.merge_all_summaries("train")))] == scopes[:2]
    assert not entries(tm.merge_all_summaries())
    with pytest.raises(tm.BuildError, match="Did you mean 'train'"):
        tm.eval_build(made.then(tm.merge_all_summaries("trian")))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64])
def test_images_of_any_real_dtype(dtype):
    (entry,) = entries(tm.image_summary("x", np.ones((1, 2, 3, 1), dtype)))
    assert entry.image.encoded_image_string.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tm.scalar_summary(ops.constant(1.0), "loss"), "tag such as"),
        (lambda: tm.scalar_summary("", 1), "tag such as"),
        (lambda: tm.scalar_summary("loss", [1, 2]), "reduce_mean"),
        (lambda: tm.histogram_summary("words", ["a"]), "real numbers"),
        (lambda: tm.image_summary("x", ops.zeros([8, 28, 28])), "channels"),
        (lambda: tm.image_summary("x", ops.zeros([8, 28, 28, 2])), "channels"),
        (lambda: tm.add_summary(1.0), "scalar_summary"),
        (lambda: tm.while_loop(lambda i: i < 1, lambda i: tm.scalar_summary("i", i), 0), "Return"),
        (
            lambda: tm.traverse(lambda n: tm.scalar_summary("a", n), [1, 2]).then(
                tm.merge_all_summaries()
            ),
            "Two summaries have the tag 'a'",
        ),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(tm.BuildError, match=message):
        tm.eval_build(mistake())
