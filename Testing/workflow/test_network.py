"""Sending and listening on loopback, against DCMTK and Orthanc."""

import http.client
import json
import os
import shutil
import subprocess
from contextlib import closing

import pydicom
import pytest
from pynetdicom import AE

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.dicom import network
from OncoDLLib.dicom.peers import Destination, ListenSettings, Rule, Tls
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.sending import send_files
from OncoDLLib.workflow.settings import Settings
from OncoDLLib.workflow.watcher import Watcher
from Testing.support import commands
from Testing.support.commands import oncodl
from Testing.support.data import independent_faults, program
from Testing.support.geometry import two_balls
from Testing.support.servers import free_port, name_destination, orthanc, storescp, wait_until


def write_set(image, folder, *, reviewed):
    return export_structures(image, two_balls(image.volume.grid).structures, folder, reviewed=reviewed).files[0]


def storescu(port, *paths, title="SCANNER"):
    command = [program("storescu"), "-aet", title, "-aec", "ONCODL", "127.0.0.1", str(port), *paths]
    return subprocess.run(command, capture_output=True, env=os.environ | {"TCP_NODELAY": "1"}).returncode


def test_echo_and_send_with_the_images_first(image, tmp_path):
    write_set(image, tmp_path / "CT/A first by name", reviewed=True)
    with storescp(tmp_path / "tps", "--timenames") as port:
        name_destination(port)
        assert "answers" in oncodl("echo", "tps")
        assert "confirmed 20 CT, 1 RTSTRUCT" in oncodl("send", tmp_path / "CT", "--to", "TPS")
    last = sorted((tmp_path / "tps").iterdir())[-1]
    assert (
        open_image(tmp_path / "tps").fingerprint == image.fingerprint
        and independent_faults(last, tmp_path / "tps") == []
    )


def test_an_unreviewed_or_truncated_set_is_not_sent(image, tmp_path):
    path = write_set(image, tmp_path / "CT", reviewed=False)
    with storescp(tmp_path / "tps") as port:
        to = f"TPS@127.0.0.1:{port}"
        assert "--unreviewed" in oncodl("send", tmp_path / "CT", "--to", to, refused=True)
        (tmp_path / "cut.dcm").write_bytes(path.read_bytes()[:-900])
        with pytest.raises(OncoDLError, match="cut short"):
            send_files([tmp_path / "cut.dcm"], to, Settings(), unreviewed=True)
        assert not list((tmp_path / "tps").iterdir())
        oncodl("send", path, "--to", to, "--unreviewed")
    assert len(list((tmp_path / "tps").iterdir())) == 1


@pytest.mark.parametrize(
    ("option", "message"), [("--refuse", "refused the connection"), ("--abort-after", "0 of 20 files arrived")]
)
def test_a_failed_transfer_gives_no_receipt(image, tmp_path, option, message):
    with storescp(tmp_path / "tps", option) as port, pytest.raises(OncoDLError, match=message):
        send_files(image.source.paths, f"TPS@127.0.0.1:{port}", Settings())
    with pytest.raises(OncoDLError, match="cannot be reached"):
        send_files(image.source.paths, f"TPS@127.0.0.1:{port}", Settings())


def certificate(folder, name):
    key, public = folder / f"{name}.key", folder / f"{name}.pem"
    command = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        f"/CN={name}",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([program("openssl"), *command, "-keyout", key, "-out", public], check=True, capture_output=True)
    return key, public


def test_tls_sends_only_to_a_server_that_we_trust(image, tmp_path):
    (their_key, theirs), (our_key, ours) = certificate(tmp_path, "tps"), certificate(tmp_path, "oncodl")
    with storescp(tmp_path / "tps", "--enable-tls", their_key, theirs, "--add-cert-file", ours) as port:
        for trusted in (ours, theirs):
            name_destination(
                port, f"tls = {{ ca_file = '{trusted}', certificate = '{ours}', private_key = '{our_key}' }}"
            )
            if trusted is ours:
                with pytest.raises(OncoDLError, match="TLS certificates"):
                    send_files(image.source.paths, "TPS", Settings.of_this_site())
        assert "over TLS confirmed 20 CT" in str(send_files(image.source.paths, "TPS", Settings.of_this_site()))

    settings = ListenSettings(
        port=0, allowed_ae_titles=("TPS",), tls=Tls(ca_file=theirs, certificate=ours, private_key=our_key)
    )
    with closing(network.Receiver(tmp_path / "in", settings, "ONCODL")) as receiver:
        us = Destination(ae_title="ONCODL", host="127.0.0.1", port=receiver.port)
        network.echo(us.model_copy(update={"tls": Tls(ca_file=ours, certificate=theirs, private_key=their_key)}), "TPS")
        with pytest.raises(OncoDLError):
            network.echo(us, "TPS")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("keyhole = true", "keyhole: Extra"),
        ("[destinations.A]\nhost = 'x'", "ae_title: Field required"),
        ("port 104", "not TOML"),
    ],
)
def test_wrong_settings_name_the_cause(written, message):
    (data_folder() / "settings.toml").write_text(written)
    with pytest.raises(OncoDLError, match=message):
        Settings.of_this_site()


def ask(port, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body)
        return connection.getresponse().read()


