import numpy as np
import pytest
import SimpleITK as sitk

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.export import mask_paths
from OncoDLLib.workflow.mask_folder import read_mask_folder, write_mask_folder
from Testing.support.geometry import phantom, tilted_uneven_grid, two_balls


@pytest.fixture
def proposal(image, tmp_path):
    proposal = two_balls(image.volume.grid)
    write_mask_folder(image, proposal, tmp_path / "masks")
    return proposal


def change(path, function, to=None):
    changed = function(sitk.ReadImage(str(path)))
    path.unlink()
    sitk.WriteImage(changed, str(to or path))


def read(folder, image):
    return {structure.name: structure for structure in read_mask_folder(folder, image)[0]}


@pytest.mark.parametrize("orientation", ["RAS", "PIL", "SRA"])
def test_reoriented_cropped_masks_in_another_format_are_the_same(image, proposal, tmp_path, orientation):
    folder = tmp_path / "masks"
    change(
        folder / "Hippocampus_L.nii.gz",
        lambda m: sitk.DICOMOrient(m[9:, 3:, 2:] * 255, orientation),
        folder / "Hippocampus_L.nrrd",
    )
    for name, structure in read(folder, image).items():
        assert structure.mask.same_voxels(proposal.masks[name]) and structure.algorithm == "AUTOMATIC"


def test_derived_structures_follow_a_mask_edited_elsewhere(image, proposal, tmp_path):
    change(tmp_path / "masks/Hippocampus_L.nii.gz", sitk.BinaryDilate)
    found = read(tmp_path / "masks", image)
    assert found["Hippocampi_PRV05"].mask.same_voxels(
        expand(found["Hippocampus_L"].mask | found["Hippocampus_R"].mask, 5)
    )
    assert (found["Hippocampus_L"].algorithm, found["Hippocampus_R"].algorithm) == ("SEMIAUTOMATIC", "AUTOMATIC")
    change(tmp_path / "masks/Hippocampi_PRV05.nii.gz", sitk.BinaryErode)
    with pytest.raises(OncoDLError, match="edited too"):
        read(tmp_path / "masks", image)


def test_masks_from_elsewhere_take_the_protocols_types_but_claim_no_model(image, proposal, tmp_path):
    (tmp_path / "masks/oncodl.json").unlink()
    zone = read(tmp_path / "masks", image)["Hippocampi_PRV05"]
    assert (zone.roi_type, zone.description) == ("AVOIDANCE", "")


def shifted(mask, mm):
    mask.SetOrigin(np.add(mask.GetOrigin(), mm).tolist())
    return mask


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda mask: shifted(mask, 0.5), "not on the grid"),
        (lambda mask: shifted(mask, 40), "outside the images"),
        (lambda mask: mask + sitk.BinaryErode(mask), "several values"),
    ],
)
def test_masks_that_do_not_fit_are_refused(image, proposal, tmp_path, function, message):
    change(tmp_path / "masks/Hippocampus_L.nii.gz", function)
    with pytest.raises(OncoDLError, match=message):
        read(tmp_path / "masks", image)


def test_another_scans_masks_are_refused_even_on_the_same_grid(proposal, tmp_path):
    with pytest.raises(OncoDLError, match="another image"):
        read(tmp_path / "masks", phantom(tmp_path / "other"))


def test_a_tilted_uneven_series_round_trips_and_refuses_half_an_edit(tmp_path):
    image = phantom(tmp_path / "CT", tilted_uneven_grid())
    proposal = two_balls(image.volume.grid)
    write_mask_folder(image, proposal, tmp_path / "masks")
    assert all(found.mask.same_voxels(proposal.masks[name]) for name, found in read(tmp_path / "masks", image).items())

    def clear_one_copy(mask):
        mask[:, :, int(sitk.GetArrayViewFromImage(mask).sum((1, 2)).argmax())] = 0
        return mask

    change(tmp_path / "masks/Hippocampus_L.nii.gz", clear_one_copy)
    with pytest.raises(OncoDLError, match="differs between slices"):
        read(tmp_path / "masks", image)


def test_awkward_names_get_distinct_files_in_the_folder(tmp_path):
    paths = mask_paths(tmp_path, ["../x", "a/b", "a_b", "A_B"])
    assert len({path.name.lower() for path in paths}) == 4 and {path.parent for path in paths} == {tmp_path}
