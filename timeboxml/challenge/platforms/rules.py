"""Facts about the platforms, taken from their source code."""

from __future__ import annotations

import shutil
from pathlib import Path

from timeboxml.challenge.archives import unpack

CODALAB, CODABENCH_OLD, CODABENCH = "codalab", "codabench-old", "codabench"
IMAGE = "codalab/codalab-legacy:py312"
OLD_IMAGES = ("py2", "py3", "py37", "gpu", "latest")
#: Codabench's default, and the cap of its shared queue.
SHARED_QUEUE_SECONDS = 600
CODALAB_DEFAULT_SECONDS = 300
CODALAB_SUBMISSION_BYTES = 300 * 10**6
#: What both of the images py39 and py312 have.
IMAGE_PACKAGES = frozenset(
    (
        *("numpy", "scipy", "sklearn", "pandas", "psutil", "joblib", "threadpoolctl"),
        *("yaml", "numba", "matplotlib", "dateutil", "pytz", "six"),
    )
)
#: A submission's or a scorer's command may use these on both platforms; ingestion has more.
VARIABLES = ("$program", "$input", "$output", "$tmp", "$shared", "$predictions")
INGESTION_VARIABLES = (*VARIABLES, "$ingestion_program", "$submission_program", "$hidden")


def stage(source: Path, folder: Path, platform: str) -> Path:
    """Unpack a zip, or copy a folder, as the platform's worker would."""
    if source.is_dir():
        shutil.copytree(source, folder)
    else:
        unpack(source, folder)
    if platform == CODALAB:
        for inner in sorted(folder.glob("*.zip")):
            unpack(inner, inner.with_suffix(""))
        _lift_wrapper(folder)
    return folder


def _lift_wrapper(folder: Path) -> None:
    entries = sorted(folder.iterdir())
    wrapper = next((entry for entry in entries if (entry / "metadata").exists()), None)
    if wrapper and (not (folder / "metadata").exists() or len(entries) <= 2):
        lifted = wrapper.rename(folder.with_name(f"{folder.name}.lifted"))
        shutil.rmtree(folder)
        lifted.rename(folder)
