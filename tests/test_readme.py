"""The README's table commands. `make test-oldest` runs them on the oldest libraries allowed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT

BIN = Path(os.path.abspath(os.environ.get("TIMEBOXML_OLDEST_PYTHON", sys.executable))).parent
#: What the README's commands do not reach, but a lower bound decides.
BEYOND = """
for kind in parquet xlsx; do
    python -c "import pandas as p; p.read_csv('wine.csv').to_${kind/xlsx/excel}('wine.$kind', index=False)"
    timeboxml predict wine.timebox wine.$kind -o predictions.$kind
done
python -c "
import numpy, threadpoolctl
from timeboxml import AutoClassifier
assert 'blas' in {library['user_api'] for library in threadpoolctl.threadpool_info()}
trials = AutoClassifier.load('wine.timebox').history_
assert 'error' not in set(trials['status']), list(trials['detail'])"
"""


def test_the_table_commands_run_as_written(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    commands = next(block for block in blocks if "timeboxml fit" in block)
    done = subprocess.run(
        ["bash", "-ec", commands + BEYOND],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 179
    assert (tmp_path / "wine.html").exists()
