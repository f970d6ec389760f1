"""Reading a bundle's `competition.yaml`, as strictly as the platforms do."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timeboxml.challenge.platforms.rules import CODALAB_DEFAULT_SECONDS, SHARED_QUEUE_SECONDS
from timeboxml.errors import InputError, error_at

MAX_DEFINITION_BYTES = 1_000_000
PARTS = ("ingestion_program", "scoring_program", "input_data", "reference_data")
_LONGEST_COLUMN_TEXT = 36


@dataclass(frozen=True)
class Definition:
    """The first phase of a competition."""

    version: int
    image: str | None
    seconds: float
    takes_code: bool
    parts: dict[str, Path]
    #: The leaderboard's keys that the scoring program must write.
    score_keys: list[str]


def read_definition(folder: Path) -> Definition:
    import yaml  # Only the organiser's machine needs it.

    path = folder / "competition.yaml"
    if not path.is_file():
        inner = next(folder.glob("*/competition.yaml"), None)
        where = f"is inside the folder {inner.parent.name}" if inner else "is missing"
        raise InputError(f"competition.yaml {where}; put it at the zip's root")
    if path.stat().st_size > MAX_DEFINITION_BYTES:
        raise error_at(path.name, None, f"over {MAX_DEFINITION_BYTES:,} bytes; shorten it")
    try:
        content = yaml.safe_load(path.read_bytes())
        read = _version_2 if str(content.get("version", 1)) == "2" else _version_1
        return read(content, folder)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise error_at(path.name, mark and mark.line + 1, "not valid YAML; mend it") from None
    except KeyError as error:
        raise error_at(path.name, None, f"the key {error} is missing; add it") from None
    except InputError:
        raise
    except (TypeError, AttributeError, IndexError, ValueError, RecursionError):
        raise error_at(
            path.name, None, "not laid out as a competition; compare with make bundle's"
        ) from None


def _version_1(content: dict[str, Any], folder: Path) -> Definition:
    _require(content, "title")
    for page in ("overview", "evaluation", "terms", "data"):
        _file(folder, content["html"][page])
    phase = content["phases"][min(content["phases"])]
    _require(phase, "phasenumber", "label", "start_date", "scoring_program", "reference_data")
    parts = {name: _file(folder, phase[name]) for name in PARTS if name in phase}
    for name, path in parts.items():
        if path.suffix != ".zip":
            raise InputError(f"{name} is {path.name}; Codalab needs it as a .zip inside the bundle")
    columns = content["leaderboard"]["columns"]
    for column in columns.values():
        _require(column, "label", "leaderboard")
    return Definition(
        1,
        content.get("competition_docker_image"),
        float(phase.get("execution_time_limit", CODALAB_DEFAULT_SECONDS)),
        not phase.get("is_scoring_only", True),
        parts,
        [key for key, column in columns.items() if "computed" not in column],
    )


def _version_2(content: dict[str, Any], folder: Path) -> Definition:
    _require(content, "title")
    for name in (content["image"], content["terms"], *(page["file"] for page in content["pages"])):
        _file(folder, name)
    for phase in content["phases"]:
        _require(
            phase, "name", "start", "tasks", *(() if phase is content["phases"][-1] else ("end",))
        )
    phase = content["phases"][0]
    task = [task for task in content["tasks"] if task["index"] == phase["tasks"][0]][0]  # noqa: RUF015
    _require(task, "name", "scoring_program")
    columns = content["leaderboards"][0]["columns"]
    for column in columns:
        _require(column, "index")
        if not all(isinstance(index, str) for index in column.get("computation_indexes") or ()):
            raise InputError(
                f"the column {column['key']} has computation_indexes as numbers; quote them"
            )
        if max(len(column["title"]), len(column["key"])) > _LONGEST_COLUMN_TEXT:
            raise InputError(
                f"the column {column['key']} has over {_LONGEST_COLUMN_TEXT} characters; shorten it"
            )
    return Definition(
        2,
        content.get("docker_image"),
        float(phase.get("execution_time_limit", SHARED_QUEUE_SECONDS)),
        True,
        {name: _file(folder, task[name]) for name in PARTS if name in task},
        [column["key"] for column in columns if "computation" not in column],
    )


def _require(mapping: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in mapping:
            raise KeyError(key)


def _file(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()) or not path.exists() or not path.stat().st_size:
        raise InputError(f"competition.yaml names {name!r}, which is missing or empty; add it")
    return path
