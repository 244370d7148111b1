"""Each kind of object, against the known answers of the real cases."""

import shutil
import subprocess
import zipfile
import zlib

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.fileset import FileSet
from pydicom.uid import DeflatedExplicitVRLittleEndian, EnhancedCTImageStorage, RLELossless, generate_uid

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.identity import item
from OncoDLLib.dicom.pixels import decode_frame
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import contents_meant_by, find_sources, open_image
from Testing.support.data import dicom_case, independent_faults, program
from Testing.support.files import rewrite
from Testing.support.geometry import ball


@pytest.mark.parametrize(
    ("case", "maxima_gy"),
    [
        ("rt-prostate-uneven-ihero", [124.01]),
        ("rt-ct-mr-pet-reg-ihero/RTDOSE", [19.696]),
        ("rt-eclipse-holes-reg", [23.231, 21.712, 24.153]),
        ("rt-raystation-proton", [2.2102]),
        ("dose-odd-grids/RD.TBB_feet_in_supine.dcm", [1.6219]),
    ],
)
def test_dose_maxima(case, maxima_gy):
    name, _, inner = case.partition("/")
    doses = [source.load() for source in find_sources(dicom_case(name) / inner) if source.modality == "RTDOSE"]
    assert [dose.volume.voxels.max() for dose in doses] == pytest.approx(maxima_gy, rel=1e-4)
    assert {dose.unit for dose in doses} == {"Gy"}
    assert any("effective" in note for note in doses[0].notes) == (case == "rt-raystation-proton")


@pytest.mark.parametrize("path", ["RD.TBB_feet_in_supine.dcm", "rtdose_non_square_pixels.dcm"])
def test_odd_dose_grids_follow_the_standards_formula(path):
    dataset = pydicom.dcmread(dicom_case("dose-odd-grids") / path, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    frame, row, column = np.unravel_index(dataset.pixel_array.argmax(), dataset.pixel_array.shape)
    across, down = np.reshape(dataset.ImageOrientationPatient, (2, 3))
    expected_mm = dataset.ImagePositionPatient + np.cross(across, down) * dataset.GridFrameOffsetVector[frame]
    expected_mm += down * row * dataset.PixelSpacing[0] + across * column * dataset.PixelSpacing[1]
    volume = open_image(dicom_case("dose-odd-grids") / path).volume
    index = volume.grid.to_index(expected_mm)
    assert (
        np.allclose(index, index.round(), atol=1e-3)
        and volume.voxels[tuple(index.round().astype(int))] == volume.voxels.max()
    )


def test_uneven_dose_frames_lie_on_the_cts_slices():
    ct, dose = (open_image(dicom_case("rt-prostate-uneven-ihero"), modality=kind) for kind in ("CT", "RTDOSE"))
    assert np.allclose(ct.volume.grid.levels_mm, dose.volume.grid.levels_mm)


def test_the_breast_boost_matches_its_planning_systems_volumes_and_means():
    dose, found = (
        open_image(dicom_case("rt-breast-dvh")).volume,
        read_structure_set(dicom_case("rt-breast-dvh") / "rtss.dcm"),
    )
    masks = {roi.name: roi.mask(dose.grid) for roi in found.rois}
    assert masks["Areola"].is_empty
    for name, (volume_ml, mean_gy) in {
        "Breast": (396.23, 5.61),
        "Heart": (437.46, 0.65),
        "Lt Lung": (2008.95, 0.91),
    }.items():
        assert masks[name].volume_ml == pytest.approx(volume_ml, rel=0.02)
        assert dose.voxels[masks[name].full()].mean() == pytest.approx(mean_gy, rel=0.03)


def test_spect_frames_run_against_the_normal_when_the_spacing_is_negative():
    volume = open_image(dicom_case("nm-jaszczak")).volume
    dataset = pydicom.dcmread(dicom_case("nm-jaszczak") / "Jaszack.dcm")
    assert np.array_equal(volume.voxels[::-1], dataset.pixel_array)
    assert volume.grid.origins_mm[[-1, 0], 2] == pytest.approx([-165.2, -165.2 - 44 * 4.13], abs=0.01)


def test_multi_frame_files_decode_in_every_encoding_and_are_refused_without_geometry():
    folder = dicom_case("encodings") / "pydicom-data"
    assert [sum(int(decode_frame(path, n).sum()) for n in range(10)) for path in folder.glob("emri*")] == [4493276] * 5
    for path in (folder / "emri_small.dcm", dicom_case("lung-4d-crop") / "image4.dcm"):
        with pytest.raises(OncoDLError, match=r"no position in the patient|not used"):
            open_image(path)
    ours, theirs = (
        open_image(folder / "eCT_Supplemental.dcm").volume,
        sitk.ReadImage(str(folder / "eCT_Supplemental.dcm")),
    )
    assert np.array_equal(np.sort(ours.voxels, axis=0), np.sort(sitk.GetArrayViewFromImage(theirs), axis=0))


@pytest.mark.parametrize("compressed", [False, True])
def test_an_enhanced_ct_with_shuffled_frames_and_their_own_rescales(image, tmp_path, compressed):
    dataset, order = pydicom.dcmread(image.source.paths[0]), np.random.default_rng(0).permutation(20)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=dataset.pop("ImageOrientationPatient").value)],
            PixelMeasuresSequence=[item(PixelSpacing=dataset.pop("PixelSpacing").value)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=image.volume.grid.origins_mm[k].tolist())],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=int(k))],
        )
        for k in order
    ]
    dataset.SOPClassUID = EnhancedCTImageStorage
    dataset.set_pixel_data((image.volume.voxels[order] - order[:, None, None]).astype(np.int16), "MONOCHROME2", 16)
    if compressed:
        dataset.compress(RLELossless)
    dataset.save_as(tmp_path / "enhanced")
    enhanced = open_image(tmp_path / "enhanced")
    assert enhanced.volume.grid.matches(image.volume.grid) and np.array_equal(
        enhanced.volume.voxels, image.volume.voxels
    )

    structure = Structure("Ball", ball(enhanced.volume.grid, (0, 0, 1), 1.5))
    (path,) = export_structures(enhanced, [structure], tmp_path, reviewed=True).files
    (contour,) = pydicom.dcmread(path).ROIContourSequence[0].ContourSequence
    assert order[contour.ContourImageSequence[0].ReferencedFrameNumber - 1] == structure.mask.start[0]


