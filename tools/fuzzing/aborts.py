"""Raw ops whose kernels abort or hang on some bad input that no guard refuses."""

ABORTS: frozenset[str] = frozenset()
