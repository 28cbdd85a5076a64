"""`rbm predict`, `rbm read` and `rbm encode`. Files go in few requests, and a bad one fails alone."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, Switch
from service.cli.connection import CommandError, UsageError, connect
from service.cli.following import run_for_result
from service.cli.output import print_json, print_line, tell
from service.cli.tables import AS_USUAL, Asking, answer_in_csv
from service.client import ClientError, Record, given, is_request_body, route

Files = Annotated[
    list[Path],
    Parameter(name="FILES", help="Pictures, .npy or JSON files of images, or a table.", json_list=False),
]

BATCH_PICTURES = 64
SMALL_PICTURE_BYTES = 2**18
INPUT_FAULTS = (
    "malformed-request",
    "over-limit",
    "unsupported-media",
    "invalid-input",
    "no-digit",
    "job-failed",
)

Line: TypeAlias = tuple[Record, list[object]]
"""One image's answer, as JSON and as the cells of a line."""


def predict(files: Files, /, *, asking: Asking = AS_USUAL) -> None:
    """Predict labels: a line for each image, with its file, label and confidence.

    A label that is a number comes with the two ends of its 90% interval. A line ends in "unfamiliar" if the
    image is unlike the training data. A bad file does not stop the rest. A table's model takes one table,
    and answers in CSV.
    """
    _answer("predict", _prediction, files, asking)


def read(
    files: Annotated[list[Path], Parameter(name="FILES", help="Pictures, or zips of them.", json_list=False)],
    /,
    *,
    model: ModelOption = "default",
    length: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Read whole numbers: a line for each picture, with its file, digits and confidence.

    In place of digits, a line may say "empty", or "unreadable" and why. If marks were left out, it ends with
    what is written, such as "written -12.50".

    Parameters
    ----------
    length
        How many digits each number has, if that is known.
    """
    _answer("read", _reading, files, Asking(model=model, as_json=as_json), length=length)


def encode(
    files: Files,
    /,
    *,
    layer: int | None = None,
    sample: Switch = False,
    seed: int | None = None,
    asking: Asking = AS_USUAL,
) -> None:
    """Give images' hidden activities: a line for each, with its file and features.

    Parameters
    ----------
    layer
        Which RBM of the stack; the top by default.
    sample
        Give sampled states, not probabilities.
    seed
        The same seed gives the same states.
    """
    _answer("encode", _encoding, files, asking, layer=layer, sample=sample, seed=seed)


def _answer(
    action: str, line_of: Callable[[Record, int], Line], files: list[Path], asking: Asking, **options: object
) -> None:
    client = connect()
    model = client.call("GET", route("models", asking.model))
    has_table = asking.read or any(file.exists() and not is_request_body(_head(file)) for file in files)
    if has_table and action != "read" and not model["image_shape"]:
        if len(files) > 1:
            raise UsageError("A table's model takes one table at a time.")
        answer_in_csv(action, files[0], asking, **options)
        return

    def ask(batch: list[Path]) -> Record:
        cases, query = batch if len(batch) > 1 else batch[0], given(pixel_range=asking.pixel_range, **options)
        # By id, so that one model answers for every file even if its name is moved meanwhile.
        return run_for_result(client, partial(client.start, action, cases, model["id"], query))

    records: list[Record] = []
    for file, reply, rows in (found for batch in _batches(files) for found in _replies(ask, batch)):
        if not rows:
            tell(f"{file}: {reply['error']}")
            records.append({"file": str(file)} | reply)
        for index, row in enumerate(rows):
            record, cells = line_of(reply, row)
            if asking.as_json:
                records.append({"file": str(file), "index": index, "model": reply["model"]} | record)
            else:
                print_line(f"{file}[{index}]" if len(rows) > 1 else file, *cells)
    if asking.as_json:
        print_json(records)
    if failures := sum("error" in record for record in records):
        raise CommandError(f"{failures} {'file' if failures == 1 else 'files'} got no answer.")


def _head(file: Path) -> bytes:
    """A pipe cannot be read twice, and is not looked at."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        return b""
    with file.open("rb") as opened:
        return opened.read(4096)


def _batches(files: list[Path]) -> Iterator[list[Path]]:
    """Small pictures go together. Any other file goes alone, since it may hold any number of images."""

    def is_small_picture(file: Path) -> bool:
        is_small = bool(head := _head(file)) and file.stat().st_size <= SMALL_PICTURE_BYTES
        return is_small and not (is_request_body(head) or head.startswith(b"PK"))

    for can_join, run in groupby(files, is_small_picture):
        while batch := list(islice(run, BATCH_PICTURES if can_join else 1)):
            yield batch


def _replies(ask: Callable[[list[Path]], Record], batch: list[Path]) -> Iterator[tuple[Path, Record, range]]:
    """Each file with a reply and its rows in that, or with an `error` and no rows."""
    try:
        reply = ask(batch)
    except (ClientError, OSError) as error:
        # A fault of the options or of the model is no file's.
        if isinstance(error, ClientError) and (error.code not in INPUT_FAULTS or "options" in error.problem):
            raise
        if len(batch) > 1:  # halving finds the bad files
            yield from _replies(ask, batch[: len(batch) // 2])
            yield from _replies(ask, batch[len(batch) // 2 :])
        else:
            cause = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            yield batch[0], {"error": cause.removeprefix("The picture: ")}, range(0)
        return
    each = len(reply.get("unfamiliar") or reply.get("readings") or reply["features"]) // len(batch)
    yield from ((file, reply, range(at * each, (at + 1) * each)) for at, file in enumerate(batch))


def _prediction(reply: Record, row: int) -> Line:
    record = {"unfamiliar": reply["unfamiliar"][row]}
    doubt = ["unfamiliar"] if record["unfamiliar"] else []
    if "values" in reply:
        value, interval = reply["values"][row], reply["intervals"][row]
        cells = [f"{number:.7g}" for number in (value, *interval)]
        return {"value": value, "interval": interval} | record, [*cells, *doubt]
    label, confidence = reply["labels"][row], reply["confidence"][row]
    record["probabilities"] = dict(zip(reply["classes"], reply["probabilities"][row], strict=True))
    return {"label": label, "confidence": confidence} | record, [label, f"{confidence:.3f}", *doubt]


def _reading(reply: Record, row: int) -> Line:
    record = {name: value for name, value in reply["readings"][row].items() if name != "name"}
    if not record["text"]:
        return record, [record["status"], *filter(None, [record["detail"]])]
    written = [f"written {record['written']}"] if record["marks"] else []
    return record, [record["text"], f"{record['confidence']:.3f}", *written]


def _encoding(reply: Record, row: int) -> Line:
    return {"features": reply["features"][row]}, reply["features"][row]
