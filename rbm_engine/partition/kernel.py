"""The inner loop of exact log Z. Importing this module imports Numba.

A visible unit whose input is u + w contributes 1 + exp(u + w) = exp(max(u, 0)) (off + on · exp(w)), where
off = exp(−max(u, 0)) and on = exp(min(u, 0)). With exp(w) in a table, that is two operations a state.
Each state's running product is held as mantissa · exp(scale), so that it never leaves float64's range.
"""

import math

import numba
import numpy as np

from rbm_engine.arrays import Booleans, Floats

LOG_TWO = math.log(2)
FRACTION_BITS = 52
EXPONENT_OF_ONE = 1023
NEGLIGIBLE_INPUT = 37.0  # 1 + exp(−37) rounds to 1


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def multiply_tabulated(
    off: Floats, on: Floats, table: Floats, rescale_after: Booleans, mantissa: Floats, scale: Floats
) -> None:
    """Multiply in off + on · table for every unit, four units at a time.

    `off` and `on` are rows × units, `table` is units × columns, and the product is rows × columns.
    """
    rows, columns = mantissa.shape
    bits = mantissa.view(np.int64)
    for group in range(len(rescale_after)):
        i, j, k, m = 4 * group, 4 * group + 1, 4 * group + 2, 4 * group + 3
        for row in range(rows):
            off_i, off_j, off_k, off_m = off[row, i], off[row, j], off[row, k], off[row, m]
            on_i, on_j, on_k, on_m = on[row, i], on[row, j], on[row, k], on[row, m]
            for column in range(columns):
                first = (off_i + on_i * table[i, column]) * (off_j + on_j * table[j, column])
                second = (off_k + on_k * table[k, column]) * (off_m + on_m * table[m, column])
                mantissa[row, column] *= first * second
            if rescale_after[group]:
                # frexp, written on the bits so that it vectorises.
                for column in range(columns):
                    exponent = (bits[row, column] >> FRACTION_BITS) - EXPONENT_OF_ONE
                    bits[row, column] -= exponent << FRACTION_BITS
                    scale[row, column] += exponent * LOG_TWO


@numba.njit(cache=True, nogil=True)
def add_untabulated(row_input: Floats, column_input: Floats, scale: Floats) -> None:
    """Add log(1 + exp(u + w)) to the scale, for the units whose exp(w) would overflow a table."""
    rows, columns = scale.shape
    for unit in range(len(column_input)):
        for row in range(rows):
            for column in range(columns):
                total = row_input[row, unit] + column_input[unit, column]
                scale[row, column] += max(total, 0.0)
                if abs(total) < NEGLIGIBLE_INPUT:
                    scale[row, column] += math.log(1 + math.exp(-abs(total)))
