"""Predictions from clinical values, for a table or for a case."""
