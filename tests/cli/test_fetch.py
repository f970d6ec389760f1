"""scikit-learn's real client, against a local stand-in for OpenML."""

import hashlib
import http.server
import json
import subprocess
import threading
import urllib.parse
import urllib.request

import pytest
from support import ROOT, every_python

from timeboxml.cli.main import main
from timeboxml.data.automl import Source, load_dataset, read_outline

ARFF = "@relation rl\n@attribute n numeric\n@attribute c {a,b}\n@attribute class {0,1}\n@data\n"
ARFF += "".join(f"{n},{'ab'[n % 2]},{n % 2}\n" for n in range(30))
COLUMNS = {"n": "numeric", "c": "nominal", "class": "nominal"}
FLAGS = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
#: The first class is left out, as sparse files leave out every zero.
SPARSE = "@relation words\n@attribute class {no,yes}\n@attribute n numeric\n@data\n"
SPARSE += "".join(f"{{{'0 yes, ' * (n % 2)}1 {n}}}\n" for n in range(1, 3001))


def answers(number, name, text, columns, **more):
    description = {
        **{"id": str(number), "name": name, "version": "1", "format": "ARFF", "status": "active"},
        **{
            "file_id": str(number),
            "description": "",
            "url": f"http://127.0.0.1/data/v1/download/{number}",
        },
        **{"md5_checksum": hashlib.md5(text.encode()).hexdigest(), **more},
    }
    features = [
        {
            "index": str(i),
            "name": key,
            "data_type": kind,
            "is_target": str(key == "class").lower(),
            **FLAGS,
        }
        for i, (key, kind) in enumerate(columns.items())
    ]
    return {
        f"/api/v1/json/data/{number}": json.dumps({"data_set_description": description}),
        f"/api/v1/json/data/features/{number}": json.dumps(
            {"data_features": {"feature": features}}
        ),
        f"/api/v1/json/data/qualities/{number}": json.dumps({"data_qualities": {"quality": []}}),
        f"/data/v1/download/{number}": text,
    }


VERSIONS = [
    {"did": did, "version": n, "name": "words", "status": "active"} for n, did in ((1, 8), (2, 9))
]
ANSWERS = {
    **answers(41160, "rl", ARFF, COLUMNS),
    **answers(8, "words", SPARSE, {"class": "nominal", "n": "numeric"}, format="Sparse_ARFF"),
    "/api/v1/json/data/list/data_name/words/limit/2/status/active/": json.dumps(
        {"data": {"dataset": VERSIONS}}
    ),
}
#: The images have no command line, so this calls what is beneath it.
DOWNLOAD = """
import sys, urllib.parse, urllib.request, sklearn.datasets._openml as client
from timeboxml.data.openml import download
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
client.urlopen = lambda request: direct.open(sys.argv[1] + urllib.parse.urlparse(request.full_url).path)
print(download("rl").features.shape, download("words").target.value_counts().tolist())
"""


class StandIn(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200 if self.path in ANSWERS else 412)
        self.end_headers()
        self.wfile.write(ANSWERS.get(self.path, "").encode())


@pytest.fixture(autouse=True)
def openml(monkeypatch, tmp_path):
    server = http.server.HTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def open_locally(request):
        return direct.open(
            f"http://127.0.0.1:{server.server_port}{urllib.parse.urlparse(request.full_url).path}"
        )

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", open_locally)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_a_challenge_set_gets_its_budget_and_its_time_order(tmp_path):
    assert main(["fetch", "rl", "-o", str(tmp_path)]) == 0
    data = load_dataset(read_outline(Source(tmp_path / "input/rl", "rl")))
    assert (data.info["time_budget"], data.info["is_chronological_order"]) == (1200, 1)
    assert data.unlabelled["test"][:, 0].tolist() == list(range(20, 30))
    assert data.info["feat_types"] == ["Numerical", "Categorical"]


def test_an_unknown_set_gets_one_line(tmp_path, capsys):
    assert main(["fetch", "5", "-o", str(tmp_path)]) == 1
    assert "cannot fetch 5 from OpenML" in capsys.readouterr().err


def test_a_sparse_target_keeps_its_omitted_zeros_and_a_warning_is_passed_on(tmp_path, capsys):
    assert main(["fetch", "words", "-o", str(tmp_path)]) == 0
    outline = read_outline(Source(tmp_path / "input/words", "words"))
    assert (load_dataset(outline).train.toarray() % 2 == outline.solution).all()
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: words: Multiple active versions")


@every_python
def test_every_scikit_learn_downloads(openml, python):
    printed = subprocess.check_output([python, "-c", DOWNLOAD, openml], cwd=ROOT, text=True)
    assert printed == "(30, 2) [1500, 1500]\n"
