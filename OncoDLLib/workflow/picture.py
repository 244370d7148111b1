"""A picture of structures on the image, made without a display."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
from scipy import ndimage

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.core.windows import windows_for

_PANE_PX, _PIXEL_MM, _FOOTER_PX, _FONT_PX = 420, 0.35, 58, 15
# Rightwards and downwards on the page, in LPS, and the letters at the left and right edges.
_PLANES = (((1, 0, 0), (0, 1, 0), "RL"), ((1, 0, 0), (0, 0, -1), "RL"), ((0, 1, 0), (0, 0, -1), "AP"))


def picture_png(volume: Volume, structures: Sequence[Structure], caption: str) -> bytes:
    """Axial, coronal and sagittal slices through the first structure, outlined on the voxels' edges."""
    page = PIL.Image.new("RGB", (_PANE_PX * len(_PLANES), _PANE_PX + _FOOTER_PX))
    draw = PIL.ImageDraw.Draw(page)
    through_mm = structures[0].mask.inner_point_mm
    middle_mm = np.mean([structure.mask.centroid_mm for structure in structures], axis=0)
    for index, (right, down, letters) in enumerate(_PLANES):
        normal = np.cross(right, down)
        centre_mm = middle_mm + normal * (normal @ (through_mm - middle_mm) + _PIXEL_MM / 2)
        plane = Grid.centred((2, _PANE_PX, _PANE_PX), centre_mm, np.array([normal, down, right]) * _PIXEL_MM)
        page.paste(PIL.Image.fromarray(_pane(volume, structures, plane)), (index * _PANE_PX, 0))
        for letter, x in zip(letters, (12, _PANE_PX - 12), strict=True):
            draw.text((index * _PANE_PX + x, _PANE_PX / 2), letter, "yellow", anchor="mm", font_size=_FONT_PX)
    draw.text((10, _PANE_PX + 8), caption, "white", font_size=_FONT_PX)
    for index, structure in enumerate(structures):
        entry = f"{structure.name} {structure.mask.volume_ml:.1f} mL"
        draw.text((10 + index * 240, _PANE_PX + 32), entry, structure.colour, font_size=_FONT_PX)
    file = io.BytesIO()
    page.save(file, "PNG")
    return file.getvalue()


def _pane(volume: Volume, structures: Sequence[Structure], plane: Grid) -> np.ndarray:
    width, level = next(iter(windows_for(volume).values()))
    grey = np.clip((resample(volume, plane, outside=level - width)[0] - level) / width + 0.5, 0, 1)
    pixels = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
    j, i = np.indices(plane.shape[1:])
    nearest = np.rint(volume.grid.to_index(plane.to_patient(np.stack([0 * j, j, i], -1))))
    for structure in reversed(structures):
        indices = np.moveaxis(nearest - structure.mask.start, -1, 0)
        inside = ndimage.map_coordinates(structure.mask.voxels, indices, order=0)
        pixels[inside & ~ndimage.binary_erosion(inside, iterations=2)] = structure.colour
    return pixels
