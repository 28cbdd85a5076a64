"""What takes time besides products, as the multiply-adds that BLAS could have done instead."""

UNIT_WORK = 100
"""Activating and sampling one unit of one case."""
CALL_WORK = 1e6
"""The interpreter's share of one update or sweep, however small."""
