import json
import shutil
import subprocess
import sys

import psutil
from support import PERFECT, cli, command, wait_for, write_files, write_tiny

SLOW = """
import os, time
class Model:
    def fit(self, X, y):
        gate = os.environ.get("TIMEBOXML_TEST_GATE")
        while gate and not os.path.exists(gate + "/open"):
            open(f"{gate}/waiting-{os.getpid()}", "w").close()
            time.sleep(0.05)
    def predict(self, X): return X[:, 0] * 0
"""


def outcomes(folder):
    matches = json.loads((folder / "tournament.json").read_text())["matches"]
    return [(match["entrant"], match["seed"], match["status"], match["score"]) for match in matches]


def test_it_resumes_and_replays_only_what_changed(tmp_path):
    write_tiny(tmp_path)
    write_files(tmp_path, {"<b>/model.py": PERFECT, "flat/model.py": SLOW})
    arguments = ["tournament", ".", "flat", "<b>", "--seeds", 2]
    assert cli(*arguments, cwd=tmp_path).stdout.splitlines()[6].split()[:3] == ["1", "<b>", "1.00"]
    next((tmp_path / "tournament/matches").iterdir()).unlink()
    assert cli(*arguments, cwd=tmp_path).stdout.count("on tiny") == 1
    write_files(tmp_path, {"flat/model.py": PERFECT})
    assert cli(*arguments, cwd=tmp_path).stdout.count("on tiny") == 2
    assert "<b>" not in (tmp_path / "tournament/leaderboard.html").read_text()


def test_a_cluster_loses_nothing_with_a_worker_and_agrees_with_a_local_run(
    samples, tmp_path, monkeypatch
):
    shutil.copytree(samples / "input/cancer", tmp_path / "input/cancer")
    write_files(tmp_path, {"slow/model.py": SLOW})
    arguments = [
        "tournament",
        "input",
        "slow",
        "auto",
        "--reference",
        samples / "reference",
        "--seeds",
        2,
    ]
    arguments += ["--max-trials", 2, "--cores", 1, "--budget", 200]
    cli(*arguments, "-o", "local", cwd=tmp_path)

    monkeypatch.setenv("TIMEBOXML_TEST_GATE", str(tmp_path))
    local_only = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    ]
    dask = [sys.executable, "-m", "dask"]
    cluster = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local_only], cwd=tmp_path)]
    try:
        for _ in range(2):
            cluster.append(
                subprocess.Popen(
                    [*dask, "worker", "--nthreads", "1", "--no-nanny", *local_only], cwd=tmp_path
                )
            )
        address = json.loads(
            wait_for(lambda: (tmp_path / "s.json").exists() and (tmp_path / "s.json").read_text())
        )["address"]
        with subprocess.Popen(
            command(*arguments, "-o", "spread", "--scheduler", address), cwd=tmp_path
        ) as run:
            waiting = wait_for(lambda: next(tmp_path.glob("waiting-*"), None))
            ancestors = [
                parent.pid for parent in psutil.Process(int(waiting.name.split("-")[1])).parents()
            ]
            next(worker for worker in cluster if worker.pid in ancestors).kill()
            (tmp_path / "open").touch()
            assert run.wait(200) == 0
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    assert outcomes(tmp_path / "spread") == outcomes(tmp_path / "local")
