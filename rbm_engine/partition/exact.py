"""Exact log Z: enumerate the smaller layer, and sum the other in closed form.

The enumerated units are split in two. The states of one part are the columns of a grid and those of the
other its rows, so a visible unit's input is u(row) + w(column), and exp(w) is tabulated once. The grid
is summed a tile of rows at a time, in memory that does not depend on the number of states.
"""

from dataclasses import dataclass

import numpy as np

from rbm_engine.arrays import Booleans, Floats, Integers
from rbm_engine.partition.crew import Crew
from rbm_engine.partition.layers import log_sum_over_visible, with_layers_swapped
from rbm_engine.rbm import RBM, given_label

MAX_COLUMN_UNITS = 9  # four rows of the table then fit the first-level cache
MAX_TABLE_SIZE = 2**22
MAX_TILE_ROWS = 64
MAX_TILE_INPUTS = 2**17
STRIPES = 16  # fixed, so that the order of the sum does not depend on the number of threads
GROUP = 4  # the kernel's stride through the units
LOG_RANGE = 700.0  # exp(±700) is a normal float64
MAX_REACH = LOG_RANGE / GROUP - 1


@dataclass(frozen=True)
class _Grid:
    """An RBM, hidden units enumerated, with everything that depends only on the column."""

    rbm: RBM  # the row units; the tabulated visible units come first
    column_bias: Floats  # columns
    table: Floats  # tabulated units, padded to whole groups, × columns: exp(w)
    rescale_after: Booleans  # groups
    untabulated: Floats  # the other units × columns: w

    @property
    def tabulated_units(self) -> int:
        return self.rbm.visible_units - len(self.untabulated)


def enumerated_units(rbm: RBM) -> int:
    """The size of the smaller binary layer, labels aside."""
    return rbm.input_units if _enumerates_visible(rbm) else rbm.hidden_units


def exact_log_z(rbm: RBM, crew: Crew) -> float:
    if not rbm.label_units:
        return _log_z(_oriented(rbm), crew, share=1.0)
    each_label = [
        _log_z(_oriented(given_label(rbm, label)), crew, share=1 / rbm.label_units)
        for label in range(rbm.label_units)
    ]
    return float(np.logaddexp.reduce(rbm.visible_bias[rbm.input_units :] + each_label))


def exact_seconds(rbm: RBM) -> float:
    """Rough time on one core, from the cost in nanoseconds of each kind of step."""
    repeats = max(rbm.label_units, 1)
    rbm = _oriented(given_label(rbm, 0) if rbm.label_units else rbm)
    column_units, _, reach = _split(rbm)
    units, untabulated = rbm.visible_units, int(np.count_nonzero(reach > MAX_REACH))
    each_state = 3 + 0.05 * units + (2 * untabulated if rbm.visible_type == "binary" else 0)
    rows, columns = 2.0 ** (rbm.hidden_units - len(column_units)), 2.0 ** len(column_units)
    return repeats * 1e-9 * (1e6 + rows * columns * each_state + 10 * (rows + columns) * units)


def _enumerates_visible(rbm: RBM) -> bool:
    if rbm.visible_type != rbm.hidden_type:
        return rbm.visible_type == "binary"
    return rbm.input_units < rbm.hidden_units


def _oriented(rbm: RBM) -> RBM:
    return with_layers_swapped(rbm) if _enumerates_visible(rbm) else rbm


