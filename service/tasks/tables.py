"""A table's rows, as a job holds them and as its reply gives them back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import orjson

from rbm_engine.core.arrays import Floats
from rbm_engine.data.inputs import Table
from rbm_engine.datasets.rows import Rows
from rbm_engine.model import Model
from service.inputs import as_inputs
from service.memory import reserve
from service.serialising import to_json
from service.store import Store
from service.store.jobs import Work

ROW_DETAILS = "row_details"
"""Among a job's arrays: the JSON of all that `Rows` holds but the cases."""
BYTES_PER_CELL = 150
"""As a Python object in a list and in a dictionary, and then as JSON."""


def as_arrays(rows: Rows, is_file: bool) -> dict[str, Any]:
    """The rows as `Work.arrays`."""
    details = {field.name: getattr(rows, field.name) for field in fields(rows) if field.name != "cases"}
    return {
        "images": rows.cases,
        ROW_DETAILS: np.frombuffer(to_json(details | {"is_file": is_file}), np.uint8),
    }


def cases_of(work: Work, model: Model, store: Store) -> Floats:
    """On the model's scale. A table's rows are so already, and a file's may be more than a batch."""
    given, pixel_range = work.arrays["images"], work.request.get("pixel_range")
    if ROW_DETAILS in work.arrays and not pixel_range:
        return given
    return as_inputs(given, model, pixel_range, store.settings, gaps=True)


def with_rows(reply: dict[str, Any], model: Model, work: Work | None = None) -> dict[str, Any]:
    """Add the rows' ids, and give cells as the file had them. A file is answered without `images`."""
    table = model.description
    if not isinstance(table, Table) or (work and work.as_array):
        return reply
    details = orjson.loads(work.arrays[ROW_DETAILS].tobytes()) if work and ROW_DETAILS in work.arrays else {}
    reply = reply | {name: details[name] for name in ("id_column", "ids", "notes") if details.get(name)}
    if "images" not in reply or not (details or table.is_named or table.has_text):
        return reply
    reserve(BYTES_PER_CELL * reply["images"].size)
    if work and work.kind == "inpaint" and work.request["pixel_range"]:
        table = replace(table, pixel_range=None)  # its images are on the caller's scale already
    reply["rows"] = rows = table.rows(reply["images"])
    # A new category comes back as it was sent, except in a reconstruction.
    for row, column, text in details.get("new_categories", ()) if work and work.kind != "reconstruct" else ():
        rows[row][column] = text
    if details.get("is_file"):
        del reply["images"]
    elif table.has_text:
        reply["images"] = [list(row.values()) for row in rows]
    return reply
