"""The model file: one .npz of plain arrays and a JSON `meta`. docs/model-file.md gives the layout."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from rbm_engine import model_meta
from rbm_engine.arrays import Floats
from rbm_engine.classifiers import BeliefNet, Classifier, Layer, Network
from rbm_engine.dataset import Classes
from rbm_engine.errors import ModelFileError
from rbm_engine.familiarity import Familiarity
from rbm_engine.model import Model, Standardisation
from rbm_engine.model_checks import check_model
from rbm_engine.model_meta import FORMAT_VERSION, Meta, RBMMeta, invalid, not_a_model
from rbm_engine.rbm import RBM
from rbm_engine.units import UnitType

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
    meta, document = model_meta.parse(archive.meta_text())
    rbms: list[RBM] = []
    for index, described in enumerate(meta.rbms):
        rbms.append(archive.rbm(f"rbm{index}", described, rbms[-1].hidden_units if rbms else None))
    width = rbms[0].input_units
    model = Model(
        rbms=tuple(rbms),
        classifier=_read_classifier(archive, meta, width),
        classes=cast(Classes, tuple(meta.classes)),
        image_shape=(meta.image_shape[0], meta.image_shape[1]) if meta.image_shape else None,
        real_valued=meta.real_valued,
        input_mean=archive.weights("input_mean", width) if archive.has("input_mean") else None,
        standardisation=_read_standardisation(archive, width),
        familiarity=_read_familiarity(archive, width),
        request=document["request"],
        metrics=document["metrics"],
        history=document["history"],
        class_means=archive.weights("class_means", len(meta.classes), width)
        if archive.has("class_means")
        else None,
    )
    check_model(model)
    return model


def _describe(model: Model) -> dict[str, Any]:
    meta: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "rbms": [_describe_rbm(rbm) for rbm in model.rbms],
    }
    match model.classifier:
        case Network(layers):
            meta["network"] = {"layers": [layer.unit_type for layer in layers]}
        case BeliefNet(recognition, generative, top):
            meta["belief_net"] = {
                "recognition": [layer.unit_type for layer in recognition],
                "generative": [layer.unit_type for layer in generative],
                "top": _describe_rbm(top),
            }
    recorded = ("classes", "image_shape", "real_valued", "request", "metrics", "history")
    return meta | {name: getattr(model, name) for name in recorded}


def _describe_rbm(rbm: RBM) -> dict[str, Any]:
    return {name: getattr(rbm, name) for name in RBMMeta.model_fields}


def _name_arrays(model: Model) -> dict[str, Floats]:
    """An array is named for the record that holds it, and then for its field."""
    records = _numbered("rbm", model.rbms)
    match model.classifier:
        case Network(layers):
            records |= _numbered("classifier", layers)
        case BeliefNet(recognition, generative, top):
            records |= _numbered("recognition", recognition) | _numbered("generative", generative)
            records["top"] = top
    records |= {"standardisation": model.standardisation, "familiarity": model.familiarity}
    values = {
        f"{prefix}_{field.name}": getattr(record, field.name)
        for prefix, record in records.items()
        if record
        for field in fields(record)
    }
    values |= {"input_mean": model.input_mean, "class_means": model.class_means}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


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

    def rbm(self, prefix: str, meta: RBMMeta, inputs: int | None) -> RBM:
        weights = self.weights(f"{prefix}_weights", None, inputs and inputs + meta.label_units)
        hidden, visible = weights.shape
        if meta.label_units >= visible:
            raise invalid(f"{prefix} has no visible units besides its labels")
        visible_bias = self.weights(f"{prefix}_visible_bias", visible)
        return RBM(weights, visible_bias, self.weights(f"{prefix}_hidden_bias", hidden), **dict(meta))

    def layer(self, prefix: str, unit_type: UnitType, outputs: int | None, inputs: int) -> Layer:
        weights = self.weights(f"{prefix}_weights", outputs, inputs)
        return Layer(weights, self.weights(f"{prefix}_bias", len(weights)), unit_type)

    def chain(self, prefix: str, unit_types: list[UnitType], width: int) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        for index, unit_type in enumerate(unit_types):
            layers.append(self.layer(f"{prefix}{index}", unit_type, None, width))
            width = len(layers[-1].bias)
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


def _read_classifier(archive: _Archive, meta: Meta, width: int) -> Classifier | None:
    if meta.network:
        return Network(archive.chain("classifier", meta.network.layers, width))
    if not (net := meta.belief_net):
        return None
    if len(net.generative) != len(net.recognition):
        raise invalid("its recognition and generative layers differ in number")
    recognition = archive.chain("recognition", net.recognition, width)
    widths = [width, *(len(layer.bias) for layer in recognition)]
    generative = tuple(
        archive.layer(f"generative{index}", unit_type, widths[index], widths[index + 1])
        for index, unit_type in enumerate(net.generative)
    )
    return BeliefNet(recognition, generative, archive.rbm("top", net.top, widths[-1]))


def _read_standardisation(archive: _Archive, width: int) -> Standardisation | None:
    names = ("standardisation_mean", "standardisation_scale")
    if not any(map(archive.has, names)):
        return None
    return Standardisation(*(archive.floats(name, width, largest=_LARGEST_STATISTIC) for name in names))


def _read_familiarity(archive: _Archive, width: int) -> Familiarity | None:
    if not archive.has("familiarity_directions"):
        return None
    directions = archive.weights("familiarity_directions", None, width, largest=2)
    weights = archive.weights("familiarity_projection_weights", None, len(directions))
    length_weights = archive.weights("familiarity_length_weights", len(weights))
    limits = archive.weights("familiarity_limits", len(weights), largest=_LARGEST_STATISTIC)
    return Familiarity(directions, weights, length_weights, limits)
