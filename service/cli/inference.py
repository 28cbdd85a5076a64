"""`rbm predict`, `rbm read` and `rbm encode`. Files go in few requests, and a bad one fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter

from service.cli.arguments import AsJson, ModelOption, PixelRange, Switch
from service.cli.client import Client, CommandError, RefusedError, UsageError, given, route
from service.cli.files import as_body, is_table, sent_as, wrong_model
from service.cli.output import Record, print_json, print_line, tell
from service.cli.tables import Read, ask_about_file, print_reply

Files = Annotated[
    list[Path],
    Parameter(name="FILES", help="Pictures, .npy or JSON files of images, or a table.", json_list=False),
]


BATCH_PICTURES = 64
BATCH_BYTES = 16 * 2**20
INPUT_AT_FAULT = (400, 413, 415, 422)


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
    """Classify images: a line for each, with its file, label and confidence.

    A line ends in "unfamiliar" if the image is unlike the training data. A bad file does not stop the rest.
    A table's model takes one table, and answers in CSV.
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
    client = Client()
    # By id, so that one model answers for every file even if its name is moved meanwhile.
    found = client.call("GET", route("models", model))
    path = route("models", found["id"], action)
    if action != "read" and not found["image_shape"] and (read or any(map(is_table, files))):
        if len(files) > 1:
            raise UsageError("A table's model takes one table at a time.")
        return ask_about_file(client, found, action, files[0], read, **query)
    # A blank image tries the model and the options, whose faults would otherwise be blamed on every file.
    nothing = 0 if found["image_shape"] else None
    paper = _paper(query["pixel_range"]) if "pixel_range" in query else nothing
    blank = {"pictures": [""]} if action == "read" else {"images": [paper] * found["width"]}
    client.call("POST", path, blank | query)
    outcomes = Sender(client, path, query).send(files)
    return (_explained(outcome, model) for outcome in outcomes) if found["image_shape"] else outcomes


def _explained(outcome: Answer | Failure, model: str) -> Answer | Failure:
    if isinstance(outcome, Failure) and (cause := wrong_model(outcome.file, model)):
        return Failure(outcome.file, cause)
    return outcome


def _paper(pixel_range: str) -> float:
    from rbm_engine.data.pixel_ranges import parse_pixel_range  # pydantic is slow to import

    try:
        paper, _ = parse_pixel_range(pixel_range)
    except ValueError:
        raise UsageError("--pixel-range takes two numbers, for paper and ink, such as 0,255.") from None
    return paper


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
    return {
        "label": reply["labels"][row],
        "confidence": reply["confidence"][row],
        "unfamiliar": reply["unfamiliar"][row],
        "probabilities": dict(zip(reply["classes"], reply["probabilities"][row], strict=True)),
    }


def _prediction_cells(record: Record) -> list[object]:
    doubt = ["unfamiliar"] if record["unfamiliar"] else []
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


class _Picture(NamedTuple):
    file: Path
    content: bytes


@dataclass(frozen=True)
class Sender:
    client: Client
    path: str
    query: Record

    def send(self, files: Iterable[Path]) -> Iterator[Answer | Failure]:
        """The outcome for each image, in the files' order."""
        batch: list[_Picture] = []
        for file in files:
            try:
                content = file.read_bytes()
            except OSError as error:
                yield from self._flush(batch)
                yield Failure(file, f"{error.strerror}.")
                continue
            if (body := as_body(content)) is not None:
                yield from self._flush(batch)
                yield from self._send_alone(file, body)
                continue
            batch.append(_Picture(file, content))
            if len(batch) == BATCH_PICTURES or sum(len(picture.content) for picture in batch) >= BATCH_BYTES:
                yield from self._flush(batch)
        yield from self._flush(batch)

    def _flush(self, batch: list[_Picture]) -> Iterator[Answer | Failure]:
        if batch:
            yield from self._send_pictures(batch)
            batch.clear()

    def _send_pictures(self, batch: Sequence[_Picture]) -> Iterator[Answer | Failure]:
        """A refusal names its bad pictures, so the rest go again without them."""
        reply = self._post(files=[("file", ("picture", picture.content)) for picture in batch])
        if isinstance(reply, dict):
            yield from (Answer(picture.file, None, reply, row) for row, picture in enumerate(batch))
        elif bad := {fault["index"]: fault["detail"] for fault in reply.problem.get("pictures", [])}:
            answers = self._send_pictures([each for index, each in enumerate(batch) if index not in bad])
            for index, picture in enumerate(batch):
                yield Failure(picture.file, bad[index]) if index in bad else next(answers)
        elif len(batch) == 1:
            yield Failure(batch[0].file, str(reply))
        else:  # the batch is over one of the service's limits
            yield from self._send_pictures(batch[: len(batch) // 2])
            yield from self._send_pictures(batch[len(batch) // 2 :])

    def _send_alone(self, file: Path, body: bytes) -> Iterator[Answer | Failure]:
        reply = self._post(**sent_as(body))
        if isinstance(reply, RefusedError):
            yield Failure(file, str(reply))
            return
        count = len(reply.get("labels") or reply.get("readings") or reply["features"])
        yield from (Answer(file, row if count > 1 else None, reply, row) for row in range(count))

    def _post(self, **request: Any) -> Record | RefusedError:
        """The reply, or what is wrong with the input. Any other failure ends the command."""
        try:
            return self.client.call("POST", self.path, params=self.query, **request)
        except RefusedError as error:
            if error.status not in INPUT_AT_FAULT:
                raise
            return error
