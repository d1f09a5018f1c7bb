"""Unstep measured beside shadow git and jj. docs/internals/performance.md has the method."""
