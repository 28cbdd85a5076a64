"""A model as an ONNX graph, which repeats `Model.predict`, `Model.regress` and `Model.encode` in float32."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from rbm_engine.core.rbm import RBM, split_labels
from rbm_engine.core.units import Binary, Gaussian, Rectified, Units
from rbm_engine.data.inputs import Table
from rbm_engine.data.normal_scores import Quantiles
from rbm_engine.data.standardisation import Standardisation
from rbm_engine.errors import UnsupportedError
from rbm_engine.model import ROUNDING, Model
from rbm_engine.model.classifiers import BeliefNet, Classifier, Layer, upward_layer
from rbm_engine.model.outputs import INTERVAL_SPREADS, LARGEST_LOG_SPREAD, NumberOutput

OPSET = 13
"""The earliest with all that is needed, so that old runtimes can load the file."""

_MEANS: dict[type[Units], str] = {Binary: "Sigmoid", Gaussian: "Identity", Rectified: "Relu"}


class _Graph:
    """Values go by name. Any other argument of an operator becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *arguments: Any, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def to_onnx(model: Model) -> bytes:
    """The input `images` holds cases. The outputs are `features` and what the model's network gives.

    That is `probabilities`, or `values` and `intervals`, or nothing more from an autoencoder.
    A table's row with a gap, an unknown category or a value that the model refuses gives NaN.
    """
    graph = _Graph()
    units, marks = "images", None
    if isinstance(model.description, Table):
        units, marks = _table_units(graph, model.description)
    visible = _standardised(graph, model.standardisation, units)
    inputs = _standardised(graph, model.network_scale, units) if model.network_scale else visible
    outputs = {}
    if model.classifier:
        logits = _logits(graph, model.classifier, inputs, len(model.classes))
        outputs["probabilities"] = graph("Softmax", logits), len(model.classes)
    if model.regressor and isinstance(number := model.regressor.output, NumberOutput):
        totals = _propagate(graph, model.regressor.layers, inputs)
        outputs["values"] = _numbers(graph, number, totals, [0.0]), 1
        outputs["intervals"] = _numbers(graph, number, totals, [-INTERVAL_SPREADS, INTERVAL_SPREADS]), 2
    outputs["features"] = _features(graph, model, visible), model.rbms[-1].hidden_units
    for name, (value, _) in outputs.items():
        graph("Identity", graph("Add", value, marks) if marks else value, name=name)
    results = [_rows(name, width) for name, (_, width) in outputs.items()]
    body = helper.make_graph(graph.nodes, "rbm", [_rows("images", model.width)], results, graph.constants)
    proto = helper.make_model_gen_version(
        body, producer_name="rbm-service", opset_imports=[helper.make_opsetid("", OPSET)]
    )
    helper.set_model_props(
        proto, {"classes": json.dumps(model.classes), "input": json.dumps(asdict(model.description))}
    )
    content: bytes = proto.SerializeToString()
    return content


def _rows(name: str, width: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["cases", width])


def _standardised(graph: _Graph, scaling: Standardisation | None, units: str) -> str:
    if not scaling:
        return units
    if scaling.quantiles:
        columns = [graph("Gather", units, [unit], axis=1) for unit in range(len(scaling.mean))]
        for unit, quantiles in scaling.quantiles.items():
            columns[unit] = _scores(graph, quantiles, columns[unit])
        units = graph("Concat", *columns, axis=1)
    visible = graph("Div", graph("Sub", units, scaling.mean), scaling.scale)
    if np.isfinite(limits := scaling.limit(np.full(len(scaling.mean), np.inf))).any():
        visible = graph("Min", graph("Max", visible, -limits), limits)
    return visible


def _scores(graph: _Graph, quantiles: Quantiles, numbers: str) -> str:
    """A column's normal scores: that of its least value, plus the rise over each stretch up to the number."""
    starts = quantiles.values[:-1].clip(min=quantiles.values[1])
    low, high = quantiles.values[:-1] - starts, quantiles.values[1:] - starts
    covered = graph("Min", graph("Max", graph("Sub", numbers, starts), low), high)
    return graph("Add", graph("MatMul", covered, quantiles.slopes[:, None]), quantiles.scores[1])


