"""Restricted Boltzmann machines and deep belief nets: arrays in, arrays out."""
