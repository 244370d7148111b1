"""Structure sets that other systems wrote."""

import json

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.contours.metrics import dice
from OncoDLLib.contours.rasterising import own_grid, rasterise
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.images import find_sources, open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.transfer import take_in
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case, independent_faults, independent_volumes_ml
from Testing.support.geometry import axial_grid, ball, seeds


def masks_of(source):
    found = read_structure_set(source.structure_sets[0].path)
    return {roi.name: found.mask(roi, source.series) for roi in found.rois}


@pytest.mark.parametrize(
    "case", ["rt-headneck-ihero", "rt-prostate-uneven-ihero", "rt-mim-oblique-mr", "radiomics-ibsi", "pet-sts001-bqml"]
)
def test_mask_volume_is_within_one_percent_of_polygon_volume(case):
    source = find_sources(dicom_case(case))[0]
    masks, volumes_ml = masks_of(source), independent_volumes_ml(source.structure_sets[0].path, dicom_case(case))
    large = {name: volume_ml for name, volume_ml in volumes_ml.items() if volume_ml > 10}
    assert large and {name: masks[name].volume_ml for name in large} == pytest.approx(large, rel=0.01)


def test_converted_masks_of_an_uneven_series_keep_their_volume_and_points_are_listed(tmp_path):
    case = dicom_case("rt-prostate-uneven-ihero")
    oncodl("convert", case, "--series", "CT", "--out", tmp_path, "--tg263")
    volumes_ml = independent_volumes_ml(case / "RTStructureSet.dcm", case)
    for name, file in (("Prostate", "Prostate"), ("Seminal Vesicles", "SeminalVes"), ("L.femur", "Femur_L")):
        volume = read_image_file(next(tmp_path.glob(f"*/masks/{file}.nii.gz")))
        assert Mask.of(volume.grid, volume.voxels).volume_ml == pytest.approx(volumes_ml[name], rel=0.015)
    assert list(json.loads(next(tmp_path.glob("*/points*")).read_text())) == ["m1", "m2", "m3", "isocenter"]


@pytest.mark.parametrize(
    ("case", "modality", "answer"),
    [
        ("pet-ct-mr-sts002", "CT", "nifti/CT_mask.nii.gz"),
        ("pet-ct-mr-sts002", "MR", "nifti/MR_T1_mask.nii.gz"),
        ("pet-ct-mr-sts002", "PT", "nifti/PET_mask.nii.gz"),
        ("radiomics-ibsi", "CT", "ibsi_1_ct_radiomics_phantom/nifti/mask/mask.nii.gz"),
    ],
)
def test_sets_with_wrong_slice_references_give_the_published_masks(case, modality, answer):
    ours = next(iter(masks_of(open_image(dicom_case(case), modality=modality).source).values()))
    published = read_image_file(dicom_case(case) / answer)
    assert (
        dice(ours, resample_mask(Mask.of(published.grid, published.voxels), ours.grid)) > 0.98
    )  # ours keep the volume too


def test_eclipses_holes_and_nominal_sizes():
    masks = {
        name: mask
        for one in find_sources(dicom_case("rt-eclipse-holes-reg"))[:2]
        for name, mask in masks_of(one).items()
    }
    holed = masks["10mm_holed_circs"].voxels[0]
    assert ndimage.binary_fill_holes(holed).sum() > 1.05 * holed.sum()
    sphere = masks["10mm_sphere"]
    assert sphere.voxels.shape[1:] * sphere.grid.pixel_mm == pytest.approx([10, 10], abs=0.5)


@pytest.mark.parametrize(("name", "volume_ml"), [("Sphere", 7.238), ("Cylinder", 11.310), ("Cone", 3.845)])
def test_a_set_without_images_gives_its_analytical_volume(name, volume_ml):
    found = read_structure_set(dicom_case("dvh-nelms2015") / f"STRUCTURES/{name}_10_0.dcm")
    (roi,) = (roi for roi in found.rois if len(roi.polygons))
    assert roi.mask(own_grid(roi.polygons, 0.2)).volume_ml == pytest.approx(volume_ml, rel=0.01)


def test_convert_needs_no_images(tmp_path):
    assert "images are not here" in oncodl("convert", dicom_case("rt-raystation-proton"), "--out", tmp_path)
    volume = read_image_file(next(tmp_path.glob("*RTSTRUCT*/masks/Cube101010.nii.gz")))
    assert Mask.of(volume.grid, volume.voxels).volume_ml == pytest.approx(1050, rel=0.01)  # 10 cm, and two half slices


