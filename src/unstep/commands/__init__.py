"""One grammar and one body for each command that front ends share."""
