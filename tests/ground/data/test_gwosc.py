"""Events from a loopback mock of GWOSC's API."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import h5py
import numpy as np
import pytest
from gwosc.api import v2

from flexray.errors import InputError
from flexray.ground.data.gwosc import client
from flexray.ground.data.gwosc.events import resolve_event
from flexray.ground.data.strain import read_strain
from flexray.ground.data.tables import Data, Detector
from flexray.storage.formats import write_json
from tests.ground.data.gwosc_files import build_strain_file

GPS = 1187008882.4
BULK_START = 1187008512
BOUNDARY = 1368977408  # a multiple of 4096

# Each version's GPS time, and its own files as (tag, rate in kHz, start, duration).
EVENTS = {
    "GW170817-v2": (GPS, [("LOSC_CLN_4_V1", 4, 1187007040, 2048)]),
    "GW170817-v3": (
        GPS,
        [
            (f"GWOSC_{khz}KHZ_R1", khz, start, duration)
            for khz in (4, 16)
            for start, duration in ((1187006835, 4096), (1187008867, 32))
        ],
    ),
    "GW230524-v1": (BOUNDARY - 0.5, []),
}


def build_named_file(name):
    _, description, start, duration = name.removesuffix(".hdf5").split("-")
    return build_strain_file(description[:2], int(start), int(duration), 16384 if "16KHZ" in name else 4096)


class GwoscHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def list_files(self, resource, query):
        detector = query["detector"]
        khz = int(query["sample-rate"])
        prefix = f"http://127.0.0.1:{self.server.server_port}/files/{detector[0]}-{detector}"
        if detector not in ("H1", "L1"):
            return []
        if resource not in EVENTS:
            starts = range(int(query["start"]) // 4096 * 4096, int(query["stop"]) + 1, 4096)
            return [{"hdf5_url": f"{prefix}_GWOSC_O2_{khz}KHZ_R1-{start}-4096.hdf5"} for start in starts]
        return [
            {"download_url": f"{prefix}_{tag}-{start}-{duration}.hdf5", "gps_start": start, "duration": duration}
            for tag, file_khz, start, duration in EVENTS[resource][1]
            if file_khz == khz and int(query.get("duration", duration)) == duration
        ]

    def build_response(self):
        url = urlsplit(self.path)
        parts = url.path.split("/")
        if parts[1] == "files":
            return 200, build_named_file(parts[2])
        if parts[-1] == "strain-files":
            results = self.list_files(parts[-2], dict(parse_qsl(url.query)))
            return 200, json.dumps({"num_pages": 1, "next": None, "results": results}).encode()
        versions = [key for key in EVENTS if parts[-1] in (key, key.partition("-v")[0])]
        if not versions:
            return 404, b'{"detail": "Not found."}'
        name, _, version = versions[-1].partition("-v")
        event = {"name": name, "version": int(version), "gps": EVENTS[versions[-1]][0], "run": "O2"}
        return 200, json.dumps(event | {"detectors": ["H1", "L1"]}).encode()

    def do_GET(self):
        self.server.paths.append(self.path)
        faults = self.server.faults[self.path.split("/")[1]]
        status, body, missing_size = faults.pop() if faults else (*self.build_response(), 0)
        self.send_response(status)
        self.send_header("Content-Length", len(body) + missing_size)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """`faults` queues (status, body, missing bytes) responses for the API and for files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), GwoscHandler) as server:
        server.paths = []
        server.faults = {"api": [], "files": []}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FLEXRAY_GWOSC_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(v2, "JSON_CACHE", {})
        # The first retry has no backoff.
        monkeypatch.setattr(client, "download_strain", partial(client.download_strain, retry_count=1))
        yield server
        server.shutdown()


def stop_server(server):
    server.shutdown()
    server.server_close()
    v2.JSON_CACHE.clear()


def fetch_event(event="GW170817", duration=4, **keys):
    return resolve_event({"event": event, "duration": duration} | keys)


def get_file_names(table):
    return [Path(path).name for path in table["H1"]["strain"]]


def write_format_1_cache(tmp_path, event, name, content=None, trigger_time=GPS):
    directory = tmp_path / "flexray/gwosc" / event
    directory.mkdir(parents=True)
    (directory / name).write_bytes(content or build_named_file(name))
    write_json(directory / "H1-32-4096.json", {"trigger_time": trigger_time, "files": {"H1": [name]}})


@pytest.mark.parametrize(
    ("keys", "version", "expected"),
    [
        ({}, "GW170817-v3", "GWOSC_4KHZ_R1-1187008867-32"),
        ({"duration": 128}, "GW170817-v3", "GWOSC_4KHZ_R1-1187006835-4096"),
        ({"trigger_time": GPS + 100}, "GW170817-v3", "GWOSC_4KHZ_R1-1187006835-4096"),
        ({"conditioning": "bilby_pipe", "psd_duration": 128}, "GW170817-v3", "GWOSC_16KHZ_R1-1187006835-4096"),
        ({"sampling_frequency": 4096}, "GW170817-v3", "GWOSC_16KHZ_R1-1187008867-32"),
        ({"sampling_frequency": 4096, "maximum_frequency": 1600}, "GW170817-v3", "GWOSC_4KHZ_R1-1187008867-32"),
        ({"event": "GW170817-v2"}, "GW170817-v2", "LOSC_CLN_4_V1-1187007040-2048"),
        ({"event": "GW170817-v2", "duration": 128}, "GW170817-v2", "LOSC_CLN_4_V1-1187007040-2048"),
    ],
)
def test_file_selection_and_offline_cache(server, keys, version, expected):
    table = fetch_event(**keys)
    assert table["event"] == version
    assert table["trigger_time"] == keys.get("trigger_time", GPS)
    assert get_file_names(table) == [f"H-H1_{expected}.hdf5"]
    assert Path(table["L1"]["strain"][0]).name == f"L-L1_{expected}.hdf5"
    stop_server(server)
    assert fetch_event(**keys) == table


