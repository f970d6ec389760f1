"""The commands ingest, score, run and rank."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from timeboxml.challenge.entrant_scores import read_entrants, read_metrics
from timeboxml.challenge.ingestion import ingest, select_sources
from timeboxml.challenge.legend import metric_legend
from timeboxml.challenge.options import Options
from timeboxml.challenge.predictions import written_predictions
from timeboxml.challenge.progress import own_faults
from timeboxml.challenge.records import Record, read_records
from timeboxml.challenge.score_files import check_score_files, write_scores
from timeboxml.challenge.scoring import Reference, SetScore, duration, find_references, score_all
from timeboxml.cli.display import print_table, progress_display
from timeboxml.errors import InputError, counted, error_at
from timeboxml.metrics.ranks import standings
from timeboxml.metrics.wording import metric_name
from timeboxml.runtime.system import SYSTEM


def ingest_command(given: Namespace) -> int:
    return _exit_code(_ingest(given, given.input, locate_data(given.input, given.reference)[1]))


def score_command(given: Namespace) -> int:
    predictions = given.input if given.reference else given.input / "res"
    if not predictions.is_dir():
        raise error_at(predictions, None, "no such folder; give ref/ and res/, or use --reference")
    references = find_references(given.reference or given.input / "ref")
    check_score_files(given.output or given.input)
    scores = _score(references, predictions, given.output or given.input, [])
    return int(any(entry.bad_reference for entry in scores))


def run_command(given: Namespace) -> int:
    folder, reference = locate_data(given.input, given.reference)
    names = [source.name for source in select_sources(folder, given.only)]
    if not given.reference and reference == folder and not _has_solutions(folder):
        records = _ingest(given, folder, reference)
        if any(record["answer"] != "none" for record in records):
            print(f"Predictions are in {given.output}. To score them, give --reference.")
        return _exit_code(records)
    references = find_references(reference, names)
    check_score_files(given.output)
    records = _ingest(given, folder, reference)
    print()
    scores = _score(references, given.output, given.output, records)
    print(f"\nPredictions, run records and scores are in {given.output}")
    return _exit_code(records) or int(any(entry.reason for entry in scores))


def rank_command(given: Namespace) -> int:
    folders = list(map(Path, given.entrants))
    scores, metrics = read_entrants(folders), read_metrics(folders)
    sets = list(dict.fromkeys(name for own in scores.values() for name in own))
    rows = [
        [standing.place, standing.entrant, f"{standing.mean_rank:.2f}"]
        + [
            f"{scores[standing.entrant][name]:.4f} ({rank:g})"
            if name in scores[standing.entrant]
            else "-"
            for name, rank in zip(sets, standing.ranks)
        ]
        for standing in standings(scores, sets, given.ties)
    ]
    print_table(["Place", "Entrant", "Mean rank", *sets], rows)
    if metrics:
        print("", *metric_legend(metrics), sep="\n")
    else:
        print("These score files name no metric; see detailed_results.html.", file=sys.stderr)
    return 0


def note(text: str) -> None:
    print(f"note: {text}", flush=True)


def locate_data(folder: Path, reference: Path | None) -> tuple[Path, Path]:
    """Return the input folder and the reference folder, given their parent or the input folder."""
    if (folder / "input").is_dir():
        folder = folder / "input"
    places = [parent / "reference" for parent in list(folder.absolute().parents)[:2]]
    found = (place for place in places if place.is_dir() and not _has_solutions(folder))
    return folder, reference or next(found, folder)


def _has_solutions(folder: Path) -> bool:
    splits = ("test", "valid", "test1")
    patterns = (f"{depth}*_{split}.solution" for depth in ("", "*/") for split in splits)
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _ingest(given: Namespace, folder: Path, reference: Path) -> list[Record]:
    dsge_only = given.grammar or given.component or given.plain_evolution
    if dsge_only and given.strategy not in (None, "dsge"):
        raise InputError(
            f"a grammar and its options are for dsge; drop --strategy {given.strategy}"
        )
    if given.grammar and not given.grammar.is_file():
        raise error_at(given.grammar, None, "no such file; give a BNF grammar")
    extras = {
        "strategy": "dsge" if dsge_only else given.strategy,
        "seed": given.seed,
        "max_trials": given.max_trials,
        "fitness": given.fitness,
        "grammar": given.grammar and str(given.grammar.resolve()),
        "components": dict(given.component),
        "plain_evolution": given.plain_evolution,
    }
    options = Options(
        given.submission,
        given.budget,
        given.total_budget,
        given.cores,
        given.memory_gb,
        given.only,
        reference,
        extras={key: value for key, value in extras.items() if value or key == "seed"},
    )
    if SYSTEM.unlimited:
        note(SYSTEM.unlimited)
    with progress_display() as progress:
        return ingest(folder, given.output, options, progress, given.started)


def _score(
    references: Sequence[Reference], predictions: Path, output: Path, records: list[Record]
) -> list[SetScore]:
    scores = score_all(references, predictions)
    seconds = sum(record["seconds"] for record in records) or duration(predictions)
    write_scores(scores, seconds, output)
    runs = {record["name"]: record for record in records or read_records(predictions)}
    head = ["Data set", "Metric", "Score"]
    rows = [[s.reference.title, metric_name(s.metric), f"{s.score:.4f}"] for s in scores]
    if runs:
        head += ["Status", "Seconds", "Budget", "Peak MB", "Trials", "Validation"]
        for row, entry in zip(rows, scores):
            row += _run_cells(runs.get(entry.reference.name))
    print_table(head, rows)
    print("", *metric_legend({s.reference.title: s.metric for s in scores}), sep="\n", flush=True)
    for entry in scores:
        if entry.batches:
            _describe_batches(entry, predictions)
        # After a failed run, a missing prediction is only a consequence. The cause is the run's
        # error, which has been printed if the run was just made.
        if entry.bad_reference or (entry.reason and not entry.is_prior):
            print(f"{entry.reference.title}: {entry.reason}", file=sys.stderr)
        elif entry.reason and not records:
            print(f"{entry.reference.title}: {entry.run_error}", file=sys.stderr)
    return scores


def _describe_batches(entry: SetScore, predictions: Path) -> None:
    """Print which batches a score is the mean of, and warn of predicted ones that it leaves out."""
    reference, folder = entry.reference, entry.reference.path.parent
    each = ", ".join(f"{score:.4f}" for score in entry.batches)
    print(f"{reference.title} is the mean of the reference's batches: {each}", flush=True)
    scored = {batch.title for batch in reference.batches}
    written = written_predictions(predictions, reference.title, suffix=r"\d+")
    if left_out := [path for path in written if path.stem not in scored]:
        cause = f"the mean leaves out {', '.join(path.name for path in left_out)}"
        remedy = f"add {', '.join(f'{path.stem}.solution' for path in left_out)} to {folder}"
        print(f"warning: {cause}; {remedy}", file=sys.stderr)


def _run_cells(run: Record | None) -> list[str]:
    if run is None:
        return []
    status = run["status"] if run["answer"] != "prior" else f"{run['status']} (constant guess)"
    if faults := own_faults(run):
        status += f" ({len(faults)} trials failed)"
    budget = "none" if run["budget"] is None else f"{run['budget']:.4g}"
    figures = (f"{run['seconds']:.1f}", budget, run["peak_memory_mb"])
    return [status, *map(str, figures), str(len(run["trials"])), _validation(run)]


def _validation(run: Record) -> str:
    """Return the rows on which the run compared its models, such as "2 folds of 5"."""
    noted = str(run["search"].get("validation", ""))
    # The strategies voting and dsge name each of their folds, as in "fold 1/5 #1".
    folds = len(re.findall(r"fold \d+/", noted))
    return counted(folds, "fold") if folds else noted.strip("[']").removeprefix("validation on ")


def _exit_code(records: list[Record]) -> int:
    return int(any(record["status"] != "ok" for record in records))
