"""Structures as one Slicer segmentation or one DICOM SEG object."""

import io
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from OncoDLLib import __version__
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask, box_at, box_start, enclosing_box
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom import identity
from OncoDLLib.dicom.series import Series


def encode_seg_nrrd(structures: Sequence[Structure]) -> bytes:
    """Slicer's .seg.nrrd, with a layer for each structure so that they may overlap."""
    import SimpleITK as sitk

    view = RegularView(structures[0].mask.grid)
    masks = [view.mask(structure.mask) for structure in structures]
    box, steps = enclosing_box(*masks), view.grid.mean_steps_mm[::-1]
    layers = np.stack([mask.within(box) for mask in masks], -1).view(np.uint8)
    image = sitk.GetImageFromArray(layers if len(masks) > 1 else layers[..., 0], isVector=len(masks) > 1)
    spacing_mm = np.linalg.norm(steps, axis=1)
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection((steps / spacing_mm[:, None]).T.ravel().tolist())
    image.SetOrigin(view.grid.to_patient(box_start(box)).tolist())
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    for layer, structure in enumerate(structures):
        fields = {
            "ID": f"Segment_{layer + 1}",
            "Name": structure.name,
            "Color": " ".join(f"{channel / 255:.4f}" for channel in structure.colour),
            "Extent": " ".join(f"0 {size - 1}" for size in layers.shape[2::-1]),
            "Layer": str(layer),
            "LabelValue": "1",
        }
        for field, value in fields.items():
            image.SetMetaData(f"Segment{layer}_{field}", value)
    # ITK writes only to files, and on a full disk may write half and say nothing. Masks name no patient.
    with tempfile.TemporaryDirectory() as folder, suppress(RuntimeError):
        sitk.WriteImage(image, str(path := Path(folder, "masks.nrrd")), useCompression=True)
        if sitk.Hash(sitk.ReadImage(str(path))) == sitk.Hash(image):
            return path.read_bytes()
    raise OncoDLError(f"The segmentation could not be written in {tempfile.gettempdir()}. Is that disk full?")


def encode_dicom_seg(series: Series, structures: Sequence[Structure], label: str) -> bytes:
    import highdicom
    import pydicom
    from pydicom.sr.codedict import codes

    if series.slices[0].frame is not None:
        raise OncoDLError("DICOM SEG is written only on single-frame series. Export an RTSTRUCT instead.")
    series.refuse_if_replaced()
    box = enclosing_box(*(structure.mask for structure in structures))
    whole_slices = box_at((box[0].start, 0, 0), (box[0].stop - box[0].start, *series.grid.shape[1:]))
    masks: list[Mask] = [structure.mask for structure in structures]
    algorithm = highdicom.AlgorithmIdentificationSequence("OncoDL", codes.DCM.ArtificialIntelligence, __version__)
    with warnings.catch_warnings(action="ignore"):
        sources = [pydicom.dcmread(path, stop_before_pixels=True, force=True) for path in series.paths[box[0]]]
        for source in sources:
            for keyword in identity.COPIED_FROM_IMAGES:  # highdicom requires them, and anonymisers drop some
                source.setdefault(keyword, None)
        try:
            descriptions = [
                highdicom.seg.SegmentDescription(
                    segment_number=number,
                    segment_label=structure.name,
                    segmented_property_category=codes.SCT.AnatomicalStructure,
                    segmented_property_type=codes.SCT.Tissue,
                    algorithm_type=structure.algorithm,
                    algorithm_identification=None if structure.algorithm == "MANUAL" else algorithm,
                    display_color=highdicom.color.CIELabColor.from_rgb(*structure.colour),
                )
                for number, structure in enumerate(structures, 1)
            ]
            for description, structure in zip(descriptions, structures, strict=True):
                description.SegmentDescription = structure.description[:1024]
            segmentation = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=np.stack([mask.within(whole_slices) for mask in masks], -1),
                segmentation_type="BINARY",
                segment_descriptions=descriptions,
                series_instance_uid=identity.new_uid(),
                series_number=902,
                sop_instance_uid=identity.new_uid(),
                instance_number=1,
                manufacturer="OncoDL",
                manufacturer_model_name="OncoDL",
                software_versions=__version__,
                device_serial_number="0",
                content_label=label.upper(),
                series_description=label,
                specific_character_set="ISO_IR 192",
            )
        except (AttributeError, ValueError) as error:
            raise OncoDLError(f"These images cannot carry a DICOM SEG: {error}") from error
        segmentation.save_as(file := io.BytesIO())
    return file.getvalue()
