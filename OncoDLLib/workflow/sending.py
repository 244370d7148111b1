"""Sending files to a planning system."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileDataset
from pydicom.uid import DeflatedExplicitVRLittleEndian

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import PART_SUFFIX
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom import network
from OncoDLLib.dicom.headers import code, patient_of, read_header, text
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.scan import DAMAGED, scan_files
from OncoDLLib.workflow.export import Receipt
from OncoDLLib.workflow.settings import Settings
from OncoDLLib.workflow.synthetic import refuse_unless_allowed

STALE_SUFFIX = ".stale"
_UNDEFINED_LENGTH = 0xFFFFFFFF
# A receiver needs what an object refers to before the object itself. Images come first of all.
_ORDER = {"REG": 1, "RTSTRUCT": 2, "SEG": 2, "RTPLAN": 3, "RTDOSE": 4}


def check_connection(to: str, settings: Settings) -> str:
    """The line to show when the destination answers an echo."""
    destination = settings.destination(to)
    network.echo(destination, settings.ae_title)
    return f"{destination} answers."


def send_files(
    paths: Sequence[Path], to: str, settings: Settings, *, unreviewed: bool = False, progress: Progress = no_progress
) -> Receipt:
    """Everything is checked before anything is sent. Files that are not DICOM, and stale results, are passed over."""
    destination = settings.destination(to)
    paths = [path for path in paths if path.suffix not in (STALE_SUFFIX, PART_SUFFIX)]
    contents = scan_files(paths)
    for path in contents.passed_over.get(DAMAGED, []):
        raise OncoDLError(f"{path} is {DAMAGED}, so nothing was sent.")
    for found in contents.structure_sets:
        refuse_unless_allowed(roi.name for roi in read_structure_set(found.path).rois)  # reading refuses one cut short
    headers = [header for header in map(read_header, paths) if header and code(header, "Modality")]
    if not headers:
        raise OncoDLError("There is no DICOM file to send.")
    for header in filter(_is_cut_short, headers):
        raise OncoDLError(f"{header.filename!s} is cut short, so nothing was sent.")
    for header in [] if unreviewed else filter(_is_unreviewed, headers):
        raise OncoDLError(
            f"Nobody has reviewed {Path(str(header.filename)).name}, so nothing was sent. "
            "Review and export it, or add --unreviewed."
        )
    headers.sort(key=lambda header: _ORDER.get(code(header, "Modality"), 0))
    warnings = network.store(headers, destination, settings.ae_title, progress)
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(code(one, "Modality") for one in headers).items())
    patients = "; ".join(dict.fromkeys(str(patient_of(header)) for header in headers))
    return Receipt(
        patients, [], {}, [f"{destination} confirmed {kinds} at {datetime.now():%Y-%m-%d %H:%M:%S}.", *warnings]
    )


def _is_cut_short(header: FileDataset) -> bool:
    """It would be sent as a well-formed file with too few pixels."""
    pixels = header.get_item("PixelData", keep_deferred=True)
    if not isinstance(pixels, RawDataElement) or pixels.length == _UNDEFINED_LENGTH:
        return False
    is_deflated = code(header.file_meta, "TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
    return not is_deflated and pixels.value_tell + pixels.length > Path(str(header.filename)).stat().st_size


def _is_unreviewed(header: FileDataset) -> bool:
    return UNREVIEWED_LABEL in (text(header, "StructureSetLabel"), text(header, "ContentLabel"))
