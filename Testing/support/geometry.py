"""Random and fixed grids, masks and series."""

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.protocol import ModelUse, Proposal, Protocol

PATIENT = Patient("Phantom^Test", "P-1", "19700101", "O")
MODEL = ModelUse(title="Test model", checksum="0" * 64, main_limit="Two balls.", device="none")
seeds = st.integers(0, 2**32 - 1)


@st.composite
def grids(draw, regular=False):
    """Oblique, of either hand, and unless regular often tilted or uneven."""
    random = np.random.default_rng(draw(seeds))
    axes = Rotation.random(rng=random).as_matrix() if draw(st.booleans()) else np.eye(3)[::-1]
    slices, rows, columns = random.integers(3, 13, 3).tolist()
    is_uneven, is_tilted = (not regular and draw(st.booleans()) for _ in range(2))
    levels = np.cumsum(random.uniform(0.8, 7, slices) if is_uneven else np.full(slices, random.uniform(0.5, 5)))
    direction = axes[0] * random.choice([-1, 1]) + is_tilted * random.uniform(-0.5, 0.5, 2) @ axes[1:]
    origins = random.uniform(-400, 400, 3) + levels[:, None] * direction
    return Grid(origins, axes[1:] * random.uniform(0.4, 2, (2, 1)), rows, columns)


@st.composite
def masks(draw, grid=None):
    """From blobs to pure noise, which is full of holes, islands and voxels that meet at a corner."""
    grid = grid or draw(grids())
    noise = ndimage.gaussian_filter(
        np.random.default_rng(draw(seeds)).random(grid.shape), draw(st.sampled_from([0, 1]))
    )
    return Mask.of(grid, noise > np.quantile(noise, draw(st.sampled_from([0.1, 0.3, 0.5, 0.9, 0.99]))))


def all_points_mm(grid):
    return grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))


def ball(grid, centre_mm, radius_mm):
    return Mask.of(grid, np.linalg.norm(all_points_mm(grid) - centre_mm, axis=-1) <= radius_mm)


def axial_grid():
    return Grid.centred((20, 48, 64), (0, 0, 0), np.diag([1.0, 1.0, 2.0])[::-1])


def tilted_uneven_grid():
    levels = np.array([-20, -16, -12, -8, -4, -3, 0, 7, 14, 21.0])
    down = np.array([0, np.cos(0.3), -np.sin(0.3)])
    return Grid(np.outer(levels, (0, 0, 1)) - 23.5 * down - (31.5, 0, 0), np.array([down, (1, 0, 0)]), 48, 64)


def phantom(folder, grid=None, patient=PATIENT, modality="CT"):
    """A small DICOM series whose every voxel differs from its neighbours, opened."""
    grid = grid or axial_grid()
    voxels = np.random.default_rng(0).integers(-1000, 1000, grid.shape).astype(np.int16)
    write_simulated_series(Volume(voxels, grid, modality), folder, patient)
    return open_image(folder)


def two_balls(grid):
    """A proposal for the hippocampus protocol that needs no model."""
    specs = Protocol.named("hippocampus").structures
    found = {"Hippocampus_L": ball(grid, (15, 0, 0), 6), "Hippocampus_R": ball(grid, (-15, 2, 0), 5)}
    found |= {spec.name: spec.recipe.apply(found) for spec in specs if spec.recipe}
    return Proposal(specs, found, dict.fromkeys(found, MODEL))


def point_set(mask):
    return set(map(tuple, mask.points_mm().round(3).tolist()))


def whole_brain_of_balls(grid):
    """A proposal for the whole-brain protocol that needs no model. The chiasm is left to be drawn."""
    specs, found = Protocol.named("whole-brain").structures, {}
    places = {"Hippocampus": (12, 0, 4), "Eye": (22, -18, 4), "Lens": (22, -19, 2), "OpticNrv": (10, -18, 2.5)}
    places |= {"Brain": (0, 0, 18), "Brainstem": (0, 8, 4), "External": (0, 0, 40), "OpticChiasm": (0, 0, 0)}
    for spec in specs:
        x, y, radius_mm = places.get(spec.name.partition("_")[0], (0, 0, 0))
        drawn = ball(grid, (-x if spec.name.endswith("_R") else x, y, 0), radius_mm)
        found[spec.name] = spec.recipe.apply(found) if spec.recipe else drawn
    return Proposal(specs, found, {name: MODEL for name, mask in found.items() if not mask.is_empty})
