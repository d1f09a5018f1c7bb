"""Running one step: approval, snapshots, the sandbox and hooks."""
