"""Calls in the forms that models learned from other agents, put into ours. None of this is in the schemas."""
