"""The HTTP service, its worker and its clients."""
