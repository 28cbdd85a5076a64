"""What the commands take: shared parameters, files or names, and KEY=VALUE options from OpenAPI."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import Parameter, validators

from service.cli.connection import UsageError, connect
from service.cli.output import print_json, print_table
from service.client import Client, Record


def _check_pixel_range(_: object, text: str | None) -> None:
    if text is not None:
        from rbm_engine.data.pixel_ranges import parse_pixel_range  # pydantic is slow to import

        try:
            parse_pixel_range(text)
        except ValueError:
            raise UsageError("--pixel-range takes two numbers, for paper and ink, such as 0,255.") from None


AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, for programs.", show_default=False)]
Limit = Annotated[
    int | None, Parameter(help="Only this many of the newest.", validator=validators.Number(gte=1))
]
ModelArgument = Annotated[str, Parameter(help="A model's id or name.")]
ModelOption = Annotated[str, Parameter(alias="-m", help="A model's id or name.")]
Name = Annotated[str | None, Parameter(help="A name to give it, or to move to it.")]
PixelRange = Annotated[
    str | None,
    Parameter(
        help="An array's values for paper and ink, such as 0,255.",
        allow_leading_hyphen=True,
        validator=_check_pixel_range,
    ),
]
Switch = Annotated[bool, Parameter(show_default=False)]


Topic: TypeAlias = Literal["train", "datasets", "log-z"]

BODIES: dict[Topic, tuple[str, str]] = {
    "train": ("/v1/jobs", "application/json"),
    "datasets": ("/v1/datasets", "multipart/form-data"),
    "log-z": ("/v1/log-z", "multipart/form-data"),
}
BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def names_a_file(argument: str) -> bool:
    return "/" in argument or Path(argument).is_file()


def options(topic: Topic = "train", /, *, as_json: AsJson = False) -> None:
    """List what --set and --read can set.

    Parameters
    ----------
    topic
        Options of training, of reading a data set, or of reading a weight file.
    """
    known = known_options(connect(), topic)
    if as_json:
        print_json(known)
    else:
        print_table(
            (key, " | ".join(map(_describe, option["forms"])), option["description"])
            for key, option in known.items()
        )


def known_options(client: Client, topic: Topic) -> dict[str, Record]:
    """Each option's dotted key, with its description and the JSON schemas of the forms it can take."""
    document = client.call("GET", "/openapi.json")
    path, media_type = BODIES[topic]
    body = document["paths"][path]["post"]["requestBody"]["content"][media_type]["schema"]
    schemas = document["components"]["schemas"]
    return dict(_walk(_forms(body, schemas)[0], schemas, prefix=""))


def split_pairs(pairs: Iterable[str]) -> Iterator[tuple[str, str]]:
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key.isascii() and key and equals):
            raise UsageError(f"Expected KEY=VALUE, not {pair!r}. `rbm options` lists the keys.")
        yield key, text


def set_option(request: Record, key: str, text: str, known: dict[str, Record]) -> None:
    """Put a value in the request, at a key such as `pretrain.epochs`. The service judges the value."""
    value, (*groups, name) = _parse(text, _types(key, known)), key.split(".")
    for group in groups:
        if not isinstance(request.get(group), dict):
            request[group] = {}
        request = request[group]
    request[name] = value


def option_values(key: str, text: str, known: dict[str, Record]) -> list[Any]:
    """Several values, separated by the commas that are outside brackets."""
    types = _types(key, known)
    return [_parse(item.strip(), types) for item in re.split(r",(?![^\[{]*[\]}])", text)]


def _types(key: str, known: dict[str, Record]) -> set[str]:
    if key not in known:
        alike = [other for other in known if other.endswith(f".{key}")]
        alike = alike or difflib.get_close_matches(key, known)
        hint = f" Did you mean {' or '.join(alike)}?" if alike else ""
        raise UsageError(
            f"There is no option {key!r}.{hint} `rbm options` lists them. Options for reading go in --read."
        )
    return {form["type"] for form in known[key]["forms"]}


def _parse(text: str, types: set[str]) -> Any:
    """JSON, where a string needs no quotes and a list no brackets."""
    if types <= {"string", "null"} and text != "null":
        return text
    value = _json_or_text(text)
    if "array" in types and isinstance(value, str) and "," in text:
        return [_json_or_text(item.strip()) for item in text.strip("[]").split(",")]
    if "array" in types and isinstance(value, int | float) and not types & {"integer", "number"}:
        return [value]
    return value


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _walk(group: Record, schemas: Record, prefix: str) -> Iterator[tuple[str, Record]]:
    for name, field in group["properties"].items():
        forms = _forms(field, schemas)
        if forms[0].get("format") == "binary":
            continue
        plain = [{"type": "object"} if "properties" in form else form for form in forms]
        yield prefix + name, {"description": field.get("description", ""), "forms": plain}
        if "properties" in forms[0]:
            yield from _walk(forms[0], schemas, f"{prefix}{name}.")


def _forms(field: Record, schemas: Record) -> list[Record]:
    return [
        schemas[form["$ref"].rpartition("/")[2]] if "$ref" in form else form
        for form in field.get("anyOf", [field])
    ]


def _describe(form: Record) -> str:
    if choices := form.get("enum") or form.get("const"):
        return " | ".join(choices) if isinstance(choices, list) else str(choices)
    if form["type"] == "array":
        return "list"
    bounds = (f"{sign}{form[bound]:g}" for bound, sign in BOUNDS.items() if bound in form)
    return " ".join([form["type"], *bounds])
