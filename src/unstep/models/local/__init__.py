"""Models on this machine: finding a server, downloading a model, and serving it."""
