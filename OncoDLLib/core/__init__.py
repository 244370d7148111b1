"""Geometry, images, masks and errors: LPS millimetres and [k, j, i] arrays throughout."""
