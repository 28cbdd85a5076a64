"""What was made of each column of a table, for a person to check."""

import numpy as np

from rbm_engine.data.dataset import Dataset
from rbm_engine.data.inputs import Table
from rbm_engine.datasets.options import Cases, ColumnReading
from rbm_engine.tables.cells import spell

_MOST_COLUMNS = 1_000
_EXAMPLES = 3


def _spelt(cell: object) -> str:
    """A float32 has no more digits than these."""
    return spell(float(f"{cell:.7g}") if isinstance(cell, float) and not cell.is_integer() else cell)


def describe_columns(train: Cases, dataset: Dataset) -> list[ColumnReading]:
    if not isinstance(table := dataset.description, Table):
        return []
    (sheet, inputs), readings = train.origin, []
    places = {place: at for at, place in enumerate(inputs)}
    runs = {at: run.places for run in table.one_hot for at in run.places}
    for place in sheet.filled_columns[:_MOST_COLUMNS]:
        cells = dict.fromkeys(filter(None, map(_spelt, sheet.written(place, 200))))
        examples = [cell[:40] for cell in cells][:_EXAMPLES]
        reading = ColumnReading(
            number=place + 1, name=sheet.name(place) or str(place + 1), kind="left_out", examples=examples
        )
        if place in train.label_columns:
            reading.kind, reading.gaps = "label", dataset.train.count_unlabelled()
            reading.remark = f"{len(dataset.classes)} classes" if dataset.classes else "a number to predict"
        elif (at := places.get(place)) is not None:
            column = table.columns[at]
            reading.kind, reading.gaps = column.kind, int(np.isnan(dataset.train.inputs[:, at]).sum())
            remarks = [
                f"{len(column.values)} categories" if column.kind == "categorical" else "",
                f"one-hot, {table.names[runs[at][0]]} to {table.names[runs[at][-1]]}" if at in runs else "",
                column.unit and f"in {column.unit}",
                f"a gap if {', '.join(map(spell, column.missing[:5]))}" if column.missing else "",
            ]
            reading.remark = "; ".join(filter(None, remarks)) or None
        else:
            reading.remark = f"its cells {sheet.unusable.get(place, 'are in ignore_columns')}"
        readings.append(reading)
    return readings
