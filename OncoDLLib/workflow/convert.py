"""DICOM series and their structure sets to NIfTI."""

from collections.abc import Iterator
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import safe_name
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import Receipt, export_masks
from OncoDLLib.workflow.images import choose_source, find_sources


def convert_to_nifti(path: Path, out: Path, *, series: str | None = None) -> Iterator[Receipt]:
    """Writes out/<series>/image.nii.gz and out/<series>/masks/<ROI>.nii.gz."""
    for source in [choose_source(path, series=series)] if series else find_sources(path):
        if source.series is None:
            raise OncoDLError(f"{path.name} is already an image file. Give a DICOM folder.")
        image, structures, notes = source.load(), [], []
        for found in source.structure_sets:
            structure_set = read_structure_set(found.path)
            for roi in structure_set.rois:
                try:
                    if len(roi.polygons):
                        structures.append(Structure(roi.name, structure_set.mask(roi, source.series)))
                    else:
                        notes.append(f"Left out: {roi.name} (no closed contours).")
                except OncoDLError as error:
                    notes.append(f"Left out: {error}")
        folder = out / safe_name(f"{source.modality}_{source.key}")
        scan = {folder / "image.nii.gz": encode_nifti(RegularView(image.volume.grid).image(image.volume))}
        receipt = export_masks(image, structures, folder / "masks", scan)
        yield Receipt(receipt.source, [folder], receipt.volumes_ml, receipt.notes + notes)
