"""The HTTP service, its worker and its clients."""

ONE_BLAS_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")
"""Cores are shared out among requests and jobs. BLAS's own threads ignore a container's CPU quota, and spin
while they wait. It reads these variables as NumPy is first imported."""
