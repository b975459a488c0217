"""Use the public API carelessly, and print whatever crashes, hangs or raises a foreign error."""

import argparse
import collections
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fuzzing import targets
from fuzzing.child import RAN, REFUSED, TOO_LARGE, Child

import tfmonad as tm

SOUND = RAN, REFUSED, TOO_LARGE
MAX_FINDINGS = 4
"""A target is left after this many, which are mostly one fault over again."""


def outcomes(child: Child, target: str, seed: int, jit: bool) -> Iterator[tuple[str, str]]:
    """Each case of a target with its outcome, until it has shown enough faults."""
    stream = targets.cases(target, seed, jit)
    case, faults = next(stream), 0
    while faults < MAX_FINDINGS:
        outcome = child.run(case)
        if outcome.startswith("crash") and child.run(case) in SOUND:
            outcome += " (not alone: an earlier case may be the cause)"
        yield case, outcome
        faults += 2 if outcome == "hang" else outcome not in SOUND
        case = stream.send(outcome == RAN)


def main() -> int:
    """Run the fuzzer. Gives 1 if it found anything."""
    groups = {"everyday": targets.everyday, "files": lambda: targets.FILES, "raw": targets.raw}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--only", default="", help="a regular expression for the targets' names")
    parser.add_argument("--cases", type=int, default=100, help="how many for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jit", action="store_true", help="compile each case, which is slow")
    parser.add_argument("--timeout", type=float, default=15, help="seconds for each case")
    parser.add_argument("--replay", nargs="+", metavar="CASE", help="run only these printed cases")
    options = parser.parse_args()
    # Load the runtime and ml_dtypes once, for every child.
    _ = targets.op_names(), tm.bfloat16.dtype
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        child = Child(Path(folder), options.timeout)
        names = (x for g in options.groups for x in groups[g]() if re.search(options.only, x))
        streams = (
            itertools.islice(outcomes(child, x, options.seed, options.jit), options.cases)
            for x in names
        )
        replayed = ((case, child.run(case)) for case in options.replay or ())
        try:
            for case, outcome in (
                replayed if options.replay else itertools.chain.from_iterable(streams)
            ):
                counts[outcome if outcome in SOUND else "findings"] += 1
                if outcome not in SOUND:
                    print(f'{outcome}\n  --replay "{case}"', flush=True)
        finally:
            child.stop()
            print(
                f"{counts.total()} cases: {counts[RAN]} ran, {counts[REFUSED]} refused, "
                f"{counts[TOO_LARGE]} too large, {counts['findings']} findings"
            )
    return int(counts["findings"] > 0)


if __name__ == "__main__":
    sys.exit(main())
