"""What a job can do. A new job-backed route needs a line in `TASKS`, and a call of `answer_or_queue`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from service.store import Store
from service.store.attempt import Reporter
from service.store.jobs import Work
from service.tasks.generation import run_inpaint, run_sample
from service.tasks.inference import EncodeOptions, PredictOptions, ReconstructOptions
from service.tasks.partition import run_log_z
from service.tasks.scoring import run_evaluate, run_score
from service.tasks.training import run_training


class Task(NamedTuple):
    run: Callable[[Work, Store, Reporter], dict[str, Any]]
    main_array: str | None = None
    """The field with a row for each case: a .npy reply holds only this, and lists omit such results."""


TASKS = {
    "training": Task(run_training),
    "log_z": Task(run_log_z),
    "predict": Task(PredictOptions.run, "probabilities"),
    "encode": Task(EncodeOptions.run, "features"),
    "reconstruct": Task(ReconstructOptions.run, "images"),
    "score": Task(run_score, "log_likelihood"),
    "evaluate": Task(run_evaluate),
    "sample": Task(run_sample, "images"),
    "inpaint": Task(run_inpaint, "images"),
}
