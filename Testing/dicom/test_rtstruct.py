import io
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import ExplicitVRLittleEndian

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import parse_structure_set, read_structure_set
from OncoDLLib.dicom.rtstruct.writer import encode_structure_set
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.images import open_image
from Testing.support.data import dicom_case, independent_faults, independent_volumes_ml, program
from Testing.support.geometry import ball, grids, masks, phantom, seeds


def shell(image, name="Shell"):
    """A hollow ball with an island in its hole."""
    grid = image.volume.grid
    centre = grid.corners_mm().mean(0)
    return Structure(name, ball(grid, centre, 16) - ball(grid, centre, 10) | ball(grid, centre, 4))


def export(image, structures, folder, **options):
    return export_structures(image, structures, folder, ExportOptions(**options), reviewed=True)


@pytest.fixture(scope="module")
def clinical(planning_ct):
    found = read_structure_set(planning_ct.source.structure_sets[0].path)
    return [Structure(roi.name, found.mask(roi, planning_ct.source.series), roi.colour) for roi in found.rois]


def plastimatch_masks(rtstruct, images, out):
    command = ["convert", "--input", rtstruct, "--referenced-ct", images, "--xor-contours", "--output-prefix", out]
    subprocess.run([program("plastimatch"), *command, "--prefix-format", "mha"], check=True, capture_output=True)
    volumes = ((path.stem, read_image_file(path)) for path in out.iterdir())
    return {name: Mask.of(volume.grid, volume.voxels) for name, volume in volumes}


