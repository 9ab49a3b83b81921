"""Bytes to columns to verdicts to alerts, for one partition. No I/O."""
