"""Radiomic features against the IBSI's digital phantom and PyRadiomics' own baselines, and the delineations."""

import csv

import numpy as np
import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.radiomics.delineations import largest_slice, sphere_in
from OncoDLLib.tasks.radiomics.features import FAMILIES, features_of, wavelet_bands
from OncoDLLib.tasks.radiomics.signature import delineated_features
from OncoDLLib.training.signatures import FeatureTable, icc
from Testing.support.data import dicom_case

# The IBSI's tags by our names. Textures are in 3D, and averaged over their directions.
IBSI = {
    "shape:{}": ("morph_{}", "mesh_volume=volume voxel_volume=vol_approx surface_area=area_mesh "
        "surface_volume_ratio=av sphericity=sphericity maximum_3d_diameter=diam elongation=pca_elongation "
        "flatness=pca_flatness"),
    "firstorder:{}": ("stat_{}", "mean=mean variance=var skewness=skew median=median minimum=min maximum=max "
        "10th_percentile=p10 90th_percentile=p90 interquartile_range=iqr range=range mean_absolute_deviation=mad "
        "robust_mean_absolute_deviation=rmad energy=energy root_mean_squared=rms"),
    "glcm:{}": ("cm_{}_3D_avg", "maximum_probability=joint_max joint_average=joint_avg sum_squares=joint_var "
        "joint_entropy=joint_entr difference_average=diff_avg difference_variance=diff_var "
        "difference_entropy=diff_entr sum_average=sum_avg sum_entropy=sum_entr joint_energy=energy contrast=contrast "
        "id=inv_diff idn=inv_diff_norm idm=inv_diff_mom idmn=inv_diff_mom_norm inverse_variance=inv_var "
        "correlation=corr autocorrelation=auto_corr cluster_tendency=clust_tend cluster_shade=clust_shade "
        "cluster_prominence=clust_prom imc1=info_corr1 imc2=info_corr2"),
    "glrlm:{}": ("rlm_{}_3D_avg", "short_run_emphasis=sre long_run_emphasis=lre low_gray_level_run_emphasis=lgre "
        "high_gray_level_run_emphasis=hgre gray_level_non_uniformity=glnu run_length_non_uniformity=rlnu "
        "run_percentage=r_perc gray_level_variance=gl_var run_variance=rl_var run_entropy=rl_entr"),
    "glszm:{}": ("szm_{}_3D", "small_area_emphasis=sze large_area_emphasis=lze low_gray_level_zone_emphasis=lgze "
        "high_gray_level_zone_emphasis=hgze gray_level_non_uniformity=glnu size_zone_non_uniformity=zsnu "
        "zone_percentage=z_perc gray_level_variance=gl_var zone_variance=zs_var zone_entropy=zs_entr"),
    "gldm:{}": ("ngl_{}_3D", "small_dependence_emphasis=lde large_dependence_emphasis=hde "
        "low_gray_level_emphasis=lgce high_gray_level_emphasis=hgce gray_level_non_uniformity=glnu "
        "dependence_non_uniformity=dcnu gray_level_variance=gl_var dependence_variance=dc_var "
        "dependence_entropy=dc_entr"),
    "ngtdm:{}": ("ngt_{}_3D", "coarseness=coarseness contrast=contrast busyness=busyness complexity=complexity "
        "strength=strength"),
}  # fmt: skip


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def all_features(image_file, mask_file, bin_width):
    image, inside = read_image_file(image_file), read_image_file(mask_file).voxels > 0
    return features_of(image.voxels.astype(float), inside, image.grid.spacing_mm, bin_width, ["shape", *FAMILIES])


def test_the_ibsi_digital_phantom():
    folder = dicom_case("radiomics-ibsi")
    files = folder / "ibsi_1_digital_phantom/nifti"
    found = all_features(files / "image/phantom.nii.gz", files / "mask/mask.nii.gz", 1)
    published = {row["tag"]: row for row in rows_of(next(folder.glob("reference_values/*digital*")))}
    pairs = [
        (found[name.format(ours)], published[tag.format(theirs)])
        for name, (tag, both) in IBSI.items()
        for ours, theirs in (one.split("=") for one in both.split())
    ]
    assert len(pairs) == 79
    for value, row in pairs:
        reference = float(row["reference value"])
        assert abs(value - reference) <= float(row["tolerance"] or 0) or float(f"{value:.3g}") == reference, row["tag"]


