"""Dose-volume histograms, gamma and protocol limits."""
