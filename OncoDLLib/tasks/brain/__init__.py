"""Hippocampi on head CT and T1-weighted MR."""
