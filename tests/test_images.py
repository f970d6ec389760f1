"""The zips, under the interpreters in TIMEBOXML_IMAGE_PYTHONS. `make test-images` sets it."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, cli

PYTHONS = [
    os.path.abspath(p) for p in os.environ.get("TIMEBOXML_IMAGE_PYTHONS", sys.executable).split(":")
]


def quick_entry(folder, strategy, trials):
    """Our model.py, searching by trial count so that no clock decides the test."""
    folder.mkdir()
    shutil.copy(ROOT / "metadata", folder)
    text = (ROOT / "model.py").read_text().replace('STRATEGY = "auto"', f'STRATEGY = "{strategy}"')
    (folder / "model.py").write_text(
        text.replace("Entry(info,", f"Entry({{**info, 'max_trials': {trials}}},")
    )
    return folder


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.split(os.sep)[-3])
@pytest.mark.parametrize(
    ("platform", "kind", "strategy", "trials", "name"),
    [
        ("codalab", "model", "auto", 12, "drift"),
        ("codabench", "2018", "dsge", 14, "cancer"),
        ("codabench-old", "model", "voting", 6, "diabetes"),
    ],
)
def test_our_zips_pass_a_rehearsal(
    samples, tmp_path, python, platform, kind, strategy, trials, name
):
    shutil.copytree(samples / "input" / name, tmp_path / "input" / name)
    info = tmp_path / "input" / name / f"{name}_public.info"
    info.write_text(info.read_text().replace("time_budget = 10", "time_budget = 200"))
    cli("bundle", tmp_path / "input", "--reference", samples / "reference", "-o", tmp_path)
    cli(
        "submit",
        quick_entry(tmp_path / "entry", strategy, trials),
        "--kind",
        kind,
        "-o",
        tmp_path / "s.zip",
    )
    bundle = tmp_path / f"{platform.split('-')[0]}-bundle.zip"
    done = cli("rehearse", bundle, tmp_path / "s.zip", "--platform", platform, "--python", python)
    assert float(re.search(r"set1_score +(\S+)", done.stdout)[1]) > 0.3


@pytest.mark.parametrize(
    "program",
    ["ingestion/ingestion.py", "ingestion/own_command.py", "scoring/score.py", "model.py"],
)
def test_an_older_python_gets_one_clear_line(tmp_path, program):
    pretend = f"import runpy, sys, typing; sys.version_info = (3, 7); runpy.run_path({program!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", pretend], cwd=ROOT, capture_output=True, text=True)
    assert (
        done.returncode == 1
        and done.stderr.count("\n") == 1
        and "Python 3.9 or newer" in done.stderr
    )
