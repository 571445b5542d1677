"""Traces a network into an ONNX graph that carries its ModelSpec and can be loaded back into torch."""

import io
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.inference.networks import inference_weights
from posekit.inference.onnx_file import CHECKSUM_KEY, HALF_KEY, INPUT_NAME, SPEC_KEY, OnnxFile
from posekit.methods.network import PoseNetwork
from posekit.methods.registry import method_named

OPSET = 18


def build_graph(network: PoseNetwork, half: bool = False) -> onnx.ModelProto:
    """Trace the network into an ONNX model.

    The weights keep their state_dict names, and batch norms are not folded, so torch can load them again.
    `half` stores them in float16, but the graph still computes in float32.
    """
    model = _trace_network(network, network.spec, network.output_names)
    graph = model.graph
    weights = {name: value.cpu().numpy() for name, value in inference_weights(network).items()}
    used = {name for node in graph.node for name in node.input}
    for name in network.state_dict():
        if name in used and name not in weights:
            raise PosekitError(
                f"The network predicts with {name}, which is meant for training only and is not exported. "
                "Move that layer out of `training_heads`."
            )
    del graph.input[1:]  # the weights, which were traced as inputs
    _shorten_names(graph)
    _store_weights(graph, weights, used, half)
    describe(model, network.spec)
    return model


def _store_weights(graph: onnx.GraphProto, weights: dict[str, Array], used: set[str], half: bool) -> None:
    """Add the weights as initialisers. Nodes read a float16 one through a Cast to float32."""
    cast_names = {}
    for index, (name, value) in enumerate(weights.items()):
        if half and _suits_half(value):
            cast_names[name] = f"w{index}"
    for node in graph.node:
        node.input[:] = [cast_names.get(name, name) for name in node.input]
    for name, value in weights.items():
        stored = value.astype(np.float16) if name in cast_names else value
        graph.initializer.append(numpy_helper.from_array(stored, name))
        if name in cast_names and name in used:
            graph.node.insert(0, helper.make_node("Cast", [name], [cast_names[name]], to=TensorProto.FLOAT))


def describe(model: onnx.ModelProto, spec: ModelSpec) -> None:
    """Replace the model's metadata with its spec and a checksum."""
    model.producer_name = "posekit"
    model.producer_version = version("posekit")
    helper.set_model_props(model, {})
    checksum = OnnxFile.parse(model.SerializeToString()).checksum
    metadata = {SPEC_KEY: spec.to_json(), CHECKSUM_KEY: checksum}
    if any(weight.data_type == TensorProto.FLOAT16 for weight in model.graph.initializer):
        metadata[HALF_KEY] = "true"
    helper.set_model_props(model, metadata)


def _trace_network(
    network: torch.nn.Module, spec: ModelSpec, output_names: tuple[str, ...]
) -> onnx.ModelProto:
    width, height = spec.size
    axes = {0: "batch"}
    if method_named(spec.method).takes_any_size(spec):
        axes |= {1: "height", 2: "width"}
    return trace(
        network,
        [torch.zeros(2, height, width, 3, dtype=torch.uint8)],  # a batch size of 1 can become a constant
        input_names=[INPUT_NAME],
        output_names=list(output_names),
        dynamic_axes={INPUT_NAME: axes} | {name: {0: "batch"} for name in output_names},
        # Together these keep the exporter from renaming, merging or folding the weights.
        export_params=False,
        keep_initializers_as_inputs=True,
        do_constant_folding=False,
    )


def trace(module: torch.nn.Module, example: Sequence[torch.Tensor], **options: Any) -> onnx.ModelProto:
    """Trace a module on `example` inputs. The `options` go to `torch.onnx.export`."""
    traced: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the parity check finds the faults that these only suspect
        try:
            # The tracer takes under a second, and the newer exporter, built on torch.export, about ten.
            torch.onnx.export(module, tuple(example), traced, dynamo=False, opset_version=OPSET, **options)
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise PosekitError(
                f"The network cannot be written as ONNX: {cause} Predict from the checkpoint."
            ) from error
    return onnx.load_model_from_string(traced.getvalue())


def _shorten_names(graph: onnx.GraphProto) -> None:
    """Shrink the file by replacing the tracer's long names, which spell out each node's module path."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # the branches of an If refer to values by these names
    short = {output.name: output.name for output in graph.output} | {"": ""}
    for node in graph.node:
        node.input[:] = [short.get(name, name) for name in node.input]
        node.output[:] = [short.setdefault(name, f"v{len(short)}") for name in node.output]
        node.ClearField("name")
        node.ClearField("doc_string")
    del graph.value_info[:]


def _suits_half(weight: Array) -> bool:
    # Vectors are small, and a batch norm's variances can lie beyond float16's range at either end.
    return weight.dtype == np.float32 and weight.ndim > 1 and np.abs(weight).max() < np.finfo(np.float16).max
