"""timeboxml and its peers on any suite, under the same limits. It resumes.

A system is NAME@SECONDS. NAME is a strategy, a peer, or `auto-PART` for auto without that part.
`other` is auto as it is in the checkout that --other names, such as an earlier release.
"""

from __future__ import annotations

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.peers import PEERS, REQUIREMENTS
from timeboxml.challenge.ingestion import Options, ingest, select_sources
from timeboxml.challenge.progress import Progress
from timeboxml.challenge.records import read_versioned, write_versioned
from timeboxml.challenge.scoring import find_references, score_all
from timeboxml.data.automl import Source
from timeboxml.metrics.ranks import standings
from timeboxml.options import CHALLENGE_CORES, CHALLENGE_MEMORY_GB, STRATEGIES
from timeboxml.runtime.clock import Deadline, Stopwatch
from timeboxml.runtime.limits import granted_limits
from timeboxml.runtime.supervisor import supervise

ROOT = Path(__file__).resolve().parents[1]
#: A peer has the whole budget for fitting, and is stopped only at this multiple of it.
PEER_GRACE = 3
PARTS = ("lightgbm", "views", "tuning", "blend", "stacking", "refit")
LEVEL = 0.002


def peer_python(peer: str, folder: Path) -> Path:
    environment = folder / PEERS[peer]
    python, marker = environment / "bin/python", environment / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        packages = ["psutil", *REQUIREMENTS[PEERS[peer]]]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        marker.touch()
    return python


def run_peer(
    peer: str, python: Path, source: Source, seconds: float, output: Path
) -> dict[str, Any]:
    command = [
        str(python),
        "-m",
        "benchmarks.peers",
        peer,
        str(source.folder),
        source.name,
        str(output),
        str(seconds),
    ]
    watch = Stopwatch()
    ending = supervise(
        command,
        Deadline.after(PEER_GRACE * seconds),
        granted_limits(CHALLENGE_CORES, CHALLENGE_MEMORY_GB),
        Path(tempfile.mkdtemp()),
        environment={"PYTHONPATH": str(ROOT)},
    )
    detail = ending.detail and ending.output[-500:]
    return {"status": ending.status.value, "detail": detail, "seconds": watch.seconds}


def run_system(system: str, source: Source, given: argparse.Namespace) -> dict[str, Any]:
    name, seconds = system.split("@")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch)
        if name in PEERS:
            python = peer_python(name, given.output.resolve() / "environments")
            record = run_peer(name, python, source, float(seconds), output)
        else:
            strategy, *without = name.split("-")
            other = given.other if strategy == "other" else None
            extras = {
                "strategy": "auto" if other else strategy,
                "_without": without,
                "seed": given.seed,
            }
            options = Options(
                budget=float(seconds), only=[source.name], extras=extras, submission=other
            )
            [record] = ingest(source.folder, output, options, Progress())
        references = find_references(given.suite / "reference", [source.name])
        [scored] = score_all([known for known in references if known.split == "test"], output)
    return {
        **record,
        "system": system,
        "set": source.name,
        "score": None if scored.reason else scored.score,
    }


def summarise(results: pd.DataFrame, output: Path) -> None:
    table = results.pivot(index="set", columns="system", values="score")
    ranked = standings(
        {system: table[system].dropna().to_dict() for system in table}, list(table.index)
    )
    table = table[[standing.entrant for standing in ranked]]
    peers = [system for system in table if not system.startswith((*STRATEGIES, "other"))]
    level = table.ge(table[peers].max(axis=1) - LEVEL, axis=0).sum()
    table.loc["mean score"] = table.mean()
    table.loc["mean rank"] = [standing.mean_rank for standing in ranked]
    table.loc["level with best peer"] = level
    table.loc["longest seconds"] = results.groupby("system")["seconds"].max()
    table.to_csv(output / "table.csv")
    print(table.round(4).to_string())
    sets = sorted(results["set"].unique())
    figure = Figure(figsize=(14, 2.6 * -(-len(sets) // 4) + 0.6), layout="constrained")
    timed = results.dropna(subset=["seconds", "score"]).sort_values("seconds")
    names = timed["system"].str.partition("@")[0]
    for place, name in enumerate(sets, 1):
        axes = figure.add_subplot(
            -(-len(sets) // 4), 4, place, title=name, xlabel="seconds", xscale="log"
        )
        for colour, system in enumerate(sorted(names.unique())):
            own = timed[(names == system) & (timed["set"] == name)]
            axes.plot(
                own["seconds"],
                own["score"],
                "o-",
                color=f"C{colour}",
                label=system if place == 1 else None,
            )
    figure.legend(loc="outside upper center", ncols=8)
    figure.savefig(output / "score_against_time.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="holds input/ and reference/")
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "systems", nargs="+", metavar="NAME@SECONDS", help=f"PART: {', '.join(PARTS)}"
    )
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--other", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--known", type=Path, help="a CSV of system,set,budget,score measured before"
    )
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    sources = select_sources(given.suite.resolve() / "input", given.only)
    results = []
    for source in sources:
        for system in given.systems:
            path = given.output / f"{system}-{source.name}-{given.seed}.json"
            if not path.exists():
                write_versioned(path, run_system(system, source, given))
            results.append(read_versioned(path))
            print(
                "{system} on {set}: {score}, {status} in {seconds:.1f} s".format(**results[-1]),
                flush=True,
            )
    for row in csv.DictReader(given.known.read_text().splitlines()) if given.known else ():
        system = f"{row['system']}@{row['budget']}"
        if system not in given.systems and row["set"] in [source.name for source in sources]:
            results.append(
                {"system": system, "set": row["set"], "score": float(row["score"] or "nan")}
            )
    summarise(pd.DataFrame(results).astype({"score": float}), given.output)


if __name__ == "__main__":
    main()
