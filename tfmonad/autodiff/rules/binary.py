"""Element-wise functions of several tensors, which broadcast."""

from collections.abc import Callable
from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import unbroadcast
from tfmonad.autodiff.rules.lineage import ELEMENTWISE
from tfmonad.autodiff.rules.numbers import conj, square, where, zeros_like
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import apply


def _partials(ops: str, *formulas: Callable[..., Any] | None) -> None:
    """Enter a rule from one formula per input, ``(g, *inputs, output) -> gradient``."""

    @rule(*ops.split())
    def gradient(op: Site, g: Any) -> Any:
        inputs, output = op.inputs, op.output
        results: list[Any] = []
        for x, needed, formula in zip(inputs, op.needs, formulas, strict=True):
            if not needed:
                results.append(None)
            elif formula is None:
                raise BuildError(
                    f"It has no derivative by its input {len(results)}. Put ops.stop_gradient "
                    "around that input."
                )
            else:
                results.append(unbroadcast(op, formula(g, *inputs, output), x))
        return results

    ELEMENTWISE.update(ops.split())


ELEMENTWISE.update(["Add", "AddV2", "Sub", "Mul"])


@rule("Add", "AddV2")
def _add(op: Site, g: Any) -> Any:
    (x, y), (by_x, by_y) = op.inputs, op.needs
    return unbroadcast(op, g, x) if by_x else None, unbroadcast(op, g, y) if by_y else None


@rule("Sub")
def _sub(op: Site, g: Any) -> Any:
    dx, dy = _add(op, g)
    return dx, None if dy is None else -dy


@rule("Mul")
def _mul(op: Site, g: Any) -> Any:
    (x, y), (by_x, by_y) = op.inputs, op.needs
    return (
        unbroadcast(op, g * conj(y), x) if by_x else None,
        unbroadcast(op, g * conj(x), y) if by_y else None,
    )


def _mul_no_nan(x: Any, y: Any) -> Any:
    """``x * y``, and 0 where `y` is."""
    return apply("MulNoNan", x, y)


def _div_no_nan(x: Any, y: Any) -> Any:
    """``x / y``, and 0 where `y` is."""
    return apply("DivNoNan", x, y)


def _xdivy(x: Any, y: Any) -> Any:
    """``x / y``, and 0 where `x` is."""
    return apply("Xdivy", x, y)


def _log(x: Any) -> Any:
    return apply("Log", x)


def _by_exponent(g: Any, x: Any, _: Any, z: Any) -> Any:
    # A real power of a negative base exists only at whole exponents, and that of zero is flat.
    usable = apply("NotEqual", x, 0) if x.dtype.is_complex else x > 0
    return g * conj(_mul_no_nan(z, _log(where(usable, x, 1))))


def _gamma_density(a: Any, x: Any) -> Any:
    return apply("Exp", apply("Xlogy", a - 1, x) - x - apply("Lgamma", a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    log_beta = apply("Lgamma", a) + apply("Lgamma", b) - apply("Lgamma", a + b)
    return apply("Exp", apply("Xlogy", a - 1, x) + apply("Xlog1py", b - 1, -x) - log_beta)


def _unless_singular(x: Any, factor: Any) -> Any:
    """The derivative of ``x * factor`` by `x`, for an op that is 0 at 0 whatever the factor."""
    return conj(where(apply("Equal", x, 0) & ~apply("IsFinite", abs(factor)), 0, factor))


_partials(
    "RealDiv Div",
    lambda g, _, y, __: g / conj(y),
    lambda g, _, y, z: -g * conj(z / y),
)
_partials(
    "DivNoNan",
    lambda g, _, y, __: _div_no_nan(g, conj(y)),
    lambda g, _, y, z: -g * conj(_div_no_nan(z, y)),
)
_partials(
    "MulNoNan",
    lambda g, _, y, __: _mul_no_nan(g, conj(y)),
    lambda g, x, *_: _mul_no_nan(conj(x), g),
)
_partials(
    "Xdivy",
    lambda g, x, y, _: g * _unless_singular(x, 1 / y),
    lambda g, x, y, _: -g * conj(_xdivy(x, square(y))),
)
_partials(
    "Xlogy",
    lambda g, x, y, _: g * _unless_singular(x, _log(y)),
    lambda g, x, y, _: g * conj(_xdivy(x, y)),
)
_partials(
    "Xlog1py",
    lambda g, x, y, _: g * _unless_singular(x, apply("Log1p", y)),
    lambda g, x, y, _: g * conj(_xdivy(x, y + 1)),
)
_partials(
    "Pow", lambda g, x, y, _: _mul_no_nan(conj(_mul_no_nan(x ** (y - 1), y)), g), _by_exponent
)
_partials(
    "SquaredDifference",
    lambda g, x, y, _: (g + conj(g)) * (x - y),
    lambda g, x, y, _: (g + conj(g)) * (y - x),
)
# At a tie the first operand takes it all.
_partials("Maximum", lambda g, x, y, _: where(x >= y, g), lambda g, x, y, _: where(x >= y, 0, g))
_partials("Minimum", lambda g, x, y, _: where(x <= y, g), lambda g, x, y, _: where(x <= y, 0, g))
_partials(
    "ClipByValue",
    lambda g, x, low, high, _: where((x < low) | (x > high), 0, g),
    lambda g, x, low, *_: where(x < low, g),
    lambda g, x, _, high, __: where(x > high, g),
)
_partials("SelectV2", None, lambda g, c, *_: where(c, g), lambda g, c, *_: where(c, 0, g))
_partials(
    "FloorMod Mod TruncateMod",
    lambda g, *_: g,
    lambda g, x, y, z: g * apply("Round", (z - x) / y),
)
_partials(
    "Atan2",
    lambda g, y, x, _: g * x / (square(x) + square(y)),
    lambda g, y, x, _: -g * y / (square(x) + square(y)),
)
_partials("NextAfter", lambda g, *_: g, lambda g, *_: zeros_like(g))
_partials(
    "Igamma",
    lambda g, a, x, _: g * apply("IgammaGradA", a, x),
    lambda g, a, x, _: g * _gamma_density(a, x),
)
_partials(
    "Igammac",
    lambda g, a, x, _: -g * apply("IgammaGradA", a, x),
    lambda g, a, x, _: -g * _gamma_density(a, x),
)
_partials(
    "IgammaGradA",
    None,
    lambda g, a, x, _: g * _gamma_density(a, x) * (_log(x) - apply("Digamma", a)),
)
_partials("Betainc", None, None, lambda g, a, b, x, _: g * _beta_density(a, b, x))
_partials("Zeta", None, lambda g, x, q, _: -g * x * apply("Zeta", x + 1, q))
_partials("Polygamma", None, lambda g, n, x, _: g * apply("Polygamma", n + 1, x))
_partials(
    "Complex",
    lambda g, x, *_: apply("Real", g, Tout=x.dtype),
    lambda g, x, *_: apply("Imag", g, Tout=x.dtype),
)


@rule("Select")
def _select(op: Site, g: Any) -> Any:
    condition, zeros = op.inputs[0], zeros_like(g)
    return None, apply("Select", condition, g, zeros), apply("Select", condition, zeros, g)
