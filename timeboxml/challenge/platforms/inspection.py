"""Finding the faults of a program: a submission's code, or a bundle's ingestion or scorer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from timeboxml.challenge.platforms.commands import command_faults, habits, read_commands, script_of
from timeboxml.challenge.platforms.findings import Finding
from timeboxml.challenge.platforms.images import Image
from timeboxml.challenge.platforms.imports import Import, scan
from timeboxml.errors import InputError


@dataclass(frozen=True)
class Inspection:
    commands: list[str]
    findings: list[Finding]
    #: What it imports that neither it nor the image has.
    missing: list[Import]


def inspect_program(
    folder: Path,
    platform: str,
    image: Image,
    *,
    ingestion: bool = False,
    modules: Sequence[Path] = (),
    lenders: Sequence[Path] = (),
) -> Inspection:
    """`modules` are its files that another program imports."""
    metadata = read_commands(folder, platform)
    findings, scripts = metadata.findings, []
    for command in metadata.commands:
        findings += command_faults(command, platform, image, ingestion)
        try:
            if script := script_of(command, folder, platform):
                scripts.append(script)
                findings += habits(script)
        except InputError as error:
            findings.append(Finding(str(error)))
    faults, missing = scan(folder, scripts, modules, image, lenders)
    return Inspection(metadata.commands, [*findings, *faults], missing)


def wrapper_folder(root: Path, *markers: str) -> str | None:
    """The folder that holds what belongs at the root."""
    inner = next((path for marker in markers for path in root.glob(f"*/{marker}")), None)
    at_root = any(any(root.glob(marker)) for marker in markers)
    return inner.parent.name if inner and not at_root else None


def wrapped(name: str, warning: bool = False) -> Finding:
    return Finding(
        f"the files are inside the folder {name}; zip the files, not their folder", warning
    )
