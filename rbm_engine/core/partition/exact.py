"""Exact log Z: enumerate the smaller layer, and sum the other in closed form.

The enumerated variables are split in two. The states of one part are the columns of a grid and those of the
other its rows, so a summed unit's input is u(row) + w(column). The grid is summed a tile of rows at a time,
in memory that does not depend on the number of states.

A binary unit contributes 1 + exp(u + w) = exp(max(u, 0)) (off + on · exp(w)), where off = exp(−max(u, 0))
and on = exp(min(u, 0)). With exp(w) in a table, that is two operations a state. Each state's running product
is held as mantissa · exp(scale), so that it never leaves float64's range.
"""

import math

import numpy as np

from rbm_engine.core.arrays import Booleans, Floats, Integers
from rbm_engine.core.compiling import compiled
from rbm_engine.core.partition.diagnostics import LogZ
from rbm_engine.core.partition.threads import Threads
from rbm_engine.core.rbm import RBM, visible_input
from rbm_engine.core.units import Binary, Units, softplus

MAX_COLUMNS = 2**9  # four rows of the table then fit the first-level cache
MAX_TABLE_SIZE = 2**22
MAX_TILE_ROWS = 64
MAX_TILE_INPUTS = 2**17
STRIPES = 16  # fixed, so that the order of the sum does not depend on the number of threads
GROUP = 4  # the kernel's stride through the units
LOG_RANGE = 700.0  # exp(±700) is a normal float64
MAX_REACH = LOG_RANGE / GROUP - 1
NEGLIGIBLE_INPUT = 37.0  # 1 + exp(−37) rounds to 1

LOG_TWO = math.log(2)
FRACTION_BITS = 52
EXPONENT_OF_ONE = 1023

PROMISED_ERROR = 1e-9  # relative
ROUNDING = 1e-14  # relative to the parameters, after a sum's worth of float64 operations


