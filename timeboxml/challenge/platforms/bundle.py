"""Competition bundles for Codalab (version 1) and Codabench (version 2)."""

from __future__ import annotations

import io
from datetime import date, datetime, time
from html import escape
from typing import Any

from timeboxml.challenge import kit
from timeboxml.challenge.archives import Files, zip_bytes
from timeboxml.challenge.platforms.competition import Competition, Round
from timeboxml.challenge.platforms.rules import CODABENCH, CODALAB, IMAGE

LONGEST_COLUMN_TITLE = 36


def build_bundles(competition: Competition) -> dict[str, Files]:
    import yaml  # Only the organiser's machine needs it.

    common = {"logo.png": _logo(), **_archives(competition)}
    bundles: dict[str, Files] = {}
    for platform, define in ((CODALAB, _version_1), (CODABENCH, _version_2)):
        pages = _pages(competition, by_rank=platform == CODALAB or competition.rules.avg_rank)
        definition = yaml.safe_dump(define(competition, list(pages)), sort_keys=False)
        bundles[platform] = {
            **common,
            **{f"{name}.html": _html(lines).encode() for name, lines in pages.items()},
            "competition.yaml": definition.encode(),
        }
    return bundles


def _archives(competition: Competition) -> dict[str, bytes]:
    sample = kit.sample_submission_files()
    contents = {
        "ingestion_program.zip": kit.ingestion_files(competition.seconds),
        "scoring_program.zip": kit.scoring_files(),
        "input_data.zip": competition.input_files(),
        "starting_kit.zip": {**sample, "README.txt": _KIT_README.encode()},
        "sample_submission.zip": sample,
        **{
            _parts(each)["reference_data"]: competition.reference_files(each.split)
            for each in competition.rounds
        },
    }
    return {name: zip_bytes(files) for name, files in contents.items()}


def _parts(each: Round) -> dict[str, str]:
    names = ("ingestion_program", "scoring_program", "input_data")
    reference = f"reference_data_{each.split}.zip" if each.split else "reference_data.zip"
    return {**{name: f"{name}.zip" for name in names}, "reference_data": reference}


def _end_of(day: date) -> datetime:
    return datetime.combine(day, time(23, 59, 59))


def _version_1(competition: Competition, pages: list[str]) -> dict[str, Any]:
    board = {"label": "Results", "rank": 1}
    fields = ", ".join(competition.columns)
    columns: dict[str, dict[str, Any]] = {
        "mean_rank": {
            "label": "Mean rank",
            "sort": "asc",
            # Otherwise the first column that is not computed orders the board.
            "selection_default": 1,
            "computed": {"operation": "Avg", "fields": fields},
        },
        **{
            key: {"label": title[:LONGEST_COLUMN_TITLE]}
            for key, title in competition.columns.items()
        },
        "Duration": {"label": "Duration", "sort": "asc"},
    }
    for rank, column in enumerate(columns.values(), 1):
        column.update(leaderboard=board, rank=rank, numeric_format=4)
    phases = {
        number: {
            "phasenumber": number,
            "label": each.name,
            "description": each.summary,
            "start_date": each.first_day,
            "max_submissions": each.max_submissions,
            "max_submissions_per_day": each.max_per_day,
            "auto_migration": each.is_final,
            "is_scoring_only": False,
            "execution_time_limit": competition.seconds,
            "starting_kit": "starting_kit.zip",
            **_parts(each),
        }
        for number, each in enumerate(competition.rounds, 1)
    }
    rules = competition.rules
    return {
        "title": competition.title,
        "description": _SUMMARY,
        "image": "logo.png",
        "competition_docker_image": IMAGE,
        "enable_detailed_results": True,
        "has_registration": rules.manual_approval,
        # Only a submission that is on the board is carried over to the next phase.
        "force_submission_to_leaderboard": True,
        **({"end_date": _end_of(rules.end)} if rules.end else {}),
        "html": {name: f"{name}.html" for name in pages},
        "phases": phases,
        "leaderboard": {"leaderboards": {"Results": board}, "columns": columns},
    }


