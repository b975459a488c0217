"""The everyday ops, under TensorFlow's Python names."""

from tfmonad.ops.creation import constant, fill, ones, ones_like, zeros, zeros_like

__all__ = ["constant", "fill", "ones", "ones_like", "zeros", "zeros_like"]
