"""The model file: one .npz of plain arrays and a JSON `meta`. docs/model-file.md gives the layout."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import (
    Correlated,
    Softmax,
    Units,
    UnitType,
    joined,
    unit_type_of,
    units_of,
    with_whitening,
)
from rbm_engine.data.dataset import Classes
from rbm_engine.data.framing import Framing
from rbm_engine.data.inputs import Description, Table, describe
from rbm_engine.data.normal_scores import Quantiles
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.errors import ModelFileError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet, Layer, Network
from rbm_engine.model.familiarity import Familiarity
from rbm_engine.model.outputs import InputOutput, NumberOutput
from rbm_engine.model_file.checks import check_model, check_quantiles, check_table, check_whitening
from rbm_engine.model_file.meta import (
    FORMAT_VERSION,
    BeliefNetMeta,
    Meta,
    NetworkMeta,
    RBMMeta,
    invalid,
    not_a_model,
    parse,
)

_LARGEST_WEIGHT = 1e6
_LARGEST_STATISTIC = 1e30


def save(model: Model, path: str | Path) -> None:
    Path(path).write_bytes(dumps(model))


def load(path: str | Path) -> Model:
    return loads(Path(path).read_bytes())


def dumps(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    meta = orjson.dumps(_describe(model), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in {"meta": np.array(meta), **_name_arrays(model)}.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            # Weights hardly compress, and inflating them would be most of the time to load.
            entry.compress_type = zipfile.ZIP_DEFLATED if name == "meta" else zipfile.ZIP_STORED
            with archive.open(entry, "w") as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def loads(data: bytes) -> Model:
    """Read a file from anywhere. Nothing is unpickled, and every fault is a ModelFileError."""
    archive = _Archive(data)
    meta, table, document = parse(archive.meta_text())
    description = check_table(table) if table is not None else _read_description(archive, meta)
    inputs = archive.input_units(description, meta.rbms[0].visible_type)
    rbms: list[RBM] = []
    for index, described in enumerate(meta.rbms):
        below = units_of(described.visible_type, rbms[-1].hidden_units) if rbms else inputs
        rbms.append(archive.rbm(f"rbm{index}", described, below))
    width = inputs.size
    model = Model(
        rbms=tuple(rbms),
        description=description,
        classes=cast(Classes, tuple(meta.classes)),
        input_mean=archive.optional("input_mean", width),
        standardisation=_read_standardisation(archive, "standardisation", inputs),
        familiarity=_read_familiarity(archive, width),
        request=document["request"],
        metrics=document["metrics"],
        history=document["history"],
        reader=archive.optional("reader", None),
        class_means=archive.optional("class_means", len(meta.classes), width),
        framing=Framing(**dict(meta.framing)),
        prototypes=archive.optional("prototypes", None, width),
        network_scale=_read_standardisation(archive, "network_scale", inputs),
        label_quantiles=next(iter(archive.quantiles("label_quantiles", 1)), None),
    )
    if meta.network:
        model = model.with_network(_read_network(archive, meta.network, inputs))
    elif meta.belief_net:
        model = model.with_network(_read_belief_net(archive, meta.belief_net, description, width))
    check_model(model, [described.label_units for described in meta.rbms])
    return model


def _describe(model: Model) -> dict[str, Any]:
    sizes = [model.input_units.size, *(rbm.hidden_units for rbm in model.rbms)]
    meta: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "rbms": [_describe_rbm(rbm, size) for rbm, size in zip(model.rbms, sizes, strict=False)],
    }
    match model.network:
        case Network(layers, _, output):
            meta["network"] = {"layers": _unit_types(layers)}
            meta["network"] |= {"number": vars(output)} if model.regressor else {}
            meta["network"] |= {"reconstructs": True} if model.autoencoder else {}
        case BeliefNet(recognition, generative, top):
            meta["belief_net"] = {
                "recognition": _unit_types(recognition),
                "generative": _unit_types(generative),
                "top": _describe_rbm(top, top.visible_units - top.visible.blocks[-1].size),
            }
    if isinstance(model.description, Table):
        meta |= asdict(model.description)
    else:
        meta["framing"] = asdict(model.framing)
    recorded = ("classes", "image_shape", "real_valued", "request", "metrics", "history")
    return meta | {name: getattr(model, name) for name in recorded}


def _unit_types(layers: Sequence[Layer]) -> list[UnitType]:
    return [unit_type_of(layer.units) for layer in layers]


def _describe_rbm(rbm: RBM, inputs: int) -> dict[str, Any]:
    return {
        "visible_type": unit_type_of(rbm.visible),
        "hidden_type": unit_type_of(rbm.hidden),
        "label_units": rbm.visible_units - inputs,
    }


def _name_arrays(model: Model) -> dict[str, Floats]:
    """An array is named for the record that holds it, and then for its field."""
    records = _numbered("rbm", model.rbms)
    match model.network:
        case Network([*hidden, output], rejects):
            if rejects:  # stored apart, so that the last layer has one output for each class
                output, records["reject"] = _rows(output, slice(-1)), _rows(output, slice(-1, None))
            records |= _numbered("classifier", [*hidden, output])
        case BeliefNet(recognition, generative, top):
            records |= _numbered("recognition", recognition) | _numbered("generative", generative)
            records["top"] = top
    records |= {name: getattr(model, name) for name in ("standardisation", "network_scale", "familiarity")}
    values = {
        f"{prefix}_{field.name}": getattr(record, field.name)
        for prefix, record in records.items()
        if record
        for field in fields(record)
    }
    values |= {name: getattr(model, name) for name in ("input_mean", "class_means", "prototypes", "reader")}
    if model.standardisation and (quantiles := model.standardisation.quantiles):
        values["standardisation_quantiles"] = np.vstack([each.knots for each in quantiles.values()])
    if model.label_quantiles:
        values["label_quantiles"] = model.label_quantiles.knots
    if isinstance(reals := model.input_units.real_span[0], Correlated):
        values["whitening"] = reals.whitening
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _rows(layer: Layer, rows: slice) -> Layer:
    return replace(layer, weights=layer.weights[rows], bias=layer.bias[rows])


def _numbered(prefix: str, records: Sequence[Any]) -> dict[str, Any]:
    return {f"{prefix}{index}": record for index, record in enumerate(records)}


class _Archive:
    """Hands out a file's arrays, each checked. In a shape, None stands for any length."""

    def __init__(self, data: bytes) -> None:
        if not data or not b"PK".startswith(data[:2]):
            raise not_a_model("it is not an .npz archive" if data else "it is empty")
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ModelFileError(
                "The model file is truncated: its closing index is missing or damaged. Copy it again."
            ) from error
        self._names = set(self._zip.namelist())
        self._dtype: np.dtype[Any] | None = None

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._names

    def meta_text(self) -> str:
        if not self.has("meta"):
            raise not_a_model("it has no meta")
        meta = self._read("meta")
        if meta.dtype.kind != "U" or meta.ndim:
            raise not_a_model("its meta is not a string")
        try:
            return meta.astype(meta.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        except UnicodeDecodeError as error:
            raise invalid("meta is not Unicode text") from error

    def floats(self, name: str, *shape: int | None, largest: float) -> Floats:
        array = self._read(name)
        if array.dtype.kind != "f" or array.itemsize not in (4, 8):
            raise invalid(f"{name} holds {array.dtype.name}, not float32 or float64")
        fits = array.ndim == len(shape) and all(
            want in (None, got) for want, got in zip(shape, array.shape, strict=True)
        )
        if not fits or not array.size:
            wanted = " × ".join("n" if length is None else str(length) for length in shape)
            raise invalid(f"{name} has shape {array.shape}, where {wanted} is needed")
        if not np.abs(array).max() <= largest:
            raise invalid(f"{name} holds values that are not finite, or beyond ±{largest:g}")
        return array

    def weights(self, name: str, *shape: int | None, largest: float = _LARGEST_WEIGHT) -> Floats:
        """An array in the first RBM's precision, so that no product has to convert it."""
        array = self.floats(name, *shape, largest=largest)
        if self._dtype is None:
            self._dtype = array.dtype.newbyteorder("=")
        return array.astype(self._dtype, order="F", copy=False)

    def optional(self, name: str, *shape: int | None) -> Floats | None:
        return self.weights(name, *shape) if self.has(name) else None

    def input_units(self, description: Description, unit_type: UnitType) -> Units:
        units = description.units(unit_type)
        size = units.real_span[0].size
        whitening = self.optional("whitening", size, size)
        return units if whitening is None else with_whitening(units, check_whitening(whitening))

    def quantiles(self, name: str, count: int) -> list[Quantiles]:
        """`count` columns' quantiles, or none. Each column starts where the scores fall."""
        if not self.has(name):
            return []
        knots = self.floats(name, None, 4, largest=_LARGEST_STATISTIC)
        columns = np.split(knots, np.flatnonzero(np.diff(knots[:, 2]) < 0) + 1)
        if len(columns) != count:
            raise invalid(f"{name} describes {len(columns)} columns, where {count} are needed")
        return [check_quantiles(Quantiles(each), name) for each in columns]

    def rbm(self, prefix: str, meta: RBMMeta, inputs: Units) -> RBM:
        weights = self.weights(f"{prefix}_weights", None, inputs.size + meta.label_units)
        hidden, visible = weights.shape
        return RBM(
            weights,
            self.weights(f"{prefix}_visible_bias", visible),
            self.weights(f"{prefix}_hidden_bias", hidden),
            joined(inputs, Softmax(meta.label_units)),
            units_of(meta.hidden_type, hidden),
        )

    def layer(self, prefix: str, units: Units, inputs: int) -> Layer:
        weights = self.weights(f"{prefix}_weights", units.size, inputs)
        return Layer(weights, self.weights(f"{prefix}_bias", units.size), units)

    def chain(self, prefix: str, unit_types: list[UnitType], width: int) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        for index, unit_type in enumerate(unit_types):
            outputs = len(self.weights(f"{prefix}{index}_bias", None))
            layers.append(self.layer(f"{prefix}{index}", units_of(unit_type, outputs), width))
            width = outputs
        return tuple(layers)

    def _read(self, name: str) -> NDArray[Any]:
        if not self.has(name):
            raise invalid(f"it has no {name}")
        try:
            with self._zip.open(f"{name}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        except Exception as error:  # zipfile, its codecs and NumPy's header parser share no base class
            if "allow_pickle" in str(error):
                raise invalid(f"{name} is a pickled array, which is not accepted") from error
            raise ModelFileError(
                f"The model file is truncated or damaged in {name}. Copy it again."
            ) from error


def _read_description(archive: _Archive, meta: Meta) -> Description:
    width = len(archive.floats("rbm0_visible_bias", None, largest=np.inf)) - meta.rbms[0].label_units
    if width < 1:
        raise invalid("rbm0 has no visible units besides its labels")
    if meta.image_shape and np.prod(meta.image_shape, dtype=object) != width:
        raise invalid(f"image_shape {meta.image_shape} does not hold {width} pixels")
    return describe(width, cast(Any, meta.image_shape), meta.real_valued)


def _read_belief_net(
    archive: _Archive, net: BeliefNetMeta, description: Description, width: int
) -> BeliefNet:
    if len(net.generative) != len(net.recognition):
        raise invalid("its recognition and generative layers differ in number")
    recognition = archive.chain("recognition", net.recognition, width)
    first, *upper = [*net.generative, net.top.visible_type]
    layers = [
        archive.input_units(description, first),
        *map(units_of, upper, (len(up.bias) for up in recognition)),
    ]
    generative = tuple(
        archive.layer(f"generative{index}", layers[index], len(up.bias))
        for index, up in enumerate(recognition)
    )
    return BeliefNet(recognition, generative, archive.rbm("top", net.top, layers[-1]))


def _read_network(archive: _Archive, meta: NetworkMeta, inputs: Units) -> Network:
    *hidden, last = archive.chain("classifier", meta.layers, inputs.size)
    if meta.number or meta.reconstructs:
        output = NumberOutput(**dict(meta.number)) if meta.number else InputOutput(inputs)
        return Network((*hidden, last), output=output)
    if rejects := archive.has("reject_weights"):
        none = archive.layer("reject", units_of(meta.layers[-1], 1), last.weights.shape[1])
        weights, bias = np.vstack([last.weights, none.weights]), np.append(last.bias, none.bias)
        last = Layer(np.asfortranarray(weights), bias, units_of(meta.layers[-1], len(bias)))
    return Network((*hidden, last), rejects)


def _read_standardisation(archive: _Archive, prefix: str, units: Units) -> Standardisation | None:
    mean, scale, spread = names = [f"{prefix}_{field}" for field in ("mean", "scale", "spread")]
    if not any(map(archive.has, names)):
        return None
    read = partial(archive.floats, largest=_LARGEST_STATISTIC)
    reals = np.flatnonzero(~units.discrete).tolist()
    return Standardisation(
        read(mean, units.size),
        read(scale, units.size),
        read(spread, units.size) if archive.has(spread) else None,
        dict(zip(reals, archive.quantiles(f"{prefix}_quantiles", len(reals)), strict=False)),
    )


def _read_familiarity(archive: _Archive, width: int) -> Familiarity | None:
    if not archive.has("familiarity_directions"):
        return None
    directions = archive.weights("familiarity_directions", None, width, largest=2)
    weights = archive.weights("familiarity_projection_weights", None, len(directions))
    length_weights = archive.weights("familiarity_length_weights", len(weights))
    limits = archive.weights("familiarity_limits", len(weights), largest=_LARGEST_STATISTIC)
    return Familiarity(directions, weights, length_weights, limits)
