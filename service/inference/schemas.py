"""Options and replies of the routes that take images.

Options go in a JSON body beside the images. With any other body, they go in the query or the form.
"""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from service.schema import Schema, Seed

Rows: TypeAlias = list[list[float]]


def _split_text(value: object) -> object:
    return value.strip("[] ").split(",") if isinstance(value, str) else value


def _check_apart(ends: tuple[float, float]) -> tuple[float, float]:
    if not 1e-30 < abs(ends[0] - ends[1]) < 1e30:
        raise ValueError("paper and ink must differ, by less than 1e30")
    return ends


PixelRange = Annotated[tuple[float, float], BeforeValidator(_split_text), AfterValidator(_check_apart)]
Layer = Annotated[int | None, Field(ge=1, description="Which RBM of the stack, from 1; by default the top")]


class ImageOptions(Schema):
    pixel_range: PixelRange | None = Field(
        None, description="The values of paper and of ink, if not 0 and 1; `0,255` in a query"
    )


class PredictOptions(ImageOptions):
    return_images: bool = Field(False, description="Add the images as the model saw them")


class ReconstructOptions(ImageOptions):
    layer: Layer = None


class EncodeOptions(ReconstructOptions):
    sample: bool = Field(False, description="Give sampled states, not probabilities")
    seed: Seed | None = None


class DecodeOptions(Schema):
    layer: Layer = None


class Reply(BaseModel):
    model: str = Field(description="The id of the model that answered")


class Predictions(Reply):
    classes: list[int] | list[str] = Field(description="What each column of `probabilities` stands for")
    labels: list[int] | list[str]
    confidence: list[float] = Field(description="The probability of each label")
    probabilities: Rows
    unfamiliar: list[bool] = Field(description="True for an image unlike the training data: doubt its label")
    images: Rows | None = Field(None, description="Only with `return_images`")


class Features(Reply):
    features: Rows


class Images(Reply):
    images: Rows


class Reconstructions(Images):
    error: list[float] = Field(description="Mean squared difference per pixel")
