"""The `stream-maha` command."""
