"""The examples that are built on scan."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def last_numbers(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [float(number) for number in re.findall(r"\d\.\d+", output.splitlines()[-1])]


@pytest.mark.parametrize("flags", [[], ["--jit"]])
def test_the_recurrent_network_learns(flags):
    assert last_numbers("recurrent.py", "--epochs", "10", *flags)[0] > 0.93


def test_the_pendulums_constants_are_recovered():
    assert last_numbers("ode_fit.py") == pytest.approx([4.0, 0.3], abs=0.02)
