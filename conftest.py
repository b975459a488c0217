"""What the tests and the examples in docstrings share."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tfmonad as tm

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _doctest_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, tm=tm, ops=tm.ops, nn=tm.nn, optim=tm.optim)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(scope="session")
def tf():
    """TensorFlow's own Python: the oracle."""
    import tensorflow

    return tensorflow
