"""Sending to, and receiving from, other DICOM systems. Importing this loads pynetdicom."""

from __future__ import annotations

import hashlib
import logging
import ssl
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom.uid import (
    AllTransferSyntaxes,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import PART_SUFFIX, safe_name, write_new_files
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.peers import Destination, ListenSettings, Tls

_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_WARNINGS = {
    0xB000: "it changed some values",
    0xB006: "it discarded some values",
    0xB007: "it doubts the object's class",
}
_CONNECT_TIMEOUT_S, _ANSWER_TIMEOUT_S = 10, 60
# On disk, so that a listener that was killed does not take half a series for whole.
_UNFINISHED = f".unfinished{PART_SUFFIX}"

logging.getLogger("pynetdicom").propagate = False  # its messages quote UIDs, and Slicer keeps every log


def echo(destination: Destination, our_ae_title: str) -> None:
    with _association(destination, our_ae_title, [(Verification, ImplicitVRLittleEndian)]) as association:
        if association.send_c_echo().get("Status") != _SUCCESS:
            raise OncoDLError(f"{destination} did not answer the echo.")


def store(
    headers: Sequence[pydicom.FileDataset],
    destination: Destination,
    our_ae_title: str,
    progress: Progress = no_progress,
) -> list[str]:
    """Send the files in order, and stop at the first that is not confirmed. Returns the receiver's warnings."""
    contexts = {
        (code(header, "SOPClassUID"), syntax)
        for header in headers
        for syntax in (code(header.file_meta, "TransferSyntaxUID") or ImplicitVRLittleEndian, ImplicitVRLittleEndian)
    }
    notes = []
    with (
        _association(destination, our_ae_title, sorted(contexts)) as association,
        warnings.catch_warnings(action="ignore"),
    ):
        for done, header in enumerate(headers):
            progress(done / len(headers), "Sending")
            dataset, name = pydicom.dcmread(header.filename, force=True), Path(str(header.filename)).name  # type: ignore[arg-type]
            dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
            try:
                status = association.send_c_store(dataset).get("Status")
                cause = "the connection was lost" if status is None else f"it answered with status 0x{status:04X}"
            except (ValueError, AttributeError):
                status, cause = None, "it does not take this kind of object, or this compression"
            except RuntimeError:
                status, cause = None, "the connection was lost"
            if status in _WARNINGS:
                notes.append(f"{name} was stored, but {_WARNINGS[status]}.")
            elif status != _SUCCESS:
                raise OncoDLError(
                    f"{destination} did not confirm {name}: {cause}. {done} of {len(headers)} files arrived."
                )
    return notes


@contextmanager
def _association(
    destination: Destination, our_ae_title: str, contexts: Sequence[tuple[str, str]]
) -> Iterator[Association]:
    entity = AE(our_ae_title)
    entity.connection_timeout = entity.acse_timeout = _CONNECT_TIMEOUT_S
    entity.dimse_timeout = entity.network_timeout = _ANSWER_TIMEOUT_S
    for sop_class, syntax in contexts:
        entity.add_requested_context(sop_class, syntax)
    tls = (_tls_context(destination.tls, ssl.Purpose.SERVER_AUTH), destination.host) if destination.tls else None
    try:
        association = entity.associate(destination.host, destination.port, ae_title=destination.ae_title, tls_args=tls)
    except OSError as error:
        raise OncoDLError(f"{destination} cannot be reached: {error.strerror}.") from error
    if association.is_rejected:
        raise OncoDLError(
            f"{destination} refused the connection. Check its AE title, and that it knows {our_ae_title}."
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise OncoDLError(f"{destination} does not take these kinds of object.")
    if not association.is_established:
        raise OncoDLError(
            f"{destination} cannot be reached. Check its address and port{' and TLS certificates' * bool(tls)}."
        )
    try:
        yield association
    except BaseException:
        association.abort()  # so that the receiver knows the transfer is incomplete
        raise
    association.release()


def _tls_context(tls: Tls, purpose: ssl.Purpose) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=tls.ca_file)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.private_key)
    except OSError as error:
        raise OncoDLError(f"The TLS files in the site settings cannot be used: {error}") from error
    if tls.ca_file:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class Receiver:
    """A storage server. Each object is on disk, in a folder for its series, before it is confirmed."""

    def __init__(self, inbox: Path, settings: ListenSettings, our_ae_title: str) -> None:
        if not (settings.allowed_ae_titles or settings.accept_any_ae_title):
            raise OncoDLError("No sender is allowed. Add --allow AE_TITLE, or allowed_ae_titles to the site settings.")
        self._inbox = inbox.resolve()
        self._lock = threading.Lock()
        self._arriving: dict[Association, set[Path]] = {}
        self._interrupted = {mark.parent for mark in self._inbox.glob(f"*/{_UNFINISHED}")}
        self._entity = entity = AE(our_ae_title)
        entity.require_called_aet = True
        entity.require_calling_aet = [] if settings.accept_any_ae_title else list(settings.allowed_ae_titles)
        entity.network_timeout = _ANSWER_TIMEOUT_S
        syntaxes = [syntax for syntax in AllTransferSyntaxes if syntax != DeflatedExplicitVRLittleEndian]
        for sop_class in (Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)):
            entity.add_supported_context(str(sop_class), [ExplicitVRLittleEndian, *syntaxes])
        handlers: Any = [(evt.EVT_C_STORE, self._store), (evt.EVT_RELEASED, self._end), (evt.EVT_ABORTED, self._end)]
        tls = _tls_context(settings.tls, ssl.Purpose.CLIENT_AUTH) if settings.tls else None
        try:
            server = entity.start_server((settings.address, settings.port), False, tls, handlers)
        except OSError as error:
            raise OncoDLError(f"Cannot listen on {settings.address} port {settings.port}: {error.strerror}.") from error
        assert server
        self.address, self.port = server.server_address[:2]

    def unfinished_folders(self) -> set[Path]:
        """Series that are still arriving, or whose last transfer broke off."""
        with self._lock:
            return self._interrupted.union(*self._arriving.values())

    def close(self) -> None:
        self._entity.shutdown()

    def _store(self, event: evt.Event) -> int:
        try:
            folder = self._inbox / safe_name(code(event.dataset, "SeriesInstanceUID"))
            contents = event.encoded_dataset()
        except Exception:  # pydicom raises many types on damaged data
            return _CANNOT_UNDERSTAND
        with self._lock:
            self._arriving.setdefault(event.assoc, set()).add(folder)
        # Named by its contents too: a repeat changes nothing, and a different object never replaces one.
        digest = hashlib.sha256(event.encoded_dataset(include_meta=False)).hexdigest()[:12]
        path = folder / f"{safe_name(code(event.dataset, 'SOPInstanceUID'))}_{digest}.dcm"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _UNFINISHED).touch()
            if not path.exists():
                write_new_files({path: contents})
        except (OSError, OncoDLError):
            with self._lock:
                self._arriving[event.assoc].discard(folder)
                self._interrupted.add(folder)
            return _OUT_OF_RESOURCES
        return _SUCCESS

    def _end(self, event: evt.Event) -> None:
        with self._lock:
            folders = self._arriving.pop(event.assoc, set())
            if event.event != evt.EVT_RELEASED:
                self._interrupted |= folders
                return
            self._interrupted -= folders
            for folder in folders.difference(*self._arriving.values()):
                (folder / _UNFINISHED).unlink(missing_ok=True)
