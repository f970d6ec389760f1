"""Finding what would fail on upload, in a submission or a bundle, and saying how to mend it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from timeboxml.challenge.archives import unpack
from timeboxml.challenge.platforms import rules
from timeboxml.challenge.platforms.definition import Definition, read_definition
from timeboxml.challenge.platforms.imports import import_faults
from timeboxml.data.lines import filled_lines
from timeboxml.errors import InputError

MAX_METADATA_BYTES = 100_000
_SCRIPT = re.compile(r"\$(?:ingestion_)?program/(\S+\.py)")
_PIP = re.compile(r"pip3?\W+install|^\s*(?:import|from) pip\b")
_UNSPACED_SCORE = re.compile(r"""write\(\s*f?["'][\w{}%]+:[{%]""")
_PLATFORM_METADATA = re.compile(r"""input\w*\W{1,5}["'/]metadata["']""")


@dataclass(frozen=True)
class Finding:
    text: str
    #: A warning may fail on one platform or setting; anything else will.
    warning: bool = False


def check_zip(path: Path) -> tuple[str, list[Finding]]:
    """What kind of zip it is, and what is wrong with it."""
    with tempfile.TemporaryDirectory(prefix="timeboxml-") as scratch:
        root = Path(scratch, "root")
        unpack(path, root)
        if any(root.glob("competition.y*ml")) or any(root.glob("*/competition.yaml")):
            kind, findings = "bundle", _check_bundle(root, Path(scratch))
        else:
            code = any(root.rglob("*.py")) or not any(root.rglob("*.predict"))
            kind = "code submission" if code else "results submission"
            findings = _check_submission(root, code, path.stat().st_size)
        found: list[Finding] = []
        try:
            found.extend(findings)
        except InputError as error:
            found.append(Finding(str(error).replace(f"{root}/", "").replace(f"{scratch}/", "")))
        return kind, found


def _wrapper(root: Path, *markers: str) -> Finding | None:
    inner = next((path for marker in markers for path in root.glob(f"*/{marker}")), None)
    if inner is None or any(any(root.glob(marker)) for marker in markers):
        return None
    return Finding(
        f"the files are inside the folder {inner.parent.name}; zip the files, not their folder"
    )


def _check_submission(root: Path, code: bool, size: int) -> Iterator[Finding]:
    if size > rules.CODALAB_SUBMISSION_BYTES:
        yield Finding(
            f"the zip has {size // 10**6} MB, over Codalab's 300; leave out data and models"
        )
    if wrapped := _wrapper(root, *(("metadata", "model.py") if code else ("*.predict",))):
        yield wrapped
        return
    if not code:
        if (root / "metadata").exists():
            yield Finding("a metadata file makes Codalab treat results as code; remove it")
        return
    for stray in sorted(root.glob("*.predict")):
        yield Finding(
            f"{stray.name} would replace your model's predictions on Codabench; remove it"
        )
    if not (root / "metadata").is_file():
        near = next((p.name for p in root.iterdir() if p.stem.lower() == "metadata"), None)
        remedy = (
            f"rename {near} to metadata" if near else "add one that holds 'description: my model'"
        )
        yield Finding(f"no file named metadata, so Codalab takes the zip for results; {remedy}")
    commands = yield from _check_metadata(root / "metadata")
    for command in commands:
        yield from _check_command(root, command, rules.VARIABLES)
    if (root / "model.py").is_file():
        yield from map(Finding, import_faults(root, root / "model.py"))
    elif not commands:
        yield Finding("no model.py at the root, and no command in metadata; add one of them")


def _check_metadata(path: Path) -> Generator[Finding, None, list[str]]:
    import yaml  # Only the user's own machine needs it.

    if not path.is_file():
        return []
    try:
        content = yaml.safe_load(path.read_bytes()[:MAX_METADATA_BYTES]) or {}
    except (yaml.YAMLError, RecursionError):
        content = None
    if not isinstance(content, dict):
        yield Finding(
            f"{path.name} is not a YAML mapping; write lines such as 'description: my model'"
        )
        return []
    for key, value in content.items():
        if key not in ("command", "description") and isinstance(value, str):
            yield Finding(
                f"Codalab takes the key {key!r} in {path.name} for a bundle to download; remove it"
            )
    command = content.get("command", [])
    commands = command if isinstance(command, list) else [command]
    if not all(isinstance(text, str) for text in commands):
        yield Finding(f"the command in {path.name} is not text; write it on one line")
        return []
    return [text.strip() for text in commands]


def _check_command(root: Path, command: str, variables: tuple[str, ...]) -> Iterator[Finding]:
    if "  " in command:
        yield Finding("the command has a double space, which becomes an empty argument; use one")
    for variable in re.findall(r"\$\{?\w+\}?", command):
        if variable not in variables:
            yield Finding(f"{variable} is no variable here; use one of {', '.join(variables)}")
    if re.search(r"""["'|;<>]|&&""", command):
        yield Finding(
            "the command is not run by a shell; remove its quotes, pipes and redirections"
        )
    if command.startswith("python "):
        yield Finding("python is Python 2 on some images; write python3", warning=True)
    for name in _SCRIPT.findall(command):
        script = (root / name).resolve()
        if script.is_relative_to(root.resolve()) and script.is_file():
            yield from map(Finding, import_faults(root.resolve(), script))
            yield from _check_habits(script)
        else:
            yield Finding(
                f"the command runs {name}, which is not in the zip; add it or mend the name"
            )


def _check_habits(script: Path) -> Iterator[Finding]:
    habits = (
        (_PIP, "uses pip, which fails on the platforms' images; use an image of your own"),
        (_UNSPACED_SCORE, "writes a score with no space after the colon; Codabench needs one"),
        (_PLATFORM_METADATA, "reads input/metadata, which Codabench does not supply; do without"),
    )
    for number, line in filled_lines(script):
        for pattern, problem in habits:
            if pattern.search(line):
                yield Finding(f"{script.name}, line {number}: {problem}", warning=True)


def _check_bundle(root: Path, scratch: Path) -> Iterator[Finding]:
    definition = read_definition(root)
    yield from _check_settings(definition)
    for name, source in definition.parts.items():
        folder = rules.stage(source, scratch / name, rules.CODABENCH)
        findings = (
            _check_program(folder, name) if name.endswith("_program") else _check_data(folder, name)
        )
        yield from (Finding(f"{name}: {finding.text}", finding.warning) for finding in findings)


def _check_settings(definition: Definition) -> Iterator[Finding]:
    image = definition.image or ""
    tag = image.partition(":")[2] or "latest"
    if tag == "latest":
        yield Finding(f"the Docker image is not pinned, and defaults change; name {rules.IMAGE}")
    elif image.startswith("codalab/") and tag in rules.OLD_IMAGES:
        yield Finding(
            f"{image} has an old Python and scikit-learn; name {rules.IMAGE}", warning=True
        )
    if definition.version == 2 and definition.seconds > rules.SHARED_QUEUE_SECONDS:
        cause = f"Codabench's shared queue stops a step at {rules.SHARED_QUEUE_SECONDS} s"
        yield Finding(f"{cause}; lower execution_time_limit, or run your own queue", warning=True)
    if "ingestion_program" in definition.parts and not definition.takes_code:
        yield Finding("the ingestion program never runs; set is_scoring_only: false")


def _check_program(folder: Path, name: str) -> Iterator[Finding]:
    if wrapped := _wrapper(folder, "metadata", "metadata.yaml"):
        yield wrapped
        return
    path = folder / ("metadata.yaml" if (folder / "metadata.yaml").exists() else "metadata")
    commands = yield from _check_metadata(path)
    if not commands:
        yield Finding("no metadata with a command; add one at the root")
    variables = rules.INGESTION_VARIABLES if name == "ingestion_program" else rules.VARIABLES
    for command in commands:
        yield from _check_command(folder, command, variables)


def _check_data(folder: Path, name: str) -> Iterator[Finding]:
    if name == "input_data":
        for path in (*folder.rglob("*_test.solution"), *folder.rglob("*_valid.solution")):
            yield Finding(
                f"{path.name} gives submissions the answers; move it to the reference data"
            )
