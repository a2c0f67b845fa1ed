"""Downloads from the hub, in both languages."""

import dataclasses
import socket

import onnx
import pytest
from onnx import helper

import sparkdeep
from hub_fixtures import ENTRY, FIRST, SECOND, WEIGHTS, cached_files, contents, weights_in
from mock_hub import PROXY_LOGIN
from sparkdeep.models import cache, disk
from sparkdeep.models.graph_file import read_graph, weight_files


def test_a_branch_is_followed_and_a_commit_is_kept(hub, get, monkeypatch):
    first = get("hf://me/net")
    assert contents(first) == contents(hub.folders[FIRST])
    hub.branches["main"] = SECOND
    second = get("hf://me/net")
    assert contents(second) == contents(hub.folders[SECOND] / "onnx")
    assert '"tensor"' in (get("hf://me/net/onnx/model.onnx") / "sparkdeep.json").read_text()
    hub.seen.clear()
    assert (get(f"hf://me/net@{FIRST}"), hub.seen) == (first, [])
    hub.refusals = [503] * 6
    assert (get("hf://me/net"), len(hub.seen)) == (second, 1)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert sparkdeep.fetch("hf://me/net") == second


def test_a_pull_request_is_a_revision(hub, get):
    wanted = contents(hub.folders[SECOND] / "onnx")
    for name in ("refs/pr/1", "refs/pr/1/onnx", "refs%2Fpr%2F1"):
        assert contents(get(f"hf://me/net@{name}")) == wanted
    assert (
        contents(get("hf://me/net@refs/pr/1/onnx/model.onnx"))["model.onnx"] == wanted["model.onnx"]
    )
    assert hub.seen[0].target == "/me/net/resolve/refs%2Fpr%2F1/model.onnx"


def test_a_download_is_kept_once_and_shared_by_the_languages(hub, get, monkeypatch):
    folder = get(ENTRY)
    assert weights_in(folder).read_bytes() == WEIGHTS
    copies = {path.stat().st_ino for path in cached_files() if path.read_bytes() == WEIGHTS}
    assert len(copies) == 1
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert get(ENTRY) == sparkdeep.fetch(ENTRY) == folder
    assert [(seen.method, seen.headers["user-agent"]) for seen in hub.seen] == [
        ("GET", "sparkdeep")
    ] * 2


def test_a_download_shows_its_progress(hub, capsys):
    sparkdeep.fetch(ENTRY)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["login", "variable"])
def test_the_token_goes_to_the_hub_alone(hub, get, tmp_path, monkeypatch, source):
    (tmp_path / "token").write_text("login\n")
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", "variable")
    hub.cuts = [10]
    assert contents(get("hf://renamed/net@refs/pr/1")) == contents(hub.folders[SECOND] / "onnx")
    sent = {
        (seen.headers["host"].split(":")[0], seen.headers.get("authorization")) for seen in hub.seen
    }
    assert sent == {("127.0.0.1", f"Bearer {source}"), ("localhost", None)}


def test_a_busy_hub_is_tried_again(hub, get):
    hub.refusals = [429] * 6
    with pytest.raises(Exception, match="HTTP 429"):
        get("hf://me/net")
    for model in ("hf://me/net", ENTRY):
        hub.refusals = [429, 503, 408, 500, 429]
        assert weights_in(get(model)).exists()


def test_a_rate_limit_is_waited_out(hub, get):
    hub.limited_seconds = 1.5
    get(ENTRY)
    assert [seen.status for seen in hub.seen] == [429, 302, 200]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_is_resumed(hub, get, takes_ranges):
    hub.cuts, hub.takes_ranges = [1000] * (7 if takes_ranges else 2), takes_ranges
    assert weights_in(get(ENTRY)).read_bytes() == WEIGHTS
    starts = range(1000, 8000, 1000) if takes_ranges else [1000, 1000]
    ranges = [seen.headers.get("range") for seen in hub.downloads()]
    assert ranges == [None, *(f"bytes={start}-" for start in starts)]


