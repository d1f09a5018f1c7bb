"""Plumbing that any program needs, once each."""
