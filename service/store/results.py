"""Jobs' results. A small one is in its job's row. One that is large or has a main array is in a file too,
which holds each form ready made."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from rbm_engine.files.npy import pack_arrays, unpack_arrays
from service.csv_replies import to_csv
from service.errors import ConflictError
from service.limits import Limits
from service.memory import reserve
from service.serialising import JSON_BYTES_PER_NUMBER, MEMORY_PER_JSON_BYTE, to_json, to_npy
from service.store.files import FileStore
from service.store.jobs import Job, job_file

Form: TypeAlias = Literal["json", "csv", "npy"]

LARGEST_IN_ROW = 64 * 1024
_HEADING = ("model", "notes")


class Result(NamedTuple):
    fields: dict[str, Any]
    main_array: NDArray[Any] | None = None
    is_table: bool = False

    def stored_forms(self, limits: Limits) -> tuple[dict[str, Any] | None, bytes | None]:
        """What goes in the row, and the file."""
        numbers = sum(value.size for value in self.fields.values() if isinstance(value, np.ndarray))
        heading = to_json({name: self.fields[name] for name in _HEADING if name in self.fields})
        forms, in_row = {"heading": heading, "json": heading}, None
        reserve(memory_to_store(numbers, limits))
        if self.main_array is None or _fits_json(numbers, limits):
            forms["json"] = to_json(self.fields)
            in_row = self.fields if len(forms["json"]) <= LARGEST_IN_ROW else None
            if self.is_table:
                forms["csv"] = to_csv(self.fields)
        if self.main_array is not None:
            forms["npy"] = to_npy(self.main_array)
        elif in_row:
            return in_row, None
        return in_row, pack_arrays({form: np.frombuffer(data, np.uint8) for form, data in forms.items()})


def _fits_json(numbers: int, limits: Limits) -> bool:
    """A result that does not was asked for as an array."""
    return JSON_BYTES_PER_NUMBER * numbers <= limits.max_json_bytes


def memory_to_store(numbers: int, limits: Limits) -> int:
    """The array and any JSON are made, and then copied into the file."""
    return numbers * (8 + 3 * JSON_BYTES_PER_NUMBER * _fits_json(numbers, limits))


def job_with_result(job: Job, files: FileStore) -> bytes:
    """The job as JSON. A result that is only in a file is passed on without being parsed."""
    if job.result or not job.has_result_file:
        return job.model_dump_json().encode()
    text, _ = read_result(job, "json", files)
    return orjson.dumps(job.model_dump(mode="json") | {"result": orjson.Fragment(text)})


def read_result(job: Job, form: Form, files: FileStore) -> tuple[bytes, dict[str, Any]]:
    """The result in this form, and the fields that go in the headers of a table or an array."""
    if job.status != "succeeded":
        raise ConflictError(f"The job has no result, since its status is {job.status}.")
    forms = {"json": to_json(job.result)}
    if job.has_result_file:
        reserve(2 * len(data := files.read(job_file(job.id, "result"))))
        forms = {name: array.tobytes() for name, array in unpack_arrays(data).items()}
    if form == "csv" and form not in forms:
        reserve(MEMORY_PER_JSON_BYTE * len(forms["json"]))
        forms[form] = to_csv(orjson.loads(forms["json"]))
    if form not in forms:
        raise ConflictError("This result was not kept as an array. Ask for JSON or CSV.")
    return forms[form], orjson.loads(forms.get("heading", b"{}"))
