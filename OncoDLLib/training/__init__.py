"""Anatomy and scan simulation."""
