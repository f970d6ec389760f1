"""Running a bundle and a submission locally, by a platform's own rules."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from timeboxml.challenge.metadata import read_metadata
from timeboxml.challenge.platforms.containers import Program, run_side_by_side, substituted
from timeboxml.challenge.platforms.definition import Definition, read_definition
from timeboxml.challenge.platforms.rules import CODABENCH, CODABENCH_OLD, CODALAB, stage
from timeboxml.challenge.platforms.stored_scores import read_stored_scores
from timeboxml.errors import InputError
from timeboxml.runtime.clock import Stopwatch
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.scratch import scratch_folder
from timeboxml.runtime.supervisor import Ending

#: What a kill by the kernel, usually for memory, looks like from outside a container.
_KILLED = "ended by SIGKILL"


@dataclass
class Rehearsal:
    platform: str
    scores: dict[str, float] = field(default_factory=dict)
    #: Why the platform would mark the submission as failed.
    failure: str = ""
    remarks: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)


def rehearse(bundle: Path, submission: Path, platform: str | None, python: str) -> Rehearsal:
    with scratch_folder() as root:
        definition = read_definition(stage(bundle, root / "bundle", CODABENCH))
        platform = platform or (CODALAB if definition.version == 1 else CODABENCH)
        if platform == CODALAB and definition.version == 2:
            raise InputError("Codalab cannot import a version 2 bundle; give the Codalab one")
        rehearsal = Rehearsal(platform)
        worker = (_Codalab if platform == CODALAB else _Codabench)(
            definition, rehearsal, root, python
        )
        try:
            worker.score(worker.predict(submission), submission)
        except InputError as error:
            rehearsal.failure = str(error)
        return rehearsal


@dataclass
class _Worker:
    definition: Definition
    rehearsal: Rehearsal
    root: Path
    python: str

    def stage(self, source: Path | None, name: str) -> Path:
        folder = self.root / name
        folder.parent.mkdir(parents=True, exist_ok=True)
        if source is None:
            folder.mkdir()
            return folder
        return stage(source, folder, self.rehearsal.platform)

    def run(self, programs: Sequence[Program], check_exit: bool) -> float:
        watch = Stopwatch()
        endings = run_side_by_side(programs, self.definition.seconds, self.python)
        self.rehearsal.logs.update({name: ending.output for name, ending in endings.items()})
        for name, ending in endings.items():
            if ending.status is Status.TIMEOUT or (check_exit and ending.status is not Status.OK):
                raise InputError(self._explain(name, ending))
            if ending.status is not Status.OK:
                self.rehearsal.remarks.append(f"{self._explain(name, ending)}; Codabench goes on")
        return watch.seconds

    def read_scores(self, output: Path) -> None:
        written = read_stored_scores(output, self.rehearsal.platform)
        keys = self.definition.score_keys
        self.rehearsal.scores = {key: written[key] for key in keys if key in written}
        if absent := [key for key in keys if key not in written]:
            raise InputError(
                f"the leaderboard would show N/A for {', '.join(absent)}; write these keys"
            )

    def _explain(self, name: str, ending: Ending) -> str:
        if ending.status is Status.TIMEOUT:
            return f"{name} passed the limit of {self.definition.seconds:g} s, so nothing is scored"
        if ending.detail == _KILLED:
            return f"{name} was killed (exit code 137), most likely for lack of memory"
        last = ending.output.strip().rpartition("\n")[2]
        return f"{name} failed, {ending.detail}" + (f": {last}" if last else "")


class _Codalab(_Worker):
    def predict(self, submission: Path) -> Path:
        parts = self.definition.parts
        program = self.stage(submission, "predict/program")
        if not self.definition.takes_code or not (program / "metadata").exists():
            return program
        run = program.parent
        variables = self._variables(run)
        self.stage(parts.get("input_data"), "predict/input")
        programs = [self._program("the submission", program, variables)]
        if "ingestion_program" in parts:
            ingestion = self.stage(parts["ingestion_program"], "predict/ingestion_program")
            variables = {
                **variables,
                "$program": ingestion,
                "$ingestion_program": ingestion,
                "$submission_program": program,
                "$hidden": self.stage(parts["reference_data"], "hidden"),
            }
            programs.append(
                self._program("ingestion", ingestion, variables, PYTHONPATH=str(program))
            )
        seconds = self.run([p for p in programs if p.commands], check_exit=True)
        (run / "output/metadata").write_text(f"elapsedTime: {seconds}\nexitCode: 0\n")
        return run / "output"

    def score(self, predictions: Path, submission: Path) -> None:
        program = self.stage(self.definition.parts["scoring_program"], "score/program")
        self.stage(self.definition.parts["reference_data"], "score/input/ref")
        run = program.parent
        shutil.copytree(predictions, run / "input/res")
        (run / "input/metadata").write_text("submitted-by: rehearsal\n")
        variables = self._variables(run)
        (run / "output/detailed_results.html").touch()
        self.run([self._program("scoring", program, variables)], check_exit=True)
        self.read_scores(run / "output")

    def _variables(self, run: Path) -> dict[str, Path]:
        folders = {"$output": run / "output", "$tmp": run / "temp", "$shared": self.root / "shared"}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        return {
            "$program": run / "program",
            "$predictions": run / "input/res",
            "$input": run / "input",
            **folders,
        }

    def _program(
        self, name: str, folder: Path, variables: Mapping[str, Path], **environment: str
    ) -> Program:
        commands = read_metadata(folder / "metadata").get("command", [])
        if not commands and name != "the submission":
            raise InputError(
                f"the {name} program has no metadata with a command at its root; add one"
            )
        words = [substituted(text, variables).replace("\\", "/").split(" ") for text in commands]
        return Program(name, words, folder.parent, environment)


class _Codabench(_Worker):
    def predict(self, submission: Path) -> Path:
        parts, old = self.definition.parts, self.rehearsal.platform == CODABENCH_OLD
        program = self.stage(submission, "predict/ingested_program")
        output = self.stage(None, "predict/output")
        programs = []
        if old and _metadata(program).exists():
            programs.append(
                self._program("the submission", program, self.root / "predict/input", output)
            )
        elif old:
            shutil.copytree(program, output, dirs_exist_ok=True)
        if "ingestion_program" in parts:
            ingestion = self.stage(parts["ingestion_program"], "predict/program")
            data = self.stage(parts.get("input_data"), "predict/input_data")
            programs.append(self._program("ingestion", ingestion, data, output))
        for path in () if old else (program, *program.rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
        seconds = self.run([p for p in programs if p.commands], check_exit=False)
        for path in (program, *program.rglob("*")):
            path.chmod(path.stat().st_mode | 0o200)
        if (output / "metadata").exists():
            raise InputError(
                "the output holds a file named metadata, which is the worker's; remove it"
            )
        (output / "metadata").write_text(f"elapsedTime: null\ningestionElapsedTime: {seconds}\n")
        return output

    def score(self, predictions: Path, submission: Path) -> None:
        program = self.stage(self.definition.parts["scoring_program"], "score/program")
        given = self.stage(self.definition.parts.get("reference_data"), "score/input/ref").parent
        shutil.copytree(predictions, given / "res")
        if self.rehearsal.platform == CODABENCH:
            copy = self.stage(submission, "score/ingested_program")
            shutil.copytree(copy, given / "res", dirs_exist_ok=True)
        output = self.stage(None, "score/output")
        self.run([self._program("scoring", program, given, output)], check_exit=True)
        self.read_scores(output)

    def _program(self, name: str, folder: Path, given: Path, output: Path) -> Program:
        commands = read_metadata(_metadata(folder)).get("command", [])[:1]
        if not commands and name != "the submission":
            raise InputError(
                f"the {name} program has no metadata with a command at its root; add one"
            )
        app = output.parent
        variables = {
            "$input": given,
            "$output": output,
            "$program": folder,
            "$ingestion_program": folder,
            "$hidden": app / "input/ref",
            "$shared": app / "shared",
            "$submission_program": app / "ingested_program",
            "$tmp": output,
            "$predictions": given / "res" if name == "scoring" else output,
        }
        try:
            words = [
                [substituted(word, variables) for word in shlex.split(text)] for text in commands
            ]
        except ValueError:
            raise InputError(f"the command of {name} has an unclosed quote; close it") from None
        return Program(name, words, folder)


def _metadata(folder: Path) -> Path:
    return folder / ("metadata.yaml" if (folder / "metadata.yaml").exists() else "metadata")
