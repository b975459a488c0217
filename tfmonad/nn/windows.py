"""TensorFlow's conventions for the arguments of ops that slide a window.

The CPU kernels want channels last, so any other layout is transposed on the way in and out.
"""

from typing import Any, NamedTuple

from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, apply
from tfmonad.nn.operands import has_length, positive

Padding = str | list[tuple[int, int]]


class Layout(NamedTuple):
    """The number of spatial axes of an op's input, and where its channels are."""

    op: str
    rank: int
    channels_first: bool

    @classmethod
    def of(cls, op: str, rank: int, data_format: str | None) -> "Layout":
        """The layout that `data_format` names; channels last if it is None."""
        axes = "DHW"[-rank:]
        if data_format not in (None, f"N{axes}C", f"NC{axes}"):
            raise BuildError(f"{op}: data_format is 'N{axes}C' or 'NC{axes}', not {data_format!r}.")
        return cls(op, rank, data_format == f"NC{axes}")

    def _split(self, full: list[Any]) -> tuple[list[Any], list[Any]]:
        """The entries for the batch and the channels, and those for the spatial axes."""
        return (full[:2], full[2:]) if self.channels_first else ([full[0], full[-1]], full[1:-1])

    def per_axis(self, what: str, given: Any) -> list[int]:
        """A size for each spatial axis, from one for all, one for each, or one for every axis."""
        items = list(given) if has_length(given) else [given]
        sizes = [positive(f"{self.op}: each of {what}", x) for x in items]
        if len(sizes) in (1, self.rank):
            return sizes * (self.rank // len(sizes))
        if len(sizes) == self.rank + 2 and self._split(sizes)[0] == [1, 1]:
            return self._split(sizes)[1]
        raise BuildError(
            f"{self.op}: {what} must be one number, {self.rank} of them, or {self.rank + 2} with 1 "
            f"for the batch and the channels. Got {given!r:.100}."
        )

    def padding(self, given: Any, explicit: bool = True) -> Padding:
        """``SAME``, ``VALID``, or the zeros before and after each spatial axis."""
        if isinstance(given, str):
            if given.upper() in ("SAME", "VALID"):
                return given.upper()
        elif explicit and isinstance(given, list | tuple) and len(given) == self.rank + 2:
            outer, pairs = self._split([tuple(x) if has_length(x) else () for x in given])
            if outer == [(0, 0)] * 2 and all(len(pair) == 2 and min(pair) >= 0 for pair in pairs):
                return [(int(before), int(after)) for before, after in pairs]
        other = ", or a [before, after] pair for every axis, with [0, 0] for batch and channels"
        raise BuildError(
            f"{self.op}: padding must be 'SAME' or 'VALID'{other * explicit}. Got {given!r:.100}."
        )

    def enter(self, x: AnyTensor) -> AnyTensor:
        """An input, with its rank checked and its channels last."""
        if x.ndim is None:
            x = apply("EnsureShape", x, shape=[None] * (self.rank + 2))
        if x.ndim != self.rank + 2:
            raise BuildError(
                f"{self.op} takes {self.rank + 2} axes: the batch, {self.rank} spatial, and the "
                f"channels. Got {x.spec}. Add a missing one with x[..., None] or x[None]."
            )
        return apply("Transpose", x, [0, *range(2, self.rank + 2), 1]) if self.channels_first else x

    def leave(self, y: AnyTensor) -> AnyTensor:
        """A result, back in this layout."""
        order = [0, self.rank + 1, *range(1, self.rank + 1)]
        return apply("Transpose", y, order) if self.channels_first else y
