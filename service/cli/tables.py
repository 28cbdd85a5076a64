"""The commands that answer in CSV, with a line for each of a table's rows or an array's images."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, PixelRange, split_pairs
from service.cli.connection import connect
from service.cli.following import run_for_result
from service.cli.output import print_json, printable, tell
from service.client import given

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

CasesFile = Annotated[Path, Parameter(help="A table in any format, or a .npy or JSON file of images.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Asking:
    model: ModelOption = "default"
    pixel_range: PixelRange = None
    read: Annotated[
        list[str] | None,
        Parameter(help="KEY=VALUE, for a table: delimiter, decimal, encoding, header, sheet and others."),
    ] = None
    as_json: AsJson = False


AS_USUAL = Asking()


def inpaint(file: CasesFile, /, *, asking: Asking = AS_USUAL) -> None:
    """Fill a table's gaps, or the pixels that are NaN or null in .npy or JSON, and print CSV."""
    answer_in_csv("inpaint", file, asking)


def score(file: CasesFile, /, *, asking: Asking = AS_USUAL) -> None:
    """Print each row's or image's log-likelihood, and whether it is unfamiliar, as CSV."""
    answer_in_csv("score", file, asking)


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
    asking = Asking(model=model, as_json=as_json)
    answer_in_csv("sample", None, asking, count=count, label=label, seed=seed, states=states)


def answer_in_csv(action: str, file: Path | None, asking: Asking, **options: Any) -> None:
    from service.csv_replies import to_csv

    client = connect()
    fields = dict(split_pairs(asking.read or ())) | given(pixel_range=asking.pixel_range, **options)
    reply = run_for_result(client, partial(client.start, action, file, asking.model, fields))
    for note in reply.get("notes", ()):
        tell(f"{file}: {note}")
    if asking.as_json:
        print_json(reply)
    else:
        # Cells keep their tabs, line breaks and unusual spaces, since the table is data.
        lines = to_csv(reply).decode().replace("\r\n", "\n")
        print(_CONTROL.sub(lambda found: printable(found[0]), lines), end="")
