"""Shape features on fastrad's mesh. Its own pair up all the vertices, so a large tumour fills the memory."""

from collections.abc import Sequence

import numpy as np
from fastrad.features.shape_tables import gridAngles, triTable, vertList
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist


def shape_features(inside: np.ndarray, spacing_mm: Sequence[float]) -> dict[str, float]:
    triangles, signs = _mesh(inside)
    a, b, c = np.moveaxis(triangles * spacing_mm, 1, 0)
    area, volume = np.linalg.norm(np.cross(a - c, b - c), axis=1).sum() / 2, (np.cross(a, b) * c).sum(1) @ signs / 6
    vertices_mm = np.unique(triangles.reshape(-1, 3), axis=0) * spacing_mm
    least, minor, major = 4 * np.sqrt(
        np.linalg.eigvalsh(np.cov(np.argwhere(inside) * spacing_mm, None, False, True)).clip(0)
    )
    found = {
        "voxel_volume": inside.sum() * np.prod(spacing_mm),
        "mesh_volume": volume,
        "surface_area": area,
        "surface_volume_ratio": area / volume,
        "sphericity": np.cbrt(36 * np.pi * volume**2) / area,
        "maximum_3d_diameter": pdist(vertices_mm[ConvexHull(vertices_mm).vertices]).max(),
        "major_axis_length": major,
        "minor_axis_length": minor,
        "least_axis_length": least,
        "elongation": minor / major,
        "flatness": least / major,
    }
    for levels, plane in zip(vertices_mm.T, ("slice", "column", "row"), strict=True):
        found[f"maximum_2d_diameter_{plane}"] = max(
            pdist(vertices_mm[levels == one]).max(initial=0) for one in np.unique(levels)
        )
    return {f"shape:{name}": float(value) for name, value in found.items()}


def _mesh(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marching cubes: (triangles, corners, k j i), and 1 for each that faces outwards, else -1."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(inside, 1).astype(np.uint8), (2, 2, 2))
    cubes = np.bitwise_or.reduce([windows[..., k, j, i] << bit for bit, (k, j, i) in enumerate(gridAngles)])
    kinds = cubes[is_cut := (cubes > 0) & (cubes < 255)]
    edges = np.array(triTable)[np.minimum(kinds, ~kinds), :15].reshape(-1, 5, 3)  # the table has half; the rest mirror
    cube, slot = np.nonzero(edges[..., 0] >= 0)
    return np.array(vertList)[edges[cube, slot]] + np.argwhere(is_cut)[cube, None], np.where(kinds < 128, 1, -1)[cube]
