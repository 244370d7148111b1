"""The patient's outline, without couch, head rest or mask."""

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.holes import with_holes_filled
from OncoDLLib.contours.runs import largest_islands
from OncoDLLib.core.mask import Mask, bounding_box, box_at, box_start
from OncoDLLib.core.volume import Volume

_WORKING_MM, _MESH_MM = 2.4, 3.2
IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]
_EAR_STEPS, _NOSTRIL_STEPS = 5, 2


def outline(image: Volume, inside_mm: np.ndarray, skin: float, solid: float) -> Mask:
    """The body that holds a point. Its edge is at the value skin; thin parts of it, such as ears, exceed solid."""
    values, strides = image.thinned(_WORKING_MM)
    # Shells and masks are thin, so they do not survive erosion, and are too faint to be grown into afterwards.
    parts, _ = ndimage.label(ndimage.binary_erosion(values > skin, IN_PLANE))
    centre = np.clip(np.rint(image.grid.to_index(inside_mm) / strides).astype(int), 0, np.array(values.shape) - 1)
    around = parts[box_at(np.maximum(centre - 8, 0), (17, 17, 17))]
    if not around.any():
        return Mask.empty(image.grid)
    core = parts == np.bincount(around[around > 0]).argmax()
    box = tuple(slice(max(side.start - 10, 0), side.stop + 10) for side in bounding_box(core))
    body = ndimage.binary_dilation(core[box], IN_PLANE)
    body = ndimage.binary_dilation(body, None, _EAR_STEPS, mask=values[box] > solid)
    body = with_holes_filled(body | ndimage.binary_closing(body, IN_PLANE, _NOSTRIL_STEPS))

    start = box_start(box) * strides
    voxels = image.voxels[box_at(start, body.shape * strides)]
    # A coarse voxel was sampled at its first corner.
    nearest = [
        np.minimum((np.arange(n) + s // 2) // s, m - 1)
        for n, s, m in zip(voxels.shape, strides, body.shape, strict=True)
    ]
    within, deep = (
        coarse.take(nearest[2], 2).take(nearest[1], 1).take(nearest[0], 0)
        for coarse in (ndimage.binary_dilation(body), ndimage.binary_erosion(body, IN_PLANE, 2))
    )
    smooth = _opened(deep | (within & (voxels > skin)), np.rint(_MESH_MM / image.grid.pixel_mm).astype(int))
    return largest_islands(Mask.of(image.grid, with_holes_filled(smooth), start))[0]


def _opened(voxels: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Without what a rectangle does not fit into on its slice: the strands of a mask's mesh that lie on the skin."""
    for axis, width in enumerate(widths, 1):
        for _ in range(width - 1):
            lines = np.moveaxis(voxels, axis, 0)
            lines[:-1] &= lines[1:]
            lines[-1] = False
    for axis, width in enumerate(widths, 1):
        for _ in range(width - 1):
            lines = np.moveaxis(voxels, axis, 0)
            lines[1:] |= lines[:-1]
    return voxels
