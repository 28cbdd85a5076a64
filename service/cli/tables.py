"""The commands that answer in CSV, with a line for each of a table's rows or an array's images."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, PixelRange, split_pairs
from service.cli.connection import (
    connect,
)
from service.cli.following import run_for_result
from service.cli.output import print_json, printable, tell
from service.client import Client, Record, given

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

CasesFile = Annotated[Path, Parameter(help="A table in any format, or a .npy or JSON file of images.")]
Read = Annotated[
    list[str] | None,
    Parameter(help="KEY=VALUE, for a table: delimiter, decimal, encoding, header, sheet and others."),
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
    print_reply(ask_about_file(connect(), model, "inpaint", file, read, pixel_range=pixel_range), as_json)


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
    print_reply(ask_about_file(connect(), model, "score", file, read, pixel_range=pixel_range), as_json)


def sample(
    *,
    model: ModelOption = "default",
    count: int = 1,
    label: str | None = None,
    seed: int | None = None,
    states: bool = False,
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
    states
        Give pictures as drawn states, not as their grey means.
    """
    client, asked = connect(), given(count=count, label=label, seed=seed, states=states)
    print_reply(run_for_result(client, partial(client.start, "sample", None, model, asked)), as_json)


def ask_about_file(
    client: Client, model: str, action: str, file: Path, read: list[str] | None, **options: Any
) -> Record:
    fields = dict(split_pairs(read or ())) | given(**options)
    reply = run_for_result(client, partial(client.start, action, file, model, fields))
    for note in reply.get("notes", ()):
        tell(f"{file}: {note}")
    return reply


def print_reply(reply: Record, as_json: bool) -> None:
    from service.csv_replies import to_csv

    if as_json:
        print_json(reply)
    else:
        # Cells keep their tabs, line breaks and unusual spaces, since the table is data.
        lines = to_csv(reply).decode().replace("\r\n", "\n")
        print(_CONTROL.sub(lambda found: printable(found[0]), lines), end="")
