"""FDG PET simulated on the real head and neck CT. It shares no code with the simulation that trains the network."""

from functools import cache

import numpy as np
import pydicom
from pydicom.uid import PositronEmissionTomographyImageStorage
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.learning.tumours import tumours_by_patient
from Testing.support.data import dicom_case, shared
from Testing.support.files import rewrite

_VOXEL_MM = 2


@cache
def _anatomy():
    image = open_image(dicom_case("rt-headneck-ihero"))
    rois = {roi.name: roi for roi in read_structure_set(image.source.structure_sets[0].path).rois}
    names = ("Body", "BRAIN", "L Parotid", "R Parotid", "Oral Cavity", "Larynx", "Spinal Cord")
    on_ct = {name: rois[name].mask(image.volume.grid) for name in names}
    grid = Grid.centred(
        (170, 130, 130), np.add(on_ct["Oral Cavity"].centroid_mm, (0, 30, 0)), np.eye(3)[::-1] * _VOXEL_MM
    )
    return grid, resample(image.volume, grid, -1000), {name: resample_mask(one, grid) for name, one in on_ct.items()}


def head_and_neck_pet(seed, lesion_count=None):
    """A PET in SUV, with normal uptake in the brain, tonsils and glands, and its lesions, the primary first."""
    random, (grid, hu, organs) = np.random.default_rng(seed), _anatomy()
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)).astype(np.float32)
    mouth, larynx = organs["Oral Cavity"].points_mm(), organs["Larynx"].centroid_mm
    throat = np.array([mouth[:, 0].mean(), mouth[:, 1].max(), mouth[:, 2].mean()])
    body = organs["Body"].full()

    def blob(centre_mm, ml, lumpiness=0.0):
        axes = Rotation.random(rng=random).as_matrix() * np.exp(random.normal(0, 0.18, 3))
        radii = np.linalg.norm((points_mm - centre_mm.astype(np.float32)) @ axes.astype(np.float32), axis=-1)
        if lumpiness:
            bumps = ndimage.zoom(random.normal(size=(34, 26, 26)).astype(np.float32), 5, order=1)
            radii *= np.exp(lumpiness * bumps)
        count = round(ml * 1000 / _VOXEL_MM**3)
        return body & (radii < np.partition(radii[body], count)[count])

    suv = (body & (hu > -300)) * np.where(hu < -30, 0.35, random.uniform(0.7, 1.2))
    suv[organs["BRAIN"].full()] = random.uniform(6, 11)
    suv[organs["Spinal Cord"].full()] = 2
    suv[blob(larynx, 2)] = random.uniform(1.5, 3.2)
    suv[blob(np.add(throat, (0, -38, -14)), 4)] = random.uniform(1.5, 4)  # the floor of the mouth
    parotid, tonsil, submandibular = random.uniform((1.3, 3, 1.8), (3, 6.5, 3.5))
    for side, name in ((1, "L Parotid"), (-1, "R Parotid")):
        unlike = np.exp(random.normal(0, 0.08, 3))
        suv[organs[name].full()] = parotid * unlike[0]
        suv[blob(np.add(throat, (side * 17, 4, 0)), 3)] = tonsil * unlike[1]
        suv[blob(np.add(throat, (side * 30, -6, -30)), 7)] = submandibular * unlike[2]

    side, lesions = random.choice([-1, 1]), []
    primaries = (
        np.add(throat, (side * 17, 4, 0)),
        np.add(throat, (side * 6, -4, -22)),
        np.add(larynx, (side * 5, 0, 8)),
    )
    nodes = random.permutation(
        [throat + one for one in ((side * 42, 26, -22), (side * 40, 22, -62), (-side * 42, 26, -28))]
    )
    places = [primaries[random.integers(3)], *nodes][: random.integers(1, 5) if lesion_count is None else lesion_count]
    for index, place_mm in enumerate(places):
        ml = np.exp(random.uniform(*np.log((1.2, 12) if index else (2, 40))))
        lesions.append(Mask.of(grid, voxels := blob(place_mm + random.normal(0, 2, 3), ml, 0.2)))
        suv[voxels] = random.uniform(5, 12) if index else random.uniform(7, 18)
        if ml > 8 and random.random() < 0.4:
            suv[ndimage.binary_erosion(voxels, iterations=4)] = 1.5

    pixel_mm = random.uniform(2.7, 5.3)
    scanner = Grid.centred(
        (100, *[round(250 / pixel_mm)] * 2), grid.corners_mm().mean(0), np.diag([pixel_mm, pixel_mm, 3.27])[::-1]
    )
    blurred = ndimage.gaussian_filter(suv.astype(np.float32), random.uniform(4.5, 7) / 2.355 / _VOXEL_MM)
    counts_per_suv = random.uniform(8, 30)
    counts = random.poisson(resample(Volume(blurred, grid), scanner, 0) * counts_per_suv)
    return Volume(ndimage.gaussian_filter(counts / counts_per_suv, 0.6).astype(np.float32), scanner, "PT"), lesions


def write_pet_ct(folder, pet):
    """The real CT, and beside it the PET as a series of the same study."""
    (folder / "CT").mkdir(parents=True)
    for path in (source := open_image(dicom_case("rt-headneck-ihero")).source).paths:
        (folder / "CT" / path.name).write_bytes(path.read_bytes())
    ct = pydicom.dcmread(source.paths[0], stop_before_pixels=True)
    shared = {key: ct.get(key) for key in ("StudyInstanceUID", "FrameOfReferenceUID")}
    for path in write_simulated_series(Volume(pet.voxels * 1000, pet.grid, "CT"), folder / "PT", source.patient):
        rewrite(
            path, without=["RescaleType"], Modality="PT", SOPClassUID=PositronEmissionTomographyImageStorage,
            RescaleSlope=0.001, Units="GML", CorrectedImage=["ATTN", "DECY"], SeriesNumber=9, **shared,
        )  # fmt: skip
    return folder


def detection_counts(proposed, lesions):
    """How many lesions a proposal covers a third of, and how many proposals touch no lesion."""
    truths = [resample_mask(one, proposed[0].grid) for one in lesions] if proposed else []
    found = sum(any((truth & one).volume_ml > truth.volume_ml / 3 for one in proposed) for truth in truths)
    return found, sum(all((truth & one).is_empty for truth in truths) for one in proposed)


def real_tumour(name):
    ((tumour,),) = tumours_by_patient(Cohort(shared(f"data/pet/{name}")))
    return tumour
