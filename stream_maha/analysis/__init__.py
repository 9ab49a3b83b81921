"""Calibration, evaluation and the HTML report."""
