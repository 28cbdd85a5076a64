"""What an operation declares: its options, what it takes and gives, its cost, and how it is computed."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.data.inputs import Table
from rbm_engine.data.pixel_ranges import PixelRange
from rbm_engine.errors import InvalidInputError
from rbm_engine.model import Model
from service.memory import reserve
from service.operations.arrays import as_rows, on_model_scale
from service.operations.cases import Cases
from service.operations.pictures import cases_from_pictures
from service.schema import Schema
from service.store import Store
from service.store.cache import LoadedModel

Fields: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Each has a row for each case."""
Report: TypeAlias = Callable[[str, float], None]
"""Hears a stage and the fraction of it that is done, and raises if the work should stop."""


class Takes(Enum):
    """What a request's body holds besides options."""

    NOTHING = auto()
    CASES = auto()
    CASES_OR_NOTHING = auto()
    CASES_WITH_GAPS = auto()
    FEATURES = auto()
    PICTURES = auto()


def stop_if_caller_left(stage: str, fraction: float) -> None:
    reserve(0)


class Work(NamedTuple):
    """What an operation works on, in a request or in a job."""

    store: Store
    loaded: LoadedModel
    cases: Cases
    report: Report = stop_if_caller_left

    @property
    def model(self) -> Model:
        return self.loaded.model


class Operation(Schema):
    """A subclass's fields are its options, and its docstring describes its route."""

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    """The name of its jobs and, with dashes, of its route."""
    tag: ClassVar[str] = "inference"
    """Its heading in the API's reference, and its package in a generated client."""
    takes: ClassVar[Takes] = Takes.NOTHING
    reply: ClassVar[type[BaseModel]]
    main_arrays: ClassVar[tuple[str, ...]] = ()
    """A .npy reply holds the first of these fields that there is."""
    needs_api_key: ClassVar[bool] = False
    """Whether it is closed to the inference key."""

    @classmethod
    def path(cls) -> str:
        return cls.kind.replace("_", "-")

    @property
    def dataset_ids(self) -> tuple[str, ...]:
        """The data sets that its job keeps from being deleted."""
        return ()

    def resolved(self, work: Work) -> Self:
        """With ids for names, which may move, and with the defaults that depend on the model filled in."""
        return self

    def cost(self, work: Work) -> float:
        """In multiply-adds, or what takes as long. It refuses work that is past a limit."""
        raise NotImplementedError

    def as_rows(self, array: NDArray[Any], model: Model) -> NDArray[Any]:
        """If it takes an array: that, with a row for each case."""
        raise NotImplementedError

    def inputs(self, work: Work) -> Floats:
        """The cases, checked and on the model's own scale."""
        return work.cases.values

    def reply_width(self, model: Model) -> int:
        """How many numbers the reply has for each case."""
        return model.width

    def reply_size(self, work: Work) -> int:
        return len(work.cases) * self.reply_width(work.model)

    def check(self, work: Work) -> None:
        """Refuse now, before the work is queued, whatever would only fail its job."""
        if len(work.cases.values):
            self.inputs(work)

    def run(self, work: Work) -> Fields:
        raise NotImplementedError

    def main_array(self, fields: Fields) -> Any:
        return next((fields[name] for name in self.main_arrays if name in fields), None)

    def with_cells(self, fields: Fields, work: Work) -> Fields:
        """The reply in a table's own terms, which a caller who wants one array is spared."""
        return work.cases.with_cells(fields, work.model.description)


class OnCases(Operation):
    """An operation on images, or on the rows of a table."""

    takes: ClassVar[Takes] = Takes.CASES

    pixel_range: PixelRange | None = Field(
        None, description="The values of paper and of ink, if not 0 and 1; `0,255` in a query"
    )
    pixel_order: Literal["row_major", "column_major"] | None = Field(
        None, description="`column_major` if an image's numbers run down its columns, as in MATLAB"
    )

    def as_rows(self, array: NDArray[Any], model: Model) -> NDArray[Any]:
        if self.pixel_order != "column_major":
            rows = as_rows(array, "images", model.width, model.image_shape)
            if isinstance(table := model.description, Table) and any(each.missing for each in table.columns):
                reserve(24 * rows.size)
                return table.cases(rows)  # with NaN for the codes that mark a gap
            return rows
        if model.image_shape is None:
            raise InvalidInputError("pixel_order is for pictures, and this model takes a table. Omit it.")
        height, width = model.image_shape
        columns = as_rows(array, "images", model.width, (width, height))
        reserve(columns.nbytes)
        return columns.reshape(-1, width, height).mT.reshape(columns.shape)

    def inputs(self, work: Work) -> Floats:
        if pictures := work.cases.pictures:
            return cases_from_pictures(pictures, work.model, work.store.settings, work.report)[0]
        gaps = self.takes is Takes.CASES_WITH_GAPS
        return on_model_scale(work.cases.values, work.model, self.pixel_range, gaps=gaps)


class RowByRow(Operation):
    """An operation that answers each case on its own, so that requests can be joined, or cut into chunks."""

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        """`inputs` may be several requests' cases, or a part of one's."""
        raise NotImplementedError

    def finish(self, loaded: LoadedModel, arrays: Arrays) -> Fields:
        """The reply to the one request whose `arrays` these are."""
        return {"model": loaded.id, **arrays}

    def cost(self, work: Work) -> float:
        return work.cases.cost(work.model)

    def check(self, work: Work) -> None:
        if len(work.cases.values):
            self.compute(work.loaded, self.inputs(work)[:1])

    def run(self, work: Work) -> Fields:
        count, loaded = len(work.cases), work.loaded
        reserve(loaded.memory_for(count, self.reply_size(work)))
        inputs, report = self.inputs(work), partial(work.report, self.kind)
        parts = [self.compute(loaded, inputs[rows]) for rows in chunks(count, report, work.model.chunk_size)]
        return self.finish(
            loaded, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        )
