"""Undo, rewind, review, blame and retention. No model, tool or sandbox is in reach from here."""
