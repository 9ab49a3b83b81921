"""Accuracy on labelled public data: see docs/accuracy.md."""
