"""One slice's pixels, in the units of its modality."""

import warnings
from pathlib import Path

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.filereader import dcmread, read_file_meta_info
from pydicom.pixels import pixel_array
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.slices import Slice

_PLAIN_SYNTAXES = ("", ImplicitVRLittleEndian, ExplicitVRLittleEndian)
_INT16 = np.iinfo(np.int16)


def read_pixels(one: Slice) -> np.ndarray:
    """int16 where the rescaled values fit it exactly, else float32."""
    try:
        is_plain = code(one.header.file_meta, "TransferSyntaxUID") in _PLAIN_SYNTAXES
        stored = _read_directly(one) if is_plain else decode_frame(one.path, one.frame or 0).reshape(one.shape)
        slope, intercept = one.rescale
    except OSError:
        raise
    except Exception as error:  # the decoders raise many types
        raise OncoDLError(
            f"The pixels of {one.path} are cut short or cannot be decoded. Copy the series again."
        ) from error
    if stored.dtype.kind != "f" and slope == 1 and intercept.is_integer() and abs(intercept) <= _INT16.max:
        lowest, highest = int(stored.min()) + intercept, int(stored.max()) + intercept
        if lowest >= _INT16.min and highest <= _INT16.max:
            return np.add(stored, np.int16(intercept), dtype=np.int16, casting="unsafe")
    return stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def decode_frame(path: Path, frame: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        # Given a path, pydicom reads only that frame, but it cannot seek in a deflated file.
        is_deflated = read_file_meta_info(path).TransferSyntaxUID == DeflatedExplicitVRLittleEndian
        return pixel_array(dcmread(path) if is_deflated else path, index=frame)


def _read_directly(one: Slice) -> np.ndarray:
    """Uncompressed pixels, from the offset that the header scan found: half the time of parsing the file again."""
    header = one.header
    element = header.get_item("PixelData", keep_deferred=True)
    dtype = np.dtype(f"<{'i' if header.PixelRepresentation else 'u'}{header.BitsAllocated // 8}")
    count, frames = one.shape[0] * one.shape[1], int(code(header, "NumberOfFrames") or 1)
    if not isinstance(element, RawDataElement) or not 0 <= element.length - frames * count * dtype.itemsize <= 1:
        raise ValueError("the pixel data's length does not fit the header")
    stored = np.fromfile(one.path, dtype, count, offset=element.value_tell + (one.frame or 0) * count * dtype.itemsize)
    if unused_bits := header.BitsAllocated - header.BitsStored:
        # They may hold overlays; the shift back also extends the sign (PS3.5 8.1.1).
        stored <<= unused_bits
        stored >>= unused_bits
    return stored.reshape(one.shape)
