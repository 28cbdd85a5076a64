"""How well and how quickly the shipped model reads pictures, over HTTP.

python -m benchmarks.pictures [--no-peer] [--no-training]

Every third picture of each set, from the first, was studied while the reader was made. The rest were not.
"""

import argparse
import json
import subprocess
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from typing import Any, TypeAlias

import httpx
import numpy as np
import scipy.io
from PIL import ExifTags, Image, ImageDraw, ImageOps

from benchmarks.harness import DATA, Server, completed, print_table, seconds, service, train, usps
from benchmarks.serving import PEERS, install
from rbm_engine import read_picture
from scripts.shipped_model.__main__ import read_mnist

Labelled: TypeAlias = list[tuple[str, bytes]]
Row: TypeAlias = list[object]

UNLIKE_DIGITS = "ACEFHKMNPRUVWX"
SURE = 0.9
BATCH = 50
"""So few pictures are answered by the API's own process, whose CPU time is what is measured."""
CORRECTIONS = 21
TWELVE_MEGAPIXELS = (3000, 4000)


def saved(picture: Image.Image, kind: str, **options: object) -> bytes:
    file = BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def placed(digit: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """The digit at a random size and place on a black page."""
    side = round(min(size) * rng.uniform(0.4, 1))
    left, top = rng.integers(0, np.subtract(size, side), endpoint=True)
    page = Image.new("L", size)
    page.paste(digit.resize((side, side)), (left, top))
    return page


def canvas_export(digit: Image.Image, rng: np.random.Generator) -> bytes:
    canvas = Image.new("RGBA", (280, 280))
    canvas.putalpha(placed(digit, canvas.size, rng))
    return saved(canvas, "PNG")


def phone_jpeg(digit: Image.Image, rng: np.random.Generator, size: tuple[int, int] = (360, 480)) -> bytes:
    """Blue ink on unevenly lit paper, with sensor noise, stored on its side."""
    page = np.asarray(ImageOps.colorize(placed(digit, size, rng), black="#ebe6dc", white="#232d6e"))
    light = np.outer(
        *(np.linspace(rng.uniform(0.7, 1), rng.uniform(0.7, 1), side) for side in page.shape[:2])
    )
    pixels = page * light[..., None] + rng.normal(0, 4, (*light.shape, 1))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(Image.fromarray(np.rot90(pixels).clip(0, 255).astype(np.uint8)), "JPEG", exif=exif)


def zipped(name: str) -> Labelled:
    with zipfile.ZipFile(DATA / "pictures" / f"{name}.zip") as archive:
        return [
            (n.split("_")[0], archive.read(n)) for n in archive.namelist() if n.endswith((".png", ".jpg"))
        ]


def letters() -> Labelled:
    cells = scipy.io.loadmat(DATA / "pictures" / "binaryalphadigs.mat")["dat"]
    inks = [(letter, ink) for letter in UNLIKE_DIGITS for ink in cells[int(letter, 36)]]
    pages = [(letter, Image.fromarray(255 - 255 * np.pad(ink, 4))) for letter, ink in inks]
    return [(letter, saved(page.resize((72, 84)), "PNG")) for letter, page in pages]


def five_digits(digits: Labelled, is_boxed: bool) -> Labelled:
    rows = []
    for start in range(0, len(digits), 5):
        page, five = Image.new("L", (340, 84), 255), digits[start : start + 5]
        for place, (_, data) in enumerate(five):
            page.paste(Image.open(BytesIO(data)).convert("L").resize((56, 56)), (14 + 64 * place, 14))
            if is_boxed:
                ImageDraw.Draw(page).rectangle((9 + 64 * place, 8, 74 + 64 * place, 75), outline=40, width=2)
        rows.append(("".join(label for label, _ in five), saved(page, "PNG")))
    return rows


def scribbles(count: int = 200) -> Labelled:
    """Rings and tangles, by a rule of their own and not by the one that the reader learnt from."""
    rng, pictures = np.random.default_rng(0), []
    for _ in range(count):
        steps = int(rng.integers(120, 300))
        headings = np.cumsum(rng.normal(0.2, rng.choice([0.04, 0.25]), steps))
        points = np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
        points = 50 + 180 * (points - points.min(axis=0)) / np.ptp(points, axis=0).max()
        page = Image.new("L", (280, 280), 255)
        ImageDraw.Draw(page).line(points.tolist(), fill=0, width=int(rng.integers(3, 14)), joint="curve")
        pictures.append(("scribble", saved(page, "PNG")))
    return pictures


def unstudied(outcomes: Any) -> Any:
    return np.delete(outcomes, np.s_[::3])


def upload_zip(api: httpx.Client, files: dict[str, bytes]) -> str:
    file = BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return str(api.post("/v1/datasets", files={"file": file.getvalue()}).raise_for_status().json()["id"])


def readings_of(api: httpx.Client, model: str, pictures: Labelled) -> list[Any]:
    batches = (pictures[start : start + BATCH] for start in range(0, len(pictures), BATCH))
    return [reading for batch in batches for reading in post(api, f"{model}/read", batch)["readings"]]


def are_read(api: httpx.Client, model: str, pictures: Labelled) -> Any:
    texts = [reading["text"] for reading in readings_of(api, model, pictures)]
    return np.array(texts) == [label for label, _ in pictures]


def keyed_rows(api: httpx.Client, amounts: Labelled, others: Labelled) -> Iterator[Row]:
    """Train on two thirds of the amounts and evaluate on the other, for each third in turn."""
    for fold in range(3):
        names = [f"{'test' if place % 3 == fold else 'train'}/{place}.jpg" for place in range(len(amounts))]
        labels = "".join(f"{name},{text}\n" for name, (text, _) in zip(names, amounts, strict=True))
        files = {name: data for name, (_, data) in zip(names, amounts, strict=True)}
        dataset = upload_zip(api, files | {"labels.csv": f"file,text\n{labels}".encode()})
        model = train(api, {"dataset": dataset, "start_from": "shipped"})["model"]
        replies = [
            completed(api, api.post(f"/v1/models/{each}/evaluate", json={"dataset": dataset})).json()
            for each in ("shipped", model)
        ]
        shares = [reply.get("result", reply)["wholly_right"] for reply in replies]
        yield [fold + 1, *(f"{share:.1%}" for share in (*shares, are_read(api, model, others).mean()))]


def post(api: httpx.Client, path: str, pictures: Sequence[tuple[str, bytes]]) -> Any:
    return api.post(f"/v1/models/{path}", files=[("file", data) for _, data in pictures]).json()


def predictions(api: httpx.Client, pictures: Labelled, model: str = "shipped") -> Any:
    """For each picture, whether it is right, unfamiliar and accepted. One with no digit found is none."""
    outcomes = np.zeros(len(pictures), [("right", bool), ("unfamiliar", bool), ("accepted", bool)])
    for start in range(0, len(pictures), BATCH):
        places = list(range(start, min(start + BATCH, len(pictures))))
        while bad := (reply := post(api, f"{model}/predict", [pictures[i] for i in places])).get("pictures"):
            places = np.delete(places, [fault["index"] for fault in bad]).tolist()
        answers = (reply.get(name, ()) for name in ("labels", "confidence", "unfamiliar"))
        for place, label, confidence, unfamiliar in zip(places, *answers, strict=True):
            outcomes[place] = (
                str(label) == pictures[place][0],
                unfamiliar,
                confidence >= SURE and not unfamiliar,
            )
    return outcomes


def reading_rows(server: Server, numbers: dict[str, Labelled]) -> Iterator[Row]:
    post(server.api, "shipped/read", numbers["Cheque amounts"][:1])
    for name, pictures in numbers.items():
        before = sum(server.process.cpu_times()[:2])
        readings = readings_of(server.api, "shipped", pictures)
        cpu = (sum(server.process.cpu_times()[:2]) - before) / len(pictures)
        texts = [reading["text"] or reading["status"] for reading in readings]
        right = np.array(texts) == [label for label, _ in pictures]
        confidence = np.array([reading["confidence"] for reading in readings])
        sure = confidence >= SURE
        shares = (right.mean(), unstudied(right).mean(), sure.mean(), (sure & ~right).mean())
        precision = f"{right[sure].mean():.1%}" if sure.any() else ""
        yield [name, len(pictures), *(f"{share:.1%}" for share in shares), precision, f"{1000 * cpu:.1f}"]


def peer_row() -> Row:
    python = install("rapidocr") / "python"
    command = [python, PEERS / "rapid_ocr.py", DATA / "pictures" / "amounts.zip"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
    name = "The amounts, by RapidOCR's recogniser"
    return [name, "", f"{found['right']:.1%}", "", "", "", "", f"{1000 * found['seconds']:.1f}"]


def usps_figures(api: httpx.Client, model: str) -> tuple[float, float]:
    test = usps().test
    assert test is not None
    reply = api.post(f"/v1/models/{model}/predict", json={"images": test.inputs.tolist()}).json()
    return float(np.mean(reply["labels"] != test.labels)), float(np.mean(reply["unfamiliar"]))


def correction_rows(api: httpx.Client, digits: Labelled) -> Iterator[Row]:
    """Correct the first CVL digits that `read` gets wrong."""
    right = are_read(api, "shipped", digits)
    chosen = np.flatnonzero(~right)[:CORRECTIONS]
    dataset = upload_zip(api, {f"{digits[place][0]}/{place}.png": digits[place][1] for place in chosen})
    model = train(api, {"dataset": dataset, "start_from": "shipped"})["model"]
    for name, results in (("shipped", right), (model, are_read(api, model, digits))):
        errors = (results[chosen].mean(), 1 - np.delete(results, chosen).mean(), usps_figures(api, name)[0])
        yield ["Before" if name == "shipped" else "After", *(f"{error:.2%}" for error in errors)]


def speed_rows(digit: Image.Image) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    files = {
        "28 × 28 PNG": saved(digit, "PNG"),
        "280 × 280 canvas export": canvas_export(digit, rng),
        "12-megapixel JPEG": phone_jpeg(digit, rng, TWELVE_MEGAPIXELS),
    }
    for name, data in files.items():
        yield [name, f"{1000 * seconds(partial(read_picture, data), repeats=9):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="Do not install and run RapidOCR")
    parser.add_argument("--no-training", action="store_true", help="Leave out corrections and keyed fields")
    arguments = parser.parse_args()
    amounts, cvl, cells = zipped("amounts"), zipped("cvl-digits"), zipped("cells")
    empty = [cell for cell in cells if cell[0] == "empty"]
    held_out, rng = read_mnist(DATA / "mnist").select(slice(-500, None)), np.random.default_rng(0)
    mnist = [Image.fromarray(np.rint(255 * x).astype(np.uint8).reshape(28, 28)) for x in held_out.inputs]
    digits = {
        "CVL": cvl,
        "Printed, in cells": [cell for cell in cells if cell[0] != "empty"],
        "Photographs": [(path.name[0], path.read_bytes()) for path in sorted(DATA.glob("photos/*.png"))],
        "MNIST, on a canvas": [
            (str(y), canvas_export(x, rng)) for x, y in zip(mnist, held_out.labels, strict=True)
        ],
    }
    numbers = {
        "Cheque amounts": amounts,
        "Register numbers": zipped("register-numbers"),
        "Five CVL digits in a row": five_digits(cvl[:1000], is_boxed=False),
        "Five CVL digits in boxes": five_digits(cvl[1000:], is_boxed=True),
        "Printed, in cells": digits["Printed, in cells"],
        "Empty cells": empty,
    }
    with service() as server:
        header = [
            "Read",
            "Count",
            "Wholly right",
            "On the unstudied",
            "Sure",
            "Sure and wrong",
            "Of the sure, right",
            "CPU ms",
        ]
        print_table(
            header, [*reading_rows(server, numbers), *([peer_row()] if not arguments.no_peer else [])]
        )
        found = {name: predictions(server.api, pictures) for name, pictures in digits.items()}
        figures = {
            name: (1 - each["right"].mean(), 1 - unstudied(each["right"]).mean(), each["unfamiliar"].mean())
            for name, each in found.items()
        }
        error, flagged = usps_figures(server.api, "shipped")
        figures["USPS test, as numbers"] = error, error, flagged
        rows = ([name, *(f"{share:.2%}" for share in shares)] for name, shares in figures.items())
        print_table(["Predict", "Error", "On the unstudied", "Unfamiliar"], rows)
        others = {
            "Letters unlike digits": letters(),
            "Scribbles": scribbles(),
            "Cheque amounts": amounts,
            "Empty cells": empty,
        }
        rows = (
            [name, f"{predictions(server.api, each)['accepted'].mean():.1%}"] for name, each in others.items()
        )
        print_table(["Predict", "Accepted as a digit"], rows)
        if not arguments.no_training:
            header = [f"{CORRECTIONS} corrections", "Learnt", "Error on other CVL digits", "USPS error"]
            print_table(header, correction_rows(server.api, cvl))
            header = ["Fold of keyed amounts", "Before", "After", "Register numbers after"]
            print_table(header, keyed_rows(server.api, amounts, numbers["Register numbers"]))
    print_table(["Picture", "ms to normalise"], speed_rows(mnist[0]))


if __name__ == "__main__":
    main()
