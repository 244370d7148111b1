"""Maximum-intensity projections of a PET, from the front and from the left."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
from scipy import ndimage

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.core.structure import Colour
from OncoDLLib.core.volume import Volume

BLACK_SUV = 8
_SIZE_PX, _MOST_VOXELS_ALONG, _BODY_SUV = (680, 520), 150, 0.3
_VIEWS = ((1, "RL"), (2, "AP"))


class Projection:
    def __init__(self, pet: Volume) -> None:
        values, strides = pet.thinned(8)
        body = np.argwhere(values > _BODY_SUV) * strides
        body_mm = pet.grid.to_patient(body) if len(body) > 8 else pet.grid.corners_mm()
        low_mm, high_mm = body_mm.min(0) - 10, body_mm.max(0) + 10
        voxel_mm = max((high_mm - low_mm).max() / _MOST_VOXELS_ALONG, pet.grid.spacing_mm.min() / 2)
        shape = tuple(np.ceil((high_mm - low_mm)[::-1] / voxel_mm).astype(int).tolist())
        self._grid = Grid.centred(
            shape, (low_mm + high_mm) / 2, np.array([(0, 0, -1), (0, 1, 0), (1, 0, 0)]) * voxel_mm
        )
        suv = resample(pet, self._grid, outside=0)
        self._greys = [(255 * (1 - (suv.max(axis) / BLACK_SUV).clip(0, 1))).astype(np.uint8) for axis, _ in _VIEWS]

    def png(self, outlined: Sequence[tuple[Mask, Colour]]) -> bytes:
        """At twice the size at which it is shown."""
        zoom = min(_SIZE_PX[0] / sum(self._grid.shape[1:]), _SIZE_PX[1] / self._grid.shape[0])
        masks, panes = [(resample_mask(mask, self._grid).full(), colour) for mask, colour in outlined], []
        for grey, (axis, letters) in zip(self._greys, _VIEWS, strict=True):
            pixels = np.repeat(ndimage.zoom(grey, zoom, order=1)[..., None], 3, 2)
            for voxels, colour in masks:
                shadow = ndimage.zoom(voxels.any(axis).astype(np.float32), zoom, order=1) > 0.5
                pixels[ndimage.maximum_filter(shadow, 5) & ~shadow] = colour
            draw = PIL.ImageDraw.Draw(pane := PIL.Image.fromarray(pixels))
            for letter, x in zip(letters, (14, pane.width - 14), strict=True):
                draw.text((x, 18), letter, (30, 90, 190), anchor="mm", font_size=22)
            panes.append(np.asarray(pane))
        page = PIL.Image.fromarray(np.pad(np.hstack(panes), ((0, 30), (0, 0), (0, 0)), constant_values=255))
        PIL.ImageDraw.Draw(page).text((8, page.height - 27), f"MIP, SUV 0 to {BLACK_SUV}", "black", font_size=20)
        page.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
