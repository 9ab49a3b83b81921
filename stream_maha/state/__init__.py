"""Saved models and snapshots: their file format, and migrations from earlier ones."""