@pytest.mark.parametrize("case", ["brain1", "brain2", "breast1"])
def test_pyradiomics_baselines(case):
    folder = dicom_case("radiomics-pyradiomics")
    found = all_features(folder / f"{case}_image.nrrd", folder / f"{case}_label.nrrd", 25)
    found = {name.replace("_", "").replace("thpercentile", "percentile"): value for name, value in found.items()}
    baselines = {
        row["featureName"].removeprefix("original_").lower().replace("_", ":"): float(row[case])
        for family in ("shape", *FAMILIES)
        for row in rows_of(folder / f"baseline/baseline_{family}.csv")
        if row["featureName"].startswith("original_")
    }
    for name in ("energy", "totalenergy", "rootmeansquared"):  # its baselines add 2000 to each voxel for these
        del baselines[f"firstorder:{name}"]
    assert len(baselines) == 104
    for name, baseline in baselines.items():
        assert found[name] == pytest.approx(baseline, rel=2e-3 if name.startswith("shape") else 1e-5), name


def test_the_first_letter_of_a_wavelet_band_is_for_the_columns():
    stripes = np.tile([1.0, -1.0], (6, 6, 3))
    assert [title for title, band in wavelet_bands(stripes) if np.abs(band).max() > 1] == ["wavelet-HLL"]


@pytest.fixture
def egg():
    grid = Grid.centred((12, 40, 40), (5, -3, 40), np.diag([3.0, 1, 1])[:, ::-1])
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - grid.to_patient([4, 20, 20])
    inside = np.square(points_mm / (12, 8, 10)).sum(-1) < 1
    voxels = 300 + 100 * inside + np.random.default_rng(0).normal(0, 20, grid.shape)
    return Volume(voxels, grid, "MR"), Mask.of(grid, inside)


def test_one_drawn_slice_gives_what_the_whole_tumour_gives_for_its_largest(egg):
    (image, whole), recipe = egg, Recipe.named("hpv-radiomics", ["sigmas_mm=1"])
    one = largest_slice(whole)
    assert one.start[0] == 4 and len(one.voxels) == 1
    wanted = ["original:shape:voxel_volume", "wavelet-LLH:glcm:contrast", "log-1:firstorder:mean"]
    from_one, from_whole = (
        delineated_features(Study({"MR": image}, {"GTVp": mask}), recipe, "largest slice", wanted)
        for mask in (one, whole)
    )
    assert from_one == from_whole and from_one[wanted[0]] == one.voxels.sum()
    with pytest.raises(OncoDLError, match="only one slice"):
        delineated_features(Study({"MR": image}, {"GTVp": one}), recipe, "experienced")


def test_both_spheres_lie_in_the_tumour(egg):
    small, large = (sphere_in(egg[1], name) for name in ("4 mm sphere", "best-fit sphere"))
    assert (small - large).is_empty and (large - egg[1]).is_empty
    assert np.ptp(small.points_mm()[:, 0]) == 4 and np.ptp(large.points_mm()[:, 0]) == 14


def test_the_filters_drop_what_is_unstable_follows_the_scanner_or_repeats():
    random, tesla = np.random.default_rng(0), np.resize([1.5, 3], 80)
    kept, twinned, unstable = random.normal(size=(3, 80))
    values = np.transpose([kept, twinned, 2 * twinned + 0.01 * kept, unstable, tesla + 0.3 * kept, np.ones(80)])
    second = values + np.outer(random.normal(size=80), [0.05, 0.05, 0.05, 3, 0.05, 0])
    assert FeatureTable(values, second, tesla, kept > 0).stable(0.75, 0.9).tolist() in ([0, 1], [0, 2])
    # With each second rating one higher: between-patient mean square 2, rater 1.5, error 0.
    assert icc(np.array([[1.0], [2], [3]]), np.array([[2.0], [3], [4]])) == pytest.approx(2 / 3)
