"""An exported model's score and its time for one row, under onnxruntime without timeboxml.

A third of each table is held out, and gets missing values and new levels. A model that is in the
output folder already is not fitted again.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

from timeboxml import AutoClassifier, AutoRegressor

MISSING_SHARE, NEW_SHARE = 0.05, 0.03
#: Each timed call has another row, or the trees' paths would all be in the processor's cache.
_PROGRAM = """
import importlib.util, json, sys, time, numpy as np, onnxruntime
if importlib.util.find_spec("timeboxml"):
    sys.exit("this Python has timeboxml; give one that has only onnxruntime")
stem, options = sys.argv[1], onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(f"{stem}.onnx", options)
given = json.load(open(f"{stem}.json"))
kinds = {"tensor(string)": object, "tensor(double)": float}
rows = {each.name: np.array(given[each.name], kinds[each.type]) for each in session.get_inputs()}
count = len(next(iter(rows.values())))

def timed(start, size):
    batch = {name: own[start : start + size] for name, own in rows.items()}
    began = time.perf_counter()
    return session.run(None, batch)[-1], time.perf_counter() - began

answers, seconds = zip(*(timed(start, 1000) for start in range(0, count, 1000)))
np.save(f"{stem}.npy", np.concatenate(answers))
single = [timed(at % count, 1)[1] for at in range(1000)]
print(*np.quantile(single, [0.5, 0.95]) * 1000, sum(seconds) / count * 1000)
"""


def damaged(rows: pd.DataFrame, kinds: pd.Series) -> pd.DataFrame:
    random, rows = np.random.default_rng(0), rows.copy()
    for name in rows:
        draw = random.random(len(rows))
        if kinds[name] == "category":
            rows[name] = rows[name].astype(object).mask(draw > 1 - NEW_SHARE, "never seen")
        rows[name] = rows[name].mask(draw < MISSING_SHARE)
    return rows


def measure(path: Path, given: argparse.Namespace) -> str:
    X = pd.read_csv(path)
    y, stem = X.pop(X.columns[-1]), given.output / path.name.partition(".")[0]
    X, test, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=0)
    kind = AutoClassifier if y.nunique() == 2 else AutoRegressor
    if not (saved := stem.with_suffix(".timebox")).exists():
        budget = None if given.trials else given.budget
        limits = {"n_jobs": given.cores, "max_predict_ms": given.max_predict_ms}
        kind(budget, max_trials=given.trials, **limits).fit(X, y).save(saved)
    model = kind.load(saved)
    graph, kinds = model.to_onnx(stem.with_suffix(".onnx")), model.schema_["kind"]
    test = damaged(test, kinds)
    # As the contract asks: the file's own strings, and numbers as numbers.
    columns = {
        name: pd.to_numeric(own, errors="coerce") if kinds[name] == "number" else own.fillna("")
        for name, own in test.items()
    }
    stem.with_suffix(".json").write_text(json.dumps({n: c.tolist() for n, c in columns.items()}))
    timings = subprocess.check_output([given.python, "-I", "-c", _PROGRAM, stem], text=True)
    median, slow, batched = map(float, timings.split())
    theirs = np.load(stem.with_suffix(".npy"))
    if isinstance(model, AutoClassifier):
        ours, theirs = model.predict_proba(test)[:, 1], theirs[:, 1]
        name, score, truth = "AUC", roc_auc_score, truth == model.classes_[1]
    else:
        ours, name, score = model.predict(test), "R2", r2_score
    return (
        f"{stem.name}: {name} {score(truth, ours):.6f} in Python, "
        f"{score(truth, theirs):.6f} in ONNX; "
        f"largest difference {np.abs(ours - theirs).max() / ours.std():.1e} of the spread; "
        f"one row {median:.3f} ms (95%: {slow:.3f}), {batched:.3f} in batches; "
        f"{len(model.result_.model.blend.members)} models, {len(graph.graph.node)} nodes, "
        f"{graph.ByteSize() / 1e6:.1f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", type=Path, help="one that has onnxruntime, and no timeboxml")
    parser.add_argument("output", type=Path)
    parser.add_argument("tables", type=Path, nargs="+", help="CSV files with the target last")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--trials", type=int, help="instead of a budget")
    parser.add_argument("--max-predict-ms", type=float)
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # They tell of the damage.
    for path in given.tables:
        print(measure(path, given), flush=True)


if __name__ == "__main__":
    main()
