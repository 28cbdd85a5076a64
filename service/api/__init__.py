"""The HTTP API: a module for each feature, on the shared parts in `http`."""
