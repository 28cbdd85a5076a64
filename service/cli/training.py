"""`rbm train`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from service.cli.arguments import (
    AsJson,
    Switch,
    known_options,
    names_a_file,
    option_values,
    set_option,
    split_pairs,
)
from service.cli.connection import CommandError, UsageError, connect
from service.cli.datasets import NO_EXTRAS, UploadExtras, describe_upload, upload_file
from service.cli.following import print_ended_job, run_to_end
from service.cli.output import print_outcome, tell
from service.client import Client, ClientError, Record, given, route


def train(
    *data: str,
    preset: str | None = None,
    name: str | None = None,
    request: Path | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set", alias="-s")] = None,
    sweep: Annotated[list[str] | None, Parameter(consume_multiple=False)] = None,
    detach: Switch = False,
    as_json: AsJson = False,
    extras: UploadExtras = NO_EXTRAS,
) -> None:
    """Train a model, and show its progress. Ctrl-C cancels the job.

    For example: rbm train mnist-5k --name digits --set hidden_units=300,300 --set pretrain.epochs=5

    Parameters
    ----------
    data
        A data set's name or id, or a file to upload. Several are pooled.
    preset
        The recipe that supplies every option left out; `rbm options` lists them.
    name
        A name to give the model, or to move to it.
    request
        A training request in a JSON file. The rest of the command line overrides it.
    changes
        KEY=VALUE for any training option, as often as needed; `rbm options` lists them.
    sweep
        KEY=VALUE,VALUE,… to train every combination and keep the best, as in hidden_units=100,[100,100].
    detach
        Print the job's id and leave it running.
    """
    client = connect()
    body = (_read_request(request) if request else {}) | given(preset=preset, name=name)
    known = known_options(client, "train") if changes or sweep else {}
    for key, text in split_pairs(changes or ()):
        set_option(body, key, text, known)
    if sweep:
        body["sweep"] = {key: option_values(key, text, known) for key, text in split_pairs(sweep)}
    if not data and "dataset" not in body:
        raise UsageError("Name a data set or a file, as in `rbm train mnist-5k`. `rbm datasets` lists them.")
    with _uploaded(client, data, extras) as datasets:
        if datasets:
            body["dataset"] = datasets if len(datasets) > 1 else datasets[0]
        submit = partial(client.call, "POST", "/v1/jobs", body)
        job = submit() if detach else run_to_end(client, submit)
    if detach:
        print_outcome(job, job["id"], as_json)
    else:
        print_ended_job(job, as_json)


def _read_request(file: Path) -> Record:
    from rbm_engine.errors import EngineError
    from rbm_engine.files.json_body import read_json  # NumPy is slow to import
    from rbm_engine.files.limits import Limits

    try:
        return read_json(file.read_bytes(), Limits())
    except EngineError as error:
        raise CommandError(f"{file}: {error}") from None


@contextmanager
def _uploaded(client: Client, data: Sequence[str], extras: UploadExtras) -> Iterator[list[str]]:
    """`data` with each file replaced by its upload's id. A refused command leaves no upload behind."""
    files = [item for item in dict.fromkeys(data) if names_a_file(item)]
    if extras.files() and len(files) != 1:
        raise UsageError("--test, --labels and --test-labels go with exactly one data file.")
    if extras.read and not files:
        raise UsageError("--read goes with a data file, and there is none here by that name.")
    ids: dict[str, str] = {}
    try:
        for file in files:
            dataset = upload_file(client, Path(file), extras)
            ids[file] = dataset["id"]
            tell(describe_upload(Path(file), dataset))
        yield [ids.get(item, item) for item in data]
    except (ClientError, OSError):
        for dataset_id in ids.values():
            with suppress(ClientError):
                client.send("DELETE", route("datasets", dataset_id))
                tell(f"Removed {dataset_id} again.")
        raise
