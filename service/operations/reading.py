"""Read whole numbers."""

from functools import partial
from typing import Literal

from pydantic import Field

from rbm_engine.errors import EngineError
from service.operations.operation import Fields, Operation, Takes, Work
from service.operations.pictures import read_each
from service.schema import Reply, Schema

LINE_COST = 1e8
"""In multiply-adds: reading a line of digits, once it has been found."""


class Digit(Schema):
    label: int | str
    confidence: float
    box: list[int] = Field(description="Left, top, right and bottom, in the upright picture's pixels")


class Mark(Schema):
    character: str = Field(description="The nearest of `. , - = / : ' ( )`")
    position: int = Field(description="How many digits come before it")
    box: list[int]


class NumberReading(Schema):
    name: str | None = Field(description="The file's name, if it came in a form or a zip")
    status: Literal["read", "empty", "unreadable"]
    text: str = Field(description="The digits alone; empty unless the status is `read`")
    confidence: float = Field(
        description="The probability that the text is the whole number; 0 if there is none. It is halved "
        "if `written` has a sign, a decimal point or another mark that may change the value"
    )
    written: str = Field(
        description="The digits with the marks among them, as in `-12.50`, and a space for a wide gap"
    )
    digits_confidence: float = Field(description="The probability that the digits are right, marks aside")
    digits: list[Digit]
    marks: list[Mark] = Field(description="What `text` leaves out")
    detail: str | None = Field(description="Why the picture is unreadable")


class Readings(Reply):
    readings: list[NumberReading] = Field(description="One for each picture, in the order sent")


class Read(Operation):
    """Read a line of digits in each picture. A bad picture is `unreadable`, and does not fail the others."""

    kind = "read"
    takes = Takes.PICTURES
    reply = Readings

    length: int | None = Field(None, ge=1, le=60, description="How many digits each number has, if known")

    def cost(self, work: Work) -> float:
        return LINE_COST * len(work.cases) + work.cases.cost(work.model)

    def check(self, work: Work) -> None:
        from rbm_engine.reading import reading  # SciPy is slow to import

        reading.digit_model(work.model)

    def run(self, work: Work) -> Fields:
        from rbm_engine.reading import reading

        self.check(work)
        pictures, limits = work.cases.pictures, work.store.settings
        read = partial(reading.read_number, work.model, length=self.length, limits=limits)
        readings = []
        for picture, found in zip(pictures, read_each(pictures, read, limits, work.report), strict=True):
            if isinstance(found, EngineError):
                found = reading.Reading("unreadable", detail=str(found))
            readings.append({"name": picture.name, **vars(found)})
        return {"model": work.loaded.id, "readings": readings}
