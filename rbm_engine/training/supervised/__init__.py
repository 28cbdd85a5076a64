"""Learning labels on top of the stack."""
