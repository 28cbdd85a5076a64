"""Jobs' results. A small one is in its job's row. A large one is a file, which holds each form ready made."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from service.csv_replies import to_csv
from service.errors import ConflictError
from service.limits import Limits
from service.memory import borrowed, reserve
from service.serialising import (
    JSON_BYTES_PER_NUMBER,
    MEMORY_PER_JSON_BYTE,
    first_of,
    pack_arrays,
    to_json,
    to_npy,
    unpack_arrays,
)
from service.store.files import FileStore
from service.store.jobs import Job, job_file

LARGEST_IN_ROW = 64 * 1024
_HEADING = ("model", "notes")


class Result(NamedTuple):
    fields: dict[str, Any]
    main_array: NDArray[Any] | None = None
    is_table: bool = False

    def as_file(self, limits: Limits) -> bytes | None:
        """None if it is small enough for the row."""
        numbers = sum(value.size for value in self.fields.values() if isinstance(value, np.ndarray))
        forms = {}
        # A result that is too large for JSON was asked for as an array.
        if self.main_array is None or JSON_BYTES_PER_NUMBER * numbers <= limits.max_json_bytes:
            reserve(3 * JSON_BYTES_PER_NUMBER * numbers)  # the text is made, and then copied into the file
            forms["json"] = to_json(self.fields)
            if len(forms["json"]) <= LARGEST_IN_ROW:
                return None
            if self.is_table:
                forms["csv"] = to_csv(self.fields)
        forms["heading"] = to_json({name: self.fields[name] for name in _HEADING if name in self.fields})
        forms.setdefault("json", forms["heading"])
        if self.main_array is not None:
            reserve(2 * self.main_array.nbytes)
            forms["npy"] = to_npy(self.main_array)
        return pack_arrays({form: np.frombuffer(data, np.uint8) for form, data in forms.items()})


class ResultStore:
    def __init__(self, files: FileStore) -> None:
        self._files = files

    def with_job(self, job: Job) -> bytes:
        """The job as JSON. A result that is in a file is passed on without being parsed."""
        if not job.has_result_file:
            return job.model_dump_json().encode()
        return orjson.dumps(job.model_dump(mode="json") | {"result": orjson.Fragment(self.json(job))})

    def json(self, job: Job) -> bytes:
        return self._form(job, "json", orjson.dumps)

    def csv(self, job: Job) -> bytes:
        return self._form(job, "csv", to_csv)

    def npy(self, job: Job, main_arrays: tuple[str, ...]) -> bytes:
        return self._form(job, "npy", lambda fields: to_npy(_numbers(first_of(fields, main_arrays))))

    def heading(self, job: Job) -> Mapping[str, Any]:
        """At least the fields that go in the headers of a table or an array."""
        heading: dict[str, Any] = orjson.loads(self._form(job, "heading", orjson.dumps))
        return heading

    def _form(self, job: Job, form: str, make: Callable[[dict[str, Any]], bytes]) -> bytes:
        if job.status != "succeeded":
            raise ConflictError(f"The job has no result, since its status is {job.status}.")
        if not job.has_result_file:
            return make(job.result or {})
        with borrowed() as keep:
            data = self._files.read(job_file(job.id, "result"))
            reserve(2 * len(data))
            if form in (forms := unpack_arrays(data)):
                content = forms[form].tobytes()
            else:
                reserve(MEMORY_PER_JSON_BYTE * len(data))
                content = make(orjson.loads(forms["json"].tobytes()))
            keep(len(content))
        return content


def _numbers(rows: Any) -> NDArray[Any]:
    if (array := np.array(rows)).dtype.kind not in "if":
        raise ConflictError(
            "This result is kept as a table's cells, and not as numbers. Ask for JSON or CSV."
        )
    return array.astype(np.float64)
