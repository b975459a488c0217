"""The pytest plugin. It stands outside the package, so that other suites never import that."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tfmonad import OpenSession


@pytest.fixture
def tf_session() -> Iterator["OpenSession"]:
    """A fresh open tfmonad session, closed after the test."""
    import tfmonad

    with tfmonad.open_session() as session:
        yield session
