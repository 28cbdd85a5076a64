"""Reading numbers, tables and codes, small and large, through HTTP, the client and the command line."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.harness import Case, Server, completed, print_cases, seconds, service, train, upload, usps
from benchmarks.pictures import saved, zipped
from service.client import Client

SMALL, LARGE = 200, 20_000
WRITERS: dict[str, Callable[[pl.DataFrame, BytesIO], object]] = {
    "CSV": pl.DataFrame.write_csv,
    "CSV with decimal commas": partial(pl.DataFrame.write_csv, separator=";", decimal_comma=True),
    "xlsx": pl.DataFrame.write_excel,
    "Parquet": pl.DataFrame.write_parquet,
    "JSON records": pl.DataFrame.write_json,
}


def table(rows: int, form: str = "CSV") -> bytes:
    """Twelve numbers, eight categories and a label, from four hidden causes; a tenth are gaps."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 20))
    values = rng.normal(size=(rows, 4)) @ mixing + rng.normal(0, 0.5, (rows, 20))
    words = np.array(["low", "middle", "high"])[np.digitize(values, [-1, 1])]
    columns = [pl.Series(f"c{at}", values[:, at].round(2) if at < 12 else words[:, at]) for at in range(20)]
    frame = pl.DataFrame([each.scatter(np.flatnonzero(rng.random(rows) < 0.1), None) for each in columns])
    file = BytesIO()
    WRITERS[form](frame.with_columns(label=np.where(values[:, 0] > values[:, 1], "yes", "no")), file)
    return file.getvalue()


def post(server: Server, path: str, *files: bytes, **request: Any) -> Any:
    parts = [("file", file) for file in files]
    return completed(server.api, server.api.post(path, files=parts, **request))


def ask_for_csv(server: Server, route: str, file: bytes) -> bytes:
    """Ask the model named `table`. Without the wait, work that becomes a job would be answered in JSON."""
    headers = {"Accept": "text/csv", "Prefer": "wait=600"}
    reply = server.api.post(f"/v1/models/table/{route}", files={"file": file}, headers=headers)
    return reply.raise_for_status().content


def reading_cases(server: Server, folder: Path) -> Iterator[Case]:
    amounts = [picture for _, picture in zipped("amounts")]
    read = partial(post, server, "/v1/models/default/read")
    yield "read: 1 and 300 amounts", partial(read, amounts[0]), partial(read, *amounts)
    field = Image.open(BytesIO(amounts[0]))
    small, large = (saved(field.resize((4 * side, side)), "JPEG") for side in (200, 1700))
    yield "read, a JPEG: 0.16 and 12 MP", partial(read, small), partial(read, large)
    files = [folder / f"{number}.png" for number in range(len(amounts))]
    for file, amount in zip(files, amounts, strict=True):
        file.write_bytes(amount)
    yield "`rbm read`: 1 and 300 amounts", server.command("read", files[0]), server.command("read", *files)


def table_cases(server: Server, folder: Path) -> Iterator[Case]:
    def for_each_size(name: str, make: Callable[[int], Callable[[], object]], small: int = SMALL) -> Case:
        return f"{name}: {small} and {LARGE:,} rows", make(small), make(LARGE)

    def uploading(form: str, rows: int) -> Callable[[], Any]:
        return partial(post, server, "/v1/datasets", table(rows, form), data={"label_column": "label"})

    def training(rows: int) -> Callable[[], object]:
        return partial(train, server.api, {"dataset": uploading("CSV", rows)().json()["id"], "name": "table"})

    def asking(route: str, rows: int) -> Callable[[], object]:
        return partial(ask_for_csv, server, route, table(rows))

    def commanding(command: str, rows: int) -> Callable[[], object]:
        (file := folder / f"{rows}.csv").write_bytes(table(rows))
        return server.command(command, "--model", "table", file)

    for form in WRITERS:
        yield for_each_size(f"upload, {form}", partial(uploading, form))
    yield for_each_size("train a table", training)
    for route in ("predict", "inpaint", "score"):
        yield for_each_size(f"{route}, CSV", partial(asking, route), small=1)
    for command in ("predict", "inpaint"):
        yield for_each_size(f"`rbm {command}`", partial(commanding, command), small=1)


def client_cases(server: Server) -> Iterator[Case]:
    client = Client(server.url("/"))

    def one_and_all(name: str, call: Callable[..., object], cases: Any, model: str) -> Case:
        small, large = partial(call, cases[:1], model), partial(call, cases, model)
        return f"client, {name}: 1 and {len(cases):,}", small, large

    yield one_and_all("read", client.read, [picture for _, picture in zipped("amounts")], "default")
    client.train("usps", preset="autoencoder", name="codes", pretrain={"epochs": 1}, classifier={"epochs": 1})
    images = usps().train.inputs[:5000]
    codes = np.array(client.encode(images, "codes")["features"])
    yield one_and_all("predict images", client.predict, images, "default")
    yield one_and_all("encode", client.encode, images, "codes")
    yield one_and_all("decode", client.decode, codes, "codes")

    rows = pl.read_csv(file := table(LARGE))
    for name, label in (("classes", "label"), ("number", "c0")):
        client.train(dataset := client.upload_dataset(file, label_column=label)["id"], name=name)
        few = client.upload_dataset(table(SMALL), label_column=label)["id"]
        yield one_and_all(f"predict {name}", client.predict, rows.drop(label), name)
        small, large = (partial(client.evaluate, each, name, split="train") for each in (few, dataset))
        yield f"client, evaluate {name}: {SMALL} and {LARGE:,}", small, large
    yield one_and_all("inpaint rows", client.inpaint, rows, "classes")
    small, large = (partial(client.sample, "classes", count=count) for count in (1, LARGE))
    yield f"client, sample rows: 1 and {LARGE:,}", small, large


def density_seconds(server: Server, rows: int, width: int) -> float:
    rng = np.random.default_rng(0)
    bits = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, width)) + rng.normal(size=(rows, width)) > 1
    request = {"dataset": upload(server.api, x=bits.astype(np.uint8)), "preset": "density"}
    return seconds(partial(train, server.api, request))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, service() as server:
        print_cases([*reading_cases(server, Path(folder)), *table_cases(server, Path(folder))])
        print_cases(list(client_cases(server)))
        first_use = seconds(lambda: server.api.get("/v1/datasets/drawn/preview.png").raise_for_status())
        print(f"The first use of `drawn`: {first_use:.1f} s", flush=True)
        for rows, width in ((500, 12), (LARGE, 90)):
            print(
                f"`density` on {rows:,} × {width}: {density_seconds(server, rows, width):.0f} s", flush=True
            )


if __name__ == "__main__":
    main()
