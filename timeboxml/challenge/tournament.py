"""Tournaments: every entrant on every data set and seed, each result stored as it arrives."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

from timeboxml.challenge.archives import files_under
from timeboxml.challenge.cluster import map_on_cluster
from timeboxml.challenge.ingestion import Options, ingest
from timeboxml.challenge.progress import Progress
from timeboxml.challenge.records import Record, read_versioned, write_versioned
from timeboxml.challenge.scoring import Reference, score_all
from timeboxml.challenge.submission import open_submission
from timeboxml.data.automl import PUBLIC_SUFFIXES, Source
from timeboxml.errors import InputError
from timeboxml.options import STRATEGIES
from timeboxml.runtime.scratch import scratch_folder

SUMMARY_FILE = "tournament.json"
_CODE_SUFFIXES = (".py", ".bnf", ".zip", "")


@dataclass(frozen=True)
class Entrant:
    name: str
    #: None for one of our own strategies, which `name` then is.
    submission: Path | None
    #: Changes when its code does, so that an edited entrant plays again.
    fingerprint: str = ""

    @classmethod
    def from_text(cls, text: str) -> Entrant:
        if text in STRATEGIES:
            return cls(text, None)
        path = Path(text).resolve()
        if not path.exists():
            raise InputError(
                f"{text} is neither a strategy ({', '.join(STRATEGIES)}) nor a submission"
            )
        with open_submission(path):  # Refuse a faulty one before any match is played.
            files = files_under(path).values() if path.is_dir() else [path]
        code = [
            file
            for file in files
            if file.suffix in _CODE_SUFFIXES and not file.stem.endswith("_pipeline")
        ]
        return cls(text, path, _digest(file.read_bytes() for file in code))


@dataclass(frozen=True)
class Match:
    entrant: Entrant
    source: Source
    reference: Reference
    seed: int
    options: Options

    def __str__(self) -> str:
        return f"{self.entrant.name} on {self.source.name}"

    @property
    def key(self) -> str:
        """Everything that the result depends on, so that no stored result is reused wrongly."""
        files = (*map(self.source.file, (*PUBLIC_SUFFIXES, "public.info")), self.reference.path)
        sizes = [file.stat().st_size for file in files if file.exists()]
        options = self.options
        limits = (options.budget, options.cores, options.memory_gb, sorted(options.extras.items()))
        facts = (
            self.entrant.name,
            self.entrant.fingerprint,
            self.source.name,
            sizes,
            self.seed,
            limits,
        )
        return _digest([repr(facts).encode()])


def play(match: Match) -> Record:
    extras = {**match.options.extras, "seed": match.seed}
    if match.entrant.submission is None:
        extras["strategy"] = match.entrant.name
    options = replace(
        match.options, submission=match.entrant.submission, only=[match.source.name], extras=extras
    )
    with scratch_folder() as output:
        [record] = ingest(match.source.folder, output, options, Progress())
        [scored] = score_all([match.reference], output)
    if scored.bad_reference:
        raise InputError(scored.reason)
    return {
        "entrant": match.entrant.name,
        "set": match.source.name,
        "seed": match.seed,
        "metric": scored.metric,
        "score": scored.score,
        **{
            key: record[key]
            for key in ("status", "detail", "answer", "seconds", "budget", "peak_memory_mb")
        },
    }


def run_tournament(
    matches: Sequence[Match],
    output: Path,
    scheduler: str | None,
    ties: str,
    on_result: Callable[[Record], None],
) -> list[Record]:
    """Play the matches that `output` does not hold yet."""
    folder = output / "matches"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{match.key}.json" for match in matches]
    unplayed = {path: match for path, match in zip(paths, matches) if not path.exists()}
    local = ((path, play(match)) for path, match in unplayed.items())
    for path, result in (
        map_on_cluster(play, unplayed, scheduler) if scheduler and unplayed else local
    ):
        write_versioned(path, result)
        on_result(result)
    results = [read_versioned(path) for path in paths]
    write_versioned(output / SUMMARY_FILE, {"ties": ties, "matches": results})
    return results


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:20]
