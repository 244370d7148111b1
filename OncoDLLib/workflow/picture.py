"""A picture of structures on the image, made without a display."""

import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
from scipy import ndimage

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask, enclosing_box
from OncoDLLib.core.resample import resample
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.core.windows import CT_WINDOWS, Window, colour_scale, windows_for

_PANE_PX, _PIXEL_MM, _FOOTER_PX, _FONT_PX = 420, 0.35, 58, 15
_SMALL_ML = 200
# Rightwards and downwards on the page, in LPS, and the letters at the left and right edges.
_PLANES = (((1, 0, 0), (0, 1, 0), "RL"), ((1, 0, 0), (0, 0, -1), "RL"), ((0, 1, 0), (0, 0, -1), "AP"))
_EDGE_LETTERS = tuple(letters for *_, letters in _PLANES)


def picture_png(volume: Volume, structures: Sequence[Structure], caption: str) -> bytes:
    """Axial, coronal and sagittal slices through the first structure, outlined on the voxels' edges."""
    middle_mm = np.mean([structure.mask.centroid_mm for structure in structures], axis=0)
    planes = _planes(middle_mm, structures[0].mask.inner_point_mm, _PIXEL_MM)
    page = _page([[_outlined(volume, structures, plane) for plane in planes]])
    draw = PIL.ImageDraw.Draw(page)
    draw.text((10, _PANE_PX + 8), caption, "white", font_size=_FONT_PX)
    for index, structure in enumerate(structures):
        entry = f"{structure.name} {structure.mask.volume_ml:.1f} mL"
        draw.text((10 + index * 240, _PANE_PX + 32), entry, structure.colour, font_size=_FONT_PX)
    return _png(page)