class _Enumeration:
    """The joint states of some of a layer's variables, numbered in mixed radix."""

    def __init__(self, layer: Units, chosen: Integers) -> None:
        radices, widths = np.array(layer.variables).T
        self.count = math.prod(radices[chosen].tolist())
        strides = np.zeros_like(radices)
        strides[chosen] = np.cumprod([1, *radices[chosen]])[:-1]
        # A binary unit is on at digit 1, and the units of a softmax group at 0, 1, 2 and so on.
        digits = np.arange(layer.size) - (widths.cumsum() - radices).repeat(widths)
        self._strides, self._radices = strides.repeat(widths).clip(min=1), radices.repeat(widths)
        self._digits = np.where(strides.repeat(widths) > 0, digits, -1)

    def states(self, numbers: Integers) -> Floats:
        """A row over the whole layer for each number, with the other variables' units off."""
        return np.asarray(numbers[:, None] // self._strides % self._radices == self._digits, np.float64)


class _Grid:
    """An RBM whose hidden layer is enumerated, with everything that depends only on the column."""

    def __init__(self, rbm: RBM) -> None:
        self.rbm, (self.rows, self.columns) = rbm, _split(rbm)
        states = self.columns.states(np.arange(self.columns.count))
        self._column_bias, self._column_input = states @ rbm.hidden_bias, states @ rbm.weights
        reach, blocks = np.abs(self._column_input).max(axis=0), rbm.visible.blocks
        binary = np.flatnonzero(np.concatenate([[isinstance(each, Binary)] * each.size for each in blocks]))
        binary = binary[np.argsort(reach[binary])]
        # A binary unit goes in the table of exp(w) unless its largest |w| would overflow there.
        self._tabulated, self.untabulated = np.split(binary, [np.count_nonzero(reach[binary] <= MAX_REACH)])
        padding = -len(self._tabulated) % GROUP
        self._table = np.pad(np.exp(self._column_input.T.take(self._tabulated, 0)), [(0, padding), (0, 0)])
        self._untabulated_input = self._column_input.T.take(self.untabulated, 0)
        self._rescale_after = _plan_rescaling(reach[self._tabulated])

    def sum_tile(self, row_numbers: Integers) -> float:
        """log Σ exp(goodness) over the given rows and every column, except for state 0."""
        rows = self.rows.states(row_numbers)
        row_input = visible_input(self.rbm, rows)
        scale = (rows @ self.rbm.hidden_bias)[:, None] + self._column_bias
        mantissa = np.ones_like(scale)
        if len(self._tabulated) or len(self.untabulated):
            self._multiply_binary_units(row_input, mantissa, scale)
        for block, span in self.rbm.visible.spans():
            if not isinstance(block, Binary):
                scale += block.log_sum_of_pairs(row_input[:, span], self._column_input[:, span])
        if row_numbers[0] == 0:
            scale[0, 0] = -np.inf
        peak = scale.max()
        if not np.isfinite(peak):
            return float(peak)
        scale -= peak
        np.exp(scale.clip(-LOG_RANGE, out=scale), out=scale)  # exp is slow where it underflows
        return float(peak + np.log(np.einsum("ij,ij", mantissa, scale)))

    def _multiply_binary_units(self, row_input: Floats, mantissa: Floats, scale: Floats) -> None:
        tabulated, count = row_input[:, self._tabulated], len(self._tabulated)
        off, on = np.ones((2, len(row_input), len(self._table)))
        # Past twice the reach, the lesser term is lost in rounding. Clipping it avoids slow subnormals.
        np.exp((-tabulated).clip(-2 * MAX_REACH, 0), out=off[:, :count])
        np.exp(tabulated.clip(-2 * MAX_REACH, 0), out=on[:, :count])
        scale += tabulated.clip(min=0).sum(axis=1, keepdims=True)
        _multiply_tabulated(off, on, self._table, self._rescale_after, mantissa, scale)
        _add_untabulated(row_input.take(self.untabulated, axis=1), self._untabulated_input, scale)


def enumerated_units(rbm: RBM) -> int:
    """The binary units that have as many states as the smaller layer. Its largest softmax group is free."""
    layer = _oriented(rbm).hidden
    largest_group = max(states if units > 1 else 1 for states, units in layer.variables)
    return math.ceil(_bits(layer) - math.log2(largest_group) - 1e-9)


def exact_log_z(rbm: RBM, threads: Threads) -> LogZ:
    """With an account of rounding, which matters only when huge parameters cancel each other."""
    log_z = _log_z(_oriented(rbm), threads)
    largest_term = sum(array.clip(min=0).sum() for array in rbm.arrays)
    is_discrete = rbm.visible.is_discrete and rbm.hidden.is_discrete
    if is_discrete and ROUNDING * largest_term > PROMISED_ERROR * max(log_z, 1):
        # With discrete units, log Z rises with every parameter, so moving them all one way brackets it.
        low, high = (_log_z(_oriented(_nudged(rbm, step)), threads) for step in (-ROUNDING, ROUNDING))
        if high - low > PROMISED_ERROR * abs(log_z):
            doubt = "Huge weights and biases cancel each other, so rounding limits log Z to this interval."
            return LogZ(log_z, "exact", (min(low, log_z), max(high, log_z)), reliable=False, doubts=(doubt,))
    return LogZ(log_z, "exact", (log_z, log_z))


def exact_seconds(rbm: RBM) -> float:
    """Rough time on one core, from the cost in nanoseconds of each kind of step."""
    grid = _Grid(rbm := _oriented(rbm))
    each_state = 3 + 0.05 * rbm.visible_units + 2 * len(grid.untabulated)
    each_state += sum(10 * units + 30 for _, units in rbm.visible.variables if units > 1)
    rows, columns = grid.rows.count, grid.columns.count
    return 1e-9 * (1e6 + rows * columns * each_state + (rows + columns) * 10 * rbm.visible_units)


def _bits(layer: Units) -> float:
    return sum(math.log2(states) for states, _ in layer.variables) if layer.is_discrete else math.inf


def _oriented(rbm: RBM) -> RBM:
    return rbm.transposed() if _bits(rbm.visible) < _bits(rbm.hidden) else rbm


def _nudged(rbm: RBM, step: float) -> RBM:
    return rbm.with_arrays(*(array + step * np.abs(array) for array in rbm.arrays))


def _log_z(rbm: RBM, threads: Threads) -> float:
    grid = _Grid(rbm)
    rows = grid.rows.count
    tile_rows = int(np.clip(MAX_TILE_INPUTS // rbm.visible_units, 1, MAX_TILE_ROWS))
    tiles = range(0, rows, tile_rows)

    def sum_stripe(first_rows: range) -> float:
        total = -np.inf
        for first in first_rows:
            total = np.logaddexp(total, grid.sum_tile(np.arange(first, min(first + tile_rows, rows))))
            threads.advance(1 / len(tiles))
        return total

    stripes = threads.map(sum_stripe, [tiles[stripe::STRIPES] for stripe in range(min(STRIPES, len(tiles)))])
    # Only state 0, all off, can bring log Z near 0, where it needs the relative precision of log1p.
    state = grid.rows.states(np.zeros(1, int)) + grid.columns.states(np.zeros(1, int))
    inputs = visible_input(rbm, state)
    first = softplus(inputs).sum(axis=1) if isinstance(rbm.visible, Binary) else rbm.visible.log_sum(inputs)
    return float(np.logaddexp(first[0] + state[0] @ rbm.hidden_bias, np.logaddexp.reduce(stripes)))


def _split(rbm: RBM) -> tuple[_Enumeration, _Enumeration]:
    """The rows' variables, and the columns': those whose weights are mildest."""
    radices, widths = np.array(rbm.hidden.variables).T
    order = np.argsort(np.maximum.reduceat(np.abs(rbm.weights).max(axis=1), widths.cumsum() - widths))
    most_columns = min(MAX_COLUMNS, MAX_TABLE_SIZE // rbm.visible_units, 2 ** ((_bits(rbm.hidden) + 1) / 2))
    count = np.count_nonzero(np.cumprod(radices[order], dtype=np.float64) <= most_columns)
    return _Enumeration(rbm.hidden, order[count:]), _Enumeration(rbm.hidden, order[:count])


def _plan_rescaling(reach: Floats) -> Booleans:
    """Rescale as late as is safe, and at the end. A unit's factor lies within exp(±(reach + 1))."""
    growths = np.add.reduceat(reach + 1, np.arange(0, len(reach), GROUP))
    rescale_after = np.ones(len(growths), bool)
    total = LOG_RANGE
    for group, growth in enumerate(growths.tolist()):
        total += growth
        if total > LOG_RANGE:
            total = growth
        else:
            rescale_after[group - 1] = False
    return rescale_after


@compiled(fastmath={"contract"})
def _multiply_tabulated(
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


@compiled()
def _add_untabulated(row_input: Floats, column_input: Floats, scale: Floats) -> None:
    """Add log(1 + exp(u + w)) to the scale, for the units whose exp(w) would overflow a table."""
    rows, columns = scale.shape
    for unit in range(len(column_input)):
        for row in range(rows):
            for column in range(columns):
                total = row_input[row, unit] + column_input[unit, column]
                scale[row, column] += max(total, 0.0)
                if abs(total) < NEGLIGIBLE_INPUT:
                    scale[row, column] += math.log(1 + math.exp(-abs(total)))
