"""Log Z."""
