"""Series loading and structure sets, beside SimpleITK, plastimatch and rt-utils."""

import contextlib
import importlib.util
import io
import subprocess

import numpy as np
import SimpleITK as sitk

from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.rtstruct.writer import encode_structure_set
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import choose_source, open_image
from Testing.benchmarks.timing import compare
from Testing.support.data import dicom_case, program


def run(scratch, options):
    case = dicom_case("rt-headneck-ihero")
    for folder in (case / "CT", dicom_case("rt-ct-mr-pet-reg-ihero") / "CT", dicom_case("ct-gantry-tilt")):
        _loading(folder)
    image = open_image(case)
    rtstruct = image.source.structure_sets[0].path

    def read():
        series, found = choose_source(case / "CT").series, read_structure_set(rtstruct)
        return [Structure(roi.name, found.mask(roi, series)) for roi in found.rois]

    plastimatch = [program("plastimatch"), "convert", "--input", rtstruct, "--referenced-ct", case / "CT"]
    plastimatch += ["--xor-contours", "--output-ss-img", scratch / "packed.nrrd"]
    compare(
        "Read 28 structures as masks, the CT's headers included",
        {"OncoDL": read, "plastimatch": lambda: subprocess.run(plastimatch, check=True, capture_output=True)},
    )
    _writing(image, read(), scratch)


def _loading(folder):
    compare(
        f"Load {len(list(folder.iterdir()))} slices",
        {
            "OncoDL": lambda: open_image(folder),
            "SimpleITK": lambda: sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))),
        },
    )


def _writing(image, structures, scratch):
    series = image.source.series
    contenders = {
        "OncoDL": lambda: (scratch / "ours.dcm").write_bytes(encode_structure_set(series, structures, "x").contents),
        "OncoDL, read back and checked": lambda: export_structures(image, structures, scratch, reviewed=False),
    }
    if importlib.util.find_spec("rt_utils"):
        from rt_utils import RTStructBuilder

        whole_masks = {one.name: np.moveaxis(one.mask.full(), 0, -1) for one in structures}

        def rt_utils():
            builder = RTStructBuilder.create_new(str(series.paths[0].parent))
            with contextlib.redirect_stdout(io.StringIO()):
                for name, mask in whole_masks.items():
                    builder.add_roi(mask=mask, name=name)
                builder.save(str(scratch / "theirs.dcm"))

        contenders["rt-utils"] = rt_utils
    compare("Write 28 structures", contenders, rounds=5)
