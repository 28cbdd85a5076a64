"""Sampling and inpainting."""
