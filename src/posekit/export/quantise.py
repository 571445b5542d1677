"""Quantises a float graph to int8, in the quantise-dequantise (QDQ) form of ONNX Runtime and OpenVINO."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from posekit.core.arrays import Array
from posekit.export.rounding import round_convolutions
from posekit.inference.onnx_file import INPUT_NAME
from posekit.inference.runtimes.onnx_runtime import OnnxRuntime
from posekit.methods.runtime import Runtime

COMPARED_BATCHES = 12

_LAYERS = ("Conv", "MatMul", "Gemm")
_BETWEEN_LAYERS = ("Add", "Relu", "LeakyRelu", "Clip", "MaxPool", "Resize")


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[Array]) -> None:
        self._feeds = ({INPUT_NAME: batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantise(model: onnx.ModelProto, exact: Runtime, batches: Sequence[Array]) -> onnx.ModelProto:
    """Return an int8 version of `model`, whose activation ranges are calibrated on the input `batches`.

    `exact` runs the float model. Of two ways to calibrate, the one that agrees better with it is kept.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        folded = _folded(model, path)
        nodes = _int8_nodes(folded.graph)
        round_convolutions(folded, nodes, batches)
        onnx.save(folded, path)
        # ResNets do best with ranges that hold every value, and mobile backbones with tighter ones.
        candidates = [_calibrated(path, nodes, batches, tight) for tight in (False, True)]

    def agreement(candidate: onnx.ModelProto) -> float:
        return correlation(exact, OnnxRuntime(candidate.SerializeToString()), batches)

    best = max(candidates, key=agreement)
    del best.graph.value_info[:]
    # ONNX Runtime's tools declare every operator set that they know, which other runtimes may refuse.
    del best.opset_import[:]
    best.opset_import.extend(model.opset_import)
    return best


def correlation(first: Runtime, second: Runtime, batches: Sequence[Array]) -> float:
    """Return the mean correlation between two runtimes' last outputs, over the first few batches.

    Each map's mean is subtracted first, since the maps' overall levels alone would always agree.
    """
    correlations = []
    for batch in batches[:COMPARED_BATCHES]:
        outputs = (runtime(batch)[-1].astype(float) for runtime in (first, second))
        a, b = (maps - maps.mean(axis=(2, 3), keepdims=True) for maps in outputs)
        correlations.append(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-30))
    return float(np.mean(correlations))


def _calibrated(path: Path, nodes: list[str], batches: Sequence[Array], tight: bool) -> onnx.ModelProto:
    """Quantise the named nodes of the model at `path`.

    An activation's range spans all its values, or with `tight`, the means of each batch's extremes.
    """
    result = path.with_name("int8.onnx")
    quantization.quantize_static(
        path,
        result,
        _Batches(batches),
        op_types_to_quantize=[*_LAYERS, *_BETWEEN_LAYERS],
        nodes_to_quantize=nodes,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        # 7-bit weights. Without VNNI, a CPU adds pairs of products in 16 bits, which 8 would overflow.
        reduce_range=True,
        extra_options={"CalibMovingAverage": tight},
    )
    return onnx.load(result)


def _folded(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Return the model with constants and batch norms folded, and every node named. It overwrites `path`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 3  # errors only
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    folded = onnx.load(path)
    for index, node in enumerate(folded.graph.node):
        node.name = f"n{index}"
    add_pre_process_metadata(folded)
    return folded


def _int8_nodes(graph: onnx.GraphProto) -> list[str]:
    """Name the nodes to quantise: the layers with weights, and the simple operations between them.

    The last layer stays float, because its channels mix positions with scores, which need different ranges.
    """
    weights = {tensor.name: tensor for tensor in graph.initializer}
    feeds_a_layer = _values_feeding_layers(graph)
    chosen: list[str] = []
    int8_values: set[str] = set()
    for node in graph.node:
        if not feeds_a_layer.intersection(node.output):
            continue
        if node.op_type in _LAYERS:
            # A 3x3 layer on the three colours runs faster in float.
            weight = weights.get(node.input[1])
            suits = weight is not None and list(weight.dims[1:]) != [3, 3, 3]
        else:
            values = node.input if node.op_type == "Add" else node.input[:1]
            suits = node.op_type in _BETWEEN_LAYERS and int8_values.issuperset(values)
        if suits:
            chosen.append(node.name)
            int8_values.update(node.output)
    return chosen


def _values_feeding_layers(graph: onnx.GraphProto) -> set[str]:
    """Name the values that reach a later layer. Having only their shape read doesn't count."""
    values: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in _LAYERS or (node.op_type != "Shape" and values.intersection(node.output)):
            values.update(node.input)
    return values
