"""Stored models and their names."""
