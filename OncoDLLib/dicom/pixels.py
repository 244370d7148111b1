"""One slice's pixels, in the units of its modality."""

from pathlib import Path

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileDataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import code

_PLAIN_SYNTAXES = ("", ImplicitVRLittleEndian, ExplicitVRLittleEndian)
_INT16 = np.iinfo(np.int16)


def read_pixels(header: FileDataset) -> np.ndarray:
    """int16 where the rescaled values fit it exactly, else float32."""
    path = Path(str(header.filename))
    if code(header.file_meta, "TransferSyntaxUID") in _PLAIN_SYNTAXES and header.BitsAllocated in (8, 16, 32):
        stored = _stored_values(header, path)
        slope, intercept = float(code(header, "RescaleSlope") or 1), float(code(header, "RescaleIntercept") or 0)
    else:
        stored, slope, intercept = _decoded_and_rescaled(path), 1.0, 0.0
    if stored.dtype.kind != "f" and slope == 1 and intercept.is_integer() and abs(intercept) <= _INT16.max:
        lowest, highest = int(stored.min()) + intercept, int(stored.max()) + intercept
        if lowest >= _INT16.min and highest <= _INT16.max:
            return np.add(stored, np.int16(intercept), dtype=np.int16, casting="unsafe")
    return stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _stored_values(header: FileDataset, path: Path) -> np.ndarray:
    element = header.get_item("PixelData", keep_deferred=True)
    dtype = np.dtype(f"<{'i' if header.PixelRepresentation else 'u'}{header.BitsAllocated // 8}")
    count = header.Rows * header.Columns
    if not isinstance(element, RawDataElement) or not 0 <= element.length - count * dtype.itemsize <= 1:
        raise _damaged(path)
    stored = np.fromfile(path, dtype, count, offset=element.value_tell)
    if stored.size < count:
        raise _damaged(path)
    if unused_bits := header.BitsAllocated - header.BitsStored:
        # They may hold overlays; the shift back also extends the sign (PS3.5 8.1.1).
        stored <<= unused_bits
        stored >>= unused_bits
    return stored.reshape(header.Rows, header.Columns)


def _decoded_and_rescaled(path: Path) -> np.ndarray:
    # SimpleITK carries every common codec, and Slicer already bundles it.
    import SimpleITK as sitk

    try:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))[0]
    except RuntimeError as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> OncoDLError:
    return OncoDLError(f"The pixels of {path} are cut short or cannot be decoded. Copy the series again.")
