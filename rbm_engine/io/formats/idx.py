"""IDX, the format of the MNIST files: a type, the lengths, then big-endian values."""

import math
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.io.failures import damage_reported, damaged
from rbm_engine.io.formats.budget import Budget
from rbm_engine.io.limits import Limits

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(file: IO[bytes], size: int, limits: Limits) -> NDArray[Any]:
    with damage_reported("IDX"):
        _, _, type_code, dimensions = file.read(4)
        dtype = np.dtype(_TYPES[type_code])
        shape = np.frombuffer(file.read(4 * dimensions), ">u4", dimensions).tolist()
        Budget(limits).spend(shape, dtype.itemsize)
        declared, found = math.prod(shape) * dtype.itemsize, size - file.tell()
        if declared != found:
            raise damaged("IDX", f"its header declares {declared:,} bytes of values, and {found:,} follow")
        return np.frombuffer(file.read(), dtype).reshape(shape)
