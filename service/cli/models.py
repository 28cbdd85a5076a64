"""`rbm models`, `rbm weights` and `rbm log-z`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from service.cli.arguments import AsJson, Limit, ModelArgument, ModelOption, Name, names_a_file, split_pairs
from service.cli.connection import UsageError, connect
from service.cli.following import format_metric, print_log_z, run_for_result
from service.cli.output import local_time, print_json, print_list, print_outcome, print_record
from service.client import Record, given, route

app = App(name="models", help="List, show, export, import, name and delete models.")

AliasArgument = Annotated[str, Parameter(help="A name, such as default or production.")]
Tags = Annotated[list[str] | None, Parameter(help="A tag; may be repeated.")]


def weights(
    model: ModelOption = "default",
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("weights.png"),
    layer: int | None = None,
    scale: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Save a picture of what each hidden unit responds to.

    Parameters
    ----------
    output
        The PNG file to write.
    layer
        Which RBM of the stack; the first by default.
    scale
        Screen pixels for each pixel of an image.
    """
    _save(connect().weights_png(model, layer=layer, scale=scale), output, as_json)


def log_z(
    source: str = "default",
    /,
    *,
    method: str | None = None,
    effort: float | None = None,
    seed: int | None = None,
    layer: int | None = None,
    read: list[str] | None = None,
    as_json: AsJson = False,
) -> None:
    """Work out the log partition function of a weight file or a model.

    Parameters
    ----------
    source
        A .npy, .npz, .mat, CSV or JSON file of weights, or a model's id or name.
    method
        exact or ais; by default, exact whenever the RBM is small enough.
    effort
        Multiplies an estimate's time, to narrow its interval.
    seed
        The same seed gives the same estimate.
    layer
        Which RBM of a model; the first by default.
    read
        KEY=VALUE, to settle what a file leaves open; `rbm options log-z` lists them.
    """
    client, asked = connect(), given(method=method, effort=effort, seed=seed)
    if names_a_file(source):
        if layer is not None:
            raise UsageError("--layer goes with a stored model. `rbm models import` stores a model file.")
        fields = dict(split_pairs(read or ())) | asked
        ask = partial(client.upload, "/v1/log-z", {"file": Path(source)}, fields)
    else:
        if read:
            raise UsageError(f"--read goes with a file, and there is no file {source!r}.")
        ask = partial(client.call, "POST", route("models", source, "log-z"), asked | given(layer=layer))
    (print_json if as_json else print_log_z)(run_for_result(client, ask))


@app.default
@app.command(name="list")
def list_models(*, tag: Tags = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """List models, newest first, with their error rates."""
    found = connect().items("models", limit, tag=tag)
    heading = ("ID", "NAMES", "LAYERS", "CLASSES", "VALIDATION", "TEST", "CREATED")
    print_list(found, heading, map(_row, found), as_json)


@app.command
def show(model: ModelArgument, /, *, as_json: AsJson = False) -> None:
    """Show a model's shape, request and errors."""
    print_record(connect().call("GET", route("models", model)), as_json)


@app.command
def export(
    model: ModelArgument,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    as_json: AsJson = False,
) -> None:
    """Save a model's file.

    Parameters
    ----------
    output
        The file to write; by default, the model's id and .npz. One that ends in .onnx gets an ONNX graph.
    """
    client = connect()
    model_id = client.call("GET", route("models", model))["id"]
    output = output or Path(f"{model_id}.npz")
    name = "model.onnx" if output.suffix.lower() == ".onnx" else "model.npz"
    _save(client.send("GET", route("models", model_id, name)), output, as_json)


@app.command(name="import")
def import_model(
    file: Path, /, *, name: Name = None, read: list[str] | None = None, as_json: AsJson = False
) -> None:
    """Store a model's file in the service.

    Parameters
    ----------
    file
        A model file, as exported, or another program's weights.
    read
        KEY=VALUE, for weights: image_shape, and those that `rbm options log-z` lists for reading.
    """
    model = connect().upload("/v1/models", {"file": file}, dict(split_pairs(read or ())) | given(name=name))
    print_outcome(model, f"Stored {file} as {model['id']}.", as_json)


@app.command
def annotate(
    model: ModelArgument, /, *, description: str | None = None, tag: Tags = None, as_json: AsJson = False
) -> None:
    """Replace a model's description, its tags, or both.

    Parameters
    ----------
    description
        What the model is for.
    """
    changed = connect().call("PATCH", route("models", model), given(description=description, tags=tag))
    print_outcome(changed, f"Annotated {changed['id']}.", as_json)


@app.command
def alias(name: AliasArgument, model: ModelArgument, /, *, as_json: AsJson = False) -> None:
    """Point a name at a model."""
    moved = connect().call("PUT", route("aliases", name), {"model": model})
    print_outcome(moved, f"{name} is now {moved['model']}.", as_json)


@app.command
def moves(name: AliasArgument, /, *, as_json: AsJson = False) -> None:
    """List the models that a name has stood for, newest first."""
    found = connect().call("GET", route("aliases", name))
    rows = [(move["model"], move["cause"], local_time(move["moved_at"])) for move in found["history"]]
    print_list(found, ("MODEL", "CAUSE", "MOVED"), rows, as_json)


@app.command
def rollback(name: AliasArgument, /, *, as_json: AsJson = False) -> None:
    """Undo a name's last move."""
    moved = connect().call("POST", route("aliases", name, "rollback"))
    print_outcome(moved, f"{name} is now {moved['model']}.", as_json)


@app.command
def unalias(name: AliasArgument, /, *, as_json: AsJson = False) -> None:
    """Remove a name. Its model stays."""
    connect().send("DELETE", route("aliases", name))
    print_outcome({"deleted": name}, f"Removed the name {name}.", as_json)


@app.command
def delete(model: ModelArgument, /, *, as_json: AsJson = False) -> None:
    """Delete a model, and the name used here."""
    connect().send("DELETE", route("models", model))
    print_outcome({"deleted": model}, f"Deleted {model}.", as_json)


def _save(content: bytes, file: Path, as_json: bool) -> None:
    file.write_bytes(content)
    print_outcome({"file": str(file), "bytes": len(content)}, f"Wrote {file}.", as_json)


def _row(model: Record) -> tuple[object, ...]:
    layers = "-".join(map(str, [model["width"], *model["hidden_units"]]))
    errors = (_error_rate(model["metrics"].get(split)) for split in ("validation", "test"))
    created = local_time(model["created_at"])
    return model["id"], model["names"], layers, len(model["classes"]) or None, *errors, created


def _error_rate(metrics: object) -> str | None:
    """An imported file's metrics can hold anything."""
    match metrics:
        case {"error_rate": float(rate) | int(rate)}:
            return format_metric("error_rate", rate)
        case {"mean_absolute_error": float(error)}:
            return f"±{error:.4g}"
    return None
