import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from posekit.export.rounding import LEVELS, round_convolutions, round_kernels
from posekit.inference.runtimes.onnx_runtime import OnnxRuntime


@pytest.mark.parametrize("shape", [(8, 16, 3, 3), (8, 1, 5, 5), (8, 16, 1, 1)])
def test_weights_land_on_the_grid_and_each_kernel_keeps_its_sum(shape):
    weight = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    step = np.abs(weight).max(axis=(1, 2, 3), keepdims=True) / LEVELS
    steps = round_kernels(weight) / step
    np.testing.assert_allclose(steps, steps.round(), atol=1e-4)
    np.testing.assert_allclose(np.abs(steps).max(axis=(1, 2, 3)), LEVELS, atol=1e-4)
    assert np.abs(steps - weight / step).max() < 1
    assert np.abs((steps - weight / step).sum(axis=(2, 3))).max() < 0.501
    assert not round_kernels(0 * weight).any()


@pytest.mark.parametrize("groups", [1, 2])
def test_the_bias_restores_each_channels_mean(groups):
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        layer (float[N, 8, 5, 5] images) => (float[N, 4, 5, 5] maps)
        {{ [only] maps = Conv <group = {groups}> (images, weight) }}"""
    )
    weight = rng.normal(size=(4, 8 // groups, 1, 1)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
    images = (rng.random((3, 8, 5, 5)) + np.arange(8)[:, None, None]).astype(np.float32)
    (before,) = OnnxRuntime(model.SerializeToString(), 1)(images)
    round_convolutions(model, ["only"], [images[:1], images[1:]])
    (after,) = OnnxRuntime(model.SerializeToString(), 1)(images)
    assert np.abs(after - before).max() > 1e-3
    np.testing.assert_allclose(after.mean(axis=(0, 2, 3)), before.mean(axis=(0, 2, 3)), atol=1e-4)
