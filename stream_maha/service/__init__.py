"""Config, the run loop and its commit order, snapshots, metrics and health."""
