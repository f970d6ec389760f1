"""The commands that show results: report and tournament."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from timeboxml.challenge.ingestion import check_anytime, select_sources
from timeboxml.challenge.isolation import Isolation
from timeboxml.challenge.match_scores import AREA, FINAL
from timeboxml.challenge.options import Options
from timeboxml.challenge.platforms.definition import image_name
from timeboxml.challenge.records import Record, has_failed, read_records, read_versioned
from timeboxml.challenge.score_files import NAMED_SCORES
from timeboxml.challenge.scoring import find_references
from timeboxml.challenge.tournament import SUMMARY_FILE, Entrant, Match, run_tournament
from timeboxml.cli.display import print_table
from timeboxml.cli.harness import locate_data, note
from timeboxml.data.atomic import check_writable
from timeboxml.data.paths import is_stdout
from timeboxml.data.tables.output import write_table
from timeboxml.errors import InputError, error_at
from timeboxml.options import DEFAULT_TIES
from timeboxml.report.model_report import model_report, runs_report
from timeboxml.report.page import Page
from timeboxml.report.run import Run
from timeboxml.report.tournament import baselines, boards, caveats, metric_notes, tournament_page
from timeboxml.runtime.system import SYSTEM

_PAGE = "leaderboard.html"
#: Under anytime scoring, the first file ranks by area and the second by the final score.
_SHEETS = ("leaderboard.csv", "leaderboard-final-score.csv")


def report_command(given: Namespace) -> int:
    source: Path = given.source
    if not source.exists():
        raise error_at(source, None, "no such file or folder; give a model, a run or a tournament")
    beside = source / "report.html" if source.is_dir() else source.with_suffix(".html")
    output = given.output or beside
    check_writable(output, source, source / SUMMARY_FILE, *filter(None, [given.future]))
    page = _page(source, given)
    page.save(output)
    if page.text and not is_stdout(output):
        print(page.text.partition("\n")[0])
    print(f"Wrote {output}")
    return 0


def tournament_command(given: Namespace) -> int:
    matches = _matches(given)
    page, sheets = given.output / _PAGE, [given.output / n for n in _SHEETS[: 1 + given.anytime]]
    for name in (_PAGE, *_SHEETS):
        check_writable(given.output / name)
    if SYSTEM.unlimited:
        note(f"outside a container, {SYSTEM.unlimited}")
    results = run_tournament(matches, given.output, given.scheduler, given.ties, _announce, note)
    ranked = boards(results, given.ties)
    tournament_page(ranked).save(page)
    for path in _SHEETS[len(sheets) :]:  # It would pass for this run's.
        (given.output / path).unlink(missing_ok=True)
    for board, path in zip(ranked, sheets):
        write_table(path, [board.frame()])
        print(f"\n{board.title}" if given.anytime else "")
        print_table(*board.table())
    print("", *metric_notes(results), sep="\n")
    scores = ", ".join(f"{name} {score}" for name, score in baselines(results).items())
    print(f"Baselines, which give every row the same answer: {scores}.")
    for caveat in caveats(results):
        print(f"\n{caveat}")
    print(f"\nWrote {', '.join(map(str, (page, *sheets)))}")
    return 0


def _matches(given: Namespace) -> list[Match]:
    if (given.engine or given.image) and not given.isolation:
        raise InputError("--engine and --image are for isolation; drop them or --no-isolation")
    entrants = [Entrant.from_text(text) for text in given.entrants]
    if len({entrant.name for entrant in entrants}) < len(entrants):
        raise InputError("an entrant is given twice; give each once, or name them as NAME=PATH")
    folder, reference = locate_data(
        given.input.resolve(), given.reference and given.reference.resolve()
    )
    sources = select_sources(folder, given.only)
    known = find_references(reference)
    hidden = [reference, given.output.resolve(), *(p.path for each in known for p in each.parts)]
    hidden += [entrant.plays for entrant in entrants if isinstance(entrant.plays, Path)]
    options = Options(
        budget=given.budget,
        cores=given.cores,
        memory_gb=given.memory_gb,
        disk_gb=given.disk_gb or given.memory_gb,
        extras={"max_trials": given.max_trials} if given.max_trials else {},
        anytime=given.anytime,
    )
    isolation = (
        Isolation(hidden, given.engine, image_name(given.image)) if given.isolation else None
    )
    check_anytime(sources, options)
    matches = []
    for source in sources:
        own = min(find_references(reference, [source.name]), key=lambda r: r.split != "test")
        matches += [
            Match(e, source, own, seed, options, isolation)
            for seed in range(given.seeds)
            for e in entrants
        ]
    return matches


def _announce(result: Record) -> None:
    outcome = "failed" if has_failed(result) else f"{result[FINAL]:.4f}"
    if AREA in result and not has_failed(result):
        outcome += f", area {result[AREA]:.4f}"
    if result["status"] != "ok":
        outcome += " ({status}: {detail})".format(**result)
    print("{entrant} on {set}, seed {seed}: ".format(**result) + outcome, flush=True)


def _page(source: Path, given: Namespace) -> Page:
    if (source / SUMMARY_FILE).is_file():
        summary = read_versioned(source / SUMMARY_FILE)
        return tournament_page(boards(summary["matches"], summary.get("ties", DEFAULT_TIES)))
    if source.is_dir():
        records = read_records(source)
    elif source.suffix == ".json":
        records = [record for record in [read_versioned(source)] if "trials" in record]
    else:
        from timeboxml.api.estimators import load_estimator  # It imports scikit-learn.
        from timeboxml.cli.forecasting import future_table

        model = load_estimator(source, given.allow_pickle, given.text_model)
        return model_report(model, *future_table(model.result_, given))
    if not records:
        raise error_at(
            source, None, "holds no run record; give a saved model, or the output of a run"
        )
    scores = source / NAMED_SCORES
    named = read_versioned(scores)["sets"] if scores.is_file() else {}
    return runs_report(list(map(Run.of_run_record, records)), named)
