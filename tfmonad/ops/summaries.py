"""Summaries: string tensors that hold what TensorBoard shows, and the state's list of them."""

from typing import Any, TypeAlias

import numpy as np

from tfmonad import dtypes
from tfmonad.build import Build, step
from tfmonad.data import compatible
from tfmonad.errors import BuildError, suggest
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.node import check_name
from tfmonad.graph.outputs import Output, made_at
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert

SummaryTensor: TypeAlias = Tensor[Value, np.bytes_]
"""A string scalar that holds a serialized ``Summary``. Fetch it, and pass that to `log_summary`."""

_TAGGED = ("ScalarSummary", "HistogramSummary")


def _register(summary: AnyTensor) -> Build[SummaryTensor]:
    def add(draft: Draft) -> SummaryTensor:
        graph, count = draft.graph, draft.graph.serial
        output = draft.lower(summary)
        if output.node.body:
            raise BuildError(
                f"A summary cannot be made in {output.node.body}, whose tensors no run can fetch. "
                "Return the value from there, and summarize the result."
            )
        is_new = output.node.serial >= count
        if is_new or all(x.name != output.name for x in graph.summaries.values()):
            graph.summaries = graph.summaries.set(len(graph.summaries), output)
        return output

    return step(add)


def _operands(what: str, tag: Any, tensor: TensorLike) -> tuple[AnyTensor, AnyTensor]:
    if not isinstance(tag, str | bytes | Tensor) or (not isinstance(tag, Tensor) and not tag):
        raise BuildError(f"{what} takes a tag such as 'loss' first, not {tag!r:.100}.")
    label, x = convert(tag), convert(tensor)
    if label.dtype is not dtypes.string or label.ndim:
        raise BuildError(f"{what} takes a tag such as 'loss' first, not {label.spec}.")
    if x.dtype.kind not in "biuf":
        raise BuildError(f"{what} shows real numbers, not {x.spec}.")
    return label, apply("Cast", x, DstT=dtypes.float32) if x.dtype.kind == "b" else x


def scalar_summary(
    tag: str | AnyTensor, tensor: TensorLike, name: str | None = None
) -> Build[SummaryTensor]:
    """Add a summary of one number, which TensorBoard plots under `tag`.

    >>> tm.run_build(tm.scalar_summary("loss", 0.5))[1].summaries
    (<Value ScalarSummary:0: string[]>,)
    """
    label, x = _operands("scalar_summary", tag, tensor)
    if any(size not in (1, None) for size in x.shape or ()):
        raise BuildError(
            f"scalar_summary shows one number, not {x.spec}. Use ops.reduce_mean, or "
            "tm.histogram_summary."
        )
    if x.shape != ():
        x = apply("Reshape", x, np.zeros(0, np.int32))
    return _register(apply("ScalarSummary", label, x, name=name))


def histogram_summary(
    tag: str | AnyTensor, tensor: TensorLike, name: str | None = None
) -> Build[SummaryTensor]:
    """Add a summary of how the values of a tensor are spread. A NaN or an infinity fails the run.

    >>> tm.eval_build(tm.histogram_summary("weights", [0.1, 0.2, 0.4]))
    <Value HistogramSummary:0: string[]>
    """
    operands = _operands("histogram_summary", tag, tensor)
    return _register(apply("HistogramSummary", *operands, name=name))


def image_summary(
    tag: str | AnyTensor, tensor: TensorLike, max_images: int = 3, name: str | None = None
) -> Build[SummaryTensor]:
    """Add a summary of the first images of ``[batch, height, width, channels]``, as PNGs.

    There are 1, 3 or 4 channels. uint8 is shown as it is; other values are scaled to fit.

    >>> tm.eval_build(tm.image_summary("inputs", ops.zeros([8, 28, 28, 1])))
    <Value ImageSummary:0: string[]>
    """
    label, x = _operands("image_summary", tag, tensor)
    if not any(compatible(x.shape, (None, None, None, channels)) for channels in (1, 3, 4)):
        raise BuildError(
            "image_summary needs the shape [batch, height, width, channels], with 1, 3 or 4 "
            f"channels, not {x.spec}. Use ops.reshape."
        )
    if x.dtype not in (dtypes.uint8, dtypes.float32):
        x = apply("Cast", x, DstT=dtypes.float32)
    return _register(apply("ImageSummary", label, x, max_images=max_images, name=name))


def add_summary(summary: TensorLike) -> Build[None]:
    """Add a string tensor that holds a serialized ``Summary``. Adding one again changes nothing.

    >>> len(tm.run_build(tm.scalar_summary("loss", 0.5).bind(tm.add_summary))[1].summaries)
    1
    """
    tensor = convert(summary)
    if tensor.dtype is not dtypes.string:
        raise BuildError(
            f"add_summary takes a summary, which is a string, not {tensor.spec}. For a number, "
            "use tm.scalar_summary(tag, tensor)."
        )
    return _register(tensor).map(lambda _: None)


def _under(draft: Draft, scope: str | None) -> list[Output[Any]]:
    prefix = check_name(scope).rstrip("/") + "/" if scope else ""
    summaries: tuple[Output[Any], ...] = in_order(draft.graph.summaries)
    return [x for x in summaries if (x.node.name + "/").startswith(prefix)]


def collect_all_summaries(scope: str | None = None) -> Build[list[SummaryTensor]]:
    """The summaries in the order they were added; or those under the name scope `scope`.

    >>> tm.eval_build(tm.scalar_summary("loss", 0.5).then(tm.collect_all_summaries()))
    [<Value ScalarSummary:0: string[]>]
    """
    return step(lambda draft: [*_under(draft, scope)])


def _check_tags(summaries: list[Output[Any]]) -> None:
    seen: dict[bytes, Output[Any]] = {}
    for x in summaries:
        if x.node.op in _TAGGED and x.node.args[0].node.op == "Const":
            for tag in x.node.args[0].node.attrs["value"].flat:
                if seen.setdefault(tag, x) is not x:
                    raise BuildError(
                        f"Two summaries have the tag {tag.decode(errors='replace')!r}, made at\n"
                        f"  {made_at(seen[tag])}\n  {made_at(x)}\n"
                        "Give each its own, or merge one name scope at a time."
                    )


def merge_all_summaries(scope: str | None = None, name: str | None = None) -> Build[SummaryTensor]:
    """One summary that holds all that were added so far; or those under the name scope `scope`.

    >>> both = tm.scalar_summary("a", 1).then(tm.scalar_summary("b", 2))
    >>> from tfmonad import proto
    >>> merged = tm.evaluate(both.then(tm.merge_all_summaries()))
    >>> [value.tag for value in proto.Summary.FromString(merged).value]
    ['a', 'b']
    """

    def merge(draft: Draft) -> SummaryTensor:
        summaries = _under(draft, scope)
        if scope and not summaries:
            scopes = {x.node.name.rpartition("/")[0] for x in _under(draft, None)} - {""}
            hint = suggest(scope, sorted(scopes))
            raise BuildError(f"No summary was made under the name scope {scope!r}.{hint}")
        _check_tags(summaries)
        return draft.lower(apply("MergeSummary", summaries or (b"",), name=name))

    return step(merge)