@pytest.mark.parametrize(
    "tool", [["dcmcjpeg"], ["dcmcjpls"], ["dcmconv", "+tb"], ["dcmconv", "+td"], ["dcmconv", "-F", "+ti"]]
)
def test_series_recoded_by_dcmtk_are_the_same_image(image, tmp_path, tool):
    for path in image.source.paths:
        subprocess.run([program(tool[0]), *tool[1:], path, tmp_path / path.stem], check=True)
    shutil.rmtree(tmp_path / "CT")
    assert open_image(tmp_path).fingerprint == image.fingerprint


def test_a_dicomdir_and_a_zip_open_like_the_folder(image, tmp_path):
    disc = FileSet()
    for path in image.source.paths:
        disc.add(path)
    disc.write(tmp_path / "disc")
    with zipfile.ZipFile(tmp_path / "Export.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in image.source.paths:
            archive.write(path, f"../../outside/{path.name}")
        archive.writestr("__MACOSX/._CT0001.dcm", b"\0\5\26\7")
    for path in (tmp_path / "disc/DICOMDIR", tmp_path / "Export.ZIP"):
        opened = open_image(path)
        assert opened.fingerprint == image.fingerprint and not opened.notes
    assert not (tmp_path.parent / "outside").exists()


def test_a_zip_or_a_file_that_expands_without_end_is_refused(image, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("zeros", "w") as member,
    ):
        for _ in range(600):
            member.write(bytes(1 << 20))
    with pytest.raises(OncoDLError, match="past the limit"):
        open_image(tmp_path / "bomb.zip")

    dataset = pydicom.dcmread(image.source.paths[0])
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    dataset.save_as(path := tmp_path / "bomb.dcm", implicit_vr=False)
    packer, opening = zlib.compressobj(1, wbits=-15), path.read_bytes()
    zeros = b"".join(packer.compress(bytes(1 << 20)) for _ in range(300)) + packer.flush()
    path.write_bytes(opening[: 144 + int.from_bytes(opening[140:144], "little")] + zeros)
    with pytest.raises(OncoDLError, match="over the limit"):
        open_image(path)
    with pytest.raises(OncoDLError, match="damaged"):
        read_structure_set(path)


@pytest.mark.parametrize(
    ("terms", "name"),
    [
        ("ISO_IR 144", "Иванов^Иван"),
        ("GB18030", "王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
        ("ISO_IR 126", "Διονυσιος"),
    ],
)
def test_any_character_set_is_read_and_kept(image, tmp_path, terms, name):
    for path in image.source.paths:
        rewrite(path, SpecificCharacterSet=terms, PatientName=name)
    opened = open_image(tmp_path)
    (path,) = export_structures(
        opened, [Structure("Ball", ball(opened.volume.grid, (0, 0, 0), 5))], tmp_path, reviewed=True
    ).files
    written = pydicom.dcmread(path)
    assert opened.source.patient.name == written.PatientName == name and written.SpecificCharacterSet == terms


def test_slices_sent_twice_under_new_uids_are_one_image(image, tmp_path):
    for path in image.source.paths[3:9]:
        rewrite(path, path.with_suffix(".again"), SOPInstanceUID=generate_uid())
    opened = open_image(tmp_path)
    assert np.array_equal(opened.volume.voxels, image.volume.voxels)
    (path,) = export_structures(
        opened, [Structure("Ball", ball(opened.volume.grid, (0, 0, 0), 9))], tmp_path, reviewed=True
    ).files
    assert independent_faults(path, tmp_path / "CT") == []


def test_mixed_pixel_spacing_gives_parts_that_say_so(image, tmp_path):
    for path in image.source.paths[12:]:
        rewrite(path, PixelSpacing=[1.5, 1.5])
    parts = sorted((source.load() for source in find_sources(tmp_path)), key=lambda part: part.volume.grid.pixel_mm[0])
    assert [part.volume.grid.shape[0] for part in parts] == [12, 8] and "one part of a series" in parts[0].notes[0]


@pytest.mark.parametrize(
    "descriptions",
    [
        ["4D, Gated, 0.0%", "4D, Gated, 10.0%", "4D, Gated, 50.0%", "4D, Gated, 90.0%"],
        ["Resp 3.0 B30f 25% In", "Resp 3.0 B30f 100% In", "Resp 3.0 B30f 75% Ex", "Resp 3.0 B30f 0% Ex"],
    ],
)
@pytest.mark.parametrize("one_series", [False, True])
def test_4dct_phases_are_sorted_and_averaged(image, tmp_path, descriptions, one_series):
    folder = tmp_path / "4D"
    folder.mkdir()
    for place, description in enumerate([*descriptions, "Average 0%-90%"]):
        values = {"SeriesDescription": description, "SeriesNumber": 9 - place, "RescaleIntercept": 100 * place}
        values["SeriesInstanceUID"] = "1.2.3" if one_series and place < 4 else generate_uid()
        for path in image.source.paths:
            rewrite(path, folder / generate_uid(), SOPInstanceUID=generate_uid(), **values)
    scanners_own, *phases, average = find_sources(folder)
    assert [phase.series.description for phase in phases] == descriptions and scanners_own.series.phase_percent is None
    assert np.array_equal(open_image(folder, series="average").volume.voxels, image.volume.voxels + 150)
    assert average.series is None and average.patient == image.source.patient


def test_the_real_4dct_phase_is_recognised():
    assert open_image(dicom_case("rt-pinnacle-4dlung-phase40")).source.series.phase_percent == 40


def test_the_nelms_cts_share_a_uid_and_load_folder_by_folder():
    contents = contents_meant_by(dicom_case("dvh-nelms2015"))
    assert len(contents.structure_sets) == 50 and sum(series.is_dose for series in contents.series) == 6
    assert [
        open_image(dicom_case("dvh-nelms2015") / f"CT/{mm} mm CT").volume.grid.spacing_mm[0] for mm in (1, 2, 3)
    ] == [1, 2, 3]


def test_the_nrrd_cases_open_with_their_labels():
    for name in ("brain1", "brain2", "breast1"):
        image, label = (
            read_image_file(dicom_case("radiomics-pyradiomics") / f"{name}_{kind}.nrrd") for kind in ("image", "label")
        )
        assert image.grid.matches(label.grid) and label.voxels.any()
    path = dicom_case("dvh-eclipse-slicerrt") / "EclipseEnt_Dose.nrrd"
    assert np.array_equal(
        read_image_file(path).voxels, sitk.GetArrayFromImage(sitk.ReadImage(str(path))).astype(np.float32)
    )