def slices_png(volume: Volume, structures: Sequence[Structure]) -> bytes:
    """Axial slices spread over the smaller structures, and a coronal and a sagittal one through the first."""
    masks = [one.mask for one in structures if one.roi_type != "EXTERNAL"] or [structures[0].mask]
    small = [mask for mask in masks if mask.volume_ml < _SMALL_ML] or masks
    box = enclosing_box(*masks)
    corners_mm = volume.grid.to_patient([[side.start for side in box], [side.stop - 1 for side in box]])
    middle_mm, pixel_mm = corners_mm.mean(0), max(1.15 * np.ptp(corners_mm, axis=0).max(), 120) / _PANE_PX
    points_mm = np.vstack([mask.points_mm()[:: 1 + mask.voxels.size // 2000] for mask in small])
    points_mm = points_mm[np.argsort(points_mm[:, 2])]
    axials = [
        next(_planes(middle_mm, points_mm[int(share * len(points_mm))], pixel_mm)) for share in (0.12, 0.37, 0.62, 0.87)
    ]
    planes = [*axials[:1], *list(_planes(middle_mm, masks[0].inner_point_mm, pixel_mm))[1:], *axials[1:]]
    window = CT_WINDOWS["Soft tissue"] if volume.modality == "CT" else None
    panes = [_outlined(volume, structures, plane, window) for plane in planes]
    page = _page([panes[:3], panes[3:]], [*_EDGE_LETTERS, *_EDGE_LETTERS[:1] * 3])
    return _png(page.crop((0, 0, page.width, page.height - _FOOTER_PX)))


def fusion_png(image: Volume, overlay: Volume) -> bytes:
    """Three planes through the overlay's tissue: above as a checkerboard, below with the overlay in orange."""
    values, strides = overlay.thinned(5.0)
    tissue_mm = overlay.grid.to_patient(np.argwhere(values > values.mean()) * strides)
    middle_mm = np.median(tissue_mm, axis=0)
    squares = (np.indices((_PANE_PX, _PANE_PX)) // (_PANE_PX // 8)).sum(0) % 2 == 1
    checkered, blended = [], []
    for plane in _planes(middle_mm, middle_mm, 1.15 * np.ptp(tissue_mm, axis=0).max() / _PANE_PX):
        under, over = (
            _grey(one, plane, CT_WINDOWS["Soft tissue"] if one.modality == "CT" else None) for one in (image, overlay)
        )
        checkered.append(np.where(squares[..., None], over, under))
        blended.append((under * (0, 0.5, 1) + over * (1, 0.5, 0)).astype(np.uint8))
    page = _page([checkered, blended])
    caption = "Edges should run on across the squares, and the orange should lie on the blue."
    PIL.ImageDraw.Draw(page).text((10, 2 * _PANE_PX + 8), caption, "white", font_size=_FONT_PX)
    return _png(page)


def side_by_side_png(image: Volume, maps: Mapping[str, Volume], region: Mask, window: str = "Lung") -> bytes:
    """A column for each map over the CT: a coronal slice above an axial one. Red is its 99th percentile there."""
    points_mm = region.points_mm()[::50]
    middle_mm, colours = (points_mm.min(0) + points_mm.max(0)) / 2, np.array(colour_scale("any"))
    axial, coronal, _ = _planes(middle_mm, region.centroid_mm, 1.1 * np.ptp(points_mm, axis=0).max() / _PANE_PX)
    highest = [
        np.percentile(ndimage.map_coordinates(one.voxels, one.grid.to_index(points_mm).T, order=0), 99)
        for one in maps.values()
    ]

    def washed(plane: Grid) -> Iterator[np.ndarray]:
        grey = _grey(image, plane, CT_WINDOWS[window])
        for one, top in zip(maps.values(), highest, strict=True):
            # The nearest voxel, since a map that ends at the pleura would be interpolated into a false defect.
            at = one.grid.to_index(plane.to_patient(np.moveaxis(np.indices((1, *plane.shape[1:])), 0, -1)[0]))
            share = (ndimage.map_coordinates(one.voxels, np.moveaxis(at, -1, 0), order=0) / max(top, 1e-9)).clip(0, 1)
            wash = 0.3 * grey + 0.7 * colours[(255 * share).astype(int)]
            yield np.where(share[..., None] > 0.01, wash, grey).astype(np.uint8)

    page = _page([list(washed(plane)) for plane in (coronal, axial)], ["RL"] * 2 * len(maps))
    for column, title in enumerate(maps):
        PIL.ImageDraw.Draw(page).text(
            ((column + 0.5) * _PANE_PX, 2 * _PANE_PX + 28), title, "white", anchor="mm", font_size=28
        )
    return _png(page)


def _planes(middle_mm: np.ndarray, through_mm: np.ndarray, pixel_mm: float) -> Iterator[Grid]:
    for right, down, _ in _PLANES:
        normal = np.cross(right, down)
        centre_mm = middle_mm + normal * (normal @ (through_mm - middle_mm) + pixel_mm / 2)
        yield Grid.centred((2, _PANE_PX, _PANE_PX), centre_mm, np.array([normal, down, right]) * pixel_mm)


def _page(rows: list[list[np.ndarray]], edge_letters: Sequence[str] = _EDGE_LETTERS) -> PIL.Image.Image:
    page = PIL.Image.fromarray(np.pad(np.vstack([np.hstack(row) for row in rows]), ((0, _FOOTER_PX), (0, 0), (0, 0))))
    draw = PIL.ImageDraw.Draw(page)
    for index, letters in enumerate(edge_letters):
        row, column = divmod(index, len(rows[0]))
        for letter, x in zip(letters, (12, _PANE_PX - 12), strict=True):
            draw.text(
                (column * _PANE_PX + x, (row + 0.5) * _PANE_PX),
                letter,
                "yellow",
                anchor="mm",
                font_size=_FONT_PX,
                stroke_width=2,
                stroke_fill="black",
            )
    return page


def _png(page: PIL.Image.Image) -> bytes:
    page.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _grey(volume: Volume, plane: Grid, window: Window | None = None) -> np.ndarray:
    width, level = window or next(iter(windows_for(volume).values()))
    grey = np.clip((resample(volume, plane, outside=level - width)[0] - level) / width + 0.5, 0, 1)
    return np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)


def _outlined(volume: Volume, structures: Sequence[Structure], plane: Grid, window: Window | None = None) -> np.ndarray:
    pixels = _grey(volume, plane, window)
    j, i = np.indices(plane.shape[1:])
    nearest = np.rint(volume.grid.to_index(plane.to_patient(np.stack([0 * j, j, i], -1))))
    for structure in reversed(structures):
        indices = np.moveaxis(nearest - structure.mask.start, -1, 0)
        inside = ndimage.map_coordinates(structure.mask.voxels, indices, order=0)
        pixels[inside & ~ndimage.binary_erosion(inside, iterations=2, border_value=1)] = structure.colour
    return pixels