def test_orthanc_to_the_listener_to_review_and_back(demo_folder, tmp_path):
    port = free_port()
    with (
        orthanc(tmp_path / "orthanc", port) as (dicom_port, http_port),
        commands.start(
            "listen", "--out", tmp_path, "--port", port, "--allow", "ORTHANC", "--quiet-seconds", 0
        ) as listener,
    ):
        try:
            assert "on 127.0.0.1" in listener.stdout.readline()
            oncodl("send", demo_folder, "--to", to := f"ORTHANC@127.0.0.1:{dicom_port}")
            ask(http_port, "POST", "/modalities/oncodl/store", ask(http_port, "GET", "/series"))
            wait_until(lambda: any('"ready"' in path.read_text() for path in tmp_path.glob("results/*/status.json")))
        finally:
            listener.kill()
        assert "DEMO" not in listener.stdout.read() and len(list(tmp_path.glob("results/**/*.dcm"))) == 1
        with Review(open_image(tmp_path / "received")) as review:
            review.accept(*review.records)
            oncodl("send", *review.export(tmp_path / "accepted").files, "--to", to)
        (found,) = json.loads(
            ask(http_port, "POST", "/tools/find", '{"Level": "Instance", "Query": {"Modality": "RTSTRUCT"}}')
        )
        (tmp_path / "back.dcm").write_bytes(ask(http_port, "GET", f"/instances/{found}/file"))
    back = read_structure_set(tmp_path / "back.dcm")
    assert back.mask(back.rois[0], review.image.source.series).same_voxels(review.masks["Hippocampus_L"])


@pytest.fixture
def listening(tmp_path):
    settings = Settings(listen=ListenSettings(port=0, allowed_ae_titles=("SCANNER",), quiet_seconds=0))
    (tmp_path / "in").mkdir()
    with (
        closing(network.Receiver(tmp_path / "in", settings.listen, "ONCODL")) as receiver,
        closing(Watcher(tmp_path / "in", tmp_path / "results", settings, receiver.unfinished_folders)) as watcher,
    ):
        yield receiver, watcher


def statuses(watcher):
    return [status for _, status in watcher.poll()]


def test_only_listed_senders_are_heard_and_only_what_is_on_disk_is_confirmed(listening, image, tmp_path, monkeypatch):
    receiver, _ = listening
    with pytest.raises(OncoDLError, match="No sender is allowed"):
        network.Receiver(tmp_path, ListenSettings(), "ONCODL")
    assert receiver.address == "127.0.0.1" and storescu(receiver.port, image.source.paths[0], title="STRANGER") != 0

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert storescu(receiver.port, image.source.paths[0]) != 0
    assert [path.name for path in (tmp_path / "in").rglob("*") if path.is_file()] == [".unfinished.part"]


def test_a_gap_is_waited_out_and_a_late_slice_makes_the_result_stale(listening, demo_folder, tmp_path):
    (receiver, watcher), slices = listening, sorted(demo_folder.iterdir())

    def after_sending(*paths):
        assert storescu(receiver.port, *paths) == 0
        wait_until(lambda: not receiver.unfinished_folders())
        return statuses(watcher)

    assert after_sending(*slices[:40], *slices[41:-1]) == ["waiting", "waiting"]
    assert after_sending(slices[40]) == ["ready"]
    assert after_sending(*slices[:3]) == []
    assert after_sending(slices[-1]) == ["stale", "ready"]
    (current,), (stale,) = tmp_path.glob("results/**/*.dcm"), tmp_path.glob("results/**/*.stale")
    assert independent_faults(current, demo_folder) == []
    with pytest.raises(OncoDLError, match="no DICOM file to send"):
        send_files([stale], "TPS@127.0.0.1:1", Settings(), unreviewed=True)


def test_nothing_starts_while_the_association_is_open_or_after_it_broke_off(listening, image, tmp_path):
    (receiver, watcher), scanner = listening, AE("SCANNER")
    scanner.add_requested_context(pydicom.uid.CTImageStorage)
    association = scanner.associate("127.0.0.1", receiver.port, ae_title="ONCODL")
    assert {association.send_c_store(path).Status for path in image.source.paths[:15]} == {0}
    assert statuses(watcher) == ["waiting"] and statuses(watcher) == []
    with closing(network.Receiver(tmp_path / "in", ListenSettings(port=0, accept_any_ae_title=True), "X")) as restarted:
        assert restarted.unfinished_folders() == receiver.unfinished_folders()
    association.abort()
    assert statuses(watcher) == []
    assert storescu(receiver.port, *image.source.paths) == 0
    assert wait_until(lambda: statuses(watcher)) == ["refused"]


def test_a_watched_folder_waits_for_quiet_follows_rules_and_remembers(image, tmp_path, monkeypatch):
    from OncoDLLib.workflow import watcher as module

    now_s = [0]
    monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": lambda: now_s[0]}))
    settings = Settings(
        listen=ListenSettings(quiet_seconds=30, rules=(Rule(modality="ct", description_contains="brain"),))
    )
    shutil.copytree(tmp_path / "CT", tmp_path / "watched")
    with closing(Watcher(tmp_path / "watched", tmp_path / "watched/results", settings)) as watcher:
        assert statuses(watcher) == ["waiting"]
        now_s[0] = 29
        assert statuses(watcher) == []
        now_s[0] = 31
        assert statuses(watcher) == ["ignored"]
    with closing(Watcher(tmp_path / "watched", tmp_path / "watched/results", settings)) as restarted:
        assert statuses(restarted) == []
        now_s[0] = 99
        assert statuses(restarted) == []
