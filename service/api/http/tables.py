"""Bodies that only a table's model takes: rows by name, lists with text or null, and files."""

import codecs
from dataclasses import replace
from functools import partial
from pathlib import Path

from rbm_engine.data.inputs import Table
from rbm_engine.datasets.rows import Rows, read_table_rows, rows_from_json
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.json_body import read_cells
from rbm_engine.files.npy import MAGIC as NPY_MAGIC
from rbm_engine.model import ROUNDING, Model
from rbm_engine.tables.dialect import TableOptions
from rbm_engine.tables.schema import ARE_NEW
from service.api.http.bodies import VAST_JSON_BYTES, Body
from service.api.http.routing import Options, validated
from service.inputs import ImageOptions, as_inputs
from service.limits import Limits
from service.memory import borrowed, reserve
from service.reader_process import in_subprocess
from service.scratch import scratch_folder
from service.serialising import MEMORY_PER_JSON_BYTE
from service.store.cache import LoadedModel
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND, Work
from service.tasks.tables import as_arrays

ROW_COST = MULTIPLY_ADDS_PER_SECOND / 50_000
"""A file of more rows than this is a job, however small the model."""


def has_cells(body: Body, model: Model) -> bool:
    """Whether the body is more than an array of numbers, which any model takes."""
    data, table = body.data, model.description
    if not isinstance(table, Table) or data.startswith(NPY_MAGIC) or body.content_type.startswith(b"image/"):
        return False
    return holds_file(body) or table.has_text or b"null" in data or b'"rows"' in data


def read_work(
    kind: str, loaded: LoadedModel, body: Body, schema: type[Options], limits: Limits
) -> tuple[Work, Options, float]:
    """The work, its options, and what a file's rows add to its cost. Call it on a thread."""
    model, table, is_file = loaded.model, loaded.model.description, holds_file(body)
    assert isinstance(table, Table)
    if body.fields.get("pixel_range"):
        table = replace(table, pixel_range=None)  # the request's own scale holds
    if is_file:
        fields = {name: value for name, value in body.fields.items() if value != ""}
        reading = {name: fields.pop(name) for name in TableOptions.model_fields if name in fields}
        options = validated(schema, fields)
        rows = _read_file(body, table, model, validated(TableOptions, reading), limits)
    else:
        limits.check("max_json_bytes", len(body.data), "The JSON's size in bytes")
        read = partial(_read_json, body.data, table, limits)
        if len(body.data) > VAST_JSON_BYTES:
            rows, sent = in_subprocess(read, limits)
        else:
            with borrowed(MEMORY_PER_JSON_BYTE * len(body.data)):
                rows, sent = read()
        options = validated(schema, {**body.fields, **sent})
    reserve(rows.cases.nbytes)
    # Bad cells are refused now, and not by a job later.
    if isinstance(options, ImageOptions) and options.pixel_range:
        as_inputs(rows.cases, model, options.pixel_range, limits, gaps=True)
        # The cells were judged before they were scaled.
        rows = replace(rows, notes=[note for note in rows.notes if ARE_NEW not in note])
    else:
        table.check(rows.cases, ROUNDING)
    work = Work(kind, options.model_dump(), loaded.id, arrays=as_arrays(rows, is_file))
    return work, options, is_file * len(rows.cases) * ROW_COST


def holds_file(body: Body) -> bool:
    """Whether it is anything but a JSON request. JSON records are a file."""
    start = body.data[:100].removeprefix(codecs.BOM_UTF8).lstrip()
    is_json = start.startswith(b"{") or (b"json" in body.content_type and not start.startswith(b"["))
    return bool(body.files) or not is_json


def _read_file(body: Body, table: Table, model: Model, options: TableOptions, limits: Limits) -> Rows:
    if len(body.files) > 1:
        raise InvalidInputError("A table's model takes one file at a time. Send each in its own request.")
    data = body.files[0].data if body.files else body.data
    if data.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        raise InvalidInputError(
            "The file is a picture, and this model was not trained on pictures. Send a table."
        )
    with scratch_folder() as folder:
        (path := Path(folder, "rows")).write_bytes(data)
        return in_subprocess(partial(read_table_rows, path, table, model.classes, options, limits), limits)


def _read_json(data: bytes, table: Table, limits: Limits) -> tuple[Rows, dict[str, object]]:
    fields = read_cells(data, limits)
    names = [name for name in ("rows", "images") if isinstance(fields, dict) and fields.get(name) is not None]
    if len(names) != 1:
        raise InvalidInputError("The body needs either 'rows' or 'images'; /docs has an example.")
    rows = fields[name := names[0]]
    if isinstance(rows, list) and rows and isinstance(rows[0], list | dict):
        limits.check("max_batch_images", len(rows), f"The number of {name}")
        limits.check("max_array_values", len(rows) * table.width, f"The count of cells in {name}")
    options = {key: value for key, value in fields.items() if key not in ("rows", "images")}
    limits.check("max_json_values", len(options), "The count of the JSON's options")
    if name == "images" or options.get("pixel_range"):
        table = replace(table, pixel_range=None)
    return rows_from_json(rows, table, name), options
