"""Masks to polygons that run along voxel edges, and so enclose the voxels' own area."""

import numpy as np

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons

# Where voxels meet only at a corner, each outline steps back this far, so that no two rings touch.
_PINCH_GAP_PX = 0.002


def trace(mask: Mask, *, most_points: int | None = None, keyholes: bool = False) -> Polygons:
    """Outlines and holes, slice by slice.

    A slice with a ring of over most_points is drawn as abutting bands. With keyholes, each hole is joined
    to its outline by a channel of no width, for systems that would fill a nested ring.
    """
    corners, sizes = _bounded_rings(mask.voxels, most_points, keyholes)
    return Polygons(mask.grid.to_patient(corners + mask.start), sizes)


def _bounded_rings(voxels: np.ndarray, most_points: int | None, keyholes: bool) -> tuple[np.ndarray, np.ndarray]:
    corners, sizes = _rings(voxels, keyholes)
    if most_points is None or sizes.max(initial=0) <= most_points:
        return corners, sizes
    slices = corners[np.cumsum(sizes) - 1, 0].astype(int)
    intricate = np.unique(slices[sizes > most_points])
    kept = ~np.isin(slices, intricate)
    parts = [(corners[np.repeat(kept, sizes)], sizes[kept])]
    middle = voxels.shape[1] // 2
    for k in intricate:
        for rows in (slice(0, middle), slice(middle, None)):
            band_corners, band_sizes = _bounded_rings(voxels[k : k + 1, rows], most_points, keyholes)
            parts.append((band_corners + np.array([k, rows.start, 0]), band_sizes))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _rings(voxels: np.ndarray, keyholes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Corner positions as fractional [k, j, i], ring after ring, and each ring's size."""
    corners, following = _linked_corners(voxels)
    order, sizes = _cycles(following)
    if keyholes:
        order, sizes, corners = _with_channels(corners, following, order[np.cumsum(sizes) - sizes], voxels)
    return corners[order], sizes


def _linked_corners(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every corner of the outline, in row order, and the corner that follows each.

    Along a row of the lattice, corners pair up in turn as the ends of edges; so they do down a column.
    """
    padded = np.pad(voxels, ((0, 0), (1, 1), (1, 1)))
    flat, width = padded.ravel(), padded.shape[2]
    edges = np.flatnonzero(flat[1:] != flat[:-1])
    # A lattice point is named by the voxel above and left of it.
    points = np.sort(np.concatenate([edges, edges - width]), kind="stable")
    upper_left, upper_right, lower_left, lower_right = (flat[points + step] for step in (0, 1, width, width + 1))
    # A corner ends one vertical edge, so is listed once; a pinch ends two, and counts as two corners.
    on_straight_edge = (upper_left == lower_left) & (upper_right == lower_right)
    points, upper_left, lower_right = (values[~on_straight_edge] for values in (points, upper_left, lower_right))

    k, j, i = np.unravel_index(points, padded.shape)
    corners = np.column_stack([k, j - 0.5, i - 0.5])
    pinches = np.flatnonzero(points[1:] == points[:-1])
    upwards = np.where(upper_left[pinches], -_PINCH_GAP_PX, _PINCH_GAP_PX)
    corners[pinches, 1:] += np.column_stack([upwards, np.full(len(pinches), -_PINCH_GAP_PX)])
    corners[pinches + 1, 1:] -= np.column_stack([upwards, np.full(len(pinches), -_PINCH_GAP_PX)])

    by_column = np.argsort((k * width + i) * float(padded.shape[1]) + corners[:, 1], kind="stable")
    following = np.empty(len(points), int)
    following[by_column] = by_column.reshape(-1, 2)[:, ::-1].ravel()
    # Going clockwise, an edge with the inside below it is followed from its left end; any other from its right.
    left_ends = np.arange(0, len(points), 2)
    leaving = left_ends + ~lower_right[left_ends]
    following[leaving] = leaving ^ 1
    return corners, following


def _cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners in ring order, each ring from its top left, and each ring's size."""
    unvisited, order, ends = following.tolist(), [], [0]
    for corner in range(len(unvisited)):
        if unvisited[corner] >= 0:
            while (after := unvisited[corner]) >= 0:
                order.append(corner)
                unvisited[corner], corner = -1, after
            ends.append(len(order))
    return np.array(order, int), np.diff(ends)


def _with_channels(
    corners: np.ndarray, following: np.ndarray, firsts: np.ndarray, voxels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Splice each hole's top left corner into the edge straight above it."""
    holes = firsts[following[firsts] != firsts + 1]  # an outer ring sets off to the right
    points, after = corners.tolist(), following.tolist()
    lattice = np.rint(corners + np.array([0, 0.5, 0.5])).astype(int)
    row_order = (lattice[:, 0] * (voxels.shape[1] + 1) + lattice[:, 1]) * (voxels.shape[2] + 1) + lattice[:, 2]
    last_on_edge: dict[int, int] = {}
    for hole in holes[np.argsort(lattice[holes, 2], kind="stable")].tolist():
        k, j, i = lattice[hole]
        outside_above = np.flatnonzero(~voxels[k, :j, i])
        top = outside_above[-1] + 1 if len(outside_above) else 0
        edge = int(np.searchsorted(row_order, row_order[hole] - (j - top) * (voxels.shape[2] + 1), "right")) - 1
        before, channel = last_on_edge.get(edge, edge), len(points)
        # A quarter of a voxel along the hole's top edge, the channel meets neither an outline nor a voxel centre.
        mouth, foot = [k, top - 0.5, i - 0.25], [k, j - 0.5, i - 0.25]
        points += [mouth, foot, foot, mouth]
        after += [channel + 1, hole, channel + 3, after[before]]
        after[before], after[hole + 1] = channel, channel + 2
        last_on_edge[edge] = channel + 3
    return *_cycles(np.array(after, int)), np.array(points, float).reshape(-1, 3)
