"""The one reader of requests to a model. Whatever a body's form, it gives the options and the cases."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

import orjson
from numpy.typing import NDArray

from rbm_engine.data.inputs import Table
from rbm_engine.datasets.rows import Rows, read_table_rows, rows_from_json
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.formats import recognise
from rbm_engine.files.json_body import check_batch, read_cells
from rbm_engine.files.npy import read_npy
from rbm_engine.model import Model
from rbm_engine.tables.options import TableOptions
from service.api.http.bodies import Body, parse_cells, parse_json, read_as_file
from service.api.http.routing import validated
from service.errors import UnsupportedMediaError
from service.limits import Limits
from service.operations.cases import NO_VALUES, Cases
from service.operations.operation import OnCases, Operation, Takes
from service.operations.pictures import NOT_A_TABLES_MODEL, File, refuse_table

Asked = TypeVar("Asked", bound=Operation)


def read_cases(body: Body, kind: type[Asked], model: Model, limits: Limits) -> tuple[Asked, Cases]:
    """It may wait for memory or for the reader process, so call it on a thread."""
    if issubclass(kind, OnCases) and isinstance(table := model.description, Table):
        return _read_for_table(body, kind, model, table, limits)
    if len(body.files) == 1 and recognise(body.files[0].data) == "npy":
        body = body._replace(data=body.only_file(), files=())
    if body.opening == b"[":
        refuse_table(body.data)
    if body.is_array or body.is_json:
        return read_numbers(body, kind, model, limits)
    cases = _pictures(body.files or [File(body.data)], kind, model, limits)
    return read_options(kind, dict(body.fields)), cases


def read_numbers(body: Body, kind: type[Asked], model: Model, limits: Limits) -> tuple[Asked, Cases]:
    """A .npy array, or JSON that holds no cells of text. For a small body it is quick, and never waits."""
    name = "features" if kind.takes is Takes.FEATURES else "images"
    table, sent = model.description, dict[str, Any]()
    if body.is_array:
        sent[name] = read_npy(body.data, limits)
    elif body.data not in (b"", b"null"):
        check_batch(body.data, model.width, limits)
        gaps = isinstance(table, Table) or kind.takes is Takes.CASES_WITH_GAPS
        sent = parse_json(body.data, limits, name, null_is_nan=gaps)
    if kind.takes is Takes.NOTHING:
        return read_options(kind, {**body.fields, **sent}), Cases(NO_VALUES)
    array, fields = sent.pop(name, None), {**body.fields, **sent}
    if array is None and fields.get("pictures") is not None:
        files = _base64_files(fields.pop("pictures"))
        return read_options(kind, fields), _pictures(files, kind, model, limits)
    if kind.takes is Takes.PICTURES:
        raise InvalidInputError(
            "Send pictures: one as the body, several as `file` parts or a zip, or base64 under `pictures`."
        )
    if array is None and kind.takes is not Takes.CASES_OR_NOTHING:
        if "rows" in fields and model.image_shape:
            raise InvalidInputError(NOT_A_TABLES_MODEL)
        raise InvalidInputError(f"The body has no {name!r}; /docs has an example.")
    operation = read_options(kind, fields)
    if array is None:
        return operation, Cases(NO_VALUES)
    if name == "images" and not body.is_array and isinstance(table, Table) and table.has_text:
        raise InvalidInputError("A number in JSON may be the name of a category, so it is read as a cell.")
    return operation, Cases(as_batch(array, name, operation, model, limits))


def as_batch(
    array: NDArray[Any], name: str, operation: Operation, model: Model, limits: Limits
) -> NDArray[Any]:
    rows = operation.as_rows(array, model)
    limits.check("max_batch_images", len(rows), f"The number of {name}")
    return rows


def read_options(kind: type[Asked], fields: dict[str, Any]) -> Asked:
    """Most requests have the same few options, so those are validated once."""
    with suppress(TypeError):  # no valid option holds an array
        if len(text := orjson.dumps(fields)) < 500:
            return cast(Asked, _remembered(kind, text))
    return validated(kind, fields)


@lru_cache(maxsize=256)
def _remembered(kind: type[Asked], text: bytes) -> Asked:
    return validated(kind, orjson.loads(text))


def _base64_files(texts: Any) -> list[File]:
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
        raise InvalidInputError("pictures must be a list of strings, each base64 or a data URL.")
    return [File(text.encode(), is_base64=True) for text in texts]


def _pictures(files: Sequence[File], kind: type[Operation], model: Model, limits: Limits) -> Cases:
    if kind.takes in (Takes.NOTHING, Takes.FEATURES):
        raise UnsupportedMediaError("This route takes JSON or numbers, and not a picture or another file.")
    if len(files) == 1 and kind.takes is not Takes.PICTURES:
        refuse_table(files[0].data)
    if kind.takes is Takes.CASES_WITH_GAPS:
        raise UnsupportedMediaError("A picture's file has no unknown pixels. Send images with null for each.")
    if kind.takes is not Takes.PICTURES and (model.image_shape is None or model.real_valued):
        raise InvalidInputError(
            "Files are read as pictures, and this model was not trained on pictures. Send lists of "
            f"{model.width} numbers, as JSON or .npy."
        )
    return Cases.of_files(files, limits)


def _read_for_table(
    body: Body, kind: type[Asked], model: Model, table: Table, limits: Limits
) -> tuple[Asked, Cases]:
    if body.is_array:
        return read_numbers(body, kind, model, limits)
    if not body.is_json or body.opening == b"[":  # a list is a file of records
        return _read_table_file(body, kind, model, table, limits)
    with suppress(EngineError):  # plain numbers need no Python object for each cell
        return read_numbers(body, kind, model, limits)
    read = partial(
        _rows_and_options, body.data, body.fields, table, limits, kind.takes is Takes.CASES_WITH_GAPS
    )
    rows, fields = parse_cells(read, body.data, limits)
    if rows is None and kind.takes is not Takes.CASES_OR_NOTHING:
        raise InvalidInputError("The body needs either 'rows' or 'images'; /docs has an example.")
    return read_options(kind, fields), _cases_of(rows, is_file=False) if rows else Cases(NO_VALUES)


def _read_table_file(
    body: Body, kind: type[Asked], model: Model, table: Table, limits: Limits
) -> tuple[Asked, Cases]:
    if recognise(data := body.only_file()) == "picture":
        raise InvalidInputError(
            "The file is a picture, and this model was not trained on pictures. Send a table."
        )
    fields = dict(body.fields)
    reading = {name: fields.pop(name) for name in TableOptions.model_fields if name in fields}
    operation, options = read_options(kind, fields), validated(TableOptions, reading)
    if "pixel_range" in fields:
        table = replace(table, pixel_range=None)  # the request's own scale holds
    read = partial(
        read_table_rows,
        table=table,
        classes=model.classes,
        options=options,
        limits=limits,
        keep_source=kind.takes is Takes.CASES_WITH_GAPS,
    )
    return operation, _cases_of(read_as_file(data, read, limits), is_file=True)


def _rows_and_options(
    data: bytes, query: Mapping[str, str], table: Table, limits: Limits, keep_source: bool
) -> tuple[Rows | None, dict[str, Any]]:
    document = (read_cells(data, limits) if data else None) or {}
    if not isinstance(document, dict):
        raise InvalidInputError("The body must be a JSON object, in braces; /docs shows its fields.")
    given = {name: rows for name in ("rows", "images") if (rows := document.pop(name, None)) is not None}
    limits.check("max_json_values", len(document), "The count of the JSON's options")
    fields = {**query, **document}
    if not given:
        return None, fields
    if len(given) > 1:
        raise InvalidInputError("The body needs either 'rows' or 'images', and not both.")
    ((name, rows),) = given.items()
    if isinstance(rows, list) and rows and isinstance(rows[0], list | dict):
        limits.check("max_batch_images", len(rows), f"The number of {name}")
        limits.check("max_array_values", len(rows) * table.width, f"The count of cells in {name}")
    if name == "images" or fields.get("pixel_range"):
        table = replace(table, pixel_range=None)
    return rows_from_json(rows, table, name, keep_source), fields


def _cases_of(rows: Rows, is_file: bool) -> Cases:
    details = {name: value for name, value in vars(rows).items() if name != "cases"}
    return Cases(rows.cases, details | {"is_file": is_file})