def test_bulk_files_are_joined_across_a_boundary(server):
    table = fetch_event("GW230524", H1={})
    detector = Detector(strain=list(map(Path, table["H1"]["strain"])))
    strain = read_strain("H1", detector, Data(table["trigger_time"], 4))
    expected = np.repeat([BOUNDARY - 4096, BOUNDARY], [5 * 2048, 3 * 2048])
    assert len(detector.strain) == 2
    assert np.array_equal(strain.get_segment(strain.start_index), expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"event": "GW000000"}, "no data for the event 'GW000000'"),
        ({"event": "../GW170817"}, "must be a name"),
        ({"V1": {}}, "no strain from V1"),
        ({"event": "GW170817-v2", "duration": 2048}, "its files cover: 1187007040 to 1187009088"),
        ({"event": "GW170817-v2", "sampling_frequency": 8192}, "has only 4096 Hz strain"),
        ({"duration": 1e6}, "at most 2048 s"),
        ({"H1": {"accept": ["CAT_1"]}}, "Did you mean 'cat1'"),
    ],
)
def test_invalid_request_downloads_nothing(server, keys, message):
    with pytest.raises(InputError, match=message):
        fetch_event(**keys)
    assert not [path for path in server.paths if path.startswith("/files")]


def test_detector_with_strain_files_needs_no_download(server):
    assert fetch_event(H1={"strain": "cleaned.gwf"})["H1"] == {"strain": "cleaned.gwf"}
    assert len(server.paths) == 1


def test_busy_server_is_retried(server, caplog):
    caplog.set_level(logging.INFO, "flexray")
    server.faults.update(api=[(429, b"", 0)] * 3, files=[(503, b"", 0)])
    assert Path(fetch_event()["H1"]["strain"][0]).exists()
    assert "Downloading H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5" in caplog.text


@pytest.mark.parametrize(
    ("resource", "fault", "message"),
    [
        ("api", (503, b"", 0), "the server was busy"),
        ("api", (200, b"<html>Maintenance</html>", 0), "not from GWOSC's API"),
        ("api", (403, b"", 0), "HTTP status 403"),
        ("files", (503, b"", 0), "the server was busy"),
        ("files", (200, b"<html>Log in</html>", 0), "did not return 4096 Hz strain of H1"),
        ("files", (200, build_strain_file("L1", 1187008867, 32), 0), "did not return 4096 Hz strain of H1"),
        ("files", (200, build_strain_file("H1", 1187008867, 32)[:-100], 0), "did not return 4096 Hz strain of H1"),
        ("files", (200, b"\x89HDF", 1000), "the connection failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_failed_fetch_is_not_cached(server, tmp_path, resource, fault, message):
    server.faults[resource] = [fault] * 20
    with pytest.raises(InputError, match=message):
        fetch_event()
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"event.json"}
    server.faults[resource] = []
    assert h5py.is_hdf5(fetch_event()["H1"]["strain"][0])


def test_damaged_cache_is_repaired(server, tmp_path):
    table = fetch_event()
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        content = path.read_bytes()
        path.write_bytes(content[:-20])
        assert fetch_event() == table
        assert path.read_bytes() == content


def test_concurrent_fetches_agree(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: fetch_event(), range(4)))
    stop_server(server)
    assert tables == [fetch_event()] * 4
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize(
    ("event", "name", "content", "expected"),
    [
        (
            "GW170817-v2",
            f"H-H1_GWOSC_O2_4KHZ_R1-{BULK_START}-4096.hdf5",
            None,
            "H-H1_LOSC_CLN_4_V1-1187007040-2048.hdf5",
        ),
        ("GW170817", "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5", b"<html>", "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5"),
    ],
)
def test_wrong_format_1_cache_is_not_used(server, tmp_path, event, name, content, expected):
    write_format_1_cache(tmp_path, event, name, content)
    server.faults["api"] = [(403, b"", 0)]
    with pytest.raises(InputError, match="no verified strain"):
        fetch_event(event, H1={})
    table = fetch_event(event, H1={})
    assert get_file_names(table) == [expected]
    assert h5py.is_hdf5(table["H1"]["strain"][0])


@pytest.mark.parametrize("is_online", [True, False])
@pytest.mark.parametrize(
    ("event", "name", "keys"),
    [
        ("GW170817-v3", "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5", {"sampling_frequency": 4096}),
        ("GW230524", f"H-H1_GWOSC_O2_4KHZ_R1-{BOUNDARY - 4096}-4096.hdf5", {"trigger_time": BOUNDARY - 10}),
    ],
)
def test_valid_format_1_cache_keeps_its_files(server, tmp_path, event, name, keys, is_online):
    write_format_1_cache(tmp_path, event, name)
    if not is_online:
        stop_server(server)
    table = fetch_event(event, H1={}, **keys)
    assert get_file_names(table) == [name]
    assert table["trigger_time"] == keys.get("trigger_time", GPS)
    assert not [path for path in server.paths if path.startswith("/files")]
