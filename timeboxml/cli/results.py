"""The commands that show results: report and tournament."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from timeboxml.challenge.ingestion import Options, select_sources
from timeboxml.challenge.records import Record, read_records, read_versioned
from timeboxml.challenge.score_files import NAMED_SCORES
from timeboxml.challenge.scoring import find_references
from timeboxml.challenge.tournament import SUMMARY_FILE, Entrant, Match, run_tournament
from timeboxml.cli.display import print_table
from timeboxml.cli.harness import locate_data
from timeboxml.data.atomic import write_text
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.leaderboard import leaderboard
from timeboxml.options import DEFAULT_TIES
from timeboxml.report.pages import leaderboard_rows, run_page, tournament_page


def report_command(given: Namespace) -> int:
    source: Path = given.source
    if (source / SUMMARY_FILE).is_file():
        summary = read_versioned(source / SUMMARY_FILE)
        page = tournament_page(summary["matches"], summary.get("ties", DEFAULT_TIES))
    else:
        scores = source / NAMED_SCORES
        page = run_page(
            _records(source, given.allow_pickle),
            read_versioned(scores)["sets"] if scores.is_file() else {},
        )
    output = given.output or (
        source / "report.html" if source.is_dir() else source.with_suffix(".html")
    )
    if output.resolve() == source.resolve():
        raise error_at(output, None, "is the input; give another file with -o")
    output.parent.mkdir(parents=True, exist_ok=True)
    write_text(output, page)
    print(f"Wrote {output}")
    return 0


def tournament_command(given: Namespace) -> int:
    if len(set(given.entrants)) < len(given.entrants):
        raise InputError("an entrant is given twice; give each once")
    entrants = [Entrant.from_text(text) for text in given.entrants]
    folder, reference = locate_data(
        given.input.resolve(), given.reference and given.reference.resolve()
    )
    options = Options(budget=given.budget, cores=given.cores, memory_gb=given.memory_gb)
    if given.max_trials:
        options = replace(options, extras={"max_trials": given.max_trials})
    matches = []
    for source in select_sources(folder, given.only):
        known = min(find_references(reference, [source.name]), key=lambda r: r.split != "test")
        matches += [
            Match(e, source, known, seed, options) for seed in range(given.seeds) for e in entrants
        ]
    results = run_tournament(matches, given.output, given.scheduler, given.ties, _announce)
    write_text(given.output / "leaderboard.html", tournament_page(results, given.ties))
    print()
    print_table(*leaderboard_rows(leaderboard(results, given.ties)))
    print(f"\nWrote {given.output / 'leaderboard.html'}")
    return 0


def _announce(result: Record) -> None:
    trouble = "" if result["status"] == "ok" else f" ({result['status']}: {result['detail']})"
    print("{entrant} on {set}, seed {seed}: {score:.4f}".format(**result) + trouble, flush=True)


def _model_record(model: Any, path: Path) -> Record:
    """With what only the model itself can tell."""
    facts: Record = {"megabytes": path.stat().st_size / 1e6}
    if getattr(model, "pos_label_", None) is not None:
        facts.update(threshold=model.threshold_, positive=str(model.pos_label_))
    dependence = getattr(model, "partial_dependence_", {})
    curves = [
        {
            "column": name if isinstance(name, str) else f"column {name + 1}",
            "values": means.index.tolist(),
            "means": {str(output): values.tolist() for output, values in means.items()},
        }
        for name, means in dependence.items()
    ]
    return {
        **model.result_.record.run_record(),
        **facts,
        "dependence": curves,
        "classifies": hasattr(model, "classes_"),
    }


def _records(source: Path, allow_pickle: bool | None) -> list[Record]:
    if source.is_dir():
        records = read_records(source)
    elif source.suffix == ".json":
        records = [record for record in [read_versioned(source)] if "trials" in record]
    else:
        from timeboxml.api.base_estimator import AutoEstimator  # It imports scikit-learn.

        records = [_model_record(AutoEstimator.load(source, allow_pickle), source)]
    if not records:
        raise error_at(
            source, None, "holds no run record; give a saved model, or the output of a run"
        )
    return records
