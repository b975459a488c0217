"""Assertions for tests of graph programs. Their failures show where the two sides differ."""

from tfmonad.testing.close import assert_close
from tfmonad.testing.gradients import check_gradients
from tfmonad.testing.graphs import assert_same_graph, graph_text

__all__ = ["assert_close", "assert_same_graph", "check_gradients", "graph_text"]
