"""Read whole numbers."""

import codecs
from collections.abc import Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.npy import MAGIC as NPY_MAGIC
from service.api.http.bodies import Body, File, parse_json, receive_body
from service.api.http.cases import model_of
from service.api.http.offload import offload
from service.api.http.openapi import takes_pictures
from service.api.http.pictures import files_from_base64, files_in, pictures_in
from service.api.http.replies import JSONReply
from service.api.http.routing import DirectRoute, store_of, validated
from service.limits import Limits
from service.memory import borrowed
from service.schema import Reply, Schema
from service.serialising import to_json


class ReadOptions(Schema):
    length: int | None = Field(None, ge=1, le=60, description="How many digits each number has, if known")


class Digit(Schema):
    label: int | str
    confidence: float
    box: list[int] = Field(description="Left, top, right and bottom, in the upright picture's pixels")


class Mark(Schema):
    character: str = Field(description="The nearest of `. , - / : ' ( )`, or `?` for none of them")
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
    written: str = Field(description="The digits with the marks among them, such as `-12.50`")
    digits_confidence: float = Field(description="The probability that the digits are right, marks aside")
    digits: list[Digit]
    marks: list[Mark] = Field(description="What `text` leaves out")
    detail: str | None = Field(description="Why the picture is unreadable")


class Readings(Reply):
    readings: list[NumberReading] = Field(description="One for each picture, in the order sent")


router = APIRouter(prefix="/v1/models/{model}", tags=["inference"], route_class=DirectRoute)


@router.post("/read", response_model=Readings, openapi_extra=takes_pictures(ReadOptions))
async def read(request: Request) -> Response:
    """Read a line of digits in each picture. A bad picture is `unreadable`, and does not fail the others."""
    limits = store_of(request).settings
    loaded, body = await model_of(request), await receive_body(request, limits)

    def reply() -> Response:
        from rbm_engine.reading import reading  # SciPy is slow to import

        reading.digit_model(loaded.model)
        files, fields = _parse(body, limits)
        options, readings = validated(ReadOptions, fields), []
        for picture in pictures_in(files, limits):
            try:
                with borrowed():
                    found = reading.read_number(loaded.model, picture.load(), options.length, limits)
            except EngineError as error:
                found = reading.Reading("unreadable", detail=str(error))
            readings.append({"name": picture.name, **vars(found)})
        return JSONReply(to_json({"model": loaded.id, "readings": readings}))

    return await offload(reply)


def _parse(body: Body, limits: Limits) -> tuple[Sequence[File], dict[str, Any]]:
    if files := files_in(body):
        return files, dict(body.fields)
    if body.data and not body.data.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith((b"{", b"[", NPY_MAGIC)):
        return [File(None, body.data)], dict(body.fields)
    fields = {**body.fields, **parse_json(body.data, limits, "images")}
    if "pictures" not in fields:
        raise InvalidInputError(
            "Send pictures: one as the body, several as `file` parts or a zip, or base64 under `pictures`."
        )
    return files_from_base64(fields.pop("pictures")), fields
