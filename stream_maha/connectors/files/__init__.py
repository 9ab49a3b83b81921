"""Reads CSV, JSON Lines and Parquet, from a file or standard input, as a source of events."""
