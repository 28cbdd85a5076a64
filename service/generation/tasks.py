"""Sampling and inpainting, at once or as jobs."""

from functools import partial
from typing import Any

import numpy as np

from rbm_engine.inpainting import inpaint
from rbm_engine.sampling import sample
from service.backend import Backend
from service.inference.images import as_inputs
from service.jobs.work import Runner, Work


def run_sample(work: Work, backend: Backend, runner: Runner) -> dict[str, Any]:
    loaded = backend.models.get(work.model)
    images = sample(loaded.model, **work.request, on_progress=partial(runner.report, "sampling"))
    return {"model": loaded.id, "images": images}


def run_inpaint(work: Work, backend: Backend, runner: Runner) -> dict[str, Any]:
    """The reply is on the caller's scale, so that known pixels come back just as they were sent."""
    loaded, given, pixel_range = (
        backend.models.get(work.model),
        work.arrays["images"],
        work.request["pixel_range"],
    )
    inputs = as_inputs(given, loaded.model, pixel_range, backend.settings, gaps=True)
    filled = inpaint(loaded.model, inputs, partial(runner.report, "inpainting"))
    paper, ink = pixel_range or (0, 1)
    return {"model": loaded.id, "images": np.where(np.isnan(given), paper + filled * (ink - paper), given)}
