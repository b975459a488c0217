"""Pictures of graphs, and of the steps that build them. Drawing needs ``tfmonad[draw]``."""

from tfmonad.viz.picture import Picture, draw
from tfmonad.viz.stepping import Step, Steps, steps

__all__ = ["Picture", "Step", "Steps", "draw", "steps"]
