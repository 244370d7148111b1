"""Hippocampi and the organs of a whole-brain plan, on head CT and T1-weighted MR."""
