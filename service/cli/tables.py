"""The commands that answer in CSV, with a line for each of a table's rows or an array's images."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, PixelRange, split_pairs
from service.cli.client import Client, RefusedError, given, route
from service.cli.files import as_body, is_table, sent_as, wrong_model
from service.cli.following import run_for_result
from service.cli.output import Record, print_json, printable, tell

CasesFile = Annotated[Path, Parameter(help="A table in any format, or a .npy or JSON file of images.")]
Read = Annotated[
    list[str] | None,
    Parameter(help="KEY=VALUE, for a table: delimiter, decimal, header, sheet or ignore_columns."),
]


def inpaint(
    file: CasesFile,
    /,
    *,
    model: ModelOption = "default",
    pixel_range: PixelRange = None,
    read: Read = None,
    as_json: AsJson = False,
) -> None:
    """Fill a table's gaps, or the pixels that are NaN or null in .npy or JSON, and print CSV."""
    print_reply(_ask(model, "inpaint", file, read, pixel_range), as_json)


def score(
    file: CasesFile,
    /,
    *,
    model: ModelOption = "default",
    pixel_range: PixelRange = None,
    read: Read = None,
    as_json: AsJson = False,
) -> None:
    """Print each row's or image's log-likelihood, and whether it is unfamiliar, as CSV."""
    print_reply(_ask(model, "score", file, read, pixel_range), as_json)


def sample(
    *,
    model: ModelOption = "default",
    count: int = 1,
    label: str | None = None,
    seed: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Print new rows or images as CSV.

    Parameters
    ----------
    count
        How many.
    label
        The class to draw; by default, any.
    seed
        The same seed gives the same samples.
    """
    client, asked = Client(), given(count=count, label=label, seed=seed)
    print_reply(
        run_for_result(client, partial(client.call, "POST", route("models", model, "sample"), asked)), as_json
    )


def _ask(model: str, action: str, file: Path, read: list[str] | None, pixel_range: str | None) -> Record:
    client = Client()
    found = client.call("GET", route("models", model))
    try:
        return ask_about_file(client, found, action, file, read, **given(pixel_range=pixel_range))
    except RefusedError as error:
        if found["image_shape"] and (cause := wrong_model(file, model)):
            raise RefusedError(cause, error.problem) from None
        raise


def ask_about_file(
    client: Client, model: Record, action: str, file: Path, read: list[str] | None, **options: Any
) -> Record:
    path = route("models", model["id"], action)
    body = None if read or is_table(file) else as_body(file.read_bytes())
    # A table's model also takes an array as a file, which may have more rows than a batch.
    if body and (model["image_shape"] or body.startswith(b"{")):
        send = partial(client.call, "POST", path, params=options, **sent_as(body))
    else:
        send = partial(client.upload, path, {"file": file}, dict(split_pairs(read or ())) | options)
    reply = run_for_result(client, send)
    for note in reply.get("notes", ()):
        tell(f"{file}: {note}")
    return reply


def print_reply(reply: Record, as_json: bool) -> None:
    from service.csv_replies import to_csv

    if as_json:
        print_json(reply)
    else:
        for line in to_csv(reply).decode().removesuffix("\r\n").split("\r\n"):
            print(line if line.isprintable() or not sys.stdout.isatty() else printable(line))
