"""Tumours on FDG PET."""
