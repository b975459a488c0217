"""String tensors, whose elements are bytes: joining, cutting, matching and decoding them."""

from __future__ import annotations

from collections.abc import Iterable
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
    Mask,
    Operand,
    Result,
    T,
    Text,
    listed,
    named,
)
from tfmonad.ops.reductions import reduced_axes


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Text:
    """Numbers as text, with `precision` decimals, filled up to `width`.

    >>> tm.evaluate(ops.as_string(3.14159, precision=2))
    b'3.14'
    """
    style: Any = {"precision": precision, "scientific": scientific, "width": width, "fill": fill}
    return apply("AsString", input, name=name, **style)


def string_to_number(
    input: Operand[np.bytes_], out_type: DTypeOf[T] = "float32", name: str | None = None
) -> Result[T]:
    """The numbers that strings spell.

    >>> tm.evaluate(ops.string_to_number(["1.5", "-2"]))
    array([ 1.5, -2. ], dtype=float32)
    """
    return apply("StringToNumber", input, out_type=out_type, name=name)


def string_join(
    inputs: Iterable[Operand[np.bytes_]], separator: str = "", name: str | None = None
) -> Text:
    """Several tensors, joined element by element.

    >>> tm.evaluate(ops.string_join(["a", "b"], "-"))
    b'a-b'
    """
    return apply("StringJoin", listed("string_join", inputs), separator=separator, name=name)


def reduce_join(
    inputs: Operand[np.bytes_],
    axis: Integers | None = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Text:
    """The strings along an axis, joined; by default, all of them in order.

    >>> tm.evaluate(ops.reduce_join([["a", "b"], ["c", "d"]]))
    b'abcd'
    """
    x = convert(inputs)
    axes = reduced_axes(x, axis)
    # The kernel joins along the first axis that it is given first.
    axes = axes[::-1] if axis is None else axes
    return apply("ReduceJoin", x, axes, keep_dims=keepdims, separator=separator, name=name)


def string_split(
    input: Operand[np.bytes_], sep: str = "", maxsplit: int = -1, name: str | None = None
) -> Text:
    """The pieces of one string, as a vector. By default it is cut at runs of white space.

    >>> tm.evaluate(ops.string_split("to be"))
    array([b'to', b'be'], dtype=object)
    """
    single = apply("EnsureShape", input, shape=())[None]
    return named(apply("StringSplitV2", single, sep, maxsplit=maxsplit).values, name)


def string_length(
    input: Operand[np.bytes_], unit: str = "BYTE", name: str | None = None
) -> Result[np.int32]:
    """The length of each string in bytes, or in characters for ``"UTF8_CHAR"``.

    >>> tm.evaluate(ops.string_length("naïve"))
    np.int32(6)
    """
    return apply("StringLength", input, unit=unit, name=name)


def substr(
    input: Operand[np.bytes_],
    pos: TensorLike,
    len: TensorLike,
    unit: str = "BYTE",
    name: str | None = None,
) -> Text:
    """At most `len` bytes or characters of each string, from `pos` on.

    >>> tm.evaluate(ops.substr("monad", 1, 3))
    b'ona'
    """
    return apply("Substr", input, pos, len, unit=unit, name=name)


def string_lower(input: Operand[np.bytes_], encoding: str = "", name: str | None = None) -> Text:
    """Lower case: of ASCII letters, or of all with ``encoding="utf-8"``.

    >>> tm.evaluate(ops.string_lower("Hi"))
    b'hi'
    """
    return apply("StringLower", input, encoding=encoding, name=name)


def string_upper(input: Operand[np.bytes_], encoding: str = "", name: str | None = None) -> Text:
    """Upper case: of ASCII letters, or of all with ``encoding="utf-8"``.

    >>> tm.evaluate(ops.string_upper("Hi"))
    b'HI'
    """
    return apply("StringUpper", input, encoding=encoding, name=name)


def string_strip(input: Operand[np.bytes_], name: str | None = None) -> Text:
    """The strings without white space at their ends.

    >>> tm.evaluate(ops.string_strip(" a b "))
    b'a b'
    """
    return apply("StringStrip", input, name=name)


def regex_replace(
    input: Operand[np.bytes_],
    pattern: Operand[np.bytes_],
    rewrite: Operand[np.bytes_],
    replace_global: bool = True,
    name: str | None = None,
) -> Text:
    """The strings with each match of an RE2 pattern rewritten, or just the first.

    >>> tm.evaluate(ops.regex_replace("a1b22", "[0-9]+", "_"))
    b'a_b_'
    """
    return apply("RegexReplace", input, pattern, rewrite, replace_global=replace_global, name=name)


def regex_full_match(
    input: Operand[np.bytes_], pattern: Operand[np.bytes_], name: str | None = None
) -> Mask:
    """Whether the whole of each string matches an RE2 pattern.

    >>> tm.evaluate(ops.regex_full_match(["ab", "abc"], "a."))
    array([ True, False])
    """
    return apply("RegexFullMatch", input, pattern, name=name)


def string_to_hash_bucket_fast(
    input: Operand[np.bytes_], num_buckets: int, name: str | None = None
) -> Result[np.int64]:
    """A number below `num_buckets` for each string, the same in every process.

    >>> ops.string_to_hash_bucket_fast(["cat", "dog"], 100)
    <Expr StringToHashBucketFast: int64[2]>
    """
    return apply("StringToHashBucketFast", input, num_buckets=num_buckets, name=name)


def encode_base64(input: Operand[np.bytes_], pad: bool = False, name: str | None = None) -> Text:
    """The strings in the base64 alphabet that is safe in URLs.

    >>> tm.evaluate(ops.encode_base64("hi"))
    b'aGk'
    """
    return apply("EncodeBase64", input, pad=pad, name=name)


def decode_base64(input: Operand[np.bytes_], name: str | None = None) -> Text:
    """The inverse of `encode_base64`.

    >>> tm.evaluate(ops.decode_base64("aGk"))
    b'hi'
    """
    return apply("DecodeBase64", input, name=name)


def decode_raw(
    input_bytes: Operand[np.bytes_],
    out_type: DTypeOf[T],
    little_endian: bool = True,
    name: str | None = None,
) -> Result[T]:
    """The bytes of strings of one length, read as numbers along a new last axis.

    >>> tm.evaluate(ops.decode_raw("AB", tm.uint8))
    array([65, 66], dtype=uint8)
    """
    return apply(
        "DecodeRaw", input_bytes, out_type=out_type, little_endian=little_endian, name=name
    )


def decode_csv(
    records: Operand[np.bytes_],
    record_defaults: Iterable[TensorLike],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
) -> list[AnyTensor]:
    """The columns of lines of CSV. Each default gives its column's dtype, and fills its gaps.

    >>> tm.evaluate(ops.decode_csv("7,", [0, 1.5]))
    [np.int32(7), np.float32(1.5)]
    """
    defaults = listed("decode_csv", record_defaults)
    syntax: Any = {"field_delim": field_delim, "use_quote_delim": use_quote_delim}
    return apply("DecodeCSV", records, defaults, name=name, **syntax)
