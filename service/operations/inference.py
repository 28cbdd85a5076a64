"""Predict, encode, decode and reconstruct."""

import string
from typing import Any

from numpy.typing import NDArray
from pydantic import Field, RootModel

from rbm_engine.core.arrays import Floats
from rbm_engine.core.randomness import Randomness
from rbm_engine.core.rbm import RBM
from rbm_engine.errors import EngineError
from rbm_engine.model import Model
from service.errors import with_members
from service.memory import borrowed, reserve
from service.operations.arrays import as_rows
from service.operations.operation import Arrays, Fields, OnCases, RowByRow, Takes, Work
from service.operations.pictures import cases_from_pictures
from service.schema import CaseReply, Images, Rows, Schema, Seed
from service.store.cache import LoadedModel


class AtLayer(Schema):
    layer: int | None = Field(None, ge=1, description="Which RBM of the stack, from 1; by default the top")

    def top(self, model: Model) -> RBM:
        try:
            return model.stack(self.layer)[-1]
        except EngineError as error:
            raise with_members(error, options=["layer"]) from None


class Predictions(Images):
    classes: list[int] | list[str] = Field(description="What each column of `probabilities` stands for")
    labels: list[int] | list[str]
    confidence: list[float] = Field(description="The probability of each label")
    probabilities: Rows
    unfamiliar: list[bool] = Field(description="True for an image unlike the training data: doubt its label")


class Values(Images):
    values: list[float] = Field(description="The expected value of the label")
    intervals: Rows = Field(description="The two ends of a range that should hold the label 90% of the time")
    unfamiliar: list[bool] = Field(description="True for a case unlike the training data: doubt its value")


class PredictionsOrValues(RootModel[Predictions | Values]):
    """`Values` if the model's label is a number."""


class Predict(RowByRow, OnCases):
    """The label of each image or row: a class, or a number. As .npy, the probabilities or the values."""

    kind = "predict"
    reply = PredictionsOrValues
    main_arrays = ("probabilities", "values")

    return_images: bool = Field(False, description="Add the images as the model saw them")

    def reply_width(self, model: Model) -> int:
        return max(len(model.classes), 1) + 3 + self.return_images * model.width

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        arrays = predict(loaded, inputs)
        return arrays | {"images": inputs} if self.return_images else arrays

    def run(self, work: Work) -> Fields:
        """A model of digits also doubts a picture in which the line reader sees something else."""
        pictures, model = work.cases.pictures, work.model
        if not (pictures and model.classes and set(map(str, model.classes)) <= set(string.digits)):
            return super().run(work)
        reserve(work.loaded.memory_for(len(pictures), self.reply_size(work)))
        images, are_digits = cases_from_pictures(pictures, model, work.store.settings, work.report)
        arrays = self.compute(work.loaded, images)
        return self.finish(work.loaded, arrays | {"unfamiliar": arrays["unfamiliar"] | ~are_digits})

    def finish(self, loaded: LoadedModel, arrays: Arrays) -> Fields:
        if loaded.model.regressor:
            return {"model": loaded.id, **arrays}
        return {"model": loaded.id, "classes": loaded.model.classes, **arrays}


def predict(loaded: LoadedModel, inputs: Floats) -> Arrays:
    if loaded.model.regressor:
        return loaded.model.regress(inputs)._asdict()
    indices, confidence, probabilities, unfamiliar = loaded.model.predict(inputs)
    return {
        "labels": loaded.labels[indices],
        "confidence": confidence,
        "probabilities": probabilities,
        "unfamiliar": unfamiliar,
    }


class Features(CaseReply):
    features: Rows


class Encode(RowByRow, OnCases, AtLayer):
    """The hidden activities of the RBM stack, or an autoencoder's code."""

    kind = "encode"
    reply = Features
    main_arrays = ("features",)

    sample: bool = Field(False, description="Give sampled states, not probabilities")
    seed: Seed | None = None

    def reply_width(self, model: Model) -> int:
        return self.top(model).hidden_units

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        return {"features": loaded.model.encode(inputs, self.layer)}

    def finish(self, loaded: LoadedModel, arrays: Arrays) -> Fields:
        features = arrays["features"]
        # Sampled here, so that a seed gives the same states whatever else was in the batch.
        if self.sample:
            reserve(features.nbytes)
            features = self.top(loaded.model).hidden.sample(features, Randomness(self.seed))
        return {"model": loaded.id, "features": features}


class Decode(RowByRow, AtLayer):
    """The images that hidden activities stand for."""

    kind = "decode"
    takes = Takes.FEATURES
    reply = Images
    main_arrays = ("images",)

    def as_rows(self, array: NDArray[Any], model: Model) -> NDArray[Any]:
        return as_rows(array, "features", self.top(model).hidden_units, None)

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        return {"images": loaded.model.decode(inputs, self.layer)}


class Reconstructions(Images):
    error: list[float] = Field(description="Mean squared difference per pixel, or per standardised column")


class Reconstruct(RowByRow, OnCases, AtLayer):
    """Images encoded and decoded again, on the model's own scale."""

    kind = "reconstruct"
    reply = Reconstructions
    main_arrays = ("images",)

    def compute(self, loaded: LoadedModel, inputs: Floats) -> Arrays:
        with borrowed(12 * inputs.size):  # for the differences
            return loaded.model.reconstruct(inputs, self.layer)._asdict()
