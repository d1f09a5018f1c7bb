"""Small coding tasks, each checked by a command, for comparing models and changes to the harness."""
