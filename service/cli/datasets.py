"""`rbm datasets`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TextIO

from cyclopts import App, Parameter

from service.cli.arguments import AsJson, Limit, Name, split_pairs
from service.cli.connection import UsageError, connect
from service.cli.output import local_time, print_list, print_outcome, print_record, print_table, tell
from service.client import Client, ClientError, Record, given, route

app = App(name="datasets", help="List, show, upload and delete data sets.")

_MOST_COLUMNS = 40

DatasetArgument = Annotated[str, Parameter(help="A data set's id or name.")]


@Parameter(name="*", group="Reading a file")
@dataclass(frozen=True, kw_only=True)
class UploadExtras:
    test: Annotated[Path | None, Parameter(help="A file of test cases, in the same form.")] = None
    labels: Annotated[Path | None, Parameter(help="A file of labels, if the cases have none.")] = None
    test_labels: Annotated[Path | None, Parameter(help="The same, for the test cases.")] = None
    read: Annotated[
        list[str] | None,
        Parameter(help="KEY=VALUE, to settle what a file leaves open; `rbm options datasets` lists them."),
    ] = None

    def files(self) -> dict[str, Path]:
        return given(test=self.test, labels=self.labels, test_labels=self.test_labels)


NO_EXTRAS = UploadExtras()


@app.default
@app.command(name="list")
def list_datasets(*, limit: Limit = None, as_json: AsJson = False) -> None:
    """List data sets, newest first."""
    found = connect().items("datasets", limit)
    heading = ("ID", "NAME", "TRAIN", "VALIDATION", "TEST", "CLASSES", "SHAPE", "CREATED")
    print_list(found, heading, map(_row, found), as_json)


@app.command
def show(dataset: DatasetArgument, /, *, as_json: AsJson = False) -> None:
    """Show a data set's size and classes, and how its file was read."""
    record = connect().call("GET", route("datasets", dataset))
    columns = [] if as_json else (record["reading"] or {}).pop("columns", [])
    print_record(
        {name: record[name] for name in record if not (columns and name in ("columns", "gaps"))}, as_json
    )
    _print_columns(columns, len(columns), sys.stdout)


@app.command
def upload(
    file: Path, /, *, name: Name = None, as_json: AsJson = False, extras: UploadExtras = NO_EXTRAS
) -> None:
    """Store a data set. Its format is told from its content.

    Parameters
    ----------
    file
        A table, a file of arrays, or a zip of pictures.
    """
    dataset = upload_file(connect(), file, extras, name)
    print_outcome(dataset, describe_upload(file, dataset), as_json)


@app.command
def delete(dataset: DatasetArgument, /, *, as_json: AsJson = False) -> None:
    """Delete an uploaded data set."""
    connect().send("DELETE", route("datasets", dataset))
    print_outcome({"deleted": dataset}, f"Deleted {dataset}.", as_json)


def upload_file(client: Client, file: Path, extras: UploadExtras, name: str | None = None) -> Record:
    if file.is_dir():
        raise UsageError(f"{file} is a folder. Zip it, and give the zip.")
    fields = dict(split_pairs(extras.read or ())) | given(name=name)
    try:
        dataset = client.upload("/v1/datasets", {"file": file, **extras.files()}, fields)
    except ClientError as error:
        hint = " Reading options go in --read KEY=VALUE." if error.status == 422 else ""
        raise error.reworded(f"{file}: {error}{hint}") from None
    tell(f"{file}: {_how_it_was_read(dataset['reading'])}")
    _print_columns(dataset["reading"]["columns"], _MOST_COLUMNS, sys.stderr)
    for note in dataset["reading"]["notes"]:
        tell(f"{file}: {note}")
    return dataset


def describe_upload(file: Path, dataset: Record) -> str:
    counts = ", ".join(f"{count:,} {split}" for split, count in dataset["counts"].items() if count)
    if dataset["label_kind"] == "text":
        return f"Stored {file} as {dataset['id']}: {counts}; keyed fields."
    is_number, count = dataset["reading"]["label_kind"] == "number", len(dataset["classes"])
    labels = "a number to predict" if is_number else "1 class" if count == 1 else f"{count} classes"
    return f"Stored {file} as {dataset['id']}: {counts}; {labels}; {_shape(dataset)}."


def _how_it_was_read(reading: Record) -> str:
    labels, pixel_range, order = reading["label_column"], reading["pixel_range"], reading["pixel_order"]
    findings = (
        f"Read as {reading['format']}, with cases in {reading['orientation']}.",
        f"Labels: {labels}." if labels else "No labels.",
        pixel_range and "Paper is {:g} and ink is {:g}.".format(*pixel_range),
        order and f"Pixels are {order.replace('_', '-')}.",
    )
    return " ".join(filter(None, findings))


def _print_columns(columns: list[Record], most: int, file: TextIO) -> None:
    """The label comes first, and then what was left out, since those are the likeliest to be wrong."""
    order = {"label": 0, "left_out": 1}
    shown = sorted(columns, key=lambda column: order.get(column["kind"], 2))[:most]
    rows = [
        (c["name"], c["kind"].replace("_", " "), c["gaps"], " | ".join(c["examples"]), c["remark"] or "")
        for c in shown
    ]
    if rows:
        print_table([("COLUMN", "KIND", "GAPS", "VALUES", "REMARK"), *rows], file)
    if len(columns) > most:
        print(f"`rbm datasets show` lists {len(columns) - most:,} more columns.", file=file)


def _shape(dataset: Record) -> str:
    if dataset["label_kind"] == "text":
        return "keyed fields"
    return "{}x{}".format(*dataset["image_shape"]) if dataset["image_shape"] else f"{dataset['width']} wide"


def _row(dataset: Record) -> tuple[object, ...]:
    sizes = (*dataset["counts"].values(), len(dataset["classes"]), _shape(dataset))
    return dataset["id"], dataset["name"], *sizes, local_time(dataset["created_at"])
