"""Rounds convolution weights so that their errors cancel.

Plain rounding to 7 bits is most of what int8 loses. Neighbouring pixels are alike, so a kernel's
errors matter mostly through their sum, which can be kept small. The average effect of
the remainder goes into the bias.
"""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from posekit.core.arrays import Array
from posekit.inference.runtimes.onnx_runtime import OnnxRuntime

LEVELS = 64
"""The number of steps from 0 to a filter's largest weight, as with ONNX Runtime's `reduce_range`."""


def round_convolutions(model: onnx.ModelProto, names: Collection[str], batches: Sequence[Array]) -> None:
    """Move the named nodes' weights, still in float, onto the grid that quantising will use."""
    layers = [node for node in model.graph.node if node.name in names and node.op_type == "Conv"]
    means = _channel_means(model, sorted({node.input[0] for node in layers}), batches)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in layers:
        exact = numpy_helper.to_array(tensors[node.input[1]])
        rounded = round_kernels(exact)
        # The bias makes up for the rounding: each kernel's summed error times its input channel's mean.
        group_channels = exact.shape[1]
        group_means = means[node.input[0]].reshape(-1, 1, group_channels)
        errors = (exact - rounded).sum(axis=(2, 3)).reshape(len(group_means), -1, group_channels)
        bias = (errors * group_means).sum(-1).ravel()
        if len(node.input) > 2:  # the layer has a bias already
            bias += numpy_helper.to_array(tensors[node.input[2]])
        # These become new tensors, since after folding, several layers may share the old ones.
        node.input[1:] = [f"{node.name}.weight", f"{node.name}.bias"]
        model.graph.initializer.extend(
            map(numpy_helper.from_array, (rounded, bias), node.input[1:], strict=True)
        )
    used = {name for node in model.graph.node for name in node.input}
    for name in tensors.keys() - used:
        model.graph.initializer.remove(tensors[name])


def round_kernels(weight: Array) -> Array:
    """Round each weight to a step of the grid, so that each kernel's sum stays as close as it can.

    Weights go to the nearest step, except that those closest to halfway go the other way as far as needed.
    """
    kernels = weight.reshape(*weight.shape[:2], -1)
    step = np.maximum(np.abs(kernels).max(axis=(1, 2), keepdims=True) / LEVELS, np.finfo(np.float32).tiny)
    nearest = np.round(kernels / step)
    errors = kernels / step - nearest
    missing_steps = np.round(errors.sum(-1, keepdims=True))
    direction = np.sign(missing_steps)
    closeness_rank = np.argsort(np.argsort(-errors * direction))
    goes_other_way = closeness_rank < np.abs(missing_steps)
    return ((nearest + direction * goes_other_way) * step).reshape(weight.shape)


def _channel_means(model: onnx.ModelProto, values: list[str], batches: Sequence[Array]) -> dict[str, Array]:
    """Run the model on the batches, and return the mean of each channel of the named feature maps."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    pooled = [f"{value}.mean" for value in values]
    for value, mean in zip(values, pooled, strict=True):
        probe.graph.node.append(onnx.helper.make_node("GlobalAveragePool", [value], [mean]))
        probe.graph.output.add(name=mean)
    session = OnnxRuntime(probe.SerializeToString())
    batch_means = [session(batch)[len(model.graph.output) :] for batch in batches]
    means = {}
    for index, value in enumerate(values):
        means[value] = np.concatenate([outputs[index] for outputs in batch_means]).mean(axis=0)
    return means
