"""Images, whose last three axes are height, width and channels."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmonad.graph.tensor import (
    AnyTensor,
    TensorLike,
    apply,
    convert,
)
from tfmonad.ops.arguments import (
    DTypeOf,
    Integers,
    Operand,
    Result,
    T,
    Text,
    choice,
    integers,
    known_rank,
)

_RESIZERS = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
    "area": "ResizeArea",
}


def resize(
    images: TensorLike, size: Integers, method: str = "bilinear", name: str | None = None
) -> AnyTensor:
    """An image, or a batch, at ``[height, width]``: bilinear, nearest, bicubic or area.

    The result is float32, except that ``"nearest"`` keeps the dtype.

    >>> ops.resize(ops.zeros([28, 28, 1]), [14, 7])
    <Expr Squeeze: float32[14, 7, 1]>
    """
    x = convert(images)
    if known_rank("resize", x) == 3:
        return apply("Squeeze", resize(x[None], size, method), squeeze_dims=[0], name=name)
    op = _RESIZERS[choice("resize", "method", method, list(_RESIZERS))]
    centres: Any = {} if op == "ResizeArea" else {"half_pixel_centers": True}
    return apply(op, x, integers(size, "size"), name=name, **centres)


def flip_left_right(image: Operand[T], name: str | None = None) -> Result[T]:
    """The mirror image.

    >>> tm.evaluate(ops.flip_left_right([[[1], [2]]])).tolist()
    [[[2], [1]]]
    """
    return apply("ReverseV2", image, (-2,), name=name)


def flip_up_down(image: Operand[T], name: str | None = None) -> Result[T]:
    """The image with its rows in reverse order.

    >>> tm.evaluate(ops.flip_up_down([[[1]], [[2]]])).tolist()
    [[[2]], [[1]]]
    """
    return apply("ReverseV2", image, (-3,), name=name)


def space_to_depth(input: Operand[T], block_size: int, name: str | None = None) -> Result[T]:
    """A batch of images with each square block of pixels moved into the channels.

    >>> ops.space_to_depth(ops.zeros([1, 4, 4, 3]), 2)
    <Expr SpaceToDepth: float32[1, 2, 2, 12]>
    """
    return apply("SpaceToDepth", input, block_size=block_size, name=name)


def depth_to_space(input: Operand[T], block_size: int, name: str | None = None) -> Result[T]:
    """The inverse of `space_to_depth`.

    >>> ops.depth_to_space(ops.zeros([1, 2, 2, 12]), 2)
    <Expr DepthToSpace: float32[1, 4, 4, 3]>
    """
    return apply("DepthToSpace", input, block_size=block_size, name=name)


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Text:
    """The bytes of a PNG file for a uint8 or uint16 image.

    >>> tm.evaluate(ops.encode_png(ops.zeros([2, 2, 3], tm.uint8)))[1:4]
    b'PNG'
    """
    return apply("EncodePng", image, compression=compression, name=name)


def decode_png(
    contents: Operand[np.bytes_],
    channels: int = 0,
    dtype: DTypeOf[T] = "uint8",
    name: str | None = None,
) -> Result[T]:
    """The image in the bytes of a PNG file, with so many channels; 0 keeps the file's.

    >>> tm.evaluate(ops.decode_png(ops.encode_png(ops.zeros([2, 5, 3], tm.uint8)))).shape
    (2, 5, 3)
    """
    return apply("DecodePng", contents, channels=channels, dtype=dtype, name=name)


def encode_jpeg(image: Operand[np.uint8], quality: int = 95, name: str | None = None) -> Text:
    """The bytes of a JPEG file for a uint8 image.

    >>> tm.evaluate(ops.encode_jpeg(ops.zeros([2, 2, 3], tm.uint8)))[6:10]
    b'JFIF'
    """
    return apply("EncodeJpeg", image, quality=quality, name=name)


def decode_jpeg(
    contents: Operand[np.bytes_], channels: int = 0, name: str | None = None
) -> Result[np.uint8]:
    """The image in the bytes of a JPEG file, with so many channels; 0 keeps the file's.

    >>> tm.evaluate(ops.decode_jpeg(ops.encode_jpeg(ops.zeros([2, 5, 3], tm.uint8)), 1)).shape
    (2, 5, 1)
    """
    return apply("DecodeJpeg", contents, channels=channels, name=name)
