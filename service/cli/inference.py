"""`rbm predict`, `rbm read` and `rbm encode`. Files go in few requests, and a bad one fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, PixelRange, Switch
from service.cli.connection import CommandError, UsageError, connect
from service.cli.following import run_for_result
from service.cli.output import print_json, print_line, tell
from service.cli.tables import Read, ask_about_file, print_reply
from service.client import Client, ClientError, Record, given, is_request_body, route

Files = Annotated[
    list[Path],
    Parameter(name="FILES", help="Pictures, .npy or JSON files of images, or a table.", json_list=False),
]


BATCH_PICTURES = 64
BATCH_BYTES = 16 * 2**20
INPUT_FAULTS = (
    "malformed-request",
    "over-limit",
    "unsupported-media",
    "invalid-input",
    "no-digit",
    "job-failed",
)


class Answer(NamedTuple):
    """One image's place in a reply. `position` counts within a file that has several."""

    file: Path
    position: int | None
    reply: Record
    row: int


class Failure(NamedTuple):
    file: Path
    error: str


def predict(
    files: Files,
    /,
    *,
    model: ModelOption = "default",
    pixel_range: PixelRange = None,
    read: Read = None,
    as_json: AsJson = False,
) -> None:
    """Predict labels: a line for each image, with its file, label and confidence.

    A label that is a number comes with the two ends of its 90% interval. A line ends in "unfamiliar" if the
    image is unlike the training data. A bad file does not stop the rest. A table's model takes one table,
    and answers in CSV.
    """
    outcomes = _ask(model, "predict", files, given(pixel_range=pixel_range), read)
    _report(outcomes, _prediction, _prediction_cells, as_json)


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
    _report(_ask(model, "read", files, given(length=length), None), _reading, _reading_cells, as_json)


def encode(
    files: Files,
    /,
    *,
    model: ModelOption = "default",
    layer: int | None = None,
    sample: Switch = False,
    seed: int | None = None,
    pixel_range: PixelRange = None,
    read: Read = None,
    as_json: AsJson = False,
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
    query = given(layer=layer, sample=sample, seed=seed, pixel_range=pixel_range)
    _report(_ask(model, "encode", files, query, read), _encoding, lambda record: record["features"], as_json)


def _ask(
    model: str, action: str, files: list[Path], query: Record, read: list[str] | None
) -> Iterator[Answer | Failure] | Record:
    """An outcome for each image, or the one reply for a table."""
    client = connect()
    # By id, so that one model answers for every file even if its name is moved meanwhile.
    found = client.call("GET", route("models", model))
    is_for_table = action != "read" and not found["image_shape"]
    if is_for_table and (read or not all(map(_holds_arrays, files))):
        if len(files) > 1:
            raise UsageError("A table's model takes one table at a time.")
        return ask_about_file(client, found["id"], action, files[0], read, **query)
    return Sender(client, found["id"], action, query).send(files)


def _holds_arrays(file: Path) -> bool:
    """Whether it is .npy or JSON, but not JSON records. A pipe cannot be read twice, and is not looked at."""
    if not file.is_file():
        return not file.exists()
    with file.open("rb") as opened:
        return is_request_body(opened.read(100))


def _report(
    outcomes: Iterator[Answer | Failure] | Record,
    record_of: Callable[[Record, int], Record],
    cells_of: Callable[[Record], list[object]],
    as_json: bool,
) -> None:
    if isinstance(outcomes, dict):
        print_reply(outcomes, as_json)
        return
    records: list[Record] = []
    failures = 0
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            failures += 1
            tell(f"{outcome.file}: {outcome.error}")
            records.append({"file": str(outcome.file), "error": outcome.error})
            continue
        file, position, reply, row = outcome
        record = record_of(reply, row)
        if as_json:
            records.append({"file": str(file), "index": position or 0, "model": reply["model"]} | record)
        else:
            print_line(file if position is None else f"{file}[{position}]", *cells_of(record))
    if as_json:
        print_json(records)
    if failures:
        raise CommandError(f"{failures} {'file' if failures == 1 else 'files'} got no answer.")


def _prediction(reply: Record, row: int) -> Record:
    if "values" in reply:
        value, interval = reply["values"][row], reply["intervals"][row]
        return {"value": value, "interval": interval, "unfamiliar": reply["unfamiliar"][row]}
    return {
        "label": reply["labels"][row],
        "confidence": reply["confidence"][row],
        "unfamiliar": reply["unfamiliar"][row],
        "probabilities": dict(zip(reply["classes"], reply["probabilities"][row], strict=True)),
    }


def _prediction_cells(record: Record) -> list[object]:
    doubt = ["unfamiliar"] if record["unfamiliar"] else []
    if "value" in record:
        return [*(f"{number:.7g}" for number in (record["value"], *record["interval"])), *doubt]
    return [record["label"], f"{record['confidence']:.3f}", *doubt]


def _reading(reply: Record, row: int) -> Record:
    return {name: value for name, value in reply["readings"][row].items() if name != "name"}


def _reading_cells(record: Record) -> list[object]:
    if not record["text"]:
        return [record["status"], *filter(None, [record["detail"]])]
    written = [f"written {record['written']}"] if record["marks"] else []
    return [record["text"], f"{record['confidence']:.3f}", *written]


def _encoding(reply: Record, row: int) -> Record:
    return {"features": reply["features"][row]}


@dataclass(frozen=True)
class Sender:
    client: Client
    model: str
    action: str
    query: Record

    def send(self, files: Iterable[Path]) -> Iterator[Answer | Failure]:
        """The outcome for each image, in the files' order."""
        batch: list[tuple[Path, bytes]] = []
        for file in files:
            try:
                content = file.read_bytes()
            except OSError as error:
                yield from self._flush(batch)
                yield Failure(file, f"{error.strerror}.")
                continue
            if is_request_body(content) or content.startswith(b"PK"):  # it may hold any number of images
                yield from self._flush(batch)
                yield from self._send([(file, content)])
                continue
            batch.append((file, content))
            if len(batch) == BATCH_PICTURES or sum(len(content) for _, content in batch) >= BATCH_BYTES:
                yield from self._flush(batch)
        yield from self._flush(batch)

    def _flush(self, batch: list[tuple[Path, bytes]]) -> Iterator[Answer | Failure]:
        if batch:
            yield from self._send(batch)
            batch.clear()

    def _send(self, batch: Sequence[tuple[Path, bytes]]) -> Iterator[Answer | Failure]:
        """Halving a refused batch finds its bad files."""
        files, contents = zip(*batch, strict=True)
        cases = list(contents) if len(batch) > 1 else contents[0]
        try:
            reply = run_for_result(
                self.client, partial(self.client.start, self.action, cases, self.model, self.query)
            )
        except ClientError as error:
            # A fault of the options or of the model is no file's.
            if error.code not in INPUT_FAULTS or "options" in error.problem:
                raise
            if len(batch) == 1:
                yield Failure(files[0], str(error).removeprefix("The picture: "))
            else:
                yield from self._send(batch[: len(batch) // 2])
                yield from self._send(batch[len(batch) // 2 :])
            return
        count = len(reply.get("unfamiliar") or reply.get("readings") or reply["features"])
        if count == len(files):
            yield from (Answer(file, None, reply, row) for row, file in enumerate(files))
        else:
            yield from (Answer(files[0], row, reply, row) for row in range(count))