@settings(max_examples=15)
@given(seeds)
def test_a_cylinder_drawn_on_any_planes_keeps_its_volume_and_place(seed):
    random, grid = np.random.default_rng(seed), Grid.centred((40, 80, 80), (0, 0, 0), np.diag([1, 1, 2.0])[::-1])
    step_mm, centre_mm, turns = (
        random.choice([0.5, 2, 5]),
        random.uniform(-3, 3, 3),
        np.linspace(0, 2 * np.pi, 60, endpoint=False),
    )
    levels = np.arange(-15 + step_mm / 2, 15, step_mm)
    points = np.array([(15 * np.cos(turn), 15 * np.sin(turn), level) for level in levels for turn in turns])
    mask = rasterise(Polygons(Rotation.random(rng=random).apply(points) + centre_mm, np.full(len(levels), 60)), grid)
    assert mask.volume_ml == pytest.approx(30 * 30 * 15**2 * np.sin(2 * np.pi / 60) / 1000, rel=0.01)
    assert np.linalg.norm(mask.centroid_mm - centre_mm) < 0.3


def test_contours_in_crossing_planes_are_refused():
    square = np.array([(0, 0, 0), (9, 0, 0), (9, 9, 0), (0, 9, 0.0)])
    with pytest.raises(OncoDLError, match="parallel planes"):
        rasterise(Polygons(np.vstack([square, square[:, ::-1] * 0.9]), np.array([4, 4])), axial_grid())


def test_xor_keyhole_and_degenerate_contours(image, tmp_path):
    grid = image.volume.grid
    ring = Structure("Ring", ball(grid, (0, 0, 0), 14) - ball(grid, (2, 0, 0), 7))
    for keyholes in (False, True):
        (path,) = export_structures(
            image, [ring], tmp_path / "out", ExportOptions(keyholes=keyholes), reviewed=True
        ).files
        dataset = pydicom.dcmread(path)
        contours = dataset.ROIContourSequence[0].ContourSequence
        for contour in contours:
            contour.ContourGeometricType = "CLOSED_PLANAR" if keyholes else "CLOSEDPLANAR_XOR"
            del contour.ContourImageSequence
        for count in (1, 2):
            contours.append(pydicom.Dataset())
            contours[-1].update(
                {"ContourGeometricType": "CLOSED_PLANAR", "ContourData": [20, 20, 1, 25, 22, 1][: 3 * count]}
            )
        dataset.save_as(tmp_path / f"{keyholes}.dcm")
        found = read_structure_set(tmp_path / f"{keyholes}.dcm")
        assert found.mask(found.rois[0], image.source.series).same_voxels(ring.mask)
        with Review(image) as review:
            review.accept(*take_in(review, found, found.rois))
            assert independent_faults(review.export(tmp_path / "again").files[0], tmp_path / "CT") == []


def test_imported_structures_keep_their_polygons_until_edited(planning_ct, tmp_path):
    original = read_structure_set(planning_ct.source.structure_sets[0].path)
    rois = [roi for roi in original.rois if roi.name in ("Rt. Eye", "Spinal Cord", "BrainStem")]
    with Review(planning_ct) as review:
        take_in(review, original, rois)
        review.edit(
            "BrainStem",
            review.masks["BrainStem"] - ball(planning_ct.volume.grid, review.masks["BrainStem"].inner_point_mm, 4),
        )
        review.accept(*review.records)
        (path,) = review.export(tmp_path).files
        added = review.export(tmp_path, ExportOptions(add_to=planning_ct.source.structure_sets[0].path))
    exported = read_structure_set(path).rois
    assert [
        np.array_equal(ours.polygons.points_mm, theirs.polygons.points_mm)
        for ours, theirs in zip(exported, rois, strict=True)
    ] == [True, True, False]
    assert independent_faults(path, dicom_case("rt-headneck-ihero")) == [] and list(added.volumes_ml) == ["BrainStem^2"]


def test_an_roi_named_like_a_path_stays_in_its_folder(image, tmp_path):
    export_structures(
        image, [Structure("../../x", ball(image.volume.grid, (0, 0, 0), 5))], tmp_path / "CT", reviewed=True
    )
    oncodl("convert", tmp_path / "CT", "--out", tmp_path / "out")
    assert [path.parent.name for path in tmp_path.rglob("*x.nii.gz")] == ["masks"]
