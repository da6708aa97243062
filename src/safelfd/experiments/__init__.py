"""Replicated studies: calibration and the papers' figures."""
