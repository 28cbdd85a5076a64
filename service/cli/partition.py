"""`rbm log-z`."""

from functools import partial
from pathlib import Path

from service.cli.client import Client, given, route
from service.cli.errors import UsageError
from service.cli.following import is_job, result_of, run_to_end
from service.cli.options import split_pairs
from service.cli.output import print_json
from service.cli.parameters import AsJson
from service.cli.results import print_log_z
from service.cli.sources import names_a_file, noting_mistyped_files


def log_z(
    source: str = "default",
    /,
    *,
    method: str | None = None,
    effort: float | None = None,
    seed: int | None = None,
    layer: int | None = None,
    read: list[str] | None = None,
    as_json: AsJson = False,
) -> None:
    """Work out the log partition function of a weight file or a model.

    Parameters
    ----------
    source
        A .npy, .npz, .mat, CSV or JSON file of weights, or a model's id or name.
    method
        exact or ais; by default, exact whenever the RBM is small enough.
    effort
        Multiplies an estimate's time, to narrow its interval.
    seed
        The same seed gives the same estimate.
    layer
        Which RBM of a model; the first by default.
    read
        KEY=VALUE, to settle what a file leaves open; `rbm options log-z` lists them.
    """
    client, asked = Client(), given(method=method, effort=effort, seed=seed)
    if names_a_file(source):
        if layer is not None:
            raise UsageError("--layer goes with a stored model. `rbm models import` stores a model file.")
        fields = dict(split_pairs(read or ())) | asked
        ask = partial(client.upload, "/v1/log-z", {"file": Path(source)}, fields)
    else:
        if read:
            raise UsageError(f"--read goes with a file, and there is no file {source!r}.")
        ask = partial(client.call, "POST", route("models", source, "log-z"), asked | given(layer=layer))
    with noting_mistyped_files(source):
        answer = run_to_end(client, ask)
    (print_json if as_json else print_log_z)(result_of(answer) if is_job(answer) else answer)
