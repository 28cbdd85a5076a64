"""How much of the machine a process may use."""

from functools import cache

import joblib


@cache
def usable_cores() -> int:
    """Cores that this process may use, within its affinity mask and its container's CPU quota."""
    return int(joblib.cpu_count())
