"""What an organiser's competition consists of: its data, its phases and its rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

from timeboxml.challenge.archives import Files
from timeboxml.challenge.platforms.development import halve_test_rows
from timeboxml.challenge.scoring import Reference, find_references
from timeboxml.data.automl import PUBLIC_SUFFIXES, Outline, find_sources, load_dataset, read_outline
from timeboxml.data.info import format_info
from timeboxml.data.solution import read_solution
from timeboxml.data.task import Task
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.scores import task_metric

#: Unless told otherwise a competition is open from this day, so at once.
OPEN_SINCE = date(2020, 1, 1)


@dataclass(frozen=True)
class Rules:
    start: date = OPEN_SINCE
    #: The first day of the final phase. Without one there is a single phase.
    final: date | None = None
    #: The last day.
    end: date | None = None
    manual_approval: bool = False
    max_submissions: int = 100
    max_per_day: int = 5
    final_submissions: int = 1
    #: Older Codabench releases cannot rank, and order by the mean score instead.
    avg_rank: bool = True

    def __post_init__(self) -> None:
        if self.final and self.final <= self.start:
            raise InputError(f"--final {self.final} is not after the start, {self.start}; move it")
        if self.end and self.end < (last := self.final or self.start):
            raise InputError(f"--end {self.end} is before the last phase starts, {last}; move it")


@dataclass(frozen=True)
class Round:
    """A phase of a competition that is being built."""

    name: str
    first_day: date
    last_day: date | None
    max_submissions: int
    max_per_day: int
    #: The split that it scores, or None for all.
    split: str | None

    @property
    def is_final(self) -> bool:
        return self.split == "test"

    @property
    def summary(self) -> str:
        until = f"to {self.last_day}" if self.last_day else "on"
        carried = ", and each entrant's last one is carried over" if self.is_final else ""
        return (
            f"{self.name} phase, from {self.first_day} {until} (UTC). Submissions: at most "
            f"{self.max_per_day} a day and {self.max_submissions} in all{carried}."
        )


@dataclass(frozen=True)
class Competition:
    title: str
    #: The platform's limit for all data sets together.
    seconds: int
    outlines: Sequence[Outline]
    references: Sequence[Reference]
    rules: Rules = Rules()
    #: By data set, the files that replace its own because its test rows are halved.
    halved: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def from_folders(
        cls, title: str, seconds: int, data: Path, reference: Path, rules: Rules | None = None
    ) -> Competition:
        """Read everything once, so that a faulty file stops the organiser, not an entrant."""
        rules = rules or Rules()
        outlines = {source.name: read_outline(source) for source in find_sources(data)}
        references = find_references(reference, list(outlines))
        for known in references:
            outline = outlines[known.name]
            shape = read_solution(known.path, outline.task.value)[0].shape
            wanted = (outline.rows.get(known.split, 0), outline.solution.shape[1])
            if shape != wanted:
                raise error_at(known.path, None, f"has the shape {shape}; its data needs {wanted}")
        halved = {}
        for name, outline in outlines.items():
            load_dataset(outline)
            task_metric(outline.info["metric"], outline.task is Task.REGRESSION)
            own = {known.split: known.path for known in references if known.name == name}
            if not own or (rules.final and "test" not in own):
                raise error_at(reference, None, f"no {name}_test.solution; add it")
            if rules.final and "valid" not in own:
                halved[name] = halve_test_rows(outline, own["test"])
        return cls(title, seconds, list(outlines.values()), references, rules, halved)

    @property
    def rounds(self) -> list[Round]:
        rules, last = self.rules, self.rules.final_submissions
        limits = (rules.max_submissions, rules.max_per_day)
        if not rules.final:
            return [Round("Main", rules.start, rules.end, *limits, None)]
        return [
            Round("Development", rules.start, rules.final - timedelta(days=1), *limits, "valid"),
            Round("Final", rules.final, rules.end, last, last, "test"),
        ]

    @property
    def columns(self) -> dict[str, str]:
        """The scorer numbers a phase's solutions in the order of their file names."""
        titles = [known.title for known in self.references]
        if self.rules.final:
            titles = [known.name for known in self.references if known.split == "test"]
        return {f"set{number}_score": title for number, title in enumerate(titles, 1)}

    def input_files(self) -> Files:
        files: dict[str, Path | bytes] = {}
        for outline in self.outlines:
            source, halves = outline.source, self.halved.get(outline.source.name, {})
            own: dict[str, Path | bytes] = {
                **{s: source.file(s) for s in PUBLIC_SUFFIXES if source.file(s).exists()},
                **{s: "".join(halves[s]).encode() for s in PUBLIC_SUFFIXES if s in halves},
                "public.info": self._info(outline),
            }
            files.update({f"{source.name}/{source.name}_{s}": file for s, file in own.items()})
        return files

    def reference_files(self, split: str | None) -> Files:
        files: dict[str, Path | bytes] = {
            known.path.name: known.path for known in self.references if split in (None, known.split)
        }
        for name, halves in self.halved.items():
            files[f"{name}_{split}.solution"] = "".join(halves[f"{split}.solution"]).encode()
        infos = {f"{each.source.name}_public.info": self._info(each) for each in self.outlines}
        return {**files, **infos}

    def _info(self, outline: Outline) -> bytes:
        halves = self.halved.get(outline.source.name)
        sizes = {f"{s}_num": len(halves[f"{s}.data"]) for s in ("valid", "test")} if halves else {}
        return format_info({**outline.info, **sizes}).encode()