@settings(max_examples=15)
@given(st.data())
def test_any_mask_on_any_grid_passes_the_independent_check(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("case")
    image = phantom(folder / "CT", data.draw(grids()))
    mask = data.draw(masks(image.volume.grid))
    (path,) = export(image, [Structure("Noise", mask)], folder / "out", keyholes=data.draw(st.booleans())).files
    assert independent_faults(path, folder / "CT") == []
    assert independent_volumes_ml(path, folder / "CT")["Noise"] == pytest.approx(mask.volume_ml, rel=0.01)


def test_the_clinical_set_reads_as_plastimatch_reads_it(planning_ct, clinical, tmp_path):
    theirs = plastimatch_masks(
        planning_ct.source.structure_sets[0].path, planning_ct.source.paths[0].parent, tmp_path / "m"
    )
    assert len(clinical) == len(theirs) == 28
    for structure in clinical:
        # Keeping the cord's volume within 1 % costs more agreement than that: plastimatch's is 3.6 % too large.
        assert dice(structure.mask, theirs[structure.name]) > 0.98, structure.name


@pytest.mark.parametrize("keyholes", [False, True])
def test_28_real_structures_are_written_without_fault_or_loss(planning_ct, clinical, tmp_path, keyholes):
    images = planning_ct.source.paths[0].parent
    (path,) = export(planning_ct, clinical, tmp_path, keyholes=keyholes).files
    assert independent_faults(path, images) == []
    volumes_ml, theirs = independent_volumes_ml(path, images), plastimatch_masks(path, images, tmp_path / "masks")
    for structure in clinical:
        assert volumes_ml[structure.name] == pytest.approx(structure.mask.volume_ml, rel=0.01)
        assert dice(structure.mask, theirs[structure.name]) >= 0.99, structure.name


@pytest.mark.parametrize("case", ["rt-prostate-uneven-ihero", "rt-mim-oblique-mr", "ct-gantry-tilt"])
def test_uneven_oblique_and_tilted_series_export_without_fault(case, tmp_path):
    image = open_image(dicom_case(case))
    structure = shell(image)
    (path,) = export(image, [structure], tmp_path).files
    assert independent_faults(path, dicom_case(case)) == []
    assert independent_volumes_ml(path, dicom_case(case))["Shell"] == pytest.approx(structure.mask.volume_ml, rel=0.01)


def test_an_intricate_outline_still_fits_explicit_vr(tmp_path):
    grid = Grid.regular((3, 200, 200), (-1111.1234, -1111.1234, 1000.1234), np.eye(3)[::-1] * 0.9765)
    comb = np.indices(grid.shape)[2] % 4 < 2
    comb |= np.roll(comb, 1, 2) & (np.indices(grid.shape)[1] % 2 == 0)
    comb[:, 0] = True
    (path,) = export(phantom(tmp_path / "CT", grid), [Structure("Comb", Mask.of(grid, comb))], tmp_path).files
    contours = pydicom.dcmread(path).ROIContourSequence[0].ContourSequence
    assert 20000 < max(len(contour.get_item("ContourData").value) for contour in contours) <= 65534


def _rois(path):
    dataset = pydicom.dcmread(path, force=True)
    names = {roi.ROINumber: roi.ROIName for roi in dataset.StructureSetROISequence}
    return {
        (roi.ReferencedROINumber, names[roi.ReferencedROINumber]): [
            (contour.ContourGeometricType, contour.get_item("ContourData").value.strip())
            for contour in roi.get("ContourSequence", [])
        ]
        for roi in dataset.ROIContourSequence
    }


def test_a_copy_keeps_its_rois_repairs_its_headers_and_lists_what_it_inherits(planning_ct, clinical, tmp_path):
    original = planning_ct.source.structure_sets[0].path
    before = original.read_bytes()
    receipt = export(
        planning_ct, [replace(clinical[2], name="Added"), replace(clinical[2], name="brain")], tmp_path, add_to=original
    )
    old, new = _rois(original), _rois(receipt.files[0])
    assert original.read_bytes() == before
    assert {key: new[key] for key in old} == old
    assert [name for _, name in new.keys() - old.keys() if name.islower()] == ["brain^2"]
    assert len(independent_faults(original, dicom_case("rt-headneck-ihero"))) >= 2
    assert independent_faults(receipt.files[0], dicom_case("rt-headneck-ihero")) == ["no generation algorithm"]
    assert "Inherited fault, no generation algorithm: ptv54" in str(receipt) and "Repaired: PatientBirthDate" in str(
        receipt
    )
    copy, source = pydicom.dcmread(receipt.files[0]), pydicom.dcmread(original)
    assert (source.ApprovalStatus, copy.ApprovalStatus) == ("APPROVED", "UNAPPROVED") and "ReviewerName" not in copy
    assert (
        copy.SOPInstanceUID != source.SOPInstanceUID == copy.PredecessorStructureSetSequence[0].ReferencedSOPInstanceUID
    )


@pytest.mark.parametrize(
    "case", ["rt-prostate-uneven-ihero", "rt-mim-oblique-mr", "rt-pinnacle-4dlung-phase40", "pet-ct-mr-sts002/CT"]
)
def test_other_systems_sets_are_copied_with_no_fault_unlisted(case, tmp_path):
    folder = dicom_case(case.partition("/")[0]) / case.partition("/")[2]
    image = open_image(folder)
    original = image.source.structure_sets[0].path
    receipt = export(image, [shell(image)], tmp_path, add_to=original)
    assert _rois(original).items() <= _rois(receipt.files[0]).items()
    remaining = independent_faults(receipt.files[0], folder)
    assert set(remaining) <= set(independent_faults(original, folder))
    assert bool(remaining) == ("Inherited fault" in str(receipt)), remaining


def test_a_copy_of_an_explicit_vr_set_in_another_character_set(image, tmp_path):
    dataset = pydicom.dcmread(export(image, [shell(image)], tmp_path / "first").files[0])
    dataset.decode()
    dataset.SpecificCharacterSet, dataset.StructureSetROISequence[0].ROIName = "ISO_IR 192", "Rückenmark"
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(tmp_path / "explicit.dcm", implicit_vr=False, little_endian=True)
    (path,) = export(image, [shell(image)], tmp_path / "second", add_to=tmp_path / "explicit.dcm").files
    assert [roi.name for roi in read_structure_set(path).rois] == ["Rückenmark", "Shell"]
    assert b"ISO_IR 100" in path.read_bytes() and independent_faults(path, tmp_path / "CT") == []


@pytest.mark.parametrize(("name", "is_latin"), [("Müller^Zoë", True), ("山田^太郎", False)])
def test_patient_names_survive_in_any_script(tmp_path, name, is_latin):
    image = phantom(tmp_path / "CT", patient=Patient(name, "../../x"))
    receipt = export(image, [shell(image)], tmp_path / "out")
    assert receipt.files[0].parent == tmp_path / "out"
    assert pydicom.dcmread(receipt.files[0]).PatientName == name
    assert ("outside Latin-1" in str(receipt)) != is_latin


def test_another_patients_or_frames_set_is_refused(image, tmp_path):
    for patient, message in ((Patient("Other", "P-2"), "belongs to Other"), (image.source.patient, "another frame")):
        other = phantom(tmp_path / patient.id, patient=patient)
        (theirs,) = export(other, [shell(other)], tmp_path / patient.id).files
        with pytest.raises(OncoDLError, match=message):
            export(image, [shell(image)], tmp_path / "out", add_to=theirs)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("names", [["a\\b"], ["x" * 65], [" "], ["Eye", "EYE"], []])
def test_names_that_dicom_cannot_hold_are_refused(image, names):
    with pytest.raises(OncoDLError):
        encode_structure_set(image.source.series, [shell(image, name) for name in names], "Label")


def test_images_without_a_frame_of_reference_are_refused(image, tmp_path):
    for path in image.source.paths:
        dataset = pydicom.dcmread(path)
        del dataset.FrameOfReferenceUID
        dataset.save_as(path)
    with pytest.raises(OncoDLError, match="frame of reference"):
        export(open_image(tmp_path), [shell(image)], tmp_path)


@pytest.fixture(scope="module")
def small_set(tmp_path_factory):
    image = phantom(tmp_path_factory.mktemp("CT"))
    return image.source.series, encode_structure_set(image.source.series, [shell(image)], "Label").contents


@given(st.floats(0, 0.995))
def test_a_truncated_set_is_refused(small_set, fraction):
    contents = small_set[1]
    with pytest.raises(OncoDLError):
        parse_structure_set(contents[: int(len(contents) * fraction)], "cut.dcm")


@settings(max_examples=300)
@given(seeds)
def test_a_corrupted_set_gives_masks_or_a_refusal(small_set, seed):
    series, contents = small_set[0], np.frombuffer(small_set[1], np.uint8).copy()
    random = np.random.default_rng(seed)
    contents[random.integers(len(contents), size=3)] = random.choice(list(b"\0\xff\\-.e9 n#"), 3)
    try:
        found = parse_structure_set(contents.tobytes(), "fuzzed.dcm")
        assert all(found.mask(roi, series).grid is series.grid for roi in found.rois)
    except OncoDLError as refusal:
        assert str(refusal).endswith(".")


def test_pydicom_reads_the_contours_that_we_encode_ourselves(small_set):
    series, contents = small_set
    contour = pydicom.dcmread(io.BytesIO(contents)).ROIContourSequence[0].ContourSequence[0]
    (referenced,) = (
        one for one in series.slices if one.uid == contour.ContourImageSequence[0].ReferencedSOPInstanceUID
    )
    assert len(contour.ContourData) == 3 * contour.NumberOfContourPoints
    assert set(contour.ContourData[2::3]) == {referenced.position_mm[2]}
