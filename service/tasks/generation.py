"""Sampling and inpainting."""

from functools import partial
from typing import Any

import numpy as np

from rbm_engine.model.inpainting import count_incomplete, inpaint, memory_bytes
from rbm_engine.model.sampling import sample
from service.memory import reserve
from service.store import Store
from service.store.attempt import Reporter
from service.store.jobs import Work
from service.tasks.tables import cases_of, with_rows


def run_sample(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    loaded = store.cache.get(work.model)
    count = work.request["count"] * (len(work.arrays["starts"]) if work.arrays else 1)
    reserve(loaded.memory_for(count, count * loaded.model.width))
    arguments: dict[str, Any] = work.request | work.arrays
    images = sample(loaded.model, **arguments, on_progress=partial(reporter.report, "sampling"))
    return with_rows({"model": loaded.id, "images": images}, loaded.model, work)


def run_inpaint(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    """The reply is on the caller's scale, so that known pixels come back just as they were sent."""
    loaded, given = store.cache.get(work.model), work.arrays["images"]
    cases = cases_of(work, loaded.model, store)
    reserve(loaded.memory_for(len(cases), 3 * cases.size))
    reserve(memory_bytes(loaded.model, count_incomplete(cases)))
    filled = inpaint(loaded.model, cases, partial(reporter.report, "inpainting"))
    paper, ink = work.request["pixel_range"] or (0, 1)
    images = np.where(np.isnan(given), paper + filled * (ink - paper), given)
    return with_rows({"model": loaded.id, "images": images}, loaded.model, work)
