"""A table's model on the command line: a file of rows goes in, and CSV comes out."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, split_pairs
from service.cli.client import Client, given, route
from service.cli.following import run_for_result
from service.cli.output import Record, print_json, printable, tell

RowsFile = Annotated[Path, Parameter(help="A table, in any format that a data set can have.")]
Read = Annotated[
    list[str] | None,
    Parameter(help="KEY=VALUE, for a table: delimiter, decimal, header, sheet or ignore_columns."),
]


def inpaint(
    file: RowsFile, /, *, model: ModelOption = "default", read: Read = None, as_json: AsJson = False
) -> None:
    """Fill a table's gaps, and print it as CSV."""
    print_reply(ask_about_file(Client(), route("models", model, "inpaint"), file, read), as_json)


def score(
    file: RowsFile, /, *, model: ModelOption = "default", read: Read = None, as_json: AsJson = False
) -> None:
    """Print each row's log-likelihood, and whether it is unfamiliar, as CSV."""
    print_reply(ask_about_file(Client(), route("models", model, "score"), file, read), as_json)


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


def ask_about_file(client: Client, path: str, file: Path, read: list[str] | None, **options: Any) -> Record:
    fields = dict(split_pairs(read or ())) | options
    reply = run_for_result(client, partial(client.upload, path, {"file": file}, fields))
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
