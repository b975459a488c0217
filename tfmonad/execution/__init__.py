"""Running parts of a graph: options, plans, and the live state of a session."""
