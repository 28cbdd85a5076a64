"""`rbm predict` and `rbm encode`."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from service.cli.batches import Answer, Failure, Sender
from service.cli.client import Client, given, route
from service.cli.errors import CommandError, UsageError
from service.cli.output import Record, print_json, print_line, tell
from service.cli.parameters import AsJson, ModelOption, Switch

Files = Annotated[
    list[Path], Parameter(name="FILES", help="Pictures, or .npy or JSON files of one or more images.")
]
PixelRange = Annotated[
    str | None,
    Parameter(help="An array's values for paper and ink, such as 0,255.", allow_leading_hyphen=True),
]


def predict(
    files: Files,
    /,
    *,
    model: ModelOption = "default",
    pixel_range: PixelRange = None,
    as_json: AsJson = False,
) -> None:
    """Classify images: a line for each, with its file, label and confidence.

    A line ends in "unfamiliar" if the image is unlike the training data. A bad file does not stop the rest.
    """
    outcomes = _ask(model, "predict", files, given(pixel_range=pixel_range))
    _report(outcomes, _prediction, _prediction_cells, as_json)


def encode(
    files: Files,
    /,
    *,
    model: ModelOption = "default",
    layer: int | None = None,
    sample: Switch = False,
    seed: int | None = None,
    pixel_range: PixelRange = None,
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
    _report(_ask(model, "encode", files, query), _encoding, lambda record: record["features"], as_json)


def _ask(model: str, action: str, files: list[Path], query: Record) -> Iterator[Answer | Failure]:
    client = Client()
    # By id, so that one model answers for every file even if its name is moved meanwhile.
    found = client.call("GET", route("models", model))
    path = route("models", found["id"], action)
    # A blank image tries the model and the options, whose faults would otherwise be blamed on every file.
    blank = [_paper(query.get("pixel_range", "0,1"))] * found["width"]
    client.call("POST", path, {"images": blank} | query)
    return Sender(client, path, query).send(files)


def _paper(pixel_range: str) -> float:
    try:
        paper, _ = map(float, pixel_range.strip("[] ").split(","))
    except ValueError:
        raise UsageError("--pixel-range takes two numbers, for paper and ink, such as 0,255.") from None
    return paper


def _report(
    outcomes: Iterable[Answer | Failure],
    record_of: Callable[[Record, int], Record],
    cells_of: Callable[[Record], list[object]],
    as_json: bool,
) -> None:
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


def _encoding(reply: Record, row: int) -> Record:
    return {"features": reply["features"][row]}