def _log_z(rbm: RBM, crew: Crew, share: float) -> float:
    grid = _tabulate(rbm)
    rows = 2**grid.rbm.hidden_units
    tile_rows = int(np.clip(MAX_TILE_INPUTS // rbm.visible_units, 1, MAX_TILE_ROWS))
    tiles = range(0, rows, tile_rows)

    def sum_stripe(first_rows: range) -> float:
        total = -np.inf
        for first in first_rows:
            total = np.logaddexp(total, _sum_tile(grid, np.arange(first, min(first + tile_rows, rows))))
            crew.advance(share / len(tiles))
        return total

    stripes = crew.map(sum_stripe, [tiles[stripe::STRIPES] for stripe in range(min(STRIPES, len(tiles)))])
    # Only the all-off state can bring log Z near 0, where it needs the relative precision of log1p.
    all_off = log_sum_over_visible(rbm, rbm.visible_bias[None])[0]
    return float(np.logaddexp(all_off, np.logaddexp.reduce(stripes)))


def _split(rbm: RBM) -> tuple[Integers, Integers, Floats]:
    """The column units (whose weights are mildest), the row units, and each visible unit's largest |w|."""
    fitting = max(MAX_TABLE_SIZE // rbm.visible_units, 1).bit_length() - 1
    count = min(MAX_COLUMN_UNITS, fitting, (rbm.hidden_units + 1) // 2)
    column_units, row_units = np.split(np.argsort(np.abs(rbm.weights).max(axis=1)), [count])
    weights = rbm.weights[column_units]
    reach = np.maximum(weights.clip(min=0).sum(axis=0), -weights.clip(max=0).sum(axis=0))
    return column_units, row_units, reach


def _tabulate(rbm: RBM) -> _Grid:
    column_units, row_units, reach = _split(rbm)
    order = np.argsort(reach)
    weights = rbm.weights[:, order]
    tabulated = int(np.count_nonzero(reach <= MAX_REACH)) if rbm.visible_type == "binary" else 0
    columns = _states(np.arange(2 ** len(column_units)), len(column_units))
    column_input = weights[column_units].T @ columns.T
    table = np.zeros((tabulated + -tabulated % GROUP, len(columns)))
    np.exp(column_input[:tabulated], out=table[:tabulated])
    return _Grid(
        RBM(weights[row_units], rbm.visible_bias[order], rbm.hidden_bias[row_units], rbm.visible_type),
        columns @ rbm.hidden_bias[column_units],
        table,
        _plan_rescaling(reach[order[:tabulated]]),
        column_input[tabulated:].copy(),
    )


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


def _states(numbers: Integers, units: int) -> Floats:
    """Each number's bits as a row."""
    return ((numbers[:, None] >> np.arange(units)) & 1).astype(np.float64)


def _sum_tile(grid: _Grid, row_numbers: Integers) -> float:
    """log Σ exp(goodness) over the given rows and every column, except for the all-off state."""
    rows = _states(row_numbers, grid.rbm.hidden_units)
    row_input = rows @ grid.rbm.weights + grid.rbm.visible_bias
    scale = (rows @ grid.rbm.hidden_bias)[:, None] + grid.column_bias
    mantissa = np.ones_like(scale)
    if grid.rbm.visible_type == "binary":
        _multiply_binary_units(grid, row_input, mantissa, scale)
    else:
        # (u + w)² / 2 = u² / 2 + uw + w² / 2
        scale += log_sum_over_visible(grid.rbm, row_input)[:, None] + row_input @ grid.untabulated
        scale += np.square(grid.untabulated).sum(axis=0) / 2
    if row_numbers[0] == 0:
        scale[0, 0] = -np.inf
    peak = scale.max()
    if not np.isfinite(peak):
        return float(peak)
    scale -= peak
    np.exp(scale.clip(-LOG_RANGE, out=scale), out=scale)  # exp is slow where it underflows
    return float(peak + np.log(np.einsum("ij,ij", mantissa, scale)))


def _multiply_binary_units(grid: _Grid, row_input: Floats, mantissa: Floats, scale: Floats) -> None:
    from rbm_engine.partition import kernel  # Numba is too heavy to import before it is needed

    count = grid.tabulated_units
    tabulated, untabulated = row_input[:, :count], row_input[:, count:]
    off, on = np.ones((2, len(row_input), len(grid.table)))
    # Past twice the reach, the lesser term is lost in rounding; clipping it avoids slow subnormal numbers.
    np.exp((-tabulated).clip(-2 * MAX_REACH, 0), out=off[:, :count])
    np.exp(tabulated.clip(-2 * MAX_REACH, 0), out=on[:, :count])
    scale += tabulated.clip(min=0).sum(axis=1, keepdims=True)
    kernel.multiply_tabulated(off, on, grid.table, grid.rescale_after, mantissa, scale)
    kernel.add_untabulated(untabulated.copy(), grid.untabulated, scale)
