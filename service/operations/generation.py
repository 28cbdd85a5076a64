"""Sample and inpaint."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from rbm_engine.data.inputs import Table
from rbm_engine.model import inpainting, sampling
from service.memory import reserve
from service.operations.operation import Fields, OnCases, Takes, Work
from service.schema import Images, Schema, Seed


class SampleOptions(Schema):
    count: int = Field(1, ge=1, description="How many cases, in all or from each start", examples=[2])
    steps: int = Field(sampling.DEFAULT_STEPS, ge=1, le=10**9, description="Gibbs sweeps for each")
    label: int | str | None = Field(None, description="The class to draw; by default, any")
    seed: Seed | None = None


class Sample(OnCases, SampleOptions):
    """Draw new images or rows from the model. Given some, `count` chains start from each of them."""

    kind = "sample"
    takes = Takes.CASES_OR_NOTHING
    reply = Images
    main_arrays = ("images",)

    def cost(self, work: Work) -> float:
        chains, model = self._chains(work), work.model
        work.store.settings.check(
            "max_generated_images", chains, "count × the starts" if work.cases else "count"
        )
        return work.cases.cost(model) + sampling.cost(model, chains, self.steps, self.label)

    def reply_size(self, work: Work) -> int:
        return self._chains(work) * work.model.width

    def check(self, work: Work) -> None:
        super().check(work)
        sampling.sample(work.model, count=1, steps=1, label=self.label)

    def run(self, work: Work) -> Fields:
        reserve(work.loaded.memory_for(self._chains(work), self.reply_size(work)))
        images = sampling.sample(
            work.model,
            **self.model_dump(include=set(SampleOptions.model_fields)),
            starts=self.inputs(work) if work.cases else None,
            on_progress=partial(work.report, "sampling"),
        )
        return {"model": work.loaded.id, "images": images}

    def with_cells(self, fields: Fields, work: Work) -> Fields:
        """New rows have none of their starts' ids."""
        return replace(work.cases, details=None).with_cells(fields, work.model.description)

    def _chains(self, work: Work) -> int:
        return self.count * max(len(work.cases), 1)


class Inpaint(OnCases):
    """Fill in unknown pixels, or a table's gaps. Known ones come back unchanged."""

    kind = "inpaint"
    takes = Takes.CASES_WITH_GAPS
    reply = Images
    main_arrays = ("images",)

    def cost(self, work: Work) -> float:
        model, given = work.model, work.cases.values
        if model.image_shape:
            work.store.settings.check("max_generated_images", len(given), "The number of images")
        return work.cases.cost(model) + inpainting.cost(model, inpainting.count_incomplete(given))

    def run(self, work: Work) -> Fields:
        """The reply is on the caller's scale and in the caller's order, so that known pixels are as sent."""
        model, given, inputs = work.model, work.cases.values.astype(np.float64), self.inputs(work)
        reserve(work.loaded.memory_for(len(inputs), 3 * inputs.size))
        reserve(inpainting.memory_bytes(model, inpainting.count_incomplete(inputs)))
        filled = inpainting.inpaint(model, inputs, partial(work.report, "inpainting"))
        paper, ink = self.pixel_range or (0, 1)
        images = np.where(np.isnan(given), paper + filled * (ink - paper), given)
        if self.pixel_order == "column_major" and model.image_shape:
            images = images.reshape(-1, *model.image_shape).mT.reshape(images.shape)
        return {"model": work.loaded.id, "images": images}

    def with_cells(self, fields: Fields, work: Work) -> Fields:
        table = work.model.description
        if self.pixel_range and isinstance(table, Table):
            table = replace(table, pixel_range=None)  # the images are on the caller's scale already
        return work.cases.with_cells(fields, table, keep_unknown=True)
