"""Optimizers, as values that compose, and `minimize_with`, which makes a training step of one."""

from tfmonad.optim.base import Optimizer, across_variables, chain, per_variable
from tfmonad.optim.clipping import clip_by_global_norm, clip_by_value
from tfmonad.optim.minimize import minimize_with
from tfmonad.optim.optimizers import adagrad, adam, adamw, gradient_descent, momentum, rmsprop
from tfmonad.optim.schedules import Schedule, cosine_decay, exponential_decay, warm_up

__all__ = [
    "Optimizer",
    "Schedule",
    "across_variables",
    "adagrad",
    "adam",
    "adamw",
    "chain",
    "clip_by_global_norm",
    "clip_by_value",
    "cosine_decay",
    "exponential_decay",
    "gradient_descent",
    "minimize_with",
    "momentum",
    "per_variable",
    "rmsprop",
    "warm_up",
]
