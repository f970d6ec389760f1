"""A saved model's size and its time for the test rows, beside that of another checkout.

Both fit by trial count, so they try the same portfolio.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

#: It uses only what every release has.
_PROGRAM = """
import os, sys, timeit, numpy as np
from timeboxml import Entry
parts = "train.data", "train.solution", "test.data"
X, y, test = (np.loadtxt(f"{sys.argv[1]}_{part}") for part in parts)
Entry({"max_trials": int(sys.argv[2]), "test_num": 0}).fit(X, y).save("m")
entry = Entry().load("m")
seconds = min(timeit.repeat(lambda: entry.predict(test), number=1, repeat=3))
print(seconds, os.path.getsize("m_model.pickle"))
"""


def measure(checkout: Path, prefix: Path, trials: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _PROGRAM, str(prefix), str(trials)]
        output = subprocess.check_output(
            command, cwd=folder, env={**os.environ, "PYTHONPATH": str(checkout)}
        )
    return list(map(float, output.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path)
    parser.add_argument("input", type=Path)
    parser.add_argument("names", nargs="+", help="dense data sets")
    parser.add_argument("--trials", type=int, default=8)
    given = parser.parse_args()
    for name in given.names:
        prefix, checkouts = (
            given.input.resolve() / name / name,
            (Path(__file__).parents[1], given.other),
        )
        ours, theirs = (measure(checkout.resolve(), prefix, given.trials) for checkout in checkouts)
        sizes = f"{ours[1] / 1e6:.1f} MB against {theirs[1] / 1e6:.1f}"
        print(
            f"{name}: {ours[0]:.3f} s, ratio {ours[0] / theirs[0]:.2f}; {sizes}",
            flush=True,
        )


if __name__ == "__main__":
    main()