def _table_units(graph: _Graph, table: Table) -> tuple[str, str]:
    """A category's unit tests its cell for one code. Any other unit is linear in its cell.

    A one-hot column's code is 1. The unit for none of a run tests the run's sum for 0.
    """
    columns = [table.columns[place] for place in table.unit_columns]
    ends = [column.codes if column.kind == "binary" and column.values else (0, 1) for column in columns]
    low, high = np.array(ends, float).T
    groups = [[*column.codes] for column in table.columns if column.kind == "categorical"]
    groups += [[1] * len(run.places) + [0] * run.may_be_empty for run in table.one_hot]
    sizes = [len(columns) - sum(map(len, groups)), *map(len, groups)]
    members = np.eye(len(sizes))[:, 1:].repeat(sizes, axis=0)
    is_category, places, images = members.any(axis=1), table.unit_columns.copy(), "images"
    low[is_category] = np.concatenate([[], *groups])

    for code in {code for column in table.columns for code in column.missing if not isinstance(code, str)}:
        marks = [
            code if code in column.missing and not column.is_text else np.nan for column in table.columns
        ]
        images = graph("Where", graph("Equal", images, np.array(marks, float)), np.nan, images)
    sums: list[str] = []
    for run in (run for run in table.one_hot if run.may_be_empty):
        places[np.flatnonzero(places == run.places[-1])[-1]] = table.width + len(sums)
        sums.append(graph("ReduceSum", graph("Gather", images, run.places, axis=1), [1]))
    cells = graph("Gather", graph("Concat", images, *sums, axis=1), places, axis=1)
    is_on = graph("Cast", graph("Equal", cells, low), to=TensorProto.FLOAT)
    linear = graph("Div", graph("Sub", cells, low), np.where(is_category, 1, high - low))
    units = graph("Where", graph("Cast", is_category, to=TensorProto.BOOL), is_on, linear)

    # One test finds NaN, infinity, and a binary cell outside its coding, as an unknown category's number is.
    reach = [np.finfo(np.float32).max if column.kind == "real" else 0.5 + ROUNDING for column in columns]
    is_usable = graph("LessOrEqual", graph("Abs", graph("Sub", units, 0.5)), reach)
    is_gap = graph("Cast", graph("Not", is_usable), to=TensorProto.FLOAT)
    unmatched = graph("Abs", graph("Sub", 1.0, graph("MatMul", is_on, members)))
    faults = graph("ReduceSum", graph("Concat", is_gap, *[unmatched] * bool(groups), axis=1), [1])
    return units, graph("Where", graph("Greater", faults, 0.0), np.nan, 0.0)


def _propagate(graph: _Graph, layers: Iterable[Layer], activity: str) -> str:
    for layer in layers:
        if type(layer.units) not in _MEANS:
            raise UnsupportedError(f"ONNX cannot express {layer.units!r}; use the model's own file.")
        activity = graph(
            _MEANS[type(layer.units)], graph("Gemm", activity, layer.weights, layer.bias, transB=1)
        )
    return activity


def _logits(graph: _Graph, classifier: Classifier, visible: str, classes: int) -> str:
    if isinstance(classifier, BeliefNet):
        return _label_logits(graph, classifier.top, _propagate(graph, classifier.recognition, visible))
    *hidden, last = classifier.layers
    return graph(
        "Gemm", _propagate(graph, hidden, visible), last.weights[:classes], last.bias[:classes], transB=1
    )


def _numbers(graph: _Graph, output: NumberOutput, totals: str, spreads: list[float]) -> str:
    """A column of `NumberOutput.values` for each of the `spreads`."""
    means, log_spreads = (graph("Gather", totals, [column], axis=1) for column in (0, 1))
    log_spreads = graph("Clip", log_spreads, -LARGEST_LOG_SPREAD, LARGEST_LOG_SPREAD)
    standardised = graph("Add", means, graph("Mul", graph("Exp", log_spreads), spreads))
    values = graph("Add", graph("Mul", standardised, output.scale), output.mean)
    return values if output.signed else graph("Relu", values)


def _label_logits(graph: _Graph, rbm: RBM, inputs: str) -> str:
    """Each label's negative free energy, less what they all share."""
    rest, label_weights, label_bias = split_labels(rbm)
    shared = graph("Gemm", inputs, rest.weights, rest.hidden_bias, transB=1)
    totals = graph("Add", graph("Unsqueeze", shared, [1]), label_weights)
    if isinstance(rbm.hidden, Binary):
        log_sums = graph("Softplus", totals)
    else:
        log_sums = graph("Mul", graph("Mul", totals, totals), 0.5)
    return graph("Add", graph("ReduceSum", log_sums, [2], keepdims=0), label_bias)


def _features(graph: _Graph, model: Model, activity: str) -> str:
    """Label units take their posterior."""
    if model.autoencoder:
        return _propagate(graph, model.autoencoder.layers[: len(model.rbms)], activity)
    *lower, top = model.rbms
    activity = _propagate(graph, map(upward_layer, lower), activity)
    if isinstance(model.classifier, BeliefNet):
        activity = graph("Concat", activity, graph("Softmax", _label_logits(graph, top, activity)), axis=1)
    return _propagate(graph, [upward_layer(top)], activity)
