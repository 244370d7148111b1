"""All the features of a real brain tumour, beside PyRadiomics. That installs only with a compiler, so may be absent."""

import importlib.util
import logging

import numpy as np
from scipy import ndimage

from OncoDLLib.core.image_files import encode_nifti, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.radiomics.signature import delineated_features
from Testing.benchmarks.timing import compare
from Testing.support.data import dicom_case

RECIPE = Recipe.named("hpv-radiomics")


def run(scratch, options):
    image, label = (dicom_case("radiomics-pyradiomics") / f"brain1_{part}.nrrd" for part in ("image", "label"))
    drawn = read_image_file(label)
    grown = ndimage.distance_transform_edt(drawn.voxels == 0, drawn.grid.spacing_mm) < 14
    (large := scratch / "large.nii.gz").write_bytes(encode_nifti(Volume(grown.astype("u1"), drawn.grid)))
    for mask in (label, large):
        contenders = {"OncoDL": lambda mask=mask: ours(image, mask)}
        if importlib.util.find_spec("radiomics"):
            contenders["PyRadiomics"] = lambda mask=mask: theirs(image, mask)
        found = ours(image, mask)
        compare(f"{len(found)} features of {found['original:shape:voxel_volume'] / 1000:.0f} mL", contenders, rounds=2)
        if "PyRadiomics" in contenders:
            agreement(found, theirs(image, mask))


def ours(image_file, mask_file):
    image = read_image_file(image_file, "MR")
    study = Study({"MR": image}, {"GTVp": Mask.of(image.grid, read_image_file(mask_file).voxels)})
    return delineated_features(study, RECIPE, "experienced")


def theirs(image_file, mask_file):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    settings = {"normalize": True, "normalizeScale": 100, "resampledPixelSpacing": [1, 1, 1], "padDistance": 10}
    extractor = RadiomicsFeatureExtractor(binWidth=RECIPE.bin_width, **settings)
    extractor.enableImageTypes(Wavelet={}, LoG={"sigma": list(RECIPE.sigmas_mm)})
    return extractor.execute(str(image_file), str(mask_file))


def agreement(found, peers):
    def plain(name):
        for old, new in (("-0-mm-3D", ""), ("-mm-3D", ""), ("sigma-", ""), ("th_percentile", "percentile")):
            name = name.replace(old, new)
        return "".join(filter(str.isalnum, name)).lower()

    found, peers = ({plain(name): value for name, value in one.items()} for one in (found, peers))
    pairs = np.array([(found[name], float(peers[name])) for name in found.keys() & peers.keys()])
    print(f"    of {len(pairs)} in both, {np.isclose(*pairs.T, 0.01, 1e-6).sum()} agree within 1 %")
