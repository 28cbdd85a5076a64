"""Sample and inpaint."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rbm_engine.core.arrays import Floats
from rbm_engine.data.inputs import Table
from rbm_engine.model import Model, inpainting, sampling
from rbm_engine.tables.cells import fold
from rbm_engine.tables.columns import Column
from service.memory import reserve
from service.operations.cases import BYTES_PER_CELL
from service.operations.operation import Fields, OnCases, Takes, Work
from service.schema import Images, Schema, Seed

Probabilities = list[dict[str, dict[str, float]]]


class Samples(Images):
    labels: list[int | float | str] | None = Field(None, description="For a table, each row's label")


class Fills(Images):
    probabilities: Probabilities | None = Field(
        None,
        description="For each of `rows`, the probability of every category in each column that was filled",
    )


class SampleOptions(Schema):
    count: int = Field(1, ge=1, description="How many cases, in all or from each start", examples=[2])
    steps: int = Field(sampling.DEFAULT_STEPS, ge=1, le=10**9, description="Gibbs sweeps for each")
    label: int | str | None = Field(None, description="The class to draw; by default, any")
    seed: Seed | None = None
    states: bool = Field(False, description="Give pictures as drawn states, not as their grey means")


class Sample(OnCases, SampleOptions):
    """Draw new images or rows from the model. Given some, `count` chains start from each of them."""

    kind = "sample"
    tag = "generation"
    takes = Takes.CASES_OR_NOTHING
    reply = Samples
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
        """New rows have none of their starts' ids, and each has a label if the training rows had."""
        model, table = work.model, work.model.description
        reply = replace(work.cases, details=None).with_cells(fields, table)
        if not (isinstance(table, Table) and (model.classifier or model.regressor)):
            return reply
        if self.label is None:
            labels = _label_cells(model, sampling.draw_labels(model, fields["images"], self.seed))
        else:
            labels = [model.classes[sampling.class_index(model, self.label)]] * len(fields["images"])
        name = table.label or ("_label" if "label" in table.names else "label")
        for row, label in zip(reply.get("rows", ()), labels, strict=False):
            row[name] = label
        return reply | {"labels": labels}

    def _chains(self, work: Work) -> int:
        return self.count * max(len(work.cases), 1)


class Inpaint(OnCases):
    """Fill in unknown pixels, or a table's gaps and labels. Everything else comes back as it was sent."""

    kind = "inpaint"
    tag = "generation"
    takes = Takes.CASES_WITH_GAPS
    reply = Fills
    main_arrays = ("images",)

    def cost(self, work: Work) -> float:
        model, given = work.model, work.cases.values
        if model.image_shape:
            work.store.settings.check("max_generated_images", len(given), "The number of images")
        return work.cases.cost(model) + inpainting.cost(model, given)

    def run(self, work: Work) -> Fields:
        """The reply is on the caller's scale and in the caller's order, so that known pixels are as sent."""
        model, given, inputs = work.model, work.cases.values.astype(np.float64), self.inputs(work)
        reserve(work.loaded.memory_for(len(inputs), 6 * len(inputs) * model.input_units.size))
        _, labels = _sent_labels(work)
        filled, means = inpainting.fill(model, inputs, labels, partial(work.report, "inpainting"))
        paper, ink = self.pixel_range or (0, 1)
        images = np.where(np.isnan(given), paper + filled * (ink - paper), given)
        if self.pixel_order == "column_major" and model.image_shape:
            images = images.reshape(-1, *model.image_shape).mT.reshape(images.shape)
        return {"model": work.loaded.id, "images": images, "means": means}

    def with_cells(self, fields: Fields, work: Work) -> Fields:
        table, means = work.model.description, fields.pop("means")
        if self.pixel_range and isinstance(table, Table):
            table = replace(table, pixel_range=None)  # the images are on the caller's scale already
        reply = work.cases.with_cells(fields, table, keep_unknown=True)
        if not (isinstance(table, Table) and "rows" in reply):
            return reply
        reply["probabilities"] = _probabilities(table, np.isnan(work.cases.values), means)
        self._fill_labels(work, reply)
        return reply

    def _fill_labels(self, work: Work, reply: Fields) -> None:
        model, (name, labels) = work.model, _sent_labels(work)
        if labels is None or not len(rows := np.flatnonzero(np.isnan(labels))):
            return
        filled, shares = inpainting.fill_labels(
            model, self.inputs(work)[rows], partial(work.report, "labelling")
        )
        for row, label in zip(rows.tolist(), _label_cells(model, filled), strict=True):
            reply["rows"][row][name] = label
        for row, each in zip(rows.tolist(), _by_name(model.classes, shares), strict=False):
            reply["probabilities"][row][name] = each


def _sent_labels(work: Work) -> tuple[str, Floats | None]:
    """The name of the label's column among those sent, and its cells as numbers or positions in `classes`."""
    model, table, source = work.model, work.model.description, (work.cases.details or {}).get("source", {})
    if isinstance(table, Table) and table.label and (model.classifier or model.regressor):
        for name in filter(lambda name: fold(name) == fold(table.label or ""), source):
            column = Column(name, "categorical" if model.classes else "real", tuple(map(str, model.classes)))
            return name, Table((column,), decimal=table.decimal).cases({name: source[name]})[:, 0]
    return "", None


def _label_cells(model: Model, labels: Floats) -> list[Any]:
    cells: list[Any] = labels.tolist()
    return [model.classes[index] for index in cells] if model.classes else cells


def _probabilities(table: Table, is_gap: NDArray[np.bool_], means: Floats) -> Probabilities:
    reserve(BYTES_PER_CELL * int(is_gap.sum(axis=0) @ [len(column.values) for column in table.columns]))
    found: Probabilities = [{} for _ in means]
    for place, column in enumerate(table.columns):
        if column.values and len(rows := np.flatnonzero(is_gap[:, place])):
            shares = means[rows][:, table.unit_columns == place]
            shares = np.column_stack([1 - shares[:, 0], shares[:, 0]]) if column.kind == "binary" else shares
            for row, each in zip(rows.tolist(), _by_name(column.values, shares), strict=True):
                found[row][column.name] = each
    return found


def _by_name(values: Sequence[object], shares: Floats) -> list[dict[str, float]]:
    names, shares = list(map(str, values)), shares.astype(np.float64).clip(0, 1)
    return [
        dict(zip(names, row, strict=True)) for row in (shares / shares.sum(axis=1)[:, None]).tolist() if row
    ]
