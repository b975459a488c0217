import math
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SCRIPT = Path(__file__).parents[2] / "examples" / "queue_pipeline.py"


def test_it_uses_every_record_and_learns_the_slopes(tmp_path):
    command = [sys.executable, SCRIPT, "--epochs", "2", "--logdir", tmp_path]
    child = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (child.returncode, child.stderr) == (0, "")
    learned = [float(word) for word in child.stdout.splitlines()[1].split()[2:]]
    assert learned == pytest.approx([2, -3, 0.5], abs=0.05)
    losses = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [point.step for point in losses] == list(range(math.ceil(2 * 2000 / 32)))