def _version_2(competition: Competition, pages: list[str]) -> dict[str, Any]:
    rules, rounds = competition.rules, competition.rounds
    by_rank = {
        "title": "Mean rank",
        "key": "mean_rank",
        "sorting": "asc",
        "computation": "avg_rank",
    }
    by_score = {"title": "Mean score", "key": "mean_score", "sorting": "desc", "computation": "avg"}
    sets = [str(index) for index in range(1, len(competition.columns) + 1)]
    columns: list[dict[str, Any]] = [
        {**(by_rank if rules.avg_rank else by_score), "computation_indexes": sets},
        *(
            {"title": t[:LONGEST_COLUMN_TITLE], "key": k, "sorting": "desc"}
            for k, t in competition.columns.items()
        ),
        {"title": "Duration", "key": "Duration", "sorting": "asc"},
    ]
    tasks = [
        {"index": index, "name": each.name, "description": _SUMMARY, **_parts(each)}
        for index, each in enumerate(rounds)
    ]
    phases = [
        {
            "index": index,
            "name": each.name,
            "description": each.summary,
            "start": each.first_day.isoformat(),
            # As text: Codabench drops the time of day from a YAML timestamp.
            **({"end": str(_end_of(each.last_day))} if each.last_day else {}),
            "max_submissions": each.max_submissions,
            "max_submissions_per_day": each.max_per_day,
            "auto_migrate_to_this_phase": each.is_final,
            "execution_time_limit": competition.seconds,
            "starting_kit": "starting_kit.zip",
            "tasks": [index],
        }
        for index, each in enumerate(rounds)
    ]
    solution = {"index": 0, "name": "timeboxml", "path": "sample_submission.zip"}
    board = {"title": "Results", "key": "results", "submission_rule": "Force_Last"}
    numbered = [{"index": index, "precision": 4, **column} for index, column in enumerate(columns)]
    return {
        "version": 2,
        "title": competition.title,
        "description": _SUMMARY,
        "image": "logo.png",
        "docker_image": IMAGE,
        "enable_detailed_results": True,
        "registration_auto_approve": not rules.manual_approval,
        "terms": "terms.html",
        "pages": [
            {"title": name.capitalize(), "file": f"{name}.html"}
            for name in pages
            if name != "terms"
        ],
        "tasks": tasks,
        "solutions": [{**solution, "tasks": list(range(len(tasks)))}],
        "phases": phases,
        "leaderboards": [{**board, "columns": numbered}],
    }


def _pages(competition: Competition, by_rank: bool) -> dict[str, list[str]]:
    order = "ranked on each data set and placed by their mean rank"
    return {
        "overview": [
            competition.title,
            _SUMMARY,
            _KIT_README,
            *(each.summary for each in competition.rounds),
        ],
        "evaluation": [
            "Evaluation",
            "Each data set is scored by its own metric, on which 1 is perfect and 0 is trivial. "
            f"Entrants are {order if by_rank else 'placed by their mean score'}.",
            "A submission has 2 cores, 8 GB, each data set's time budget, and "
            f"{competition.seconds} seconds in all. If the budgets add up to more, they shrink in "
            "proportion. A model that overruns or fails is scored on the mean training label.",
        ],
        "data": [
            "Data",
            *(
                "{name}: {task}, {train_num} training rows, {metric}, {time_budget} s.".format(
                    **outline.info
                )
                for outline in competition.outlines
            ),
        ],
        "terms": [
            "Terms",
            "Submit only code that you may share, and do not try to read the test labels.",
        ],
    }


def _html(lines: list[str]) -> str:
    """Codabench renders pages as Markdown, which passes HTML through."""
    return f"<h2>{escape(lines[0])}</h2>\n" + "".join(
        f"<p>{escape(line)}</p>\n" for line in lines[1:]
    )


def _logo() -> bytes:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (256, 256), "white")
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((12, 12, 244, 244), radius=32, outline="#1f4e79", width=14)
    pen.pieslice((56, 56, 200, 200), start=-90, end=210, fill="#1f4e79")
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


_SUMMARY = "Build a model for data sets that you have not seen, within a time budget."
_KIT_README = (
    "The starting kit is a valid submission as it is. Edit model.py, whose class Model has "
    "fit(X, y) and predict(X), and zip the files themselves, not their folder.\n"
)
