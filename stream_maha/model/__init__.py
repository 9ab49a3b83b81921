"""Arrays in, scores out. No I/O and no clock."""
