"""A process that runs cases, and is replaced when one kills or stalls it."""

import multiprocessing
import os
import re
import resource
import signal
import time
import traceback
import warnings
from pathlib import Path
from typing import Any

import tfmonad as tm
from fuzzing.cases import NAMES

RAN, REFUSED, TOO_LARGE = "ran", "refused", "too large"
_LARGE_NUMBER = re.compile(r"\d{10}|300")
SPARE_MEMORY = 2 * 2**30


def _serve(pipe: Any, other_end: Any, folder: Path) -> None:
    other_end.close()
    os.chdir(folder)
    log = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    warnings.simplefilter("ignore")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tm.evaluate(tm.ops.constant(1) + 1)  # Start the runtime outside of any case's time.
    pipe.send(RAN)
    while True:
        case = pipe.recv()
        os.ftruncate(log, 0)
        try:
            eval(case, NAMES)
        except tm.Error:
            pipe.send(REFUSED)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            pipe.send(f"exception {error!r:.120} at {Path(frame.filename).name}:{frame.lineno}")
        else:
            pipe.send(RAN)


class Child:
    """Forked from a process that has loaded the runtime but never ran it, so it starts at once."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self.folder, self.timeout = folder, timeout
        self._process: Any = None

    def run(self, case: str) -> str:
        """`RAN`, `REFUSED`, `TOO_LARGE`, or what went wrong."""
        if self._process is None:
            context = multiprocessing.get_context("fork")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._pipe, self.folder))
            self._process.start()
            theirs.close()
            self._pipe.recv()
        try:
            self._pipe.send(case)
            outcome = self._wait(bool(_LARGE_NUMBER.search(case)))
            if outcome is None:
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            lines = (self.folder / "output").read_text(errors="replace").splitlines()
            words = [line.strip() for line in lines if not line.startswith(("    @", "***"))]
            words = [line for line in words if len(line) > 8]
            cause = signal.Signals(-code).name if code < 0 else f"status {code}"
            outcome = f"crash {cause} {words[-1][-160:] if words else ''}"
        self.stop()
        return outcome

    def _wait(self, large: bool) -> str | None:
        """Why there is no answer, or None once there is one."""
        deadline, naps = time.monotonic() + self.timeout, 0
        while not self._pipe.poll(0.03):
            naps = naps + 1 if large and self._sleeps() else 0
            # oneDNN's allocator sleeps for ten seconds before it reports a lack of memory.
            if naps == 3:
                return TOO_LARGE
            if time.monotonic() > deadline:
                return "hang"
        return None

    def _sleeps(self) -> bool:
        try:
            threads = Path(f"/proc/{self._process.pid}/task").glob("*/stat")
            return all(") S " in thread.read_text() for thread in threads)
        except OSError:  # A thread has just ended.
            return False

    def stop(self) -> None:
        """End the process. The next case gets a new one."""
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None
