"""The faults that users report in other tools, and the test that rules each out here."""

import socket
import sys

import pydicom
import pytest

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.structure import Structure
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import open_image
from Testing.support.commands import oncodl
from Testing.support.data import ROOT
from Testing.support.files import rewrite
from Testing.support.geometry import ball, phantom

RULED_OUT_BY = {
    "decimal strings of over 16 characters": "test_every_value_fits_its_vr",
    "mandatory tags lost in a NIfTI round trip": "test_contour_edit_accept_and_export_on_the_planning_ct",
    "a label of over 16 characters": "test_every_value_fits_its_vr",
    "contours without slice UIDs": "test_any_mask_on_any_grid_passes_the_independent_check",
    "a broken UID chain, or contours that are not planar": "test_any_mask_on_any_grid_passes_the_independent_check",
    "a frame of reference that is not the CT's": "test_images_without_a_frame_of_reference_are_refused",
    "contours of one or two points": "test_xor_keyhole_and_degenerate_contours",
    "edits missing from the export": "test_open_contour_correct_accept_and_export",
    "the wrong volume taken for the CT": "test_several_series_must_be_chosen_from_and_patients_never_mix",
    "an RT object that cannot be exported alone": "test_an_unreviewed_or_truncated_set_is_not_sent",
    "outlines inset by half a voxel": "test_outlines_enclose_exactly_the_voxels",
    "a corner taken for the image position": "test_real_series_match_simpleitk",
    "rings filled": "test_28_real_structures_are_written_without_fault_or_loss",
    "holes that grow on a round trip": "test_outlines_enclose_exactly_the_voxels",
    "a rebuilt surface shown in place of what is exported": "test_slices_show_the_voxels_and_not_the_surface",
    "contours many slices away": "test_every_voxel_comes_back_at_its_position_whatever_the_file_order",
    "flipped or rotated structures": "test_an_asymmetric_head_gives_the_same_sides_however_it_is_stored",
    "a volume upside down": "test_every_voxel_comes_back_at_its_position_whatever_the_file_order",
    "contour planes missed on uneven slices": "test_mask_volume_is_within_one_percent_of_polygon_volume",
    "gaps in masks on oblique images": "test_a_cylinder_drawn_on_any_planes_keeps_its_volume_and_place",
    "gantry tilt": "test_real_tilt_and_uneven_spacing_are_kept_and_reported",
    "an unrelated scan": "test_contours_on_another_series_land_on_the_ct_only_through_an_approved_registration",
    "SUV across midnight, corrected twice, or from the wrong time": "test_the_reference_objects",
    "Slicer's packages replaced": "test_packages_are_installed_only_on_request_and_replace_nothing",
    "torch in the window's process": "test_a_stroke_survives_the_window_being_killed",
    "downloads at run time": "test_contouring_uses_no_network",
    "a failed download of torch": "test_a_failed_download_is_reported_and_can_be_tried_again",
    "a GPU out of memory": "test_a_full_gpu_hands_the_job_to_the_cpu",
    "long or non-ASCII paths": "test_long_and_non_ascii_paths",
}


def test_each_fault_still_has_its_test():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "Testing").rglob("test_*.py"))
    assert [name for name in RULED_OUT_BY.values() if f"def {name}(" not in source] == []


def test_every_value_fits_its_vr(tmp_path):
    grid = Grid.regular(
        (4, 9, 9), (-1234.56789012345, 1 / 3, -1e-7), [(0, 0, 2 / 3), (0, 0.1 + 0.2, 0), (0.7 / 3, 0, 0)]
    )
    image = phantom(tmp_path / "CT", grid)
    structure = Structure("N" * 64, ball(image.volume.grid, grid.to_patient((1, 4, 4)), 0.9), description="long " * 999)
    (path,) = export_structures(image, [structure], tmp_path, reviewed=False).files
    with pydicom.config.strict_reading():
        assert len(list(pydicom.dcmread(path).iterall())) > 60


def test_contouring_uses_no_network(demo_folder, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    assert contour(open_image(demo_folder).volume).masks


def test_long_and_non_ascii_paths(tmp_path):
    folder = tmp_path.joinpath(*["Strahlentherapie Müller 放射線 " + "x" * 40] * (1 if sys.platform == "win32" else 6))
    image = phantom(folder / "CT")
    export_structures(
        image, [Structure("Rückenmark", ball(image.volume.grid, (0, 0, 0), 5))], folder / "CT", reviewed=True
    )
    oncodl("convert", folder / "CT", "--out", folder / "out")
    oncodl(
        "export",
        folder / "CT",
        "--masks",
        next(folder.glob("out/*/masks")),
        "--out",
        folder / "back",
        "--format",
        "seg.nrrd",
    )
    assert "Rückenmark".encode() in (folder / "back/structures.seg.nrrd").read_bytes()


def _absurd_dimensions(image, rtstruct):
    for path in image.source.paths:
        rewrite(path, Rows=8000, Columns=8000, PixelSpacing=[0.1, 0.1])


def _absurd_length(image, rtstruct):
    rtstruct.write_bytes(rtstruct.read_bytes().replace(b"\x06\x30\x50\x00", b"\x06\x30\x50\x00\xf0\xff\xff\xf0", 1))


def _absurd_coordinates(image, rtstruct):
    dataset = pydicom.dcmread(rtstruct)
    for ring in dataset.ROIContourSequence[0].ContourSequence:
        ring.ContourData = [value * 40_000 for value in ring.ContourData]
    dataset.save_as(rtstruct)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(_absurd_dimensions, "cut short"), (_absurd_length, "damaged"), (_absurd_coordinates, "the limit is")],
)
def test_bad_input_is_refused_under_a_memory_cap(image, tmp_path, spoil, message):
    resource = pytest.importorskip("resource")
    structures = [Structure("Ball", ball(image.volume.grid, (0, 0, 0), 9))]
    spoil(image, export_structures(image, structures, tmp_path / "CT", reviewed=True).files[0])
    before = {path: path.read_bytes() for path in (tmp_path / "CT").iterdir()}

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1024**3, 1024**3))

    assert message in oncodl("convert", tmp_path / "CT", "--out", tmp_path / "out", refused=True, preexec_fn=cap)
    assert before == {path: path.read_bytes() for path in (tmp_path / "CT").iterdir()}
