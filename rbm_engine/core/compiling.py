"""Numba kernels. Numba takes half a second and 60 MB to import, so that waits for a kernel's first call."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec

P = ParamSpec("P")


def compiled(**options: Any) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Like `numba.njit`, for a kernel that writes to its arguments and releases the interpreter's lock."""

    def decorate(source: Callable[P, None]) -> Callable[P, None]:
        @cache
        def kernel() -> Any:
            import numba

            try:
                return numba.njit(cache=True, nogil=True, **options)(source)
            except RuntimeError:  # no folder for the cache is writable
                return numba.njit(nogil=True, **options)(source)

        @wraps(source)
        def call(*args: P.args, **kwargs: P.kwargs) -> None:
            kernel()(*args, **kwargs)

        return call

    return decorate
