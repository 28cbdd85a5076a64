"""Every other route and command, small and large, and how time and memory grow with the work."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import (
    MEGABYTE,
    Case,
    Server,
    completed,
    npy,
    print_cases,
    print_table,
    seconds,
    service,
    train,
    upload,
    usps,
)
from benchmarks.pictures import phone_jpeg
from rbm_engine.data.dataset import Split
from service.schema import new_id
from service.settings import Settings
from service.store import open_store
from service.store.models import ModelSummary, Notes
from service.store.tables import jobs

MODEL = "/v1/models/default"


def _call(server: Server, method: str, path: str, **request: Any) -> None:
    completed(server.api, server.api.request(method, path, **request))


def route_cases(server: Server, digits: Split) -> Iterator[Case]:
    def call(method: str, path: str, **request: Any) -> Callable[[], object]:
        return partial(_call, server, method, path, **request)

    def as_json(route: str, name: str, array: Any, counts: tuple[int, int]) -> Case:
        small, large = (
            call("POST", f"{MODEL}/{route}", content=json.dumps({name: array[:n].tolist()})) for n in counts
        )
        return f"{route}, JSON: {counts[0]:,} and {counts[1]:,} images", small, large

    images = digits.inputs.astype(float).round(4)
    for route in ("predict", "encode", "reconstruct", "score"):
        yield as_json(route, "images", images, (1, 5000))
    as_npy = partial(call, "POST", f"{MODEL}/encode", headers={"Accept": "application/x-npy"})
    yield (
        "encode, .npy: 1 and 5,000 images",
        as_npy(content=npy(digits.inputs[:1])),
        as_npy(content=npy(digits.inputs[:5000])),
    )
    features = np.random.default_rng(0).integers(
        0, 2, (5000, server.api.get(MODEL).json()["hidden_units"][-1])
    )
    yield as_json("decode", "features", features, (1, 5000))
    yield as_json(
        "inpaint", "images", np.where(np.arange(256) < 128, images[:1000], np.array(None)), (1, 1000)
    )
    digit = Image.fromarray((255 * images[0]).astype(np.uint8).reshape(16, 16)).resize((80, 80))
    thumbnail, photograph = (
        phone_jpeg(digit, np.random.default_rng(0), size) for size in ((120, 160), (3000, 4000))
    )
    for name, route, option, small, large in [
        (
            "predict, a JPEG: thumbnail and 12 MP",
            "predict",
            "files",
            {"file": thumbnail},
            {"file": photograph},
        ),
        ("sample: 1 and 1,000", "sample", "json", {"count": 1}, {"count": 1000}),
        (
            "evaluate: 1,000 and 7,291 cases",
            "evaluate",
            "json",
            {"dataset": "mnist-5k"},
            {"dataset": "usps", "split": "train"},
        ),
        ("log Z by AIS: effort 0.5 and 2", "log-z", "json", {"effort": 0.5}, {"effort": 2}),
    ]:
        yield (
            name,
            call("POST", f"{MODEL}/{route}", **{option: small}),
            call("POST", f"{MODEL}/{route}", **{option: large}),
        )
    for picture in (
        f"{MODEL}/weights.png",
        f"{MODEL}/curves.png",
        f"{MODEL}/samples.png",
        "/v1/datasets/usps/preview.png",
    ):
        yield (
            f"{Path(picture).name}: scale 1 and 4",
            call("GET", f"{picture}?scale=1"),
            call("GET", f"{picture}?scale=4"),
        )
    for listed, total in (("jobs", "10,000"), ("models", "1,000")):
        yield (
            f"a page of {total} {listed}: 50 and 500",
            call("GET", f"/v1/{listed}"),
            call("GET", f"/v1/{listed}?limit=500"),
        )
    yield "/health and /metrics", call("GET", "/health"), call("GET", "/metrics")


def command_cases(server: Server, digits: Split, folder: Path) -> Iterator[Case]:
    rbm = server.command
    files = [folder / f"{number}.png" for number in range(200)]
    for file, image in zip(files, digits.inputs, strict=False):
        pixels = np.pad((255 * image).astype(np.uint8).reshape(16, 16), 3)
        Image.fromarray(pixels).resize((64, 64)).save(file)
    yield "`rbm --help` and `rbm models`", rbm("--help"), rbm("models")
    yield "`rbm predict`: 1 and 200 pictures", rbm("predict", files[0]), rbm("predict", *files)


def fill(data_dir: Path) -> None:
    """10,000 ended jobs and 1,000 models, listed with the shipped model's request and metrics."""
    store = open_store(Settings(data_dir=data_dir))
    shipped = store.cache.get("default").model
    job = {"kind": "training", "status": "succeeded", "created_at": 0, "tries": 1, "request": shipped.request}
    job |= {"progress": {"stage": "succeeded", "fraction": 1}, "result": {"metrics": shipped.metrics}}
    with store.database.transaction() as connection:
        connection.execute(jobs.insert(), [job | {"id": new_id("job")} for _ in range(10_000)])
        for _ in range(1000):
            store.models.record(connection, new_id("model"), ModelSummary.of(shipped), Notes())


def growth_rows(digits: Split) -> Iterator[list[str]]:
    """Each case has a new service, so that one's freed memory does not hide the next one's."""
    brief = {"pretrain": {"epochs": 2, "batch_size": 100}, "classifier": {"epochs": 2, "batch_size": 128}}
    for name, rows, side, preset in [
        ("Fine-tuning", 7_300, 16, "default"),
        ("Fine-tuning", 73_000, 16, "default"),
        ("Fine-tuning", 7_300, 28, "default"),
        ("Wake-sleep", 7_300, 16, "generative"),
        ("Wake-sleep", 73_000, 16, "generative"),
    ]:
        chosen, pixels = np.arange(rows) % len(digits), np.arange(side) * 16 // side
        images = digits.inputs[chosen].reshape(-1, 16, 16)[:, pixels][:, :, pixels]
        with service() as server:
            request = brief | {"preset": preset, "hidden_units": [500, 500]}
            train(
                server.api, request | {"dataset": upload(server.api, x=images[:100], y=digits.labels[:100])}
            )
            job = partial(
                train,
                server.api,
                request | {"dataset": upload(server.api, x=images, y=digits.labels[chosen])},
            )
            yield [f"{name}, 2 + 2 + 2 epochs: {rows:,} × {side**2}", *_cost(job, server, images.nbytes)]
    for rows in (10_000, 100_000):
        body = npy(digits.inputs[np.arange(rows) % len(digits)])
        with service() as server:
            predict = partial(_call, server, "POST", f"{MODEL}/predict", content=body)
            yield [f"Predict: {rows:,} × 256", *_cost(predict, server, len(body))]


def _cost(call: Callable[[], object], server: Server, input_bytes: int) -> list[str]:
    """The memory is that of the API and its worker together, since a large call becomes a job."""
    processes = [server.process, *server.process.children()]

    def size() -> int:
        return sum(process.memory_info().rss for process in processes)

    sizes, done = [size()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(size())

    threading.Thread(target=watch, daemon=True).start()
    took = seconds(call)
    done.set()
    return [f"{input_bytes / MEGABYTE:.0f}", f"{took:.2f}", f"{(max(sizes) - sizes[0]) / MEGABYTE:.0f}"]


def main() -> None:
    digits = usps().train
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        with service(data_dir=folder) as server:
            print_cases([*route_cases(server, digits), *command_cases(server, digits, Path(folder))])
    print_table(["Work", "Input, MB", "Seconds", "Extra memory, MB"], growth_rows(digits))


if __name__ == "__main__":
    main()
