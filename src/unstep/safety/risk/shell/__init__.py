"""Reads a shell command and follows what it would do, without running any of it."""
