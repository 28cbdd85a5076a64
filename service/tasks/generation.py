"""Sampling and inpainting."""

from functools import partial
from typing import Any

import numpy as np

from rbm_engine.inpainting import inpaint
from rbm_engine.sampling import sample
from service.inputs import as_inputs
from service.store import Store
from service.store.attempt import Reporter
from service.store.jobs import Work


def run_sample(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    loaded = store.cache.get(work.model)
    images = sample(loaded.model, **work.request, on_progress=partial(reporter.report, "sampling"))
    return {"model": loaded.id, "images": images}


def run_inpaint(work: Work, store: Store, reporter: Reporter) -> dict[str, Any]:
    """The reply is on the caller's scale, so that known pixels come back just as they were sent."""
    loaded, given, pixel_range = (
        store.cache.get(work.model),
        work.arrays["images"],
        work.request["pixel_range"],
    )
    inputs = as_inputs(given, loaded.model, pixel_range, store.settings, gaps=True)
    filled = inpaint(loaded.model, inputs, partial(reporter.report, "inpainting"))
    paper, ink = pixel_range or (0, 1)
    return {"model": loaded.id, "images": np.where(np.isnan(given), paper + filled * (ink - paper), given)}