@pytest.mark.parametrize(
    ("damage", "ranges"),
    [
        (bytes, ["bytes=3000-"]),
        (lambda data: data[::-1], ["bytes=3000-", None]),
        (lambda data: data * 3, ["bytes=9000-", None]),
    ],
    ids=["whole", "corrupt", "too long"],
)
def test_the_next_fetch_resumes_one_that_failed(hub, get, damage, ranges):
    hub.cuts = [3000] + [0] * 6
    with pytest.raises(Exception, match=r"cut short.*sparkdeep fetch ResNet50"):
        get(ENTRY)
    (saved,) = cached_files()
    saved.write_bytes(damage(saved.read_bytes()))
    hub.seen.clear()
    assert weights_in(get(ENTRY)).read_bytes() == WEIGHTS
    assert [seen.headers.get("range") for seen in hub.downloads()] == ranges
    assert list(cache.home().rglob(".partial*")) == []


def test_what_cannot_be_had(hub, get):
    for name, message in [
        ("hf://me", "is not like hf://owner/repo"),
        ("hf://me/net/../other", "is not like hf://owner/repo"),
        ("hf://me/net@gone", "no model.onnx or onnx/model.onnx or config.json in me/net at gone"),
        (dataclasses.replace(ENTRY, revision="gone"), "HTTP 404.*sparkdeep fetch ResNet50"),
    ]:
        with pytest.raises(Exception, match=message):
            get(name)
    hub.refusals = [401]
    with pytest.raises(Exception, match="run `hf auth login` or set HF_TOKEN"):
        get("hf://me/net")
    for hub.damage in (lambda data: data[::-1], lambda data: data[:9]):
        for model in ("hf://me/net", ENTRY):
            with pytest.raises(Exception, match="cut short or corrupt"):
                get(model)
    assert cached_files() == []


def test_offline_with_an_empty_cache(hub, get, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(Exception, match=r"HF_HUB_OFFLINE is set.*sparkdeep fetch"):
        get(ENTRY)
    with pytest.raises(sparkdeep.DownloadError, match=r"HF_HUB_OFFLINE is set.*sparkdeep fetch"):
        sparkdeep.Classifier("resnet18")
    assert hub.seen == []


def test_a_hub_that_cannot_be_reached_is_not_waited_for(get, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time", None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Exception, match=r"refused.*sparkdeep fetch ResNet50"):
            get(ENTRY)


def test_a_proxy_is_used_except_for_the_hosts_in_no_proxy(hub, get, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss+word@127.0.0.1:{hub.server_port}/")
    monkeypatch.setenv("no_proxy", ".example, localhost")
    assert weights_in(get(ENTRY)).read_bytes() == WEIGHTS
    *_, to_hub, to_storage = hub.seen
    assert to_hub.target.startswith("http://127.0.0.1")
    assert to_storage.target.startswith("/")
    assert "proxy-authorization" not in to_storage.headers


def test_https_goes_through_its_proxy_with_the_login(hub, get, monkeypatch):
    address = f"127.0.0.1:{hub.server_port}"
    monkeypatch.setenv("HTTPS_PROXY", f"me:p%40ss+word@{address}")
    monkeypatch.setenv("HF_ENDPOINT", f"https://{address}")
    monkeypatch.setenv("HF_TOKEN", "secret")
    with pytest.raises(Exception, match=r"403.*sparkdeep fetch"):
        get(ENTRY)
    method, target, headers, _ = hub.seen[-1]
    assert (method, target, headers["proxy-authorization"]) == ("CONNECT", address, PROXY_LOGIN)
    assert "authorization" not in headers


def test_weights_are_found_wherever_a_graph_can_hold_a_tensor(hub, get):
    """Fills each field of `onnx.proto` that leads to a tensor, down to graphs inside graphs."""
    folder, locations = hub.folders[FIRST], []

    def plant(message, path):
        if isinstance(message, onnx.TensorProto):
            locations.append(f"{len(locations)}.bin")
            message.external_data.add(key="location", value=locations[-1])
            (folder / locations[-1]).write_text("weights")
            return
        for field in message.DESCRIPTOR.fields:
            if field.message_type is not None and field.message_type.name not in path:
                value = getattr(message, field.name)
                inner = value.add() if hasattr(value, "add") else value
                plant(inner, [*path, field.message_type.name])

    model = helper.make_model(onnx.GraphProto())
    plant(model, [])
    onnx.save(model, folder / "model.onnx")
    assert weight_files(read_graph(folder / "model.onnx", "m")) == set(locations)
    assert set(disk.names(get("hf://me/net"))) == {"model.onnx", "sparkdeep.json", *locations}
