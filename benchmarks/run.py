"""Run every benchmark, or those named (``python run.py runs start``), each in its own process."""

import subprocess
import sys
from pathlib import Path


def main():
    folder = Path(__file__).parent
    scripts = [folder / f"bench_{name}.py" for name in sys.argv[1:]] or sorted(
        folder.glob("bench_*.py")
    )
    for script in scripts:
        print(f"\n## {script.stem.removeprefix('bench_')}\n")
        print("| work | tfmonad | peers (their time over ours) |\n|---|---|---|", flush=True)
        done = subprocess.run(
            [sys.executable, script], stderr=subprocess.PIPE, text=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)


if __name__ == "__main__":
    main()
