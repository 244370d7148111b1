"""An inhale CT made from the real thorax by a known motion and gain of blood. It shares no code with the method."""

from dataclasses import replace
from functools import cache

import numpy as np
import pydicom
from scipy import ndimage, stats

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.images import open_image
from Testing.support.data import dicom_case
from Testing.support.doses import item
from Testing.support.files import rewrite
from Testing.support.geometry import PATIENT


@cache
def thorax():
    """The real CT at half its resolution in plane, which takes out much of its noise, and a rough lung mask."""
    ct = open_image(dicom_case("rt-pinnacle-4dlung-phase40")).volume
    hu = ct.voxels.reshape(-1, 256, 2, 256, 2).mean((2, 4), np.float32)[:, 40:216, 24:232].clip(-1000)
    grid = Grid.regular(hu.shape, ct.grid.to_patient([0, 80.5, 48.5]), ct.grid.mean_steps_mm * [[1], [2], [2]])
    air, _ = ndimage.label(hu < -500)
    sizes = np.bincount(air.ravel())
    sizes[[0, *np.unique(air[:, [0, -1]]), *np.unique(air[:, :, [0, -1]])]] = 0
    return Volume(hu, grid, "CT"), ndimage.binary_closing((sizes > 0.2 * sizes.max())[air], iterations=2)


class Breath:
    """Positions are (3, ...) indices of the grid, whose k runs up the body and j to the back."""

    def __init__(self, seed, *, depth_mm=None, blood_share=0.05, uniform=False, noise_hu=15):
        self._random = random = np.random.default_rng(seed)
        ct, self.lungs = thorax()
        self._mm = ct.grid.spacing_mm.reshape(3, 1, 1, 1).astype(np.float32)
        within = np.argwhere(self.lungs)
        self._low, self._size = (
            one.reshape(3, 1, 1, 1).astype(np.float32) for one in (within.min(0), np.ptp(within, axis=0))
        )
        self._depth_mm = random.uniform(12, 22) if depth_mm is None else depth_mm
        self._lean, self._waves = random.uniform(-0.4, 0.4), [self._wave(90, 200) for _ in range(9)]
        at = np.indices(ct.grid.shape, np.float32)
        pattern = np.ones(ct.grid.shape) if uniform else self._perfusion(at, within)
        density = 1 + ct.voxels / 1000
        self.perfusion = pattern * blood_share * density[self.lungs].mean() / pattern[self.lungs].mean()

        source = self.exhale_position(at)
        slopes = np.array([np.gradient(one) for one in source]).transpose(2, 3, 4, 0, 1)
        self.shrinkage = np.linalg.det(slopes)
        in_lung = ndimage.gaussian_filter(self.lungs.astype(np.float32), 0.5)
        moved = ndimage.map_coordinates(density + in_lung * self.perfusion, source, order=3, mode="nearest")
        moved *= 1 + ndimage.map_coordinates(in_lung, source, order=1) * (self.shrinkage - 1)
        self.inhale, self.exhale = (
            Volume(np.rint(1000 * (one - 1) + random.normal(0, noise_hu, one.shape)).astype(np.int16), ct.grid, "CT")
            for one in (moved, density)
        )

    def exhale_position(self, inhale_at):
        """The diaphragm descends most at the back, and the ribs rise to the front and the sides."""
        up, back, left = (inhale_at - self._low) / self._size
        descent = np.clip(1 - up, 0, 1.15) ** 1.4 * (0.6 + 0.4 * back.clip(0, 1)) * (1 + self._lean * (left - 0.5))
        shift = np.array([descent, 0.2 * (1 - back), -0.12 * (left - 0.5)])
        for number, wave in enumerate(self._waves):
            shift[number % 3] += 0.03 * wave(inhale_at)
        return inhale_at + self._depth_mm * shift / self._mm

    def _wave(self, shortest_mm, longest_mm):
        direction, phase = self._random.normal(size=3), self._random.uniform(0, 7)
        turns = direction / np.linalg.norm(direction) * 2 * np.pi / self._random.uniform(shortest_mm, longest_mm)
        return lambda at: np.sin(np.tensordot(turns.astype(np.float32), at * self._mm, 1) + phase)

    def _perfusion(self, at, within):
        """More at the back, patchy, and with two or three defects."""
        pattern = (0.6 + 0.8 * ((at - self._low) / self._size)[1]).clip(0.3)
        pattern *= np.exp(0.14 * sum(self._wave(70, 250)(at) for _ in range(8)))
        for centre in self._random.choice(within, self._random.integers(2, 4)):
            from_it_mm = np.linalg.norm((at - centre.reshape(3, 1, 1, 1)) * self._mm, axis=0)
            pattern *= 1 - 0.9 * np.clip((self._random.uniform(25, 50) - from_it_mm) / 8, 0, 1)
        return pattern


