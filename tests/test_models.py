"""Descriptions, model folders, the cache and downloads. The hub here is a mock on loopback."""

import dataclasses
import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import models
import sparkdeep
from images import plain
from sparkdeep.models import store

# Scala's tests read the same file.
DESCRIPTIONS = json.loads((Path(__file__).parent / "descriptions.json").read_text())
WEIGHTS = b"weights" * 1000


def test_list_models():
    (entry,) = sparkdeep.list_models(dataset="ImageNet", layers=50)
    assert entry.name == "ResNet50"
    assert [entry.name for entry in sparkdeep.list_models(input="image", task="embedding")] == [
        "DINOv2"
    ]
    assert sparkdeep.list_models(layers=51) == []
    with pytest.raises(TypeError, match="no filter 'depth'"):
        sparkdeep.list_models(depth=50)


@pytest.mark.parametrize(("old", "new", "message"), DESCRIPTIONS["mistakes"])
def test_a_mistake_in_a_description_is_named(tmp_path, old, new, message):
    text = DESCRIPTIONS["valid"]
    assert old in text
    (models.colour_model(tmp_path) / "sparkdeep.json").write_text(text.replace(old, new))
    with pytest.raises(sparkdeep.ModelError) as error:
        sparkdeep.Classifier(tmp_path)
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_description_as_editors_save_it(backend, tmp_path, encoding):
    text = DESCRIPTIONS["valid"].replace(", ", ",\r\n\t")
    (models.colour_model(tmp_path) / "sparkdeep.json").write_bytes(text.encode(encoding))
    (labels,) = sparkdeep.Classifier(tmp_path, backend=backend).predict([plain("green")])
    assert labels[0].label == "grün"


def test_what_is_not_a_model_folder(tmp_path):
    with pytest.raises(sparkdeep.ModelError, match=r"no model 'ResNet5'.*one of: ResNet50"):
        sparkdeep.Classifier("ResNet5")
    with pytest.raises(sparkdeep.ModelError, match=r"sparkdeep\.json that gives the input size"):
        sparkdeep.Classifier(models.colour_model(tmp_path) / "model.onnx")


def test_no_path_leads_outside_a_folder(backend, tmp_path):
    folder = models.colour_model(tmp_path / "model", external=True)
    (folder / "weights.bin").rename(tmp_path / "weig.bin")
    graph = (folder / "model.onnx").read_bytes()
    (folder / "model.onnx").write_bytes(graph.replace(b"weights.bin", b"../weig.bin"))
    with pytest.raises(sparkdeep.ModelError, match="which is not beside it"):
        sparkdeep.Classifier(folder, backend=backend).predict([plain("red")])
    (folder / "weights.bin").symlink_to(tmp_path / "weig.bin")
    with pytest.raises(sparkdeep.ModelError, match=r"'weights\.bin' in .* is not a file inside"):
        sparkdeep.Classifier(folder)


def test_a_folder_by_uri(backend, colours):
    (labels,) = sparkdeep.Classifier(colours.as_uri(), backend=backend).predict([plain("blue")])
    assert labels[0].label == "blue"


def test_fetch_writes_a_folder_and_overwrites_nothing(colours, tmp_path):
    out = sparkdeep.fetch(colours, tmp_path / "new" / "copy")
    assert sparkdeep.fetch(colours, out) == out
    assert (out / "model.onnx").read_bytes() == (colours / "model.onnx").read_bytes()
    with pytest.raises(sparkdeep.ModelError, match="already holds other files"):
        sparkdeep.fetch(models.colour_model(tmp_path / "other", order=(2, 1, 0)), out)
    assert (out / "model.onnx").read_bytes() == (colours / "model.onnx").read_bytes()


class Hub(BaseHTTPRequestHandler):
    """Redirects to another host name, as the real hub does."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Authorization")))
        if self.path == "/file":
            self.send_response(server.status)
            self.send_header("Content-Length", len(WEIGHTS))
            self.end_headers()
            self.wfile.write(server.body)
        else:
            self.send_response(302)
            self.send_header("Location", f"http://localhost:{server.server_port}/file")
            self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.status, server.body = [], 200, WEIGHTS
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_TOKEN", "secret")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("SPARKDEEP_HOME", str(tmp_path))
    yield server
    server.shutdown()
    server.server_close()


ENTRY = dataclasses.replace(
    sparkdeep.list_models()[0], sha256=hashlib.sha256(WEIGHTS).hexdigest(), bytes=len(WEIGHTS)
)


def test_a_download_is_cached_and_keeps_the_token_at_home(hub, monkeypatch, capsys):
    folder = sparkdeep.fetch(ENTRY)
    assert (folder / "model.safetensors").read_bytes() == WEIGHTS
    assert "100%" in capsys.readouterr().err
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert sparkdeep.fetch(ENTRY) == folder
    assert hub.requests == [
        (f"/{ENTRY.repository}/resolve/{ENTRY.revision}/model.safetensors", "Bearer secret"),
        ("/file", None),
    ]


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, WEIGHTS[:99]), (200, WEIGHTS[::-1]), (404, WEIGHTS)],
    ids=["cut", "corrupt", "missing"],
)
def test_a_bad_download_is_never_used(hub, status, body):
    hub.status, hub.body = status, body
    with pytest.raises(sparkdeep.DownloadError, match="sparkdeep fetch ResNet50"):
        sparkdeep.fetch(ENTRY)
    assert [path for path in store.home().rglob("*") if path.is_file()] == []
    hub.status, hub.body = 200, WEIGHTS
    assert (sparkdeep.fetch(ENTRY) / "model.safetensors").read_bytes() == WEIGHTS


def test_offline_with_an_empty_cache(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(sparkdeep.DownloadError, match=r"HF_HUB_OFFLINE is set.*sparkdeep fetch"):
        sparkdeep.Classifier("resnet18")
    assert hub.requests == []


def test_several_fetches_at_once(hub):
    with ThreadPoolExecutor(6) as pool:
        (folder,) = set(pool.map(sparkdeep.fetch, [ENTRY] * 6))
    assert (folder / "model.safetensors").read_bytes() == WEIGHTS
    assert list(store.home().rglob(".partial*")) == []
