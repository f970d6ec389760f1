"""scikit-learn's real client, against a local stand-in for OpenML."""

import hashlib
import http.server
import json
import threading
import urllib.parse
import urllib.request

import pytest

from timeboxml.cli.main import main
from timeboxml.data.automl import Source, load_dataset, read_outline

ARFF = "@relation rl\n@attribute n numeric\n@attribute c {a,b}\n@attribute class {0,1}\n@data\n"
ARFF += "".join(f"{n},{'ab'[n % 2]},{n % 2}\n" for n in range(30))
COLUMNS = {"n": "numeric", "c": "nominal", "class": "nominal"}
FLAGS = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
DESCRIPTION = {
    **{"id": "41160", "name": "rl", "version": "1", "format": "ARFF", "status": "active"},
    **{"file_id": "7", "description": "", "url": "http://127.0.0.1/data/v1/download/7"},
    "md5_checksum": hashlib.md5(ARFF.encode()).hexdigest(),
}
FEATURES = [
    {
        "index": str(i),
        "name": name,
        "data_type": kind,
        "is_target": str(name == "class").lower(),
        **FLAGS,
    }
    for i, (name, kind) in enumerate(COLUMNS.items())
]
ANSWERS = {
    "/api/v1/json/data/41160": json.dumps({"data_set_description": DESCRIPTION}),
    "/api/v1/json/data/features/41160": json.dumps({"data_features": {"feature": FEATURES}}),
    "/api/v1/json/data/qualities/41160": json.dumps({"data_qualities": {"quality": []}}),
    "/data/v1/download/7": ARFF,
}


class StandIn(http.server.BaseHTTPRequestHandler):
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
    yield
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