def scores(breath, perfusion):
    """Spearman, F50 Dice and the share shown below half the median, of a map on the exhale grid, where it has lung."""
    inside = breath.lungs & (perfusion > 0)
    found, truth = perfusion[inside], breath.perfusion[inside]
    ours, theirs = found > np.median(found), truth > np.median(truth)
    rho = stats.spearmanr(found, truth).statistic if np.ptp(truth) else np.nan
    return rho, 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()), (found < np.median(found) / 2).mean()


def registration_error_mm(breath, exhale, inhale, motion):
    """The mean over the lungs, for a motion between the two Thorax grids."""
    grid, moved = breath.exhale.grid, motion.indices.cpu().numpy()[:, exhale.sides > 0].T
    in_inhale = grid.to_index(inhale.ct.grid.to_patient(moved)).T[:, :, None, None]
    back_mm = grid.to_patient(breath.exhale_position(in_inhale)[:, :, 0, 0].T)
    return np.linalg.norm(back_mm - exhale.lungs.points_mm(), axis=1).mean()


def real_phases():
    """Exhale and inhale of a lung base, at 2 mm, and its lung. The files give no spacing; 1 mm is assumed."""
    arrays = (pydicom.dcmread(next(dicom_case("lung-4d-crop").rglob(f"image{n}.dcm"))).pixel_array for n in (4, 8))
    hu = [one[:106, :118, :120].reshape(53, 2, 59, 2, 60, 2).mean((1, 3, 5), np.float32) - 1000 for one in arrays]
    grid = Grid.regular(hu[0].shape, (0, 0, 0), 2 * np.eye(3)[::-1])
    return *(Volume(one, grid, "CT") for one in hu), Mask.of(grid, ndimage.binary_closing(hu[0] < -500, iterations=2))


def write_4dct(folder, breath):
    """Three phases of one study, labelled the wrong way round: 0 % is exhale here."""
    between = replace(breath.exhale, voxels=(breath.exhale.voxels + breath.inhale.voxels) // 2)
    shared = {"StudyInstanceUID": "2.25.1", "FrameOfReferenceUID": "2.25.2"}
    for number, (percent, volume) in enumerate({0: breath.exhale, 20: between, 50: breath.inhale}.items(), 1):
        for path in write_simulated_series(volume, folder / str(percent), PATIENT):
            rewrite(path, SeriesDescription=f"Simulated, {percent}%", SeriesNumber=number, **shared)
    return folder


def write_spect(folder, breath, shift_mm=None):
    """Of the true perfusion. With a shift, in a frame of its own."""
    counts = ndimage.gaussian_filter(breath.perfusion * breath.lungs, 5 / breath.exhale.grid.spacing_mm)[::2, ::2, ::2]
    grid = breath.exhale.grid
    grid = Grid.regular(
        counts.shape, grid.origins_mm[0] + (0 if shift_mm is None else shift_mm), 2 * grid.mean_steps_mm
    )
    noisy = np.random.default_rng(0).poisson(300 * counts / counts.max() + 0.2)
    place = item(ImagePositionPatient=grid.origins_mm[0].round(3).tolist(), ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    spect = item(
        Modality="NM", SOPClassUID=pydicom.uid.NuclearMedicineImageStorage, PatientID=PATIENT.id,
        PatientName=PATIENT.name, StudyInstanceUID="2.25.1", SeriesInstanceUID="2.25.3",
        FrameOfReferenceUID="2.25.2" if shift_mm is None else "2.25.4",
        ImageType=["DERIVED", "PRIMARY", "RECON TOMO", "EMISSION"], DetectorInformationSequence=[place],
        PixelSpacing=grid.pixel_mm.round(4).tolist(), SpacingBetweenSlices=round(grid.spacing_mm[0], 4),
    )  # fmt: skip
    spect.set_pixel_data(noisy.astype(np.uint16), "MONOCHROME2", 16)
    folder.mkdir(parents=True)
    spect.save_as(folder / "spect.dcm", enforce_file_format=True)
    return folder
