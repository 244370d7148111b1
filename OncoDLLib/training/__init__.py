"""Anatomy, scan simulation and training."""
