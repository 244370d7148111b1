"""Other DICOM systems, started on free ports and spoken to over loopback."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

from OncoDLLib.core.files import data_folder
from Testing.support.data import program


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _serving(command, port):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _is_open(port))
            yield
        finally:
            server.kill()


@contextmanager
def storescp(folder, *options):
    folder.mkdir(exist_ok=True)
    with _serving([program("storescp"), "--output-directory", folder, *options, port := free_port()], port):
        yield port


@contextmanager
def orthanc(folder, listener_port=104):
    """Yields its DICOM port and its address for HTTP. It knows our listener as "oncodl"."""
    port, http_port = free_port(), free_port()
    configuration = {
        "StorageDirectory": str(folder), "IndexDirectory": str(folder), "DicomAet": "ORTHANC", "DicomPort": port,
        "HttpPort": http_port, "RemoteAccessAllowed": False, "AuthenticationEnabled": False,
        "DicomModalities": {"oncodl": ["ONCODL", "127.0.0.1", listener_port]},
    }  # fmt: skip
    folder.mkdir()
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    with _serving([program("Orthanc"), folder / "orthanc.json"], http_port):
        yield port, http_port


def name_destination(port, more=""):
    (data_folder() / "settings.toml").write_text(
        f'[destinations.TPS]\nae_title = "TPS"\nhost = "127.0.0.1"\nport = {port}\n{more}'
    )
