"""Resizing, cropping and recolouring images."""

from typing import Any

from tfmonad import dtypes
from tfmonad.autodiff.cotangents import shape_of
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.gathering import scatter_along
from tfmonad.autodiff.rules.matrices import as_column, identity
from tfmonad.autodiff.rules.numbers import sum_all, summed, where
from tfmonad.autodiff.rules.sizes import cast, reshape, size, span
from tfmonad.autodiff.sweep import pull_back
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import apply

_GRID = "align_corners", "half_pixel_centers"


def _extent(image: Any) -> tuple[Any, Any]:
    return size(image, 1), size(image, 2)


@rule("ResizeBilinear", "ResizeBicubic")
def _resize(op: Site, g: Any) -> Any:
    x = op.inputs[0]
    wide = apply(op.node.op + "Grad", g, cast(x, dtypes.float32), **op.options(*_GRID))
    return cast(wide, x.dtype), None


@rule("ResizeNearestNeighbor")
def _resize_nearest(op: Site, g: Any) -> Any:
    # XLA lacks the backward kernel. Along each axis, the op repeats or gathers.
    shape = [size(op.output, i) for i in range(4)]
    for axis in (1, 2):
        old, new = size(op.inputs[0], axis), shape[axis]
        shape[axis] = old
        whole = isinstance(old, int) and isinstance(new, int) and new % old == 0
        if whole and not op.attrs["align_corners"]:
            split = (*shape[: axis + 1], new // old, *shape[axis + 1 :])
            g = summed(reshape(g, split), axis + 1, keep=False)
        else:
            probe = reshape(cast(span(old), dtypes.float32), (1, old, 1, 1))
            sources = apply(op.node.op, probe, (new, 1), **op.options(*_GRID))
            sources = reshape(cast(sources, dtypes.int32), (new,))
            g = scatter_along(g, tuple(shape), sources, axis, 0)
    return g, None


@rule("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad")
def _resize_backward(op: Site, g: Any) -> Any:
    name = op.node.op.removesuffix("Grad")
    return apply(name, g, _extent(op.inputs[0]), **op.options(*_GRID)), None


@rule("ResizeArea")
def _resize_area(op: Site, g: Any) -> Any:
    # It has no backward kernel. Resizing an identity matrix shows the weights along one axis.
    x = op.inputs[0]
    for axis, equation in ((1, "bijc,ih->bhjc"), (2, "bhjc,jw->bhwc")):
        old, new = size(x, axis), size(op.output, axis)
        probe = reshape(identity(old, g), (1, old, 1, old))
        weights = apply("ResizeArea", probe, (new, 1), **op.options(*_GRID))
        g = apply("Einsum", [g, reshape(weights, (new, old))], equation=equation)
    return cast(g, x.dtype), None


def _only_images(op: Site) -> dict[str, Any]:
    if any(op.needs[2:]):
        raise BuildError("It has no derivative by its scale or translation. Use ops.stop_gradient.")
    return op.options("kernel_type", "antialias")


@rule("ScaleAndTranslate")
def _scale_and_translate(op: Site, g: Any) -> Any:
    x, _, *motion = op.inputs
    wide = apply("ScaleAndTranslateGrad", g, cast(x, g.dtype), *motion, **_only_images(op))
    return cast(wide, x.dtype), None, None, None


@rule("ScaleAndTranslateGrad")
def _scale_and_translate_backward(op: Site, g: Any) -> Any:
    dy, _, *motion = op.inputs
    return apply("ScaleAndTranslate", g, _extent(dy), *motion, **_only_images(op)), None, None, None


def _by_boxes(op: Site, dy: Any, image: Any, boxes: Any, owners: Any) -> Any:
    smooth = op.attrs["method"] == "bilinear"
    return apply("CropAndResizeGradBoxes", dy, image, boxes, owners) if smooth else None


@rule("CropAndResize")
def _crop(op: Site, g: Any) -> Any:
    image, boxes, owners, _ = op.inputs
    options = op.options("method", "T")
    by_image = apply("CropAndResizeGradImage", g, boxes, owners, shape_of(image), **options)
    return by_image, _by_boxes(op, g, image, boxes, owners), None, None


@rule("CropAndResizeGradImage")
def _crop_by_image(op: Site, g: Any) -> Any:
    dy, boxes, owners, _ = op.inputs
    by_dy = apply("CropAndResize", g, boxes, owners, _extent(dy), **op.options("method"))
    return by_dy, _by_boxes(op, dy, g, boxes, owners), None, None


def _interpolation(start: Any, stop: Any, samples: Any, pixels: Any) -> Any:
    """The weight of each pixel in each sample of each box, along one axis."""
    steps = cast(span(samples), start.dtype)
    last = apply("Max", steps, 0)
    fractions = where(last > 0, apply("DivNoNan", steps, last), 0.5)
    edge = cast(pixels - 1, start.dtype)
    places = as_column((as_column(start) + as_column(stop - start) * fractions) * edge)
    weights = apply("Relu", 1 - abs(places - cast(span(pixels), start.dtype)))
    return where((places >= 0) & (places <= edge), weights)


@rule("CropAndResizeGradBoxes")
def _crop_by_boxes(op: Site, g: Any) -> Any:
    def backward(dy: Any, image: Any, boxes: Any) -> Any:
        def crops(boxes: Any) -> Any:
            top, left, bottom, right = apply("Unpack", boxes, num=4, axis=1)
            rows = _interpolation(top, bottom, size(dy, 1), size(image, 1))
            columns = _interpolation(left, right, size(dy, 2), size(image, 2))
            sources = apply("GatherV2", cast(image, dy.dtype), op.inputs[3], 0)
            half = apply("Einsum", [sources, rows], equation="nhwc,nih->niwc")
            return [apply("Einsum", [half, columns], equation="niwc,njw->nijc")]

        return pull_back(op.draft, crops, [boxes], [dy])

    return [*pull_back(op.draft, backward, op.inputs[:3], [g]), None]


@rule("AdjustContrastv2")
def _contrast(op: Site, g: Any) -> Any:
    x, factor = op.inputs
    deviation = x - apply("Mean", x, (-3, -2), keep_dims=True)
    return apply(op.node.op, g, factor), cast(sum_all(g * deviation), factor.dtype)


@rule("RGBToHSV")
def _to_hsv(op: Site, g: Any) -> Any:
    def hsv(x: Any) -> Any:
        red, green, blue = apply("Unpack", x, num=3, axis=-1)
        value = apply("Max", x, -1)
        chroma = value - apply("Min", x, -1)
        lead = where(green >= value, blue - red, red - green)
        hue = apply("DivNoNan", where(red >= value, green - blue, lead), chroma * 6)  # + a step
        return [apply("Pack", [hue, apply("DivNoNan", chroma, value), value], axis=-1)]

    return pull_back(op.draft, hsv, op.inputs, [g])


@rule("HSVToRGB")
def _to_rgb(op: Site, g: Any) -> Any:
    def rgb(x: Any) -> Any:
        hue, saturation, value = apply("Split", -1, x, num_split=3)
        pure = (abs(hue * 6 - (3, 2, 4)) - (1, 2, 2)) * (1, -1, -1)
        return [value * (1 + saturation * (apply("ClipByValue", pure, 0, 1) - 1))]

    return pull_back(op.draft, rgb, op.inputs, [g])
