"""The package's gradient rules, by family. Importing a module enters its rules in the table."""

from tfmonad.autodiff.rules import (
    activations,
    binary,
    gathering,
    passing,
    products,
    rearranging,
    reductions,
    unary,
)

__all__ = [
    "activations",
    "binary",
    "gathering",
    "passing",
    "products",
    "rearranging",
    "reductions",
    "unary",
]
