"""Time to read and type a table, as a ratio to `pandas.read_csv` in the same run."""

from __future__ import annotations

import contextlib
import io
import sys
import timeit

import pandas as pd

from timeboxml.cli.labelled import read_labelled
from timeboxml.cli.parser import build_parser
from timeboxml.preparation.request import Request

ROUNDS = 3


def main() -> None:
    """Takes the arguments of `timeboxml fit`."""
    given = build_parser().parse_args(["fit", *sys.argv[1:]])
    readers = (lambda: read_labelled(given, Request()), lambda: pd.read_csv(given.table))
    with contextlib.redirect_stdout(io.StringIO()):
        rounds = [[timeit.timeit(reader, number=1) for reader in readers] for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds))
    print(f"{given.table.name}: {ours:.2f} s, pandas {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
