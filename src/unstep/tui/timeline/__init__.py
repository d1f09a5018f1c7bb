"""The one place for history: turns, their steps, files and hunks, and what can be done from each."""
