"""The package's gradient rules, by family. Importing a module enters its rules in the table."""

from tfmonad.autodiff.rules import passing

__all__ = ["passing"]
