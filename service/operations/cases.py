"""A request's cases as they were sent, whatever the body's form, and as a job keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from rbm_engine.data.inputs import Description, Table
from rbm_engine.model import Model
from service.limits import Limits
from service.memory import reserve
from service.operations.pictures import File, Picture, pictures_in
from service.serialising import to_json
from service.store.jobs import MULTIPLY_ADDS_PER_SECOND

ROW_COST = MULTIPLY_ADDS_PER_SECOND / 50_000
"""Answering a row in a table's own terms, with its id and its cells."""
BYTES_PER_CELL = 150
"""As a Python object in a list and in a dictionary, and then as JSON."""
NO_VALUES = np.empty((0, 0))


@dataclass(slots=True)
class Cases:
    """Either numbers or pictures. Pictures stay undecoded, since decoding them is most of the work."""

    values: NDArray[Any]
    """A row for each case, on the caller's scale."""
    details: dict[str, Any] | None = None
    """If the values were read from a table's cells: its ids, notes and unknown categories."""
    files: Sequence[File] = ()
    pictures: Sequence[Picture] = ()
    """Those in `files`, where a zip stands for all of its own."""

    @classmethod
    def of_files(cls, files: Sequence[File], limits: Limits) -> Self:
        return cls(NO_VALUES, files=files, pictures=pictures_in(files, limits))

    def __len__(self) -> int:
        return len(self.values) + len(self.pictures)

    def cost(self, model: Model) -> float:
        """Of taking them through the model once."""
        if self.pictures:
            return sum(picture.cost + model.cost for picture in self.pictures)
        return model.cost_of(self.values) + (len(self) * ROW_COST if self.details else 0)

    def with_cells(
        self, reply: dict[str, Any], table: Description, keep_unknown: bool = False
    ) -> dict[str, Any]:
        """Add the rows' ids, and give `images` as the table's cells. A file is answered without `images`.

        If the details hold the source table, the rows have its columns, and any of its text that was no gap.
        """
        if not isinstance(table, Table):
            return reply
        details = self.details or {}
        reply = reply | {name: details[name] for name in ("id_column", "ids", "notes") if details.get(name)}
        if "images" not in reply or not (details or table.is_named or table.has_text):
            return reply
        reserve(BYTES_PER_CELL * reply["images"].size)
        reply["rows"] = rows = table.rows(reply["images"])
        # Only a job that 0.2.0 queued has these.
        for row, column, text in details.get("new_categories", ()) if keep_unknown else ():
            rows[row][column] = text
        if details.get("source"):
            columns = self._sent_columns(table, rows, details)
            reply["rows"] = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        if details.get("is_file"):
            del reply["images"]
        elif table.has_text:
            names = details["source_names"] if details.get("source") else table.names
            reply["images"] = [[row[name] for name in names] for row in reply["rows"]]
        return reply

    def _sent_columns(
        self, table: Table, rows: list[dict[str, Any]], details: dict[str, Any]
    ) -> dict[str, Any]:
        reserve(BYTES_PER_CELL * len(rows) * len(columns := dict(details["source"])))
        for name, column, is_gap in zip(
            details["source_names"], table.columns, np.isnan(self.values).T, strict=True
        ):
            cells = zip(rows, columns[name], (is_gap | (not column.is_text)).tolist(), strict=True)
            columns[name] = [row[column.name] if is_ours else sent for row, sent, is_ours in cells]
        return columns

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"images": self.values} if len(self.values) else {}
        contents = {f"file{number}": file.data for number, file in enumerate(self.files)}
        if self.files:
            contents["files"] = to_json([(file.name, file.is_base64) for file in self.files])
        if self.details:
            contents["row_details"] = to_json(self.details)
        return arrays | {name: np.frombuffer(data, np.uint8) for name, data in contents.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], limits: Limits) -> Self:
        if "files" in arrays:
            described = enumerate(orjson.loads(arrays["files"].tobytes()))
            files = [File(arrays[f"file{number}"].tobytes(), *rest) for number, rest in described]
            return cls.of_files(files, limits)
        details = orjson.loads(arrays["row_details"].tobytes()) if "row_details" in arrays else None
        # A sampling job that 0.2.0 queued has `starts`.
        return cls(arrays.get("images", arrays.get("starts", NO_VALUES)), details)
