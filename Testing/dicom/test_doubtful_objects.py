"""Objects that are valid, and would still give a wrong result if taken at their word."""

import copy
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.registration import RegistrationFile
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.fusion import known_alignment
from OncoDLLib.workflow.images import find_sources, open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.sending import send_files
from OncoDLLib.workflow.settings import Settings
from OncoDLLib.workflow.transfer import take_in, transfer_structures
from Testing.support.data import dicom_case
from Testing.support.files import rewrite


def test_a_registration_that_divides_a_frame_is_not_used():
    sources = [one for one in find_sources(dicom_case("rt-eclipse-holes-reg")) if one.modality == "CT"]
    dataset = pydicom.dcmread(path := sources[0].registrations[0].path)
    dataset.RegistrationSequence.append(shifted := copy.deepcopy(dataset.RegistrationSequence[0]))
    matrix = np.eye(4) + 10 * np.eye(4, k=3)
    shifted.MatrixRegistrationSequence[0].MatrixSequence[0].FrameOfReferenceTransformationMatrix = [*matrix.flat]
    assert known_alignment(*sources).approved
    sources = [replace(one, registrations=[RegistrationFile.of(dataset, path)]) for one in sources]
    (divided,) = (one for one in sources if one.series.frame_uid == shifted.FrameOfReferenceUID)
    assert known_alignment(*sources) is None and not known_alignment(divided, divided).approved


def test_contours_of_another_phase_say_so(review, tmp_path):
    (path,) = export_structures(review.image, [review.structure("Hippocampus_L")], tmp_path, reviewed=True).files
    review.close()
    for file in review.image.source.paths:
        rewrite(file, SeriesInstanceUID="1.2.3")
    with Review(phase := open_image(tmp_path / "CT")) as other:
        take_in(other, found := read_structure_set(path), found.rois)
        assert "another series" in other.flags[-1] and "another series" in transfer_structures(path, [], phase)[1][0]


def test_an_image_that_is_cut_short_is_not_sent(image):
    (path := image.source.paths[0]).write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OncoDLError, match="cut short"):
        send_files([path], "TPS@127.0.0.1:1", Settings())


def test_a_segmentation_keeps_any_alphabet(review, tmp_path):
    structure = replace(review.structure("Hippocampus_L"), name="Гиппокамп")
    (path,) = export_structures(review.image, [structure], tmp_path, ExportOptions("seg"), reviewed=True).files
    assert pydicom.dcmread(path).SegmentSequence[0].SegmentLabel == structure.name
