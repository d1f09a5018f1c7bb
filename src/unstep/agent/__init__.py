"""The session, its loop with the model, summaries and subagents."""
