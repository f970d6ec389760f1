"""Competition bundles for Codalab (version 1) and Codabench (version 2)."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

from timeboxml.challenge import kit
from timeboxml.challenge.archives import Files, zip_bytes
from timeboxml.challenge.platforms.rules import IMAGE
from timeboxml.challenge.scoring import Reference, find_references
from timeboxml.data.automl import PUBLIC_SUFFIXES, Outline, find_sources, load_dataset, read_outline
from timeboxml.data.info import format_info
from timeboxml.data.solution import read_solution
from timeboxml.data.task import Task
from timeboxml.errors import error_at
from timeboxml.metrics.scores import task_metric

#: A phase is open from this day, so at once; the organiser sets real dates on the platform.
OPEN_SINCE = date(2020, 1, 1)
LONGEST_COLUMN_TITLE = 36
_ARCHIVES = ("ingestion_program", "scoring_program", "input_data", "reference_data")


@dataclass(frozen=True)
class Competition:
    title: str
    #: The platform's limit for all data sets together.
    seconds: int
    outlines: Sequence[Outline]
    references: Sequence[Reference]

    @classmethod
    def from_folders(cls, title: str, seconds: int, data: Path, reference: Path) -> Competition:
        """Read everything once, so that a faulty file stops the organiser, not an entrant."""
        outlines = {source.name: read_outline(source) for source in find_sources(data)}
        references = find_references(reference, list(outlines))
        for outline in outlines.values():
            load_dataset(outline)
            task_metric(outline.info["metric"], outline.task is Task.REGRESSION)
            if not any(known.name == outline.source.name for known in references):
                raise error_at(reference, None, f"no {outline.source.name}_test.solution; add it")
        for known in references:
            outline = outlines[known.name]
            shape = read_solution(known.path, outline.task.value)[0].shape
            wanted = (outline.rows.get(known.split, 0), outline.solution.shape[1])
            if shape != wanted:
                raise error_at(known.path, None, f"has the shape {shape}; its data needs {wanted}")
        return cls(title, seconds, list(outlines.values()), references)

    @property
    def columns(self) -> dict[str, str]:
        return {f"set{n}_score": known.title for n, known in enumerate(self.references, 1)}


def build_bundles(competition: Competition) -> dict[str, Files]:
    import yaml  # Only the organiser's machine needs it.

    common = {"logo.png": _logo(), **_archives(competition)}
    pages = _pages(competition)
    html = {f"{name}.html": _html(lines).encode() for name, lines in pages.items()}
    return {
        platform: {
            **common,
            **html,
            "competition.yaml": yaml.safe_dump(definition, sort_keys=False).encode(),
        }
        for platform, definition in (
            ("codalab", _version_1(competition, list(pages))),
            ("codabench", _version_2(competition, list(pages))),
        )
    }


def _archives(competition: Competition) -> dict[str, bytes]:
    public: dict[str, Path | bytes] = {}
    hidden: dict[str, Path | bytes] = {
        known.path.name: known.path for known in competition.references
    }
    for outline in competition.outlines:
        source, info = outline.source, format_info(outline.info).encode()
        files = (path for path in map(source.file, PUBLIC_SUFFIXES) if path.exists())
        public.update({f"{source.name}/{path.name}": path for path in files})
        public[f"{source.name}/{source.name}_public.info"] = hidden[
            f"{source.name}_public.info"
        ] = info
    sample = zip_bytes(kit.sample_submission_files())
    starting_kit = {**kit.sample_submission_files(), "README.txt": _KIT_README.encode()}
    contents = (kit.ingestion_files(competition.seconds), kit.scoring_files(), public, hidden)
    archives = {f"{name}.zip": zip_bytes(files) for name, files in zip(_ARCHIVES, contents)}
    return {
        **archives,
        "starting_kit.zip": zip_bytes(starting_kit),
        "sample_submission.zip": sample,
    }


def _version_1(competition: Competition, pages: list[str]) -> dict[str, Any]:
    board = {"label": "Results", "rank": 1}
    fields = ", ".join(competition.columns)
    columns: dict[str, dict[str, Any]] = {
        "mean_rank": {
            "label": "Mean rank",
            "sort": "asc",
            "computed": {"operation": "Avg", "fields": fields},
        },
        **{key: {"label": title} for key, title in competition.columns.items()},
        "Duration": {"label": "Duration", "sort": "asc"},
    }
    for rank, column in enumerate(columns.values(), 1):
        column.update(leaderboard=board, rank=rank, numeric_format=4)
    phase = {
        "phasenumber": 1,
        "label": "Main",
        "start_date": OPEN_SINCE,
        "max_submissions": 100,
        "is_scoring_only": False,
        "execution_time_limit": competition.seconds,
        **{name: f"{name}.zip" for name in (*_ARCHIVES, "starting_kit")},
    }
    return {
        "title": competition.title,
        "description": _SUMMARY,
        "image": "logo.png",
        "competition_docker_image": IMAGE,
        "enable_detailed_results": True,
        "html": {name: f"{name}.html" for name in pages},
        "phases": {1: phase},
        "leaderboard": {"leaderboards": {"Results": board}, "columns": columns},
    }


def _version_2(competition: Competition, pages: list[str]) -> dict[str, Any]:
    # As text: Codabench joins them into one string, and fails on numbers.
    sets = [str(index) for index in range(1, len(competition.columns) + 1)]
    columns: list[dict[str, Any]] = [
        {
            "title": "Mean rank",
            "key": "mean_rank",
            "sorting": "asc",
            "computation": "avg_rank",
            "computation_indexes": sets,
        },
        *(
            {"title": t[:LONGEST_COLUMN_TITLE], "key": k, "sorting": "desc"}
            for k, t in competition.columns.items()
        ),
        {"title": "Duration", "key": "Duration", "sorting": "asc"},
    ]
    task = {
        "index": 0,
        "name": "Main",
        "description": _SUMMARY,
        **{n: f"{n}.zip" for n in _ARCHIVES},
    }
    phase = {
        "index": 0,
        "name": "Main",
        "description": _SUMMARY,
        "start": OPEN_SINCE.isoformat(),
        "execution_time_limit": competition.seconds,
        "starting_kit": "starting_kit.zip",
        "tasks": [0],
    }
    numbered = [{"index": index, "precision": 4, **column} for index, column in enumerate(columns)]
    return {
        "version": 2,
        "title": competition.title,
        "description": _SUMMARY,
        "image": "logo.png",
        "docker_image": IMAGE,
        "enable_detailed_results": True,
        "terms": "terms.html",
        "pages": [
            {"title": name.capitalize(), "file": f"{name}.html"}
            for name in pages
            if name != "terms"
        ],
        "tasks": [task],
        "solutions": [
            {"index": 0, "name": "timeboxml", "path": "sample_submission.zip", "tasks": [0]}
        ],
        "phases": [phase],
        "leaderboards": [{"title": "Results", "key": "results", "columns": numbered}],
    }


def _pages(competition: Competition) -> dict[str, list[str]]:
    return {
        "overview": [competition.title, _SUMMARY, _KIT_README],
        "evaluation": [
            "Evaluation",
            "Each data set is scored by its own metric, on which 1 is perfect and 0 is trivial. "
            "Entrants are ranked on each data set and placed by their mean rank.",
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
