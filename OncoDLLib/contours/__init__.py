"""Masks to polygons and back, margins and metrics."""
