"""Scores what a step would do, without running any of it."""
