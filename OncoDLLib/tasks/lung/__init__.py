"""Lungs on CT, and their function from two breathing phases."""
