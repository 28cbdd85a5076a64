"""Predict, encode and reconstruct. Each one's options say what it computes, in a batch or in a job."""

from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rbm_engine.core.arrays import Floats, chunks
from rbm_engine.core.randomness import Randomness
from rbm_engine.model import Model
from service.inputs import ImageOptions
from service.memory import borrowed, reserve
from service.schema import Seed
from service.store import Store
from service.store.attempt import Reporter
from service.store.cache import LoadedModel
from service.store.jobs import Work
from service.tasks.tables import cases_of, with_rows

Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Each has a row for each case."""

Layer = Annotated[int | None, Field(ge=1, description="Which RBM of the stack, from 1; by default the top")]


def classify(loaded: LoadedModel, cases: Floats) -> Arrays:
    indices, confidence, probabilities, unfamiliar = loaded.model.predict(cases)
    labels = loaded.labels[indices]
    return {
        "labels": labels,
        "confidence": confidence,
        "probabilities": probabilities,
        "unfamiliar": unfamiliar,
    }


class InferenceOptions(ImageOptions):
    def reply_width(self, model: Model) -> int:
        """The numbers in the reply, for each case."""
        return model.width

    def compute(self, loaded: LoadedModel, cases: Floats) -> Arrays:
        """`cases` may be several requests', or part of one."""
        raise NotImplementedError

    def reply(self, loaded: LoadedModel, arrays: Arrays) -> dict[str, Any]:
        """`arrays` are one request's."""
        return {"model": loaded.id, **arrays}

    @classmethod
    def run(cls, work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
        """The task for a table's rows, which can be a whole file of them."""
        options, loaded = cls.model_validate(work.request), store.cache.get(work.model)
        cases = cases_of(work, loaded.model, store)
        reserve(loaded.memory_for(len(cases), 0))
        report = partial(reporter.report, work.kind)
        parts = [options.compute(loaded, cases[rows]) for rows in chunks(len(cases), report)]
        reserve(sum(array.nbytes for part in parts for array in part.values()))
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return with_rows(options.reply(loaded, arrays), loaded.model, work)


class PredictOptions(InferenceOptions):
    return_images: bool = Field(False, description="Add the images as the model saw them")

    def reply_width(self, model: Model) -> int:
        return len(model.classes) + 3 + self.return_images * model.width

    def compute(self, loaded: LoadedModel, cases: Floats) -> Arrays:
        return classify(loaded, cases) | ({"images": cases} if self.return_images else {})

    def reply(self, loaded: LoadedModel, arrays: Arrays) -> dict[str, Any]:
        return {"model": loaded.id, "classes": loaded.model.classes, **arrays}


class EncodeOptions(InferenceOptions):
    layer: Layer = None
    sample: bool = Field(False, description="Give sampled states, not probabilities")
    seed: Seed | None = None

    def reply_width(self, model: Model) -> int:
        return model.stack(self.layer)[-1].hidden_units

    def compute(self, loaded: LoadedModel, cases: Floats) -> Arrays:
        return {"features": loaded.model.encode(cases, self.layer)}

    def reply(self, loaded: LoadedModel, arrays: Arrays) -> dict[str, Any]:
        features = arrays["features"]
        # Sampled here, so that a seed gives the same states whatever else was in the batch.
        if self.sample:
            reserve(features.nbytes)
            features = loaded.model.stack(self.layer)[-1].hidden.sample(features, Randomness(self.seed))
        return {"model": loaded.id, "features": features}


class ReconstructOptions(InferenceOptions):
    layer: Layer = None

    def compute(self, loaded: LoadedModel, cases: Floats) -> Arrays:
        with borrowed(12 * cases.size):  # for the differences
            return loaded.model.reconstruct(cases, self.layer)._asdict()
