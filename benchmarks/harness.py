"""Timing that every benchmark shares: interleaved rounds in one run, medians, and ratios."""

import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

Work = Callable[[], object]


def medians(contenders: Mapping[str, Work], rounds: int = 7, warmup: int = 1) -> dict[str, float]:
    """Each contender's median seconds per call. They take turns, so that noise hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    gc.collect()
    gc.freeze()  # Or each collection would walk the modules of every library that is loaded.
    for _ in range(warmup + rounds):
        for name, work in contenders.items():
            gc.collect()
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    gc.unfreeze()
    return {name: statistics.median(taken[warmup:]) for name, taken in times.items()}


def duration(seconds: float) -> str:
    """Seconds, in the unit that suits them."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}".replace("1e+03", "1000")


def compare(
    title: str, contenders: Mapping[str, Work], per: int = 1, rounds: int = 7, warmup: int = 1
) -> None:
    """Print a table row. The first contender is ours; a call does `per` units of work."""
    (_, ours), *peers = medians(contenders, rounds, warmup).items()
    cells = [f"{name} {duration(time / per)} ({time / ours:.2f}x)" for name, time in peers]
    print(f"| {title} | {duration(ours / per)} | {'; '.join(cells)} |", flush=True)


def repeat(times: int, work: Work) -> Work:
    """`work`, done `times` times over."""

    def repeated() -> None:
        for _ in range(times):
            work()

    return repeated


def process(code: str) -> Work:
    """Run `code` in a new interpreter, with its bytecode cached as an installed package's is."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", code]
    return lambda: subprocess.run(command, env=env, check=True, capture_output=True)
